//! What tells one cached answer from another.

use super::store::Label;
use crate::pg::local::Local;
use crate::pg::lock::{Mode, ValueLock};
use crate::pg::{answer, role, xact};
use std::hash::BuildHasher;

pub const LONGEST_KEY: usize = 4096;
/// How much of a name is the database, and how much the database and the role.
pub const DATABASE_BYTES: usize = 4;
pub const SCOPE_BYTES: usize = 8;

/// Seeded in the postmaster, so that all backends agree and no caller can foresee it.
static HASHER: Local<foldhash::quality::RandomState> = Local::new();

pub fn init() {
    HASHER.with(|_| {});
}

/// A key or a prefix, behind the current database and role.
pub fn put_name(out: &mut Vec<u8>, key: &[u8]) {
    out.extend([xact::database(), role::current()].map(|oid| oid.to_u32().to_ne_bytes()).as_flattened());
    out.extend_from_slice(key);
}

/// A name, then the settings, then the query's text.
pub struct Question {
    bytes: Vec<u8>,
    name_end: usize,
    context_end: usize,
    hash: u64,
}

impl Question {
    pub fn new(key: &[u8], query: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(key.len() + query.len() + 160);
        put_name(&mut bytes, key);
        let name_end = bytes.len();
        answer::put_context(&mut bytes);
        let context_end = bytes.len();
        bytes.extend_from_slice(query);
        let hash = HASHER.with(|hasher| hasher.hash_one(&bytes));
        Self { bytes, name_end, context_end, hash }
    }

    pub fn label(&self) -> Label<'_> {
        Label { bytes: &self.bytes, name_length: self.name_end, hash: self.hash }
    }

    pub fn name(&self) -> &[u8] {
        &self.bytes[..self.name_end]
    }

    pub fn context(&self) -> &[u8] {
        &self.bytes[self.name_end..self.context_end]
    }

    /// Held while computing. As one of PostgreSQL's own, it is released by any error, its wait can be cancelled,
    /// and the deadlock detector sees it.
    pub fn lock(&self) -> ValueLock {
        const SPACE: u8 = 0xca;
        ValueLock { object: (self.hash >> 32) as u32, space: SPACE, value: self.hash as u32, mode: Mode::Exclusive }
    }
}
