//! Keeping Things current: capturing changes, and settling them into the stored rows.

mod acting;
mod backlog;
mod diff;
mod early;
mod edge_jobs;
mod edge_rows;
mod edges;
mod foresee;
mod heat;
mod into;
mod journal;
mod marks;
mod memory;
mod online;
mod outcome;
mod pending;
mod progress;
mod set_keys;
mod settle;
mod standing;
mod step;
pub mod stripes;
mod survey;
mod watcher;
mod write;

pub use acting::{acts_on_rebuilds, define_act_setting, may_act};
pub use backlog::sweep_backlog;
pub use diff::{Change, Sink};
pub use early::{before_reading, forbids_workers, sees_early_settles, settle_early};
pub use edge_rows::{act_on_existing, before_truncate};
pub use foresee::own_changes;
pub use heat::{cool, regulate_heat};
pub use into::{find_index, fits_into, hash_indexes};
pub use journal::exists as has_journal;
pub use marks::{prune_history, remove_entry, save_entry};
pub use memory::{check_rows, groups_of, load_new, load_set};
pub use online::{build, move_clock};
pub use pending::{Changes, due, make_loud, request_rebuild};
pub use progress::stop_computing;
pub use settle::{act_now, is_maintaining, maintaining, on_transaction_event};
pub use standing::{has_expired, matches_entry, remedy, staleness, upkeep};
pub use step::apply;
pub use survey::{Touched, Work, survey};
pub use watcher::{CAPTURE_ROWS, CAPTURE_TRUNCATE, TriggerSpec, on_trigger};

/// The cause of a Thing's first computation, which is not counted as a recomputation.
pub const CREATED: &str = "create";
pub const REPLACED: &str = "replace";
