//! Folding rows into a difference for each group.

use super::{Causes, Group, ImageMap, Measure, RECORD, State, entry_bytes};
use crate::aggregate::codec;
use crate::pg::equality::{Equality, combine_hashes};
use crate::pg::error::{Error, amend};
use crate::pg::eval::Evaluator;
use crate::pg::expr::Expr;
use crate::pg::memory::Memory;
use crate::pg::rows::{RowStore, memory_limit};
use crate::pg::value::{Type, Value, put_row, take_row};

/// How many bytes a table may grow by between two looks at the limit.
const LOOK_EVERY: usize = 64 * 1024;
const USUAL_IMAGE: usize = 256;

/// The expressions are over the input row.
pub struct Recipe {
    pub inputs: Vec<Type>,
    pub conditions: Vec<Expr>,
    /// What rows are grouped by, then values that all rows of a group share.
    pub keys: Vec<Expr>,
    /// How many of the keys rows are grouped by.
    pub grouped: usize,
    /// Each with its filter and its argument.
    pub measures: Vec<(Measure, Option<Expr>, Option<Expr>)>,
}

struct Step {
    filter: Option<usize>,
    argument: Option<usize>,
}

/// Names the object, and the key if it is known, in an expression's error.
type Blame = Box<dyn Fn(Error, Option<Value>) -> Error>;

pub struct Folder {
    evaluator: Evaluator,
    conditions: usize,
    steps: Vec<Step>,
    blame: Blame,
    /// Some state can grow.
    has_heap: bool,
    /// Some row could make an expression raise an error.
    pub may_fail: bool,
    pub inputs: Vec<Type>,
    pub key_types: Vec<Type>,
    pub grouping: Vec<Equality>,
    pub measures: Vec<Measure>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub rows: i64,
    pub causes: Causes,
}

/// Differences by the image of their keys, so capture never calls a type's hash or equality.
/// Past the memory limit they go to a file.
#[derive(Default)]
pub struct GroupTable {
    pub(super) tallies: ImageMap<Tally>,
    /// One run of states for each tally.
    states: Vec<State>,
    pub(super) spills: Vec<RowStore>,
    bytes: usize,
    next_look: usize,
    scratch: Vec<u8>,
}

impl GroupTable {
    pub fn has_spilled(&self) -> bool {
        !self.spills.is_empty()
    }

    pub fn clear(&mut self) {
        self.spills.clear();
        self.scratch.clear();
        self.scratch.shrink_to(USUAL_IMAGE);
        self.forget_memory();
    }

    fn forget_memory(&mut self) {
        self.tallies.clear();
        self.states.clear();
        (self.bytes, self.next_look) = (0, 0);
    }

    /// At least the number of groups.
    pub fn count(&self) -> usize {
        self.tallies.len() + self.spills.iter().map(RowStore::count).sum::<usize>()
    }
}

impl Folder {
    pub fn new(recipe: Recipe, blame: Blame) -> Self {
        let Recipe { inputs, conditions: mut exprs, keys, grouped, measures } = recipe;
        // As the planner does, so that a cheap test still protects a costly one.
        exprs.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
        let conditions = exprs.len();
        exprs.extend(&keys);
        let mut number = |expr: Option<Expr>| {
            exprs.push(expr?);
            Some(exprs.len() - 1)
        };
        let steps = measures
            .iter()
            .map(|&(_, filter, argument)| Step { filter: number(filter), argument: number(argument) })
            .collect();
        let may_fail = !exprs.iter().all(|expr| expr.is_leakproof());
        let key_types: Vec<Type> = keys.iter().map(|key| key.ty()).collect();
        Self {
            evaluator: Evaluator::new(&inputs, &exprs),
            inputs,
            conditions,
            may_fail,
            has_heap: measures.iter().any(|(measure, ..)| measure.empty().heap_bytes() > 0),
            steps,
            blame,
            grouping: key_types[..grouped].iter().map(|&ty| Equality::of(ty)).collect(),
            key_types,
            measures: measures.into_iter().map(|(measure, ..)| measure).collect(),
        }
    }

    /// Whether two keys can be of one group only by having the same image.
    pub fn has_one_image_per_group(&self) -> bool {
        self.grouping.len() == self.key_types.len() && self.grouping.iter().all(Equality::is_bytewise)
    }

    pub fn has_extremes(&self) -> bool {
        self.measures.iter().any(|measure| measure.order().is_some())
    }

    pub fn hash(&self, keys: impl IntoIterator<Item = Value>) -> i64 {
        combine_hashes(self.grouping.iter().zip(keys).map(|(equality, key)| equality.hash(key)))
    }

    pub(super) fn states<'a>(&self, table: &'a GroupTable, at: usize) -> &'a [State] {
        &table.states[at * self.measures.len()..][..self.measures.len()]
    }

    /// Adds `weight` copies of a row. After an error the table is unusable.
    #[inline]
    pub fn fold(&self, table: &mut GroupTable, input: &[Value], weight: i64, causes: Causes, clock: Value) {
        let key = std::cell::Cell::new(None);
        let mut fold = || {
            let row = self.evaluator.on(input, clock);
            if !(0..self.conditions).all(|condition| row.get(condition).is_true()) {
                return;
            }
            let mut image = std::mem::take(&mut table.scratch);
            image.clear();
            for (at, ty) in self.key_types.iter().enumerate() {
                let value = row.get(self.conditions + at);
                key.set(key.get().or(Some(value)));
                ty.put(&mut image, value);
            }
            self.update(table, &image, Tally { rows: weight, causes }, |at, measure, state| {
                let step = &self.steps[at];
                if step.filter.is_none_or(|filter| row.get(filter).is_true())
                    && let Some(value) = step.argument.map_or(Value::from(true), |argument| row.get(argument)).present()
                {
                    measure.add(state, value, weight);
                }
            });
            table.scratch = image;
        };
        if self.may_fail { amend(fold, |error| (self.blame)(error, key.get())) } else { fold() }
    }

    #[inline]
    fn update(
        &self,
        table: &mut GroupTable,
        image: &[u8],
        change: Tally,
        mut update: impl FnMut(usize, &Measure, &mut State),
    ) {
        // Rows often come in runs of one group, and an update's new row follows its old one.
        let last = table.tallies.last().filter(|(last, _)| last[..] == *image).map(|_| table.tallies.len() - 1);
        let at = last.or_else(|| table.tallies.get_index_of(image)).unwrap_or_else(|| {
            let first = table.states.len();
            table.states.extend(self.measures.iter().map(Measure::empty));
            table.bytes += entry_bytes::<Tally>(image)
                + table.states[first..].iter().map(|state| size_of::<State>() + state.heap_bytes()).sum::<usize>();
            table.tallies.insert_full(image.into(), Tally::default()).0
        });
        let tally = &mut table.tallies[at];
        tally.rows += change.rows;
        tally.causes.add(change.causes);
        for (index, (measure, state)) in
            self.measures.iter().zip(&mut table.states[at * self.measures.len()..]).enumerate()
        {
            let before = if self.has_heap { state.heap_bytes() } else { 0 };
            update(index, measure, state);
            if self.has_heap {
                table.bytes = table.bytes + state.heap_bytes() - before;
            }
        }
        if table.bytes > table.next_look + LOOK_EVERY {
            self.spill_if_full(table);
        }
    }

    #[cold]
    fn spill_if_full(&self, table: &mut GroupTable) {
        if table.bytes > memory_limit() {
            let mut spill = table.spills.pop().unwrap_or_else(|| RowStore::spill_file(&RECORD));
            self.records(table, |record| spill.push(record));
            table.spills.push(spill);
            table.forget_memory();
        }
        table.next_look = table.bytes;
    }

    /// Gives the whole table as rows of `RECORD`.
    pub fn export(&self, table: &GroupTable, mut each: impl FnMut(&[Value])) {
        table.spills.iter().for_each(|spill| spill.for_each(&mut each));
        self.records(table, each);
    }

    /// For a table that is small enough to be in memory.
    pub fn pack(&self, table: &GroupTable) -> Vec<u8> {
        assert!(!table.has_spilled(), "a packed table is in memory");
        let mut bytes = Vec::new();
        (0..table.tallies.len()).for_each(|at| self.write_record(table, at, &mut bytes));
        bytes
    }

    pub fn unpack(&self, table: &mut GroupTable, mut bytes: &[u8]) {
        let mut states = Vec::new();
        while !bytes.is_empty() {
            let (image, tally) = self.read_record(&mut bytes, &mut states).expect("a record is whole");
            self.merge(table, image, tally, &states);
        }
    }

    /// For a group that has one image.
    pub fn add_group(&self, table: &mut GroupTable, group: &Group) {
        let mut image = Vec::new();
        put_row(&mut image, &self.key_types, group.keys.iter().copied());
        self.merge(table, &image, Tally { rows: group.rows, causes: group.causes }, &group.states);
    }

    fn merge(&self, table: &mut GroupTable, image: &[u8], tally: Tally, states: &[State]) {
        self.update(table, image, tally, |index, measure, state| measure.merge(state, &states[index]));
    }

    fn write_record(&self, table: &GroupTable, at: usize, bytes: &mut Vec<u8>) {
        let (image, tally) = table.tallies.get_index(at).expect("it is in the table");
        codec::put_bytes(bytes, image);
        codec::put_int(bytes, tally.rows.into());
        codec::put_int(bytes, tally.causes.0.into());
        self.states(table, at).iter().for_each(|state| state.encode(bytes));
    }

    /// What the table holds in memory.
    fn records(&self, table: &GroupTable, mut each: impl FnMut(&[Value])) {
        let (mut bytes, mut memory) = (Vec::new(), Memory::scratch());
        for (at, image) in table.tallies.keys().enumerate() {
            bytes.clear();
            self.write_record(table, at, &mut bytes);
            memory.turn(|| each(&[self.hash(take_row(image, &self.key_types)).into(), Value::bytea(&bytes)]));
        }
    }

    pub(super) fn read_record<'a>(&self, input: &mut &'a [u8], states: &mut Vec<State>) -> Option<(&'a [u8], Tally)> {
        let record = (
            codec::take_bytes(input)?,
            Tally { rows: codec::take_int_as(input)?, causes: Causes(codec::take_int_as(input)?) },
        );
        states.clear();
        for measure in &self.measures {
            states.push(measure.decode(input)?);
        }
        Some(record)
    }

    /// After an error the table is unusable.
    pub fn absorb(&self, table: &mut GroupTable, mut other: GroupTable) {
        table.spills.append(&mut other.spills);
        for (at, (image, &tally)) in other.tallies.iter().enumerate() {
            self.merge(table, image, tally, self.states(&other, at));
        }
    }
}
