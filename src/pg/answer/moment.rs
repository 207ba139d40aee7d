//! Where a transaction stands among the others, and in time.

use crate::pg::snapshot::Pinned;
use crate::pg::{versions, xact};
use pgrx::pg_sys;

/// The same in every process, and never set back.
pub fn monotonic_micros() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: only writes the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

/// Whether the transaction has run anything that writes or locks rows. Having an ID says less: `nextval` may
/// take one, and a write to a foreign table does not.
pub fn has_changed_rows() -> bool {
    xact::next_command();
    xact::command() > 0
}

/// One past the newest transaction that has ended. It only grows, and each snapshot records it.
pub fn transaction_horizon() -> u64 {
    versions::latest_completed_transaction() + 1
}

/// A transaction's snapshot that misses something that has been committed since.
pub struct OldSnapshot {
    /// It was taken after any moment at which `transaction_horizon` was less.
    pub horizon: u64,
    pub age_micros: i64,
}

impl OldSnapshot {
    /// `None` if the next statement will see all that is committed by now.
    pub fn of_transaction() -> Option<Self> {
        if !xact::is_repeatable() {
            return None;
        }
        let (own, latest) = (Pinned::statement(), Pinned::latest());
        // SAFETY: both are registered.
        let (own, latest) = unsafe { (&*own.get().0, &*latest.get().0) };
        // Below one `xmax`, transactions only ever leave the running ones. A standby lists them all in `subxip`.
        let state = |of: &pg_sys::SnapshotData| (of.xmax, of.xcnt, of.takenDuringRecovery.then_some(of.subxcnt));
        (state(own) != state(latest)).then(|| {
            let now = transaction_horizon();
            let behind = (now as u32).wrapping_sub(own.xmax.into_inner());
            Self { horizon: now - u64::from(behind), age_micros: (xact::wall_clock() - xact::start_time()).max(0) }
        })
    }
}
