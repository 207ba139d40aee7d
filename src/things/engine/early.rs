//! Settling before the commit. An `INTO` table is a plain table, so a statement that reads one can
//! see the transaction's own writes only if they are already in it.

use super::diff::{Change, Sink};
use super::online::move_clock;
use super::pending::{self, request_rebuild};
use super::settle::{is_maintaining, settle};
use super::standing::{has_expired, has_unseen_rows, kept_store, remedy, staleness};
use super::step::apply;
use super::survey::survey;
use crate::catalog::{Entry, registry};
use crate::pg::cursor::RowId;
use crate::pg::error::{Code, Error};
use crate::pg::local::Local;
use crate::pg::memory::Memory;
use crate::pg::snapshot::{Pinned, Snapshot};
use crate::pg::value::{Type, put_row, stable_hash};
use crate::pg::{Oid, catalog, inval, lock, xact};
use crate::things::compile::{compiled, title};

/// Past this many early settles a transaction takes whole Things, so that its locks stay few.
const MOST_SETTLES_BY_VALUE: u32 = 16;

#[derive(Default)]
struct Early {
    /// The last command in which this transaction settled early, and how often it has.
    last: Option<u32>,
    count: u32,
    /// The views of the Things whose clock was found to have moved on, too early to lock them.
    expired: Vec<Oid>,
}

static EARLY: Local<Early> = Local::new();

pub(super) fn forget() {
    EARLY.with(std::mem::take);
}

pub(super) fn may_lock_values() -> bool {
    EARLY.with(|early| early.count < MOST_SETTLES_BY_VALUE)
}

/// A cursor's snapshot can be older than a settle, and then has the changes nowhere.
pub fn sees_early_settles(snapshot: Snapshot) -> bool {
    EARLY.with(|early| early.last).is_none_or(|command| snapshot.sees_command(command))
}

/// A worker can neither settle, nor be given the new snapshot that follows a settle.
pub fn forbids_workers() -> bool {
    let (registry, due) = (registry(), pending::views_due());
    let tables: Vec<Oid> =
        registry.entries().filter(|_| !due.is_empty()).filter_map(|entry| entry.links.into).collect();
    EARLY.with(|early| early.last.is_some())
        || registry.upstream(&tables).iter().any(|entry| due.contains(&entry.links.view))
}

/// Before the commit settles.
pub(super) fn request_refreshes() {
    let mut expired = EARLY.with(|early| std::mem::take(&mut early.expired));
    expired.sort_by_key(|&view| registry().rank(view));
    for view in expired.into_iter().filter(|_| !xact::is_read_only()) {
        if pending::views_due().is_empty() { move_clock(view) } else { request_refresh(view) }
    }
}

/// For a transaction that will lock the Thing anyway. Another reader may have just done it.
fn request_refresh(view: Oid) {
    inval::catch_up();
    if registry().entry(view).is_some_and(|entry| has_expired(entry)) {
        request_rebuild(view, &staleness(view).unwrap_or_default());
        pending::make_loud(view);
    }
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
            let remedy = remedy(entry.links.view);
            Error::new(Code::ERRCODE_WARNING, message).with_hint(format!("It is waiting for {remedy}.")).warn();
        }
    }
    !tables.is_empty() && !sees_early_settles(snapshot)
}

fn bring_up_to_date(entry: &Entry) {
    let view = entry.links.view;
    if has_unseen_rows(entry) {
        pending::change(view, None, |changes| changes.whole = true);
    }
    if has_expired(entry) && entry.stale.is_none() && !xact::is_read_only() && !xact::is_parallel() {
        // A refresh holds up every commit until this transaction ends, which a mere reader may not.
        let ends_soon_or_locks_anyway = !xact::is_block() || !pending::due(view).is_empty();
        if ends_soon_or_locks_anyway && !xact::is_repeatable() {
            if pending::due(view).is_empty() {
                move_clock(view);
            } else {
                lock::lock(view, lock::Mode::Exclusive);
                request_refresh(view);
            }
            // If another reader has done it, the statement's snapshot is too old.
            note_settle();
        } else {
            EARLY.with(|early| early.expired.extend((!early.expired.contains(&view)).then_some(view)));
        }
    }
    if pending::due(view).is_empty() {
        return;
    }
    if xact::is_parallel() {
        let message =
            format!("cannot read the INTO table of {} in a parallel query after writing its sources", title(view));
        Error::new(Code::ERRCODE_INVALID_TRANSACTION_STATE, message)
            .with_hint("Declare the function that reads it PARALLEL UNSAFE.")
            .raise();
    }
    if xact::is_repeatable() { settle_within_snapshot(entry) } else { settle_early(view, None) }
}

fn note_settle() {
    EARLY.with(|early| (early.last, early.count) = (Some(xact::command()), early.count + 1));
    xact::end_command();
}

/// `witness` is told of each change as well.
pub fn settle_early(view: Oid, witness: Option<&mut dyn Sink>) {
    settle(view, witness, false);
    // Rows that a running statement has written are now in, and must not be added again when captured.
    if registry().entry(view).is_some_and(|entry| has_unseen_rows(entry)) {
        pending::change(view, None, |changes| changes.whole = true);
    }
    note_settle();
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
    let thing = compiled(view);
    let rebuilds = changes.iter().any(|changes| changes.rebuild.is_some());
    let Some((thing, store)) =
        thing.as_ref().filter(|_| !rebuilds).and_then(|thing| Some((thing, kept_store(entry, thing)?)))
    else {
        return settle_early(view, None);
    };
    let [mut expected, mut actual] = [0; 2].map(|sum| Digest { types: &thing.shape.types, sum });
    xact::next_command();
    let (snapshot, clock, memory) = (Pinned::statement(), entry.clock.into(), Memory::scratch());
    let step = || apply(thing, store, survey(thing, &changes, clock, None), clock, snapshot.get(), &mut expected);
    super::settle::maintaining(|| memory.run(|| thing.run(|| snapshot.get().run(step))));
    drop(changes);
    settle_early(view, Some(&mut actual));
    if expected.sum != actual.sum {
        let detail = format!("The transaction reads the INTO table of {} after writing its sources.", title(view));
        let error =
            Error::new(Code::ERRCODE_T_R_SERIALIZATION_FAILURE, "could not serialize access due to concurrent update");
        error.with_detail(detail).with_hint("Try the transaction again, or read the thing itself.").raise();
    }
}
