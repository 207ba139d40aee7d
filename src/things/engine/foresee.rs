//! What settling would hand from Thing to Thing, worked out for a read, with no lock and no write.

use super::diff::{Change, Sink};
use super::pending::{Changes, due};
use super::settle::is_maintaining;
use super::standing::{has_expired, has_unseen_rows, upkeep};
use super::step::apply;
use super::survey::{carefully, survey};
use super::watcher::Watcher;
use crate::catalog::{Entry, registry};
use crate::pg::cursor::RowId;
use crate::pg::lock::{self, Mode};
use crate::pg::memory::Memory;
use crate::pg::relation::Relation;
use crate::pg::snapshot::Snapshot;
use crate::pg::trigger::Numbered;
use crate::pg::xact;
use crate::things::compile::{Thing, compiled};
use std::rc::Rc;

/// Every read hands all changes down anew, and a Thing may read the one before it once for each of them. So the work
/// is at most the changes to the power of the depth.
const MOST_CHANGES: usize = 32;
const DEEPEST: usize = 3;

/// The changes that the stored rows lack, or `None` if those two do not make the query's result under this snapshot.
pub fn own_changes(entry: &Entry, thing: &Thing, snapshot: Snapshot) -> Option<Vec<Rc<Changes>>> {
    let mut changes = due(thing.view);
    if !is_trusted(entry, thing, snapshot) {
        return None;
    }
    let is_at_rest = upstream_is_at_rest(thing, snapshot);
    if is_maintaining() {
        return is_at_rest.then(Vec::new);
    }
    if !is_at_rest {
        for view in Some(thing.upstream()).filter(|_| thing.depth <= DEEPEST)? {
            // As a read of it would, which keeps it from being replaced.
            lock::lock(registry().entry(view)?.links.thing, Mode::AccessShare);
            let (entry, upstream) = (registry().entry(view).cloned()?, compiled(view)?);
            let theirs = own_changes(&entry, &upstream, snapshot)?;
            if !theirs.is_empty() {
                changes.push(Rc::new(hand_down(&entry, &upstream, &theirs, thing, snapshot)?));
            }
        }
    }
    let fit = |changes: &Rc<Changes>| {
        !changes.needs_whole(thing) && !changes.has_spilled() && snapshot.sees_command(changes.last_command)
    };
    // A refresh shows in a snapshot a moment before its new clock is announced.
    let clock_is_sure = || changes.is_empty() || thing.tick.is_none() || registry().is_current(thing.view);
    (changes.iter().all(fit) && clock_is_sure()).then_some(changes)
}

/// Whether its own stored rows hold, apart from own changes.
fn is_trusted(entry: &Entry, thing: &Thing, snapshot: Snapshot) -> bool {
    // A build reads the latest rows, whatever its transaction's snapshot.
    let built = registry()
        .writer(thing.view)
        .is_some_and(|writer| snapshot.sees(writer) && !(xact::is_repeatable() && writer.is_this_transaction()));
    upkeep(entry, thing).is_ok()
        && super::sees_early_settles(snapshot)
        && built
        && !has_expired(entry)
        && !has_unseen_rows(entry)
}

/// Whether all the Things before it are trusted, and unchanged.
fn upstream_is_at_rest(thing: &Thing, snapshot: Snapshot) -> bool {
    // Each is looked at once, however many paths lead to it.
    let (mut seen, mut waiting) = (Vec::new(), Vec::from_iter(thing.upstream()));
    while let Some(view) = waiting.pop() {
        if seen.contains(&view) {
            continue;
        }
        seen.push(view);
        match registry().entry(view).cloned().zip(compiled(view)) {
            Some((entry, thing)) if due(view).is_empty() && is_trusted(&entry, &thing, snapshot) => {
                waiting.extend(thing.upstream())
            }
            _ => return false,
        }
    }
    true
}

struct Handover {
    watcher: Watcher,
    numbers: Vec<i16>,
    changes: Changes,
}

impl Sink for Handover {
    fn put(&mut self, Change { old, new, .. }: Change) -> Option<RowId> {
        let rows = [old.map(|(_, row)| row), new.map(|(row, _)| row)];
        let [old, new] = rows.map(|row| row.map(|row| Numbered(&self.numbers, row)));
        self.watcher.record_in(Some(&mut self.changes), old.as_ref(), new.as_ref());
        None
    }
}

fn hand_down(entry: &Entry, from: &Thing, changes: &[Rc<Changes>], to: &Thing, snapshot: Snapshot) -> Option<Changes> {
    if changes.iter().map(|changes| changes.count()).sum::<usize>() > MOST_CHANGES {
        return None;
    }
    let (store, clock, relation) = (from.store.as_ref()?, entry.clock.into(), entry.links.thing);
    let mut handover = Handover {
        watcher: Watcher::new(to.view, relation, false)?,
        numbers: Relation::open(relation, Mode::AccessShare).column_numbers(),
        changes: Changes::default(),
    };
    let step = || apply(from, store, survey(from, changes, clock, None), clock, snapshot, &mut handover);
    // Until the commit, a row that the reader does not ask for may hold what an expression fails on.
    let is_safe =
        |thing: &Thing| thing.folds_at_once().is_some_and(|delta| delta.cannot_fail() && !delta.folder.may_fail);
    carefully(!is_safe(from) || !is_safe(to), || Memory::scratch().run(|| from.run(|| snapshot.run(step))))?;
    Some(handover.changes)
}
