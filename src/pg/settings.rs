//! Reading PostgreSQL's settings.

use super::list;
use super::text::{from_server, from_server_or_null, to_server};
use crate::syntax::Lexing;
use pgrx::pg_sys;
use std::ffi::{CStr, CString};

pub fn get(name: &CStr) -> String {
    // SAFETY: the name is terminated, and so is the value.
    unsafe { from_server(pg_sys::GetConfigOption(name.as_ptr(), false, false)) }
}

/// Runs `work` with one setting changed.
pub fn with<T>(name: &CStr, value: &str, work: impl FnOnce() -> T) -> T {
    // SAFETY: `to_server` returns a terminated string.
    let value: CString = unsafe { CStr::from_ptr(to_server(value)) }.to_owned();
    super::role::with_settings(&[(name, value)], work)
}

/// The schemas that `search_path` stands for right now, without the temporary one.
pub fn search_path() -> Vec<String> {
    // SAFETY: the list holds namespace OIDs, and a name is terminated or null.
    unsafe {
        let lasting = list::oids(pg_sys::fetch_search_path(false)).filter(|&oid| !pg_sys::isAnyTempNamespace(oid));
        lasting.filter_map(|oid| from_server_or_null(pg_sys::get_namespace_name(oid))).collect()
    }
}

pub fn lexing() -> Lexing {
    // SAFETY: reads a setting.
    Lexing { standard_strings: unsafe { pg_sys::standard_conforming_strings } }
}

pub fn is_preloading() -> bool {
    // SAFETY: reads a flag.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}
