//! Snapshots.

use super::lock::Mode;
use super::memory::aborting;
use pgrx::pg_sys;

/// A snapshot that something else keeps alive: the executor, or a [`Pinned`].
#[derive(Clone, Copy)]
pub struct Snapshot(pub(super) pg_sys::Snapshot);

/// The transaction and command that wrote a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Writer {
    pub(super) transaction: pg_sys::TransactionId,
    pub(super) command: u32,
}

impl Snapshot {
    pub fn active() -> Self {
        // SAFETY: callers run inside a statement or inside `Snapshot::run`.
        Self(unsafe { pg_sys::GetActiveSnapshot() })
    }

    /// Sees whatever is committed or ours at each instant, and takes no predicate locks.
    pub fn own_and_committed() -> Self {
        Self(&raw mut pg_sys::SnapshotSelfData)
    }

    /// For a table that is read with it. A writer needs the stronger lock anyway, and taking one lock twice is cheaper
    /// than taking two.
    pub fn lock_mode(self) -> Mode {
        if self.0 == Self::own_and_committed().0 { Mode::RowExclusive } else { Mode::AccessShare }
    }

    /// Whether it sees what this transaction's `command` did.
    pub fn sees_command(self, command: u32) -> bool {
        // SAFETY: the snapshot is alive.
        unsafe { (*self.0).curcid > command }
    }

    /// Whether it sees the writer, which has committed or is this transaction.
    pub fn sees(self, writer: Writer) -> bool {
        if writer.is_this_transaction() {
            return self.sees_command(writer.command);
        }
        // SAFETY: the snapshot is alive.
        unsafe { !pg_sys::XidInMVCCSnapshot(writer.transaction, self.0) }
    }

    /// Runs `work` with this as the active snapshot.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the snapshot is alive.
        unsafe { pg_sys::PushActiveSnapshot(self.0) };
        let result = work();
        // SAFETY: pops what was pushed above; after an error the abort does.
        unsafe { pg_sys::PopActiveSnapshot() };
        result
    }
}

impl Writer {
    /// A number for the current subtransaction, which has written.
    pub fn own_number() -> i64 {
        // SAFETY: takes no arguments.
        unsafe { pg_sys::GetCurrentTransactionId() }.into_inner().into()
    }

    /// Whether the subtransaction with this number has not been rolled back.
    pub fn still_counts(number: i64) -> bool {
        Self { transaction: (number as u32).into(), command: 0 }.is_this_transaction()
    }

    pub fn is_this_transaction(self) -> bool {
        // SAFETY: takes a plain integer.
        unsafe { pg_sys::TransactionIdIsCurrentTransactionId(self.transaction) }
    }
}

/// For work that may call a function, and so needs some snapshot, but reads no table.
pub fn with_any_snapshot<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: takes no arguments.
    if unsafe { pg_sys::ActiveSnapshotSet() } { work() } else { Pinned::latest().get().run(work) }
}

/// For a procedure that is about to wait. If the client called it directly, it holds back no vacuum
/// meanwhile, unless its transaction keeps one snapshot throughout.
pub fn without_snapshot<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a procedure's COMMIT drops the portal's snapshots in just this way, and the one is made again below.
    unsafe {
        let portal = pg_sys::ActivePortal
            .as_mut()
            .filter(|portal| pg_sys::ActiveSnapshotSet() && portal.portalSnapshot == pg_sys::GetActiveSnapshot());
        let dropped = portal.map(|portal| {
            portal.portalSnapshot = std::ptr::null_mut();
            // It keeps the toasted values of the portal's rows, of which there are none yet.
            let held = std::mem::take(&mut portal.holdSnapshot);
            pg_sys::UnregisterSnapshotFromOwner(held, portal.resowner);
            pg_sys::PopActiveSnapshot();
        });
        pg_sys::InvalidateCatalogSnapshot();
        let result = work();
        dropped.into_iter().for_each(|()| super::ports::EnsurePortalSnapshotExists());
        result
    }
}

/// A registered snapshot.
pub struct Pinned(pg_sys::Snapshot);

impl Pinned {
    /// Everything committed by now, at any isolation level.
    pub fn latest() -> Self {
        // SAFETY: registering copies the static snapshot.
        Self(unsafe { pg_sys::RegisterSnapshot(pg_sys::GetLatestSnapshot()) })
    }

    /// What a new statement would see.
    pub fn statement() -> Self {
        // SAFETY: registering copies the static snapshot.
        Self(unsafe { pg_sys::RegisterSnapshot(pg_sys::GetTransactionSnapshot()) })
    }

    pub fn get(&self) -> Snapshot {
        Snapshot(self.0)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if !aborting() {
            // SAFETY: registered when this was made.
            unsafe { pg_sys::UnregisterSnapshot(self.0) }
        }
    }
}

impl Pinned {
    /// All that others have committed, and nothing that this transaction did.
    pub fn before_own_writes() -> Self {
        // A static snapshot is copied when it is registered, so no one shares this one.
        let latest = Self::latest();
        // SAFETY: the snapshot is ours.
        unsafe { (*latest.0).curcid = 0 };
        latest
    }
}
