//! What a transaction has changed: as rows, or folded into a difference for each group.

mod bag;
mod cause;
mod fold;
mod gather;
mod layers;
mod measure;
mod totals;

use crate::pg::value::Type;

pub use bag::RowBag;
pub use cause::{Causes, Operation};
pub use fold::{Folder, GroupTable, Recipe};
pub use gather::{Gathered, Group};
pub use layers::Layers;
pub use measure::{Measure, State};
pub use totals::Totals;

/// A change outside memory: a row's weight and its image, or a group's hash and its difference.
const RECORD: [Type; 2] = [Type::INT8, Type::BYTEA];

/// Values as bytes. Equal bytes mean equal values, though not always the reverse.
type Image = smallvec::SmallVec<[u8; 16]>;
type ImageMap<V> = indexmap::IndexMap<Image, V, foldhash::fast::RandomState>;

/// What an entry of an `ImageMap<V>` takes.
fn entry_bytes<V>(image: &[u8]) -> usize {
    size_of::<(u64, Image, V, usize)>() + if image.len() > 16 { image.len() } else { 0 }
}
