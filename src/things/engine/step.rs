//! The one step from touched groups to their new rows. It writes nothing itself, so reads use it too.

use super::diff::{Diff, Sink};
use super::survey::Work;
use crate::aggregate::codec;
use crate::capture::{Causes, Gathered, Group, GroupTable, State};
use crate::pg::HashMap;
use crate::pg::equality::KeySet;
use crate::pg::error::amend;
use crate::pg::memory::Memory;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Value, put_row, take_row};
use crate::things::compile::{Delta, Engine, Store, Thing};
use smallvec::SmallVec;

/// More than a commit takes single locks for, so no one else can be adding a key.
const MANY_GROUPS: usize = 2 * super::settle::MOST_LOCKS;

type Row = SmallVec<[Value; 8]>;

/// Sources are read under the active snapshot, and the stored rows under `stored`.
pub fn apply(thing: &Thing, store: &Store, work: Work, clock: Value, stored: Snapshot, sink: &mut dyn Sink) {
    let mut diff = Diff::new(&thing.shape, store.cursor(stored), sink);
    match (work, &thing.engine) {
        (Work::Differences(gathered), Engine::Delta(delta)) => {
            let mut step = DeltaStep::new(thing, delta, clock, &mut diff);
            gathered.for_each_batch(&delta.folder, |groups| step.add(groups));
        }
        (Work::Whole(causes), engine) => {
            let may_exist = !diff.cursor.table_has_no_pages();
            match engine {
                Engine::Delta(delta) => {
                    DeltaStep::new(thing, delta, clock, &mut diff).recompute(None, causes, may_exist)
                }
                Engine::Regroup(_) => thing
                    .query
                    .all(clock, &mut |row| diff.offer(&row[..thing.shape.types.len()], None, causes, may_exist)),
            }
            if may_exist {
                diff.sweep(None, causes);
            }
        }
        (Work::Keys(keys, causes), _) => {
            let mut complete = vec![false; keys.keys().len()];
            thing.query.some(clock, &keys, &mut |row| {
                keys.position(row[0]).into_iter().for_each(|at| complete[at] = thing.shape.has_one_row_per_key());
                diff.offer(&row[..thing.shape.types.len()], None, causes, true);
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

/// A stored row's values, with only the keys filled in.
pub fn key_row(thing: &Thing, delta: &Delta, keys: &[Value]) -> Row {
    let mut row: Row = smallvec::smallvec![Value::NULL; thing.shape.types.len()];
    delta.key_places.iter().zip(keys).for_each(|(&place, &key)| row[place] = key);
    row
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
            self.recompute(Some(&groups), causes, true);
        }
    }

    /// False if the group must be read again.
    fn add_one(&mut self, may_exist: bool, group: &mut Group) -> bool {
        let (folder, mut keys) = (&self.delta.folder, group.keys.clone());
        let found = may_exist
            && self.thing.shape.find_group(&mut self.diff.cursor, &key_row(self.thing, self.delta, &keys), |_| true);
        let (mut rows, mut shown) = (group.rows, 0);
        if found {
            let row = self.diff.cursor.row();
            keys = self.delta.key_places.iter().map(|&place| row[place]).collect();
            let Some((stored_rows, stored_shown)) =
                self.diff.state_of(row).and_then(|state| merge_stored(self.delta, state, &mut group.states))
            else {
                return false;
            };
            (rows, shown) = (rows + stored_rows, stored_shown);
        }
        if rows == 0 {
            self.diff.replace(found, None, group.causes);
            return true;
        }
        if group.images.is_empty() {
            shown = rows;
        } else {
            // The keys that the row shows must be those of a row that is still in the group.
            let mut image = Vec::new();
            put_row(&mut image, &folder.key_types, keys.iter().copied());
            shown += group.images.iter().find(|(other, _)| other[..] == image).map_or(0, |&(_, rows)| rows);
            if let Some((other, count)) = group.images.iter().find(|&&(_, rows)| shown <= 0 && rows > 0) {
                (keys, shown) = (take_row(other, &folder.key_types).collect(), *count);
            }
        }
        let known = rows > 0 && shown > 0 && group.states.iter_mut().all(State::resolve);
        if known {
            let values = self.finish(&keys, rows, shown, &group.states);
            self.diff.replace(found, Some((&values, Some(&self.state))), group.causes);
        }
        known
    }

    /// Gives the values, and leaves the state in `self.state`.
    fn finish(&mut self, keys: &[Value], rows: i64, shown: i64, states: &[State]) -> Row {
        self.state.clear();
        codec::put_int(&mut self.state, rows.into());
        codec::put_int(&mut self.state, (rows - shown).into());
        states.iter().for_each(|state| state.encode(&mut self.state));
        let compute = || {
            let measures = self.delta.folder.measures.iter().zip(states).map(|(measure, state)| measure.value(state));
            let inputs: Row = [rows.into()].into_iter().chain(measures).chain(keys.iter().copied()).collect();
            let (outputs, mut values) =
                (self.delta.finisher.on(&inputs, self.clock), key_row(self.thing, self.delta, keys));
            (0..self.thing.shape.visible).for_each(|at| values[at] = outputs.get(at));
            values
        };
        amend(compute, |error| (self.delta.blame)(error, Some(keys[0])))
    }

    /// Computes these groups, or all, from their rows.
    fn recompute(&mut self, only: Option<&[Group]>, causes: Causes, may_exist: bool) {
        let (delta, shape, clock) = (self.delta, &self.thing.shape, self.clock);
        let mut table = GroupTable::default();
        let mut fold = |row: &[Value]| delta.folder.fold(&mut table, row, 1, causes, clock);
        let mut keys = KeySet::new(*shape.key());
        let mut wanted = HashMap::<i64, Vec<Row>>::default();
        for group in only.unwrap_or_default() {
            keys.insert(group.keys[0]);
            wanted.entry(delta.folder.hash(group.keys.iter().copied())).or_default().push(key_row(
                self.thing,
                delta,
                &group.keys,
            ));
        }
        match only {
            Some(_) => delta.rows.some(clock, &keys, &mut fold),
            None => delta.rows.all(clock, &mut fold),
        }
        let gathered: Gathered = delta.folder.gather(&[&table], None);
        drop(table);
        let mut memory = Memory::scratch();
        gathered.for_each_batch(&delta.folder, |groups| {
            for mut group in groups {
                memory.turn(|| {
                    // A key's other groups are not locked.
                    let row = key_row(self.thing, delta, &group.keys);
                    if only.is_some()
                        && !wanted
                            .get(&delta.folder.hash(group.keys.iter().copied()))
                            .is_some_and(|alike| alike.iter().any(|other| shape.same_group(other, &row)))
                    {
                        return;
                    }
                    group.states.iter_mut().for_each(|state| _ = state.resolve());
                    let shown = group.images.first().map_or(group.rows, |&(_, rows)| rows);
                    let values = self.finish(&group.keys, group.rows, shown, &group.states);
                    self.diff.offer(&values, Some(&self.state), causes, may_exist);
                });
            }
        });
    }
}

/// Merges a stored state into `states`. Gives the group's rows, and how many have the keys that it shows.
fn merge_stored(delta: &Delta, mut stored: &[u8], states: &mut [State]) -> Option<(i64, i64)> {
    let input = &mut stored;
    let (rows, others): (i64, i64) = (codec::take_int_as(input)?, codec::take_int_as(input)?);
    for (measure, state) in delta.folder.measures.iter().zip(states) {
        measure.merge(state, &measure.decode(input)?);
    }
    Some((rows, rows - others))
}
