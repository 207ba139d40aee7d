//! A table's rules are one check constraint, so PostgreSQL runs them for every write, hands them to partitions,
//! follows renames and dumps them. One constraint for each column was rejected: none could name the others' problems.

mod checker;
mod definition;
mod following;
mod manage;
mod show;
mod unique;

pub use checker::{Checker, check_row};
pub use following::{keeping_rules, note_dropped};
pub use manage::{create, drop};
pub use show::status;
