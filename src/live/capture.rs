//! The trigger function of a live table.

use super::TRUNCATE;
use crate::feed::Tap;
use crate::pg::Oid;
use crate::pg::cursor::Cursor;
use crate::pg::lock::Mode;
use crate::pg::memory::Memory;
use crate::pg::relation::Relation;
use crate::pg::snapshot::Pinned;
use crate::pg::trigger::{Firing, Numbered};

pub fn on_trigger(firing: &Firing) {
    let Some(tap) = Tap::of(firing.relation()) else { return };
    match &firing.rows {
        [None, None] if TRUNCATE.matches(&firing.trigger()) => record_all(&tap, firing.relation()),
        [old, new] => tap.record(old.as_ref(), new.as_ref()),
    }
}

/// Followers know only keys, so they are told each one that goes.
fn record_all(tap: &Tap, table: Oid) {
    let (numbers, snapshot) = (Relation::open(table, Mode::AccessShare).column_numbers(), Pinned::latest());
    let (mut cursor, mut memory) =
        (Cursor::open(table, Oid::INVALID, Mode::AccessShare, snapshot.get()), Memory::scratch());
    cursor.scan_all();
    while cursor.advance() {
        memory.turn(|| tap.record(Some(&Numbered(&numbers, cursor.row())), None::<&Numbered>));
    }
}
