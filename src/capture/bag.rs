//! Rows with weights: how many copies came or, when negative, went.

use super::{ImageMap, RECORD, entry_bytes};
use crate::pg::error::check_for_interrupts;
use crate::pg::memory::Memory;
use crate::pg::rows::{RowStore, memory_limit};
use crate::pg::value::{Type, Value, put_row, take_row};

/// Small bags skip the look at the limit.
const NEVER_FULL: usize = 64 * 1024;

#[derive(Default)]
pub struct RowBag {
    rows: ImageMap<i64>,
    bytes: usize,
    spills: Vec<RowStore>,
    scratch: Vec<u8>,
}

impl RowBag {
    /// Keeps everything in memory: see `is_full`.
    pub fn add(&mut self, types: &[Type], row: &[Value], weight: i64) {
        let mut image = std::mem::take(&mut self.scratch);
        image.clear();
        put_row(&mut image, types, row.iter().copied());
        self.add_image(&image, weight);
        self.scratch = image;
    }

    fn add_image(&mut self, image: &[u8], weight: i64) {
        match self.rows.get_full_mut(image) {
            Some((at, _, total)) if *total == -weight => {
                self.bytes -= entry_bytes::<i64>(image);
                self.rows.swap_remove_index(at);
            }
            Some((_, _, total)) => *total += weight,
            None => {
                self.bytes += entry_bytes::<i64>(image);
                self.rows.insert(image.into(), weight);
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes > NEVER_FULL && self.bytes > memory_limit()
    }

    pub fn spill_if_full(&mut self) {
        if !self.is_full() {
            return;
        }
        if self.spills.is_empty() {
            self.spills.push(RowStore::spill_file(&RECORD));
        }
        let mut memory = Memory::scratch();
        for (image, weight) in self.rows.drain(..) {
            memory.turn(|| self.spills[0].push(&[weight.into(), Value::bytea(&image)]));
        }
        self.bytes = 0;
    }

    pub fn absorb(&mut self, other: Self) {
        self.spills.extend(other.spills);
        for (image, weight) in other.rows {
            self.add_image(&image, weight);
        }
        self.spill_if_full();
    }

    pub fn has_spilled(&self) -> bool {
        !self.spills.is_empty()
    }

    pub fn count(&self) -> usize {
        self.rows.len() + self.spills.iter().map(RowStore::count).sum::<usize>()
    }

    /// Gives it as rows of `RECORD`.
    pub fn export(&self, mut each: impl FnMut(&[Value])) {
        self.spills.iter().for_each(|spill| spill.for_each(&mut each));
        let mut memory = Memory::scratch();
        self.rows.iter().for_each(|(image, &weight)| memory.turn(|| each(&[weight.into(), Value::bytea(image)])));
    }

    /// Takes a row that `export` gave.
    pub fn import(&mut self, record: &[Value]) {
        self.add_image(Type::BYTEA.image(&record[1]), record[0].int());
        self.spill_if_full();
    }

    /// What `each` allocates is freed after each row.
    pub fn for_each(&self, types: &[Type], mut each: impl FnMut(&[Value], i64)) {
        let (mut row, mut memory) = (Vec::new(), Memory::scratch());
        let mut visit = |image: &[u8], weight| {
            check_for_interrupts();
            memory.turn(|| {
                row.clear();
                row.extend(take_row(image, types));
                each(&row, weight);
            });
        };
        for spill in &self.spills {
            spill.for_each(|record| visit(Type::BYTEA.image(&record[1]), record[0].int()));
        }
        self.rows.iter().for_each(|(image, &weight)| visit(image, weight));
    }
}
