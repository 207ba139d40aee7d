//! What pgrx does not bind: server functions, C macros and catalog constants.
#![allow(non_snake_case)]

use pgrx::pg_sys::{self, List, Oid};
use std::ffi::{c_char, c_int};

macro_rules! server_functions {
    ($(fn $name:ident($($arg:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {$(
        pub unsafe fn $name($($arg: $ty),*) $(-> $result)? {
            unsafe extern "C-unwind" {
                fn $name($($arg: $ty),*) $(-> $result)?;
            }
            // SAFETY: the caller keeps the C function's contract; the closure holds nothing to drop.
            unsafe { pg_sys::ffi::pg_guard_ffi_boundary(move || $name($($arg),*)) }
        }
    )*};
}
pub(super) use server_functions;

// Nothing checks these signatures: compare them with the headers of each new major version.
server_functions! {
    fn find_inheritance_children_extended(parent: Oid, omit_detached: bool, lock: c_int, any_detached: *mut bool, detached_by: *mut u32) -> *mut List;
    fn ResetSequenceCaches();
    fn EnsurePortalSnapshotExists();
    fn IsLogicalWorker() -> bool;
    fn JsonEncodeDateTime(buffer: *mut c_char, value: pg_sys::Datum, ty: Oid, zone: *const c_int) -> *mut c_char;
    fn has_superclass(relation: Oid) -> bool;
    fn PartitionHasPendingDetach(partition: Oid) -> bool;
    fn StoreViewQuery(view: Oid, query: *mut pg_sys::Query, replace: bool);
    fn hash_bytes_extended(bytes: *const u8, length: c_int, seed: u64) -> u64;
}

/// Server functions called without pgrx's error boundary: either they cannot fail and sit on the
/// per-row path, or their error is meant to leave through a frame that owns nothing.
pub mod bare {
    use super::{c_char, c_int, pg_sys};

    unsafe extern "C-unwind" {
        pub fn CopyErrorData() -> *mut pg_sys::ErrorData;
        pub fn ThrowErrorData(error: *mut pg_sys::ErrorData);
        pub fn MemoryContextReset(context: pg_sys::MemoryContext);
        pub fn slot_getsomeattrs_int(slot: *mut pg_sys::TupleTableSlot, count: c_int);
        pub fn index_getnext_tid(scan: pg_sys::IndexScanDesc, way: pg_sys::ScanDirection::Type) -> pg_sys::ItemPointer;
        pub fn index_fetch_heap(scan: pg_sys::IndexScanDesc, slot: *mut pg_sys::TupleTableSlot) -> bool;
        pub fn LWLockRelease(lock: *mut pg_sys::LWLock);
        pub fn get_hash_memory_limit() -> usize;
        pub fn GetTopTransactionIdIfAny() -> pg_sys::TransactionId;
        pub fn GetCurrentTransactionNestLevel() -> c_int;
        pub fn GetCurrentCommandId(used: bool) -> pg_sys::CommandId;
        pub fn raw_parser(text: *const c_char, mode: pg_sys::RawParseMode::Type) -> *mut pg_sys::List;
        pub fn standard_ExecutorStart(query: *mut pg_sys::QueryDesc, flags: c_int);
        pub fn standard_ProcessUtility(
            statement: *mut pg_sys::PlannedStmt,
            text: *const c_char,
            read_only_tree: bool,
            context: pg_sys::ProcessUtilityContext::Type,
            params: pg_sys::ParamListInfo,
            environment: *mut pg_sys::QueryEnvironment,
            destination: *mut pg_sys::DestReceiver,
            completion: *mut pg_sys::QueryCompletion,
        );
    }
}

/// `internal` and `c`.
pub const COMPILED_LANGUAGES: [Oid; 2] = [Oid::from_u32(12), Oid::from_u32(13)];
pub const DEPEND_RELATION: Oid = Oid::from_u32(2608);
pub const DEPEND_DEPENDER_INDEX: Oid = Oid::from_u32(2673);

/// The `makeNode` macro.
pub fn make_node<T>(tag: pg_sys::NodeTag) -> *mut T {
    // SAFETY: every node type starts with its tag, and is valid when otherwise zeroed.
    unsafe {
        let node = pg_sys::palloc0(size_of::<T>()).cast::<pg_sys::Node>();
        (*node).type_ = tag;
        node.cast()
    }
}

/// The `copyObject` macro.
pub unsafe fn copy_node<T>(node: *const T) -> *mut T {
    // SAFETY: the caller passes a node or null.
    unsafe { pg_sys::copyObjectImpl(node.cast()).cast() }
}

/// The attributes of a tuple descriptor, dropped ones included.
pub unsafe fn attributes<'a>(desc: pg_sys::TupleDesc) -> &'a [pg_sys::FormData_pg_attribute] {
    // SAFETY: the caller passes a live descriptor, which holds `natts` attributes.
    unsafe { std::slice::from_raw_parts(super::versions::first_attribute(desc), (*desc).natts as usize) }
}

/// Calls a C function pointer, turning its error into a panic as pgrx does for named functions.
pub unsafe fn call<T>(function: impl FnOnce() -> T) -> T {
    // SAFETY: the caller's closure makes one C call and owns nothing.
    unsafe { pg_sys::ffi::pg_guard_ffi_boundary(function) }
}
