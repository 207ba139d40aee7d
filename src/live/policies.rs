//! Whether row security would let the caller read a row that is no longer in its table.

use super::cursor::HINT;
use super::query::Query;
use crate::feed::SQL;
use crate::pg::error::{Code, Error, amend};
use crate::pg::prepared::Parameter;
use crate::pg::relation::Relation;
use crate::pg::role;
use crate::pg::value::{Column, Type, take_row};
use crate::syntax::quote_ident;

pub struct Policies<'a> {
    /// Gives a row if they pass the row in its parameters.
    query: Query<'a>,
    types: &'a [Type],
}

impl<'a> Policies<'a> {
    /// `types` are those of the relation's columns.
    pub fn new(relation: &Relation, types: &'a [Type]) -> Self {
        let condition = SQL.run_naming("policies", &[relation.oid().typed(), role::current().typed()])[0][0].text();
        let column = |(number, (_, column)): (usize, (i16, Column))| {
            format!("${number}{} AS {}", column.ty.collate_clause(), quote_ident(&column.name))
        };
        let list: Vec<_> = (1..).zip(relation.columns()).map(column).collect();
        let (list, name) = (list.join(", "), quote_ident(&relation.name()));
        let sql = format!("SELECT FROM (SELECT {list}) {name} WHERE {condition}");
        let explain = |error: Error| {
            if !error.is(Code::ERRCODE_UNDEFINED_COLUMN) {
                return error;
            }
            let message =
                format!("a policy of {name} reads a system column, which the log does not keep; start from NULL");
            Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message).with_hint(HINT)
        };
        // A policy may name what lies in a schema that its readers cannot use.
        Self { query: amend(|| Query::new(&sql, relation.owner(), types, None), explain), types }
    }

    pub fn pass(&self, row_image: &[u8]) -> bool {
        let mut passes = false;
        self.query.run(take_row(row_image, self.types), |_| passes = true);
        passes
    }
}
