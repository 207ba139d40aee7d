//! A worker does what is due in one database, and leaves.

use crate::catalog::registry;
use crate::pg::error::{Code, Error};
use crate::pg::lock::{self, Mode};
use crate::pg::{Oid, process};
use crate::resident::{self, Set, Wait};
use crate::things;

pub fn main(database: Oid) {
    process::connect(Some(database));
    let sets = process::transaction(|| {
        // The transaction that is making a set holds its lock.
        resident::forget_others(|view| !lock::try_lock(view, Mode::RowExclusive) || registry().entry(view).is_some());
        registry().entries().filter(|entry| entry.is_set).map(|entry| entry.links.view).collect::<Vec<_>>()
    });
    let sets = sets.map_err(Error::log).unwrap_or_default();
    // One pass, so that a set that cannot be loaded yet does not keep other databases waiting.
    sets.into_iter().filter(|&view| Set::want(view).is_some_and(Set::is_due)).for_each(load);
}

fn load(view: Oid) {
    let Err(error) = process::transaction(|| things::load_set(view)) else { return };
    let is_busy = error.is(Code::ERRCODE_LOCK_NOT_AVAILABLE) || error.is(Code::ERRCODE_T_R_DEADLOCK_DETECTED);
    Set::find(view).into_iter().for_each(|set| set.postpone(if is_busy { Wait::Lock } else { Wait::Failure }));
    if !is_busy {
        let message = format!("asql could not load a set: {}", error.message());
        error.with_message(message).log();
    }
}
