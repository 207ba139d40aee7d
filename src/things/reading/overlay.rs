//! Rows that a read has computed, to stand in for stored ones.

use crate::pg::HashSet;
use crate::pg::cursor::RowId;
use crate::pg::equality::KeySet;
use crate::pg::memory::Memory;
use crate::pg::value::{Type, Value};
use crate::things::compile::Shape;
use crate::things::engine::{Change, Sink};

pub struct Overlay {
    /// The stored rows that no longer hold.
    pub replaced: HashSet<RowId>,
    types: Vec<Type>,
    /// One run of values for each row.
    values: Vec<Value>,
    keys: KeySet,
    rows_by_key: Vec<Vec<usize>>,
    pub bytes: usize,
    memory: Memory,
}

impl Overlay {
    pub fn new(shape: &Shape) -> Self {
        let (types, keys) = (shape.types.clone(), KeySet::new(*shape.key()));
        Self {
            replaced: HashSet::default(),
            types,
            values: Vec::new(),
            keys,
            rows_by_key: Vec::new(),
            bytes: 0,
            memory: Memory::scratch(),
        }
    }

    pub fn add(&mut self, row: &[Value]) {
        let number = self.count();
        self.memory.run(|| {
            let copies = self.types.iter().zip(row).map(|(ty, &value)| ty.copy(value));
            self.values.extend(copies);
            let at = self.keys.insert(row[0]);
            self.rows_by_key.resize_with(self.keys.keys().len(), Vec::new);
            self.rows_by_key[at].push(number);
        });
        let sizes = self
            .types
            .iter()
            .zip(self.row(number))
            .map(|(ty, value)| 64 + if value.is_null() { 0 } else { ty.image(value).len() });
        self.bytes += sizes.sum::<usize>();
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.types.len()
    }

    pub fn row(&self, number: usize) -> &[Value] {
        &self.values[number * self.types.len()..][..self.types.len()]
    }

    pub fn rows_of(&self, key: Value) -> &[usize] {
        self.keys.position(key).map_or(&[], |at| &self.rows_by_key[at])
    }
}

impl Sink for Overlay {
    fn put(&mut self, change: Change) -> Option<RowId> {
        self.replaced.extend(change.old.map(|(id, _)| id));
        change.new.into_iter().for_each(|(values, _)| self.add(values));
        None
    }
}
