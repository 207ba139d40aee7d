//! From the names in a statement to tables, columns and functions. Errors point at the name.

use crate::pg::constraint::{Callee, type_name};
use crate::pg::error::{Code, Error, amend, pointing_at};
use crate::pg::lock::Mode;
use crate::pg::relation::{Kind, Relation};
use crate::pg::value::{Column, Type};
use crate::pg::{Oid, acl, catalog};
use crate::syntax::{Ident, Name};
use crate::things::find_as;

pub fn is_table(relation: &Relation) -> bool {
    matches!(relation.kind(), Kind::Table | Kind::Partitioned)
}

pub fn table(text: &str, name: &Name, mode: Mode) -> Result<Oid, Error> {
    find_as("table", text, name, mode, |oid| is_table(&Relation::open(oid, Mode::AccessShare)))
        .map_err(|error| error.with_hint("Name a plain or partitioned table."))
}

/// Looks twice, so that only an owner can queue for the exclusive lock.
pub fn owned(noun: &str, text: &str, name: &Name, find: impl Fn(Mode) -> Result<Oid, Error>) -> Result<Oid, Error> {
    let look = |mode| catalog::resolve(name.schema.as_deref(), &name.name, mode);
    for mode in [Mode::None, Mode::AccessExclusive] {
        if pointing_at(text, name.offset, || look(mode).is_some_and(|relation| !acl::owns(relation))) {
            acl::not_owner(noun, name).at(text, name.offset).raise();
        }
    }
    find(Mode::AccessExclusive)
}

pub fn column(text: &str, table: Oid, name: &Ident) -> (i16, Column) {
    let columns = Relation::open(table, Mode::AccessShare).columns();
    let number = catalog::column_number(table, &name.text);
    columns.iter().find(|(found, _)| Some(*found) == number).cloned().unwrap_or_else(|| {
        let names: Vec<_> = columns.iter().map(|(_, column)| catalog::shortest_identifier(&column.name)).collect();
        let message = format!("column \"{}\" of table \"{}\" does not exist", name.text, catalog::name(table));
        Error::new(Code::ERRCODE_UNDEFINED_COLUMN, message)
            .with_hint(format!("Its columns are {}.", names.join(", ")))
            .at(text, name.offset)
            .raise()
    })
}

/// The function of a `WITH`, which `caller` must be allowed to run.
pub fn function(text: &str, name: &Name, argument: Type, result: Type, caller: Oid) -> Callee {
    let hint = format!("WITH takes a function of one {} that returns {}.", type_name(argument), type_name(result));
    let find = || match Callee::resolve(&name.to_string(), argument).filter(|callee| callee.returns(result)) {
        None => Error::new(Code::ERRCODE_DATATYPE_MISMATCH, format!("function {name} has the wrong signature"))
            .with_hint(&hint)
            .raise(),
        Some(callee) if callee.is_temporary => {
            Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, format!("function {name} is temporary"))
                .with_hint("Create it in a schema that outlasts the session.")
                .raise()
        }
        Some(callee) if !acl::may_execute(caller, callee.oid) => {
            acl::denied(format!("permission denied for function {name}"))
                .with_hint(format!("Grant EXECUTE on it to {}.", catalog::role_name(caller)))
                .raise()
        }
        Some(callee) => callee,
    };
    amend(find, |error| {
        let error = if error.is(Code::ERRCODE_UNDEFINED_FUNCTION) { error.with_hint(&hint) } else { error };
        error.without_source().at(text, name.offset)
    })
}
