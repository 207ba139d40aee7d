//! The worker that loads a database's sets, refreshes its Things, prunes their history, and then leaves.

use super::shift::{Shift, is_installed};
use crate::catalog::{Entry, registry, with_counters};
use crate::jobs::{
    self,
    board::{self, Work},
};
use crate::pg::builtin::Timestamp;
use crate::pg::error::{Code, Error};
use crate::pg::lock::{self, Mode};
use crate::pg::{Oid, extension, process, xact};
use crate::resident::{self, Set, Wait};
use crate::{feed, secrets, things};

const BETWEEN_PRUNINGS: Timestamp = 3_600_000_000;
const AFTER_A_LOCK: Timestamp = 1_000_000;
const AFTER_A_FAILURE: Timestamp = 60_000_000;

pub fn main(database: Oid) {
    let Some(shift) = Shift::begin(database, Work::Upkeep) else { return };
    // It must not make writers queue behind it.
    process::set_default(c"lock_timeout", c"100ms");
    shift.sitting.take_over();
    let entries = process::transaction(|| {
        _ = extension::check_version().map_err(Error::log);
        // The transaction that is making a set holds its lock.
        resident::forget_others(|view| !lock::try_lock(view, Mode::RowExclusive) || registry().entry(view).is_some());
        registry().ranked().into_iter().cloned().collect::<Vec<_>>()
    });
    let entries = entries.map_err(|error| put_off(&shift, error, "look for its work")).unwrap_or_default();
    _ = process::transaction(|| is_installed().then(jobs::look_for_work))
        .map_err(|error| put_off(&shift, error, "look for jobs"));
    _ = process::transaction(|| is_installed().then(secrets::update_witness))
        .map_err(|error| put_off(&shift, error, "look for secrets"));
    for entry in entries.iter().filter(|entry| !with_counters(entry.links.view, |counters| counters.is_inspected)) {
        let adopted = process::transaction(|| things::adopt_if_upgraded(entry.links))
            .map_err(|error| put_off(&shift, error, "take up an upgraded thing"));
        let mended = process::transaction(|| things::mend_triggers(entry.links))
            .map_err(|error| put_off(&shift, error, "put a thing's triggers back"));
        with_counters(entry.links.view, |counters| counters.is_inspected = adopted.and(mended).is_ok());
    }
    for entry in entries.iter().filter(|entry| !entry.is_set) {
        match process::transaction(|| things::regulate_heat(entry.links.view)) {
            Ok(time) => time.into_iter().for_each(|time| shift.post(time)),
            Err(error) => put_off(&shift, error, "look after hot groups"),
        }
    }
    // One pass, so that what cannot be done yet does not keep other databases waiting.
    entries.iter().filter(|entry| !entry.is_paused()).for_each(|entry| refresh(&shift, entry));
    let sets = entries.iter().filter(|entry| entry.is_set).map(|entry| entry.links.view);
    sets.filter(|&view| Set::want(view).is_some_and(Set::is_due)).for_each(load);
    entries
        .iter()
        .filter(|entry| !entry.is_set)
        .for_each(|entry| prune(&shift, || things::prune_history(entry.links.view)));
    prune(&shift, || is_installed() && feed::prune());
    _ = process::transaction(|| is_installed().then(things::sweep_backlog))
        .map_err(|error| put_off(&shift, error, "tidy up"));
    shift.sitting.leave();
}

/// Logs any other error.
fn was_busy(error: Error, task: &str) -> bool {
    let is_busy = error.is(Code::ERRCODE_LOCK_NOT_AVAILABLE) || error.is(Code::ERRCODE_T_R_DEADLOCK_DETECTED);
    if !is_busy {
        let message = format!("asql could not {task}: {}", error.message());
        error.with_message(message).log();
    }
    is_busy
}

pub(super) fn put_off(shift: &Shift, error: Error, task: &str) {
    shift.post(xact::wall_clock() + if was_busy(error, task) { AFTER_A_LOCK } else { AFTER_A_FAILURE });
}

fn refresh(shift: &Shift, entry: &Entry) {
    if entry.stale.is_some() {
        // What keeps it stale, such as a role's rights, can change without a statement in this database.
        shift.post(xact::wall_clock() + AFTER_A_FAILURE);
    }
    if entry.is_building() {
        // After a failure the builder sets its own time.
        let is_due = !with_counters(entry.links.view, |counters| counters.has_failed);
        return is_due.then_some(0).into_iter().for_each(|now| board::post(xact::database(), Work::Build, now));
    }
    match entry.expires.filter(|&time| time > xact::wall_clock()) {
        Some(time) if entry.stale.is_none() => shift.post(time),
        _ if entry.stale.is_none() && entry.expires.is_none() => {}
        _ => {
            _ = process::transaction(|| things::refresh_if_due(entry.links))
                .map_err(|error| put_off(shift, error, "refresh a thing"))
        }
    }
}

/// `prune` says whether it has more to do later.
fn prune(shift: &Shift, prune: impl FnOnce() -> bool) {
    match process::transaction(prune) {
        Ok(true) => shift.post(xact::wall_clock() + BETWEEN_PRUNINGS),
        Ok(false) => {}
        Err(error) => put_off(shift, error, "prune old changes"),
    }
}

fn load(view: Oid) {
    let Err(error) = process::transaction(|| things::load_set(view)) else { return };
    let wait = if was_busy(error, "load a set") { Wait::Lock } else { Wait::Failure };
    Set::find(view).into_iter().for_each(|set| set.postpone(wait));
}
