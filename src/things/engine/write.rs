//! Writing a step's changes to the stored rows and the `INTO` table, and handing them to the Things
//! that read those. No trigger could: one queued during the commit would never fire.

use super::diff::{Change, Sink};
use super::into::{self, IntoTable};
use super::journal;
use super::outcome::{Outcome, Stamp};
use super::progress;
use super::watcher::Watcher;
use crate::capture::Causes;
use crate::catalog::{Hint, Links, news, next_version, now, registry, stamp_time};
use crate::feed::Tap;
use crate::pg::Oid;
use crate::pg::cursor::RowId;
use crate::pg::equality::KeySet;
use crate::pg::error::is_rehearsing;
use crate::pg::lock::Mode;
use crate::pg::relation::Relation;
use crate::pg::snapshot::Snapshot;
use crate::pg::trigger::Numbered;
use crate::pg::value::{Type, Value};
use crate::pg::writer::TableWriter;
use crate::things::compile::{Row, Store, Thing};
use std::rc::Rc;

/// Half of each page stays free, so that even a change to every row touches no index.
pub(super) const NEW_ROW_FILL: i32 = 50;

/// The Things that read one of this Thing's relations, and its followers.
#[derive(Default)]
struct Readers {
    watchers: Vec<Watcher>,
    tap: Option<Rc<Tap>>,
    /// The relation's number for each visible column.
    numbers: Vec<i16>,
}

impl Readers {
    fn of(view: Oid, relation: Oid, is_loud: bool) -> Self {
        let registry = registry();
        // One that is held computes everything again later.
        let is_kept = |reader| {
            registry
                .entry(reader)
                .is_some_and(|entry| !entry.is_paused() && registry.held_source(&entry.sources).is_none())
        };
        let watchers: Vec<_> = (registry.readers(view).iter())
            .filter(|&&(reader, read)| read == relation && is_kept(reader))
            .filter_map(|&(reader, _)| Watcher::new(reader, relation, is_loud))
            .collect();
        let tap = Tap::of(relation);
        let numbers = if watchers.is_empty() && tap.is_none() {
            Vec::new()
        } else {
            Relation::open(relation, Mode::AccessShare).column_numbers()
        };
        Self { watchers, tap, numbers }
    }

    fn tell(&self, old: Option<&[Value]>, new: Option<&[Value]>) {
        let [old, new] = [old, new].map(|row| row.map(|row| Numbered(&self.numbers, row)));
        self.watchers.iter().for_each(|watcher| watcher.record(old.as_ref(), new.as_ref()));
        self.tap.iter().for_each(|tap| tap.record(old.as_ref(), new.as_ref()));
    }
}

#[derive(Clone, Copy, Default)]
pub struct Manner<'a> {
    /// In place of the writes that led to each change.
    pub cause: Option<&'a str>,
    /// The version and the time, for changes that were made earlier.
    pub stamp: Option<[i64; 2]>,
    /// The `INTO` table may hold anything, so it is brought in line at the end.
    pub is_rebuild: bool,
    /// Whether the changes are of a kind that acts by default, and whether they do act.
    pub is_loud: bool,
    pub acts: bool,
    /// The values are by a clock whose time is up.
    pub is_late: bool,
    /// The transaction will change none of these rows again.
    pub is_last: bool,
}

/// The Thing's lock is held, and its owner is the current role.
#[derive(Clone, Copy)]
pub struct Writing<'a> {
    pub thing: &'a Thing,
    pub links: Links,
    pub store: &'a Store,
    pub manner: Manner<'a>,
}

impl Writing<'_> {
    /// Stores what `step` gives, and says how many rows that was. `witness` is told of each change as well.
    pub fn run(self, witness: Option<&mut dyn Sink>, step: impl FnOnce(&mut dyn Sink)) -> i64 {
        let write = || {
            let mut writer = StoreWriter::new(self);
            match witness {
                Some(witness) => step(&mut (witness as &mut dyn Sink, &mut writer as &mut dyn Sink)),
                None => step(&mut writer),
            }
            writer.finish()
        };
        let needs_settings =
            self.thing.plain && self.links.into.is_some_and(|table| into::runs_code(table, self.thing));
        if needs_settings { self.thing.owner.run(write) } else { write() }
    }
}

/// Where a change goes once it is stored.
#[expect(clippy::large_enum_variant, reason = "there is one for a whole commit")]
enum Sequel<'a> {
    None,
    Outcome(Outcome<'a>),
    Journal,
}

impl<'a> Sequel<'a> {
    fn of(Writing { thing, links, manner, .. }: Writing<'a>) -> Self {
        let has_history =
            || thing.history.is_some_and(|history| !history.marks(Snapshot::own_and_committed()).is_empty());
        // Moving the clock changes some rows twice, and the journal then gives them their stamps back.
        let is_wanted = match manner.is_rebuild {
            true => manner.acts && !thing.options.edges.is_empty() || has_history(),
            false => thing.remembers() || !manner.is_last && thing.tick.is_some(),
        };
        if journal::exists(links.view) || is_wanted && !manner.is_last {
            Self::Journal
        } else if is_wanted {
            Self::Outcome(Outcome::new(thing, links, manner.acts))
        } else {
            Self::None
        }
    }
}

struct StoreWriter<'a> {
    thing: &'a Thing,
    links: Links,
    store: &'a Store,
    manner: Manner<'a>,
    writer: TableWriter,
    readers: Readers,
    into: Option<(IntoTable<'a>, Readers)>,
    sequel: Sequel<'a>,
    /// The version and the time, taken at the first visible change.
    stamp: Option<[Value; 2]>,
    cause: Option<(Causes, Vec<u8>)>,
    row: Vec<Value>,
    written: i64,
}

impl<'a> StoreWriter<'a> {
    fn new(writing @ Writing { thing, links, store, manner }: Writing<'a>) -> Self {
        let readers_of = |relation| Readers::of(links.view, relation, manner.is_loud);
        Self {
            thing,
            links,
            store,
            manner,
            readers: if links.into == Some(links.thing) { Readers::default() } else { readers_of(links.thing) },
            into: links.into.map(|table| (IntoTable::open(table, thing), readers_of(table))),
            writer: TableWriter::open(store.table),
            sequel: Sequel::of(writing),
            stamp: manner.stamp.map(|stamp| stamp.map(Value::from)),
            cause: None,
            row: Vec::new(),
            written: 0,
        }
    }

    fn finish(mut self) -> i64 {
        if let Some((into, readers)) = self.into.as_mut().filter(|_| self.manner.is_rebuild) {
            into.rebuild(self.store, |old, new| readers.tell(old, new));
        }
        self.written
    }

    fn stamp(&mut self) -> [Value; 2] {
        *self.stamp.get_or_insert_with(|| {
            news::tell_at_commit(self.links.thing);
            let version = if is_rehearsing() { 0 } else { next_version(self.links.thing, self.store.version) };
            [version.into(), stamp_time().into()]
        })
    }

    /// Yesterday's rows must not help to set off today's action. A condition that holds only by the old clock is
    /// stored as false, so that it can still rise.
    #[cold]
    fn doubt_rises(&self, before: Option<&[Value]>, after: &[Value]) -> Row {
        let (thing, mut row) = (self.thing, Row::from(after));
        let rises: Vec<usize> =
            thing.options.edges.iter().filter(|edge| edge.fires(before, Some(after))).map(|edge| edge.column).collect();
        if !rises.is_empty() {
            let mut key = KeySet::new(*thing.shape.key());
            key.insert(after[0]);
            rises.iter().for_each(|&place| row[place] = false.into());
            thing.query.some(now().into(), &key, &mut |current| {
                let is_it = thing.shape.same_group(current, after);
                rises
                    .iter()
                    .filter(|&&place| is_it && current[place].is_true())
                    .for_each(|&place| row[place] = true.into());
            });
        }
        row
    }

    fn follow(&mut self, before: Option<&[Value]>, after: Option<&[Value]>, stamp: Stamp, is_visible: bool) {
        match &mut self.sequel {
            Sequel::None => {}
            Sequel::Journal => journal::add(self.thing, before, after, stamp, self.manner.acts),
            Sequel::Outcome(outcome) => {
                is_visible.then(|| outcome.note_change(before, after, stamp));
                outcome.find_edges(before, after);
            }
        }
    }

    fn cause(&mut self, causes: Causes) -> Value {
        if self.cause.as_ref().is_none_or(|(known, _)| *known != causes) {
            let text = self.manner.cause.map_or_else(|| self.thing.describe(causes), Into::into);
            self.cause = Some((causes, Type::TEXT.image(&text.as_str().into()).to_vec()));
        }
        self.cause.as_ref().map(|(_, image)| Type::TEXT.value(image)).into()
    }
}

impl Sink for StoreWriter<'_> {
    fn put(&mut self, Change { old, new, causes }: Change) -> Option<RowId> {
        let shape = &self.thing.shape;
        let before = old.map(|(_, row)| row);
        let doubted = new.filter(|_| self.manner.is_late).map(|(values, _)| self.doubt_rises(before, values));
        let new = new.map(|(values, state)| (doubted.as_deref().unwrap_or(values), state));
        let after = new.map(|(values, _)| values);
        let unchanged = before.zip(after).filter(|(before, after)| shape.same_values(before, after, shape.visible));
        let stamp: Stamp = match unchanged {
            Some((row, _)) => shape.stamp(row),
            None => {
                self.readers.tell(before, after);
                if let Some((into, readers)) = self.into.as_mut().filter(|_| !self.manner.is_rebuild) {
                    into.replace(before, after);
                    readers.tell(before, after);
                }
                let [version, time] = self.stamp();
                [version, time, self.cause(causes)]
            }
        };
        self.follow(before, after, stamp, unchanged.is_none());
        self.written += 1;
        progress::report(self.links.view, self.written, |counters| &mut counters.rows_written);
        let Some((values, state)) = new else {
            old.into_iter().for_each(|(id, _)| self.writer.delete(id));
            return None;
        };
        self.row.clear();
        self.row.extend(values.iter().copied().chain(stamp).chain([
            state.map(Value::bytea).into(),
            shape.key_hash(values[0]),
            shape.group_hash(values),
        ]));
        let written = self.writer.put_sparsely(old.map(|(id, _)| id), &self.row, NEW_ROW_FILL);
        Some(Hint::note_write(written, || shape.hint(self.store.table, values)))
    }
}
