//! Cells. A set is compiled, captured and read as a Thing over one table; here is what only sets have.

mod definition;
mod show;
mod status;

pub use show::show_sql;
pub use status::{status, tally};
