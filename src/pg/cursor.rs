//! Reading a table directly, whole or through a B-tree.

use super::error::check_for_interrupts;
use super::lock::Mode;
use super::memory::{aborting, within};
use super::ports::{bare, call};
use super::relation::Relation;
use super::slot::{self, Slot};
use super::snapshot::Snapshot;
use super::trigger::Row;
use super::value::Value;
use pgrx::pg_sys::{self, Oid, ScanDirection};
use smallvec::SmallVec;
use std::ptr::null_mut;

/// Where a row version lies.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct RowId {
    pub page: u32,
    pub line: u16,
}

impl RowId {
    pub(super) fn from_pointer(pointer: pg_sys::ItemPointerData) -> Self {
        let (page, line) = pgrx::itemptr::item_pointer_get_both(pointer);
        Self { page, line }
    }

    pub(super) fn pointer(self) -> pg_sys::ItemPointerData {
        let mut pointer = pg_sys::ItemPointerData::default();
        pgrx::itemptr::item_pointer_set_all(&mut pointer, self.page, self.line);
        pointer
    }
}

/// A comparison of an index column with a value.
#[derive(Clone, Copy)]
pub struct Comparison {
    strategy: u16,
    /// The type of the value.
    subtype: Oid,
    function: Oid,
}

impl Comparison {
    /// `operator` has the column on its left. `None` unless it belongs to the B-tree family.
    pub(super) fn of(operator: Oid, family: Oid) -> Option<Self> {
        let (mut strategy, mut left, mut subtype) = (0, Oid::INVALID, Oid::INVALID);
        // SAFETY: catalog lookups that only write their results.
        unsafe {
            if !pg_sys::op_in_opfamily(operator, family) {
                return None;
            }
            pg_sys::get_op_opfamily_properties(operator, family, false, &mut strategy, &mut left, &mut subtype);
            Some(Self { strategy: strategy as u16, subtype, function: pg_sys::get_opcode(operator) })
        }
    }

    pub fn equal(equality: &super::equality::Equality) -> Self {
        let function = equality.entry().eq_opr_finfo.fn_oid;
        Self { strategy: pg_sys::BTEqualStrategyNumber as u16, subtype: Oid::INVALID, function }
    }

    pub(super) fn is_equal(&self) -> bool {
        u32::from(self.strategy) == pg_sys::BTEqualStrategyNumber
    }
}

/// One condition of an index scan. A NULL value finds NULLs.
#[derive(Clone, Copy)]
pub struct Condition {
    pub column: usize,
    pub comparison: Comparison,
    pub value: Value,
}

enum Scan {
    Idle,
    Table(pg_sys::TableScanDesc),
    Index { scan: pg_sys::IndexScanDesc, conditions: usize, direction: ScanDirection::Type },
}

/// Lives in the memory context that is current when it is opened.
pub struct Cursor {
    scan: Scan,
    /// For `visit`. It keeps no page pinned, which would stop that page from being pruned.
    visitor: Option<*mut pg_sys::IndexFetchTableData>,
    /// Where the index pointed for this row.
    entry: pg_sys::ItemPointerData,
    slot: Slot,
    row: Vec<Value>,
    /// The most columns that a row is given with.
    pub width: usize,
    snapshot: Snapshot,
    index_oid: Oid,
    index: Option<Relation>,
    table: Relation,
}

impl Cursor {
    pub fn open(table: Oid, index: Oid, mode: Mode, snapshot: Snapshot) -> Self {
        let table = Relation::open(table, mode);
        // SAFETY: the table is open, and outlives the slot.
        let slot = Slot(unsafe { pg_sys::table_slot_create(table.0, null_mut()) });
        let (visitor, entry, row) = Default::default();
        Self {
            scan: Scan::Idle,
            visitor,
            entry,
            slot,
            row,
            width: usize::MAX,
            snapshot,
            index_oid: index,
            index: None,
            table,
        }
    }

    pub fn table(&self) -> Oid {
        self.table.oid()
    }

    fn methods(&self) -> &'static pg_sys::TableAmRoutine {
        // SAFETY: a table has an access method, whose routines are never freed.
        unsafe { &*self.table.data().rd_tableam }
    }

    fn in_own_memory<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the slot is ours.
        within(unsafe { (*self.slot.0).tts_mcxt }, work)
    }

    fn end(&mut self) {
        // SAFETY: the scan is ours, and is forgotten as it ends.
        unsafe {
            match std::mem::replace(&mut self.scan, Scan::Idle) {
                Scan::Idle => {}
                Scan::Table(scan) => call(|| self.methods().scan_end.expect("a table can be scanned")(scan)),
                Scan::Index { scan, .. } => pg_sys::index_endscan(scan),
            }
        }
    }

    pub fn table_has_no_pages(&self) -> bool {
        self.table.has_no_pages()
    }

    /// Starts over, on every row.
    pub fn scan_all(&mut self) {
        use pg_sys::ScanOptions::{SO_ALLOW_PAGEMODE, SO_ALLOW_STRAT, SO_TYPE_SEQSCAN};
        self.end();
        let flags = SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE;
        // SAFETY: the table is open and the snapshot alive.
        self.scan = Scan::Table(self.in_own_memory(|| unsafe {
            let begin = self.methods().scan_begin.expect("a table can be scanned");
            call(|| begin(self.table.0, self.snapshot.0, 0, null_mut(), null_mut(), flags))
        }));
    }

    /// Starts over, on the rows that meet the conditions, which come in column order. Their values
    /// must last until the scan ends.
    pub fn seek(&mut self, conditions: &[Condition], descending: bool) {
        let direction =
            if descending { ScanDirection::BackwardScanDirection } else { ScanDirection::ForwardScanDirection };
        let index = self.index.get_or_insert_with(|| Relation::open(self.index_oid, Mode::AccessShare)).0;
        // SAFETY: the relations are open, and each key compares a column of the index with its own kind.
        unsafe {
            // While the slot pins a page, that page's dead rows cannot be pruned.
            slot::clear(self.slot.0);
            let scan = match self.scan {
                Scan::Index { scan, conditions: count, .. } if count == conditions.len() => scan,
                _ => {
                    self.end();
                    self.in_own_memory(|| {
                        super::versions::begin_index_scan(self.table.0, index, self.snapshot.0, conditions.len() as i32)
                    })
                }
            };
            self.scan = Scan::Index { scan, conditions: conditions.len(), direction };
            let key = |&Condition { column, comparison, value }: &Condition| {
                assert!(column < (*(*index).rd_index).indnkeyatts as usize, "the index lacks a column");
                let mut key = pg_sys::ScanKeyData::default();
                let flags = if value.null { pg_sys::SK_ISNULL | pg_sys::SK_SEARCHNULL } else { 0 };
                let (strategy, collation) = (comparison.strategy, *(*index).rd_indcollation.add(column));
                self.in_own_memory(|| {
                    pg_sys::ScanKeyEntryInitialize(
                        &mut key,
                        flags as i32,
                        column as i16 + 1,
                        strategy,
                        comparison.subtype,
                        collation,
                        comparison.function,
                        value.datum(),
                    );
                });
                key
            };
            let mut keys: SmallVec<[pg_sys::ScanKeyData; 2]> = conditions.iter().map(key).collect();
            self.in_own_memory(|| pg_sys::index_rescan(scan, keys.as_mut_ptr(), keys.len() as i32, null_mut(), 0));
        }
    }

    /// Moves to the row that an index entry for `place` would lead to, if there is one. Any place will do.
    pub fn visit(&mut self, place: RowId) -> bool {
        if !self.table.is_heap() || !self.table.has_page(place.page) {
            return false;
        }
        let pg_sys::TableAmRoutine {
            index_fetch_begin: Some(begin),
            index_fetch_tuple: Some(fetch),
            index_fetch_reset: Some(reset),
            ..
        } = *self.methods()
        else {
            unreachable!("a heap can be indexed")
        };
        let (slot, table, snapshot, visitor) = (self.slot.0, self.table.0, self.snapshot.0, &mut self.visitor);
        // SAFETY: the slot was made for the table. A heap takes any line of a page that exists.
        let found = unsafe {
            let visit = || {
                let visitor = *visitor.get_or_insert_with(|| begin(table));
                (*(*slot).tts_ops).clear.expect("every slot can be cleared")(slot);
                let found = fetch(visitor, &mut place.pointer(), snapshot, slot, &mut false, null_mut());
                reset(visitor);
                found
            };
            within((*slot).tts_mcxt, || call(visit))
        };
        self.read_row(found)
    }

    pub fn advance(&mut self) -> bool {
        let found = self.fetch();
        self.read_row(found)
    }

    #[inline]
    fn read_row(&mut self, found: bool) -> bool {
        if found {
            // SAFETY: the slot has just been filled.
            unsafe { slot::read_first(self.slot.0, self.width, &mut self.row) };
        }
        found
    }

    /// Reads these columns of its row into the start of `out`, whatever its width.
    pub fn read(&self, columns: &[i16], out: &mut [Value]) {
        super::trigger::SlotRow(self.slot.0).read(columns, out);
    }

    fn fetch(&mut self) -> bool {
        check_for_interrupts();
        let (slot, next, entry) = (self.slot.0, self.methods().scan_getnextslot, &mut self.entry);
        // SAFETY: the slot was made for the table that is being scanned.
        unsafe {
            let fetch = || match self.scan {
                Scan::Idle => false,
                Scan::Table(scan) => next.is_some_and(|next| next(scan, ScanDirection::ForwardScanDirection, slot)),
                // As `index_getnext_slot`, which does not tell where the entry pointed.
                Scan::Index { scan, direction, .. } => loop {
                    if !(*scan).xs_heap_continue {
                        let Some(next) = bare::index_getnext_tid(scan, direction).as_ref() else { break false };
                        *entry = *next;
                    }
                    if bare::index_fetch_heap(scan, slot) {
                        break true;
                    }
                },
            };
            within((*slot).tts_mcxt, || call(fetch))
        }
    }

    /// The columns that have not been dropped. The values last until the cursor moves.
    pub fn row(&self) -> &[Value] {
        &self.row
    }

    /// After a `seek`, the place at which to `visit` this row again. It outlasts updates that stay on the page.
    pub fn entry(&self) -> RowId {
        RowId::from_pointer(self.entry)
    }

    pub fn row_id(&self) -> RowId {
        // SAFETY: the slot is ours.
        RowId::from_pointer(unsafe { (*self.slot.0).tts_tid })
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        if !aborting() {
            self.end();
            if let Some((visitor, end)) = self.visitor.zip(self.methods().index_fetch_end) {
                // SAFETY: `visit` began it.
                unsafe { call(|| end(visitor)) };
            }
        }
    }
}
