//! `RETRY` and `CANCEL`, for a job of any kind.

use super::manage::owned;
use crate::jobs::{self, Channel, Job, Origin, board};
use crate::pg::error::{Code, Error, OrRaise};
use crate::pg::{acl, catalog, role};
use crate::syntax::Name;

fn missing(id: i64) -> Error {
    Error::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("job {id} does not exist"))
        .with_hint("asql.jobs lists those that have not finished.")
}

fn refuse_running(id: i64) -> ! {
    Error::new(Code::ERRCODE_OBJECT_IN_USE, format!("job {id} is running"))
        .with_hint("Wait for this try to end.")
        .raise()
}

/// Fails unless the job is the caller's.
fn own_channel(id: i64) -> Option<Channel> {
    let (source, act) = jobs::channel_of(id).ok_or_else(|| missing(id)).or_raise();
    let channel = Channel::find(source, &act);
    let owner = channel.as_ref().map_or_else(|| catalog::relation_owner(source), |channel| Some(channel.owner));
    if !acl::has_rights_of(role::current(), owner) {
        acl::denied(format!("permission denied for job {id}"))
            .with_hint("Only the owner of its set, queue or cron manages it.")
            .raise();
    }
    channel
}

/// Nothing can stop a delivery that is under way.
fn lock(id: i64) -> Option<Job> {
    jobs::lock(&[id]).pop().inspect(|job| {
        if job.is_running && job.lease.is_none() {
            refuse_running(id)
        }
    })
}

pub fn retry_job(id: i64) {
    let channel = own_channel(id);
    if board::running_jobs().contains(&id) {
        refuse_running(id)
    }
    jobs::retry(channel.as_ref(), &lock(id).ok_or_else(|| missing(id)).or_raise());
}

pub fn cancel_job(id: i64) {
    let is_cron = own_channel(id).is_some_and(|channel| channel.origin == Origin::Cron);
    board::interrupt(id);
    match lock(id) {
        Some(job) => jobs::cancel(&job),
        // A cron's run goes as soon as it fails.
        None if is_cron => {}
        None => missing(id).raise(),
    }
}

pub fn retry_dead(text: &str, name: &Name) {
    let queue = owned(text, name).or_raise();
    let channel = Channel::find(queue, "");
    jobs::dead(queue).iter().for_each(|job| jobs::retry(channel.as_ref(), job));
}
