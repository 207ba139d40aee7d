//! A background worker's session, which it lends to one job after another.

use super::error::{Code, Error, OrRaise};
use super::local::Local;
use super::text::to_server;
use super::{Oid, process};
use pgrx::pg_sys::{self};
use std::ffi::{CStr, c_int};
use std::time::Duration;

/// `STATEMENT_TIMEOUT`, whose handler every backend registers.
const TIMEOUT: c_int = 3;

static DEADLINE: Local<Option<pg_sys::TimestampTz>> = Local::new();

unsafe extern "C-unwind" {
    fn enable_timeout_every(id: c_int, first: pg_sys::TimestampTz, milliseconds: c_int);
    fn disable_timeout(id: c_int, keep_indicator: bool);
}

/// For the rest of the session, `RESET` included.
pub fn adopt(name: &CStr, value: &str) {
    if super::settings::get(name) != value {
        // SAFETY: the text is terminated.
        process::set_default(name, unsafe { CStr::from_ptr(to_server(value)) });
    }
}

/// Runs `work` in a transaction as `role`, which it cannot leave, and then resets the session.
///
/// The role is taken before the transaction starts, because a procedure's `ROLLBACK` goes back to the role
/// of that moment, and kept through the commit, inside which deferred triggers run.
pub fn lend(role: Oid, work: impl FnOnce()) -> Result<(), Error> {
    let (mut own, mut flags) = (Oid::INVALID, 0);
    // SAFETY: a worker is between transactions here, and takes its own role back below.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut own, &mut flags);
        pg_sys::SetUserIdAndSecContext(role, flags | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32);
    }
    let outcome = process::transaction(work);
    // SAFETY: as above; a timeout that fired as the job ended must not cancel what comes next.
    unsafe {
        disable_timeout(TIMEOUT, false);
        pg_sys::QueryCancelPending = 0;
        pg_sys::SetUserIdAndSecContext(own, flags);
    }
    // A session that cannot be cleaned must not be used again.
    process::transaction(discard).or_raise();
    // PostgreSQL forgets that a repeating timeout has fired, and so blames the user.
    let is_late = DEADLINE.with(Option::take).is_some_and(|deadline| deadline <= super::xact::wall_clock());
    outcome.map_err(|error| {
        if is_late && error.is(Code::ERRCODE_QUERY_CANCELED) {
            error.with_message("canceling statement due to statement timeout")
        } else {
            error
        }
    })
}

/// Undoes a job's `SET TRANSACTION READ ONLY`.
pub fn allow_writes() {
    // SAFETY: a worker never runs on a standby.
    unsafe { pg_sys::XactReadOnly = false }
}

fn discard() {
    // SAFETY: the steps of DISCARD ALL, but for cached plans, which are sound for any role.
    unsafe {
        pg_sys::PortalHashTableDeleteAll();
        pg_sys::ResetAllOptions();
        pg_sys::DropAllPreparedStatements();
        pg_sys::LockReleaseAll(pg_sys::USER_LOCKMETHOD as u16, true);
        super::ports::ResetSequenceCaches();
        let (mut schema, mut toast) = (Oid::INVALID, Oid::INVALID);
        pg_sys::GetTempNamespaceState(&mut schema, &mut toast);
        if schema != Oid::INVALID {
            super::snapshot::with_any_snapshot(|| pg_sys::ResetTempTableNamespace());
        }
    }
}

/// Cancels the lent session's work after this long, and again each second, should it catch the cancel.
pub fn cancel_after(time: Duration) {
    let deadline = DEADLINE.with(|deadline| *deadline.insert(super::xact::wall_clock() + time.as_micros() as i64));
    // SAFETY: `lend` turns it off.
    unsafe { enable_timeout_every(TIMEOUT, deadline, 1000) }
}

/// Lets autovacuum and `pg_stat_*` see what the worker has done.
pub fn report_statistics(force: bool) {
    // SAFETY: a worker calls this between transactions.
    unsafe { pg_sys::pgstat_report_stat(force) };
}

pub fn report_activity(text: Option<&str>) {
    let state = if text.is_some() { pg_sys::BackendState::STATE_RUNNING } else { pg_sys::BackendState::STATE_IDLE };
    // SAFETY: the text is terminated, or null.
    unsafe { pg_sys::pgstat_report_activity(state, text.map_or(std::ptr::null(), |text| to_server(text).cast_const())) }
}

/// A setting's text as a number of milliseconds.
pub fn milliseconds(text: &str) -> Option<u64> {
    let mut value = 0;
    // SAFETY: the text is terminated, and no hint is asked for.
    unsafe { pg_sys::parse_int(to_server(text), &mut value, pg_sys::GUC_UNIT_MS as i32, std::ptr::null_mut()) }
        .then_some(value.max(0) as u64)
}
