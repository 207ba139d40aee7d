//! The sum and count of integers.

use super::Accumulator;
use super::codec::{put_int, take_int, take_int_as};

/// Arithmetic wraps: the sum of any real rows fits, so an overflow on the way there cancels out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
// Packed, because the 16-byte alignment of `i128` would add a third to the size.
#[repr(Rust, packed(8))]
pub struct IntSum {
    total: i128,
    count: i64,
}

impl IntSum {
    #[inline]
    pub fn add(&mut self, value: i64, weight: i64) {
        self.merge(&Self { total: i128::from(value) * i128::from(weight), count: weight });
    }

    pub fn count(&self) -> i64 {
        self.count
    }

    pub fn total(&self) -> i128 {
        self.total
    }
}

impl Accumulator for IntSum {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.total = self.total.wrapping_add(other.total);
        self.count = self.count.wrapping_add(other.count);
    }

    fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_int(out, self.count.into());
        put_int(out, self.total);
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        let count = take_int_as(input)?;
        let total = take_int(input)?;
        Some(Self { total, count })
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}
