//! Secrets, and the mailers that use them.

mod deeds;
mod mailers;
mod vault;
mod witness;

pub use deeds::{check_owner, claim_name, is_deed, owner_of, remove, remove_deeded};
pub use mailers::{Mailer, create_mailer};
pub use vault::{check_use, create_secret, init, reveal};
pub use witness::{set_witness, update_witness};

use crate::pg::prepared::Statements;

const SQL: Statements = Statements(include_str!("owned.sql"));
