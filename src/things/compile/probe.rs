//! Joining a few changed rows by going straight to their partners' indexes, without the executor.

use super::change_join::{ChangeJoin, ChangedRows};
use crate::catalog::Hint;
use crate::pg::cursor::{Comparison, Condition, Cursor};
use crate::pg::equality::Equality;
use crate::pg::error::{Error, amend};
use crate::pg::eval::Evaluator;
use crate::pg::expr::{Expr, Operator};
use crate::pg::inval::{Recording, Watch};
use crate::pg::lock::{self, Mode};
use crate::pg::memory::Memory;
use crate::pg::relation::{Index, Kind, Relation};
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, xact};
use smallvec::SmallVec;
use std::ops::Range;

struct Seek {
    table: Oid,
    index: Oid,
    columns: Vec<i16>,
    /// For each leading column of the index, its comparison and the place of its value in the row.
    keys: Vec<(Comparison, usize)>,
    finds_one: bool,
    /// The one column of a unique index, if its bytes tell whether a hint is right.
    hinted: Option<(i16, Equality)>,
}

/// Binds one table. The row holds every table's columns, side by side.
struct Step {
    table: usize,
    first_place: usize,
    /// `None` for changed rows.
    seek: Option<Seek>,
    /// The evaluator's conditions that can be tested from here on.
    conditions: Range<usize>,
}

struct Program {
    steps: Vec<Step>,
    evaluator: Evaluator,
    outputs: Range<usize>,
    types: Vec<Type>,
}

pub struct Probe {
    /// `None` unless each other table has an index on all that it is joined by.
    program: Option<Program>,
    tables: Vec<Oid>,
    watch: Watch,
    _memory: Memory,
}

impl Probe {
    /// `changed` has a bit for each table that is replaced by its changed rows.
    pub fn new(join: &ChangeJoin, changed: u64) -> Self {
        let (recording, memory) = (Recording::start(), Memory::lasting(c"asql probe"));
        let tables: Vec<Oid> =
            (0..join.tables.len()).filter(|at| changed >> at & 1 == 0).map(|at| join.tables[at].oid).collect();
        let program = memory.run(|| Program::new(join, changed));
        Self { program, watch: recording.watch(tables.iter().copied()), tables, _memory: memory }
    }

    /// False if its indexes may have changed.
    pub fn lock(&self) -> bool {
        self.tables.iter().for_each(|&table| lock::lock(table, Mode::AccessShare));
        self.watch.is_intact()
    }

    /// False, with nothing done, if this join needs the executor.
    pub fn run(
        &self,
        changed: &[(usize, &ChangedRows)],
        clock: Value,
        blame: &dyn Fn(Error) -> Error,
        each: &mut dyn FnMut(&[Value], i64),
    ) -> bool {
        let Some(program) = &self.program else { return false };
        let open = |step: &Step| {
            let seek = step.seek.as_ref()?;
            let mut cursor = Cursor::open(seek.table, seek.index, Mode::AccessShare, Snapshot::active());
            cursor.width = 0;
            Some(Partners { cursor, last: None })
        };
        let mut cursors: SmallVec<[Option<Partners>; 3]> = program.steps.iter().map(open).collect();
        let row = smallvec::smallvec![Value::NULL; program.types.len()];
        Run { program, changed, clock, blame, each, row, memory: Memory::scratch() }.bind(
            &program.steps,
            &mut cursors,
            1,
        );
        true
    }
}

fn tables_in(expr: Expr) -> u64 {
    expr.columns().iter().fold(0, |set, (column, _)| set | 1 << column.relation)
}

impl Program {
    fn new(join: &ChangeJoin, changed: u64) -> Option<Self> {
        let tables = &join.tables;
        let first_place = |table: usize| tables[..table].iter().map(|earlier| earlier.columns.len()).sum::<usize>();
        let place = |expr: Expr| {
            expr.as_column()
                .map(|column| first_place(column.relation) + tables[column.relation].place_of(column.column))
        };
        let (mut waiting, mut exprs, mut steps, mut bound) = (join.conditions.clone(), Vec::new(), Vec::new(), 0_u64);
        waiting.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
        while steps.len() < tables.len() {
            let mut unbound = (0..tables.len()).filter(|at| bound >> at & 1 == 0);
            let (table, seek) = match unbound.clone().find(|at| changed >> at & 1 == 1) {
                Some(table) => (table, None),
                None => unbound.find_map(|table| Some((table, Some(Seek::new(join, table, bound, place)?))))?,
            };
            bound |= 1 << table;
            let first = exprs.len();
            exprs.extend(waiting.extract_if(.., |condition| tables_in(*condition) & !bound == 0));
            steps.push(Step { table, first_place: first_place(table), seek, conditions: first..exprs.len() });
        }
        let outputs = exprs.len()..exprs.len() + join.outputs.len();
        let over_row = |expr: &Expr| {
            expr.map(|node| {
                Some(Expr::column(0, place(node).filter(|_| node.is(node.without_relabel()))? as i16 + 1, node.ty()))
            })
        };
        let exprs: Vec<Expr> = exprs.iter().chain(&join.outputs).map(over_row).collect();
        let types: Vec<_> = tables.iter().flat_map(|table| table.types.iter().copied()).collect();
        Some(Self { steps, evaluator: Evaluator::new(&types, &exprs), outputs, types })
    }
}

impl Seek {
    fn new(join: &ChangeJoin, table: usize, bound: u64, place: impl Fn(Expr) -> Option<usize>) -> Option<Self> {
        let relation = Some(Relation::open(join.tables[table].oid, Mode::AccessShare))
            .filter(|relation| relation.kind() == Kind::Table)?;
        let equalities =
            join.conditions.iter().filter_map(|condition| condition.as_operator()).filter(Operator::is_equality);
        let towards_bound = |test: &Operator| {
            tables_in(test.left) == 1 << table && tables_in(test.right) != 0 && tables_in(test.right) & !bound == 0
        };
        let tests: Vec<Operator> =
            equalities.flat_map(|test| [Some(test), test.commuted()]).flatten().filter(towards_bound).collect();
        let on = |test: &Operator, column: i16| test.left.as_column().is_some_and(|own| own.column == column);
        let fit = |index: Index| {
            let key = |(at, &column): (usize, &i16)| {
                tests
                    .iter()
                    .filter(|test| on(test, column))
                    .find_map(|test| Some(((index.comparison(at, test)?, place(test.right)?), test)))
            };
            let (keys, used): (Vec<_>, Vec<_>) = index.columns.iter().enumerate().map_while(key).unzip();
            let hinted = |test: &Operator| {
                let equality = Equality::of(test.left.ty());
                (equality.is_bytewise() && equality.operator() == test.oid && equality.ty.collation == test.collation)
                    .then(|| (index.columns[0], equality))
            };
            let finds_one = index.unique && keys.len() == index.columns.len();
            let covers_all = !tests.is_empty()
                && tests.iter().all(|test| index.columns[..keys.len()].iter().any(|&column| on(test, column)));
            (index.btree && index.complete && (finds_one || covers_all)).then(|| Self {
                table: relation.oid(),
                index: index.oid,
                columns: join.tables[table].columns.clone(),
                hinted: if let [only] = used[..] { hinted(only) } else { None },
                keys,
                finds_one,
            })
        };
        relation.indexes().into_iter().find_map(fit)
    }

    fn find_one(&self, cursor: &mut Cursor, conditions: &[Condition]) -> bool {
        let Some((column, equality)) = &self.hinted else {
            cursor.seek(conditions, false);
            return cursor.advance();
        };
        let sought = conditions[0].value;
        let is_it = |at: &Cursor| {
            let mut key = [Value::NULL];
            at.read(&[*column], &mut key);
            equality.equal(key[0], sought)
        };
        Hint::of(self.index, equality.hash(sought)).find(cursor, || conditions, is_it)
    }
}

struct Partners {
    cursor: Cursor,
    /// For a unique index, the last values sought, and whether the cursor is on their row. An update's
    /// old and new row mostly have the same partner.
    last: Option<(Vec<u8>, bool)>,
}

struct Run<'a> {
    program: &'a Program,
    changed: &'a [(usize, &'a ChangedRows)],
    clock: Value,
    blame: &'a dyn Fn(Error) -> Error,
    each: &'a mut dyn FnMut(&[Value], i64),
    row: SmallVec<[Value; 16]>,
    memory: Memory,
}

impl Run<'_> {
    fn bind(&mut self, steps: &[Step], cursors: &mut [Option<Partners>], weight: i64) {
        let (Some((step, steps)), Some((cursor, cursors))) = (steps.split_first(), cursors.split_first_mut()) else {
            let Self { program, row, clock, blame, each, .. } = self;
            return self.memory.turn(|| {
                let outputs = || {
                    program
                        .outputs
                        .clone()
                        .map(|at| program.evaluator.on(row, *clock).get(at))
                        .collect::<SmallVec<[Value; 8]>>()
                };
                each(&amend(outputs, blame), weight);
            });
        };
        let (Some(seek), Some(Partners { cursor, last })) = (&step.seek, cursor) else {
            for row in self.changed.iter().filter(|(table, _)| *table == step.table).flat_map(|(_, rows)| rows.few()) {
                let (own_weight, values) = row.split_last().expect("a changed row has a weight");
                self.row[step.first_place..][..values.len()].copy_from_slice(values);
                if self.passes(step) {
                    self.bind(steps, cursors, weight * own_weight.int());
                }
            }
            return;
        };
        let condition = |(column, &(comparison, place)): (usize, &(Comparison, usize))| {
            Some(Condition { column, comparison, value: self.row[place].present()? })
        };
        let Some(conditions) = seek.keys.iter().enumerate().map(condition).collect::<Option<SmallVec<[_; 2]>>>() else {
            return;
        };
        // An old snapshot can see a row that has gone, beside this transaction's own with the same unique key.
        if !seek.finds_one || xact::is_repeatable() {
            cursor.seek(&conditions, false);
            while cursor.advance() {
                cursor.read(&seek.columns, &mut self.row[step.first_place..]);
                if self.passes(step) {
                    self.bind(steps, cursors, weight);
                }
            }
            return;
        }
        let mut sought = Vec::new();
        self.memory.turn(|| {
            seek.keys.iter().for_each(|&(_, place)| self.program.types[place].put(&mut sought, self.row[place]))
        });
        if last.as_ref().is_none_or(|(last, _)| *last != sought) {
            *last = Some((sought, self.memory.turn(|| seek.find_one(cursor, &conditions))));
        }
        if last.as_ref().is_some_and(|&(_, found)| found) {
            cursor.read(&seek.columns, &mut self.row[step.first_place..]);
            if self.passes(step) {
                self.bind(steps, cursors, weight);
            }
        }
    }

    fn passes(&mut self, step: &Step) -> bool {
        let Self { program, row, clock, blame, .. } = self;
        let test = || {
            let row = program.evaluator.on(row, *clock);
            step.conditions.clone().all(|condition| row.get(condition).is_true())
        };
        step.conditions.is_empty() || self.memory.turn(|| amend(test, blame))
    }
}
