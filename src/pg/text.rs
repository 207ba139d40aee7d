//! Text between Rust's UTF-8 and the database's encoding.
//!
//! A database can hold bytes that have no spelling in Unicode, and a row with such a key must still be writable. Each
//! stands here as one of the last private-use characters, and goes back as the byte that it was.

use pgrx::pg_sys::{self, Oid};
use std::ffi::{CStr, c_char};

const UTF8: i32 = pg_sys::pg_enc::PG_UTF8 as i32;
const SQL_ASCII: i32 = pg_sys::pg_enc::PG_SQL_ASCII as i32;
const FIRST_STAND_IN: u32 = 0x10_ff00;

fn encoding() -> i32 {
    // SAFETY: reads a setting.
    unsafe { pg_sys::GetDatabaseEncoding() }
}

fn stand_in(&byte: &u8) -> char {
    char::from_u32(u32::from(byte) + if byte.is_ascii() { 0 } else { FIRST_STAND_IN }).expect("it is in range")
}

fn byte_behind(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(FIRST_STAND_IN)?).ok().filter(|byte| !byte.is_ascii())
}

pub(super) fn terminated(bytes: &[u8]) -> *mut c_char {
    // SAFETY: reads `bytes.len()` bytes.
    unsafe { pg_sys::pnstrdup(bytes.as_ptr().cast(), bytes.len()) }
}

/// A C string in the current memory context and the database's encoding.
pub fn to_server(text: &str) -> *mut c_char {
    // SAFETY: reads `text.len()` bytes of the copy, and the result is terminated.
    let convert =
        |text: &str| unsafe { pg_sys::pg_any_to_server(terminated(text.as_bytes()), text.len() as i32, UTF8) };
    if text.is_ascii() {
        return terminated(text.as_bytes());
    }
    if encoding() == UTF8 {
        return convert(text);
    }
    let mut bytes = Vec::new();
    for piece in text.split_inclusive(|character| byte_behind(character).is_some()) {
        let spelled = piece.trim_end_matches(|character| byte_behind(character).is_some());
        // SAFETY: as above.
        bytes.extend(unsafe { CStr::from_ptr(convert(spelled)) }.to_bytes());
        bytes.extend(piece.chars().next_back().and_then(byte_behind));
    }
    terminated(&bytes)
}

pub fn from_server_bytes(bytes: &[u8]) -> String {
    if bytes.is_ascii() || encoding() == UTF8 {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    if encoding() == SQL_ASCII {
        return from_unknown_encoding(bytes);
    }
    // SAFETY: the copy is terminated, and so is what the conversion makes of it.
    unsafe {
        if pg_sys::IsTransactionState() {
            return from_known_encoding(bytes);
        }
        // Only this has a conversion that needs no catalog: the client's.
        let converted = pg_sys::pg_server_to_any(terminated(bytes), bytes.len() as i32, UTF8);
        CStr::from_ptr(converted).to_string_lossy().into_owned()
    }
}

/// Takes whatever is valid UTF-8 as that.
fn from_unknown_encoding(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match byte_behind(character) {
                Some(_) => text.extend(character.to_string().as_bytes().iter().map(stand_in)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().map(stand_in));
    }
    text
}

/// Within a transaction.
fn from_known_encoding(mut rest: &[u8]) -> String {
    /// The conversion takes no more than is sure to fit.
    const ROOM: usize = 1024;
    let (mut text, mut buffer, from) = (String::new(), [0; ROOM], encoding());
    // SAFETY: the conversion only reads `rest`, and terminates what it writes within the buffer.
    unsafe {
        let conversion = pg_sys::FindDefaultConversionProc(from, UTF8);
        while !rest.is_empty() {
            let (source, length, out) = (rest.as_ptr().cast_mut(), rest.len() as i32, buffer.as_mut_ptr());
            let mut taken = 0;
            if conversion != Oid::INVALID {
                taken = pg_sys::pg_do_encoding_conversion_buf(
                    conversion,
                    from,
                    UTF8,
                    source,
                    length,
                    out,
                    ROOM as i32,
                    true,
                ) as usize;
                text += &CStr::from_ptr(out.cast()).to_string_lossy();
            }
            if taken == 0 {
                taken = (pg_sys::pg_encoding_mblen(from, source.cast()) as usize).min(rest.len());
                text.extend(rest[..taken].iter().map(stand_in));
            }
            rest = &rest[taken..];
        }
    }
    text
}

pub unsafe fn from_server(text: *const c_char) -> String {
    // SAFETY: the caller passes a terminated string.
    from_server_bytes(unsafe { CStr::from_ptr(text) }.to_bytes())
}

pub unsafe fn from_server_or_null(text: *const c_char) -> Option<String> {
    // SAFETY: the caller passes a terminated string or null.
    (!text.is_null()).then(|| unsafe { from_server(text) })
}
