//! A migration's definition, read back from its view.

use super::upgrade::Changes;
use crate::pg::constraint::function_name;
use crate::pg::expr::{Expr, Kind};
use crate::pg::function::{Call, NOTHING};
use crate::pg::lock::Mode;
use crate::pg::query::Range;
use crate::pg::relation::{self, Relation};
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, catalog, routine};
use crate::syntax::quote_literal;

const MAX_IDENTIFIER_BYTES: usize = 63;

pub struct Migration {
    pub table: Oid,
    column: i16,
    function: Option<Oid>,
    changes: Changes,
}

impl Migration {
    /// `None` if someone has replaced the view with another query.
    pub fn of(view: Oid) -> Option<Self> {
        let view = Relation::try_open(view, Mode::AccessShare).filter(|view| view.kind() == relation::Kind::View)?;
        let (query, migrate) = (view.view_query(), routine::own("migrate")?);
        let arguments = |output: Expr| match output.kind() {
            Kind::Call { function, args } if function == migrate => Some(args),
            _ => None,
        };
        let [document, renames, defaults] = query.outputs().into_iter().find_map(arguments)?[..] else { return None };
        let (Kind::Constant(renames), Kind::Constant(defaults)) = (renames.kind(), defaults.kind()) else {
            return None;
        };
        let (column, _) = *document.columns().first().filter(|(column, _)| column.levels_up == 0)?;
        let Range::Table(table) = query.ranges().into_iter().nth(column.relation)? else { return None };
        let mut function = None;
        document.walk(|node| {
            if let Kind::Call { function: called, .. } = node.kind() {
                function.get_or_insert(called);
            }
            function.is_none()
        });
        Some(Self { table: table.oid, column: column.column, function, changes: Changes::of(renames, defaults)? })
    }

    fn clauses(&self) -> String {
        let key = |key: String| match key.len() {
            1..=MAX_IDENTIFIER_BYTES => catalog::shortest_identifier(&key),
            _ => quote_literal(&key),
        };
        let renames =
            self.changes.renames.iter().map(|[new, old]| format!("{} WAS {}", key(new.text()), key(old.text())));
        let defaults = self.changes.defaults.entries.iter();
        let defaults = defaults.map(|entry| format!("{} DEFAULT {}", key(entry.key()), quote_literal(&entry.json())));
        let changes = Vec::from_iter(renames.chain(defaults)).join(", ");
        let changes = if changes.is_empty() { changes } else { format!(" ({changes})") };
        changes + &self.function.map(|function| format!(" WITH {}", function_name(function))).unwrap_or_default()
    }
}

/// `asql.migration_status`. It tells nothing that `pg_views` does not tell everyone.
pub fn status(call: &Call) -> Value {
    let (view, rows) = (call.arg(0).oid(), call.rows(&[Type::TEXT; 3]));
    if let Some(migration) = Migration::of(view) {
        let (name, table) = (catalog::shortest_name(view), catalog::shortest_name(migration.table));
        let column = catalog::column_name(migration.table, migration.column);
        let (quoted, clauses) = (catalog::shortest_identifier(&column), migration.clauses());
        let definition = format!("CREATE MIGRATION {name} ON {table} ({quoted}){clauses}");
        rows.push(&[&table, &column, &definition].map(|text| text.as_str().into()));
    }
    NOTHING
}
