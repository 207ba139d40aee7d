//! Virtual generated columns. A row holds NULL for one, and only the planner puts its expression in its place. So a
//! table whose virtual columns are in use becomes a subquery that computes them, as if the query read a view.

use super::expr::Expr;
use super::lock::Mode;
use super::ports::{attributes, make_node};
use super::query::Query;
use super::relation::Relation;
use super::value::Type;
use super::{list, versions};
use pgrx::pg_sys::{self, FormData_pg_attribute as Attribute, NodeTag, RangeTblEntry};
use std::ptr::null_mut;

fn bit(column: i16) -> i32 {
    i32::from(column) - pg_sys::FirstLowInvalidHeapAttributeNumber
}

/// `entry` is one of `query`'s, for a relation that is locked. The columns behind the virtual ones count as selected.
pub(super) unsafe fn compute_virtual_columns(query: Query, entry: &mut RangeTblEntry) {
    // SAFETY: the table is open, and the new nodes are filled in as the parser would.
    unsafe {
        let Some(privileges) = versions::privileges(query, entry) else { return };
        let (table, selected) = (Relation::open(entry.relid, Mode::None), pg_sys::bms_copy(privileges.selectedCols));
        let is_used = |column: &Attribute| {
            !column.attisdropped && [0, column.attnum].into_iter().any(|at| pg_sys::bms_is_member(bit(at), selected))
        };
        let columns = attributes(table.data().rd_att);
        let computed: Vec<_> = columns
            .iter()
            .map(|column| versions::virtual_column(table.0, column).filter(|_| is_used(column)))
            .collect();
        if computed.iter().all(Option::is_none) {
            return;
        }
        for (column, _) in computed.iter().flatten().flat_map(|expr| expr.columns()) {
            privileges.selectedCols = pg_sys::bms_add_member(privileges.selectedCols, bit(column.column));
        }
        // Nothing of the other columns goes in, so that altering them leaves the query the same.
        let known_to_query = list::pointers::<pg_sys::String>((*entry.eref).colnames).len();
        let width = if pg_sys::bms_is_member(bit(0), selected) { columns.len() } else { known_to_query };
        let name = || c"column".as_ptr().cast_mut();
        let target = |(column, computed): (&Attribute, Option<Expr>)| {
            let stored = is_used(column).then(|| Expr::column(0, column.attnum, Type::of(column)));
            let value = computed.or(stored).unwrap_or_else(|| Expr::null(Type::BOOL));
            pg_sys::makeTargetEntry(value.0.cast(), column.attnum, name(), false)
        };
        let (subquery, from) = (make_node(NodeTag::T_Query), make_node::<pg_sys::RangeTblRef>(NodeTag::T_RangeTblRef));
        (*from).rtindex = 1;
        *subquery = pg_sys::Query {
            commandType: pg_sys::CmdType::CMD_SELECT,
            canSetTag: true,
            jointree: pg_sys::makeFromExpr(list::of([from]), null_mut()),
            targetList: list::of(columns[..width].iter().zip(computed).map(target)),
            ..*subquery
        };
        versions::move_into_subquery(query, entry, Query(subquery));
        entry.eref = pg_sys::makeAlias(c"computed".as_ptr(), list::of((0..width).map(|_| pg_sys::makeString(name()))));
    }
}
