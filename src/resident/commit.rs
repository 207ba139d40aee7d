//! What a transaction does to memory when it ends.
//!
//! Everything that can fail, or runs a user's code, is done before the commit. That is also where each
//! key's difference is known. After the commit the differences are only added.

use super::directory::{Phase, Set, Wait, forget_database};
use super::{arena, arena_for_loading, entry, window};
use crate::capture::{Folder, Gathered, Group};
use crate::pg::Oid;
use crate::pg::error::survive;
use crate::pg::local::Local;
use crate::pg::lock::{Mode, ValueLock};
use crate::pg::memory::{Memory, abandoning};
use crate::pg::xact::{self, Event};
use std::rc::Rc;

/// Others get the set's lock between runs of this many keys.
const KEYS_PER_TURN: usize = 256;

enum Action {
    Apply {
        fingerprint: i64,
        folder: Rc<Folder>,
        differences: Gathered,
    },
    /// With whether a load is worth asking for.
    Unload(bool),
    Forget,
    /// The OID is a database's.
    ForgetDatabase,
    /// It is being loaded from this transaction's snapshot.
    UnloadUnlessCommitted,
}

/// Each with the view of its set, and the depth of the subtransaction that asked for it.
static DUE: Local<Vec<(Oid, i32, Action)>> = Local::new();

fn add(view: Oid, action: Action) {
    DUE.with(|due| due.push((view, xact::depth(), action)));
}

/// Call it while committing. The differences must live in the transaction's memory, without files.
pub fn apply_at_commit(view: Oid, fingerprint: i64, folder: Rc<Folder>, differences: Gathered, takes_rows_away: bool) {
    // A row must be added before it is taken away, or a group would seem to be empty.
    if takes_rows_away {
        window::catch_up(view);
    }
    add(view, Action::Apply { fingerprint, folder, differences });
}

pub fn unload_at_commit(view: Oid, can_load: bool) {
    add(view, Action::Unload(can_load));
}

pub fn forget_database_at_commit(database: Oid) {
    add(database, Action::ForgetDatabase);
}

pub fn forget_at_commit(view: Oid) {
    add(view, Action::Forget);
}

pub(super) fn unload_unless_committed(view: Oid) {
    add(view, Action::UnloadUnlessCommitted);
}

/// A prepared transaction keeps this, through restarts too, and no load starts while one does.
pub(super) fn prepared_lock(view: Oid, mode: Mode) -> ValueLock {
    ValueLock { object: view.to_u32(), space: u8::MAX, value: 0, mode }
}

pub fn on_transaction_event(event: Event) {
    if DUE.with(|due| due.is_empty()) {
        return;
    }
    match event {
        Event::Committing => DUE.with(|due| {
            due.iter()
                .filter(|(.., action)| !matches!(action, Action::UnloadUnlessCommitted))
                .for_each(|(view, ..)| window::open(*view))
        }),
        // COMMIT PREPARED calls no one back.
        Event::Preparing => {
            for (view, ..) in DUE.with(std::mem::take) {
                prepared_lock(view, Mode::RowExclusive).acquire();
                Set::find(view).into_iter().for_each(|set| set.unload(Wait::Prepared));
            }
        }
        Event::Committed => {
            DUE.with(|due| due.drain(..).for_each(|(view, _, action)| finish(view, action)));
            window::close();
        }
        Event::Ended => {
            roll_back(0);
            window::close();
        }
        Event::Released(depth) => DUE.with(|due| due.iter_mut().for_each(|(_, own, _)| *own = (*own).min(depth - 1))),
        Event::RolledBack(depth) => roll_back(depth),
    }
}

fn roll_back(depth: i32) {
    let undone: Vec<_> = DUE.with(|due| due.extract_if(.., |(_, own, _)| *own >= depth).collect());
    let loaded = undone.iter().filter(|(.., action)| matches!(action, Action::UnloadUnlessCommitted));
    loaded.filter_map(|(view, ..)| Set::find(*view)).for_each(|set| set.unload(Wait::Loader));
    abandoning(|| drop(undone));
}

fn finish(view: Oid, action: Action) {
    match (action, Set::find(view)) {
        (Action::Apply { fingerprint, folder, differences }, Some(set)) => {
            if !survive(|| {
                differences
                    .for_each_batch(&folder, |mut groups| add_groups(set, fingerprint, None, &folder, &mut groups))
            }) {
                set.unload(Wait::Loader);
            }
        }
        (Action::Unload(_), Some(set)) => set.unload(Wait::Loader),
        (Action::Apply { .. } | Action::Unload(true), None) => _ = Set::want(view),
        (Action::Forget, set) => set.into_iter().for_each(Set::forget),
        (Action::ForgetDatabase, _) => forget_database(view),
        (Action::UnloadUnlessCommitted | Action::Unload(false), _) => {}
    }
}

/// With a `generation`, only for as long as the set stays in it.
pub(super) fn add_groups(set: Set, fingerprint: i64, generation: Option<u64>, folder: &Folder, groups: &mut [Group]) {
    let (mut scratch, mut memory) = (Vec::with_capacity(64), (groups.len() > KEYS_PER_TURN).then(Memory::scratch));
    for run in groups.chunks_mut(KEYS_PER_TURN) {
        let Some(mut state) = set
            .write()
            .filter(|state| state.phase != Phase::Waiting && generation.is_none_or(|own| own == state.generation))
        else {
            return;
        };
        let arena = if state.phase == Phase::Loading { arena_for_loading() } else { arena() };
        let Some(mut arena) = arena.filter(|_| state.fingerprint == fingerprint) else {
            return state.unload(Wait::Loader);
        };
        let mut add =
            || run.iter_mut().all(|group| entry::store(&mut state, &mut arena, folder, group, true, &mut scratch));
        match &mut memory {
            Some(memory) => memory.turn(add),
            None => add(),
        };
    }
}
