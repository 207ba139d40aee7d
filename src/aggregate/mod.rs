//! Aggregate states that values can be added to and taken from, in any order, with exact results.
//!
//! One type serves as a group's stored state and as a pending difference to it, so a count may be
//! negative until the two are merged. A weight says how many copies of a value come, or, when
//! negative, go. Usual values allocate nothing.

pub mod codec;
mod exact;
mod extreme;
mod float_sum;
mod int_sum;
mod numeric_sum;
mod stored_numeric;
mod tallied_sum;
mod tally;
#[cfg(test)]
mod tests;

pub use extreme::Extreme;
pub use float_sum::FloatSum;
pub use int_sum::IntSum;
pub use numeric_sum::NumericSum;

pub trait Accumulator: Default + Clone {
    fn merge(&mut self, other: &Self);

    /// Whether merging this into another state would change nothing.
    fn is_zero(&self) -> bool;

    /// Appends the state. Equal states give equal bytes, however they came about.
    fn encode(&self, out: &mut Vec<u8>);

    /// Reads what `encode` wrote and advances `input`; `None` if it is cut short or malformed.
    fn decode(input: &mut &[u8]) -> Option<Self>;

    /// The memory held beyond `size_of::<Self>()`.
    fn heap_bytes(&self) -> usize;
}
