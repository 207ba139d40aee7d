//! The columns of `asql.cells`.

use super::definition::Definition;
use crate::catalog::Options;
use crate::pg::function::{Call, NOTHING};
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, builtin, catalog, process};
use crate::resident::{Phase, Set, Wait};
use crate::things::{can_reside, each_row, staleness, visible_columns, visible_view};

/// `Ok` when reads come from memory; else the state to show.
fn standing(view: Oid) -> Result<(), String> {
    let stale = |reason: &str| Err(format!("stale: {reason}"));
    if let Some(reason) = staleness(view) {
        return stale(&reason);
    }
    if !can_reside(view) {
        return stale("its key or a cell is of a kind that is not kept in memory");
    }
    if process::is_standby() {
        return stale("a standby keeps no set in memory");
    }
    match Set::want(view).and_then(Set::status) {
        None => stale("the server holds as many sets as it can"),
        Some((Phase::Loaded, ..)) => Ok(()),
        Some((Phase::Loading, Wait::Prepared, _) | (_, Wait::Loader | Wait::Lock, _)) => Err("loading".into()),
        Some((_, Wait::Prepared, _)) => stale("a prepared transaction has changed its table"),
        Some((_, Wait::Memory, _)) => stale("asql.cells_memory is spent"),
        Some((_, Wait::Crowded, _)) => stale("it has too many large entries to keep in memory"),
        Some((_, Wait::Failure, _)) => stale("loading it failed; see the server's log"),
    }
}

/// `asql.cells_status(set)`: no row for a caller without rights on it.
pub fn status(call: &Call) -> Value {
    let (rows, set) =
        (call.rows(&[Type::TEXT, Type::TEXT, Type::TEXT, Type::INT8, Type::INT8, Type::TEXT]), call.arg(0).oid());
    let Some(view) = visible_view(set) else { return NOTHING };
    let (state, definition) = (standing(view).map_or_else(|state| state, |()| "active".into()), Definition::of(view));
    let edges = Options::of(view).map(|options| options.edges).unwrap_or_default();
    rows.push(&[
        definition.as_ref().map(|definition| catalog::shortest_name(definition.table)).as_deref().into(),
        definition.as_ref().map(|definition| definition.key.as_str()).into(),
        state.as_str().into(),
        Set::find(view).and_then(Set::status).map_or(0, |(.., bytes)| bytes as i64).into(),
        (edges.len() as i64).into(),
        definition.and_then(|definition| definition.statement(set, &edges)).as_deref().into(),
    ]);
    NOTHING
}

/// `asql.cells_tally(set)`: `{"keys": 3, "bits_on": {"ready": 1}}`, or NULL where counting would run the query.
pub fn tally(call: &Call) -> Value {
    let set = call.arg(0).oid();
    let Some((view, definition)) =
        visible_view(set).filter(|&view| standing(view).is_ok()).and_then(|view| Some((view, Definition::of(view)?)))
    else {
        return Value::NULL;
    };
    let (mut keys, mut bits) = (0_u64, definition.bits().into_iter().map(|at| (at, 0_u64)).collect::<Vec<_>>());
    each_row(view, |row| {
        keys += 1;
        bits.iter_mut().for_each(|(at, on)| *on += u64::from(row[*at].is_true()));
    });
    let columns = visible_columns(set);
    let bits_on: serde_json::Map<_, _> =
        bits.into_iter().map(|(at, on)| (columns[at].name.clone(), on.into())).collect();
    builtin::jsonb(&serde_json::json!({ "keys": keys, "bits_on": bits_on }).to_string())
}
