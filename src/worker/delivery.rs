//! The worker that hands webhooks and mail to the courier, keeps the cron clock, and notifies the listeners of
//! live relations.
//!
//! A job is sent only after the commit that starts it has been flushed, and with it the commit that
//! made it. So nothing leaves for a transaction that a crash could still undo.

use super::shift::{Shift, is_installed, may_run_jobs, transaction};
use crate::actions::Dispatch;
use crate::catalog::Action;
use crate::crons;
use crate::deliver::{Courier, Outcome, PER_DESTINATION, Parcel};
use crate::jobs::board::Work;
use crate::jobs::{self, Channel, Job, Retry};
use crate::live::Notifications;
use crate::pg::error::{Code, Error, OrRaise, check_for_interrupts, subtransaction};
use crate::pg::{HashMap, Oid, process, settings, xact};

/// How many of a channel's jobs the courier has at once: enough to keep it busy between two commits.
const WEBHOOKS_AHEAD: usize = 8 * PER_DESTINATION;
const MAILS_AHEAD: usize = 16;

/// A channel as it was when its jobs were started, and those that the courier still has.
struct Underway {
    channel: Channel,
    jobs: Vec<i64>,
}

struct Deliverer {
    shift: Shift,
    underway: HashMap<(Oid, String), Underway>,
    /// By job, until they are recorded.
    outcomes: HashMap<i64, Outcome>,
}

pub fn main(database: Oid) {
    let Some(shift) = Shift::begin(database, Work::Delivery) else { return };
    let started = Courier::start(process::thread_waker());
    let courier = started
        .map_err(|error| {
            Error::new(Code::ERRCODE_INSUFFICIENT_RESOURCES, format!("asql cannot start its courier: {error}"))
        })
        .or_raise();
    let mut deliverer = Deliverer { shift, underway: HashMap::default(), outcomes: HashMap::default() };
    deliverer.shift.sitting.take_over();
    transaction(|| is_installed().then(recover));
    loop {
        deliverer.shift.sitting.take_over();
        let is_leaving = deliverer.shift.has_had_its_turn();
        let (notifications, parcels) = transaction(|| {
            if settings::get(c"synchronous_commit") == "off" {
                process::set_default(c"synchronous_commit", c"local");
            }
            deliverer.record();
            (Notifications::send(), if !is_leaving && may_run_jobs() { deliverer.start_due() } else { Vec::new() })
        });
        notifications.committed();
        // A shutdown cuts short the wait for a synchronous standby, which may then lack these jobs.
        check_for_interrupts();
        parcels.into_iter().for_each(|(id, parcel)| courier.send(id, parcel));
        if is_leaving && deliverer.underway.is_empty() {
            deliverer.shift.post(xact::wall_clock());
            break;
        }
        deliverer.shift.breathe();
        let has_news = || {
            let known = deliverer.outcomes.len();
            deliverer.outcomes.extend(courier.finished());
            deliverer.outcomes.len() > known
        };
        if !deliverer.shift.rest(!deliverer.underway.is_empty(), has_news) {
            break;
        }
    }
    deliverer.shift.sitting.leave();
}

/// There is one such worker at a time, so whatever is running was left by one that died.
fn recover() {
    for job in jobs::lock(&jobs::abandoned()) {
        jobs::fail(Channel::find(job.source, &job.act).as_ref(), &job, "its worker was stopped", Retry::Soon);
    }
}

impl Deliverer {
    /// Outcomes whose rows someone has locked are kept for a later round.
    fn record(&mut self) {
        for Underway { channel, jobs: ids } in self.underway.values_mut() {
            let ended: Vec<i64> = ids.iter().copied().filter(|id| self.outcomes.contains_key(id)).collect();
            let record = || settings::with(c"lock_timeout", "10ms", || record(channel, &ended, &self.outcomes));
            match (!ended.is_empty() && is_installed()).then(|| subtransaction(record)) {
                Some(Err(error)) if error.is(Code::ERRCODE_LOCK_NOT_AVAILABLE) => self.shift.look_again_soon(),
                Some(Err(error)) => error.raise(),
                _ => ids.retain(|id| self.outcomes.remove(id).is_none()),
            }
        }
        self.underway.retain(|_, underway| !underway.jobs.is_empty());
    }

    fn start_due(&mut self) -> Vec<(i64, Parcel)> {
        jobs::follow_nudges().into_iter().for_each(|time| self.shift.post(time));
        match crons::tick() {
            Some(time) if time <= xact::wall_clock() => self.shift.look_again_soon(),
            next => next.into_iter().for_each(|time| self.shift.post(time)),
        }
        let mut parcels = Vec::new();
        for channel in self.shift.due_channels() {
            let key = (channel.source, channel.act.clone());
            let mut ids = self.underway.remove(&key).map(|underway| underway.jobs).unwrap_or_default();
            let ahead = if matches!(channel.action, Some(Action::Mail { .. })) { MAILS_AHEAD } else { WEBHOOKS_AHEAD };
            let room = ahead.min(channel.concurrency).saturating_sub(ids.len());
            let mut started = jobs::start(&jobs::due(channel.source, &channel.act, room), false);
            end_shadows(&channel, &mut started);
            let packed = pack(&channel, &started);
            if packed.len() < room {
                // Later jobs have not been posted, and due ones may have been locked.
                self.shift.look_again_soon();
            }
            ids.extend(packed.iter().map(|&(id, _)| id));
            parcels.extend(packed);
            self.underway.extend((!ids.is_empty()).then_some((key, Underway { channel, jobs: ids })));
        }
        parcels
    }
}

fn record(channel: &Channel, ids: &[i64], outcomes: &HashMap<i64, Outcome>) {
    let (ended, mut delivered) = (jobs::lock(ids), Vec::new());
    for job in &ended {
        match &outcomes[&job.id] {
            Outcome::Delivered(result) => delivered.push((job, &**result)),
            Outcome::Failed { reason, retry_after } => {
                jobs::fail(Some(channel), job, reason, retry_after.map_or(Retry::AfterBackOff, Retry::NotBefore))
            }
        }
    }
    jobs::finish(channel, &delivered);
    jobs::prune_log(channel);
}

fn end_shadows(channel: &Channel, started: &mut Vec<Job>) {
    let shadows: Vec<Job> = started.extract_if(.., |job| job.is_shadow(channel)).collect();
    if !shadows.is_empty() {
        jobs::finish(channel, &shadows.iter().map(|job| (job, jobs::SHADOW)).collect::<Vec<_>>());
        jobs::prune_log(channel);
        jobs::wake(Some(channel), 0);
    }
}

/// Fails the jobs that cannot be sent.
fn pack(channel: &Channel, started: &[Job]) -> Vec<(i64, Parcel)> {
    let Some(action) = channel.action.as_ref().filter(|_| !started.is_empty()) else { return Vec::new() };
    let dispatch = subtransaction(|| Dispatch::new(action, channel.scope.clone(), channel.owner).or_raise());
    let parcel = |job: &Job| {
        let (reason, retry) = match dispatch.as_ref().map(|dispatch| dispatch.parcel(&job.occasion(channel))) {
            Ok(Ok(parcel)) => return Some((job.id, parcel)),
            Ok(Err(reason)) => (reason, Retry::AfterBackOff),
            Err(error) if error.is(Code::ERRCODE_CONFIG_FILE_ERROR) => (error.message(), Retry::WhenPossible),
            Err(error) => (error.message(), Retry::AfterBackOff),
        };
        jobs::lock(&[job.id]).iter().for_each(|job| jobs::fail(Some(channel), job, &reason, retry));
        None
    };
    started.iter().filter_map(parcel).collect()
}
