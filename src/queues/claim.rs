//! The functions with which an application works a queue itself.

use crate::jobs::{self, Channel, Job, Origin, Retry};
use crate::pg::error::{Code, Error};
use crate::pg::function::{Call, NOTHING};
use crate::pg::lock::ValueLock;
use crate::pg::value::{Type, Value};
use crate::pg::{acl, builtin};
use std::rc::Rc;

pub fn claim(call: &Call) -> Value {
    let rows = call.rows(&[Type::INT8, Type::JSONB, Type::INT8, Type::INT8]);
    let channel = super::open(call.arg(0).oid(), "asql.claim()", "UPDATE", acl::may_update);
    if channel.action.is_some() {
        let error = Error::new(
            Code::ERRCODE_WRONG_OBJECT_TYPE,
            format!("queue {} has an action, which works its jobs", channel.name),
        );
        error.with_hint("Only a queue without an action can be claimed from.").raise();
    }
    let negative = |_| Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, "cannot claim fewer than 0 jobs").raise();
    let wanted = usize::try_from(call.arg(1).int() as i32).unwrap_or_else(negative);
    if matches!(channel.origin, Origin::Queue { paused: true, .. }) || jobs::is_held() {
        return NOTHING;
    }
    // Claims take turns, so that each counts the leases of all before it.
    ValueLock::of_relation(channel.source).acquire();
    let leases = jobs::leases(channel.source);
    let lapsed = if leases.contains(&true) { jobs::lapsed(channel.source) } else { Vec::new() };
    lapsed.iter().for_each(|job| jobs::fail(Some(&channel), job, "its lease ran out", Retry::Soon));
    let running = if lapsed.is_empty() { leases } else { jobs::leases(channel.source) }.len();
    let room = channel.concurrency.saturating_sub(running);
    for job in jobs::start(&jobs::due(channel.source, "", wanted.min(room)), true) {
        rows.push(&[job.id.into(), builtin::jsonb(&job.payload), job.tries.into(), job.lease.into()]);
    }
    NOTHING
}

/// The lease, its job, and the queue.
fn find_lease(call: &Call, function: &str) -> Option<(i64, i64, Rc<Channel>)> {
    let lease = call.required(0, "the lease").int();
    jobs::leased(lease).map(|(id, queue)| (lease, id, super::open(queue, function, "UPDATE", acl::may_update)))
}

/// Says whether the lease still holds.
fn with_lease(call: &Call, function: &str, work: impl FnOnce(&Channel, &Job)) -> Value {
    let held = find_lease(call, function).and_then(|(lease, id, channel)| {
        jobs::lock(&[id]).pop().filter(|job| job.lease == Some(lease)).map(|job| work(&channel, &job))
    });
    held.is_some().into()
}

pub fn done(call: &Call) -> Value {
    find_lease(call, "asql.done()").is_some_and(|(lease, _, channel)| jobs::end_lease(&channel, lease)).into()
}

pub fn fail(call: &Call) -> Value {
    let reason = call.arg(1).present().map_or_else(|| "failed".into(), Value::text);
    with_lease(call, "asql.fail()", |channel, job| jobs::fail(Some(channel), job, &reason, Retry::AfterBackOff))
}

pub fn extend(call: &Call) -> Value {
    with_lease(call, "asql.extend()", |_, job| jobs::extend(job))
}
