//! What a transaction has changed: as rows, or folded into a difference for each group.

mod bag;
mod cause;
mod fold;
mod gather;
mod layers;
mod measure;
mod totals;

pub use bag::RowBag;
pub use cause::{Causes, Operation};
pub use fold::{Folder, GroupTable, Recipe};
pub use gather::{Gathered, Group};
pub use layers::Layers;
pub use measure::{Measure, State};
pub use totals::Totals;

/// Values as bytes. Equal bytes mean equal values, though not always the reverse.
type Image = smallvec::SmallVec<[u8; 16]>;
type ImageMap<V> = indexmap::IndexMap<Image, V, foldhash::fast::RandomState>;

/// What an entry of an `ImageMap<V>` takes.
fn entry_bytes<V>(image: &[u8]) -> usize {
    size_of::<(u64, Image, V, usize)>() + if image.len() > 16 { image.len() } else { 0 }
}
