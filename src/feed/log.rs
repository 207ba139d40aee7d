//! `asql.live_log`. A transaction gathers its keys, and writes a row for each few hundred.

use super::{Live, SQL, lives};
use crate::aggregate::codec;
use crate::catalog::{news, stamp_time, with_counters};
use crate::jobs::board::{self, Work};
use crate::pg::builtin::Timestamp;
use crate::pg::cursor::{Comparison, Condition, Cursor};
use crate::pg::equality::Equality;
use crate::pg::inval::{Recording, Watch};
use crate::pg::local::Local;
use crate::pg::lock::Mode;
use crate::pg::memory::Memory;
use crate::pg::relation::Relation;
use crate::pg::snapshot::Snapshot;
use crate::pg::trigger::Row;
use crate::pg::value::{Column, Type, Value, put_row};
use crate::pg::writer::TableWriter;
use crate::pg::xact::{self, Event};
use crate::pg::{HashMap, Oid, catalog, keys};
use std::rc::Rc;

/// A longer row would be compressed.
const BYTES_PER_ROW: usize = 1800;
/// Listeners hear of one relation at most this often.
const BETWEEN_NOTIFICATIONS: Timestamp = 10_000;

/// Entries that one subtransaction has not written yet.
struct Batch {
    live: Rc<Live>,
    depth: i32,
    entries: Vec<u8>,
}

static BATCHES: Local<Vec<Batch>> = Local::new();
static TAPS: Local<HashMap<Oid, (Rc<Tap>, Watch)>> = Local::new();

/// Where the rows of one table, which may be a partition, enter the log.
pub struct Tap {
    pub live: Rc<Live>,
    key: Picked,
    /// Under row security, a reader may hear that a row is gone only if they could read it.
    whole: Option<Picked>,
}

struct Picked {
    numbers: Vec<i16>,
    types: Vec<Type>,
}

impl Picked {
    fn of<'a>(table: Oid, columns: impl Iterator<Item = &'a Column>) -> Self {
        let number = |column: &Column| {
            catalog::column_number(table, &column.name).expect("a partition has its parent's columns")
        };
        let (numbers, types) = columns.map(|column| (number(column), column.ty)).unzip();
        Self { numbers, types }
    }

    fn image(&self, row: &impl Row) -> Vec<u8> {
        let (mut values, mut image): (smallvec::SmallVec<[_; 4]>, _) =
            (smallvec::smallvec![Value::NULL; self.numbers.len()], Vec::new());
        row.read(&self.numbers, &mut values);
        put_row(&mut image, &self.types, values);
        image
    }
}

impl Tap {
    /// `None` unless it is live.
    #[inline]
    pub fn of(table: Oid) -> Option<Rc<Self>> {
        let live = lives().of(table)?.clone();
        let is_current = |(tap, watch): &&(Rc<Self>, Watch)| Rc::ptr_eq(&tap.live, &live) && watch.is_intact();
        TAPS.with(|all| Some(all.get(&table).filter(is_current)?.0.clone())).or_else(|| Self::open(table, live))
    }

    #[cold]
    fn open(table: Oid, live: Rc<Live>) -> Option<Rc<Self>> {
        let (recording, root) = (Recording::start(), Relation::open(live.relation, Mode::AccessShare));
        let columns = root.columns();
        let key: Vec<&Column> = live
            .key
            .iter()
            .map(|number| Some(&columns.iter().find(|(own, _)| own == number)?.1))
            .collect::<Option<_>>()?;
        let whole = root.has_row_security().then(|| Picked::of(table, columns.iter().map(|(_, column)| column)));
        let (watch, tap) = (
            recording.watch([table, live.relation]),
            Rc::new(Self { key: Picked::of(table, key.into_iter()), whole, live }),
        );
        TAPS.with(|all| {
            all.retain(|_, (_, watch)| watch.is_intact());
            all.insert(table, (tap.clone(), watch))
        });
        Some(tap)
    }

    pub fn record(&self, old: Option<&impl Row>, new: Option<&impl Row>) {
        let (old_key, new_key) = (old.map(|row| self.key.image(row)), new.map(|row| self.key.image(row)));
        let old_row = self.whole.as_ref().zip(old).map_or_else(Vec::new, |(whole, row)| whole.image(row));
        old_key.iter().for_each(|key| self.add(key, &old_row));
        new_key.iter().filter(|&key| old_key.as_ref() != Some(key)).for_each(|key| self.add(key, &[]));
    }

    fn add(&self, key: &[u8], old_row: &[u8]) {
        let depth = xact::depth();
        let is_own = |batch: &Batch| {
            batch.depth == depth && batch.live.epoch == self.live.epoch && batch.live.relation == self.live.relation
        };
        let full = BATCHES.with(|all| {
            let at = all.iter().rposition(is_own).unwrap_or_else(|| {
                all.push(Batch { live: self.live.clone(), depth, entries: Vec::new() });
                all.len() - 1
            });
            [key, old_row].into_iter().for_each(|bytes| codec::put_bytes(&mut all[at].entries, bytes));
            // Released subtransactions each leave a batch.
            let is_full = all.iter().filter(|batch| is_own(batch)).map(|batch| batch.entries.len()).sum::<usize>()
                > BYTES_PER_ROW;
            if is_full { all.extract_if(.., |batch| is_own(batch)).collect() } else { Vec::new() }
        });
        write(full);
    }
}

fn log_table() -> Oid {
    catalog::find_relation("asql", "live_log").expect("the extension is installed")
}

fn write(mut batches: Vec<Batch>) {
    if batches.is_empty() || lives().table.is_none() {
        return;
    }
    batches.sort_by_key(|batch| (batch.live.relation.to_u32(), batch.live.epoch));
    Memory::scratch().run(|| {
        let mut writer = TableWriter::open(log_table());
        for run in batches.chunk_by(|a, b| (a.live.relation, a.live.epoch) == (b.live.relation, b.live.epoch)) {
            let (live, entries) =
                (&run[0].live, run.iter().map(|batch| &batch.entries[..]).collect::<Vec<_>>().concat());
            let (transaction, at) = (keys::own_transaction(), stamp_time());
            writer.insert(&[
                live.epoch.into(),
                transaction.into(),
                live.relation.into(),
                at.into(),
                Value::bytea(&entries),
            ]);
            announce_at_commit(live.relation);
        }
    });
}

/// The worker sends the notification: a writer that did would serialize every commit.
pub(super) fn announce_at_commit(relation: Oid) {
    news::tell_at_commit(relation);
    board::post_at_commit(
        Work::Delivery,
        with_counters(relation, |counters| counters.notified_at) + BETWEEN_NOTIFICATIONS,
    );
}

/// After the Things have been settled, which add keys.
pub fn on_transaction_event(event: Event) {
    match event {
        Event::Committing | Event::Preparing => write(BATCHES.with(std::mem::take)),
        Event::Committed | Event::Ended => BATCHES.with(Vec::clear),
        Event::Released(depth) => {
            BATCHES.with(|all| all.iter_mut().for_each(|batch| batch.depth = batch.depth.min(depth - 1)))
        }
        Event::RolledBack(depth) => BATCHES.with(|all| all.retain(|batch| batch.depth < depth)),
    }
}

/// The images of a key, and of the row that it had before, if that was kept.
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub old_row: &'a [u8],
}

/// Those that the active snapshot sees, of the transactions from `first` on that pass the test.
pub fn each_entry(live: &Live, first: i64, is_wanted: impl Fn(i64) -> bool, mut each: impl FnMut(Entry)) {
    let mut read = |mut entries: &[u8]| {
        while let Some((key, old_row)) = codec::take_bytes(&mut entries).zip(codec::take_bytes(&mut entries)) {
            each(Entry { key, old_row });
        }
    };
    let index = catalog::find_relation("asql", "live_log_order").expect("the extension is installed");
    let (mut cursor, mut memory) =
        (Cursor::open(log_table(), index, Mode::AccessShare, Snapshot::active()), Memory::scratch());
    let comparison = Comparison::equal(&Equality::of(Type::INT8));
    cursor.seek(&[Condition { column: 0, comparison, value: live.epoch.into() }], true);
    while cursor.advance() && cursor.row()[1].int() >= first {
        if let [_, transaction, relation, _, entries] = cursor.row()
            && relation.oid() == live.relation
            && is_wanted(transaction.int())
        {
            memory.turn(|| read(Type::BYTEA.image(entries)));
        }
    }
    let is_own = |batch: &&Batch| (batch.live.relation, batch.live.epoch) == (live.relation, live.epoch);
    let own: Vec<u8> = BATCHES.with(|all| all.iter().filter(is_own).flat_map(|batch| batch.entries.clone()).collect());
    memory.turn(|| read(&own));
}

/// False if there is nothing more to prune later.
pub fn prune() -> bool {
    SQL.run("prune", &[]);
    lives().all().next().is_some()
}
