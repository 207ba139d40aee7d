//! Running SQL text, for DDL and other work off the hot paths.

use super::builtin::row_as_jsonb;
use super::error::{Error, OrRaise, catch};
use super::local::Local;
use super::memory::within;
use super::text::{from_server_or_null, to_server};
use super::value::{Type, Value};
use pgrx::pg_sys::{self, Datum, HeapTuple, TupleDesc};
use std::ffi::c_char;

/// The text of the SQL of asql's own that is running. SPI hands the hooks this very pointer.
static OWN_TEXT: Local<usize> = Local::new();

pub(super) fn is_own(text: *const c_char) -> bool {
    OWN_TEXT.with(|own| *own == text as usize)
}

/// `each` runs in the caller's memory context.
fn run(sql: *const c_char, args: &[(Type, Value)], mut each: impl FnMut(HeapTuple, TupleDesc)) {
    let mut types: Vec<_> = args.iter().map(|(ty, _)| ty.oid).collect();
    let mut datums: Vec<Datum> = args.iter().map(|(_, value)| value.datum()).collect();
    let nulls: Vec<u8> = args.iter().map(|(_, value)| if value.null { b'n' } else { b' ' }).collect();
    // SAFETY: the three arrays have one item per argument, and the rows are read before `SPI_finish`.
    unsafe {
        let caller = pg_sys::CurrentMemoryContext;
        pg_sys::SPI_connect();
        let (count, nulls) = (args.len() as i32, nulls.as_ptr().cast());
        let status =
            pg_sys::SPI_execute_with_args(sql, count, types.as_mut_ptr(), datums.as_mut_ptr(), nulls, false, 0);
        if status < 0 {
            let code = super::error::Code::ERRCODE_FEATURE_NOT_SUPPORTED;
            Error::new(code, "this statement cannot run inside a function")
                .with_hint("Send it as a statement of its own.")
                .raise();
        }
        if let Some(table) = pg_sys::SPI_tuptable.as_ref() {
            within(caller, || (0..table.numvals as usize).for_each(|at| each(*table.vals.add(at), table.tupdesc)));
        }
        pg_sys::SPI_finish();
    }
}

/// Runs SQL that asql wrote, and gives the first column of each row as text.
pub fn texts(sql: &str, args: &[(Type, Value)]) -> Vec<String> {
    let mut texts = Vec::new();
    // SAFETY: the tuple belongs to the descriptor, and its text is terminated or null.
    let each = |tuple, desc| texts.extend(unsafe { from_server_or_null(pg_sys::SPI_getvalue(tuple, desc, 1)) });
    let sql = to_server(sql);
    let outer = OWN_TEXT.with(|own| std::mem::replace(own, sql as usize));
    let outcome = catch(|| run(sql, args, each));
    OWN_TEXT.with(|own| *own = outer);
    outcome.map_err(Error::without_source).or_raise();
    texts
}

/// Runs SQL that asql wrote.
pub fn execute(sql: &str) {
    texts(sql, &[]);
}

/// Runs a user's statement, and throws any rows away.
pub fn perform(sql: &str, args: &[(Type, Value)]) {
    run(to_server(sql), args, |_, _| {});
}

/// Runs a user's statement, and gives each row as `jsonb`.
pub fn jsonb_rows(sql: &str, mut each: impl FnMut(Value)) {
    let mut memory = super::memory::Memory::scratch();
    run(to_server(sql), &[], |tuple, desc| {
        memory.turn(|| {
            // SAFETY: the tuple belongs to the descriptor.
            let record = unsafe { pg_sys::heap_copy_tuple_as_datum(tuple, pg_sys::BlessTupleDesc(desc)) };
            each(row_as_jsonb(Value::of(record)));
        });
    });
}
