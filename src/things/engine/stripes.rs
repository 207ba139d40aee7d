//! Hot groups. A commit holds its group's lock until its WAL is flushed, so commits to one group go one flush at
//! a time. Once many have waited for one, each adds its difference to a *stripe* of its own instead: a row of
//! `asql.stripe`. The group is then its stored row plus the stripes that a snapshot sees.

use super::pending::Changes;
use super::survey::Work;
use crate::capture::{Causes, Gathered, Group, GroupTable};
use crate::catalog::{Entry, add_recomputes, news, next_version, stamp_time, with_counters};
use crate::pg::cursor::{Comparison, Condition, Cursor};
use crate::pg::equality::Equality;
use crate::pg::lock::{Mode, ValueLock};
use crate::pg::snapshot::{Pinned, Snapshot};
use crate::pg::value::{Type, Value};
use crate::pg::watched::Watched;
use crate::pg::writer::TableWriter;
use crate::pg::{Oid, catalog, process};
use crate::things::compile::{Delta, Store, Thing};

/// Backends share this many, and take another only if theirs is in use.
const USUAL_STRIPES: usize = 32;
/// Beyond those of the join locks.
const LOCK_SPACE: u8 = u8::MAX;

/// The table and its index.
static RELATIONS: Watched<[Oid; 2]> = Watched::new();

fn relations() -> [Oid; 2] {
    let catalog = crate::catalog::registry().table.expect("the extension is installed");
    let find = || Some(["stripe", "stripe_pkey"].map(catalog::own_relation));
    RELATIONS.get(catalog, &[], find).expect("the extension is installed")
}

/// On the stripes whose view, group and number begin with these.
fn seek(view: Oid, rest: &[i64], snapshot: Snapshot) -> Cursor {
    let [table, index] = relations();
    let (mut cursor, comparison) =
        (Cursor::open(table, index, snapshot.lock_mode(), snapshot), Comparison::equal(&Equality::of(Type::INT8)));
    let values = [view.to_u32().into()].into_iter().chain(rest.iter().copied());
    let conditions: smallvec::SmallVec<[_; 3]> =
        values.enumerate().map(|(column, value)| Condition { column, comparison, value: value.into() }).collect();
    cursor.seek(&conditions, false);
    cursor
}

/// The last commit that added to a group's stripes.
#[derive(Clone, Copy)]
pub struct Latest {
    pub version: i64,
    pub at: i64,
    pub causes: Causes,
}

/// What the stripes of one hot group add up to.
pub struct Striped {
    pub changes: Changes,
    pub latest: Option<Latest>,
}

pub fn read(thing: &Thing, delta: &Delta, hash: i64, snapshot: Snapshot) -> Striped {
    let (mut cursor, mut striped) =
        (seek(thing.view, &[hash], snapshot), Striped { changes: Changes::default(), latest: None });
    while cursor.advance() {
        let [.., version, at, causes, differences] = cursor.row() else { unreachable!("a stripe has its columns") };
        delta.folder.unpack(&mut striped.changes.groups, Type::BYTEA.image(differences));
        if striped.latest.is_none_or(|latest| latest.version < version.int()) {
            striped.latest = Some(Latest { version: version.int(), at: at.int(), causes: Causes(causes.int() as u64) });
        }
    }
    striped
}

/// Takes the hot groups out of `work`.
pub(super) fn take_hot(entry: &Entry, thing: &Thing, work: &mut Work) -> Vec<Group> {
    match (work, thing.folds_at_once().filter(|_| !entry.hot.is_empty())) {
        (Work::Differences(Gathered::InMemory(groups)), Some(delta)) => {
            groups.extract_if(.., |group| entry.hot.contains(&thing.hash_of(delta, group))).collect()
        }
        _ => Vec::new(),
    }
}

/// The Thing's shared lock is held. It waits for nothing.
pub(super) fn add(entry: &Entry, thing: &Thing, store: &Store, groups: Vec<Group>) {
    let Some(delta) = thing.folds_at_once().filter(|_| !groups.is_empty()) else { return };
    let (view, relation) = (thing.view, entry.links.thing);
    let is_free = |&number: &usize| {
        ValueLock { object: view.to_u32(), space: LOCK_SPACE, value: number as u32, mode: Mode::Exclusive }
            .try_acquire()
    };
    let number = (process::own_number() % USUAL_STRIPES..).find(is_free).expect("the numbers never end") as i64;
    let (version, at, snapshot) = (next_version(relation, store.version), stamp_time(), Pinned::latest());
    let mut writer = TableWriter::open(relations()[0]);
    for group in &groups {
        let (hash, mut differences) = (thing.hash_of(delta, group), GroupTable::default());
        let mut cursor = seek(view, &[hash, number], Snapshot::own_and_committed());
        let old = cursor.advance().then(|| {
            delta.folder.unpack(&mut differences, Type::BYTEA.image(&cursor.row()[6]));
            cursor.row_id()
        });
        drop(cursor);
        delta.folder.add_group(&mut differences, group);
        let numbers = [view.to_u32().into(), hash, number, version, at, group.causes.0 as i64].map(Value::from);
        let row = [&numbers[..], &[Value::bytea(&delta.folder.pack(&differences))]].concat();
        snapshot.get().run(|| writer.put(old, &row));
    }
    news::tell_at_commit(relation);
    add_recomputes(relation, groups.len() as i64, false);
    with_counters(view, |counters| counters.striped += 1);
}

/// The Thing's exclusive lock is held, or the Thing is gone.
pub fn remove_all(view: Oid) {
    let (mut cursor, mut writer) = (seek(view, &[], Snapshot::own_and_committed()), TableWriter::open(relations()[0]));
    Pinned::latest().get().run(|| {
        while cursor.advance() {
            writer.delete(cursor.row_id());
        }
    });
}
