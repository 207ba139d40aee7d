//! How many values there are of each class, such as a display scale or NaN.
//!
//! A sum alone cannot forget that it once met a NaN or a long fraction; these counts can.

use smallvec::SmallVec;

use super::Accumulator;
use super::codec::{put_int, take_int_as};

pub(super) type Class = i16;

// Classes from zero up are for finite values, and mean what each sum says.
const NAN: Class = -1;
const INFINITY: Class = -2;
const NEGATIVE_INFINITY: Class = -3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum NonFinite {
    NaN,
    Infinity,
    NegativeInfinity,
}

impl NonFinite {
    pub fn class(self) -> Class {
        match self {
            Self::NaN => NAN,
            Self::Infinity => INFINITY,
            Self::NegativeInfinity => NEGATIVE_INFINITY,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Tally {
    /// In class order, and without zero counts.
    counts: SmallVec<[(Class, i64); 3]>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, class: Class, weight: i64) {
        let index = self.counts.partition_point(|&(other, _)| other < class);
        match self.counts.get_mut(index) {
            Some((other, count)) if *other == class => {
                *count = count.wrapping_add(weight);
                if *count == 0 {
                    self.counts.remove(index);
                }
            }
            _ if weight == 0 => {}
            _ => self.counts.insert(index, (class, weight)),
        }
    }

    pub fn count(&self) -> i64 {
        let counts = self.counts.iter().map(|&(_, count)| count);
        counts.fold(0, i64::wrapping_add)
    }

    /// The classes that have values, lowest first.
    pub fn present(&self) -> impl Iterator<Item = Class> {
        let counts = self.counts.iter();
        counts.filter_map(|&(class, count)| (count > 0).then_some(class))
    }

    /// The sum, when values that are not finite decide it.
    pub fn non_finite_sum(&self) -> Option<NonFinite> {
        let has = |class| self.present().any(|present| present == class);
        match (has(NAN), has(INFINITY), has(NEGATIVE_INFINITY)) {
            (true, _, _) | (_, true, true) => Some(NonFinite::NaN),
            (_, true, _) => Some(NonFinite::Infinity),
            (_, _, true) => Some(NonFinite::NegativeInfinity),
            _ => None,
        }
    }
}

impl Accumulator for Tally {
    fn merge(&mut self, other: &Self) {
        for &(class, count) in &other.counts {
            self.add(class, count);
        }
    }

    fn is_zero(&self) -> bool {
        self.counts.is_empty()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_int(out, self.counts.len() as i128);
        for &(class, count) in &self.counts {
            put_int(out, class.into());
            put_int(out, count.into());
        }
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        let mut tally = Self::default();
        let mut previous = NEGATIVE_INFINITY - 1;
        for _ in 0..take_int_as::<u16>(input)? {
            let class = take_int_as(input).filter(|&class| class > previous)?;
            let count = take_int_as(input).filter(|&count| count != 0)?;
            tally.counts.push((class, count));
            previous = class;
        }
        Some(tally)
    }

    fn heap_bytes(&self) -> usize {
        if self.counts.spilled() { self.counts.capacity() * size_of::<(Class, i64)>() } else { 0 }
    }
}
