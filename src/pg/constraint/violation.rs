//! The table, column and constraint that an error blames.

use crate::pg::error::{Code, Error, subtransaction};
use crate::pg::ports::bare;
use crate::pg::text::{from_server_or_null, to_server};
use crate::pg::{Oid, catalog};
use pgrx::pg_sys;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

pub struct Violation {
    pub error: Error,
    /// A data exception or a broken constraint.
    pub is_about_values: bool,
    /// The statement itself, and no trigger of it, made an index row larger than a page. That error names no table.
    pub overflows_index: bool,
    pub table: Option<Oid>,
    pub column: Option<String>,
    pub constraint: Option<String>,
}

/// The `Error` itself will not do: `spi::texts` drops its context, which tells a trigger's write from the statement's own.
struct Ear {
    memory: pg_sys::MemoryContext,
    last: Cell<*mut pg_sys::ErrorData>,
}

unsafe extern "C-unwind" fn hear(ear: *mut c_void) {
    // SAFETY: `overhear` keeps the ear and its memory alive while this is on the stack, and an error is being reported.
    unsafe {
        let ear = &*ear.cast::<Ear>();
        let previous = pg_sys::MemoryContextSwitchTo(ear.memory);
        let data = bare::CopyErrorData();
        let unwanted = if (*data).elevel == pg_sys::PGERROR as i32 { ear.last.replace(data) } else { data };
        if !unwanted.is_null() {
            pg_sys::FreeErrorData(unwanted);
        }
        pg_sys::MemoryContextSwitchTo(previous);
    }
}

/// Runs `work` in a subtransaction, which any error undoes.
pub fn overhear<T>(work: impl FnOnce() -> T) -> Result<T, Violation> {
    // SAFETY: the entry is off the stack before this frame ends, since `subtransaction` returns every error of `work`
    // and puts the stack back. The copy's strings are terminated or null.
    unsafe {
        let ear = Ear { memory: pg_sys::CurrentMemoryContext, last: Cell::new(null_mut()) };
        let arg = (&raw const ear).cast_mut().cast();
        let mut entry = pg_sys::ErrorContextCallback { previous: null_mut(), callback: Some(hear), arg };
        let outcome = subtransaction(|| {
            entry.previous = pg_sys::error_context_stack;
            pg_sys::error_context_stack = &raw mut entry;
            work()
        });
        outcome.map_err(|error| {
            let is_same = |data: &&pg_sys::ErrorData| from_server_or_null(data.message) == Some(error.message());
            let data = ear.last.get().as_ref().filter(is_same).copied().unwrap_or_default();
            let class = [data.sqlerrcode, data.sqlerrcode >> 6].map(|bits| b'0' + (bits & 0x3f) as u8);
            let place = from_server_or_null(data.schema_name).zip(from_server_or_null(data.table_name));
            let overflows_index = error.is(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED)
                && from_server_or_null(data.funcname).is_some_and(|name| name.starts_with("index_form_tuple"))
                && from_server_or_null(data.context).is_none_or(|context| !context.contains('\n'));
            Violation {
                error,
                overflows_index,
                is_about_values: matches!(&class, b"22" | b"23"),
                table: place.and_then(|(schema, table)| catalog::find_relation(&schema, &table)),
                column: from_server_or_null(data.column_name),
                constraint: from_server_or_null(data.constraint_name),
            }
        })
    }
}

pub fn raise_check_violation(table: Oid, column: &str, constraint: Option<&str>, message: &str, detail: &str) -> ! {
    let mut data = pg_sys::ErrorData {
        elevel: pg_sys::PGERROR as i32,
        sqlerrcode: Code::ERRCODE_CHECK_VIOLATION as i32,
        filename: c"violation.rs".as_ptr(),
        message: to_server(message),
        detail: to_server(detail),
        schema_name: to_server(&catalog::relation_schema(table)),
        table_name: to_server(&catalog::name(table)),
        column_name: to_server(column),
        constraint_name: constraint.map_or(null_mut(), to_server),
        ..Default::default()
    };
    // SAFETY: the strings are terminated, and are copied.
    unsafe { pg_sys::ThrowErrorData(&mut data) };
    unreachable!("an ERROR does not return")
}
