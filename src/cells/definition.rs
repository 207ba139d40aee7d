//! A set's cells, read back from its view, so that they follow renames.

use crate::catalog::Edge;
use crate::pg::Oid;
use crate::pg::catalog::{self, shortest_identifier};
use crate::pg::expr::{Expr, Kind};
use crate::pg::lock::Mode;
use crate::pg::query::Query;
use crate::pg::relation::Relation;
use crate::pg::routine::Routine;

pub struct Definition {
    query: Query,
    pub table: Oid,
    pub key: String,
}

impl Definition {
    /// `None` for a view that is not a set's.
    pub fn of(view: Oid) -> Option<Self> {
        let query = Relation::open(view, Mode::AccessShare).view_query();
        let (table, column) = query.key_origin()?;
        Some(Self { query, table, key: catalog::column_name(table, column) })
    }

    /// The places of the bits among the columns.
    pub fn bits(&self) -> Vec<usize> {
        let is_bit = |cell: &Expr| matches!(cell.kind(), Kind::Aggregate(aggregate) if Routine::of(aggregate.function).name.starts_with("bool_"));
        self.query.outputs().iter().enumerate().filter(|(_, cell)| is_bit(cell)).map(|(at, _)| at).collect()
    }

    fn cell(&self, cell: Expr) -> Option<String> {
        let Kind::Aggregate(aggregate) = cell.kind() else { return None };
        let (function, argument) = (Routine::of(aggregate.function).name, aggregate.args.first());
        let sql = |expr: Expr| expr.sql_over(self.table);
        let text = match (&*function, argument.and_then(|argument| argument.as_truth_test())) {
            ("bool_and", Some((condition, true))) => format!("BIT ALL {}", sql(condition)),
            ("bool_and", Some((condition, false))) => format!("BIT NONE {}", sql(condition)),
            ("bool_or", Some((condition, _))) => format!("BIT ANY {}", sql(condition)),
            _ => {
                function.to_uppercase() + &argument.map_or_else(String::new, |&argument| format!("({})", sql(argument)))
            }
        };
        Some(aggregate.filter.map_or_else(|| text.clone(), |filter| format!("{text} WHEN {}", sql(filter))))
    }

    /// The statement that makes the set again.
    pub fn statement(&self, set: Oid, edges: &[Edge]) -> Option<String> {
        let columns = crate::things::visible_columns(set);
        let clause = |edge: &Edge| {
            Some(format!(
                "\nON {} {} {}",
                if edge.rise { "RISE" } else { "FALL" },
                shortest_identifier(&columns.get(edge.column)?.name),
                edge.text
            ))
        };
        let clauses: String = edges.iter().map(clause).collect::<Option<_>>()?;
        let cells = columns.iter().zip(self.query.outputs()).skip(1);
        let cells = cells
            .map(|(column, cell)| Some(format!("  {} {}", shortest_identifier(&column.name), self.cell(cell)?)))
            .collect::<Option<Vec<_>>>()?;
        let (set, table) = (catalog::shortest_name(set), catalog::shortest_name(self.table));
        Some(format!(
            "CREATE CELLS {set} ON {table} KEY {} (\n{}\n){clauses}",
            shortest_identifier(&self.key),
            cells.join(",\n")
        ))
    }
}
