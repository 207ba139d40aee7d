//! What `DO`, `NOTIFY` and `MAIL` mean, whether a Thing, a set, a queue or a cron asks for them.

mod define;
mod parcel;
mod rights;
mod scope;
mod shadow;
mod sql;

pub use define::{define, define_edges, uses};
pub use parcel::Dispatch;
pub use rights::init;
pub use scope::{Occasion, Scope};
pub use shadow::would_do;
pub use sql::SqlAction;
