//! Applying a transaction's changes to the stored rows, under locks that cannot deadlock.
//!
//! The order is: relations; then, Thing by Thing in rank, the Thing itself, its join values, a
//! snapshot, its groups, a new snapshot. No lock is ever upgraded: it is let go first.

use super::acting::may_act;
use super::diff::Sink;
use super::marks::{self, save_entry};
use super::pending::{self, Changes};
use super::standing::{has_expired, kept_store, upkeep};
use super::step::apply;
use super::survey::{Work, join_locks, survey};
use super::write::{Manner, Writing};
use super::{CREATED, REPLACED, backlog, heat, journal, stripes};
use crate::catalog::{Entry, add_recomputes, now, registry, stamp_time};
use crate::pg::local::Flag;
use crate::pg::lock::{self, Mode, ValueLock};
use crate::pg::memory::{Memory, abandoning};
use crate::pg::snapshot::{Pinned, Snapshot};
use crate::pg::value::Value;
use crate::pg::xact::{self, Event};
use crate::pg::{Oid, inval};
use crate::syntax::Kind;
use crate::things::compile::{Loaded, Store, Thing, compiled, load};
use smallvec::SmallVec;
use std::rc::Rc;

/// The view stands for the Thing: the shared mode takes PostgreSQL's fast path, neither mode holds up
/// readers, and autovacuum never wants it.
pub(super) const SHARED: Mode = Mode::RowExclusive;
pub(super) const EXCLUSIVE: Mode = Mode::Exclusive;
/// Past this many values, a commit takes the whole Thing, to spare the server's lock table.
pub(super) const MOST_LOCKS: usize = 32;
/// Past this many changes it does not even count them.
const MOST_CHANGES: usize = 1000;

const UPGRADED: &str = "upgrade";

static MAINTAINING: Flag = Flag::new();

/// Whether a Thing is being settled. Its query must then see what other Things have stored, because
/// their later differences will be differences from that.
pub fn is_maintaining() -> bool {
    MAINTAINING.is_raised()
}

pub fn maintaining<T>(work: impl FnOnce() -> T) -> T {
    MAINTAINING.raised(work)
}

pub fn on_transaction_event(event: Event) {
    match event {
        Event::Committing | Event::Preparing => settle_all(),
        Event::Committed | Event::Ended => {
            abandoning(pending::clear);
            abandoning(journal::clear);
            marks::forget();
            super::early::forget();
            super::edge_rows::forget();
        }
        Event::Released(depth) => pending::release(depth),
        Event::RolledBack(depth) => pending::roll_back(depth),
    }
}

fn settle_all() {
    super::early::request_refreshes();
    let mut views = pending::views_due();
    if !views.is_empty() {
        lock_relations(&views);
    }
    while !views.is_empty() {
        // Settling one Thing can make those that read it due.
        let registry = registry();
        views.sort_by_key(|&view| registry.rank(view));
        let depth = registry.rank(views[0]).0;
        views.iter().take_while(|&&view| registry.rank(view).0 == depth).for_each(|&view| settle(view, None, true));
        views = pending::views_due();
    }
    pending::clear();
    journal::close_all();
    marks::mark_saved();
}

/// For a set or a Thing that is about to be replaced, and whose writers are locked out: its changes go with it.
pub fn act_now(entry: &Entry) {
    let (view, changes) = (entry.links.view, pending::due(entry.links.view));
    match load(view).filter(|_| !changes.is_empty()) {
        Some(loaded) if entry.is_set => {
            lock::lock(view, SHARED);
            super::edges::act(entry, &loaded, &changes);
        }
        Some(loaded) if loaded.thing.as_ref().is_ok_and(|thing| thing.remembers()) => super::settle_early(view, None),
        _ => {}
    }
    journal::close(view);
}

/// Waiting for DDL while holding a Thing's lock could close a circle with that DDL's own commit.
pub(super) fn lock_relations(views: &[Oid]) {
    let (registry, mut waiting) = (registry(), SmallVec::<[Oid; 4]>::from_slice(views));
    let mut at = 0;
    while let Some(&view) = waiting.get(at) {
        at += 1;
        let Some(entry) = registry.entry(view) else { continue };
        if entry.sources.len() > 1 {
            entry.sources.iter().for_each(|&source| lock::lock(source, Mode::AccessShare));
        }
        entry.links.into.into_iter().for_each(|table| lock::lock(table, Mode::RowExclusive));
        for &(reader, _) in registry
            .readers(view)
            .iter()
            .filter(|(reader, _)| registry.entry(*reader).is_some_and(|entry| !entry.is_paused()))
        {
            waiting.extend((!waiting.contains(&reader)).then_some(reader));
        }
    }
}

/// `witness` is told of each change as well. Only the commit's own settling `is_last`.
pub(super) fn settle(view: Oid, mut witness: Option<&mut dyn Sink>, is_last: bool) {
    xact::next_command();
    let thing = compiled(view);
    if thing.as_deref().is_some_and(is_first_since_pg_upgrade) {
        pending::request_rebuild(view, UPGRADED);
    }
    let changes = pending::take(view, thing.as_deref());
    let memory = Memory::scratch();
    maintaining(|| {
        memory.run(|| {
            let rebuild = changes.iter().rev().find_map(|changes| changes.rebuild.as_deref());
            let mut commit = Commit {
                view,
                changes: &changes,
                rebuild,
                is_last,
                acts: false,
                witness: witness.as_mut().map(|witness| &mut **witness as _),
            };
            let is_set = thing.as_ref().map_or_else(
                || registry().entry(view).is_some_and(|entry| entry.is_set),
                |thing| thing.options.kind() == Kind::Set,
            );
            if is_set {
                commit.enter(SHARED).into_iter().for_each(|(entry, loaded)| {
                    super::edges::act(&entry, &loaded, &changes);
                    super::set_keys::log(&entry, &loaded, &changes);
                    super::memory::settle(&entry, &loaded, &changes);
                });
                return;
            }
            // What a new definition finds counts as there from the start.
            commit.acts = (commit.is_loud() || !matches!(rebuild, Some(CREATED | REPLACED)))
                && registry().entry(view).is_some_and(|entry| may_act(entry.links.thing, commit.is_loud()));
            if rebuild.is_some() || !super::early::may_lock_values() || !commit.try_shared() {
                commit.exclusively();
            }
            if let Some(entry) = registry().entry(view).filter(|entry| backlog::is_wanted(entry)) {
                backlog::add(entry.links, compiled(view).as_deref(), &changes);
            }
        });
    });
    pending::recycle(changes);
    xact::next_command();
}

/// The worker has not rebuilt it yet. If it went stale instead, this commit's edges would be lost.
fn is_first_since_pg_upgrade(thing: &Thing) -> bool {
    registry().entry(thing.view).is_some_and(|entry| {
        entry.fingerprint != thing.fingerprint
            && !entry.is_set
            && entry.stale.is_none()
            && entry.links.came_through_pg_upgrade()
    })
}

struct Commit<'a> {
    view: Oid,
    changes: &'a [Rc<Changes>],
    rebuild: Option<&'a str>,
    is_last: bool,
    /// Asked under the writer's own settings.
    acts: bool,
    witness: Option<&'a mut dyn Sink>,
}

impl Commit<'_> {
    /// Takes the Thing's lock, under which its entry and definition hold still.
    fn enter(&self, mode: Mode) -> Option<(Rc<Entry>, Rc<Loaded>)> {
        lock::lock(self.view, mode);
        inval::catch_up();
        let loaded = load(self.view)?;
        let is_rebuilt = |entry: &Entry| self.rebuild.is_some() && !entry.is_held();
        let is_written = |entry: &&Rc<Entry>| entry.stale.is_none() || entry.is_set || is_rebuilt(entry);
        Some((registry().entry(self.view).filter(is_written)?.clone(), loaded))
    }

    fn is_loud(&self) -> bool {
        self.changes.iter().any(|changes| changes.is_loud)
    }

    /// False, with no lock kept, if the commit needs the Thing to itself.
    fn try_shared(&mut self) -> bool {
        let Some((entry, loaded)) = self.enter(SHARED) else { return true };
        let mut held = Vec::new();
        let done = loaded.thing.as_ref().is_ok_and(|thing| {
            kept_store(&entry, thing).is_some_and(|store| self.try_by_value(&entry, thing, store, &mut held).is_some())
        });
        if !done {
            held.iter().for_each(ValueLock::release);
            lock::unlock(self.view, SHARED);
        }
        done
    }

    fn try_by_value(&mut self, entry: &Entry, thing: &Thing, store: &Store, held: &mut Vec<ValueLock>) -> Option<()> {
        if self.changes.iter().any(|changes| changes.needs_whole(thing) || changes.count() > MOST_CHANGES) {
            return None;
        }
        let mut joins = Some(join_locks(thing, self.changes)).filter(|locks| locks.len() <= MOST_LOCKS)?;
        joins.sort_unstable();
        joins.iter().for_each(ValueLock::acquire);
        *held = joins;
        thing.run(|| {
            let survey = || survey(thing, self.changes, entry.clock.into(), None);
            let mut work = if thing.folds_at_once().is_some() { survey() } else { Pinned::latest().get().run(survey) };
            // A reader from before the group was hot has its predicate lock only on the stored row.
            let hot = Some(stripes::take_hot(entry, thing, &mut work))
                .filter(|hot| hot.is_empty() || !xact::is_serializable())?;
            let mut hashes = work.hashes(thing)?;
            let value = |hash: i64| (hash ^ hash >> 32) as u32;
            hashes.sort_unstable_by_key(|&hash| value(hash));
            for &hash in &hashes {
                let lock =
                    ValueLock { object: self.view.to_u32(), space: 0, value: value(hash), mode: Mode::Exclusive };
                if !lock.try_acquire() {
                    heat::note_wait(entry, thing, hash);
                    lock.acquire();
                }
            }
            if !hashes.is_empty() {
                self.write(entry, thing, store, work);
            }
            stripes::add(entry, thing, store, hot);
            Some(())
        })
    }

    fn exclusively(&mut self) {
        let Some((entry, loaded)) = self.enter(EXCLUSIVE) else { return };
        let mut entry = Entry::clone(&entry);
        let stale = entry.stale.take();
        let usable = loaded.thing.as_ref().map_err(|error| error.message()).and_then(|thing| {
            if self.rebuild == Some(UPGRADED) {
                entry.fingerprint = thing.fingerprint;
            }
            upkeep(&entry, thing)?;
            Ok((thing, thing.store.as_ref().expect("a thing without an obstacle has its store")))
        });
        let (thing, &store) = match usable {
            Ok(usable) => usable,
            Err(reason) => return save_entry(&Entry { stale: stale.or(Some(reason)), ..entry }),
        };
        if self.rebuild.is_some() {
            // A quiet rebuild would swallow the edges that the clock makes.
            if self.is_loud() || thing.options.edges.is_empty() || entry.expires.is_none() {
                // The worker may have moved it since this transaction began.
                entry.clock = now().max(entry.clock.min(stamp_time()));
                entry.expires = thing.expiry(entry.clock, 0);
            }
            if !std::mem::take(&mut entry.hot).is_empty() {
                stripes::remove_all(self.view);
            }
            save_entry(&entry);
        }
        heat::merge(&entry, thing, &store);
        thing.run(|| {
            let work = Pinned::latest().get().run(|| survey(thing, self.changes, entry.clock.into(), None));
            self.write(&entry, thing, &store, work);
        });
    }

    fn write(&mut self, entry: &Entry, thing: &Thing, store: &Store, work: Work) {
        let (whole, clock): (bool, Value) = (matches!(work, Work::Whole(_)), entry.clock.into());
        let (links, cause, is_loud) = (entry.links, self.rebuild, self.is_loud());
        let acts = self.acts;
        let manner = Manner {
            cause,
            stamp: None,
            is_rebuild: cause.is_some(),
            is_loud,
            acts,
            is_late: cause.is_none() && has_expired(entry),
            is_last: self.is_last,
        };
        let step = |sink: &mut dyn Sink| apply(thing, store, work, clock, Snapshot::own_and_committed(), sink);
        let witness = self.witness.as_mut().map(|witness| &mut **witness as _);
        let written = Pinned::latest().get().run(|| Writing { thing, links, store, manner }.run(witness, step));
        if cause != Some(CREATED) {
            add_recomputes(entry.links.thing, written, whole);
        }
    }
}
