//! The one job table behind actions, queues and cron, and the board through which workers hear of it.

mod acts;
pub mod board;
mod channel;
mod held;
mod lanes;
mod push;
mod table;

pub use acts::{acts_sql, edge_acts_sql};
pub use channel::{Channel, Origin, cron_action, cron_table};
pub use held::{hold, hold_for_restore, is_held, is_server_held, look_for_work, resume, say_if_held};
pub use lanes::follow_nudges;
pub use push::{FailedKeys, NewJob, Pusher, running_at_depth};
pub use table::*;

use crate::pg::prepared::Statements;

const SQL: Statements = Statements(include_str!("jobs.sql"));

pub fn init() {
    board::init();
    held::init();
}
