//! The one step from touched groups to their new rows. It writes nothing itself, so reads use it too.

use super::diff::{Diff, Sink};
use super::survey::Work;
use crate::capture::{Causes, Gathered, Group, GroupTable, Totals};
use crate::pg::HashMap;
use crate::pg::equality::KeySet;
use crate::pg::memory::Memory;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::Value;
use crate::things::compile::{Delta, Engine, Row, Store, Thing};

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
        let found =
            may_exist && self.thing.shape.find_group(&mut self.diff.cursor, &self.delta.key_row(&group.keys), |_| true);
        let row = self.diff.cursor.row();
        let keys: Row = self.delta.key_places.iter().filter(|_| found).map(|&place| row[place]).collect();
        let stored = found.then(|| (&keys[..], self.diff.state_of(row).unwrap_or_default()));
        match self.delta.folder.add_stored(group, stored) {
            Some(totals) if totals.rows == 0 => self.diff.replace(found, None, group.causes),
            Some(totals) if totals.resolve(group) => {
                let values = self.finish(group, totals);
                self.diff.replace(found, Some((&values, Some(&self.state))), group.causes)
            }
            _ => return false,
        };
        true
    }

    /// Gives the values, and leaves the state in `self.state`.
    fn finish(&mut self, group: &Group, totals: Totals) -> Row {
        self.state.clear();
        totals.encode(group, &mut self.state);
        self.delta.values(group, totals.rows, self.clock)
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
            wanted.entry(delta.folder.hash(group.keys.iter().copied())).or_default().push(delta.key_row(&group.keys));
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
                    let row = delta.key_row(&group.keys);
                    if only.is_some()
                        && !wanted
                            .get(&delta.folder.hash(group.keys.iter().copied()))
                            .is_some_and(|alike| alike.iter().any(|other| shape.same_group(other, &row)))
                    {
                        return;
                    }
                    let totals = delta.folder.add_stored(&mut group, None).expect("no state is read");
                    totals.resolve(&mut group);
                    let values = self.finish(&group, totals);
                    self.diff.offer(&values, Some(&self.state), causes, may_exist);
                });
            }
        });
    }
}
