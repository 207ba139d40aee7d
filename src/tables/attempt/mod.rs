//! `asql.try_add`, `try_set` and `try_update`: one plain statement, run as the caller in a subtransaction.
//! Only a write that fails pays for finding out what else is wrong with it.

mod blame;
mod constraints;
mod foresee;
mod input;
mod write;

use crate::pg::builtin::jsonb;
use crate::pg::constraint::overhear;
use crate::pg::function::Call;
use crate::pg::value::Value;
use std::collections::BTreeMap;
use write::{Manner, Target, Write};

/// The first problem found with each field.
#[derive(Default)]
struct Problems(BTreeMap<String, String>);

impl Problems {
    fn add(&mut self, field: &str, problem: &str) {
        self.0.entry(field.to_owned()).or_insert_with(|| problem.to_owned());
    }

    fn has(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub fn add(call: &Call) -> Value {
    let target = Target::open(call.required(0, "the table").oid(), "asql.try_add");
    attempt(&target, Manner::Add, call.required(1, "the row"))
}

pub fn set(call: &Call) -> Value {
    change(call, "asql.try_set", true)
}

pub fn update(call: &Call) -> Value {
    change(call, "asql.try_update", false)
}

fn change(call: &Call, function: &str, replaces: bool) -> Value {
    let target = Target::open(call.required(0, "the table").oid(), function);
    let id = call.arg(1).present().zip(call.arg_type(1)).map(|(id, ty)| ty.display(id));
    attempt(&target, Manner::Change { key: target.key(id.as_deref()), replaces }, call.required(2, "the row"))
}

fn attempt(target: &Target, manner: Manner, row: Value) -> Value {
    let not_found = || jsonb(r#"{"status": 404}"#);
    let mut problems = Problems::default();
    let write = Write { assignments: input::assignments(target, &manner, row, &mut problems), target, manner };
    if problems.is_empty() {
        match overhear(|| write.run()).or_else(|violation| write.retry_unseen(violation)) {
            Ok(Some(row)) => return jsonb(&format!(r#"{{"status": 200, "row": {row}}}"#)),
            Ok(None) => return not_found(),
            Err(violation) => {
                blame::blame(&write, &violation, &mut problems);
                if problems.is_empty() && !violation.is_about_values {
                    violation.error.raise();
                }
                foresee::other_problems(&write, row, &mut problems);
                if problems.is_empty() {
                    violation.error.raise();
                }
            }
        }
    } else {
        write.check_privileges();
        if !write.has_a_row() {
            return not_found();
        }
        foresee::other_problems(&write, row, &mut problems);
    }
    jsonb(&serde_json::json!({"status": 422, "errors": problems.0}).to_string())
}
