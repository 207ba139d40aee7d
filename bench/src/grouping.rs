//! What a summary is grouped by, and the SQL that follows from it.

use crate::sql;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grouping {
    /// Ten lines to a key.
    Order,
    /// Every line on one key.
    Warehouse,
    /// Reached through a join to `orders`.
    Salesman,
}

impl Grouping {
    /// Fills in a template's `{placeholders}`.
    pub fn render(self, template: &str) -> String {
        let (key, line_column, join) = match self {
            Grouping::Order => ("orderno", "orderno", ""),
            Grouping::Warehouse => ("wh", "wh", ""),
            Grouping::Salesman => ("salesman", "orderno", "JOIN orders USING (orderno)"),
        };
        let key_of = |row| match self {
            Grouping::Salesman => {
                format!("(SELECT o.salesman FROM orders AS o WHERE o.orderno = {row}.orderno)")
            }
            _ => format!("{row}.{key}"),
        };
        template
            .replace("{query}", sql!("query").trim_end())
            .replace("{key}", key)
            .replace("{line_column}", line_column)
            .replace("{join}", join)
            .replace("{old_key}", &key_of("OLD"))
            .replace("{new_key}", &key_of("NEW"))
    }
}
