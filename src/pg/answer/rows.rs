//! A user's query, run for its rows as one `jsonb` array.

use crate::pg::error::{Code, Error, check_for_interrupts};
use crate::pg::list;
use crate::pg::memory::within;
use crate::pg::value::{Type, Value};
use pgrx::pg_sys::{self, Datum, Oid};
use std::ptr::null_mut;

unsafe fn is_one_select(plan: pg_sys::SPIPlanPtr) -> bool {
    // SAFETY: the caller passes a prepared plan, whose sources hold their queries.
    unsafe {
        let sources = list::pointers::<pg_sys::CachedPlanSource>(pg_sys::SPI_plan_get_plan_sources(plan));
        let queries: Vec<_> =
            sources.flat_map(|source| list::pointers::<pg_sys::Query>((*source).query_list)).collect();
        matches!(queries[..], [query] if (*query).commandType == pg_sys::CmdType::CMD_SELECT && !(*query).hasModifyingCTE)
    }
}

unsafe fn as_records(table: &pg_sys::SPITupleTable) -> Datum {
    // SAFETY: the caller passes a live table, whose rows belong to its descriptor.
    unsafe {
        let (desc, memory) = (pg_sys::BlessTupleDesc(table.tupdesc), pg_sys::CurrentMemoryContext);
        let array = pg_sys::initArrayResult(pg_sys::RECORDOID, memory, false);
        for at in 0..table.numvals as usize {
            check_for_interrupts();
            let record = pg_sys::heap_copy_tuple_as_datum(*table.vals.add(at), desc);
            pg_sys::accumArrayResult(array, record, false, pg_sys::RECORDOID, memory);
            pg_sys::pfree(record.cast_mut_ptr());
        }
        pg_sys::makeArrayResult(array, memory)
    }
}

unsafe fn to_jsonb(records: Datum) -> Datum {
    let (function, none) = (Oid::from_u32(pg_sys::F_TO_JSONB), Oid::INVALID);
    let mut info = pg_sys::FmgrInfo::default();
    // SAFETY: the caller passes a `record[]`. The function learns that from the expression.
    unsafe {
        pg_sys::fmgr_info(function, &mut info);
        let args = list::of([pg_sys::makeNullConst(pg_sys::RECORDARRAYOID, -1, none)]);
        let form = pg_sys::CoercionForm::COERCE_EXPLICIT_CALL;
        info.fn_expr = pg_sys::makeFuncExpr(function, pg_sys::JSONBOID, args, none, none, form).cast();
        pg_sys::FunctionCall1Coll(&mut info, none, records)
    }
}

/// Runs `query`, a non-null `text`, as a new statement would: under `READ COMMITTED` it takes a new snapshot.
pub fn rows_as_jsonb(query: Value) -> Value {
    // SAFETY: a SELECT leaves its table, and the answer is copied out of SPI's memory before that goes.
    unsafe {
        let caller = pg_sys::CurrentMemoryContext;
        pg_sys::SPI_connect();
        let (text, options) = (pg_sys::text_to_cstring(query.datum().cast_mut_ptr()), pg_sys::CURSOR_OPT_PARALLEL_OK);
        let plan = pg_sys::SPI_prepare_cursor(text, 0, null_mut(), options as i32);
        if !is_one_select(plan) {
            Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "only one SELECT that changes no table can be cached")
                .with_hint("Pass a single SELECT, VALUES or TABLE statement, without INTO or a WITH that writes.")
                .raise();
        }
        let status = pg_sys::SPI_execute_plan(plan, null_mut(), std::ptr::null(), false, 0);
        assert_eq!(status, pg_sys::SPI_OK_SELECT as i32, "a SELECT gives rows");
        let answer = to_jsonb(as_records(&*pg_sys::SPI_tuptable));
        let answer = within(caller, || Type::JSONB.copy(Value::of(answer)));
        pg_sys::SPI_finish();
        answer
    }
}

/// The value whose image is these pieces, `length` bytes in all.
pub fn jsonb_from_pieces<'a>(length: usize, pieces: impl Iterator<Item = &'a [u8]>) -> Value {
    // SAFETY: the allocation has room for the header and `length` bytes, and no more are copied.
    unsafe {
        let value = pg_sys::palloc(pg_sys::VARHDRSZ + length).cast::<u8>();
        pgrx::set_varsize_4b(value.cast(), (pg_sys::VARHDRSZ + length) as i32);
        let filled = pieces.fold(0, |filled, piece| {
            assert!(filled + piece.len() <= length, "an image is too long");
            value.add(pg_sys::VARHDRSZ + filled).copy_from_nonoverlapping(piece.as_ptr(), piece.len());
            filled + piece.len()
        });
        assert_eq!(filled, length, "an image is cut short");
        Value::of(value)
    }
}
