//! The conditions of `WHEN`. They become more outputs of the query, so that they are checked, computed and
//! stored like any value, and an edge is a stored value that turns true.

use super::rules::{Culprit, Refusal};
use crate::pg::expr::{Expr, Kind};
use crate::pg::query::Query;
use crate::pg::value::Type;

/// `conditions` selects them from the view of `query`. Gives a copy of `query`.
pub fn with_conditions(query: Query, conditions: Query) -> Result<Query, Refusal> {
    let (query, outputs) = (query.copy(), query.outputs());
    let output = |node: Expr| {
        let Kind::Column(column) = node.kind() else { return None };
        outputs.get(usize::try_from(column.column - 1).ok()?).filter(|output| output.ty().oid == node.ty().oid)
    };
    let mut refusal = None;
    for condition in conditions.outputs() {
        condition.walk(|node| {
            let what = match node.kind() {
                Kind::Aggregate(_) | Kind::AcrossRows => "an aggregate or a window function",
                Kind::Subquery { .. } => "a subquery",
                Kind::Column(_) if output(node).is_none() => "the whole row",
                _ if node.is(condition) && (node.returns_set() || node.ty() != Type::BOOL) => "a set of values",
                _ => return true,
            };
            let hint = "Select the value in the query, and name that column in the condition.";
            let message = format!("a condition cannot use {what}");
            refusal.get_or_insert(Refusal::unsupported(Culprit::Node(node), message, hint));
            false
        });
    }
    if let Some(refusal) = refusal {
        return Err(refusal);
    }
    let over_sources = |condition: Expr| condition.map(|node| output(node).map(|output| output.copy()));
    query.add_outputs(&conditions.outputs().into_iter().map(over_sources).collect::<Vec<_>>());
    Ok(query)
}
