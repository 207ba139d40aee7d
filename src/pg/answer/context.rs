//! The settings that change what a query's text means, or how its values are written.

use pgrx::pg_sys::{self, Oid};
use smallvec::{SmallVec, smallvec};
use std::ffi::{CStr, c_char, c_int};

// Looking these up by name would cost more than all the rest of a hit.
unsafe extern "C" {
    static DateStyle: c_int;
    static DateOrder: c_int;
    static IntervalStyle: c_int;
    static extra_float_digits: c_int;
    static bytea_output: c_int;
    static xmlbinary: c_int;
    static standard_conforming_strings: bool;
    static Transform_null_equals: bool;
    static Array_nulls: bool;
    static locale_monetary: *const c_char;
    static locale_numeric: *const c_char;
    static locale_time: *const c_char;
    static TSCurrentConfig: *const c_char;
}

/// The schemas on the path that the current role may use, without the temporary one.
fn search_path() -> SmallVec<[Oid; 8]> {
    let mut path: SmallVec<[Oid; 8]> = smallvec![Oid::INVALID; 8];
    loop {
        let room = path.len();
        // SAFETY: writes at most `room` OIDs, and says how many there are.
        let count = unsafe { pg_sys::fetch_search_path_array(path.as_mut_ptr(), room as i32) } as usize;
        path.resize(count, Oid::INVALID);
        if count <= room {
            return path;
        }
    }
}

/// Appends bytes that are equal only where all these settings are, and that mark their own end.
pub fn put_context(out: &mut Vec<u8>) {
    search_path().iter().chain([&Oid::INVALID]).for_each(|schema| out.extend(schema.to_u32().to_ne_bytes()));
    // SAFETY: reads settings, of which the strings are terminated and never null in a backend.
    unsafe {
        out.extend([DateStyle, DateOrder, IntervalStyle, extra_float_digits, bytea_output, xmlbinary].map(|n| n as u8));
        out.extend([standard_conforming_strings, Transform_null_equals, Array_nulls].map(u8::from));
        let zone = pg_sys::pg_get_timezone_name(pg_sys::session_timezone);
        for text in [zone, locale_monetary, locale_numeric, locale_time, TSCurrentConfig] {
            out.extend_from_slice(CStr::from_ptr(text).to_bytes_with_nul());
        }
    }
}
