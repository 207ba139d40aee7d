//! Reading a set from memory: each key's latest committed value, with the transaction's own changes.

use crate::capture::{Gathered, Group};
use crate::pg::equality::KeySet;
use crate::pg::memory::Memory;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::Value;
use crate::pg::xact;
use crate::resident::{Found, Resident};
use crate::things::compile::{Delta, Thing};
use crate::things::engine::{Changes, Work, groups_of, survey};
use std::rc::Rc;

pub struct Gauge {
    pub resident: Resident,
    pub changes: Vec<Rc<Changes>>,
}

struct Read<'a> {
    thing: &'a Thing,
    delta: &'a Delta,
    /// The keys whose entries do not tell.
    unknown: KeySet,
    home: Memory,
    each: &'a mut dyn FnMut(&[Value]),
}

impl Read<'_> {
    fn take(&mut self, found: Found, group: &Group) {
        match found {
            Found::Nothing => {}
            Found::Group(totals) => (self.each)(&self.delta.values(group, totals.rows, Value::NULL)),
            Found::Unknown => _ = self.home.run(|| self.unknown.insert(group.keys[0])),
        }
    }
}

impl Gauge {
    /// Gives the rows of these keys, or all. False, perhaps after some, if the set has left memory.
    pub fn read(
        &self,
        thing: &Thing,
        snapshot: Snapshot,
        keys: Option<&[Value]>,
        each: &mut dyn FnMut(&[Value]),
    ) -> bool {
        let Some(delta) = thing.resident() else { return false };
        let (folder, key) = (&*delta.folder, *thing.shape.key());
        let mut read = Read { thing, delta, unknown: KeySet::new(key), home: Memory::current(), each };
        let (mut own_keys, mut own) = (KeySet::new(key), self.own_groups(thing, snapshot, keys));
        own.iter().flatten().for_each(|group| _ = own_keys.insert(group.keys[0]));
        let mut group_of =
            |key| own_keys.position(key).and_then(|at| own[at].take()).unwrap_or_else(|| folder.empty_group(key));
        if let Some(keys) = keys {
            for mut group in keys.iter().filter_map(|key| key.present()).map(group_of) {
                read.take(self.resident.look_up(folder, &mut group), &group);
            }
        } else {
            let mut memory = Memory::scratch();
            let complete = self.resident.scan(|image, entry| {
                memory.turn(|| {
                    let mut group = group_of(key.ty.value(image));
                    read.take(Resident::add_entry(folder, &mut group, Some(entry)), &group);
                });
            });
            if !complete {
                return false;
            }
            own.into_iter()
                .flatten()
                .for_each(|mut group| read.take(Resident::add_entry(folder, &mut group, None), &group));
        }
        if !read.unknown.keys().is_empty() {
            self.ask_query(read, snapshot);
        }
        true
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

    /// A transaction that has not written sees what memory should hold, so its answer repairs the entries.
    fn ask_query(&self, Read { thing, delta, unknown, each, .. }: Read, snapshot: Snapshot) {
        let mut answered = false;
        if !xact::has_written() && !xact::is_parallel() {
            self.resident.repair(&delta.folder, |latest| {
                let groups = thing.run(|| latest.run(|| groups_of(delta, &unknown)));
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
            thing.run(|| snapshot.run(|| thing.query.some(Value::NULL, &unknown, each)));
        }
    }
}
