//! Which groups are hot: noticing that commits wait for one, and folding its stripes back in once they have stopped.

use super::diff::Sink;
use super::marks::save_entry;
use super::settle::{EXCLUSIVE, maintaining};
use super::standing::kept_store;
use super::step::apply;
use super::stripes;
use super::survey::survey;
use super::write::{Manner, Writing};
use crate::catalog::{Entry, registry, with_counters};
use crate::feed::Tap;
use crate::jobs::board::{self, Work};
use crate::pg::builtin::Timestamp;
use crate::pg::memory::Memory;
use crate::pg::snapshot::{Pinned, Snapshot};
use crate::pg::value::Value;
use crate::pg::{Oid, inval, lock, xact};
use crate::things::compile::{Store, Thing, compiled};
use std::rc::Rc;

/// A group is hot once so many commits have waited for it within `WINDOW`.
const WAITS: i64 = 50;
const WINDOW: Timestamp = 500_000;
const MOST_HOT_GROUPS: usize = 8;
/// A Thing's groups cool together, after a `PERIOD` with fewer commits to them than this.
const COMMITS: i64 = 200;
const PERIOD: Timestamp = 10_000_000;

/// No one may need the group's value at the commit: not a condition, a history, a table, a reader or an expression
/// that could fail. Groups are told apart by what they show, and a stripe has room for one.
fn may_stripe(entry: &Entry, thing: &Thing) -> bool {
    thing.folds_at_once().is_some_and(|delta| delta.cannot_fail() && delta.folder.has_one_image_per_group())
        && thing.shape.visible_groups().count() == thing.shape.groups.len()
        && !thing.remembers()
        && entry.links.into.is_none()
        && registry().readers(thing.view).is_empty()
        && Tap::of(entry.links.thing).is_none()
}

/// For a commit that has found the group's lock taken.
#[cold]
pub(super) fn note_wait(entry: &Entry, thing: &Thing, hash: i64) {
    if xact::is_serializable() || !may_stripe(entry, thing) {
        return;
    }
    let now = xact::wall_clock();
    let waits = with_counters(thing.view, |counters| {
        if now - counters.waits_since > WINDOW {
            (counters.awaited_group, counters.waits, counters.waits_since) = (hash, 0, now);
        }
        counters.waits += i64::from(counters.awaited_group == hash);
        if counters.waits == WAITS {
            (counters.hot_group, counters.waits_since) = (hash.try_into().ok(), 0);
        }
        counters.waits
    });
    if waits == WAITS {
        board::post_at_commit(Work::Upkeep, 0);
    }
}

/// Adds the stripes to the stored rows. The Thing's exclusive lock is held.
pub(super) fn merge(entry: &Entry, thing: &Thing, store: &Store) {
    let Some(delta) = thing.folds_at_once().filter(|_| !entry.hot.is_empty()) else { return };
    let stored = Snapshot::own_and_committed();
    for &hash in &entry.hot {
        let stripes::Striped { changes, latest } = stripes::read(thing, delta, hash, stored);
        let Some(latest) = latest else { continue };
        let (cause, changes) = (thing.describe(latest.causes), [Rc::new(changes)]);
        let manner = Manner { cause: Some(&cause), stamp: Some([latest.version, latest.at]), ..Manner::default() };
        let step = |sink: &mut dyn Sink| {
            apply(thing, store, survey(thing, &changes, Value::NULL, None), Value::NULL, stored, sink)
        };
        Pinned::latest()
            .get()
            .run(|| thing.run(|| Writing { thing, links: entry.links, store, manner }.run(None, step)));
    }
    stripes::remove_all(thing.view);
    xact::next_command();
}

fn change_hot(view: Oid, change: impl FnOnce(&Entry, &Thing) -> Vec<i64>) {
    lock::lock_politely(&[view], EXCLUSIVE);
    inval::catch_up();
    let (entry, thing) = (registry().entry(view).cloned(), compiled(view));
    let Some((entry, thing)) = entry.zip(thing) else { return };
    let Some(store) = kept_store(&entry, &thing) else { return };
    let hot = change(&entry, &thing);
    if !hot.starts_with(&entry.hot) {
        maintaining(|| Memory::scratch().run(|| merge(&entry, &thing, store)));
    }
    if hot != entry.hot {
        save_entry(&Entry { hot, ..Entry::clone(&entry) });
    }
}

/// Before anything that `may_stripe` rules out. It keeps the Thing's exclusive lock.
pub fn cool(view: Oid) {
    change_hot(view, |_, _| Vec::new());
}

/// For the worker. Says when to look again.
pub fn regulate_heat(view: Oid) -> Option<Timestamp> {
    let (now, is_hot) = (xact::wall_clock(), || registry().entry(view).is_some_and(|entry| !entry.hot.is_empty()));
    let counters = with_counters(view, |counters| *counters);
    let is_over = is_hot() && now - counters.striped_since >= PERIOD;
    if is_over || counters.hot_group.is_some() {
        // CREATE OR REPLACE removes the entry before it has the view's lock.
        lock::lock(registry().entry(view)?.links.thing, lock::Mode::AccessShare);
    }
    if let Some(hash) = counters.hot_group.map(i64::from) {
        change_hot(view, |entry, thing| match may_stripe(entry, thing) && !entry.hot.contains(&hash) {
            true if entry.hot.len() < MOST_HOT_GROUPS => [&entry.hot[..], &[hash]].concat(),
            true => vec![hash],
            false => entry.hot.clone(),
        });
    } else if is_over && counters.striped < COMMITS {
        cool(view);
    }
    let since = with_counters(view, |own| {
        if counters.hot_group.is_some() || is_over {
            (own.hot_group, own.striped, own.striped_since) = (None, 0, now);
        }
        own.striped_since
    });
    is_hot().then_some(since + PERIOD)
}
