//! PostgreSQL stops at a row's first fault. This finds the others, as far as the caller could find them itself.

use super::blame::{blame_columns, problem};
use super::constraints::{self, Constraint, Kind};
use super::write::{Assigned, Manner, Parameters, Write};
use super::{Problems, input};
use crate::pg::constraint::{Field, StoredCheck};
use crate::pg::error::{attempt, rehearse};
use crate::pg::value::Value;
use crate::pg::{acl, catalog, role, spi};
use crate::rules::IS_REQUIRED;
use crate::tables::rules::Checker;

/// The fields whose new value is known without writing the row.
type Known<'a> = Vec<(&'a Field, Value)>;

fn find<'a>(known: &Known<'a>, column: i16) -> Option<(&'a Field, Value)> {
    known.iter().copied().find(|(field, _)| field.number == column)
}

/// Whatever the functions that it calls write is undone.
pub fn other_problems(write: &Write, row: Value, problems: &mut Problems) {
    rehearse(|_| look(write, row, problems));
}

fn look(write: &Write, row: Value, problems: &mut Problems) {
    let table = write.target.oid;
    // A trigger may mend what looks wrong here.
    if constraints::rewrites_rows(table, matches!(write.manner, Manner::Add)) {
        return;
    }
    let known = known(write, row, problems);
    for (field, _) in known.iter().filter(|(field, value)| field.is_not_null && value.is_null()) {
        problems.add(&field.name, IS_REQUIRED);
    }
    for mut checker in StoredCheck::on(table).iter().map(Checker::of) {
        // They have an owner's rights, and a policy might refuse the row before they saw it.
        if acl::row_security_applies(role::current(), table) {
            checker.skip_functions();
        }
        for (at, &column) in checker.call.columns.iter().enumerate() {
            if let Some((field, value)) = find(&known, column).filter(|(field, _)| !problems.has(&field.name)) {
                checker.problem(at, value).into_iter().for_each(|problem| problems.add(&field.name, &problem));
            }
        }
    }
    for constraint in constraints::of(table) {
        if is_broken(write, &constraint, &known, problems) == Some(true) {
            blame_columns(table, &constraint.blamed, problem(constraint.kind), problems);
        }
    }
}

fn known<'a>(write: &Write<'a>, row: Value, problems: &mut Problems) -> Known<'a> {
    let value = |field: &'a Field| {
        let assigned = write.assignments.iter().find(|(assigned, _)| assigned.number == field.number);
        let unassigned = matches!(write.manner, Manner::Add).then_some(Assigned::Default);
        match assigned.map(|(_, assigned)| *assigned).or(unassigned)? {
            Assigned::Given(value) => Some((field, value)),
            Assigned::Default if !field.has_default => {
                Some((field, input::value(field, row).map_err(|problem| problems.add(&field.name, &problem)).ok()?))
            }
            Assigned::Default | Assigned::Unusable => None,
        }
    };
    write.target.fields.iter().filter_map(value).collect()
}

/// `None` if it cannot be known, or if a field that it would blame is already at fault.
fn is_broken(write: &Write, constraint: &Constraint, known: &Known, problems: &Problems) -> Option<bool> {
    let test = constraint.test.as_ref()?;
    let is_sound =
        |(field, _): &(&Field, Value)| !problems.has(&field.name) || !constraint.blamed.contains(&field.number);
    let mut needed: Known =
        constraint.needed.iter().map(|&column| find(known, column).filter(is_sound)).collect::<Option<_>>()?;
    needed.sort_by_key(|(field, _)| field.number);
    needed.dedup_by_key(|(field, _)| field.number);
    if constraint.referenced.as_ref().is_some_and(|(table, _)| acl::row_security_applies(role::current(), *table)) {
        return None;
    }
    let mut parameters = Parameters::default();
    let output = |&(field, value): &(&Field, Value)| {
        format!("{}{} AS {}", parameters.add(field, value), field.ty.collate_clause(), field.sql())
    };
    let mut items =
        format!("asql_new AS NOT MATERIALIZED (SELECT {})", Vec::from_iter(needed.iter().map(output)).join(", "));
    if constraint.kind == Kind::Unique {
        let columns = Vec::from_iter(needed.iter().map(|(field, _)| field.sql())).join(", ");
        let (only, table) =
            (if write.target.is_partitioned { "" } else { "ONLY" }, catalog::qualified(write.target.oid));
        let is_own = match &write.manner {
            Manner::Add => "false".to_owned(),
            Manner::Change { key, .. } => key.condition(&mut parameters),
        };
        items += &format!(", asql_old AS (SELECT {columns} FROM {only} {table} t WHERE NOT {is_own})");
    }
    // The caller may lack the right to look.
    attempt(|| spi::texts(&format!("WITH {items} {test}"), &parameters.0) == ["t"]).ok()
}
