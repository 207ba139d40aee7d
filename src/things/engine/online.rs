//! Computing a whole Thing while its writers go on: to resume it, and to move its clock.
//!
//! Whoever does so holds a claim on the view, which makes commits add their changes to the backlog. The
//! Thing's lock is taken only to see out the commits that do not know of the claim, and for the last few changes.

use super::acting::may_act;
use super::backlog;
use super::diff::{Change, Sink};
use super::marks::save_entry;
use super::pending::Changes;
use super::progress::Progress;
use super::settle::{EXCLUSIVE, lock_relations, maintaining};
use super::standing::{has_expired, kept_store, matches_entry, staleness};
use super::step::{apply, compute_all, computed_rows, offer_all};
use super::survey::{Touched, Work, survey};
use super::write::{Manner, Writing};
use crate::capture::Causes;
use crate::catalog::{Entry, Options, add_recomputes, news, now, registry};
use crate::pg::builtin::Timestamp;
use crate::pg::cursor::RowId;
use crate::pg::equality::KeySet;
use crate::pg::error::rehearse;
use crate::pg::lock::{self, Claim, Mode};
use crate::pg::memory::Memory;
use crate::pg::rows::RowStore;
use crate::pg::snapshot::{Pinned, Snapshot, Writer};
use crate::pg::value::Value;
use crate::pg::xact::{self, Committer};
use crate::pg::{Oid, inval, settings};
use crate::things::compile::{Meta, Store, Thing, load};
use std::rc::Rc;

/// Once catching up takes less than this, writers can wait for the rest.
const SHORT_ROUND: Timestamp = 10_000;
/// They must also, after this many rounds that were no shorter than the shortest.
const FUTILE_ROUNDS: u32 = 4;

/// One computation. It is void once anyone has written the Thing's entry.
struct Run {
    entry: Rc<Entry>,
    entry_writer: Option<Writer>,
    thing: Rc<Thing>,
    store: Store,
    clock: Timestamp,
    began: Timestamp,
}

/// Before any snapshot, to which a table that is truncated later would look empty.
fn lock_sources(view: Oid) {
    let Some(entry) = registry().entry(view).cloned() else { return };
    entry.tables.iter().chain([&entry.links.thing]).for_each(|&relation| lock::lock(relation, Mode::AccessShare));
    lock_relations(&[view]);
    inval::catch_up();
}

impl Run {
    /// The caller has the claim. `store` says whether the Thing still needs it.
    fn begin(view: Oid, store: impl Fn(&Entry, &Thing) -> Option<Store>) -> Option<Self> {
        let look = || {
            let entry = registry().entry(view).filter(|entry| !entry.is_paused())?.clone();
            let thing = load(view)?.usable(view);
            let (store, entry_writer) = (store(&entry, &thing)?, registry().writer(view));
            Some(Self { entry, entry_writer, thing, store, clock: now(), began: xact::wall_clock() })
        };
        inval::catch_up();
        let run = look()?;
        lock_sources(view);
        rehearse(|_| lock::lock_politely(&[view], EXCLUSIVE));
        if run.is_void() { Self::begin(view, store) } else { Some(run) }
    }

    fn is_void(&self) -> bool {
        inval::catch_up();
        let is_same = |loaded: Rc<crate::things::compile::Loaded>| {
            loaded.thing.as_ref().is_ok_and(|thing| matches_entry(&self.entry, thing))
        };
        registry().writer(self.thing.view) != self.entry_writer || !load(self.thing.view).is_some_and(is_same)
    }

    fn under<T>(&self, snapshot: &Pinned, work: impl FnOnce() -> T) -> T {
        maintaining(|| self.thing.run(|| snapshot.get().run(work)))
    }

    /// What is in the snapshot needs no catching up with.
    fn first_snapshot(&self) -> Pinned {
        let snapshot = Pinned::latest();
        snapshot.get().run(|| backlog::remove(|view| view == self.thing.view, |_, _| {}));
        xact::next_command();
        snapshot
    }

    fn lock_out_writers(&self) {
        // A short limit, such as the worker's, would throw a long computation away.
        settings::with(c"lock_timeout", "1min", || lock::lock_politely(&[self.thing.view], EXCLUSIVE));
    }

    fn write(&self, manner: Manner, snapshot: &Pinned, step: impl FnOnce(&mut dyn Sink)) {
        // SET THING does not void the run.
        let thing = load(self.thing.view).expect("it is locked").usable(self.thing.view);
        let writing = Writing { thing: &thing, links: self.entry.links, store: &self.store, manner };
        let written = Memory::scratch().run(|| self.under(snapshot, || writing.run(None, step)));
        add_recomputes(self.entry.links.thing, written, false);
        xact::next_command();
    }

    fn settle(&self, manner: Manner, snapshot: &Pinned, work: impl FnOnce() -> Work) {
        let (thing, clock) = (&self.thing, self.clock.into());
        self.write(manner, snapshot, |sink| {
            apply(thing, &self.store, work(), clock, Snapshot::own_and_committed(), sink)
        });
    }

    fn survey(&self, changes: &[Rc<Changes>], clock: Timestamp) -> Work {
        survey(&self.thing, changes, clock.into(), None)
    }

    fn manner<'a>(&self, cause: Option<&'a str>, is_loud: bool) -> Manner<'a> {
        Manner { cause, is_loud, acts: may_act(self.entry.links.thing, is_loud), is_last: true, ..Manner::default() }
    }

    fn catch_up(&self) {
        let snapshot = Pinned::latest();
        let changes = self.under(&snapshot, || backlog::take(&self.thing));
        self.settle(self.manner(None, changes[0].is_loud), &snapshot, || self.survey(&changes, self.clock));
    }

    fn finish(&self) {
        let expires = self.thing.expiry(self.clock, xact::wall_clock() - self.began);
        save_entry(&Entry { stale: None, clock: self.clock, expires, ..Entry::clone(&self.entry) });
        add_recomputes(self.entry.links.thing, 0, true);
    }

    /// Each step is a transaction, so that the last, which holds the lock, has little to commit.
    fn build(&self, committer: &Committer) -> Option<()> {
        let view = self.thing.view;
        let next_step = || {
            committer.commit();
            lock_sources(view);
            (!self.is_void()).then_some(())
        };
        let acts = self.thing.options.acts_on_resume;
        let manner = Manner { is_rebuild: true, acts, ..self.manner(Some("resume"), false) };
        self.settle(manner, &self.first_snapshot(), || Work::Whole(Causes::default()));
        let (mut shortest, mut futile) = (Timestamp::MAX, 0);
        while shortest > SHORT_ROUND && futile < FUTILE_ROUNDS {
            let began = xact::wall_clock();
            next_step()?;
            self.catch_up();
            let took = xact::wall_clock() - began;
            (shortest, futile) = if took < shortest - shortest / 8 { (took, 0) } else { (shortest, futile + 1) };
        }
        next_step()?;
        self.lock_out_writers();
        (!self.is_void()).then(|| self.catch_up())?;
        self.finish();
        if acts {
            Options { acts_on_resume: false, ..Options::of(view)? }.save(view);
        }
        news::tell_at_commit(self.entry.links.thing);
        Some(())
    }
}

/// Builds a Thing that has been resumed, and then those that were waiting for it. Commits first what has been
/// done so far.
pub fn build(view: Oid, committer: &Committer) {
    let readers: Vec<Oid> = registry().downstream(view).iter().map(|entry| entry.links.view).collect();
    [view].into_iter().chain(readers).for_each(|view| build_one(view, committer));
}

fn build_one(view: Oid, committer: &Committer) {
    // The commit wakes the worker, which would do the same.
    let early = (!Claim::exists(view)).then(|| Claim::on(view));
    committer.commit();
    let _claim = early.unwrap_or_else(|| Claim::on(view));
    let _progress = Progress::begin(view);
    let needs_it = |entry: &Entry, thing: &Thing| {
        let can_be_built = matches_entry(entry, thing) && registry().held_source(&entry.sources).is_none();
        thing.store.filter(|_| entry.is_building() && can_be_built)
    };
    while Run::begin(view, needs_it).is_some_and(|run| run.build(committer).is_none()) {
        committer.commit();
    }
    committer.commit();
}

impl Sink for Touched {
    fn put(&mut self, change: Change) -> Option<RowId> {
        change.old.map(|(_, row)| row).or(change.new.map(|(row, _)| row)).into_iter().for_each(|row| self.add(row[0]));
        None
    }
}

fn rows_of_keys(thing: &Thing, rows: &RowStore, keys: &KeySet) -> RowStore {
    let (mut kept, mut memory) = (computed_rows(thing), Memory::scratch());
    rows.for_each(|row| memory.turn(|| keys.position(row[0]).into_iter().for_each(|_| kept.push(row))));
    kept
}

/// Under the active snapshot.
fn add_stored_rows(thing: &Thing, store: &Store, keys: &[Value], rows: &mut RowStore) {
    let (shape, mut cursor) = (&thing.shape, store.cursor(Snapshot::active()));
    for &key in keys {
        shape.seek_key(&mut cursor, key);
        while cursor.advance() {
            if shape.key().equal(key, cursor.row()[0]) {
                rows.push(&[&cursor.row()[..shape.types.len()], &[cursor.row()[shape.place(Meta::State)]]].concat());
            }
        }
    }
}

/// Meanwhile writers keep the stored rows by the old clock, with their actions and history. Under the lock,
/// the keys that they or the clock changed are set to what the first snapshot gave, and the backlog is added.
pub fn move_clock(view: Oid) {
    let _claim = Claim::on(view);
    let _progress = Progress::begin(view);
    let needs_it = |entry: &Entry, thing: &Thing| kept_store(entry, thing).copied().filter(|_| has_expired(entry));
    let Some(run) = Run::begin(view, needs_it) else { return };
    let (thing, cause, first) = (&run.thing, staleness(view), run.first_snapshot());
    let mut touched = Touched::new(thing);
    let fresh = run.under(&first, || compute_all(thing, run.clock.into()));
    run.under(&first, || offer_all(thing, &run.store, &fresh, None, first.get(), &mut touched));
    let mut patch = touched.keys().map(|keys| run.under(&first, || rows_of_keys(thing, &fresh, keys)));
    run.lock_out_writers();
    if run.is_void() {
        return;
    }
    let (last, by_clock) = (Pinned::latest(), touched.keys().map_or(0, |keys| keys.keys().len()));
    let changes = run.under(&last, || backlog::take(thing));
    run.under(&last, || touched.add_work(thing, run.survey(&changes, run.entry.clock)));
    // The clock left the writers' other keys as the first snapshot has them.
    let rows = touched.keys().zip(patch.as_mut()).map_or(&fresh, |(keys, patch)| {
        run.under(&first, || add_stored_rows(thing, &run.store, &keys.keys()[by_clock..], patch));
        patch
    });
    let manner = Manner { is_last: false, ..run.manner(cause.as_deref(), true) };
    let stored = Snapshot::own_and_committed();
    run.write(manner, &last, |sink| offer_all(thing, &run.store, rows, touched.keys(), stored, sink));
    run.settle(manner, &Pinned::latest(), || run.survey(&changes, run.clock));
    run.finish();
}
