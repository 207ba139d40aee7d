//! The C functions that `sql/schema.sql` declares.

use crate::pg::equality::combine_hashes;
use crate::pg::fdw;
use crate::pg::function::{Call, NOTHING};
use crate::pg::value::Value;
use crate::{cells, sql_functions, things};

sql_functions! {
    asql_run => super::run::run,
    asql_capture => capture,
    asql_guard => guard,
    asql_group_hash => group_hash,
    asql_fdw_handler => fdw_handler,
    asql_thing_rows => things::show,
    asql_thing_differences => things::verify,
    asql_thing_costs => things::explain,
    asql_thing_status => things::status,
    asql_thing_size => things::count_rows,
    asql_cells_status => cells::status,
    asql_cells_tally => cells::tally,
}

fn capture(call: &Call) -> Value {
    things::on_trigger(&call.firing());
    NOTHING
}

fn guard(call: &Call) -> Value {
    things::refuse_write(&call.firing());
    NOTHING
}

fn group_hash(call: &Call) -> Value {
    combine_hashes(call.arg_equalities().iter().zip(call.args()).map(|(equality, value)| equality.hash(value))).into()
}

fn fdw_handler(_: &Call) -> Value {
    fdw::handler::<things::Reader>()
}
