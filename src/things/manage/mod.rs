//! Making, dropping and mending Things.

mod carry;
mod create;
mod ddl;
mod define;
mod drop;
mod guard;
mod hidden;
mod reconcile;
mod steer;
mod triggers;
mod upgrade;

pub use create::create;
pub use ddl::{around_ddl, own_ddl};
pub use drop::{build_if_due, drop_things, find, find_as, refresh, refresh_if_due};
pub use guard::refuse_write;
pub use steer::steer;
pub use upgrade::{adopt_if_upgraded, follow_update, mend_triggers};
