//! Entries in a fixed number of blocks. An entry is a chain of them, so free memory never fragments.
//!
//! A hash table finds an entry by its label, a tree finds entries by the beginning of their names, and a clock
//! hand evicts those that have not been used since it last passed. All zeroes is an empty store.

mod blocks;
mod order;
#[cfg(test)]
mod tests;

use crate::pg::answer::Headed;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub type Store = Headed<Head, [Block]>;

/// A block's place, counted from 1.
type Id = u32;
const NONE: Id = 0;
const PAYLOAD: usize = 440;
const _: () = assert!(size_of::<Block>() == 512);

#[derive(Default)]
pub struct Head {
    last_serial: u64,
    root: Id,
    first_free: Id,
    /// Blocks after this one have never been used.
    last_touched: Id,
    in_use: u32,
    hand: Id,
}

#[repr(C)]
pub struct Block {
    /// In its entry, or among the free ones.
    next: Id,
    /// The hash table has a bucket in each block, whatever else that holds.
    bucket: Id,
    /// Only in an entry's first block.
    header: Header,
    bytes: [u8; PAYLOAD],
}

#[derive(Default)]
struct Header {
    /// Never given twice, and 0 where no entry starts.
    serial: u64,
    since: i64,
    /// 0 while there is no answer.
    expires: i64,
    hash: u32,
    next_in_bucket: Id,
    children: [Id; 2],
    name_end: u32,
    label_end: u32,
    grounds_end: u32,
    value_end: u32,
    is_used: AtomicBool,
    is_unshared: bool,
}

/// What an entry is found by. Its first bytes are its name, which others may share.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub bytes: &'a [u8],
    pub name_length: usize,
    pub hash: u64,
}

#[derive(Default)]
pub struct Answer<'a> {
    pub grounds: &'a [u8],
    pub value: &'a [u8],
    pub since: i64,
    pub expires: i64,
}

/// Good until its entry is removed, evicted or filled.
#[derive(Clone, Copy)]
pub struct Claim(u64);

pub struct Entry<'a> {
    store: &'a Store,
    id: Id,
    header: &'a Header,
}

impl<'a> Entry<'a> {
    pub fn is_fresh(&self, now: i64, lifetime: i64) -> bool {
        now < self.header.expires && now - self.header.since < lifetime
    }

    pub fn is_unshared(&self) -> bool {
        self.header.is_unshared
    }

    /// The length, and the bytes in pieces.
    pub fn grounds(&self) -> (usize, impl Iterator<Item = &'a [u8]>) {
        self.part(self.header.label_end..self.header.grounds_end)
    }

    pub fn value(&self) -> (usize, impl Iterator<Item = &'a [u8]>) {
        self.part(self.header.grounds_end..self.header.value_end)
    }

    fn part(&self, range: Range<u32>) -> (usize, impl Iterator<Item = &'a [u8]>) {
        (range.len(), self.store.pieces(self.id, range.start as usize..range.end as usize))
    }
}

impl Store {
    fn header(&self, id: Id) -> &Header {
        &self.block(id).header
    }

    fn header_mut(&mut self, id: Id) -> &mut Header {
        &mut self.block_mut(id).header
    }

    fn bucket_of(&self, hash: u32) -> Id {
        hash % self.items.len() as u32 + 1
    }

    fn bucket(&self, hash: u32) -> impl Iterator<Item = Id> {
        let first = self.block(self.bucket_of(hash)).bucket;
        blocks::chain(first, |id| self.header(id).next_in_bucket)
    }

    /// Counts as a use.
    pub fn find(&self, label: Label) -> Option<Entry<'_>> {
        let wanted = (label.hash as u32, label.name_length as u32, label.bytes.len() as u32);
        let mut entries = self.bucket(wanted.0).map(|id| Entry { store: self, id, header: self.header(id) });
        let entry = entries.find(|Entry { id, header, .. }| {
            (header.hash, header.name_end, header.label_end) == wanted
                && self.compare(*id, label.bytes.len(), label.bytes).is_eq()
        })?;
        // Most hits then write nothing that other processors have cached.
        if !entry.header.is_used.load(Relaxed) {
            entry.header.is_used.store(true, Relaxed);
        }
        Some(entry)
    }

    fn find_or_add(&mut self, label: Label) -> Id {
        match self.find(label) {
            Some(entry) => entry.id,
            None => {
                let id = self.add(label, Answer::default());
                *self.header_mut(id).is_used.get_mut() = true;
                id
            }
        }
    }

    /// Any answer that the entry has stays until it is filled again.
    pub fn claim(&mut self, label: Label) -> Claim {
        let id = self.find_or_add(label);
        Claim(self.header(id).serial)
    }

    /// Until it is next filled.
    pub fn mark_unshared(&mut self, label: Label) {
        let id = self.find_or_add(label);
        self.header_mut(id).is_unshared = true;
    }

    /// False if the claim has lapsed.
    pub fn fill(&mut self, label: Label, claim: Claim, answer: Answer) -> bool {
        let Some(id) = self.find(label).filter(|entry| entry.header.serial == claim.0).map(|entry| entry.id) else {
            return false;
        };
        self.remove(id);
        self.add(label, answer);
        true
    }

    /// Removes the entry with the least name that begins with `prefix`, and gives that name and its expiry.
    pub fn remove_first_under(&mut self, prefix: &[u8]) -> Option<(Vec<u8>, i64)> {
        let id = self.first_under(prefix)?;
        let expires = self.header(id).expires;
        Some((self.remove(id), expires))
    }

    fn add(&mut self, label: Label, answer: Answer) -> Id {
        let label_end = label.bytes.len();
        let grounds_end = label_end + answer.grounds.len();
        let value_end = grounds_end + answer.value.len();
        self.make_room(value_end.div_ceil(PAYLOAD));
        let id = self.write_chain([label.bytes, answer.grounds, answer.value]);
        let (hash, bucket) = (label.hash as u32, self.bucket_of(label.hash as u32));
        self.head.last_serial += 1;
        *self.header_mut(id) = Header {
            serial: self.head.last_serial,
            since: answer.since,
            expires: answer.expires,
            hash,
            next_in_bucket: std::mem::replace(&mut self.block_mut(bucket).bucket, id),
            name_end: label.name_length as u32,
            label_end: label_end as u32,
            grounds_end: grounds_end as u32,
            value_end: value_end as u32,
            ..Header::default()
        };
        self.enter_in_order(id, &label.bytes[..label.name_length]);
        id
    }

    /// Gives the entry's name.
    fn remove(&mut self, id: Id) -> Vec<u8> {
        let &Header { hash, next_in_bucket, name_end, .. } = self.header(id);
        let name = self.pieces(id, 0..name_end as usize).collect::<Vec<_>>().concat();
        self.leave_order(id, &name);
        match self.bucket(hash).take_while(|&other| other != id).last() {
            Some(before) => self.header_mut(before).next_in_bucket = next_in_bucket,
            None => self.block_mut(self.bucket_of(hash)).bucket = next_in_bucket,
        }
        self.header_mut(id).serial = 0;
        self.free_chain(id);
        name
    }

    fn make_room(&mut self, blocks: usize) {
        assert!(blocks <= self.items.len(), "an entry is larger than the store");
        while self.head.in_use as usize + blocks > self.items.len() {
            self.head.hand = self.head.hand % self.head.last_touched + 1;
            let header = self.header_mut(self.head.hand);
            if header.serial != 0 && !std::mem::take(header.is_used.get_mut()) {
                self.remove(self.head.hand);
            }
        }
    }
}
