//! The check constraint that holds a table's rules, and what else rules and migrations need of PostgreSQL.

mod callee;
mod document;
mod fields;
mod reading;
mod site;
mod stored;
mod violation;

pub use callee::{Callee, function_name};
pub use document::Document;
pub use fields::{Field, fields, type_name};
pub use reading::Reader;
pub use site::{CheckCall, Site};
pub(super) use stored::CONSTRAINT_RELATION;
pub use stored::{StoredCheck, add_unchecked, free_name, is_copy_of_a_restore};
pub use violation::{Violation, overhear, raise_check_violation};
