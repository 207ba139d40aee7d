//! Rules as text, with the names that things have now.

use super::definition::{Definition, Ruled};
use super::unique;
use crate::pg::catalog;
use crate::pg::constraint::{StoredCheck, function_name};
use crate::pg::function::{Call, NOTHING};
use crate::pg::lock::Mode;
use crate::pg::relation::Relation;
use crate::pg::value::{Type, Value};
use crate::rules::Rule;
use crate::syntax::quote_literal;

fn written(rule: &Rule, ruled: &Ruled) -> String {
    let argument = match rule {
        Rule::OneOf(text) | Rule::Pattern(text) => Some(quote_literal(text)),
        Rule::Len(count) | Rule::MinLen(count) | Rule::MaxLen(count) => Some(count.to_string()),
        Rule::Min(number) | Rule::Max(number) => Some(number.clone()),
        Rule::With => ruled.function.map(function_name),
        Rule::Required | Rule::Email | Rule::Url | Rule::Unique => None,
    };
    argument.map_or_else(|| rule.keyword().into(), |argument| format!("{} {argument}", rule.keyword()))
}

/// `asql.rules_status`. It tells nothing that `pg_constraint` does not tell everyone.
pub fn status(call: &Call) -> Value {
    let (table, rows) = (call.arg(0).oid(), call.rows(&[Type::TEXT; 2]));
    let Some(_locked) = Relation::try_open(table, Mode::AccessShare) else { return NOTHING };
    let unique_columns = unique::columns(table);
    let of_column = |ruled: &Ruled| {
        // Someone may have dropped the index.
        let holds = |rule: &&Rule| **rule != Rule::Unique || unique_columns.contains(&ruled.column);
        let rules: Vec<_> = ruled.rules.iter().filter(holds).map(|rule| written(rule, ruled)).collect();
        let name = catalog::shortest_identifier(&catalog::column_name(table, ruled.column));
        (!rules.is_empty()).then(|| format!("{name} {}", rules.join(" ")))
    };
    let own = StoredCheck::on(table).into_iter().filter(|check| !check.is_inherited);
    for definition in own.filter_map(|check| Definition::of(&check.call)) {
        let rules = Vec::from_iter(definition.columns.iter().filter_map(of_column)).join(", ");
        let statement = format!("CREATE RULES ON {} ({rules})", catalog::shortest_name(table));
        rows.push(&[rules.as_str().into(), (!rules.is_empty()).then_some(statement.as_str()).into()]);
    }
    NOTHING
}
