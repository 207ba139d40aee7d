//! Keeping a statement's parameters out of the server's log.

use super::settings;
use crate::syntax::Lexing;
use pgrx::pg_sys;
use std::ffi::CStr;
use std::sync::OnceLock;

type Test = fn(&[u8], Lexing) -> bool;

static IS_SECRET: OnceLock<Test> = OnceLock::new();
static mut NEXT: pg_sys::emit_log_hook_type = None;

/// `test` gets the client's statement, and must not call PostgreSQL.
pub fn hide_parameters_of(test: Test) {
    IS_SECRET.get_or_init(|| test);
    // SAFETY: runs once, in the postmaster.
    unsafe { NEXT = std::ptr::replace(&raw mut pg_sys::emit_log_hook, Some(emit)) }
}

/// Statement logging gives parameters as a line's detail, and an error as its context.
unsafe extern "C-unwind" fn emit(entry: *mut pg_sys::ErrorData) {
    // SAFETY: the hook gets a live entry, and the client's statement is terminated.
    unsafe {
        let (entry, statement) = (&mut *entry, pg_sys::debug_query_string);
        let part = if entry.elevel == pg_sys::LOG as i32 { &mut entry.detail } else { &mut entry.context };
        if !part.is_null()
            && !statement.is_null()
            && IS_SECRET.get().is_some_and(|test| test(CStr::from_ptr(statement).to_bytes(), settings::lexing()))
        {
            pg_sys::pfree(std::mem::take(part).cast());
        }
        NEXT.into_iter().for_each(|next| next(entry));
    }
}
