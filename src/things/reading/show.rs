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
use crate::things::compile::{STAMP, Shape, Thing};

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

/// As a value of the key's type.
pub(super) fn add_key<'a>(sql: &'a mut Spliced, given: &Fragment, key: Type) -> &'a mut Spliced {
    let cast = format!(") AS {}){}", key.name(), key.collate_clause());
    sql.add("CAST((", given.offset).add_copy(given).add(&cast, given.offset)
}

pub fn show_sql(relation: Oid, offset: usize, keys: Option<&[Fragment]>, as_of: Option<&Fragment>) -> Spliced {
    let mut columns = visible_columns(relation);
    columns.extend(STAMP.map(|(name, ty)| Column::new(name, ty)));
    let (key, (list, definitions)) = (columns[0].ty, select_and_define(&columns));
    let mut sql = Spliced::default();
    sql.add(&format!("SELECT {list} FROM "), offset);
    if let Some(keys) = keys {
        sql.add("(SELECT DISTINCT asql_given.column1 FROM (VALUES ", offset);
        for (at, given) in keys.iter().enumerate() {
            add_key(sql.add(if at == 0 { "(" } else { ", (" }, given.offset), given, key).add(")", given.offset);
        }
        sql.add(") asql_given) asql_key, ", offset);
    }
    sql.add(&format!("asql.thing_rows{}({}", as_of.map_or("", |_| "_as_of"), regclass(relation)), offset);
    if let Some(time) = as_of {
        sql.add(", CAST((", time.offset).add_copy(time).add(") AS pg_catalog.timestamptz)", time.offset);
    }
    let order = if crate::pg::equality::Equality::of(key).is_sortable() { " ORDER BY 1" } else { "" };
    sql.add(&format!("{}) AS {definitions}{order}", keys.map_or("", |_| ", asql_key.column1")), offset);
    sql
}

/// The argument at this place, if there is one.
pub(super) fn given_key(call: &Call, at: usize, thing: &Thing) -> Option<Value> {
    let (given, key) = (call.args().nth(at)?, thing.shape.key());
    if call.arg_equalities()[at].base() != key.base() {
        Error::new(Code::ERRCODE_DATATYPE_MISMATCH, format!("the key must have type {}", key.ty.name())).raise();
    }
    Some(given)
}

pub(super) fn shown_types(shape: &Shape) -> Vec<Type> {
    [&shape.types[..shape.visible], &STAMP.map(|(_, ty)| ty)].concat()
}

/// `asql.thing_rows(thing [, key])`.
pub fn show(call: &Call) -> Value {
    let thing = open_for_caller(call.arg(0).oid());
    let (shape, key) = (&thing.shape, given_key(call, 1, &thing));
    let (rows, stamp) = (call.rows(&shown_types(shape)), shape.types.len()..shape.types.len() + STAMP.len());
    let (mut reader, mut shown) = (Reader::new(thing.clone(), Snapshot::active()), Vec::new());
    reader.start(key.map_or(Probe::Range(Vec::new()), |key| Probe::Keys(vec![key])), Order::Any);
    while let Some(row) = reader.next() {
        shown.clear();
        shown.extend((0..shape.visible).chain(stamp.clone()).map(|place| Value::from(row.get(place).copied())));
        reader.striped_stamp(&shown).into_iter().for_each(|stamp| shown[shape.visible..].copy_from_slice(&stamp));
        rows.push(&shown);
    }
    NOTHING
}
