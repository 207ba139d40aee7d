//! Finding the bits that a commit turns, before it commits.
//!
//! A bit depends only on whether it has true rows and whether it has false ones. A commit that could
//! take either count to or from zero locks the key exclusively, so exactly one writer sees each edge.

use super::acting::{acts_on_rebuilds, may_act};
use super::edge_jobs::EdgeJobs;
use super::edge_rows::compare;
use super::memory::groups_of;
use super::pending::Changes;
use super::settle::{EXCLUSIVE, MOST_LOCKS, SHARED};
use super::standing::upkeep;
use super::survey::{Work, survey};
use super::{CREATED, REPLACED};
use crate::capture::{Folder, Gathered, Group};
use crate::catalog::Entry;
use crate::pg::equality::KeySet;
use crate::pg::error::check_for_interrupts;
use crate::pg::lock::{self, Mode, ValueLock};
use crate::pg::memory::Memory;
use crate::pg::process;
use crate::pg::snapshot::Pinned;
use crate::pg::value::Value;
use crate::resident::{Found, Resident};
use crate::things::compile::{Delta, Engine, Loaded, Row, Thing};
use std::rc::Rc;

/// The most that a commit may take from a count under a shared lock.
const SMALL_STEP: i64 = 8;

/// The set's shared lock is held.
pub(super) fn act(entry: &Entry, loaded: &Loaded, changes: &[Rc<Changes>]) {
    let Some(thing) = loaded.thing.as_ref().ok().filter(|thing| !thing.options.edges.is_empty()) else { return };
    let acts = may_act(entry.links.thing, changes.iter().any(|changes| changes.is_loud));
    let causes = || changes.iter().filter_map(|changes| changes.rebuild.as_deref());
    // What a new set finds counts as there from the start.
    if !acts || causes().any(|cause| [CREATED, REPLACED].contains(&cause)) {
        return;
    }
    let mut jobs = EdgeJobs::new(thing, entry.links.thing);
    match (Pinned::latest().get().run(|| thing.run(|| survey(thing, changes, Value::NULL, None))), &thing.engine) {
        (Work::Differences(differences), Engine::Delta(delta)) => {
            let resident = thing
                .resident()
                .filter(|_| upkeep(entry, thing).is_ok())
                .and_then(|_| Resident::open(thing.view, thing.fingerprint));
            Counting { thing, delta, resident }.act(differences, &mut jobs)
        }
        (work, _) => {
            take_whole(thing);
            compare(
                thing,
                if let Work::Keys(keys, _) = &work { Some(keys) } else { None },
                causes().next().is_some() && acts_on_rebuilds(),
                &mut jobs,
            );
        }
    }
}

fn take_whole(thing: &Thing) {
    lock::unlock(thing.view, SHARED);
    lock::lock(thing.view, EXCLUSIVE);
}

/// The true rows and the false rows of each bit in turn.
pub(super) fn counts<'a>(folder: &'a Folder, group: &'a Group) -> impl Iterator<Item = i64> + 'a {
    folder.measures.iter().zip(&group.states).filter_map(|(measure, state)| measure.truths(state)).flatten()
}

pub(super) struct Counting<'a> {
    pub thing: &'a Thing,
    pub delta: &'a Delta,
    pub resident: Option<Resident>,
}

impl Counting<'_> {
    fn act(&self, differences: Gathered, jobs: &mut EdgeJobs) {
        let is_small = matches!(&differences, Gathered::InMemory(groups) if groups.iter().filter(|group| self.moves_a_count(group)).count() <= MOST_LOCKS);
        if !is_small {
            take_whole(self.thing);
        }
        differences.for_each_batch(&self.delta.folder, |mut groups| {
            groups.iter().for_each(|group| jobs.touch(group.keys[0]));
            groups.retain(|group| self.moves_a_count(group));
            if is_small {
                self.lock_and_keep_turning(&mut groups);
            }
            self.find_edges(&groups, jobs);
        });
    }

    fn moves_a_count(&self, difference: &Group) -> bool {
        counts(&self.delta.folder, difference).any(|step| step != 0)
    }

    /// Whether no count reaches or leaves zero, whatever every other holder of the shared lock does.
    fn is_harmless(&self, difference: &Group) -> bool {
        let (folder, margin) = (&*self.delta.folder, SMALL_STEP * process::backend_count() as i64);
        let mut committed = folder.empty_group(difference.keys[0]);
        self.resident.is_some_and(|resident| matches!(resident.look_up(folder, &mut committed), Found::Group(_)))
            && counts(folder, &committed)
                .zip(counts(folder, difference))
                .all(|(count, step)| step == 0 || step > 0 && count > 0 || step >= -SMALL_STEP && count > margin)
    }

    /// Leaves only the groups whose keys it has locked exclusively.
    fn lock_and_keep_turning(&self, groups: &mut Vec<Group>) {
        let mut harmless: Vec<bool> = groups.iter().map(|group| self.is_harmless(group)).collect();
        loop {
            let lock = |(group, &harmless): (&Group, &bool)| {
                let value = self.thing.shape.key().hash(group.keys[0]) as u32;
                ValueLock {
                    object: self.thing.view.to_u32(),
                    space: 0,
                    value,
                    mode: if harmless { Mode::Share } else { Mode::Exclusive },
                }
            };
            let mut locks: Vec<_> = groups.iter().zip(&harmless).map(lock).collect();
            // Of two keys with one hash, the stronger lock is taken.
            locks.sort_by_key(|lock| (lock.value, std::cmp::Reverse(lock.mode)));
            locks.dedup_by_key(|lock| lock.value);
            locks.iter().for_each(ValueLock::acquire);
            if groups.iter().zip(&harmless).all(|(group, &harmless)| !harmless || self.is_harmless(group)) {
                break;
            }
            locks.iter().for_each(ValueLock::release);
            harmless.fill(false);
        }
        let mut harmless = harmless.into_iter();
        groups.retain(|_| harmless.next() == Some(false));
    }

    fn find_edges(&self, differences: &[Group], jobs: &mut EdgeJobs) {
        if differences.is_empty() {
            return;
        }
        let (folder, resident, mut memory) = (&*self.delta.folder, self.resident, Memory::scratch());
        let (mut keys, mut unknown) = (KeySet::new(*self.thing.shape.key()), Vec::new());
        for difference in differences {
            let mut after = difference.clone();
            match resident.map_or(Found::Unknown, |resident| resident.look_up(folder, &mut after)) {
                Found::Nothing => memory.turn(|| self.report(difference, &folder.empty_group(after.keys[0]), 0, jobs)),
                Found::Group(totals) => memory.turn(|| self.report(difference, &after, totals.rows, jobs)),
                Found::Unknown => {
                    keys.insert(difference.keys[0]);
                    unknown.push(difference);
                }
            }
        }
        if !unknown.is_empty() {
            let groups = self.thing.run(|| Pinned::latest().get().run(|| groups_of(self.delta, &keys)));
            for (difference, mut after) in unknown.into_iter().zip(groups) {
                Resident::add_entry(folder, &mut after, None);
                memory.turn(|| self.report(difference, &after, after.rows, jobs));
            }
        }
    }

    fn report(&self, difference: &Group, after: &Group, rows: i64, jobs: &mut EdgeJobs) {
        check_for_interrupts();
        let (folder, key) = (&*self.delta.folder, after.keys[0]);
        let before =
            || counts(folder, after).zip(counts(folder, difference)).map(|(count, step)| (count - step).max(0));
        if before().zip(counts(folder, after)).any(|(before, after)| (before == 0) != (after == 0)) {
            let now = (rows > 0).then(|| self.delta.values(after, rows, Value::NULL));
            jobs.turn(key, &[Some(&self.bits(key, before()))], now.as_deref());
        }
    }

    /// A row whose bits have these counts, and whose other cells are empty.
    pub fn bits(&self, key: Value, mut counts: impl Iterator<Item = i64>) -> Row {
        let mut group = self.delta.folder.empty_group(key);
        for (measure, state) in self.delta.folder.measures.iter().zip(&mut group.states) {
            if measure.truths(state).is_some() {
                [true, false]
                    .into_iter()
                    .zip(&mut counts)
                    .for_each(|(truth, count)| measure.add(state, truth.into(), count));
            }
        }
        self.delta.values(&group, 0, Value::NULL)
    }
}
