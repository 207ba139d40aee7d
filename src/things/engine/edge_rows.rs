//! Finding edges by comparing a set's rows, for changes that do not come as differences.

use super::acting::acts_on_rebuilds;
use super::edge_jobs::EdgeJobs;
use super::edges::{Counting, counts};
use crate::catalog::{Edge, Links, registry};
use crate::pg::equality::KeySet;
use crate::pg::error::{Code, Error};
use crate::pg::local::Local;
use crate::pg::lock::{self, Mode};
use crate::pg::memory::Memory;
use crate::pg::relation::Relation;
use crate::pg::snapshot::Pinned;
use crate::pg::value::{Value, put_row, take_row};
use crate::pg::{HashMap, Oid, acl};
use crate::resident::Resident;
use crate::things::compile::{Row, Thing, compiled, load, title};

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
    for thing in views.into_iter().filter_map(compiled) {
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

/// `ACT EXISTING`, for a set whose writers are locked out. `earlier` are the edges of the one that it replaces.
pub fn act_on_existing(links: Links, earlier: &[Edge]) {
    let thing = load(links.view).expect("it was just made").usable(links.view);
    let mut jobs = EdgeJobs::new(&thing, links.thing);
    let new: Vec<&Edge> =
        thing.options.edges.iter().filter(|edge| earlier.iter().all(|old| old.act != edge.act)).collect();
    rows_of(&thing, None, Pinned::latest(), &mut |row| {
        new.iter().filter(|edge| edge.fires(None, Some(row))).for_each(|edge| jobs.push(edge, row[0], Some(row)))
    });
}

fn rows_of(thing: &Thing, keys: Option<&KeySet>, snapshot: Pinned, each: &mut dyn FnMut(&[Value])) {
    thing.run(|| {
        snapshot.get().run(|| match keys {
            Some(keys) => thing.query.some(Value::NULL, keys, each),
            None => thing.query.all(Value::NULL, each),
        })
    });
}

/// A set's rows at some time. Only their bits are looked at later, and those are not pointers.
struct Earlier {
    keys: KeySet,
    rows: Vec<Row>,
}

impl Earlier {
    fn gather<T>(thing: &Thing, source: impl FnOnce(&mut dyn FnMut(&[Value])) -> T) -> (Self, T) {
        let (mut earlier, home) = (Self { keys: KeySet::new(*thing.shape.key()), rows: Vec::new() }, Memory::current());
        let result = source(&mut |row| {
            home.run(|| earlier.keys.insert(row[0]));
            earlier.rows.push(row.into());
        });
        (earlier, result)
    }

    fn row(&self, key: Value) -> Option<&[Value]> {
        self.keys.position(key).map(|at| &self.rows[at][..])
    }

    /// Memory has what was committed, whatever this transaction's DDL did.
    fn in_memory(thing: &Thing) -> Option<Self> {
        let (delta, resident) = thing.resident().zip(Resident::open(thing.view, thing.fingerprint))?;
        let (earlier, is_complete) = Self::gather(thing, |each| {
            resident.scan(|image, entry| {
                let mut group = delta.folder.empty_group(thing.shape.key().ty.value(image));
                Resident::add_entry(&delta.folder, &mut group, Some(entry));
                each(&Counting { thing, delta, resident: None }.bits(group.keys[0], counts(&delta.folder, &group)));
            })
        });
        is_complete.then_some(earlier)
    }

    /// What was committed, so that what DDL did makes edges too.
    fn before_ddl(thing: &Thing) -> Self {
        let truncated = TRUNCATED.with(|all| all.remove(&thing.view)).filter(|_| holds_still(thing));
        let replay = |rows: Vec<Vec<u8>>| {
            Self::gather(thing, |each| {
                rows.iter().for_each(|row| each(&take_row(row, &thing.shape.types).collect::<Row>()))
            })
            .0
        };
        truncated
            .map(replay)
            .or_else(|| Self::in_memory(thing))
            .unwrap_or_else(|| cannot_tell(thing).with_hint("Use DELETE and INSERT, or leave asql.act unset.").raise())
    }
}

fn cannot_tell(thing: &Thing) -> Error {
    let message =
        format!("{} is not in memory, so it cannot tell which bits this transaction turns", title(thing.view));
    Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
}

/// The rows before the transaction against those now. Without `with_ddl`, only its writes make edges.
pub(super) fn compare(thing: &Thing, only: Option<&KeySet>, with_ddl: bool, jobs: &mut EdgeJobs) {
    let mut before = vec![if with_ddl {
        Earlier::before_ddl(thing)
    } else {
        Earlier::gather(thing, |each| rows_of(thing, only, Pinned::before_own_writes(), each)).0
    }];
    // To a snapshot, every row of a table that was truncated or rewritten looks new.
    if !with_ddl && thing.tables.iter().any(|&table| Relation::open(table, Mode::AccessShare).has_new_storage()) {
        let Some(committed) = Earlier::in_memory(thing) else {
            return cannot_tell(thing).with_detail("It truncated or rewrote a table, and sets off no actions.").warn();
        };
        before.push(committed);
    }
    let rows_before = |key| before.iter().map(|earlier| earlier.row(key)).collect::<Vec<_>>();
    let mut remains = vec![false; before[0].rows.len()];
    rows_of(thing, only, Pinned::latest(), &mut |row| {
        before[0].keys.position(row[0]).into_iter().for_each(|at| remains[at] = true);
        only.into_iter().for_each(|_| jobs.touch(row[0]));
        jobs.turn(row[0], &rows_before(row[0]), Some(row));
    });
    let gone = before[0].keys.keys().iter().zip(remains).filter(|(_, remains)| !remains);
    gone.for_each(|(&key, _)| jobs.turn(key, &rows_before(key), None));
}
