//! From a JSON object to the values of columns.

use super::Problems;
use super::blame::{IS_NOT_VALID, IS_TOO_LONG};
use super::write::{Assigned, Manner, Target};
use crate::pg::constraint::{Document, Field, Reader, type_name};
use crate::pg::error::{Code, Error, attempt};
use crate::pg::value::Value;
use crate::rules::{IS_REQUIRED, Sort};

/// Returns only the errors that are the value's fault.
pub fn converted(convert: impl FnOnce() -> Value) -> Result<Value, Error> {
    attempt(convert).map_err(|error| if error.is(Code::ERRCODE_INSUFFICIENT_PRIVILEGE) { error.raise() } else { error })
}

fn wrong_type(field: &Field) -> String {
    match Reader::new(field.ty, []).sort {
        Sort::Text => "must be text".into(),
        Sort::Integer => "must be a whole number".into(),
        Sort::Fraction => "must be a number".into(),
        Sort::Enum | Sort::Array | Sort::Other => format!("must be a valid {}", type_name(field.ty)),
    }
}

/// A field that is absent is NULL, which its domain may refuse. The error is the problem.
pub fn value(field: &Field, row: Value) -> Result<Value, String> {
    converted(|| field.value_in(row)).map_err(|error| {
        let problems = [
            (Code::ERRCODE_STRING_DATA_RIGHT_TRUNCATION, IS_TOO_LONG),
            (Code::ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "is out of range"),
            (Code::ERRCODE_NOT_NULL_VIOLATION, IS_REQUIRED),
            (Code::ERRCODE_CHECK_VIOLATION, IS_NOT_VALID),
        ];
        problems
            .into_iter()
            .find(|(code, _)| error.is(*code))
            .map_or_else(|| wrong_type(field), |(_, text)| text.into())
    })
}

pub fn assignments<'a>(
    target: &'a Target,
    manner: &Manner,
    row: Value,
    problems: &mut Problems,
) -> Vec<(&'a Field, Assigned)> {
    let document = Document::of(row).unwrap_or_else(|| {
        Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, "the row must be a JSON object")
            .with_hint("Its keys are the names of columns.")
            .raise()
    });
    let key_of = |field: &Field| match manner {
        Manner::Change { key, .. } if key.field.number == field.number => Some(key),
        _ => None,
    };
    let mut assignments = Vec::new();
    for entry in &document.entries {
        let name = entry.key();
        let Some(field) = target.fields.iter().find(|field| field.name == name) else {
            problems.add(&name, "is not a known field");
            continue;
        };
        // PostgreSQL would store the JSON itself as the text.
        let is_misplaced = entry.is_nested() && Reader::new(field.ty, []).sort == Sort::Text;
        let assigned = match if is_misplaced { Err(wrong_type(field)) } else { value(field, row) } {
            // A row that was read can be sent back with its id.
            Ok(value) if key_of(field).is_some_and(|key| field.ty.same_image(key.id, value)) => continue,
            _ if field.is_computed => Err("cannot be set".to_owned()),
            other => other,
        };
        let unusable = |problem: String| {
            problems.add(&name, &problem);
            Assigned::Unusable
        };
        assignments.push((field, assigned.map_or_else(unusable, Assigned::Given)));
    }
    if let Manner::Change { replaces: true, .. } = manner {
        let is_given = |field: &Field| assignments.iter().any(|(given, _)| given.number == field.number);
        let is_reset =
            |field: &&Field| !is_given(field) && key_of(field).is_none() && !field.is_identity && !field.is_computed;
        let reset: Vec<_> = target.fields.iter().filter(is_reset).map(|field| (field, Assigned::Default)).collect();
        assignments.extend(reset);
    }
    assignments
}
