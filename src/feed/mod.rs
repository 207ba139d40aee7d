//! The log of the keys that commits changed in live relations. Followers read the rows themselves, so a key
//! too many does no harm, and writers need no lock and no order.

mod log;
mod state;
mod tap;

pub use log::{Entry, each_entry, next_notification, on_transaction_event, prune};
pub use state::{Live, lives, restart};
pub use tap::Tap;

use crate::pg::prepared::Statements;

/// The name of the trigger that makes a relation live.
pub const TRIGGER: &str = "asql_live";
pub const SQL: Statements = Statements(include_str!("feed.sql"));
