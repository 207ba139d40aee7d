//! Compiles the delta strategy: aggregates that rows can be added to and taken from, over an inner join.

use super::change_join::ChangeJoin;
use super::join_locks::JoinLocks;
use super::keyed::{Blame, Keyed};
use super::thing::{Builder, Source};
use super::trace::{Edge, Trace, sole_occurrence};
use crate::capture::{Folder, Group, Measure, Recipe};
use crate::pg::error::amend;
use crate::pg::eval::Evaluator;
use crate::pg::expr::{Aggregate, Expr, Kind};
use crate::pg::query::Query;
use crate::pg::routine::{Routine, is_builtin};
use crate::pg::select::{Item, select};
use crate::pg::value::{Type, Value};
use smallvec::SmallVec;
use std::rc::Rc;

pub struct Delta {
    pub folder: Rc<Folder>,
    /// The visible columns, from a group's row count, its measures and its keys.
    finisher: Evaluator,
    finisher_cannot_fail: bool,
    /// How many values are visible, and how many are stored.
    widths: [usize; 2],
    /// Where each of the folder's keys is stored.
    pub key_places: Vec<usize>,
    /// The folder's input rows, for all keys or some.
    pub rows: Keyed,
    /// `None` for one table, whose changed rows are the folder's input themselves.
    pub join: Option<(ChangeJoin, JoinLocks)>,
    /// The source of each occurrence.
    pub sources: Vec<usize>,
    blame: Blame,
}

pub type Row = SmallVec<[Value; 8]>;

impl Delta {
    /// A stored row's values, with only the keys filled in.
    pub fn key_row(&self, keys: &[Value]) -> Row {
        let mut row: Row = smallvec::smallvec![Value::NULL; self.widths[1]];
        self.key_places.iter().zip(keys).for_each(|(&place, &key)| row[place] = key);
        row
    }

    /// Whether `values` succeeds, whatever differences are added to a group.
    pub fn cannot_fail(&self) -> bool {
        self.finisher_cannot_fail && self.folder.measures.iter().all(Measure::cannot_fail)
    }

    /// The values of a whole group that has been resolved.
    pub fn values(&self, group: &Group, rows: i64, clock: Value) -> Row {
        let compute = || {
            let measures = self.folder.measures.iter().zip(&group.states).map(|(measure, state)| measure.value(state));
            let inputs: Row = [rows.into()].into_iter().chain(measures).chain(group.keys.iter().copied()).collect();
            let (outputs, mut values) = (self.finisher.on(&inputs, clock), self.key_row(&group.keys));
            (0..self.widths[0]).for_each(|at| values[at] = outputs.get(at));
            values
        };
        amend(compute, |error| (self.blame)(error, Some(group.keys[0])))
    }
}

/// A query that the strategy fits, taken apart.
pub struct Parted {
    /// As the query has them: the groups, then columns that depend on those.
    pub keys: Vec<Expr>,
    grouped: usize,
    aggregates: Vec<Expr>,
    outputs: Vec<Expr>,
    /// Resolved.
    recipe: Recipe,
}

fn place(exprs: &[Expr], expr: Expr) -> Option<usize> {
    exprs.iter().position(|other| other.equals(expr))
}

fn is_row_count(aggregate: &Aggregate) -> bool {
    aggregate.args.is_empty()
        && aggregate.filter.is_none()
        && is_builtin(aggregate.function)
        && Routine::of(aggregate.function).name == "count"
}

fn measure(node: Expr, trace: &Trace) -> Option<(Measure, Option<Expr>, Option<Expr>)> {
    let Kind::Aggregate(aggregate) = node.kind() else { return None };
    if !aggregate.plain || !is_builtin(aggregate.function) || aggregate.args.len() > 1 {
        return None;
    }
    let argument = aggregate.args.first().copied();
    let input = argument.map_or(Type::BOOL, |argument| argument.ty().collated(aggregate.collation));
    let resolve = |expr: Option<Expr>| expr.map_or(Some(None), |expr| trace.resolve(expr).map(Some));
    Some((
        Measure::of(&Routine::of(aggregate.function).name, input, node.ty())?,
        resolve(aggregate.filter)?,
        resolve(argument)?,
    ))
}

impl Parted {
    pub fn of(query: Query, trace: &Trace) -> Option<Self> {
        let conditions = trace.flat.clone().filter(|_| !trace.occurrences.is_empty())?;
        let mut keys: Vec<Expr> = query.groups().iter().map(|group| group.expr).collect();
        let (grouped, outputs, mut aggregates, mut fits) = (keys.len(), query.outputs(), Vec::new(), true);
        for output in &outputs {
            output.walk(|node| {
                match node.kind() {
                    _ if place(&keys, node).is_some() || place(&aggregates, node).is_some() => {}
                    Kind::Aggregate(aggregate) => aggregates.extend((!is_row_count(&aggregate)).then_some(node)),
                    Kind::Column(_) => keys.push(node),
                    Kind::AcrossRows | Kind::Subquery { .. } => fits = false,
                    _ => return true,
                }
                false
            });
        }
        let recipe = Recipe {
            inputs: Vec::new(),
            conditions,
            keys: keys.iter().map(|&key| trace.resolve(key)).collect::<Option<_>>()?,
            grouped,
            measures: aggregates.iter().map(|&node| measure(node, trace)).collect::<Option<_>>()?,
        };
        fits.then_some(Self { keys, grouped, aggregates, outputs, recipe })
    }

    fn exprs(&self) -> impl Iterator<Item = Expr> + '_ {
        let of_measures =
            self.recipe.measures.iter().flat_map(|&(_, filter, argument)| filter.into_iter().chain(argument));
        self.recipe.keys.iter().copied().chain(of_measures)
    }

    /// Each column in use, by occurrence.
    pub fn columns(&self) -> impl Iterator<Item = (usize, i16)> + '_ {
        self.exprs()
            .chain(self.recipe.conditions.iter().copied())
            .flat_map(Expr::columns)
            .map(|(column, _)| (column.relation, column.column))
    }

    /// With whether it cannot fail.
    fn finisher(&self) -> (Evaluator, bool) {
        let types: Vec<Type> =
            [Type::INT8].into_iter().chain(self.aggregates.iter().chain(&self.keys).map(|expr| expr.ty())).collect();
        let input = |node: Expr| {
            let key = || Some(1 + self.aggregates.len() + place(&self.keys, node)?);
            let aggregate = || {
                matches!(node.kind(), Kind::Aggregate(_)).then(|| place(&self.aggregates, node).map_or(0, |at| at + 1))
            };
            key().or_else(aggregate).map(|at| Expr::column(0, at as i16 + 1, types[at]))
        };
        let outputs: Vec<Expr> = self.outputs.iter().map(|output| output.map(input)).collect();
        (Evaluator::new(&types, &outputs), outputs.iter().all(|output| output.is_leakproof()))
    }

    /// `stored` are the expressions of the stored columns.
    pub fn compile(self, builder: &Builder, trace: &Trace, stored: &[Expr]) -> Delta {
        let sources: Vec<usize> =
            trace.occurrences.iter().map(|occurrence| Source::index_of(&builder.sources, occurrence.table)).collect();
        let is_join = sources.len() > 1;
        // The terms of a join's delta pair rows that never stood together, so what could fail on such a
        // pair waits until they have cancelled.
        let is_safe = |condition: &Expr| {
            sole_occurrence(*condition).is_some()
                || condition.as_operator().is_some_and(|test| {
                    [test.left, test.right].into_iter().all(|side| sole_occurrence(side).is_some())
                        && (test.is_equality() || condition.is_leakproof())
                })
        };
        let (early, late): (Vec<Expr>, Vec<Expr>) =
            self.recipe.conditions.iter().partition(|condition| is_join && is_safe(condition));
        let mut columns: Vec<_> = self.exprs().chain(late.iter().copied()).flat_map(Expr::columns).collect();
        columns.sort_by_key(|(column, _)| (column.relation, column.column));
        columns.dedup_by_key(|(column, _)| *column);
        let inputs: Vec<Expr> =
            columns.iter().map(|&(column, ty)| Expr::column(column.relation, column.column, ty)).collect();
        let over_inputs = |expr: Expr| {
            expr.map_columns(|column, ty| {
                Expr::column(
                    0,
                    columns.iter().position(|(input, _)| *input == column).expect("it was listed") as i16 + 1,
                    ty,
                )
            })
        };
        let recipe = Recipe {
            inputs: columns.iter().map(|&(_, ty)| ty).collect(),
            conditions: late.into_iter().map(over_inputs).collect(),
            keys: self.recipe.keys.iter().copied().map(over_inputs).collect(),
            grouped: self.grouped,
            measures: self
                .recipe
                .measures
                .iter()
                .map(|(measure, filter, argument)| {
                    (measure.clone(), filter.map(over_inputs), argument.map(over_inputs))
                })
                .collect(),
        };
        let key = self.recipe.keys[0];
        let outputs = if place(&inputs, key).is_some() { inputs.clone() } else { [&inputs[..], &[key]].concat() };
        let rows = select(
            &outputs,
            trace.occurrences.iter().map(|occurrence| Item::Table(occurrence.table)),
            &self.recipe.conditions,
        );
        let (blame, (finisher, finisher_cannot_fail)) = (builder.blame.clone(), self.finisher());
        Delta {
            folder: Rc::new(Folder::new(recipe, Box::new(move |error, key| blame(error, key)))),
            widths: [self.outputs.len(), stored.len()],
            finisher,
            finisher_cannot_fail,
            key_places: self.keys.iter().map(|&key| place(stored, key).expect("every key is stored")).collect(),
            rows: builder.keyed(rows, place(&outputs, key).expect("the key is an output")),
            join: is_join.then(|| (builder.change_join(&sources, early, inputs), join_locks(trace, &builder.sources))),
            sources,
            blame: builder.blame.clone(),
        }
    }
}

/// Looks for a column of the first occurrence that all the others are joined to.
fn join_locks(trace: &Trace, sources: &[Source]) -> JoinLocks {
    let column = |edge: &Edge, side: usize| edge.sides()[side].as_column();
    let spanning = trace.edges.iter().filter(|edge| edge.to == 0).filter_map(|edge| column(edge, 1)).find_map(|root| {
        let continues = |edge: &Edge, ways: &[Option<&Edge>]| {
            column(edge, 0).is_some() && column(edge, 1) == ways[edge.to].map_or(Some(root), |way| column(way, 0))
        };
        trace.ways_to(0, continues)[1..].iter().copied().collect::<Option<Vec<_>>>()
    });
    JoinLocks::new(trace, sources, &(0..trace.occurrences.len()).collect::<Vec<_>>(), spanning.as_deref())
}
