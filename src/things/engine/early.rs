//! Settling before the commit. An `INTO` table is a plain table, so a statement that reads one can
//! see the transaction's own writes only if they are already in it.

use super::diff::{Change, Sink};
use super::pending::{self, request_rebuild};
use super::settle::{is_maintaining, settle};
use super::standing::{has_expired, has_unseen_rows, kept_store, staleness};
use super::step::apply;
use super::survey::survey;
use crate::catalog::{Entry, registry};
use crate::pg::cursor::RowId;
use crate::pg::error::{Code, Error};
use crate::pg::local::Local;
use crate::pg::memory::Memory;
use crate::pg::snapshot::{Pinned, Snapshot};
use crate::pg::value::{Type, put_row, stable_hash};
use crate::pg::{Oid, catalog, lock, xact};
use crate::things::compile::{load, title};

/// The last command in which this transaction settled early.
static LAST_SETTLE: Local<Option<u32>> = Local::new();

pub(super) fn forget() {
    LAST_SETTLE.with(Option::take);
}

/// True when the statement needs a new snapshot.
pub fn before_reading(relations: &mut dyn Iterator<Item = Oid>, snapshot: Snapshot) -> bool {
    let registry = registry();
    if !registry.has_into_tables || is_maintaining() {
        return false;
    }
    let read: Vec<Oid> = relations.filter(|&relation| registry.behind(relation).is_some()).collect();
    if read.is_empty() {
        return false;
    }
    // Reading a Thing may run its query, and so read the INTO tables that it reads.
    let is_into = |table: &Oid| registry.behind(*table).is_some_and(|entry| entry.links.into == Some(*table));
    let indirect = registry.upstream(&read).into_iter().flat_map(|entry| &entry.sources);
    let tables: Vec<Oid> = read.iter().chain(indirect).copied().filter(is_into).collect();
    for entry in registry.upstream(&tables) {
        bring_up_to_date(entry);
    }
    for (table, entry) in
        read.iter().filter(|table| is_into(table)).filter_map(|&table| Some((table, registry.behind(table)?)))
    {
        if let Some(reason) = staleness(entry.links.view).filter(|_| !xact::is_restoring()) {
            let message = format!(
                "table \"{}\" may be out of date, because {} is stale: {reason}",
                catalog::name(table),
                title(entry.links.view)
            );
            Error::new(Code::ERRCODE_WARNING, message).with_hint("Run REFRESH THING.").warn();
        }
    }
    !tables.is_empty() && LAST_SETTLE.with(|last| *last).is_some_and(|command| !snapshot.sees_command(command))
}

fn bring_up_to_date(entry: &Entry) {
    let view = entry.links.view;
    let unseen = has_unseen_rows(entry);
    let expired = has_expired(entry)
        && entry.stale.is_none()
        && !xact::is_repeatable()
        && !xact::is_read_only()
        && !xact::is_parallel();
    if expired {
        // Another reader may have just done it.
        lock::lock(view, lock::Mode::Exclusive);
        if registry().entry(view).is_some_and(|entry| has_expired(entry)) {
            request_rebuild(view, &staleness(view).unwrap_or_default());
        }
    }
    let mark_unseen = || unseen.then(|| pending::change(view, None, |changes| changes.whole = true));
    mark_unseen();
    if pending::due(view).is_empty() && !expired {
        return;
    }
    if xact::is_parallel() {
        let message =
            format!("cannot read the INTO table of {} in a parallel query after writing its sources", title(view));
        Error::new(Code::ERRCODE_INVALID_TRANSACTION_STATE, message)
            .with_hint("Declare the function that reads it PARALLEL UNSAFE.")
            .raise();
    }
    if xact::is_repeatable() {
        settle_within_snapshot(entry)
    } else {
        settle(view, None)
    }
    // Those rows are now in, and must not be added again when they are captured.
    mark_unseen();
    LAST_SETTLE.with(|last| *last = Some(xact::command()));
    xact::end_command();
}

/// Sums up a set of changes, in any order.
struct Digest<'a> {
    types: &'a [Type],
    sum: i64,
}

impl Sink for Digest<'_> {
    fn put(&mut self, change: Change) -> Option<RowId> {
        let mut bytes = format!("{:?}", change.old.map(|(id, _)| id)).into_bytes();
        change.new.into_iter().for_each(|(values, _)| put_row(&mut bytes, self.types, values.iter().copied()));
        self.sum = self.sum.wrapping_add(stable_hash(&bytes));
        None
    }
}

/// The stored rows are the latest, but the reader's snapshot is not. Unless settling does what it
/// would have done under that snapshot, the reader would see a mixture.
fn settle_within_snapshot(entry: &Entry) {
    let view = entry.links.view;
    let changes = pending::due(view);
    let thing = load(view).and_then(|loaded| loaded.thing.as_ref().ok().cloned());
    let rebuilds = changes.iter().any(|changes| changes.rebuild.is_some());
    let Some((thing, store)) =
        thing.as_ref().filter(|_| !rebuilds).and_then(|thing| Some((thing, kept_store(entry, thing)?)))
    else {
        return settle(view, None);
    };
    let [mut expected, mut actual] = [0; 2].map(|sum| Digest { types: &thing.shape.types, sum });
    xact::next_command();
    let (snapshot, clock, memory) = (Pinned::statement(), entry.clock.into(), Memory::scratch());
    let step = || apply(thing, store, survey(thing, &changes, clock, None), clock, snapshot.get(), &mut expected);
    super::settle::maintaining(|| memory.run(|| thing.run(|| snapshot.get().run(step))));
    drop(changes);
    settle(view, Some(&mut actual));
    if expected.sum != actual.sum {
        let detail = format!("The transaction reads the INTO table of {} after writing its sources.", title(view));
        let error =
            Error::new(Code::ERRCODE_T_R_SERIALIZATION_FAILURE, "could not serialize access due to concurrent update");
        error.with_detail(detail).with_hint("Try the transaction again, or read the thing itself.").raise();
    }
}
