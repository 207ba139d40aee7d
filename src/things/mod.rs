//! Things: GROUP BY results that are kept current. `docs/architecture.md` has the invariants.

mod compile;
mod engine;
mod manage;
mod reading;

pub use compile::define_settings;
pub use engine::{before_reading, on_transaction_event, on_trigger};
pub use manage::{around_ddl, create, drop_things, find_thing, own_ddl, refresh, refuse_write};
pub use reading::{Reader, count_rows, explain, explain_sql, show, show_sql, status, verify, verify_sql};
