//! A held database keeps every job, and runs none.

use super::SQL;
use crate::pg::error::remark;
use crate::pg::prepared::Parameter;
use crate::pg::xact;
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};

static WORKERS: GucSetting<bool> = GucSetting::<bool>::new(true);

pub(super) fn init() {
    let (about, more) =
        (c"Whether jobs run on this server.", c"Turn it off on a physical copy. Things and Cells stay current.");
    GucRegistry::define_bool_guc(c"asql.workers", about, more, &WORKERS, GucContext::Sighup, GucFlags::default());
}

pub fn is_server_held() -> bool {
    !WORKERS.get()
}

/// For a statement whose user may be waiting for a job to run.
pub fn say_if_held() {
    if is_held() {
        let hint = if is_server_held() { "asql.workers is off." } else { "SELECT asql.resume() lets them run." };
        remark("this database is held: it keeps its jobs, and runs none").with_hint(hint).notice();
    }
}

pub fn is_held() -> bool {
    is_server_held() || SQL.one("is_home", &[xact::database().typed()]).is_none()
}

pub fn hold() {
    SQL.run("leave_home", &[]);
}

/// The jobs and crons that a dump brings are another database's.
pub fn hold_for_restore() {
    let was_held = is_held();
    hold();
    if !was_held {
        say_if_held();
    }
}

pub fn resume() {
    hold();
    SQL.run("come_home", &[xact::database().typed()]);
    look_for_work();
}

/// For when jobs may have come without a word to the board.
pub fn look_for_work() {
    if super::any_work() {
        super::wake(None, 0);
    }
}
