//! What is defined: the objects behind each Thing, and this database's record of their state.

mod counters;
mod options;
mod parts;
mod registry;

pub use counters::{add_recomputes, counters, init, next_version, reset_counters};
pub use options::Options;
pub use parts::{Face, Parts, STORE_SCHEMA};
pub use registry::{Entry, Links, registry};
