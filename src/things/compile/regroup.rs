//! Compiles the regroup strategy: from a changed row, along equalities, to the keys that it can change.
//!
//! The lookups read the tables as they now are. That is enough: of an old combination's changed rows,
//! the one nearest the key is among the changes, and the rest of its way is still there.

use super::change_join::ChangeJoin;
use super::join_locks::JoinLocks;
use super::thing::{Builder, Source};
use super::trace::{Edge, Trace, sole_occurrence};
use crate::pg::equality::Equality;
use crate::pg::eval::Evaluator;
use crate::pg::expr::Expr;
use crate::pg::value::Value;

pub struct Lookup {
    pub source: usize,
    /// Its first table is the source, and its output the key.
    pub join: ChangeJoin,
    /// It evaluates expressions on rows that the query might never reach.
    pub may_fail: bool,
}

pub struct UnmatchedKey {
    pub key: Evaluator,
    pub nulls: Vec<Value>,
    pub may_fail: bool,
}

#[derive(Default)]
pub struct Regroup {
    pub lookups: Vec<Lookup>,
    /// The key of rows in which an outer join found no match, if the key comes from its optional side.
    pub unmatched_key: Option<UnmatchedKey>,
    pub locks: JoinLocks,
}

impl Regroup {
    /// Marks the sources from which nothing leads to a key.
    pub fn compile(builder: &mut Builder, trace: &Trace, key: Expr) -> Self {
        let equality = Equality::of(key.ty());
        let Some((key, root)) =
            trace.resolve(key).filter(|_| trace.complete).and_then(|key| Some((key, sole_occurrence(key)?)))
        else {
            builder.sources.iter_mut().for_each(|source| source.whole = true);
            return Self::default();
        };
        let source_of = |builder: &Builder, occurrence: usize| {
            Source::index_of(&builder.sources, trace.occurrences[occurrence].table)
        };
        let ways = trace.ways_to(root, |edge, _| edge.needs_key_in.as_ref().is_none_or(|span| span.contains(&root)));
        let (mut lookups, mut hops, mut members) = (Vec::new(), Vec::new(), Vec::new());
        for occurrence in 0..ways.len() {
            let source = source_of(builder, occurrence);
            if occurrence != root && ways[occurrence].is_none() {
                builder.sources[source].whole = true;
                continue;
            }
            let mut way: Vec<&Edge> = std::iter::successors(ways[occurrence], |edge| ways[edge.to]).collect();
            let key = shorten(&mut way, key, &equality);
            let stops: Vec<usize> = [occurrence].into_iter().chain(way.iter().map(|edge| edge.to)).collect();
            let renumber = |expr: Expr| {
                expr.map_columns(|column, ty| {
                    Expr::column(
                        stops.iter().position(|&stop| stop == column.relation).expect("it is on the way"),
                        column.column,
                        ty,
                    )
                })
            };
            let filters = stops.iter().flat_map(|&stop| trace.occurrences[stop].filters.iter().copied());
            let conditions: Vec<Expr> =
                way.iter().map(|edge| Expr::compare(edge.test)).chain(filters).map(renumber).collect();
            let may_fail = !conditions.iter().chain([&key]).all(|expr| expr.is_leakproof());
            let sources: Vec<usize> = stops.iter().map(|&stop| source_of(builder, stop)).collect();
            lookups.push(Lookup {
                source,
                join: builder.change_join(&sources, conditions, vec![renumber(key)]),
                may_fail,
            });
            members.extend(stops.iter().filter(|_| !way.is_empty()));
            hops.extend(way);
        }
        members.sort_unstable();
        members.dedup();
        let unmatched_key = trace.occurrences[root].optional.then(|| {
            // The NULL is an input, so that nothing is evaluated while compiling.
            let columns = key.columns();
            let types: Vec<_> = columns.iter().map(|&(_, ty)| ty).collect();
            let over_nulls = key.map_columns(|column, ty| {
                Expr::column(0, columns.iter().position(|(other, _)| *other == column).unwrap_or(0) as i16 + 1, ty)
            });
            UnmatchedKey {
                key: Evaluator::new(&types, &[over_nulls]),
                nulls: vec![Value::NULL; types.len()],
                may_fail: key.as_column().is_none(),
            }
        });
        Self { lookups, unmatched_key, locks: JoinLocks::new(trace, &builder.sources, &members, Some(&hops)) }
    }
}

/// Drops the last steps of a way for as long as they join on the key itself.
fn shorten(way: &mut Vec<&Edge>, mut key: Expr, equality: &Equality) -> Expr {
    while let Some(last) = way.last() {
        let [near, far] = last.sides().map(Expr::without_relabel);
        let groups_alike = last.test.oid == equality.operator() && last.test.collation == equality.ty.collation;
        if !groups_alike || !far.equals(key.without_relabel()) || Equality::of(near.ty()).base() != equality.base() {
            break;
        }
        key = near;
        way.pop();
    }
    key
}
