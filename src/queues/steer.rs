//! `RETRY` and `CANCEL`, for a job of any kind.

use super::manage::owned;
use crate::jobs::{self, Channel, Job, board};
use crate::pg::error::{Code, Error, OrRaise};
use crate::pg::{acl, catalog, role};
use crate::syntax::Name;

/// Locks a job of the caller's that is not running.
fn take(id: i64) -> (Option<Channel>, Job) {
    let missing = || {
        Error::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("job {id} does not exist"))
            .with_hint("asql.jobs lists those that have not finished.")
    };
    let running = || {
        Error::new(Code::ERRCODE_OBJECT_IN_USE, format!("job {id} is running"))
            .with_hint("Wait for this try to end.")
            .raise()
    };
    let (source, act) = jobs::channel_of(id).ok_or_else(missing).or_raise();
    let channel = Channel::find(source, &act);
    if !acl::has_rights_of(
        role::current(),
        channel.as_ref().map_or_else(|| catalog::relation_owner(source), |channel| Some(channel.owner)),
    ) {
        acl::denied(format!("permission denied for job {id}"))
            .with_hint("Only the owner of its set, queue or cron manages it.")
            .raise();
    }
    if board::running_jobs().contains(&id) {
        running()
    }
    let job = jobs::lock(&[id]).pop().ok_or_else(missing).or_raise();
    if job.is_running && job.lease.is_none() {
        running()
    }
    (channel, job)
}

pub fn retry_job(id: i64) {
    let (channel, job) = take(id);
    jobs::retry(channel.as_ref(), &job);
}

pub fn cancel_job(id: i64) {
    let (channel, job) = take(id);
    jobs::cancel(channel.as_ref(), &job);
}

pub fn retry_dead(text: &str, name: &Name) {
    let queue = owned(text, name).or_raise();
    let channel = Channel::find(queue, "");
    jobs::dead(queue).iter().for_each(|job| jobs::retry(channel.as_ref(), job));
}
