//! Settling and loading a set, whose groups reside in shared memory instead of a table.

use super::pending::{self, Changes};
use super::settle::{SHARED, maintaining};
use super::standing::{has_unseen_rows, upkeep};
use super::survey::{Work, survey};
use crate::capture::{Folder, Group, GroupTable};
use crate::catalog::{Entry, registry};
use crate::pg::equality::KeySet;
use crate::pg::memory::Memory;
use crate::pg::rows::memory_limit;
use crate::pg::snapshot::Pinned;
use crate::pg::value::Value;
use crate::pg::{Oid, inval, lock, xact};
use crate::resident::{self, Loading, Set};
use crate::things::compile::{Delta, Engine, Loaded, Thing, load};
use std::rc::Rc;

/// The loader hands over its groups in runs of this many, which stay in the processor's cache.
const KEYS_PER_RUN: usize = 2048;

/// The Thing's shared lock is held.
pub(super) fn settle(entry: &Entry, loaded: &Loaded, changes: &[Rc<Changes>]) {
    let view = entry.links.view;
    let thing = loaded.thing.as_ref().ok().filter(|thing| upkeep(entry, thing).is_ok());
    let Some((thing, delta)) = thing.and_then(|thing| Some((thing, thing.resident()?))) else {
        // It may become usable, and be loaded, before this commit is visible.
        return resident::unload_at_commit(view, false);
    };
    let survey = || survey(thing, changes, Value::NULL, None);
    let work = Memory::transaction().run(|| {
        if thing.folds_at_once().is_some() { survey() } else { Pinned::latest().get().run(|| thing.run(survey)) }
    });
    let takes_rows_away = changes.iter().any(|changes| !changes.causes.only_inserts());
    // Beyond that, loading the set again holds less memory than keeping the differences would.
    let Some(differences) =
        (if let Work::Differences(gathered) = work { gathered.without_files(2 * memory_limit()) } else { None })
    else {
        return resident::unload_at_commit(view, true);
    };
    resident::apply_at_commit(view, thing.fingerprint, delta.folder.clone(), differences, takes_rows_away);
}

/// Fails if DDL has brought in a row that a cell fails on: such a row could not even be deleted.
pub fn check_rows(thing: &Thing) {
    if !matches!(&thing.engine, Engine::Delta(delta) if !delta.folder.may_fail) {
        Pinned::latest().get().run(|| thing.run(|| thing.query.all(Value::NULL, &mut |_| {})));
    }
}

/// For a set that this transaction has made, and no one else can see yet.
pub fn load_new(view: Oid) {
    xact::next_command();
    if registry().entry(view).is_some_and(|entry| !has_unseen_rows(entry)) {
        pending::take(view, None);
        load_set(view);
    }
}

/// Writers go on meanwhile. A set that cannot reside in memory is forgotten, until someone next wants it.
pub fn load_set(view: Oid) {
    let usable = || {
        let (entry, loaded) = (registry().entry(view)?.clone(), load(view)?);
        loaded.thing.as_ref().ok().filter(|thing| upkeep(&entry, thing).is_ok() && thing.resident().is_some()).cloned()
    };
    // The source is locked first, and DDL is kept out until the snapshot has been taken.
    usable().iter().flat_map(|thing| thing.resident()).for_each(|delta| delta.rows.lock());
    lock::lock(view, SHARED);
    inval::catch_up();
    let thing = usable();
    let loading = thing.as_ref().and_then(|thing| Loading::begin(view, thing.fingerprint));
    lock::unlock(view, SHARED);
    match (thing, loading) {
        (Some(thing), Some(loading)) => {
            maintaining(|| {
                Memory::scratch().run(|| thing.run(|| loading.snapshot.get().run(|| add_rows(&thing, &loading))))
            });
            loading.finish();
        }
        (Some(_), None) => {}
        (None, _) => Set::find(view).into_iter().for_each(Set::forget),
    }
}

fn add_rows(thing: &Thing, loading: &Loading) {
    let Some(delta) = thing.resident() else { return };
    let (folder, mut table) = (&delta.folder, GroupTable::default());
    let hand_over = |table: &mut GroupTable| {
        let mut wanted = true;
        folder.gather(&[table], None).for_each_batch(folder, |mut groups| wanted &= loading.add(folder, &mut groups));
        table.clear();
        wanted
    };
    delta.rows.all_while(Value::NULL, &mut |row| {
        folder.fold(&mut table, row, 1, Default::default(), Value::NULL);
        table.count() < KEYS_PER_RUN || hand_over(&mut table)
    });
    hand_over(&mut table);
}

/// One for each key, from its rows.
pub fn groups_of(delta: &Delta, keys: &KeySet) -> Vec<Group> {
    let (folder, mut table): (&Folder, _) = (&delta.folder, GroupTable::default());
    delta.rows.some(Value::NULL, keys, &mut |row| folder.fold(&mut table, row, 1, Default::default(), Value::NULL));
    let (mut groups, home): (Vec<Group>, _) =
        (keys.keys().iter().map(|&key| folder.empty_group(key)).collect(), Memory::current());
    folder.gather(&[&table], None).for_each_batch(folder, |found| {
        for mut group in found {
            group.keys[0] = home.run(|| keys.equality.ty.copy(group.keys[0]));
            keys.position(group.keys[0]).into_iter().for_each(|at| groups[at] = group.clone());
        }
    });
    groups
}
