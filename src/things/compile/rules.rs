//! The rules that a Thing's query must keep.

use super::clock::is_clock;
use super::reach::Reach;
use crate::pg::Oid;
use crate::pg::catalog;
use crate::pg::error::{Code, Error};
use crate::pg::expr::{Expr, Kind};
use crate::pg::query::{Clause, Query, Range};
use crate::pg::relation;
use crate::pg::routine::{Routine, Volatility, is_builtin};

/// What an error should point at.
#[derive(Clone, Copy)]
pub enum Culprit {
    Query,
    Node(Expr),
    /// The first of these that stands outside parentheses.
    Keywords(&'static [&'static str]),
    Relation(Oid),
    KeyClause,
    PartitionClause,
}

pub struct Refusal {
    pub error: Error,
    pub culprit: Culprit,
}

impl Refusal {
    #[track_caller]
    pub fn new(culprit: Culprit, message: impl AsRef<str>, hint: impl AsRef<str>) -> Self {
        Self { error: Error::new(Code::ERRCODE_INVALID_OBJECT_DEFINITION, message).with_hint(hint), culprit }
    }

    #[track_caller]
    pub fn unsupported(culprit: Culprit, message: impl AsRef<str>, hint: impl AsRef<str>) -> Self {
        Self { error: Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message).with_hint(hint), culprit }
    }
}

const FORBIDDEN: [(Clause, &str, &[&str], &str); 5] = [
    (
        Clause::SetOperation,
        "UNION, INTERSECT or EXCEPT",
        &["union", "intersect", "except"],
        "Make one thing of each side, or move it into a subquery in FROM.",
    ),
    (
        Clause::GroupingSets,
        "ROLLUP, CUBE or GROUPING SETS",
        &["rollup", "cube", "grouping", "group"],
        "Make a second thing that groups this one.",
    ),
    (Clause::Having, "HAVING", &["having"], "Filter when you read the thing: SELECT ... FROM thing WHERE ..."),
    (Clause::OrderBy, "ORDER BY", &["order"], "Sort when you read the thing: SELECT ... FROM thing ORDER BY ..."),
    (
        Clause::Limit,
        "LIMIT, OFFSET or FETCH",
        &["limit", "offset", "fetch"],
        "Limit when you read the thing: SELECT ... FROM thing LIMIT ...",
    ),
];

/// `key_clause` is what the statement said, while that is known.
pub fn check_clauses(query: Query, key_clause: Option<&str>) -> Result<(), Refusal> {
    if let Some((_, name, keywords, hint)) = FORBIDDEN.into_iter().find(|(clause, ..)| query.has(*clause)) {
        return Err(Refusal::unsupported(
            Culprit::Keywords(keywords),
            format!("a thing's query cannot have {name}"),
            hint,
        ));
    }
    let (columns, outputs, groups) = (query.columns(), query.outputs(), query.groups());
    let (Some(key), Some(first)) = (columns.first(), groups.first()) else {
        let hint = "Select the key first and add GROUP BY 1. A constant as the key gives a grand total.";
        return Err(Refusal::new(Culprit::Query, "a thing's query must have GROUP BY", hint));
    };
    key_clause.map_or(Ok(()), |key| check_key(query, key))?;
    if first.output != Some(0) && !first.expr.equals(outputs[0]) {
        let message = format!("the first GROUP BY column must be the key, \"{}\"", key.name);
        return Err(Refusal::new(Culprit::Keywords(&["group"]), message, "Write GROUP BY 1, then any other columns."));
    }
    for (at, (column, &output)) in columns.iter().zip(&outputs).enumerate() {
        if ["ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"].contains(&&*column.name) {
            return Err(Refusal::new(
                Culprit::Node(output),
                format!("the name \"{}\" is that of a system column", column.name),
                "Choose another name.",
            ));
        }
        if columns[..at].iter().any(|earlier| earlier.name == column.name) {
            let error = Error::new(
                Code::ERRCODE_DUPLICATE_COLUMN,
                format!("column \"{}\" is selected more than once", column.name),
            );
            return Err(Refusal {
                error: error.with_hint("Give each column its own name with AS."),
                culprit: Culprit::Node(output),
            });
        }
    }
    match outputs.into_iter().chain(groups.iter().map(|group| group.expr)).find(|expr| !expr.ty().is_storable()) {
        Some(expr) => Err(Refusal::unsupported(
            Culprit::Node(expr),
            format!("a thing cannot store a value of type {}", expr.ty().name()),
            "Select its fields one by one, or cast it to a named type.",
        )),
        None => Ok(()),
    }
}

/// `key` may also be the name of the table column that the first output shows.
fn check_key(query: Query, key: &str) -> Result<(), Refusal> {
    let Some(first) = query.columns().into_iter().next() else { return Ok(()) };
    if first.name == key || query.key_origin().is_some_and(|(table, column)| catalog::column_name(table, column) == key)
    {
        return Ok(());
    }
    let culprit = if query.columns().iter().any(|column| column.name == key) {
        Culprit::Node(query.outputs()[0])
    } else {
        Culprit::KeyClause
    };
    let hint = format!(
        "Select {} first, or write KEY {}.",
        catalog::shortest_identifier(key),
        catalog::shortest_identifier(&first.name)
    );
    Err(Refusal::new(culprit, format!("the first selected column must be the key, \"{key}\""), hint))
}

pub fn check_partitioning(query: Query, reach: &Reach, key: &str, column: &str) -> Result<(), Refusal> {
    let columns = query.columns();
    if column == key || column == columns[0].name {
        return Ok(());
    }
    if !columns.iter().any(|output| output.name == column)
        && !reach.sources.iter().any(|source| catalog::column_number(source.oid, column).is_some())
    {
        let error = Error::new(Code::ERRCODE_UNDEFINED_COLUMN, format!("column \"{column}\" does not exist"));
        return Err(Refusal {
            error: error.with_hint("PARTITION BY takes a column of a table that the query reads."),
            culprit: Culprit::PartitionClause,
        });
    }
    let groups = query.groups();
    match query
        .outputs()
        .into_iter()
        .find(|&output| !groups.iter().any(|group| group.expr.equals(output)) && !is_additive(output))
    {
        Some(value) => {
            let message =
                format!("with PARTITION BY {column}, every value must be a SUM or COUNT, optionally times a number");
            Err(Refusal::new(
                Culprit::Node(value),
                message,
                "Leave out PARTITION BY, or compute this value when you read the thing.",
            ))
        }
        None => Ok(()),
    }
}

/// A cell must follow from each row alone.
pub fn check_cells(query: Query) -> Result<(), Refusal> {
    for range in query.ranges() {
        match range {
            Range::Table(table) if table.is_read && table.kind == relation::Kind::View => {
                let message = format!("a set cannot be on \"{}\", which is a view", catalog::name(table.oid));
                return Err(Refusal::unsupported(
                    Culprit::Relation(table.oid),
                    message,
                    "Name a table, or use a thing.",
                ));
            }
            _ => {}
        }
    }
    if let Some(&key) = query.outputs().first().filter(|_| query.key_origin().is_none()) {
        return Err(Refusal::new(
            Culprit::Node(key),
            "the key of a set must be a column of its table",
            "Name one column after KEY.",
        ));
    }
    let mut refusal = None;
    let is_stable = |function| !is_builtin(function) && Routine::of(function).volatility == Volatility::Stable;
    query.node().walk(|node| {
        let (what, hint) = match node.kind() {
            Kind::Subquery { .. } => ("a subquery", "Use a thing, which can read several tables."),
            _ if is_clock(node) => ("the clock", "Use a thing, which follows the clock."),
            _ if node.functions().into_iter().any(is_stable) => {
                ("a function that is not immutable", "Declare it IMMUTABLE, or use a thing with READS.")
            }
            _ => return true,
        };
        refusal.get_or_insert_with(|| {
            Refusal::unsupported(Culprit::Node(node), format!("a cell cannot use {what}"), hint)
        });
        false
    });
    refusal.map_or(Ok(()), Err)
}

fn is_additive(value: Expr) -> bool {
    let is_number = |expr: Expr| matches!(expr.without_implicit_casts().kind(), Kind::Constant(_));
    match value.without_implicit_casts().kind() {
        Kind::Aggregate(aggregate) => {
            aggregate.plain
                && is_builtin(aggregate.function)
                && ["sum", "count"].contains(&&*Routine::of(aggregate.function).name)
        }
        Kind::Operator(times) if times.name() == "*" => {
            is_number(times.left) && is_additive(times.right) || is_number(times.right) && is_additive(times.left)
        }
        _ => false,
    }
}
