//! Bytes in chains of blocks.

use super::{Block, Id, NONE, PAYLOAD, Store};
use std::cmp::Ordering;
use std::ops::Range;

pub fn chain(first: Id, next: impl Fn(Id) -> Id) -> impl Iterator<Item = Id> {
    let present = |id| (id != NONE).then_some(id);
    std::iter::successors(present(first), move |&id| present(next(id)))
}

impl Store {
    pub(super) fn block(&self, id: Id) -> &Block {
        &self.items[id as usize - 1]
    }

    pub(super) fn block_mut(&mut self, id: Id) -> &mut Block {
        &mut self.items[id as usize - 1]
    }

    pub(super) fn pieces(&self, first: Id, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        let blocks = (0..range.end).step_by(PAYLOAD).zip(chain(first, |id| self.block(id).next));
        blocks.skip(range.start / PAYLOAD).map(move |(offset, id)| {
            &self.block(id).bytes[range.start.saturating_sub(offset)..PAYLOAD.min(range.end - offset)]
        })
    }

    /// How the first `length` bytes of a chain sort against `other`.
    pub(super) fn compare(&self, first: Id, length: usize, other: &[u8]) -> Ordering {
        let pairs = self.pieces(first, 0..length).zip(other.chunks(PAYLOAD));
        pairs.map(|(own, other)| own.cmp(other)).find(|order| order.is_ne()).unwrap_or(length.cmp(&other.len()))
    }

    fn take_block(&mut self) -> Id {
        self.head.in_use += 1;
        match self.head.first_free {
            NONE => {
                self.head.last_touched += 1;
                self.head.last_touched
            }
            free => {
                self.head.first_free = std::mem::take(&mut self.block_mut(free).next);
                free
            }
        }
    }

    /// There must be room.
    pub(super) fn write_chain(&mut self, parts: [&[u8]; 3]) -> Id {
        let first = self.take_block();
        let (mut last, mut filled) = (first, 0);
        for mut part in parts {
            while !part.is_empty() {
                if filled == PAYLOAD {
                    let next = self.take_block();
                    self.block_mut(last).next = next;
                    (last, filled) = (next, 0);
                }
                let (piece, rest) = part.split_at(part.len().min(PAYLOAD - filled));
                self.block_mut(last).bytes[filled..][..piece.len()].copy_from_slice(piece);
                (part, filled) = (rest, filled + piece.len());
            }
        }
        first
    }

    pub(super) fn free_chain(&mut self, first: Id) {
        let (count, last) = chain(first, |id| self.block(id).next).fold((0, first), |(count, _), id| (count + 1, id));
        self.block_mut(last).next = std::mem::replace(&mut self.head.first_free, first);
        self.head.in_use -= count;
    }
}
