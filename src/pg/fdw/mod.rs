//! A foreign data wrapper for tables that can be looked up by their first column, the key.

mod executor;
mod planner;

use super::cursor::Comparison;
use super::ports::make_node;
use super::snapshot::Snapshot;
use super::value::{Type, Value};
use pgrx::pg_sys::{self, Oid};

/// The rows that a scan needs. The executor checks its conditions again, so more do no harm.
pub enum Probe {
    /// Distinct keys, of the key's own type. NULL finds the NULL key.
    Keys(Vec<Value>),
    /// Comparisons with non-null values, all of which must hold. Only for a key that fits a B-tree.
    Range(Vec<(Comparison, Value)>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Any,
    Ascending,
    Descending,
}

pub struct Estimate {
    pub rows: f64,
    pub rows_per_key: f64,
    /// Whether it can seek a key that fits a B-tree.
    pub is_ordered: bool,
}

pub trait Table: Sized {
    fn estimate(table: Oid) -> Estimate;
    /// `types` are those of the columns that have not been dropped.
    fn open(table: Oid, types: &[Type], snapshot: Snapshot) -> Self;
    /// The probe's values last until the next start. Keys come with `Order::Any`.
    fn start(&mut self, probe: Probe, order: Order);
    /// The values last until the next call, and may go on past the table's columns.
    fn next(&mut self) -> Option<&[Value]>;
}

/// What the wrapper's handler function returns.
pub fn handler<T: Table>() -> Value {
    let node = make_node::<pg_sys::FdwRoutine>(pg_sys::NodeTag::T_FdwRoutine);
    // SAFETY: the node is new.
    let routine = unsafe { &mut *node };
    routine.GetForeignRelSize = Some(planner::size::<T>);
    routine.GetForeignPaths = Some(planner::paths);
    routine.GetForeignPlan = Some(planner::plan);
    routine.BeginForeignScan = Some(executor::begin::<T>);
    routine.IterateForeignScan = Some(executor::iterate::<T>);
    routine.ReScanForeignScan = Some(executor::rescan::<T>);
    routine.EndForeignScan = Some(executor::end::<T>);
    routine.ExplainForeignScan = Some(executor::explain);
    Value::of(node)
}

/// How the plan uses one of its expressions. A plan's private list holds its order, then a use and
/// an operator for each expression.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Key,
    KeyList,
    NullKey,
    Bound,
}

const USES: [Use; 4] = [Use::Key, Use::KeyList, Use::NullKey, Use::Bound];
const ORDERS: [Order; 3] = [Order::Any, Order::Ascending, Order::Descending];
const INTEGERS: [Oid; 3] = [pg_sys::INT2OID, pg_sys::INT4OID, pg_sys::INT8OID];
