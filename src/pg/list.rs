//! PostgreSQL's `List`.

use pgrx::pg_sys::{self, List, Oid};

unsafe fn cells<'a>(list: *mut List) -> &'a [pg_sys::ListCell] {
    // SAFETY: the caller passes a live list, or null for the empty one.
    unsafe {
        match list.as_ref() {
            Some(list) => std::slice::from_raw_parts(list.elements, list.length as usize),
            None => &[],
        }
    }
}

pub unsafe fn pointers<'a, T>(list: *mut List) -> impl ExactSizeIterator<Item = *mut T> + 'a {
    // SAFETY: the caller passes a list of pointers.
    unsafe { cells(list).iter().map(|cell| cell.ptr_value.cast()) }
}

pub unsafe fn oids<'a>(list: *mut List) -> impl Iterator<Item = Oid> + 'a {
    // SAFETY: the caller passes a list of OIDs.
    unsafe { cells(list).iter().map(|cell| cell.oid_value) }
}

pub unsafe fn nth<T>(list: *mut List, index: usize) -> *mut T {
    // SAFETY: the caller passes a list of pointers; the index is checked.
    unsafe { cells(list)[index].ptr_value.cast() }
}

pub fn of<T>(items: impl IntoIterator<Item = *mut T>) -> *mut List {
    // SAFETY: `lappend` only stores the pointer.
    let append = |list, item: *mut T| unsafe { pg_sys::lappend(list, item.cast()) };
    items.into_iter().fold(std::ptr::null_mut(), append)
}
