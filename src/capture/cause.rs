//! Which writes to which sources led to a change.

#[derive(Clone, Copy)]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

const OPERATIONS: [&str; 3] = ["insert", "update", "delete"];
/// Sources past the last of these are not told apart.
const SOURCES: usize = u64::BITS as usize / OPERATIONS.len();

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Causes(pub u64);

impl Causes {
    #[inline]
    pub fn of(source: usize, operation: Operation) -> Self {
        Self(1 << (source.min(SOURCES - 1) * OPERATIONS.len() + operation as usize))
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    /// Each source's index, with the name of an operation on it.
    pub fn each(self) -> impl Iterator<Item = (usize, &'static str)> {
        let bits = (0..(u64::BITS - self.0.leading_zeros()) as usize).filter(move |bit| self.0 >> bit & 1 == 1);
        bits.map(|bit| (bit / OPERATIONS.len(), OPERATIONS[bit % OPERATIONS.len()]))
    }

    pub fn only_inserts(self) -> bool {
        self.each().all(|(_, operation)| operation == OPERATIONS[Operation::Insert as usize])
    }
}
