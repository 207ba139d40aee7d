//! Rows kept in memory up to a limit, and in temporary files beyond it.

use super::equality::Equality;
use super::memory::{aborting, within};
use super::slot::{self, Slot};
use super::value::{Type, Value};
use pgrx::pg_sys::{self, Datum};
use smallvec::SmallVec;
use std::ptr::null_mut;

/// How much one hash table may hold, in bytes.
pub fn memory_limit() -> usize {
    // SAFETY: reads two settings.
    unsafe { super::ports::bare::get_hash_memory_limit() }
}

pub(super) unsafe fn put(store: *mut pg_sys::Tuplestorestate, desc: pg_sys::TupleDesc, row: &[Value]) {
    let mut datums: SmallVec<[Datum; 8]> = row.iter().map(|value| value.datum()).collect();
    let mut nulls: SmallVec<[bool; 8]> = row.iter().map(|value| value.null).collect();
    // SAFETY: the caller passes a live store and its descriptor; the row's length is checked.
    unsafe {
        assert!(row.len() >= (*desc).natts as usize, "a row is too short");
        pg_sys::tuplestore_putvalues(store, desc, datums.as_mut_ptr(), nulls.as_mut_ptr());
    }
}

/// Rows in the order that they were added.
pub struct RowStore {
    pub(super) store: *mut pg_sys::Tuplestorestate,
    pub(super) desc: pg_sys::TupleDesc,
    slot: Slot,
    len: usize,
}

impl RowStore {
    pub fn new(types: &[Type]) -> Self {
        // SAFETY: reads a setting.
        Self::with_memory(types, unsafe { pg_sys::work_mem })
    }

    /// A file that lasts through subtransactions, until the transaction ends.
    pub fn spill_file(types: &[Type]) -> Self {
        // SAFETY: the store remembers the owner and context that are current while it is made.
        unsafe {
            let owner = std::ptr::replace(&raw mut pg_sys::CurrentResourceOwner, pg_sys::TopTransactionResourceOwner);
            let store = within(pg_sys::TopTransactionContext, || Self::with_memory(types, 64));
            pg_sys::CurrentResourceOwner = owner;
            store
        }
    }

    fn with_memory(types: &[Type], kilobytes: i32) -> Self {
        let desc = slot::anonymous_descriptor(types);
        // SAFETY: the descriptor lives in the same context as the store and the slot.
        unsafe {
            Self {
                store: pg_sys::tuplestore_begin_heap(false, false, kilobytes),
                desc,
                slot: Slot::for_minimal_tuples(desc),
                len: 0,
            }
        }
    }

    pub fn count(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, row: &[Value]) {
        // SAFETY: the store and its descriptor are ours.
        unsafe { put(self.store, self.desc, row) };
        self.len += 1;
    }

    pub fn rewind(&self) {
        // SAFETY: the store is ours.
        unsafe {
            pg_sys::tuplestore_select_read_pointer(self.store, 0);
            pg_sys::tuplestore_rescan(self.store);
        }
    }

    pub fn for_each(&self, mut each: impl FnMut(&[Value])) {
        let mut row = Vec::new();
        self.rewind();
        while self.next(&mut row) {
            super::error::check_for_interrupts();
            each(&row);
        }
    }

    /// The values last until the next call.
    pub fn next(&self, row: &mut Vec<Value>) -> bool {
        // SAFETY: the slot fits the store; a row read from a file is kept in the slot's own context.
        unsafe {
            let found = within((*self.slot.0).tts_mcxt, || {
                pg_sys::tuplestore_gettupleslot(self.store, true, false, self.slot.0)
            });
            if found {
                slot::read(self.slot.0, row);
            }
            found
        }
    }
}

impl Drop for RowStore {
    fn drop(&mut self) {
        if !aborting() {
            // SAFETY: the store is ours; the slot lets go of its row first.
            unsafe {
                slot::clear(self.slot.0);
                pg_sys::tuplestore_end(self.store);
            }
        }
    }
}

/// Rows in the order of their first column, with NULL as the greatest.
pub struct Sorter {
    sort: *mut pg_sys::Tuplesortstate,
    input: Slot,
    output: Slot,
    sorted: bool,
}

impl Sorter {
    pub fn new(types: &[Type], mut descending: bool) -> Self {
        let desc = slot::anonymous_descriptor(types);
        let order = Equality::of(types[0]);
        let mut operator = if descending { order.entry().gt_opr } else { order.entry().lt_opr };
        let mut collation = types[0].collation;
        // SAFETY: each pointer is to the one sort key's setting, which the sort copies.
        unsafe {
            let sort = pg_sys::tuplesort_begin_heap(
                desc,
                1,
                &mut 1,
                &mut operator,
                &mut collation,
                &mut descending,
                pg_sys::work_mem,
                null_mut(),
                0,
            );
            Self { sort, input: Slot::for_values(desc), output: Slot::for_minimal_tuples(desc), sorted: false }
        }
    }

    pub fn push(&mut self, row: &[Value]) {
        assert!(!self.sorted, "a row came after the sort");
        // SAFETY: the slot fits the sort, which is still taking rows.
        unsafe {
            slot::fill(self.input.0, row);
            pg_sys::tuplesort_puttupleslot(self.sort, self.input.0);
        }
    }

    /// The values last until the next call.
    pub fn next(&mut self, row: &mut Vec<Value>) -> bool {
        // SAFETY: the slot fits the sort, which is performed once.
        unsafe {
            if !std::mem::replace(&mut self.sorted, true) {
                pg_sys::tuplesort_performsort(self.sort);
            }
            let found = pg_sys::tuplesort_gettupleslot(self.sort, true, false, self.output.0, null_mut());
            if found {
                slot::read(self.output.0, row);
            }
            found
        }
    }
}

impl Drop for Sorter {
    fn drop(&mut self) {
        if !aborting() {
            // SAFETY: the sort is ours.
            unsafe { pg_sys::tuplesort_end(self.sort) }
        }
    }
}
