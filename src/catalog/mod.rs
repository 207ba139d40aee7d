//! What is defined: the objects behind each Thing, set and queue, and this database's record of their state.

mod action;
mod clock;
mod counters;
mod hints;
pub mod news;
mod options;
mod parts;
mod queue;
mod registry;
mod settings;

pub use action::{Action, Edge};
pub use clock::{now, stamp_time};
pub use counters::{Counters, add_recomputes, counters, next_number, next_version, reset_counters, with_counters};
pub use hints::Hint;
pub use options::Options;
pub use parts::{Face, Parts, STORE_SCHEMA};
pub use queue::Queue;
pub use registry::{Entry, Links, registry};
pub use settings::Settings;

pub fn init() {
    clock::init();
    counters::init();
    hints::init();
    news::init();
}
