//! Comparing fresh rows with stored ones, and handing on only the differences.

use crate::capture::Causes;
use crate::pg::HashMap;
use crate::pg::cursor::{Cursor, RowId};
use crate::pg::memory::Memory;
use crate::pg::value::{Type, Value};
use crate::things::compile::{Meta, Shape};
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub struct Change<'a> {
    /// The whole stored row.
    pub old: Option<(RowId, &'a [Value])>,
    /// The values, and the state.
    pub new: Option<(&'a [Value], Option<&'a [u8]>)>,
    pub causes: Causes,
}

pub trait Sink {
    /// Says where the new row lies, if it was stored.
    fn put(&mut self, change: Change) -> Option<RowId>;
}

/// A bit for each row, so that ten million rows take a few megabytes.
#[derive(Default)]
pub struct RowSet(HashMap<u32, SmallVec<[u64; 2]>>);

impl RowSet {
    pub fn insert(&mut self, row: RowId) {
        let (words, word) = (self.0.entry(row.page).or_default(), usize::from(row.line / 64));
        words.resize(words.len().max(word + 1), 0);
        words[word] |= 1 << (row.line % 64);
    }

    pub fn contains(&self, row: RowId) -> bool {
        self.0
            .get(&row.page)
            .and_then(|words| words.get(usize::from(row.line / 64)))
            .is_some_and(|word| word >> (row.line % 64) & 1 == 1)
    }
}

pub struct Diff<'a> {
    pub shape: &'a Shape,
    pub cursor: Cursor,
    sink: &'a mut dyn Sink,
    /// The stored rows that a fresh row has accounted for.
    seen: RowSet,
}

impl<'a> Diff<'a> {
    pub fn new(shape: &'a Shape, cursor: Cursor, sink: &'a mut dyn Sink) -> Self {
        Self { shape, cursor, sink, seen: RowSet::default() }
    }

    /// Replaces the row that the cursor is on, if `found`.
    pub fn replace(&mut self, found: bool, new: Option<(&[Value], Option<&[u8]>)>, causes: Causes) -> Option<RowId> {
        let old = found.then(|| (self.cursor.row_id(), self.cursor.row()));
        match (old, new) {
            (None, None) => None,
            (Some((id, row)), Some((values, state)))
                if self.shape.same_values(row, values, values.len()) && self.state_of(row) == state =>
            {
                Some(id)
            }
            _ => self.sink.put(Change { old, new, causes }),
        }
    }

    pub fn state_of<'r>(&self, row: &'r [Value]) -> Option<&'r [u8]> {
        let state = &row[self.shape.place(Meta::State)];
        (!state.is_null()).then(|| Type::BYTEA.image(state))
    }

    /// Takes a fresh row. `may_exist` is false when nothing is stored yet.
    pub fn offer(&mut self, values: &[Value], state: Option<&[u8]>, causes: Causes, may_exist: bool) {
        let (shape, seen) = (self.shape, &self.seen);
        let mut find = |exact: bool| {
            shape.find_group(&mut self.cursor, values, |at| {
                !seen.contains(at.row_id()) && (!exact || shape.same_values(at.row(), values, values.len()))
            })
        };
        let found = may_exist && (shape.repeats && find(true) || find(false));
        let old = found.then(|| self.cursor.row_id());
        let new = self.replace(found, Some((values, state)), causes);
        old.into_iter().chain(new).filter(|_| may_exist).for_each(|row| self.seen.insert(row));
    }

    /// Removes the rows, of one key or of all, that no fresh row has accounted for.
    pub fn sweep(&mut self, key: Option<Value>, causes: Causes) {
        match key {
            Some(key) => self.shape.seek_key(&mut self.cursor, key),
            None => self.cursor.scan_all(),
        }
        let mut memory = Memory::scratch();
        while self.cursor.advance() {
            memory.turn(|| {
                if !self.seen.contains(self.cursor.row_id())
                    && key.is_none_or(|key| self.shape.key().equal(key, self.cursor.row()[0]))
                {
                    self.replace(true, None, causes);
                }
            });
        }
    }
}

/// Tells the first, and lets the second store.
impl Sink for (&mut dyn Sink, &mut dyn Sink) {
    fn put(&mut self, change: Change) -> Option<RowId> {
        self.0.put(change);
        self.1.put(change)
    }
}
