//! Keeping Things current: capturing changes, and settling them into the stored rows.

mod diff;
mod early;
mod edge_jobs;
mod edge_rows;
mod edges;
mod into;
mod memory;
mod pending;
mod settle;
mod standing;
mod step;
mod survey;
mod watcher;
mod write;

pub use diff::{Change, Sink};
pub use early::{before_reading, forbids_workers, sees_early_settles, settle_early};
pub use edge_rows::{act_on_existing, before_truncate};
pub use edges::{act_now, define_act_setting};
pub use into::{find_index, fits_into, hash_indexes};
pub use memory::{check_rows, groups_of, load_new, load_set};
pub use pending::{Changes, due, request_rebuild};
pub use settle::{is_maintaining, on_transaction_event};
pub use standing::{has_expired, has_unseen_rows, staleness, upkeep};
pub use step::apply;
pub use survey::{Work, survey};
pub use watcher::{CAPTURE_ROWS, CAPTURE_TRUNCATE, TriggerSpec, on_trigger};

/// The cause of a Thing's first computation, which is not counted as a recomputation.
pub const CREATED: &str = "create";
pub const REPLACED: &str = "replace";
