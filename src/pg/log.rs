//! Keeping out of the server's log the secrets that the parser redirect cannot overwrite.

use super::settings;
use crate::syntax::{takes_secret_parameter, wraps_secret};
use pgrx::pg_sys;
use std::ffi::CStr;

static mut NEXT: pg_sys::emit_log_hook_type = None;

pub fn hide_secrets() {
    // SAFETY: runs once, in the postmaster.
    unsafe { NEXT = std::ptr::replace(&raw mut pg_sys::emit_log_hook, Some(emit)) }
}

unsafe extern "C-unwind" fn emit(entry: *mut pg_sys::ErrorData) {
    // SAFETY: the hook gets a live entry that owns its texts, and the client's statement is terminated.
    unsafe {
        let (entry, statement) = (&mut *entry, pg_sys::debug_query_string);
        let statement = if statement.is_null() { c"" } else { CStr::from_ptr(statement) }.to_bytes();
        let is_wrapped = wraps_secret(statement, settings::lexing());
        if is_wrapped && !entry.message.is_null() {
            entry.hide_stmt = true;
            let repeated = memchr::memmem::find(CStr::from_ptr(entry.message).to_bytes(), statement);
            repeated.into_iter().for_each(|at| entry.message.add(at).write_bytes(b'*', statement.len()));
        }
        // Statement logging gives parameters as a line's detail, and an error as its context.
        let part = if entry.elevel == pg_sys::LOG as i32 { &mut entry.detail } else { &mut entry.context };
        if !part.is_null() && (is_wrapped || takes_secret_parameter(statement, settings::lexing())) {
            pg_sys::pfree(std::mem::take(part).cast());
        }
        NEXT.into_iter().for_each(|next| next(entry));
    }
}
