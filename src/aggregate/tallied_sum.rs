//! The state that float and numeric sums share: an exact total of the finite values, and a tally of all.

use super::Accumulator;
use super::exact::Exact;
use super::tally::Tally;

#[derive(Debug, Clone, Default)]
pub struct TalliedSum<const BASE: u32> {
    pub(super) finite: Exact<BASE>,
    pub(super) tally: Tally,
}

impl<const BASE: u32> TalliedSum<BASE> {
    pub fn count(&self) -> i64 {
        self.tally.count()
    }
}

impl<const BASE: u32> Accumulator for TalliedSum<BASE> {
    fn merge(&mut self, other: &Self) {
        self.finite.merge(&other.finite);
        self.tally.merge(&other.tally);
    }

    fn is_zero(&self) -> bool {
        self.finite.is_zero() && self.tally.is_zero()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        self.finite.encode(out);
        self.tally.encode(out);
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        let finite = Exact::decode(input)?;
        let tally = Tally::decode(input)?;
        Some(Self { finite, tally })
    }

    fn heap_bytes(&self) -> usize {
        self.finite.heap_bytes() + self.tally.heap_bytes()
    }
}
