//! `SHOW THING`.

use super::open_for_caller;
use super::reader::Reader;
use crate::pg::Oid;
use crate::pg::catalog::regclass;
use crate::pg::error::{Code, Error};
use crate::pg::fdw::{Order, Probe, Table};
use crate::pg::function::{Call, NOTHING};
use crate::pg::lock::Mode;
use crate::pg::relation::Relation;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Column, Type, Value};
use crate::syntax::{Fragment, Spliced};
use crate::things::compile::{Meta, Thing};

const HISTORY: [(&str, Type, Meta); 3] = [
    ("_version", Type::INT8, Meta::Version),
    ("_changed_at", Type::TIMESTAMPTZ, Meta::ChangedAt),
    ("_cause", Type::TEXT, Meta::Cause),
];

/// With the names that the Thing's own relation has for them now.
pub fn visible_columns(relation: Oid) -> Vec<Column> {
    Relation::open(relation, Mode::AccessShare).columns().into_iter().map(|(_, column)| column).collect()
}

/// The select list and the column definitions for a function's rows, aliased `asql_row`. The
/// definitions are numbered, since a query's column may be named like one that asql adds.
pub fn select_and_define(columns: &[Column]) -> (String, String) {
    let numbered = || (1..).zip(columns);
    let list = numbered()
        .map(|(number, column)| format!("asql_row.c{number} AS {}", crate::syntax::quote_ident(&column.name)));
    let definitions = numbered().map(|(number, column)| Column::new(format!("c{number}"), column.ty).sql());
    (list.collect::<Vec<_>>().join(", "), format!("asql_row({})", definitions.collect::<Vec<_>>().join(", ")))
}

pub fn show_sql(relation: Oid, offset: usize, keys: Option<&[Fragment]>) -> Spliced {
    let mut columns = visible_columns(relation);
    columns.extend(HISTORY.map(|(name, ty, _)| Column::new(name, ty)));
    let (key, thing) = (columns[0].ty, regclass(relation));
    let (list, definitions) = select_and_define(&columns);
    let order = if crate::pg::equality::Equality::of(key).is_sortable() { " ORDER BY 1" } else { "" };
    let mut sql = Spliced::default();
    let Some(keys) = keys else {
        sql.add(&format!("SELECT {list} FROM asql.thing_rows({thing}) AS {definitions}{order}"), offset);
        return sql;
    };
    sql.add(&format!("SELECT {list} FROM (SELECT DISTINCT asql_given.column1 FROM (VALUES "), offset);
    let cast = format!(") AS {}){})", key.name(), key.collate_clause());
    for (at, given) in keys.iter().enumerate() {
        sql.add(if at == 0 { "(CAST((" } else { ", (CAST((" }, given.offset).add_copy(given).add(&cast, given.offset);
    }
    sql.add(
        &format!(") asql_given) asql_key, asql.thing_rows({thing}, asql_key.column1) AS {definitions}{order}"),
        offset,
    );
    sql
}

fn check_key_type(call: &Call, thing: &Thing) {
    if call.arg_equalities()[1].base() != thing.shape.key().base() {
        Error::new(Code::ERRCODE_DATATYPE_MISMATCH, format!("the key must have type {}", thing.shape.key().ty.name()))
            .raise();
    }
}

/// `asql.thing_rows(thing [, key])`.
pub fn show(call: &Call) -> Value {
    let thing = open_for_caller(call.arg(0).oid());
    let (shape, key) = (&thing.shape, call.args().nth(1));
    key.iter().for_each(|_| check_key_type(call, &thing));
    let rows = call.rows(&[&shape.types[..shape.visible], &HISTORY.map(|(_, ty, _)| ty)].concat());
    let (mut reader, mut shown) = (Reader::new(thing.clone(), Snapshot::active()), Vec::new());
    reader.start(key.map_or(Probe::Range(Vec::new()), |key| Probe::Keys(vec![key])), Order::Any);
    while let Some(row) = reader.next() {
        shown.clear();
        shown.extend(
            row[..shape.visible]
                .iter()
                .copied()
                .chain(HISTORY.map(|(.., meta)| row.get(shape.place(meta)).copied().into())),
        );
        rows.push(&shown);
    }
    NOTHING
}
