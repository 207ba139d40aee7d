//! A migration is a labelled view with its reader's rights. Its query is its whole definition.

mod manage;
mod show;
mod upgrade;

pub use manage::{create, drop};
pub use show::status;
pub use upgrade::migrate;

const LABEL: &str = "migration";
