//! Building a SELECT from analysed expressions.

use super::expr::Expr;
use super::lock::Mode;
use super::ports::make_node;
use super::query::Query;
use super::relation::{Kind, Relation};
use super::text::to_server;
use super::value::Type;
use super::{list, slot, versions};
use pgrx::pg_sys::{self, NodeTag, Oid};
use std::ptr::null_mut;

pub enum Item<'a> {
    Table(Oid),
    Subquery(Query),
    /// Rows handed over at each run: the `input`-th of the run's inputs.
    Rows {
        input: usize,
        types: &'a [Type],
        estimate: f64,
    },
}

fn input_name(input: usize) -> *mut std::ffi::c_char {
    to_server(&format!("changes{input}"))
}

pub(super) unsafe fn register(
    environment: *mut pg_sys::QueryEnvironment,
    input: usize,
    desc: pg_sys::TupleDesc,
) -> *mut pg_sys::EphemeralNamedRelationData {
    // SAFETY: the caller passes a live environment and descriptor; zeroes mean "a named tuplestore".
    unsafe {
        let rows = pg_sys::palloc0(size_of::<pg_sys::EphemeralNamedRelationData>())
            .cast::<pg_sys::EphemeralNamedRelationData>();
        ((*rows).md.name, (*rows).md.tupdesc) = (input_name(input), desc);
        pg_sys::register_ENR(environment, rows);
        rows
    }
}

/// `SELECT outputs FROM items WHERE conditions`, without privilege checks. A column's relation is
/// the index of its item.
pub fn select<'a>(outputs: &[Expr], items: impl IntoIterator<Item = Item<'a>>, conditions: &[Expr]) -> Query {
    // SAFETY: builds the nodes that the parser would, with its own functions.
    unsafe {
        let state = pg_sys::make_parsestate(null_mut());
        (*state).p_queryEnv = pg_sys::create_queryEnv();
        let reference = |item| {
            let added = match item {
                Item::Table(oid) => {
                    let table = Relation::open(oid, Mode::AccessShare);
                    let partitioned = table.kind() == Kind::Partitioned;
                    pg_sys::addRangeTableEntryForRelation(
                        state,
                        table.0,
                        Mode::AccessShare as i32,
                        null_mut(),
                        partitioned,
                        true,
                    )
                }
                Item::Subquery(query) => {
                    let alias = pg_sys::makeAlias(c"query".as_ptr(), null_mut());
                    pg_sys::addRangeTableEntryForSubquery(state, query.copy().0, alias, false, true)
                }
                Item::Rows { input, types, estimate } => {
                    (*register((*state).p_queryEnv, input, slot::anonymous_descriptor(types))).md.enrtuples = estimate;
                    pg_sys::addRangeTableEntryForENR(
                        state,
                        pg_sys::makeRangeVar(null_mut(), input_name(input), -1),
                        true,
                    )
                }
            };
            let reference = make_node::<pg_sys::RangeTblRef>(NodeTag::T_RangeTblRef);
            (*reference).rtindex = (*added).p_rtindex;
            reference
        };
        let from = list::of(items.into_iter().map(reference));
        let condition = pg_sys::make_ands_explicit(list::of(conditions.iter().map(|condition| condition.copy().0)));
        let target = |(number, expr): (i16, &Expr)| {
            pg_sys::makeTargetEntry(expr.copy().0.cast(), number, c"output".as_ptr().cast_mut(), false)
        };
        let query = make_node::<pg_sys::Query>(NodeTag::T_Query);
        ((*query).commandType, (*query).canSetTag) = (pg_sys::CmdType::CMD_SELECT, true);
        versions::take_range_table(Query(query), &*state);
        (*query).jointree = pg_sys::makeFromExpr(from, condition.cast());
        (*query).targetList = list::of((1..).zip(outputs).map(target));
        Query(query).waive_privileges();
        Query(query)
    }
}
