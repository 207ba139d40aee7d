//! From pending changes to the groups that they touch. It reads under the active snapshot.

use super::pending::Changes;
use super::settle::MOST_LOCKS;
use crate::capture::{Causes, Gathered, GroupTable, RowBag};
use crate::pg::equality::KeySet;
use crate::pg::error::attempt;
use crate::pg::lock::ValueLock;
use crate::pg::memory::Memory;
use crate::pg::rows::memory_limit;
use crate::pg::value::Value;
use crate::pg::xact;
use crate::things::compile::{ChangedRows, Delta, Engine, Regroup, Thing};
use smallvec::SmallVec;
use std::rc::Rc;

/// A join's delta has a term for each subset of its changed tables.
const MOST_CHANGED_TABLES: usize = 6;
/// About what a key costs in a `KeySet`.
const BYTES_PER_KEY: usize = 80;

pub enum Work {
    Differences(Gathered),
    Keys(KeySet, Causes),
    Whole(Causes),
}

impl Work {
    /// False if it concerns every key.
    pub fn each_key(self, thing: &Thing, mut each: impl FnMut(Value)) -> bool {
        match (self, &thing.engine) {
            (Self::Differences(gathered), Engine::Delta(delta)) => {
                gathered.for_each_batch(&delta.folder, |groups| groups.iter().for_each(|group| each(group.keys[0])))
            }
            (Self::Keys(keys, _), _) => keys.keys().iter().copied().for_each(each),
            _ => return false,
        }
        true
    }

    /// The hash of each group, or `None` if they are too many to lock.
    pub fn hashes(&self, thing: &Thing) -> Option<SmallVec<[i64; 4]>> {
        match (self, &thing.engine) {
            (Self::Differences(Gathered::InMemory(groups)), Engine::Delta(delta)) if groups.len() <= MOST_LOCKS => {
                Some(groups.iter().map(|group| thing.hash_of(delta, group)).collect())
            }
            (Self::Keys(keys, _), _) if keys.keys().len() <= MOST_LOCKS => {
                Some(keys.keys().iter().map(|&key| keys.equality.hash(key)).collect())
            }
            _ => None,
        }
    }
}

/// Some of a Thing's keys; or all, once they are too many to list.
pub struct Touched {
    keys: Option<KeySet>,
    home: Memory,
}

impl Touched {
    pub fn new(thing: &Thing) -> Self {
        Self { keys: Some(KeySet::new(*thing.shape.key())), home: Memory::current() }
    }

    pub fn keys(&self) -> Option<&KeySet> {
        self.keys.as_ref()
    }

    pub fn add(&mut self, key: Value) {
        self.keys.iter_mut().for_each(|keys| _ = self.home.run(|| keys.insert(key)));
        self.keys.take_if(|keys| keys.keys().len() > memory_limit() / BYTES_PER_KEY);
    }

    pub fn add_all(&mut self) {
        self.keys = None;
    }

    pub fn add_work(&mut self, thing: &Thing, work: Work) {
        if !work.each_key(thing, |key| self.add(key)) {
            self.add_all();
        }
    }
}

fn bags(changes: &[Rc<Changes>], source: usize) -> impl Iterator<Item = &RowBag> {
    changes.iter().filter_map(move |changes| changes.rows_of(source))
}

pub fn join_locks(thing: &Thing, changes: &[Rc<Changes>]) -> Vec<ValueLock> {
    let locks = match &thing.engine {
        Engine::Delta(delta) => delta.join.as_ref().map(|(_, locks)| locks),
        Engine::Regroup(regroup) => Some(&regroup.locks),
    };
    locks.map_or_else(Vec::new, |locks| locks.needed(thing.view, &thing.sources, |source| bags(changes, source)))
}

/// With `only`, a Thing that folds at once may leave out the groups whose keys have another image.
pub fn survey(thing: &Thing, changes: &[Rc<Changes>], clock: Value, only: Option<&[u8]>) -> Work {
    let mut causes = Causes::default();
    changes.iter().for_each(|changes| causes.add(changes.causes));
    let work = match &thing.engine {
        _ if changes.iter().any(|changes| changes.needs_whole(thing)) => None,
        Engine::Delta(delta) => differences(thing, delta, changes, causes, clock, only).map(Work::Differences),
        Engine::Regroup(regroup) => keys(thing, regroup, changes, clock).map(|keys| Work::Keys(keys, causes)),
    };
    work.unwrap_or(Work::Whole(causes))
}

fn changed_rows(thing: &Thing, changes: &[Rc<Changes>], source: usize) -> Option<ChangedRows> {
    let (types, count) = (&thing.sources[source].types, bags(changes, source).map(RowBag::count).sum());
    (count > 0).then(|| {
        ChangedRows::new(types, count, |add| bags(changes, source).for_each(|bag| bag.for_each(types, &mut *add)))
    })
}

fn differences(
    thing: &Thing,
    delta: &Delta,
    changes: &[Rc<Changes>],
    causes: Causes,
    clock: Value,
    only: Option<&[u8]>,
) -> Option<Gathered> {
    let mut folded = GroupTable::default();
    let mut fold = |row: &[Value], weight| delta.folder.fold(&mut folded, row, weight, causes, clock);
    match delta.join {
        Some(_) => join_difference(thing, delta, changes, clock, &mut fold)?,
        None => bags(changes, delta.sources[0])
            .for_each(|bag| bag.for_each(&thing.sources[delta.sources[0]].types, &mut fold)),
    }
    let tables: SmallVec<[&GroupTable; 2]> =
        changes.iter().map(|changes| &changes.groups).chain([&folded]).filter(|table| table.count() > 0).collect();
    // Each batch could lose an extreme, and without an index each would then read the whole table.
    let rereads = !causes.only_inserts() && delta.folder.has_extremes();
    if rereads
        && tables.iter().any(|table| table.has_spilled())
        && tables.iter().map(|table| table.count()).sum::<usize>() as f64 * delta.rows.share_of_one() > 1.0
    {
        return None;
    }
    Some(delta.folder.gather(&tables, only))
}

/// With new tables N and their differences D, the old join is the product of N − D. So the join's
/// difference is a sum over each non-empty set of changed tables: D for those, N for the rest, added
/// when the set is odd and taken away when it is even.
fn join_difference(
    thing: &Thing,
    delta: &Delta,
    changes: &[Rc<Changes>],
    clock: Value,
    fold: &mut impl FnMut(&[Value], i64),
) -> Option<()> {
    let (join, _) = delta.join.as_ref()?;
    let rows: SmallVec<[Option<ChangedRows>; 3]> =
        (0..thing.sources.len()).map(|source| changed_rows(thing, changes, source)).collect();
    let changed: SmallVec<[(usize, &ChangedRows); 3]> =
        delta.sources.iter().enumerate().filter_map(|(at, &source)| Some((at, rows[source].as_ref()?))).collect();
    if changed.len() > MOST_CHANGED_TABLES {
        return None;
    }
    // The terms hold pairs that never existed. They cancel here, before an expression can fail on them.
    let (types, mut net) = (&delta.folder.inputs, RowBag::default());
    for set in 1..1u32 << changed.len() {
        let term: SmallVec<[_; 3]> =
            changed.iter().enumerate().filter(|(at, _)| set >> at & 1 == 1).map(|(_, &table)| table).collect();
        let sign = if term.len() % 2 == 1 { 1 } else { -1 };
        join.run(clock, &term, &mut |inputs, weight| {
            let weight = sign * weight;
            if changed.len() == 1 {
                return fold(inputs, weight);
            }
            net.add(types, inputs, weight);
            if net.is_full() {
                std::mem::take(&mut net).for_each(types, &mut *fold);
            }
        });
    }
    if net.count() > 0 {
        net.for_each(types, fold);
    }
    Some(())
}

/// `None` if it failed on values that the query itself might never meet, so that only the query can tell.
pub(super) fn carefully(may_fail: bool, work: impl FnOnce()) -> Option<()> {
    match may_fail {
        false => work(),
        true if xact::is_parallel() => return None,
        true => attempt(work).ok()?,
    }
    Some(())
}

fn keys(thing: &Thing, regroup: &Regroup, changes: &[Rc<Changes>], clock: Value) -> Option<KeySet> {
    let mut touched = Touched::new(thing);
    let mut add = |key| touched.add(key);
    for lookup in &regroup.lookups {
        let Some(rows) = changed_rows(thing, changes, lookup.source) else { continue };
        carefully(lookup.may_fail, || lookup.join.run(clock, &[(0, &rows)], &mut |row, _| add(row[0])))?;
    }
    if let Some(unmatched) =
        regroup.unmatched_key.as_ref().filter(|_| changes.iter().any(|changes| changes.count() > 0))
    {
        carefully(unmatched.may_fail, || add(unmatched.key.on(&unmatched.nulls, clock).get(0)))?;
    }
    touched.keys
}
