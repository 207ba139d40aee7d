//! The constraints behind `UNIQUE`. Those that rules made are known by their names, which every dump keeps.

use crate::pg::constraint::free_name;
use crate::pg::prepared::{Parameter, Statements};
use crate::pg::value::Value;
use crate::pg::{Oid, catalog, spi};
use crate::syntax::quote_ident;

const SQL: Statements = Statements(include_str!("unique.sql"));
const SUFFIX: &str = "asql_key";

/// Each column that is unique on its own, and the constraint's name if rules made it.
fn keys(table: Oid) -> Vec<(i16, Option<String>)> {
    let key = |row: Vec<Value>| (row[0].int() as i16, row[1].present().map(Value::text));
    SQL.run("keys", &[table.typed(), SUFFIX.typed()]).into_iter().map(key).collect()
}

pub fn columns(table: Oid) -> Vec<i16> {
    keys(table).into_iter().map(|(column, _)| column).collect()
}

/// Does nothing if an index of the table's already serves.
pub fn ensure(table: Oid, column: i16) {
    if !columns(table).contains(&column) {
        let column = catalog::column_name(table, column);
        let (name, column) = (quote_ident(&free_name(table, &column, SUFFIX)), quote_ident(&column));
        spi::execute(&format!("ALTER TABLE {} ADD CONSTRAINT {name} UNIQUE ({column})", catalog::qualified(table)));
    }
}

/// The constraints that rules made, other than for these columns.
pub fn made_except(table: Oid, kept: &[i16]) -> Vec<String> {
    keys(table).into_iter().filter(|(column, _)| !kept.contains(column)).filter_map(|(_, name)| name).collect()
}
