//! The state of the current transaction, and its callbacks.

use super::builtin::Timestamp;
use super::error::guard;
use super::local::Local;
use super::ports::bare;
use pgrx::pg_sys::{self, SubXactEvent, XactEvent};
use std::ffi::c_void;

macro_rules! facts {
    ($($(#[$doc:meta])* $name:ident -> $ty:ty = $fact:expr;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name() -> $ty {
            // SAFETY: reads the backend's own state.
            unsafe { $fact }
        }
    )*};
}

facts! {
    /// 1 outside any subtransaction.
    depth -> i32 = bare::GetCurrentTransactionNestLevel();
    command -> u32 = bare::GetCurrentCommandId(false);
    start_time -> Timestamp = pg_sys::GetCurrentTransactionStartTimestamp();
    wall_clock -> Timestamp = pg_sys::GetCurrentTimestamp();
    database -> pg_sys::Oid = pg_sys::MyDatabaseId;
    has_written -> bool = bare::GetTopTransactionIdIfAny() != pg_sys::InvalidTransactionId;
    /// Whether all its statements share one snapshot.
    is_repeatable -> bool = pg_sys::XactIsoLevel >= pg_sys::XACT_REPEATABLE_READ as i32;
    is_serializable -> bool = pg_sys::XactIsoLevel == pg_sys::XACT_SERIALIZABLE as i32;
    is_read_only -> bool = pg_sys::XactReadOnly;
    is_parallel -> bool = pg_sys::IsInParallelMode();
    is_parallel_worker -> bool = pg_sys::ParallelWorkerNumber >= 0;
    /// Whether it can go on after the client's current statement.
    is_block -> bool = pg_sys::IsTransactionBlock();
    is_in_trigger -> bool = pgrx::direct_function_call::<i32>(pg_sys::pg_trigger_depth, &[]) != Some(0);
    is_logical_replication -> bool = pg_sys::IsLogicalWorker();
    is_binary_upgrade -> bool = pg_sys::IsBinaryUpgrade;
    /// Whether the session has the settings with which every dump begins. `--enable-row-security` changes one.
    is_restoring -> bool = !pg_sys::check_function_bodies
        && (!pg_sys::row_security || *pg_sys::GetConfigOption(c"search_path".as_ptr(), false, false) == 0);
}

/// Makes what the transaction has done so far visible to its next snapshot.
pub fn next_command() {
    // SAFETY: takes no arguments.
    unsafe { pg_sys::CommandCounterIncrement() }
}

/// Like `next_command`, even if nothing was written.
pub fn end_command() {
    // SAFETY: takes a plain flag.
    unsafe { pg_sys::GetCurrentCommandId(true) };
    next_command();
}

static IS_ALONE: Local<bool> = Local::new();

/// For the utility hook, before one of asql's statements.
pub(super) fn note_statement(is_top_level: bool) {
    // SAFETY: takes a plain flag.
    let is_alone = !unsafe { pg_sys::IsInTransactionBlock(is_top_level) };
    IS_ALONE.with(|own| *own = is_alone);
}

/// The right to commit, which a worker has, and a statement that is a whole transaction.
pub struct Committer(());

impl Committer {
    /// Only the statement's own code gets it, by asking first.
    pub fn of_statement() -> Option<Self> {
        IS_ALONE.with(std::mem::take).then_some(Self(()))
    }

    pub fn of_worker() -> Self {
        // SAFETY: reads the backend's own state.
        assert!(unsafe { pg_sys::MyBackendType } == pg_sys::BackendType::B_BG_WORKER && depth() == 1);
        Self(())
    }

    /// Goes on in a new transaction, under `READ COMMITTED`. No snapshot or relation may be in use.
    pub fn commit(&self) {
        // SAFETY: the steps of CREATE INDEX CONCURRENTLY.
        unsafe {
            while pg_sys::ActiveSnapshotSet() {
                pg_sys::PopActiveSnapshot();
            }
            pg_sys::CommitTransactionCommand();
            pg_sys::StartTransactionCommand();
            pg_sys::XactIsoLevel = pg_sys::XACT_READ_COMMITTED as i32;
        }
    }
}

pub fn refuse_if_read_only(statement: &str) {
    let statement = super::text::to_server(statement);
    // SAFETY: both take a terminated string.
    unsafe {
        pg_sys::PreventCommandIfReadOnly(statement);
        pg_sys::PreventCommandIfParallelMode(statement);
    }
}

#[derive(Clone, Copy)]
pub enum Event {
    /// The handler may still write, and fail.
    Committing,
    Preparing,
    /// The commit is visible, and its locks are still held. The handler must not fail.
    Committed,
    /// In any other way.
    Ended,
    /// The subtransaction at this depth ended. The handler must not fail.
    Released(i32),
    RolledBack(i32),
}

pub fn on_event(handler: fn(Event)) {
    unsafe fn tell(handler: *mut c_void, event: Event) {
        // SAFETY: the argument was made from this type of function below.
        let handler = unsafe { std::mem::transmute::<*mut c_void, fn(Event)>(handler) };
        guard(|| handler(event));
    }
    unsafe extern "C-unwind" fn top(event: XactEvent::Type, handler: *mut c_void) {
        let event = match event {
            XactEvent::XACT_EVENT_PRE_COMMIT => Event::Committing,
            XactEvent::XACT_EVENT_PRE_PREPARE => Event::Preparing,
            XactEvent::XACT_EVENT_COMMIT => Event::Committed,
            XactEvent::XACT_EVENT_PARALLEL_PRE_COMMIT => return,
            _ => Event::Ended,
        };
        // SAFETY: PostgreSQL hands back the argument that was registered.
        unsafe { tell(handler, event) }
    }
    unsafe extern "C-unwind" fn sub(event: SubXactEvent::Type, _: u32, _: u32, handler: *mut c_void) {
        let event = match event {
            SubXactEvent::SUBXACT_EVENT_COMMIT_SUB => Event::Released(depth()),
            SubXactEvent::SUBXACT_EVENT_ABORT_SUB => Event::RolledBack(depth()),
            _ => return,
        };
        // SAFETY: PostgreSQL hands back the argument that was registered.
        unsafe { tell(handler, event) }
    }
    // SAFETY: the callbacks and their argument last as long as the process.
    unsafe {
        pg_sys::RegisterXactCallback(Some(top), handler as *mut c_void);
        pg_sys::RegisterSubXactCallback(Some(sub), handler as *mut c_void);
    }
}
