//! Turns a plan's expressions into probes, and a table's rows into tuples.

use super::{INTEGERS, ORDERS, Order, Probe, Table, USES, Use};
use crate::pg::cursor::Comparison;
use crate::pg::equality::{Equality, KeySet};
use crate::pg::error::guard;
use crate::pg::expr::Expr;
use crate::pg::memory::{Memory, attach, within};
use crate::pg::ports::{attributes, call};
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::pg::{list, slot};
use pgrx::pg_sys::{self, ForeignScanState, Oid};
use smallvec::SmallVec;

struct Input {
    how: Use,
    comparison: Option<Comparison>,
    /// Of the value, or of a list's elements, when it is an integer.
    integer: Option<Type>,
    program: *mut pg_sys::ExprState,
}

struct Scan<T> {
    table: Option<T>,
    types: SmallVec<[Type; 8]>,
    key: Equality,
    inputs: SmallVec<[Input; 1]>,
    order: Order,
    started: bool,
    /// Holds the probe's values.
    memory: Memory,
}

unsafe fn described(node: *mut ForeignScanState) -> (Order, SmallVec<[(Use, Oid); 2]>) {
    // SAFETY: the caller passes a scan whose plan `planner::plan` made.
    let private: SmallVec<[Oid; 5]> =
        unsafe { list::oids((*(*node).ss.ps.plan.cast::<pg_sys::ForeignScan>()).fdw_private) }.collect();
    (
        ORDERS[private[0].to_u32() as usize],
        private[1..].chunks(2).map(|pair| (USES[pair[0].to_u32() as usize], pair[1])).collect(),
    )
}

unsafe fn state<'a, T>(node: *mut ForeignScanState) -> Option<&'a mut Option<Scan<T>>> {
    // SAFETY: the caller passes a scan whose state, if any, `begin` made.
    unsafe { (*node).fdw_state.cast::<Option<Scan<T>>>().as_mut() }
}

pub unsafe extern "C-unwind" fn begin<T: Table>(node: *mut ForeignScanState, flags: i32) {
    if flags as u32 & pg_sys::EXEC_FLAG_EXPLAIN_ONLY != 0 {
        return;
    }
    // SAFETY: the executor passes a scan of our own plan, with its relation open.
    guard(|| unsafe {
        let live =
            attributes((*(*node).ss.ss_currentRelation).rd_att).iter().filter(|attribute| !attribute.attisdropped);
        let types: SmallVec<[Type; 8]> = live.map(Type::of).collect();
        let key = Equality::of(types.first().copied().unwrap_or(Type::BOOL));
        let (order, uses) = described(node);
        let input = |(expr, (how, operator)): (*mut pg_sys::Expr, (Use, Oid))| {
            let ty = pg_sys::exprType(expr.cast());
            let ty = if how == Use::KeyList { pg_sys::get_base_element_type(ty) } else { ty };
            Input {
                how,
                comparison: if how == Use::Bound { Comparison::of(operator, key.entry().btree_opf) } else { None },
                integer: (INTEGERS.contains(&ty) && ty != key.base()).then(|| Type::new(ty, -1, Oid::INVALID)),
                program: pg_sys::ExecInitExpr(expr, node.cast()),
            }
        };
        let inputs = list::pointers((*(*node).ss.ps.plan.cast::<pg_sys::ForeignScan>()).fdw_exprs)
            .zip(uses)
            .map(input)
            .collect();
        (*node).fdw_state =
            attach(Scan::<T> { table: None, types, key, inputs, order, started: false, memory: Memory::scratch() })
                .cast();
    });
}

/// The distinct keys that the values can equal.
fn keys(key: &Equality, input: &Input, values: &[Value]) -> Vec<Value> {
    let convert = |value: Value| match input.integer {
        Some(ty) => Some(Value::from(ty.integer(value))).filter(|&wide| key.ty.integer(wide) == wide.int()),
        None => Some(key.ty.copy(value)),
    };
    let keys = values.iter().filter_map(|value| convert(value.present()?));
    if values.len() == 1 {
        return keys.collect();
    }
    let mut distinct = KeySet::new(*key);
    for key in keys {
        distinct.insert(key);
    }
    distinct.keys().to_vec()
}

unsafe fn probe(key: &Equality, inputs: &[Input], context: *mut pg_sys::ExprContext) -> Probe {
    let mut bounds = Vec::new();
    for input in inputs {
        let mut null = false;
        // SAFETY: the program was compiled for this scan, whose context the caller passes.
        let datum = unsafe {
            call(|| {
                (*input.program).evalfunc.expect("a compiled expression can run")(input.program, context, &mut null)
            })
        };
        let value = Value::new(datum, null);
        match input.how {
            Use::NullKey => return Probe::Keys(vec![Value::NULL]),
            _ if null => return Probe::Keys(Vec::new()),
            Use::Key => return Probe::Keys(keys(key, input, &[value])),
            Use::KeyList => return Probe::Keys(keys(key, input, &value.elements())),
            // SAFETY: as above.
            Use::Bound => bounds.extend(
                input
                    .comparison
                    .map(|comparison| (comparison, Expr::of(unsafe { (*input.program).expr }).ty().copy(value))),
            ),
        }
    }
    Probe::Range(bounds)
}

pub unsafe extern "C-unwind" fn iterate<T: Table>(node: *mut ForeignScanState) -> *mut pg_sys::TupleTableSlot {
    // SAFETY: `begin` made the state; the scan slot has the table's descriptor.
    guard(|| unsafe {
        let scan = state::<T>(node).and_then(Option::as_mut).expect("the scan has begun");
        let (executor, output) = (&*(*node).ss.ps.state, (*node).ss.ss_ScanTupleSlot);
        if !std::mem::replace(&mut scan.started, true) {
            let probe = scan.memory.turn(|| probe(&scan.key, &scan.inputs, (*node).ss.ps.ps_ExprContext));
            within(executor.es_query_cxt, || {
                let open =
                    || T::open((*(*node).ss.ss_currentRelation).rd_id, &scan.types, Snapshot(executor.es_snapshot));
                scan.table.get_or_insert_with(open).start(probe, scan.order);
            });
        }
        match scan.table.as_mut().and_then(T::next) {
            Some(row) => slot::fill(output, row),
            None => slot::clear(output),
        }
        output
    })
}

pub unsafe extern "C-unwind" fn rescan<T: Table>(node: *mut ForeignScanState) {
    // SAFETY: `begin` made the state.
    if let Some(Some(scan)) = unsafe { state::<T>(node) } {
        scan.started = false;
    }
}

pub unsafe extern "C-unwind" fn end<T: Table>(node: *mut ForeignScanState) {
    // SAFETY: `begin` made the state.
    guard(|| drop(unsafe { state::<T>(node) }.and_then(Option::take)));
}

pub unsafe extern "C-unwind" fn explain(node: *mut ForeignScanState, explaining: *mut pg_sys::ExplainState) {
    // SAFETY: the executor passes a scan of our own plan.
    guard(|| unsafe {
        let access = match described(node) {
            (_, uses) if uses.iter().any(|&(how, _)| how != Use::Bound) => c"key lookup",
            (_, uses) if !uses.is_empty() => c"key range",
            (Order::Any, _) => c"all rows",
            _ => c"all rows in key order",
        };
        pg_sys::ExplainPropertyText(c"Access".as_ptr(), access.as_ptr(), explaining);
    });
}
