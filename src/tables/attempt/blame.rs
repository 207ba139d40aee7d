//! From the error of a write to the fields at fault. No problem repeats a value.

use super::Problems;
use super::constraints::{self, Constraint, Kind};
use super::write::{Assigned, Manner, Write};
use crate::pg::constraint::Violation;
use crate::pg::error::Code;
use crate::pg::{Oid, catalog};
use crate::rules::IS_REQUIRED;
use std::collections::BTreeMap;

pub const IS_NOT_VALID: &str = "is not valid";
pub const IS_TOO_LONG: &str = "is too long";

fn names(table: Oid, columns: &[i16]) -> Vec<String> {
    columns.iter().filter(|&&column| column > 0).map(|&column| catalog::column_name(table, column)).collect()
}

pub fn blame_columns(table: Oid, columns: &[i16], problem: &str, problems: &mut Problems) {
    names(table, columns).iter().for_each(|name| problems.add(name, problem));
}

pub fn problem(kind: Kind) -> &'static str {
    match kind {
        Kind::Check => IS_NOT_VALID,
        Kind::Unique => "is taken",
        Kind::Exclusion => "conflicts with another row",
        Kind::Reference => "does not exist",
        Kind::Index => IS_TOO_LONG,
    }
}

/// Adds nothing if the error is not about this table's row, such as one from a trigger's own write.
pub fn blame(write: &Write, violation: &Violation, problems: &mut Problems) {
    if violation.overflows_index {
        return blame_longest(write, problems);
    }
    let error = &violation.error;
    let is_too_long = error.is(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED);
    let Some(table) = violation.table.filter(|_| violation.is_about_values || is_too_long) else { return };
    let is_ours = constraints::is_within(table, write.target.oid);
    let named = |kinds: &[Kind]| {
        let is_it =
            |found: &Constraint| kinds.contains(&found.kind) && Some(&found.name) == violation.constraint.as_ref();
        constraints::of(table).into_iter().find(is_it)
    };
    if error.is(Code::ERRCODE_FOREIGN_KEY_VIOLATION) {
        return named(&[Kind::Reference]).into_iter().for_each(|key| blame_reference(write, table, &key, problems));
    }
    match (&violation.column, &violation.constraint) {
        _ if !is_ours => {}
        (Some(column), _) if error.is(Code::ERRCODE_NOT_NULL_VIOLATION) => problems.add(column, IS_REQUIRED),
        (Some(_), _) => {
            let broken_rules: BTreeMap<String, String> = serde_json::from_str(&error.detail()).unwrap_or_default();
            broken_rules.iter().for_each(|(column, problem)| problems.add(column, problem));
        }
        (None, Some(_)) => {
            let is_check = error.is(Code::ERRCODE_CHECK_VIOLATION);
            if let Some(broken) =
                named(if is_check { &[Kind::Check] } else { &[Kind::Unique, Kind::Exclusion, Kind::Index] })
            {
                blame_columns(
                    table,
                    &broken.blamed,
                    if is_too_long { IS_TOO_LONG } else { problem(broken.kind) },
                    problems,
                );
            }
        }
        (None, None) if error.is(Code::ERRCODE_CHECK_VIOLATION) => {
            blame_columns(table, &constraints::partition_key(table), "fits no partition", problems)
        }
        (None, None) => {}
    }
}

/// The error names no index, so this blames the longest field of each one whose values exceed a page.
fn blame_longest(write: &Write, problems: &mut Problems) {
    const PAGE: usize = 8000;
    let is_index = |found: &Constraint| matches!(found.kind, Kind::Unique | Kind::Exclusion | Kind::Index);
    for index in constraints::of(write.target.oid).into_iter().filter(is_index) {
        let indexed = write.assignments.iter().filter(|(field, _)| index.blamed.contains(&field.number));
        let lengths = Vec::from_iter(indexed.filter_map(|(field, assigned)| match assigned {
            Assigned::Given(value) => Some((field.ty.display(value.present()?).len(), &field.name)),
            Assigned::Default | Assigned::Unusable => None,
        }));
        if lengths.iter().map(|(length, _)| length).sum::<usize>() > PAGE {
            lengths.iter().max().into_iter().for_each(|(_, name)| problems.add(name, IS_TOO_LONG));
        }
    }
}

/// The error is the same at either end of a foreign key, and both may be in this table.
fn blame_reference(write: &Write, table: Oid, key: &Constraint, problems: &mut Problems) {
    let is_written = |table: Oid, columns: &[i16]| {
        constraints::is_within(table, write.target.oid)
            && (matches!(write.manner, Manner::Add)
                || write.assignments.iter().any(|(field, _)| names(table, columns).contains(&field.name)))
    };
    match &key.referenced {
        _ if is_written(table, &key.blamed) => blame_columns(table, &key.blamed, problem(key.kind), problems),
        Some((table, columns)) if matches!(write.manner, Manner::Change { .. }) && is_written(*table, columns) => {
            blame_columns(*table, columns, "is still referenced", problems)
        }
        _ => {}
    }
}
