//! Moving rows in and out of tuple table slots.

use super::ports::{attributes, bare, call};
use super::text::{from_server, to_server};
use super::value::{Column, Type, Value};
use pgrx::pg_sys::{self, TupleDesc, TupleTableSlot};

pub fn descriptor<'a>(columns: impl ExactSizeIterator<Item = (&'a str, Type)>) -> TupleDesc {
    // SAFETY: every attribute of the new descriptor is filled in.
    unsafe {
        let desc = pg_sys::CreateTemplateTupleDesc(columns.len() as i32);
        for (number, (name, ty)) in (1..).zip(columns) {
            pg_sys::TupleDescInitEntry(desc, number, to_server(name), ty.oid, ty.typmod, 0);
            pg_sys::TupleDescInitEntryCollation(desc, number, ty.collation);
        }
        desc
    }
}

pub fn anonymous_descriptor(types: &[Type]) -> TupleDesc {
    descriptor(types.iter().map(|&ty| ("value", ty)))
}

/// The columns that have not been dropped, with their numbers.
pub unsafe fn live_columns(desc: TupleDesc) -> Vec<(i16, Column)> {
    // SAFETY: the caller passes a live descriptor, whose names are terminated.
    unsafe {
        let live = attributes(desc).iter().filter(|attribute| !attribute.attisdropped);
        live.map(|a| (a.attnum, Column::new(from_server(a.attname.data.as_ptr()), Type::of(a)))).collect()
    }
}

#[inline]
pub unsafe fn clear(slot: *mut TupleTableSlot) {
    // SAFETY: the caller passes a live slot.
    unsafe { call(|| (*(*slot).tts_ops).clear.expect("every slot can be cleared")(slot)) }
}

/// Stores `row` in the columns of a virtual slot that have not been dropped.
#[inline]
pub unsafe fn fill(slot: *mut TupleTableSlot, row: &[Value]) {
    // SAFETY: the caller passes a virtual slot, which has room for each attribute.
    unsafe {
        if u32::from((*slot).tts_flags) & pg_sys::TTS_FLAG_SHOULDFREE != 0 {
            clear(slot);
        }
        let attributes = attributes((*slot).tts_tupleDescriptor);
        let mut row = row.iter();
        for (at, attribute) in attributes.iter().enumerate() {
            let value = if attribute.attisdropped { &Value::NULL } else { row.next().expect("a row is too short") };
            *(*slot).tts_values.add(at) = value.datum();
            *(*slot).tts_isnull.add(at) = value.null;
        }
        (*slot).tts_flags &= !(pg_sys::TTS_FLAG_EMPTY as u16);
        (*slot).tts_nvalid = attributes.len() as i16;
    }
}

/// Makes the first `count` attributes readable.
#[inline]
pub unsafe fn deform(slot: *mut TupleTableSlot, count: i16) {
    // SAFETY: the caller passes a filled slot; asking for too many is the only way to fail.
    unsafe {
        if (*slot).tts_nvalid < count {
            assert!(i32::from(count) <= (*(*slot).tts_tupleDescriptor).natts, "a row lacks a column");
            bare::slot_getsomeattrs_int(slot, count.into());
        }
    }
}

#[inline]
pub unsafe fn value(slot: *mut TupleTableSlot, at: usize) -> Value {
    // SAFETY: the caller has deformed the slot past `at`.
    unsafe { Value::new(*(*slot).tts_values.add(at), *(*slot).tts_isnull.add(at)) }
}

/// Replaces `row` with the first `most` columns of the slot that have not been dropped.
#[inline]
pub unsafe fn read_first(slot: *mut TupleTableSlot, most: usize, row: &mut Vec<Value>) {
    // SAFETY: the caller passes a filled slot.
    unsafe {
        let all = attributes((*slot).tts_tupleDescriptor);
        let first = &all[..most.min(all.len())];
        row.clear();
        if first.iter().all(|attribute| !attribute.attisdropped) {
            deform(slot, first.len() as i16);
            row.extend((0..first.len()).map(|at| value(slot, at)));
        } else {
            deform(slot, all.len() as i16);
            row.extend((0..all.len()).filter(|&at| !all[at].attisdropped).map(|at| value(slot, at)).take(most));
        }
    }
}

#[inline]
pub unsafe fn read(slot: *mut TupleTableSlot, row: &mut Vec<Value>) {
    // SAFETY: the caller passes a filled slot.
    unsafe { read_first(slot, usize::MAX, row) }
}

/// A slot in the current memory context.
pub struct Slot(pub *mut TupleTableSlot);

impl Slot {
    pub unsafe fn for_values(desc: TupleDesc) -> Self {
        // SAFETY: the caller's descriptor outlives the slot.
        Self(unsafe { pg_sys::MakeSingleTupleTableSlot(desc, &raw const pg_sys::TTSOpsVirtual) })
    }

    pub unsafe fn for_minimal_tuples(desc: TupleDesc) -> Self {
        // SAFETY: the caller's descriptor outlives the slot.
        Self(unsafe { pg_sys::MakeSingleTupleTableSlot(desc, &raw const pg_sys::TTSOpsMinimalTuple) })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if !super::memory::aborting() {
            // SAFETY: the slot is ours.
            unsafe { pg_sys::ExecDropSingleTupleTableSlot(self.0) }
        }
    }
}
