//! The C functions that the files in `sql/` declare.

use crate::pg::equality::combine_hashes;
use crate::pg::error::{Code, Error};
use crate::pg::fdw;
use crate::pg::function::{Call, NOTHING};
use crate::pg::value::{Type, Value};
use crate::pg::{acl, xact};
use crate::syntax::IfExists;
use crate::{cells, jobs, live, queues, secrets, sql_functions, things};

sql_functions! {
    asql_run => super::run::run,
    asql_capture => capture,
    asql_guard => guard,
    asql_fdw_handler => fdw_handler,
    asql_thing_rows => things::show,
    asql_thing_rows_as_of => things::show_as_of,
    asql_thing_history => things::show_history,
    asql_what_if => things::what_if,
    asql_wait_thing => things::wait,
    asql_thing_differences => things::verify,
    asql_thing_costs => things::explain,
    asql_thing_status => things::status,
    asql_thing_size => things::count_rows,
    asql_cells_status => cells::status,
    asql_cells_tally => cells::tally,
    asql_live => capture_live,
    asql_changes => live::changes,
    asql_local_only => |_| NOTHING,
    asql_is_replicating => |_| xact::is_logical_replication().into(),
    asql_hold => |_| set_held(true),
    asql_resume => |_| set_held(false),
    asql_is_held => |_| jobs::is_held().into(),
    asql_running_jobs => running_jobs,
    asql_create_secret => create_secret,
    asql_queue_handler => |_| fdw::handler::<queues::Listing>(),
    asql_queue_status => queues::status,
    asql_push => queues::push,
    asql_claim => queues::claim,
    asql_done => queues::done,
    asql_fail => queues::fail,
    asql_extend => queues::extend,
}

// ANALYZE and REINDEX call it, through the index of an INTO table.
sql_functions!(answer_in_any_version: asql_group_hash => group_hash);

fn capture(call: &Call) -> Value {
    things::on_trigger(&call.firing());
    NOTHING
}

fn capture_live(call: &Call) -> Value {
    live::on_trigger(&call.firing());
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

fn set_held(held: bool) -> Value {
    if !acl::owns_database() {
        acl::denied("must be owner of the database to hold or resume it").raise();
    }
    if held {
        jobs::hold()
    } else {
        jobs::resume()
    }
    NOTHING
}

fn running_jobs(call: &Call) -> Value {
    let rows = call.rows(&[Type::INT8]);
    jobs::board::running_jobs().into_iter().for_each(|job| rows.push(&[job.into()]));
    NOTHING
}

fn create_secret(call: &Call) -> Value {
    xact::refuse_if_read_only("CREATE SECRET");
    let [name, value, word] = [0, 1, 2].map(|at| call.required(at, "a secret's name and value").text());
    let unknown =
        || Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, "if_exists must be 'fail', 'skip' or 'replace'").raise();
    secrets::create_secret(
        &name,
        &value,
        IfExists::ALL.into_iter().find(|choice| choice.word() == word).unwrap_or_else(unknown),
    );
    NOTHING
}
