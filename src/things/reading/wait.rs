//! `WAIT THING`.

use super::{check_may_read, view_of};
use crate::catalog::{Face, news};
use crate::pg::builtin::{self, RowType};
use crate::pg::catalog::{self, regclass};
use crate::pg::error::{Code, Error};
use crate::pg::function::Call;
use crate::pg::snapshot::without_snapshot;
use crate::pg::value::{Column, Type, Value};
use crate::pg::{Oid, process};
use crate::syntax::{Fragment, Spliced};
use std::time::Duration;

const DEFAULT_SECONDS: f64 = 30.0;

pub fn wait_sql(relation: Oid, offset: usize, since_and_timeout: [Option<&Fragment>; 2]) -> Spliced {
    let mut sql = Spliced::default();
    sql.add(&format!("CALL asql.wait_thing({}", regclass(relation)), offset);
    for (given, ty) in since_and_timeout.into_iter().zip(["pg_catalog.text", "pg_catalog.float8"]) {
        match given {
            Some(given) => sql.add(", CAST((", given.offset).add_copy(given).add(&format!(") AS {ty})"), given.offset),
            None => sql.add(", NULL", offset),
        };
    }
    sql.add(")", offset);
    sql
}

/// `asql.wait_thing(thing, since, timeout)`. It takes no lock, so that it holds up no DDL.
pub fn wait(call: &Call) -> Value {
    let relation = call.required(0, "the thing").oid();
    if view_of(relation).is_none() || !catalog::label(relation).is_some_and(|label| Face::Thing.is_in(&label)) {
        Error::new(Code::ERRCODE_WRONG_OBJECT_TYPE, format!("\"{}\" is not a thing", catalog::name(relation))).raise();
    }
    check_may_read(relation);
    if process::is_standby() {
        let error = Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "WAIT THING cannot run on a standby");
        error.with_hint("Wait on the primary, where the commits are.").raise();
    }
    let seconds = call.arg(2).present().map_or(DEFAULT_SECONDS, |seconds| builtin::to_float(&Type::INT8, seconds));
    if seconds.is_nan() || seconds < 0.0 {
        Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, "TIMEOUT must be zero or more seconds").raise();
    }
    let timeout = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    // No count is 0, so a cursor that is not one of ours says "changed".
    let since = call.arg(1).present().map(|cursor| i64::from_str_radix(&cursor.text(), 16).unwrap_or(0));
    let known = since.unwrap_or_else(|| news::count(relation));
    let count = without_snapshot(|| news::wait(relation, known, timeout));
    let answer = RowType::new(&[Column::new("cursor", Type::TEXT), Column::new("changed", Type::BOOL)]);
    answer.record(&[format!("{count:x}").as_str().into(), (count != known).into()])
}
