//! `MIN` or `MAX` over opaque byte images, in constant space.
//!
//! Only the best value that came and the best that went are kept. That is enough to tell whether
//! the best one survives; when it does not, its successor is unknown and the group is read again.
//! The two must not cancel before then: the runners-up of a difference are already forgotten.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::codec::{put_bytes, put_int, take_bytes, take_int_as};

/// Methods that compare take `better`, which says `Less` when its first value is the better one.
/// It is not asked about identical bytes, and its ties are broken by bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Extreme {
    added: Best,
    removed: Best,
    count: i64,
}

impl Extreme {
    pub fn add(&mut self, value: &[u8], weight: i64, better: &mut impl FnMut(&[u8], &[u8]) -> Ordering) {
        self.count = self.count.wrapping_add(weight);
        let side = if weight > 0 { &mut self.added } else { &mut self.removed };
        side.offer(value, weight.unsigned_abs(), better);
    }

    pub fn merge(&mut self, other: &Self, better: &mut impl FnMut(&[u8], &[u8]) -> Ordering) {
        let Self { added, removed, .. } = other;
        self.count = self.count.wrapping_add(other.count);
        self.added.offer(&added.value, added.copies, better);
        self.removed.offer(&removed.value, removed.copies, better);
    }

    /// Nets what went against what came, once a difference is merged into a stored state.
    ///
    /// True when the extreme is known or no values remain. False, with nothing changed, when the
    /// group must be read again.
    pub fn resolve(&mut self) -> bool {
        if self.count == 0 {
            *self = Self::default();
            return true;
        }
        // Whatever went had come before, so a removed value that differs from the best is worse.
        let lost = if self.removed.value == self.added.value { self.removed.copies } else { 0 };
        if self.count < 0 || lost >= self.added.copies {
            return false;
        }
        self.added.copies -= lost;
        self.removed = Best::default();
        true
    }

    /// The extreme, once [`resolve`](Self::resolve) has said that it is known.
    pub fn value(&self) -> Option<&[u8]> {
        (self.added.copies > 0).then_some(&self.added.value)
    }

    pub fn count(&self) -> i64 {
        self.count
    }

    /// Whether merging this into another state would change nothing.
    pub fn is_zero(&self) -> bool {
        self.count == 0 && self.added.copies == 0 && self.removed.copies == 0
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_int(out, self.count.into());
        self.added.encode(out);
        self.removed.encode(out);
    }

    pub fn decode(input: &mut &[u8]) -> Option<Self> {
        Some(Self { count: take_int_as(input)?, added: Best::decode(input)?, removed: Best::decode(input)? })
    }

    pub fn heap_bytes(&self) -> usize {
        self.added.heap_bytes() + self.removed.heap_bytes()
    }
}

/// The best value offered so far. With no copies there is none, and `value` is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Best {
    value: SmallVec<[u8; 16]>,
    copies: u64,
}

impl Best {
    fn offer(&mut self, value: &[u8], copies: u64, better: &mut impl FnMut(&[u8], &[u8]) -> Ordering) {
        let held = self.value.as_slice();
        if copies == 0 {
            return;
        }
        if value == held {
            self.copies = self.copies.saturating_add(copies);
        } else if self.copies == 0 || better(value, held).then_with(|| value.cmp(held)).is_lt() {
            self.value.clear();
            self.value.extend_from_slice(value);
            self.copies = copies;
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_int(out, self.copies.into());
        if self.copies > 0 {
            put_bytes(out, &self.value);
        }
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        let copies = take_int_as(input)?;
        let value = match copies {
            0 => SmallVec::new(),
            _ => SmallVec::from_slice(take_bytes(input)?),
        };
        Some(Self { value, copies })
    }

    fn heap_bytes(&self) -> usize {
        if self.value.spilled() { self.value.capacity() } else { 0 }
    }
}
