//! Where stored rows and their join partners were last seen, which mostly saves the way down their index.
//!
//! A hint may be outdated, or another row's. Whoever follows one checks what is there.

use crate::pg::cursor::{Condition, Cursor, RowId};
use crate::pg::shared::Shared;
use crate::pg::writer::Written;
use crate::pg::{Oid, xact};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A prime, so that evenly spaced keys do not share places.
const PLACES: u64 = 1_048_573;
const MIX: u64 = 0x9e37_79b9_7f4a_7c15;

/// In each, from the top: 16 bits that tell its rows apart, the line, and the page. No line is 0.
static TABLE: Shared<AtomicU64> = Shared::new(c"asql hints", || PLACES as usize);

pub(super) fn init() {
    TABLE.request();
}

pub struct Hint {
    place: &'static AtomicU64,
    tag: u64,
}

impl Hint {
    /// Consecutive hashes lie side by side.
    #[inline]
    pub fn of(table: Oid, hash: i64) -> Self {
        let table = u64::from(xact::database().to_u32()) << 32 | u64::from(table.to_u32());
        let row = table.wrapping_mul(MIX).wrapping_add(hash as u64);
        Self { place: &TABLE.get()[(row % PLACES) as usize], tag: (row / PLACES).wrapping_mul(MIX) >> 48 }
    }

    /// Moves to a row that `is_it`: where the hint says, or else among those that the index finds by `conditions`.
    #[inline]
    pub fn find<C: AsRef<[Condition]>>(
        &self,
        cursor: &mut Cursor,
        conditions: impl FnOnce() -> C,
        is_it: impl Fn(&Cursor) -> bool,
    ) -> bool {
        if self.get().is_some_and(|place| cursor.visit(place) && is_it(cursor)) {
            return true;
        }
        cursor.seek(conditions().as_ref(), false);
        while cursor.advance() {
            if is_it(cursor) {
                self.set(cursor.entry());
                return true;
            }
        }
        false
    }

    /// A hint lasts as long as an index entry does.
    #[inline]
    pub fn note_write(row: Written, hint: impl FnOnce() -> Self) -> RowId {
        if row.has_entries {
            hint().set(row.id);
        }
        row.id
    }

    #[inline]
    fn get(&self) -> Option<RowId> {
        let word = self.place.load(Relaxed);
        Some(RowId { page: word as u32, line: (word >> 32) as u16 })
            .filter(|row| word >> 48 == self.tag && row.line > 0)
    }

    /// `row` is where an index would point.
    #[inline]
    fn set(&self, row: RowId) {
        self.place.store(self.tag << 48 | u64::from(row.line) << 32 | u64::from(row.page), Relaxed);
    }
}
