//! Text between Rust's UTF-8 and the database's encoding.

use pgrx::pg_sys;
use std::ffi::{CStr, c_char};

const UTF8: i32 = pg_sys::pg_enc::PG_UTF8 as i32;

/// A C string in the current memory context and the database's encoding.
pub fn to_server(text: &str) -> *mut c_char {
    // SAFETY: both calls read `text.len()` bytes, and the copy is terminated.
    unsafe {
        let copy = pg_sys::pnstrdup(text.as_ptr().cast(), text.len());
        if text.is_ascii() {
            return copy;
        }
        pg_sys::pg_any_to_server(copy, text.len() as i32, UTF8)
    }
}

pub fn from_server_bytes(bytes: &[u8]) -> String {
    if bytes.is_ascii() {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    // SAFETY: the copy is terminated, and so is what the conversion makes of it.
    unsafe {
        let copy = pg_sys::pnstrdup(bytes.as_ptr().cast(), bytes.len());
        let converted = pg_sys::pg_server_to_any(copy, bytes.len() as i32, UTF8);
        CStr::from_ptr(converted).to_string_lossy().into_owned()
    }
}

pub unsafe fn from_server(text: *const c_char) -> String {
    // SAFETY: the caller passes a terminated string.
    from_server_bytes(unsafe { CStr::from_ptr(text) }.to_bytes())
}

pub unsafe fn from_server_or_null(text: *const c_char) -> Option<String> {
    // SAFETY: the caller passes a terminated string or null.
    (!text.is_null()).then(|| unsafe { from_server(text) })
}
