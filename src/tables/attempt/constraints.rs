//! What the catalog says about a table's constraints.

use crate::pg::Oid;
use crate::pg::prepared::{Parameter, Statements};
use crate::pg::value::Value;

const SQL: Statements = Statements(include_str!("constraints.sql"));

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Check,
    Unique,
    Exclusion,
    Reference,
    /// Any other index, which can still refuse a value that is too long.
    Index,
}

pub struct Constraint {
    pub kind: Kind,
    pub name: String,
    pub blamed: Vec<i16>,
    /// The columns that `test` reads.
    pub needed: Vec<i16>,
    /// A query over `asql_new` and `asql_old` that says whether it is broken.
    pub test: Option<String>,
    /// A foreign key's table and columns.
    pub referenced: Option<(Oid, Vec<i16>)>,
}

fn numbers(array: Value) -> Vec<i16> {
    array.elements().into_iter().map(|number| number.int() as i16).collect()
}

pub fn of(table: Oid) -> Vec<Constraint> {
    let constraint = |row: Vec<Value>| Constraint {
        kind: match row[0].text().as_str() {
            "check" => Kind::Check,
            "unique" => Kind::Unique,
            "exclusion" => Kind::Exclusion,
            "reference" => Kind::Reference,
            _ => Kind::Index,
        },
        name: row[1].text(),
        blamed: numbers(row[2]),
        needed: numbers(row[3]),
        test: row[4].present().map(Value::text),
        referenced: row[5].present().map(|table| (table.oid(), numbers(row[6]))),
    };
    SQL.run_naming("constraints", &[table.typed()]).into_iter().map(constraint).collect()
}

/// Its column and its equality operator, if it has one column.
pub fn primary_key(table: Oid) -> Option<(i16, String)> {
    SQL.run_naming("primary_key", &[table.typed()]).pop().map(|row| (row[0].int() as i16, row[1].text()))
}

pub fn partition_key(table: Oid) -> Vec<i16> {
    SQL.one("partition_key", &[table.typed()]).map(numbers).unwrap_or_default()
}

/// Whether it is `whole`, or a partition of it at any level.
pub fn is_within(table: Oid, whole: Oid) -> bool {
    SQL.one("is_within", &[table.typed(), whole.typed()]).is_some_and(Value::is_true)
}

/// Whether a trigger or a rewrite rule may change a row before constraints see it.
pub fn rewrites_rows(table: Oid, inserting: bool) -> bool {
    let event: i64 = if inserting { 1 << 2 } else { 1 << 4 };
    SQL.one("rewrites_rows", &[table.typed(), event.typed()]).is_some_and(Value::is_true)
}
