//! The server's processes: backends by number, and background workers.

use super::error::{Error, catch, check_for_interrupts};
use super::lock::Mode;
use super::snapshot::Snapshot;
use super::versions;
use pgrx::bgworkers::{BackgroundWorkerBuilder, BgWorkerStartTime};
use pgrx::pg_sys::{self, Oid};
use std::ffi::CStr;
use std::time::Duration;

/// Exports `fn(Oid)` as the entry point of a background worker.
#[macro_export]
macro_rules! worker_main {
    ($symbol:ident => $body:path) => {
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $symbol(argument: pgrx::pg_sys::Datum) {
            $crate::pg::error::guard(|| $body($crate::pg::Oid::from_u32(argument.value() as u32)));
        }
    };
}

/// How many processes can write.
pub fn backend_count() -> usize {
    // SAFETY: reads a setting.
    unsafe { pg_sys::MaxBackends as usize }
}

pub fn own_number() -> usize {
    versions::own_process_number() as usize
}

/// 0 unless the transaction has written.
pub fn own_transaction() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { super::ports::bare::GetTopTransactionIdIfAny() }.into_inner()
}

fn entry(backend: usize) -> *mut pg_sys::PGPROC {
    assert!(backend < backend_count());
    // SAFETY: the array has an entry for each backend.
    unsafe { (*pg_sys::ProcGlobal).allProcs.add(backend) }
}

/// The transaction that new snapshots take this backend to be running, or 0.
pub fn running_transaction(backend: usize) -> u32 {
    // SAFETY: PostgreSQL itself reads this word without a lock.
    unsafe { (&raw const (*entry(backend)).xid).read_volatile() }.into_inner()
}

pub fn has_ended_for(snapshot: Snapshot, transaction: u32) -> bool {
    // SAFETY: the snapshot is alive.
    unsafe { !pg_sys::XidInMVCCSnapshot(transaction.into(), snapshot.0) }
}

pub fn is_exiting() -> bool {
    // SAFETY: reads a flag.
    unsafe { pg_sys::proc_exit_inprogress }
}

pub fn is_standby() -> bool {
    // SAFETY: takes no arguments.
    unsafe { pg_sys::RecoveryInProgress() }
}

pub fn is_replicating() -> bool {
    // SAFETY: takes no arguments.
    unsafe { super::ports::IsLogicalWorker() }
}

pub fn is_alive(process: i32) -> bool {
    // SAFETY: takes a plain integer.
    !unsafe { pg_sys::BackendPidGetProc(process) }.is_null()
}

pub fn cancel(process: i32) {
    // SAFETY: takes plain integers.
    unsafe { libc::kill(process, libc::SIGINT) };
}

pub fn most_workers() -> usize {
    // SAFETY: reads a setting.
    unsafe { pg_sys::max_worker_processes as usize }
}

pub fn wake(backend: usize) {
    // SAFETY: any entry's latch may be set, even if its process has gone.
    unsafe { pg_sys::SetLatch(&raw mut (*entry(backend)).procLatch) }
}

/// Until it is woken, or the time has passed.
pub fn nap(time: Duration) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: a backend waits for its own latch.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, events as i32, time.as_millis() as i64, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    check_for_interrupts();
}

/// A worker's `nap`. True if the settings have been reloaded.
pub fn sleep(time: Duration) -> bool {
    nap(time);
    // SAFETY: the usual loop of a background worker.
    unsafe {
        let reload = std::ptr::replace(&raw mut pg_sys::ConfigReloadPending, 0) != 0;
        if reload {
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
        reload
    }
}

fn builder(name: &str, function: &str) -> BackgroundWorkerBuilder {
    BackgroundWorkerBuilder::new(name)
        .set_library("asql")
        .set_function(function)
        .enable_spi_access()
        .set_start_time(BgWorkerStartTime::RecoveryFinished)
}

/// Must be called at preload. It does not run for `pg_upgrade`, which copies files that must hold still.
pub fn register_lasting_worker(name: &str, function: &str) {
    if !super::xact::is_binary_upgrade() {
        builder(name, function).set_restart_time(Some(Duration::from_secs(2))).load();
    }
}

/// Lives in the memory context that is current when it is started.
pub struct Worker(*mut pg_sys::BackgroundWorkerHandle);

impl Worker {
    /// The caller is woken when it stops. `None` if the server has no room for it.
    pub fn start(name: &str, function: &str, database: Oid) -> Option<Self> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: the description is complete, and is copied.
        unsafe {
            let mut worker: pg_sys::BackgroundWorker =
                (&builder(name, function).set_argument(Some(database.into())).set_notify_pid(pg_sys::MyProcPid)).into();
            pg_sys::RegisterDynamicBackgroundWorker(&mut worker, &mut handle).then(|| Self(handle))
        }
    }

    pub fn has_stopped(&self) -> bool {
        // SAFETY: the handle is ours.
        unsafe { pg_sys::GetBackgroundWorkerPid(self.0, &mut 0) == pg_sys::BgwHandleStatus::BGWH_STOPPED }
    }

    pub fn stop(&self) {
        // SAFETY: the handle is ours.
        unsafe { pg_sys::TerminateBackgroundWorker(self.0) }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { pg_sys::pfree(self.0.cast()) }
    }
}

/// Sets a worker up as a superuser's session. Without a database it sees only the shared catalogs.
pub fn connect(database: Option<Oid>) {
    unsafe extern "C-unwind" {
        fn die(signal: i32);
        fn SignalHandlerForConfigReload(signal: i32);
    }
    // SAFETY: the usual start of a background worker.
    unsafe {
        versions::handle_signal(pg_sys::SIGTERM, die);
        versions::handle_signal(pg_sys::SIGHUP, SignalHandlerForConfigReload);
        pg_sys::BackgroundWorkerUnblockSignals();
        pg_sys::BackgroundWorkerInitializeConnectionByOid(database.unwrap_or(Oid::INVALID), Oid::INVALID, 0);
    }
    // A database's own defaults are meant for its users.
    set_default(c"default_transaction_isolation", c"read committed");
    set_default(c"default_transaction_read_only", c"off");
    set_default(c"search_path", c"pg_catalog");
    if versions::MAJOR >= 17 {
        set_default(c"transaction_timeout", c"0");
    }
}

/// Unless the server's or the database's configuration says otherwise.
pub fn prefer(name: &CStr, value: &CStr) {
    set_from(name, value, pg_sys::GucSource::PGC_S_DYNAMIC_DEFAULT);
}

/// For the rest of the session, `RESET` included.
pub fn set_default(name: &CStr, value: &CStr) {
    set_from(name, value, pg_sys::GucSource::PGC_S_OVERRIDE);
}

fn set_from(name: &CStr, value: &CStr, source: pg_sys::GucSource::Type) {
    // SAFETY: both strings are terminated.
    unsafe { pg_sys::SetConfigOption(name.as_ptr(), value.as_ptr(), pg_sys::GucContext::PGC_SUSET, source) };
}

/// For a worker: any error rolls the transaction back, and is returned.
pub fn transaction<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    // SAFETY: a worker is outside any transaction between these calls.
    unsafe {
        let memory = pg_sys::CurrentMemoryContext;
        pg_sys::SetCurrentStatementStartTimestamp();
        pg_sys::StartTransactionCommand();
        let outcome = catch(|| {
            if pg_sys::MyDatabaseId != Oid::INVALID {
                super::extension::keep_installed();
            }
            let result = work();
            pg_sys::CommitTransactionCommand();
            result
        });
        pg_sys::AbortOutOfAnyTransaction();
        pg_sys::CurrentMemoryContext = memory;
        outcome
    }
}

/// Each database, with whether it accepts connections and is not a template.
pub fn databases() -> Vec<(Oid, bool)> {
    let mut found = Vec::new();
    super::catalog::scan(pg_sys::DatabaseRelationId, None, |row| {
        let column = |number: u32| row.values[number as usize - 1];
        let open = column(pg_sys::Anum_pg_database_datallowconn).is_true()
            && !column(pg_sys::Anum_pg_database_datistemplate).is_true();
        // A limit of -2 marks one whose drop was cut short.
        found.push((row.values[0].oid(), open && column(pg_sys::Anum_pg_database_datconnlimit).bits as i32 != -2));
    });
    found
}

/// Whether someone is dropping, renaming, moving or copying it, and so needs everyone out.
pub fn is_wanted_empty(database: Oid) -> bool {
    let tag = pg_sys::LOCKTAG {
        locktag_field2: pg_sys::DatabaseRelationId.to_u32(),
        locktag_field3: database.to_u32(),
        locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
        locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        ..Default::default()
    };
    let mode = Mode::RowExclusive as i32;
    // SAFETY: only reads the tag; a session lock needs no transaction.
    unsafe {
        pg_sys::LockAcquire(&tag, mode, true, true) == pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
            || !pg_sys::LockRelease(&tag, mode, true)
    }
}

pub enum Dropped {
    /// Its rows, by a `TRUNCATE` that may not have locked it or checked its rights yet.
    Rows(Oid),
    Constraint(Oid),
    Database(Oid),
    ForeignTable(Oid),
    View(Oid),
}

pub fn on_drop(handler: fn(Dropped)) {
    static mut NEXT: pg_sys::object_access_hook_type = None;
    static HANDLER: std::sync::OnceLock<fn(Dropped)> = std::sync::OnceLock::new();
    unsafe extern "C-unwind" fn hook(
        access: pg_sys::ObjectAccessType::Type,
        class: Oid,
        object: Oid,
        part: i32,
        argument: *mut std::ffi::c_void,
    ) {
        // SAFETY: hands its arguments on.
        if let Some(next) = unsafe { NEXT } {
            // SAFETY: as above.
            unsafe { next(access, class, object, part, argument) };
        }
        if matches!(access, pg_sys::ObjectAccessType::OAT_DROP | pg_sys::ObjectAccessType::OAT_TRUNCATE) {
            super::error::guard(|| {
                // SAFETY: takes a plain integer.
                let kind = || unsafe { pg_sys::get_rel_relkind(object) } as u8;
                let is = |wanted: u8| class == pg_sys::RelationRelationId && part == 0 && kind() == wanted;
                let dropped = match class {
                    _ if access == pg_sys::ObjectAccessType::OAT_TRUNCATE => Dropped::Rows(object),
                    super::constraint::CONSTRAINT_RELATION => Dropped::Constraint(object),
                    pg_sys::DatabaseRelationId => Dropped::Database(object),
                    _ if is(pg_sys::RELKIND_FOREIGN_TABLE) => Dropped::ForeignTable(object),
                    _ if is(pg_sys::RELKIND_VIEW) => Dropped::View(object),
                    _ => return,
                };
                HANDLER.get().expect("it is set before the hook")(dropped);
            });
        }
    }
    HANDLER.get_or_init(|| handler);
    // SAFETY: runs once, in the postmaster.
    unsafe { NEXT = std::ptr::replace(&raw mut pg_sys::object_access_hook, Some(hook)) }
}

/// Wakes this process from one of its other threads, which must not call PostgreSQL. The handler of
/// `SIGUSR1` sets the latch, and only the main thread takes signals.
pub fn thread_waker() -> impl Fn() + Send + Sync + 'static {
    // SAFETY: takes plain integers.
    || _ = unsafe { libc::kill(libc::getpid(), libc::SIGUSR1) }
}
