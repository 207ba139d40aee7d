//! Reading a set from memory: each key's latest committed value, with the transaction's own changes.

use crate::capture::{Gathered, Group};
use crate::pg::equality::KeySet;
use crate::pg::memory::Memory;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::Value;
use crate::pg::xact;
use crate::resident::{Found, Resident};
use crate::things::compile::{Delta, Row, Thing};
use crate::things::engine::{Changes, Work, groups_of, survey};
use std::rc::Rc;

#[derive(Clone)]
pub struct Gauge {
    pub resident: Resident,
    pub changes: Vec<Rc<Changes>>,
}

/// One lookup or scan. It lives in the memory context that is current when it begins.
pub struct Read {
    own_keys: KeySet,
    /// The transaction's difference for each of those, until it has been asked for.
    own: Vec<Option<Group>>,
    /// The keys whose entries do not tell.
    unknown: KeySet,
    home: Memory,
}

impl Read {
    /// The key's row, from what `add_entry` adds to the transaction's own difference.
    #[inline]
    pub fn row(&mut self, delta: &Delta, key: Value, add_entry: impl FnOnce(&mut Group) -> Found) -> Option<Row> {
        let own = self.own_keys.position(key).and_then(|at| self.own[at].take());
        let mut group = own.unwrap_or_else(|| delta.folder.empty_group(key));
        match add_entry(&mut group) {
            Found::Nothing => {}
            Found::Group(totals) => return Some(delta.values(&group, totals.rows, Value::NULL)),
            Found::Unknown => _ = self.home.run(|| self.unknown.insert(group.keys[0])),
        }
        None
    }

    /// The keys that the transaction has changed, and that have not been asked for.
    pub fn unasked(&self) -> Vec<Value> {
        self.own.iter().flatten().map(|group| group.keys[0]).collect()
    }
}

impl Gauge {
    pub fn look_up(&self, thing: &Thing, snapshot: Snapshot, keys: &[Value], each: &mut dyn FnMut(&[Value])) {
        let (delta, mut read) = (delta_of(thing), self.begin(thing, snapshot, Some(keys)));
        for key in keys.iter().filter_map(|key| key.present()) {
            read.row(delta, key, |group| self.resident.look_up(&delta.folder, group)).iter().for_each(|row| each(row));
        }
        self.ask_query(thing, snapshot, &read, each);
    }

    /// For these keys, or all.
    #[inline]
    pub fn begin(&self, thing: &Thing, snapshot: Snapshot, keys: Option<&[Value]>) -> Read {
        let key = *thing.shape.key();
        let (mut own_keys, own) = (KeySet::new(key), self.own_groups(thing, snapshot, keys));
        own.iter().flatten().for_each(|group| _ = own_keys.insert(group.keys[0]));
        Read { own_keys, own, unknown: KeySet::new(key), home: Memory::current() }
    }

    fn own_groups(&self, thing: &Thing, snapshot: Snapshot, keys: Option<&[Value]>) -> Vec<Option<Group>> {
        if self.changes.is_empty() {
            return Vec::new();
        }
        let groups = |only: Option<&[u8]>| match survey(thing, &self.changes, Value::NULL, only) {
            Work::Differences(Gathered::InMemory(groups)) => groups,
            _ => unreachable!("changes that have not spilled give differences in memory"),
        };
        let groups = match keys.filter(|_| thing.finds_changes_by_image()) {
            Some(keys) => keys.iter().flat_map(|&key| groups(Some(&thing.key_image(key)))).collect(),
            None => thing.run(|| snapshot.run(|| groups(None))),
        };
        groups.into_iter().map(Some).collect()
    }

    /// Gives the rows that the entries did not tell. A transaction that has not written sees what memory should hold,
    /// so its answer repairs them.
    pub fn ask_query(&self, thing: &Thing, snapshot: Snapshot, read: &Read, each: &mut dyn FnMut(&[Value])) {
        let (delta, unknown, mut answered) = (delta_of(thing), &read.unknown, false);
        if unknown.keys().is_empty() {
            return;
        }
        if !xact::has_written() && !xact::is_parallel() {
            self.resident.repair(&delta.folder, |latest| {
                let groups = thing.run(|| latest.run(|| groups_of(delta, unknown)));
                for mut group in groups.iter().filter(|group| group.rows > 0).cloned() {
                    if let Found::Group(totals) = Resident::add_entry(&delta.folder, &mut group, None) {
                        each(&delta.values(&group, totals.rows, Value::NULL));
                    }
                }
                answered = true;
                groups
            });
        }
        if !answered {
            thing.run(|| snapshot.run(|| thing.query.some(Value::NULL, unknown, each)));
        }
    }
}

pub fn delta_of(thing: &Thing) -> &Delta {
    thing.resident().expect("only what resides in memory has a gauge")
}
