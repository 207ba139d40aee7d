//! `asql.live_log`. A transaction gathers its keys, and writes a row for each few hundred.

use super::{Live, SQL, lives};
use crate::aggregate::codec;
use crate::catalog::{news, stamp_time, with_counters};
use crate::jobs::board::{self, Work};
use crate::pg::builtin::Timestamp;
use crate::pg::cursor::{Comparison, Condition, Cursor};
use crate::pg::equality::Equality;
use crate::pg::keys::{self, Seen};
use crate::pg::local::Local;
use crate::pg::lock::Mode;
use crate::pg::memory::Memory;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::pg::writer::TableWriter;
use crate::pg::xact::{self, Event};
use crate::pg::{Oid, catalog};
use std::rc::Rc;

/// A longer row would be compressed.
const BYTES_PER_ROW: usize = 1800;
/// Listeners hear of one relation at most this often.
const BETWEEN_NOTIFICATIONS: Timestamp = 10_000;

/// The images of a key, and of the row that it had before, if that was kept.
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub old_row: &'a [u8],
}

/// Entries of one subtransaction that are not safely in the table yet.
struct Batch {
    live: Rc<Live>,
    depth: i32,
    /// The deeper subtransaction that has written them, and may still roll back.
    written_at: Option<i32>,
    entries: Vec<u8>,
}

static BATCHES: Local<Vec<Batch>> = Local::new();

impl Batch {
    fn is_of(&self, live: &Live) -> bool {
        (self.live.relation, self.live.fingerprint) == (live.relation, live.fingerprint)
    }

    fn waits_for(&self, live: &Live) -> bool {
        self.written_at.is_none() && self.is_of(live)
    }

    fn is_safe(&self) -> bool {
        self.written_at.is_some_and(|depth| depth <= self.depth)
    }
}

pub(super) fn add(live: &Rc<Live>, Entry { key, old_row }: Entry) {
    let depth = xact::depth();
    let waiting: usize = BATCHES.with(|all| {
        let at = all.iter().rposition(|batch| batch.depth == depth && batch.waits_for(live)).unwrap_or_else(|| {
            all.push(Batch { live: live.clone(), depth, written_at: None, entries: Vec::new() });
            all.len() - 1
        });
        [key, old_row].into_iter().for_each(|bytes| codec::put_bytes(&mut all[at].entries, bytes));
        all.iter().filter(|batch| batch.waits_for(live)).map(|batch| batch.entries.len()).sum()
    });
    if waiting > BYTES_PER_ROW {
        write(live);
    }
}

/// The outer subtransactions' entries too: a loop around an `EXCEPTION` block adds none at their depth.
fn write(live: &Live) {
    let (depth, mut entries) = (xact::depth(), Vec::new());
    BATCHES.with(|all| {
        for batch in all.iter_mut().filter(|batch| batch.waits_for(live)) {
            entries.extend_from_slice(&batch.entries);
            batch.written_at = Some(depth);
        }
        all.retain(|batch| !batch.is_safe());
    });
    // The transaction may have dropped the extension.
    if lives().table.is_some() {
        Memory::scratch().run(|| {
            let (transaction, at) = (keys::own_transaction(), stamp_time());
            let row =
                [live.relation.into(), transaction.into(), live.fingerprint.into(), at.into(), Value::bytea(&entries)];
            TableWriter::open(catalog::own_relation("live_log")).insert(&row);
        });
        announce_at_commit(live.relation);
    }
}

/// When its listeners may next be told.
pub fn next_notification(relation: Oid) -> Timestamp {
    with_counters(relation, |counters| counters.notified_at) + BETWEEN_NOTIFICATIONS
}

/// The worker sends the notification: a writer that did would serialize every commit.
pub(super) fn announce_at_commit(relation: Oid) {
    news::tell_at_commit(relation);
    board::post_at_commit(Work::Delivery, next_notification(relation));
}

/// After the Things have been settled, which add keys.
pub fn on_transaction_event(event: Event) {
    match event {
        Event::Committing | Event::Preparing => {
            let waiting =
                |all: &mut Vec<Batch>| Some(all.iter().find(|batch| batch.written_at.is_none())?.live.clone());
            while let Some(live) = BATCHES.with(waiting) {
                write(&live);
            }
        }
        Event::Committed | Event::Ended => BATCHES.with(Vec::clear),
        Event::Released(depth) => BATCHES.with(|all| {
            all.retain_mut(|batch| {
                batch.depth = batch.depth.min(depth - 1);
                batch.written_at = batch.written_at.map(|own| own.min(depth - 1));
                !batch.is_safe()
            })
        }),
        Event::RolledBack(depth) => BATCHES.with(|all| {
            all.retain_mut(|batch| {
                batch.written_at.take_if(|own| *own >= depth);
                batch.depth < depth
            })
        }),
    }
}

/// Those that the active snapshot sees, of the transactions that are not `seen`. False if one of them wrote under
/// another definition, so that its entries cannot be read.
pub fn each_entry(live: &Live, seen: &Seen, mut each: impl FnMut(Entry)) -> bool {
    let mut read = |mut entries: &[u8]| {
        while let Some((key, old_row)) = codec::take_bytes(&mut entries).zip(codec::take_bytes(&mut entries)) {
            each(Entry { key, old_row });
        }
    };
    let mut cursor = Cursor::open(
        catalog::own_relation("live_log"),
        catalog::own_relation("live_log_order"),
        Mode::AccessShare,
        Snapshot::active(),
    );
    let equal = |column, ty, value| Condition { column, comparison: Comparison::equal(&Equality::of(ty)), value };
    let (mut memory, relation) = (Memory::scratch(), equal(0, Type::OID, live.relation.into()));
    // One search for each running transaction, since all that was logged after the oldest may be a great deal.
    let late = seen.running.iter().map(|&id| (vec![relation, equal(1, Type::INT8, id.into())], id));
    for (conditions, first) in late.chain([(vec![relation], seen.next)]) {
        cursor.seek(&conditions, true);
        while cursor.advance()
            && let [_, transaction, fingerprint, _, entries] = cursor.row()
            && transaction.int() >= first
        {
            if fingerprint.int() != live.fingerprint {
                return false;
            }
            memory.turn(|| read(Type::BYTEA.image(entries)));
        }
    }
    let own: Vec<u8> = BATCHES
        .with(|all| all.iter().filter(|batch| batch.is_of(live)).flat_map(|batch| batch.entries.clone()).collect());
    memory.turn(|| read(&own));
    true
}

/// False if there is nothing more to prune later.
pub fn prune() -> bool {
    SQL.run("prune", &[]);
    lives().all().next().is_some()
}
