//! From a Thing's view to all that a backend needs to keep it current.

mod cache;
mod change_join;
mod clock;
mod conditions;
mod delta;
mod history;
mod join_locks;
mod keyed;
mod probe;
mod reach;
mod regroup;
mod rules;
mod shape;
mod thing;
mod trace;

pub use cache::{Loaded, compiled, load, title};
pub use change_join::ChangedRows;
pub use clock::Tick;
pub use conditions::with_conditions;
pub use delta::{Delta, Row};
pub use history::{History, Mark, Record, change_name};
pub use keyed::Keyed;
pub use reach::{Feed, Reach};
pub use regroup::Regroup;
pub use rules::{Culprit, Refusal, check_clauses, check_partitioning};
pub use shape::{META_COLUMNS, Meta, STAMP, Shape, Store};
pub use thing::{Engine, Source, Thing};
