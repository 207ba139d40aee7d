//! The worker that runs `DO` actions, each in the transaction that removes its job.

use super::marker::Marker;
use super::shift::{Shift, is_installed, may_run_jobs, transaction};
use crate::actions::SqlAction;
use crate::catalog::Action;
use crate::jobs::board::{self, Work};
use crate::jobs::{self, Channel, Job, Origin, Retry};
use crate::pg::builtin::Timestamp;
use crate::pg::error::{Code, Error, OrRaise};
use crate::pg::lock::{self, Mode};
use crate::pg::memory::Memory;
use crate::pg::value::stable_hash;
use crate::pg::{Oid, acl, process, session, xact};
use std::collections::VecDeque;

const BATCH: usize = 256;
/// After this long a batch is cut short, for the other channels, and to notice a pause or a hold.
const SLICE: Timestamp = 50_000;
/// Jobs that are still waiting after this long get another worker.
const PATIENCE: Timestamp = 20_000;

struct Runner {
    shift: Shift,
    marker: Marker,
    /// How many workers had died when it last looked for their jobs.
    deaths: Option<u64>,
}

fn on_disk<T>(result: std::io::Result<T>) -> T {
    result
        .map_err(|error| Error::new(Code::ERRCODE_IO_ERROR, format!("asql cannot use pg_stat_tmp: {error}")))
        .or_raise()
}

pub fn main(database: Oid) {
    let Some(shift) = Shift::begin(database, Work::Sql) else { return };
    // A crash that loses such a commit brings back its job as well.
    process::prefer(c"synchronous_commit", c"off");
    shift.sitting.take_over();
    let mut runner = Runner { shift, marker: on_disk(Marker::create()), deaths: None };
    loop {
        let ran_any = runner.round();
        if runner.shift.has_had_its_turn() {
            runner.shift.post(xact::wall_clock());
            break;
        }
        if ran_any {
            runner.shift.breathe();
        } else if !runner.shift.rest(false, || false) {
            break;
        }
    }
    on_disk(runner.marker.remove());
    runner.shift.sitting.leave();
}

/// For a try that was rolled back, and its count with it.
fn record_failure(id: i64, reason: &str, retry: Retry) {
    for job in jobs::lock(&[id]) {
        jobs::fail(Channel::find(job.source, &job.act).as_ref(), &Job { tries: job.tries + 1, ..job }, reason, retry);
    }
}

impl Runner {
    /// Gives each channel with a job due one batch. True if there may be more to do.
    fn round(&mut self) -> bool {
        self.shift.sitting.take_over();
        let channels = transaction(|| {
            let deaths = board::deaths();
            if self.deaths.replace(deaths) != Some(deaths) && is_installed() {
                on_disk(Marker::take_left_over())
                    .into_iter()
                    .for_each(|id| record_failure(id, "its worker was stopped", Retry::Soon));
            }
            let due = if may_run_jobs() { self.shift.due_channels() } else { Vec::new() };
            due.into_iter()
                .map(|channel| {
                    let is_superuser = acl::has_rights_of(channel.owner, None);
                    (channel, is_superuser)
                })
                .collect::<Vec<_>>()
        });
        let mut ran_any = false;
        for &(ref channel, is_superuser) in &channels {
            let hash = stable_hash(format!("{} {}", channel.source.to_u32(), channel.act).as_bytes());
            // One role's endless jobs must leave a place for the others.
            let share = (board::places_for_sql() - usize::from(!is_superuser)).max(1);
            if self.shift.sitting.enter((hash, channel.concurrency), (channel.owner, share)) {
                ran_any |= self.batch(channel, channels.len() > 1);
                self.shift.sitting.put_down();
            } else if !is_superuser {
                self.shift.look_again_soon();
            }
        }
        ran_any
    }

    /// Jobs that no other worker means to run or, when there are none, those that are waiting behind a slow one.
    fn choose(&self, channel: &Channel) -> Vec<i64> {
        let others = self.shift.sitting.other_batches();
        let own = jobs::due_outside(channel.source, &channel.act, BATCH, &others);
        self.shift.sitting.announce(&own);
        if own.is_empty() && !others.is_empty() { jobs::due(channel.source, &channel.act, BATCH) } else { own }
    }

    fn batch(&mut self, earlier: &Channel, others_wait: bool) -> bool {
        // It may have been paused or replaced while the channel before it ran.
        let found = transaction(|| {
            let channel = (may_run_jobs() && lock::try_lock(earlier.source, Mode::AccessShare))
                .then(|| Channel::find(earlier.source, &earlier.act))??;
            (channel.work() == Some(Work::Sql)).then(|| (self.choose(&channel), channel))
        });
        let Some((ids, channel)) = &found else { return true };
        let Some(Action::Do { statements, profile }) = &channel.action else { return true };
        let action = process::transaction(|| {
            SqlAction::new(
                statements,
                profile.as_deref(),
                channel.scope.clone(),
                channel.settings.clone(),
                channel.owner,
            )
        })
        .flatten();
        let (began, mut ran_any) = (xact::wall_clock(), false);
        if others_wait || ids.len() > 1 && channel.concurrency > 1 {
            self.shift.post(began + PATIENCE);
        }
        // A lane's next job joins the batch, which saves searching for it.
        let mut ids = VecDeque::from(ids.clone());
        while let Some(id) = ids.pop_front().filter(|_| xact::wall_clock() < began + SLICE) {
            if !self.shift.sitting.take(id, self.deaths.unwrap_or_default()) {
                continue;
            }
            on_disk(self.marker.note(id));
            let outcome = action.as_ref().map_err(Error::clone).and_then(|action| run(channel, action, id));
            ran_any |= outcome.map(|freed| freed.map(|freed| ids.extend(freed)).is_some()).unwrap_or_else(|error| {
                transaction(|| is_installed().then(|| record_failure(id, &error.message(), Retry::AfterBackOff)));
                true
            });
            on_disk(self.marker.note(0));
        }
        if ran_any {
            transaction(|| is_installed().then(|| jobs::prune_log(channel)));
        } else {
            self.shift.look_again_soon();
        }
        ran_any
    }
}

/// Gives the jobs that were parked behind it, or `None` if it was no longer there to run.
fn run(channel: &Channel, action: &SqlAction, id: i64) -> Result<Option<Vec<i64>>, Error> {
    let perform = |job: &Job| {
        jobs::running_at_depth(job.depth);
        action.run(&job.occasion(channel));
    };
    if action.is_top_level {
        let Some(job) = transaction(|| jobs::lock(&[id]).pop()) else { return Ok(None) };
        let memory = Memory::lasting(c"asql statement");
        session::lend(action.role, || memory.run(|| perform(&job)))?;
        let finish = |job| jobs::finish(channel, &[(&Job { tries: 1, ..job }, "ok")]);
        return Ok(Some(transaction(|| jobs::lock(&[id]).pop().map(finish)).unwrap_or_default()));
    }
    let mut freed = None;
    session::lend(action.role, || {
        // A queue keeps no log, so there is nothing else to end such a job with.
        if let Some(job) = matches!(channel.origin, Origin::Queue { .. }).then(|| jobs::take(channel, id)).flatten() {
            perform(&job);
            session::allow_writes();
            freed = Some(jobs::free_lane(channel, &job));
            return;
        }
        for job in jobs::start(&[id], false) {
            let is_shadow = job.is_shadow(channel);
            if !is_shadow {
                perform(&job);
                session::allow_writes();
            }
            freed = Some(jobs::finish(channel, &[(&job, if is_shadow { jobs::SHADOW } else { "ok" })]));
        }
    })?;
    Ok(freed)
}
