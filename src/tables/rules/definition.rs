//! Rules as their constraint holds them. The JSON has no name or OID in it: those are arguments beside it.

use crate::pg::constraint::CheckCall;
use crate::pg::{Oid, catalog};
use crate::rules::Rule;
use crate::syntax::{quote_ident, quote_literal};
use serde::{Deserialize, Serialize};

pub const CONSTRAINT_NAME: &str = "asql_rules";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stored {
    /// The rules of each column among the arguments.
    pub rules: Vec<Vec<Rule>>,
    /// For the functions of `WITH`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search_path: Option<String>,
}

impl Stored {
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// The function of each column, or `None` if the arguments do not go with these rules.
    pub fn functions_in(&self, call: &CheckCall) -> Option<Vec<Option<Oid>>> {
        let mut functions = call.functions.iter().copied();
        let function =
            |rules: &Vec<Rule>| if rules.contains(&Rule::With) { functions.next().map(Some) } else { Some(None) };
        let each: Vec<_> = self.rules.iter().map(function).collect::<Option<_>>()?;
        let has_path = call.functions.is_empty() || self.search_path.is_some();
        (each.len() == call.columns.len() && functions.next().is_none() && has_path).then_some(each)
    }
}

#[derive(Clone, PartialEq)]
pub struct Ruled {
    pub column: i16,
    pub rules: Vec<Rule>,
    pub function: Option<Oid>,
}

#[derive(Clone, PartialEq)]
pub struct Definition {
    pub columns: Vec<Ruled>,
    pub search_path: Option<String>,
}

impl Definition {
    pub fn of(call: &CheckCall) -> Option<Self> {
        let stored = Stored::parse(&call.rules)?;
        let parts = call.columns.iter().zip(stored.functions_in(call)?).zip(stored.rules);
        let columns = parts.map(|((&column, function), rules)| Ruled { column, rules, function }).collect();
        Some(Self { columns, search_path: stored.search_path })
    }

    pub fn call(&self) -> CheckCall {
        let functions: Vec<_> = self.columns.iter().filter_map(|ruled| ruled.function).collect();
        let stored = Stored {
            rules: self.columns.iter().map(|ruled| ruled.rules.clone()).collect(),
            search_path: self.search_path.clone().filter(|_| !functions.is_empty()),
        };
        let rules = serde_json::to_string(&stored).expect("rules are plain data");
        CheckCall { rules, columns: self.columns.iter().map(|ruled| ruled.column).collect(), functions }
    }

    /// The statement that adds the constraint.
    pub fn sql(&self, table: Oid, name: &str) -> String {
        let call = self.call();
        let columns = call.columns.iter().map(|&column| quote_ident(&catalog::column_name(table, column)));
        let functions = call.functions.iter().map(|oid| format!("'{}'::pg_catalog.regprocedure", oid.to_u32()));
        format!(
            "ALTER TABLE {} ADD CONSTRAINT {} CHECK (asql.check_rules(tableoid, {}, {}))",
            catalog::qualified(table),
            quote_ident(name),
            quote_literal(&call.rules),
            Vec::from_iter(columns.chain(functions)).join(", ")
        )
    }
}
