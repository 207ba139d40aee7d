//! The one step from touched groups to their new rows. It writes nothing itself, so reads use it too.

use super::diff::{Diff, Sink};
use super::progress;
use super::survey::Work;
use crate::capture::{Causes, Gathered, Group, GroupTable, Totals};
use crate::pg::HashMap;
use crate::pg::equality::KeySet;
use crate::pg::memory::Memory;
use crate::pg::rows::RowStore;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::things::compile::{Delta, Engine, Keyed, Row, Store, Thing};

/// More than a commit takes single locks for, so no one else can be adding a key.
const MANY_GROUPS: usize = 2 * super::settle::MOST_LOCKS;

/// Sources are read under the active snapshot, and the stored rows under `stored`.
pub fn apply(thing: &Thing, store: &Store, work: Work, clock: Value, stored: Snapshot, sink: &mut dyn Sink) {
    let mut diff = Diff::new(&thing.shape, store.cursor(stored), sink);
    match (work, &thing.engine) {
        (Work::Differences(gathered), Engine::Delta(delta)) => {
            let mut step = DeltaStep::new(thing, delta, clock, &mut diff);
            gathered.for_each_batch(&delta.folder, |groups| step.add(groups));
        }
        (Work::Whole(causes), _) => {
            let may_exist = !diff.cursor.table_has_no_pages();
            compute(thing, None, clock, &mut |values, state| diff.offer(values, state, causes, may_exist));
            if may_exist {
                diff.sweep(None, causes);
            }
        }
        (Work::Keys(keys, causes), _) => {
            let mut complete = vec![false; keys.keys().len()];
            compute(thing, Some(&keys), clock, &mut |values, state| {
                keys.position(values[0]).into_iter().for_each(|at| complete[at] = thing.shape.has_one_row_per_key());
                diff.offer(values, state, causes, true);
            });
            keys.keys()
                .iter()
                .zip(complete)
                .filter(|(_, complete)| !complete)
                .for_each(|(&key, _)| diff.sweep(Some(key), causes));
        }
        (Work::Differences(_), Engine::Regroup(_)) => unreachable!("only the delta strategy has differences"),
    }
}

/// Takes a row's values and its state.
type EachRow<'a> = &'a mut dyn FnMut(&[Value], Option<&[u8]>);

/// Computes these keys, or all, from their rows.
fn compute(thing: &Thing, keys: Option<&KeySet>, clock: Value, each: EachRow) {
    let run = |query: &Keyed, each: &mut dyn FnMut(&[Value])| match keys {
        Some(keys) => query.some(clock, keys, each),
        None => query.all(clock, each),
    };
    let Engine::Delta(delta) = &thing.engine else {
        return run(&thing.query, &mut |row| each(&row[..thing.shape.types.len()], None));
    };
    let (mut table, mut read) = (GroupTable::default(), 0);
    run(&delta.rows, &mut |row| {
        delta.folder.fold(&mut table, row, 1, Causes::default(), clock);
        read += 1;
        progress::report(thing.view, read, |counters| &mut counters.rows_read);
    });
    let gathered: Gathered = delta.folder.gather(&[&table], None);
    drop(table);
    let (mut memory, mut state) = (Memory::scratch(), Vec::new());
    gathered.for_each_batch(&delta.folder, |groups| {
        for mut group in groups {
            memory.turn(|| {
                let totals = delta.folder.add_stored(&mut group, None).expect("no state is read");
                totals.resolve(&mut group);
                each(&finish(delta, &group, totals, clock, &mut state), Some(&state));
            });
        }
    });
}

/// Gives the values, and leaves the state in `state`.
fn finish(delta: &Delta, group: &Group, totals: Totals, clock: Value, state: &mut Vec<u8>) -> Row {
    state.clear();
    totals.encode(group, state);
    delta.values(group, totals.rows, clock)
}

/// For each row's values, and then its state.
pub fn computed_rows(thing: &Thing) -> RowStore {
    RowStore::new(&[&thing.shape.types[..], &[Type::BYTEA]].concat())
}

pub fn compute_all(thing: &Thing, clock: Value) -> RowStore {
    let (mut rows, mut memory) = (computed_rows(thing), Memory::scratch());
    compute(thing, None, clock, &mut |values, state| {
        memory.turn(|| rows.push(&[values, &[state.map(Value::bytea).into()]].concat()))
    });
    rows
}

/// Makes the stored rows of these keys, or all, what `compute_all` gave.
pub fn offer_all(
    thing: &Thing,
    store: &Store,
    rows: &RowStore,
    keys: Option<&KeySet>,
    stored: Snapshot,
    sink: &mut dyn Sink,
) {
    if keys.is_some_and(|keys| keys.keys().is_empty()) {
        return;
    }
    let (mut diff, mut memory, causes) =
        (Diff::new(&thing.shape, store.cursor(stored), sink), Memory::scratch(), Causes::default());
    rows.for_each(|row| {
        memory.turn(|| {
            if let [values @ .., state] = row
                && keys.is_none_or(|keys| keys.position(values[0]).is_some())
            {
                diff.offer(values, (!state.is_null()).then(|| Type::BYTEA.image(state)), causes, true);
            }
        })
    });
    match keys {
        Some(keys) => keys.keys().iter().for_each(|&key| diff.sweep(Some(key), causes)),
        None => diff.sweep(None, causes),
    }
}

struct DeltaStep<'a, 'd> {
    thing: &'a Thing,
    delta: &'a Delta,
    clock: Value,
    diff: &'a mut Diff<'d>,
    /// The state being put together.
    state: Vec<u8>,
}

impl<'a, 'd> DeltaStep<'a, 'd> {
    fn new(thing: &'a Thing, delta: &'a Delta, clock: Value, diff: &'a mut Diff<'d>) -> Self {
        Self { thing, delta, clock, diff, state: Vec::new() }
    }

    fn add(&mut self, mut groups: Vec<Group>) {
        let mut memory = Memory::scratch();
        // New keys often come last, as new order numbers do, and then need no looking for.
        let (key, cursor) = (self.thing.shape.key(), &mut self.diff.cursor);
        let last = (groups.len() >= MANY_GROUPS && key.fits_btree()).then(|| {
            cursor.seek(&[], true);
            cursor.advance().then(|| key.ty.copy(cursor.row()[0]))
        });
        let may_exist =
            |group: &Group| last.is_none_or(|last| last.is_some_and(|last| key.compare(group.keys[0], last).is_le()));
        groups.retain_mut(|group| !memory.turn(|| self.add_one(may_exist(group), group)));
        if let Some(first) = groups.first() {
            let causes = groups.iter().fold(first.causes, |mut causes, group| {
                causes.add(group.causes);
                causes
            });
            self.recompute(&groups, causes);
        }
    }

    /// False if the group must be read again.
    fn add_one(&mut self, may_exist: bool, group: &mut Group) -> bool {
        let found =
            may_exist && self.thing.shape.find_group(&mut self.diff.cursor, &self.delta.key_row(&group.keys), |_| true);
        let row = self.diff.cursor.row();
        let keys: Row = self.delta.key_places.iter().filter(|_| found).map(|&place| row[place]).collect();
        let stored = found.then(|| (&keys[..], self.diff.state_of(row).unwrap_or_default()));
        match self.delta.folder.add_stored(group, stored) {
            Some(totals) if totals.rows == 0 => self.diff.replace(found, None, group.causes),
            Some(totals) if totals.resolve(group) => {
                let values = finish(self.delta, group, totals, self.clock, &mut self.state);
                self.diff.replace(found, Some((&values, Some(&self.state))), group.causes)
            }
            _ => return false,
        };
        true
    }

    fn recompute(&mut self, groups: &[Group], causes: Causes) {
        let shape = &self.thing.shape;
        let (mut keys, mut wanted) = (KeySet::new(*shape.key()), HashMap::<i64, Vec<Row>>::default());
        for group in groups {
            let row = self.delta.key_row(&group.keys);
            keys.insert(row[0]);
            wanted.entry(shape.full_hash(&row)).or_default().push(row);
        }
        compute(self.thing, Some(&keys), self.clock, &mut |values, state| {
            // A key's other groups are not locked.
            if wanted
                .get(&shape.full_hash(values))
                .is_some_and(|alike| alike.iter().any(|row| shape.same_group(row, values)))
            {
                self.diff.offer(values, state, causes, true);
            }
        });
    }
}
