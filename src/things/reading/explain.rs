//! `EXPLAIN THING`.

use super::open_for_caller;
use crate::pg::catalog::regclass;
use crate::pg::function::{Call, NOTHING};
use crate::pg::lock::Mode;
use crate::pg::relation::{Kind, Relation};
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, catalog};
use crate::things::compile::{Engine, Feed, Source, Thing};

pub fn explain_sql(relation: Oid) -> String {
    format!("SELECT * FROM asql.thing_costs({})", regclass(relation))
}

/// `asql.thing_costs(thing)`.
pub fn explain(call: &Call) -> Value {
    let (thing, rows) = (open_for_caller(call.arg(0).oid()), call.rows(&[Type::TEXT; 4]));
    for source in &thing.sources {
        let (name, missing) = (catalog::shortest_name(source.oid), missing_indexes(&thing, source));
        rows.push(&[
            name.as_str().into(),
            thing.strategy_of(source).into(),
            cost(&thing, source).as_str().into(),
            missing.as_deref().into(),
        ]);
    }
    NOTHING
}

fn cost(thing: &Thing, source: &Source) -> String {
    match &thing.engine {
        _ if source.whole => "the whole query runs again, because no equality leads from this table to the key".into(),
        Engine::Regroup(_) => "the groups that the row belongs to are computed again from their rows".into(),
        Engine::Delta(delta) => {
            let rows = if delta.join.is_some() { "the row and its join partners are" } else { "the row is" };
            let extremes = delta.folder.has_extremes();
            format!(
                "{rows} added to or taken from the group{}",
                if extremes { ", which is read again if it loses its minimum or maximum" } else { "" }
            )
        }
    }
}

fn missing_indexes(thing: &Thing, source: &Source) -> Option<String> {
    if matches!(source.feed, Feed::Thing(_)) || thing.sources.iter().all(|source| source.whole) {
        return None;
    }
    let is_indexed = |name: &str| {
        let tables = source
            .tree
            .iter()
            .map(|&oid| Relation::open(oid, Mode::AccessShare))
            .filter(|table| table.kind() == Kind::Table);
        tables.into_iter().all(|table| {
            table.indexes().iter().any(|index| {
                index.complete && index.columns.first().copied() == catalog::column_number(table.oid(), name)
            })
        })
    };
    let looked_up = source.columns.iter().filter(|&&column| thing.lookups.contains(&(source.oid, column)));
    let missing = looked_up.map(|&column| catalog::column_name(source.oid, column)).filter(|name| !is_indexed(name));
    let statements: Vec<_> = missing
        .map(|name| {
            format!("CREATE INDEX ON {} ({})", catalog::shortest_name(source.oid), catalog::shortest_identifier(&name))
        })
        .collect();
    (!statements.is_empty()).then(|| statements.join("; "))
}
