//! What the cache needs of PostgreSQL: a query's answer, and all that decides whether it may be used again.

mod context;
mod ground;
mod moment;
mod region;
mod rows;
mod watch;

pub use context::put_context;
pub use ground::{Ground, catalog_changes};
pub use moment::{OldSnapshot, has_changed_rows, monotonic_micros, transaction_horizon};
pub use region::{Headed, Region};
pub use rows::{jsonb_from_pieces, rows_as_jsonb};
pub use watch::{adopt, watched};

pub fn init() {
    ground::init();
    watch::init();
}
