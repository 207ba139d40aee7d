//! Finding edges by comparing a set's rows, for changes that do not come as differences.

use super::edge_jobs::EdgeJobs;
use super::edges::{Counting, acts_on_rebuilds, counts};
use crate::catalog::{Links, registry};
use crate::pg::equality::KeySet;
use crate::pg::error::{Code, Error};
use crate::pg::local::Local;
use crate::pg::lock::{self, Mode};
use crate::pg::memory::Memory;
use crate::pg::snapshot::Pinned;
use crate::pg::value::{Value, put_row, take_row};
use crate::pg::{HashMap, Oid, acl};
use crate::resident::Resident;
use crate::things::compile::{Row, Thing, load, title};

/// Keeps a set's writers out, so that its rows hold still.
const STILL: Mode = Mode::ShareRowExclusive;

/// By view: the rows from before this transaction's first `TRUNCATE`, which no snapshot can show.
static TRUNCATED: Local<HashMap<Oid, Vec<Vec<u8>>>> = Local::new();

pub fn before_truncate(table: Oid) {
    if !acts_on_rebuilds() || !acl::may_truncate(table) && !lock::is_held(table, Mode::AccessExclusive) {
        return;
    }
    let views: Vec<Oid> = registry()
        .entries()
        .filter(|entry| entry.is_set && entry.tables.contains(&table))
        .map(|entry| entry.links.view)
        .collect();
    for thing in views.into_iter().filter_map(|view| load(view)?.thing.as_ref().ok().cloned()) {
        let is_noted = holds_still(&thing) && TRUNCATED.with(|all| all.contains_key(&thing.view));
        if !is_noted && !thing.options.edges.is_empty() {
            thing.sources.iter().for_each(|source| lock::lock(source.oid, STILL));
            thing.tables.iter().for_each(|&table| lock::lock(table, STILL));
            let mut rows = Vec::new();
            rows_of(&thing, None, Pinned::before_own_writes(), &mut |row| {
                put_row(rows.push_mut(Vec::new()), &thing.shape.types, row.iter().copied());
            });
            TRUNCATED.with(|all| all.insert(thing.view, rows));
        }
    }
}

/// A rollback to a savepoint lets go of the locks.
fn holds_still(thing: &Thing) -> bool {
    thing.tables.iter().all(|&table| lock::is_held(table, STILL))
}

pub(super) fn forget() {
    TRUNCATED.with(HashMap::clear);
}

/// `ACT EXISTING`, for a set whose writers are locked out.
pub fn act_on_existing(links: Links) {
    let thing = load(links.view).expect("it was just made").usable(links.view);
    let mut jobs = EdgeJobs::new(&thing, links.thing);
    rows_of(&thing, None, Pinned::latest(), &mut |row| jobs.turn(row[0], None, Some(row)));
}

fn rows_of(thing: &Thing, keys: Option<&KeySet>, snapshot: Pinned, each: &mut dyn FnMut(&[Value])) {
    thing.run(|| {
        snapshot.get().run(|| match keys {
            Some(keys) => thing.query.some(Value::NULL, keys, each),
            None => thing.query.all(Value::NULL, each),
        })
    });
}

/// The rows before the transaction against those now.
pub(super) fn compare(thing: &Thing, only: Option<&KeySet>, is_rebuild: bool, jobs: &mut EdgeJobs) {
    let (mut keys, mut before, home) = (KeySet::new(*thing.shape.key()), Vec::<Option<Row>>::new(), Memory::current());
    // Only bits are looked at later, and those are not pointers.
    let mut remember = |row: &[Value]| {
        home.run(|| keys.insert(row[0]));
        before.push(Some(row.into()));
    };
    if let Some(rows) = TRUNCATED.with(|all| all.remove(&thing.view)).filter(|_| holds_still(thing)) {
        rows.iter().for_each(|row| remember(&take_row(row, &thing.shape.types).collect::<Row>()));
    } else if is_rebuild {
        rows_in_memory(thing, &mut remember);
    } else {
        rows_of(thing, only, Pinned::before_own_writes(), &mut remember);
    }
    rows_of(thing, only, Pinned::latest(), &mut |row| {
        jobs.touch(row[0]);
        jobs.turn(row[0], keys.position(row[0]).and_then(|at| before[at].take()).as_deref(), Some(row));
    });
    keys.keys()
        .iter()
        .zip(before)
        .filter(|(_, row)| row.is_some())
        .for_each(|(&key, row)| jobs.turn(key, row.as_deref(), None));
}

/// No snapshot shows a partition that has gone, but memory has its rows until the commit.
fn rows_in_memory(thing: &Thing, each: &mut dyn FnMut(&[Value])) {
    let is_complete =
        thing.resident().zip(Resident::open(thing.view, thing.fingerprint)).is_some_and(|(delta, resident)| {
            resident.scan(|image, entry| {
                let mut group = delta.folder.empty_group(thing.shape.key().ty.value(image));
                Resident::add_entry(&delta.folder, &mut group, Some(entry));
                each(&Counting { thing, delta }.bits(group.keys[0], counts(&delta.folder, &group)));
            })
        });
    if !is_complete {
        let message =
            format!("{} is not in memory, so it cannot tell which bits this transaction turns", title(thing.view));
        Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint("Use DELETE and INSERT, or leave asql.act unset.")
            .raise();
    }
}
