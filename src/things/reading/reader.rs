//! A scan of a Thing: its stored rows, those with the transaction's own changes laid over them, or
//! its query. The choice is made at execution, so that cached plans stay right.

use super::gauge::Gauge;
use super::overlay::Overlay;
use super::sweep::Sweep;
use super::{open, view_of};
use crate::catalog::{now, registry};
use crate::pg::cursor::{Condition, Cursor};
use crate::pg::equality::KeySet;
use crate::pg::error::{Code, Error};
use crate::pg::fdw::{Estimate, Order, Probe, Table};
use crate::pg::lock::Mode;
use crate::pg::memory::Memory;
use crate::pg::relation::Relation;
use crate::pg::rows::{RowStore, Sorter, memory_limit};
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, catalog, xact};
use crate::resident::{Resident, Set};
use crate::things::compile::{Store, Thing, load};
use crate::things::engine::stripes::{self, Latest};
use crate::things::engine::{Changes, apply, has_expired, is_maintaining, own_changes, survey};
use std::cmp::Ordering;
use std::rc::Rc;

/// With more changes than this pending, a lookup may rather run the query for its key.
const FEW_CHANGES: usize = 256;
const UNKNOWN_ROWS: f64 = 1000.0;
const BYTES_PER_RESIDENT_KEY: f64 = 30.0;
const ROWS_PER_SHARED_KEY: f64 = 10.0;

/// The transaction's own changes, until they have been turned into the overlay.
enum Pending {
    None,
    Changes(Vec<Rc<Changes>>),
}

enum Spool {
    Stored(RowStore),
    /// All rows of the query.
    Everything,
    Sweep(Box<Sweep>),
    Sorted(Sorter),
    /// Rows end to end, of which so many have been given.
    Few(Vec<Value>, usize, #[expect(dead_code, reason = "it holds the values")] Memory),
}

pub struct Reader {
    /// What `next` gives, in place of the cursor and the overlay.
    spool: Option<Spool>,
    everything: Option<RowStore>,
    /// Neither is there when the query runs.
    gauge: Option<Gauge>,
    cursor: Option<Cursor>,
    overlay: Option<Overlay>,
    pending: Pending,
    /// The hot groups whose stripes are not among the pending changes yet.
    hot: Vec<i64>,
    /// The latest commit to each of the others, if the transaction has no changes of its own.
    stamps: Option<Vec<(i64, Latest)>>,
    /// The keys still to be looked up, last first, and the one that the cursor is on.
    keys: Vec<Value>,
    key: Option<Value>,
    is_scanning: bool,
    /// The cursor's row has not been given yet.
    is_ahead: bool,
    order: Order,
    /// The overlay's rows still to be given, last first.
    extra: Vec<usize>,
    row: Vec<Value>,
    /// What the query has cost so far, in whole runs; negative once all rows proved too many to keep.
    spent: f64,
    thing: Rc<Thing>,
    store: Option<Store>,
    snapshot: Snapshot,
    pub clock: Value,
    memory: Memory,
}

fn in_order(thing: &Thing, order: Order, a: &[Value], b: &[Value]) -> Ordering {
    match order {
        Order::Any => Ordering::Equal,
        Order::Ascending => thing.shape.key().compare(a[0], b[0]),
        Order::Descending => thing.shape.key().compare(b[0], a[0]),
    }
}

impl Reader {
    pub fn new(thing: Rc<Thing>, snapshot: Snapshot) -> Self {
        let entry = registry().entry(thing.view).cloned();
        let changes = entry.as_ref().and_then(|entry| own_changes(entry, &thing, snapshot));
        let (trusted, changes) = (changes.is_some(), changes.unwrap_or_default());
        let store = thing.store.filter(|_| trusted || is_maintaining());
        // Memory holds the latest commits, which is not what a snapshot for the whole transaction sees. Nor is it what
        // changes from another Thing are differences from, since no lock keeps that one's rows.
        let resident = thing
            .resident()
            .filter(|_| trusted && !xact::is_repeatable() && (changes.is_empty() || thing.upstream().next().is_none()))
            .and_then(|_| Resident::open(thing.view, thing.fingerprint));
        let gauge = resident.map(|resident| Gauge { resident, changes: changes.clone() });
        let hot =
            entry.as_ref().filter(|_| store.is_some() && trusted).map_or_else(Vec::new, |entry| entry.hot.clone());
        let stamps = changes.is_empty().then(Vec::new);
        let clock = thing
            .tick
            .map(|_| {
                entry.filter(|entry| entry.stale.is_none() && !has_expired(entry)).map_or_else(now, |entry| entry.clock)
            })
            .into();
        let pending = if changes.is_empty() || store.is_none() { Pending::None } else { Pending::Changes(changes) };
        let cursor = store.map(|store| store.cursor(snapshot));
        let (spool, everything, overlay, keys, key, extra, row) = Default::default();
        Self {
            spool,
            everything,
            gauge,
            cursor,
            overlay,
            pending,
            hot,
            stamps,
            keys,
            key,
            is_scanning: false,
            is_ahead: false,
            order: Order::Any,
            extra,
            row,
            spent: 0.0,
            thing,
            store,
            snapshot,
            clock,
            memory: Memory::current(),
        }
    }

    /// A set's memory has the latest commits instead.
    pub fn within_snapshot(self) -> Self {
        Self { gauge: None, ..self }
    }

    pub fn by_query(self) -> Self {
        Self { gauge: None, cursor: None, store: None, pending: Pending::None, ..self }
    }

    /// Once it has started.
    pub fn runs_query(&self) -> bool {
        self.store.is_none() && self.gauge.is_none()
    }

    pub fn has_only_stored_rows(&self) -> bool {
        self.store.is_some() && matches!(self.pending, Pending::None) && self.overlay.is_none()
    }

    fn types(&self) -> &[Type] {
        &self.thing.shape.types
    }

    /// Runs the Thing's expressions under the reader's snapshot.
    fn compute(&self, work: impl FnOnce()) {
        Memory::scratch().run(|| self.thing.run(|| self.snapshot.run(work)));
    }

    /// All at once, at the first lookup that could meet one.
    fn add_stripes(&mut self, probe: &Probe) {
        let (thing, shape) = (&self.thing, &self.thing.shape);
        let Some(delta) = thing.folds_at_once().filter(|_| !self.hot.is_empty() && self.store.is_some()) else {
            return;
        };
        let is_cold = |&key: &Value| !self.hot.contains(&shape.visible_hash(&[key]));
        if matches!(probe, Probe::Keys(keys) if thing.finds_changes_by_image() && keys.iter().all(is_cold)) {
            return;
        }
        let mut changes = if let Pending::Changes(own) = &self.pending { own.clone() } else { Vec::new() };
        for hash in std::mem::take(&mut self.hot) {
            let striped = stripes::read(thing, delta, hash, self.snapshot);
            self.stamps.iter_mut().for_each(|stamps| stamps.extend(striped.latest.map(|latest| (hash, latest))));
            changes.push(Rc::new(striped.changes));
        }
        self.pending = Pending::Changes(changes);
    }

    /// For a row of a hot group, whose stored row has an older one.
    pub fn striped_stamp(&self, row: &[Value]) -> Option<[Value; 3]> {
        let hash =
            self.stamps.as_ref().filter(|stamps| !stamps.is_empty()).map(|_| self.thing.shape.visible_hash(row))?;
        let (_, latest) = self.stamps.as_ref()?.iter().find(|(own, _)| *own == hash)?;
        Some([latest.version.into(), latest.at.into(), self.thing.describe(latest.causes).as_str().into()])
    }

    fn lay_changes_over(&mut self, probe: &Probe) {
        let (Pending::Changes(changes), Some(store)) = (&self.pending, &self.store) else { return };
        let (thing, mut overlay) = (&self.thing, Overlay::new(&self.thing.shape));
        let mut step = |only: Option<&[u8]>| {
            apply(thing, store, survey(thing, changes, self.clock, only), self.clock, self.snapshot, &mut overlay)
        };
        let count: usize = changes.iter().map(|changes| changes.count()).sum();
        match probe {
            Probe::Keys(keys) if thing.finds_changes_by_image() => {
                self.compute(|| keys.iter().for_each(|&key| step(Some(&thing.key_image(key)))))
            }
            Probe::Keys(keys)
                if count > FEW_CHANGES && thing.query.cost_of_one() * (keys.len() as f64) < count as f64 =>
            {
                (self.pending, self.store, self.cursor) = (Pending::None, None, None);
                return;
            }
            _ => {
                self.compute(|| step(None));
                self.pending = Pending::None;
            }
        }
        self.overlay = Some(overlay);
    }

    fn everything(&mut self) -> &RowStore {
        if self.everything.is_none() {
            let mut rows = RowStore::new(self.types());
            self.compute(|| self.thing.query.all(self.clock, &mut |row| rows.push(row)));
            self.everything = Some(rows);
        }
        self.everything.as_ref().inspect(|rows| rows.rewind()).expect("it was just computed")
    }

    /// Inside a join, lookups that each run the query could cost far more than running it once.
    fn keep_everything_by_key(&mut self) {
        let (mut overlay, mut row) = (Overlay::new(&self.thing.shape), Vec::new());
        let rows = self.everything();
        while rows.next(&mut row) {
            overlay.add(&row);
            if overlay.bytes > 8 * memory_limit() {
                self.spent = f64::NEG_INFINITY;
                return;
            }
        }
        self.overlay = Some(overlay);
    }

    /// False if the rows are, or must be put, where those of the query go.
    fn read_gauge(&mut self, probe: &Probe) -> bool {
        let Some(gauge) = self.gauge.as_ref().filter(|gauge| gauge.resident.is_loaded()) else { return false };
        let (thing, types) = (&self.thing, self.types());
        match probe {
            Probe::Keys(keys) => {
                let (mut values, memory) = (Vec::with_capacity(types.len()), Memory::scratch());
                let mut keep = |row: &[Value]| {
                    memory.run(|| values.extend(types.iter().zip(row).map(|(ty, &value)| ty.copy(value))))
                };
                memory.run(|| gauge.look_up(thing, self.snapshot, keys, &mut keep));
                self.spool = Some(Spool::Few(values, 0, memory));
            }
            Probe::Range(_) if self.everything.is_none() => match Sweep::new(gauge, thing, self.snapshot) {
                // By a cursor's last fetch, the source could have been rewritten.
                Some(sweep) if sweep.may_ask_query => self.everything = Some(sweep.into_rows()),
                sweep => self.spool = sweep.map(|sweep| Spool::Sweep(sweep.into())),
            },
            Probe::Range(_) => {}
        }
        self.spool.is_some()
    }

    fn run_query(&mut self, probe: &Probe) {
        let Probe::Keys(keys) = probe else {
            self.everything();
            self.spool = Some(Spool::Everything);
            return;
        };
        if self.spent > 1.0 && self.overlay.is_none() {
            self.keep_everything_by_key();
        }
        if self.overlay.is_none() {
            let mut rows = RowStore::new(self.types());
            self.compute(|| {
                let mut set = KeySet::new(*self.thing.shape.key());
                keys.iter().for_each(|&key| _ = set.insert(key));
                self.thing.query.some(self.clock, &set, &mut |row| rows.push(row));
            });
            self.spent += keys.len() as f64 * self.thing.query.share_of_one();
            self.spool = Some(Spool::Stored(rows));
        }
    }

    fn begin(&mut self, probe: Probe, order: Order) {
        // What is scanned twice is likely to be scanned often.
        if let Some(Spool::Sweep(mut sweep)) = self.spool.take() {
            sweep.rewind();
            self.everything = Some(sweep.into_rows());
        }
        (self.key, self.is_scanning, self.is_ahead, self.order) = (None, false, false, order);
        self.keys.clear();
        self.extra.clear();
        self.add_stripes(&probe);
        self.lay_changes_over(&probe);
        if self.store.is_none() && !self.read_gauge(&probe) {
            self.run_query(&probe);
        }
        match probe {
            _ if self.spool.is_some() => {}
            Probe::Keys(keys) => {
                self.extra
                    .extend(self.overlay.iter().flat_map(|overlay| keys.iter().flat_map(|&key| overlay.rows_of(key))));
                self.keys = keys;
                self.keys.reverse();
            }
            Probe::Range(bounds) => {
                self.extra.extend(0..self.overlay.as_ref().map_or(0, Overlay::count));
                let conditions: Vec<_> =
                    bounds.into_iter().map(|(comparison, value)| Condition { column: 0, comparison, value }).collect();
                for cursor in self.cursor.iter_mut() {
                    if conditions.is_empty() && order == Order::Any {
                        cursor.scan_all()
                    } else {
                        cursor.seek(&conditions, order == Order::Descending)
                    }
                }
                self.is_scanning = true;
            }
        }
        match (order, &self.overlay) {
            (Order::Any, _) => {}
            _ if self.spool.is_some() => self.sort(),
            (_, None) => {}
            (_, Some(overlay)) => {
                self.extra.sort_by(|&a, &b| in_order(&self.thing, order, overlay.row(b), overlay.row(a)))
            }
        }
    }

    fn sort(&mut self) {
        let mut sorter = Sorter::new(self.types(), self.order == Order::Descending);
        while let Some(row) = self.next() {
            sorter.push(row);
        }
        self.spool = Some(Spool::Sorted(sorter));
    }

    /// Merges the stored rows with those of the overlay.
    fn next_merged(&mut self) -> Option<&[Value]> {
        self.is_ahead = self.is_ahead || self.advance();
        let stored = self.cursor.as_ref().filter(|_| self.is_ahead).map(Cursor::row);
        let own = self.overlay.as_ref().zip(self.extra.last()).map(|(overlay, &number)| overlay.row(number));
        if stored.is_some_and(|stored| own.is_none_or(|own| in_order(&self.thing, self.order, stored, own).is_le())) {
            self.is_ahead = false;
            return stored;
        }
        self.extra.pop();
        own
    }

    /// Moves the cursor to the next stored row that still holds.
    fn advance(&mut self) -> bool {
        let Some(cursor) = &mut self.cursor else { return false };
        let shape = &self.thing.shape;
        let holds = |cursor: &Cursor| self.overlay.as_ref().is_none_or(|own| !own.replaced.contains(&cursor.row_id()));
        loop {
            while self.is_scanning && cursor.advance() {
                let has_key =
                    self.key.is_none_or(|key| shape.key().fits_btree() || shape.key().equal(key, cursor.row()[0]));
                if has_key && holds(cursor) {
                    return true;
                }
            }
            self.key = self.keys.pop();
            self.is_scanning = self.key.is_some() && !shape.has_one_row_per_key();
            let Some(key) = self.key else { return false };
            if self.is_scanning {
                shape.seek_key(cursor, key);
            } else if shape.find_group(cursor, &[key], |_| true) && holds(cursor) {
                return true;
            }
        }
    }
}

impl Table for Reader {
    fn estimate(table: Oid) -> Estimate {
        let loaded = view_of(table).and_then(load);
        let thing = loaded.as_ref().and_then(|loaded| loaded.thing.as_ref().ok());
        let stored = thing.and_then(|thing| Relation::try_open(thing.store?.table, Mode::AccessShare));
        let rows_per_key =
            if thing.is_none_or(|thing| thing.shape.has_one_row_per_key()) { 1.0 } else { ROWS_PER_SHARED_KEY };
        let in_memory = || Some(Set::find(thing?.view)?.status()?.2 as f64 / BYTES_PER_RESIDENT_KEY);
        let rows =
            stored.as_ref().map_or_else(|| in_memory().unwrap_or_default().max(UNKNOWN_ROWS), Relation::estimated_rows);
        Estimate { rows, rows_per_key, is_ordered: stored.is_some() }
    }

    fn open(table: Oid, types: &[Type], snapshot: Snapshot) -> Self {
        let thing = open(table);
        if !thing.columns.iter().map(|column| &column.ty).eq(types) {
            let error = Error::new(
                Code::ERRCODE_DATATYPE_MISMATCH,
                format!("thing \"{}\" does not have the columns of its query", catalog::name(table)),
            );
            error.with_hint("Use CREATE OR REPLACE THING.").raise();
        }
        let mut reader = Self::new(thing, snapshot);
        reader.cursor.iter_mut().for_each(|cursor| cursor.width = reader.thing.shape.types.len());
        reader
    }

    fn start(&mut self, probe: Probe, order: Order) {
        self.memory.alias().run(|| self.begin(probe, order));
    }

    /// Except for the executor, a stored row goes on with its `Meta`.
    fn next(&mut self) -> Option<&[Value]> {
        let found = match &mut self.spool {
            Some(Spool::Stored(rows)) => rows.next(&mut self.row),
            Some(Spool::Everything) => self.everything.as_ref().is_some_and(|rows| rows.next(&mut self.row)),
            Some(Spool::Sweep(sweep)) => sweep.next(&mut self.row),
            Some(Spool::Sorted(sorter)) => sorter.next(&mut self.row),
            Some(Spool::Few(values, given, _)) => {
                let row = values.chunks(self.thing.shape.types.len()).nth(*given);
                *given += 1;
                self.row.clear();
                self.row.extend_from_slice(row?);
                true
            }
            None => return self.next_merged(),
        };
        found.then_some(&self.row)
    }
}
