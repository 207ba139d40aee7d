//! A job's steps through the table.

use super::board::{self, Work};
use super::channel::{Channel, Origin};
use super::{SQL, lanes};
use crate::actions::{Occasion, would_do};
use crate::catalog::{news, registry};
use crate::pg::builtin::{DAY, Timestamp};
use crate::pg::plan::Rows;
use crate::pg::prepared::Parameter;
use crate::pg::value::{Type, Value};
use crate::pg::{HashMap, HashSet, Oid, xact};
use crate::schedule::back_off;
use serde_json::{Value as Json, json};
use std::time::Duration;

const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
const LONGEST_ERROR: usize = 1000;
/// How many of its latest jobs a set or a cron shows.
const LOGGED: usize = 64;

pub const SHADOW: &str = "shadow";

pub struct Job {
    pub id: i64,
    pub source: Oid,
    pub act: String,
    /// With the one that is running.
    pub tries: i64,
    pub depth: i64,
    pub created_at: Timestamp,
    pub key: Option<String>,
    /// As JSON. Only for a job that has just been started.
    pub payload: String,
    pub is_running: bool,
    pub lease: Option<i64>,
    pub lane: Option<i64>,
}

impl Job {
    fn read(row: &[Value]) -> Self {
        let (int, text) =
            (|at: usize| row[at].present().map(Value::int), |at: usize| row[at].present().map(Value::text));
        let payload = text(7).unwrap_or_default();
        Self {
            id: row[0].int(),
            source: row[1].oid(),
            act: row[2].text(),
            tries: row[3].int(),
            depth: row[4].int(),
            created_at: row[5].int(),
            key: text(6),
            payload,
            is_running: row[10].is_true(),
            lease: int(8),
            lane: int(9),
        }
    }

    /// Only for a job that has just been started. Such a job ends with the result `SHADOW`.
    pub fn is_shadow(&self, channel: &Channel) -> bool {
        self.occasion(channel).is_shadow(&channel.scope)
    }

    pub fn occasion<'a>(&'a self, channel: &'a Channel) -> Occasion<'a> {
        Occasion::new(self.id, &channel.name, self.key.as_deref(), &self.payload)
    }
}

pub(super) fn array(numbers: impl IntoIterator<Item = i64>) -> (Type, Value) {
    format!("{{{}}}", numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(","))
        .as_str()
        .typed()
}

fn ids(rows: Vec<Vec<Value>>) -> Vec<i64> {
    rows.iter().filter_map(|row| row[0].present().map(Value::int)).collect()
}

/// Each source and act that has waiting jobs, with when its first is due.
pub fn channels() -> Vec<(Oid, String, Timestamp)> {
    SQL.run("channels", &[]).iter().map(|row| (row[0].oid(), row[1].text(), row[2].int())).collect()
}

pub fn any_work() -> bool {
    SQL.one("any_work", &[]).is_some_and(Value::is_true)
}

/// Locks up to `most` jobs that may run now, in their order.
pub fn due(source: Oid, act: &str, most: usize) -> Vec<i64> {
    due_outside(source, act, most, &[])
}

/// Leaves out the ids within these bounds.
pub fn due_outside(source: Oid, act: &str, most: usize, bounds: &[[i64; 2]]) -> Vec<i64> {
    let ranges =
        format!("{{{}}}", bounds.iter().map(|[low, high]| format!("[{low},{high}]")).collect::<Vec<_>>().join(","));
    let (mut found, mut last) = (Vec::new(), [Timestamp::MIN.into(), 0_i64.into()]);
    while found.len() < most {
        let due = SQL.run(
            "due",
            &[
                source.typed(),
                act.typed(),
                ((most - found.len()) as i64).typed(),
                ranges.as_str().typed(),
                (Type::TIMESTAMPTZ, last[0]),
                (Type::INT8, last[1]),
                (Type::TIMESTAMPTZ, xact::wall_clock().into()),
            ],
        );
        let in_lanes: Vec<i64> = due.iter().filter(|row| row[2].is_true()).map(|row| row[0].int()).collect();
        let behind = if in_lanes.is_empty() { Vec::new() } else { SQL.run("park", &[source.typed(), array(in_lanes)]) };
        let parked_any = behind.first().is_some_and(|row| row[1].is_true());
        let behind: HashSet<i64> = ids(behind).into_iter().collect();
        found.extend(due.iter().map(|row| row[0].int()).filter(|id| !behind.contains(id)));
        match due.last() {
            Some(row) if parked_any => last = [row[1], row[0]],
            _ => break,
        }
    }
    found
}

/// Leaves out the jobs that are no longer due, or that someone else holds.
pub fn start(ids: &[i64], on_lease: bool) -> Vec<Job> {
    if ids.is_empty() {
        return Vec::new();
    }
    let mut started = jobs(SQL.run("start", &[array(ids.iter().copied()), on_lease.typed()]));
    let places: HashMap<i64, usize> = ids.iter().copied().zip(0..).collect();
    started.sort_by_key(|job| places[&job.id]);
    started
}

/// Removes a queue's job, for a transaction that goes on to run it. No job can be parked behind one that has been
/// removed, so a lane's job is left alone if other workers might need to.
pub fn take(channel: &Channel, id: i64) -> Option<Job> {
    jobs(SQL.run("take", &[id.typed(), (channel.concurrency == 1).typed()])).pop()
}

/// For a job that has been taken. Gives the job that was parked behind it.
pub fn free_lane(channel: &Channel, job: &Job) -> Vec<i64> {
    lanes::free(Some(channel), channel.source, job.lane.into_iter(), false)
}

fn jobs(rows: Vec<Vec<Value>>) -> Vec<Job> {
    rows.iter().map(|row| Job::read(row)).collect()
}

/// Those that still exist.
pub fn lock(ids: &[i64]) -> Vec<Job> {
    jobs(SQL.run("lock", &[array(ids.iter().copied())]))
}

/// The job's source and act.
pub fn channel_of(id: i64) -> Option<(Oid, String)> {
    SQL.run("channel_of", &[id.typed()]).pop().map(|row| (row[0].oid(), row[1].text()))
}

/// The job, and its queue.
pub fn leased(lease: i64) -> Option<(i64, Oid)> {
    SQL.run("leased", &[lease.typed()]).pop().map(|row| (row[0].int(), row[1].oid()))
}

/// For each of a queue's leases, whether it has run out.
pub fn leases(queue: Oid) -> Vec<bool> {
    SQL.run("leases", &[queue.typed()]).iter().map(|row| row[0].is_true()).collect()
}

/// Removes a claimed job, unless its lease has been lost.
pub fn end_lease(channel: &Channel, lease: i64) -> bool {
    let ended = SQL.run("end_lease", &[lease.typed()]);
    lanes::free(Some(channel), channel.source, ended.iter().filter_map(|row| row[0].present().map(Value::int)), false);
    !ended.is_empty()
}

/// Locks the jobs whose leases have run out.
pub fn lapsed(queue: Oid) -> Vec<Job> {
    lock(&ids(SQL.run("lapsed", &[queue.typed()])))
}

pub fn end_leases(queue: Oid) {
    SQL.run("end_leases", &[queue.typed()]);
}

/// The rows of a queue's foreign table, or only these, as the active snapshot sees them.
pub fn listing(queue: Oid, ids: Option<Vec<i64>>) -> Rows {
    match ids {
        Some(ids) => SQL.start("listed", &[queue.typed(), array(ids)]),
        None => SQL.start("listing", &[queue.typed()]),
    }
}

/// Deliveries that a worker has started. With no such worker, no one will end them.
pub fn abandoned() -> Vec<i64> {
    ids(SQL.run("abandoned", &[]))
}

/// Locks them.
pub fn dead(source: Oid) -> Vec<Job> {
    lock(&ids(SQL.run("dead", &[source.typed()])))
}

pub fn extend(job: &Job) {
    SQL.run("extend", &[job.id.typed()]);
}

/// Without a channel it is not known which worker is concerned.
pub fn wake(channel: Option<&Channel>, time: Timestamp) {
    let concerned = |&work: &Work| channel.is_none_or(|channel| channel.action.as_ref().map(Work::of) == Some(work));
    [Work::Sql, Work::Delivery].into_iter().filter(concerned).for_each(|work| board::post_at_commit(work, time));
}

/// Removes jobs of one channel, each with its result. Gives its jobs that were parked behind them.
pub fn finish(channel: &Channel, jobs: &[(&Job, &str)]) -> Vec<i64> {
    let lanes = jobs.iter().filter_map(|(job, _)| job.lane);
    SQL.run("remove", &[array(jobs.iter().map(|(job, _)| job.id))]);
    let freed = lanes::free(Some(channel), channel.source, lanes.clone(), false);
    if channel.origin == Origin::Edge {
        SQL.run("pass_dead", &[channel.source.typed(), array(lanes)]);
    }
    if !matches!(channel.origin, Origin::Queue { .. }) {
        let entry = |&(job, result): &(&Job, &str)| {
            let action = channel.action.as_ref().filter(|_| job.is_shadow(channel));
            let would = action.map(|action| would_do(action, &channel.scope, &job.occasion(channel)));
            let (source, act, id, key, tries) = (job.source.to_u32(), &job.act, job.id, &job.key, job.tries);
            json!({ "source": source, "act": act, "id": id, "key": key, "result": result, "tries": tries, "would": would })
        };
        let latest: Json = jobs[jobs.len().saturating_sub(LOGGED)..].iter().map(entry).collect();
        SQL.run("log", &[latest.to_string().as_str().typed()]);
    }
    freed
}

/// Once for a run of finished jobs.
pub fn prune_log(channel: &Channel) {
    match channel.origin {
        Origin::Queue { .. } => {}
        origin => {
            _ = SQL.run(
                "prune_log",
                &[channel.source.typed(), if origin == Origin::Cron { &*channel.act } else { "" }.typed()],
            )
        }
    }
}

/// When a failed job should run again, if it has tries left.
#[derive(Clone, Copy)]
pub enum Retry {
    AfterBackOff,
    /// The receiver said so.
    NotBefore(Duration),
    /// The try was cut short through no known fault of its own.
    Soon,
    /// It could not start, and has not used a try.
    WhenPossible,
}

/// The job must have been locked. `channel` is `None` if its action is gone.
pub fn fail(channel: Option<&Channel>, job: &Job, reason: &str, retry: Retry) {
    let (now, reason) = (xact::wall_clock(), &reason[..reason.floor_char_boundary(LONGEST_ERROR)].replace('\0', ""));
    let is_over = match channel.map(|channel| (channel, channel.origin)) {
        None => true,
        Some((channel, Origin::Cron)) => return drop(finish(channel, &[(job, &format!("failed: {reason}"))])),
        Some(_) if matches!(retry, Retry::WhenPossible) => false,
        Some((_, Origin::Edge)) => now - job.created_at >= DAY,
        Some((_, Origin::Queue { tries, .. })) => job.tries >= tries.into(),
    };
    let (wait, tries) = match retry {
        Retry::NotBefore(wait) => (wait.min(LONGEST_WAIT), job.tries),
        Retry::Soon if job.tries <= 2 => (Duration::ZERO, job.tries),
        Retry::AfterBackOff | Retry::Soon => (back_off(job.tries as u32), job.tries),
        Retry::WhenPossible => (back_off(1), job.tries - 1),
    };
    registry().job_tables.into_iter().for_each(|tables| news::tell_at_commit(tables.failed));
    let run_at = now + if is_over { 0 } else { wait.as_micros() as i64 };
    reschedule(channel, job, if is_over { "d" } else { "w" }, run_at, tries, Some(reason));
}

/// Makes a job that has been locked due now, with all its tries.
pub fn retry(channel: Option<&Channel>, job: &Job) {
    reschedule(channel, job, "w", xact::wall_clock(), 0, None);
    lanes::free_later(job);
}

fn reschedule(channel: Option<&Channel>, job: &Job, state: &str, run_at: Timestamp, tries: i64, error: Option<&str>) {
    SQL.run(
        "reschedule",
        &[job.id.typed(), state.typed(), (Type::TIMESTAMPTZ, run_at.into()), tries.typed(), error.typed()],
    );
    lanes::free(channel, job.source, job.lane.into_iter(), false);
    wake(channel, run_at);
}

/// The job must have been locked.
pub fn cancel(job: &Job) {
    SQL.run("remove", &[array([job.id])]);
    lanes::free_later(job);
}

/// Removes the jobs and the log of a source, or of one cron.
pub fn forget(source: Oid, cron: Option<&str>) {
    let is_its =
        |&id: &i64| channel_of(id).is_some_and(|(own, act)| own == source && cron.is_none_or(|cron| cron == act));
    board::running_jobs().into_iter().filter(is_its).for_each(board::interrupt);
    SQL.run("forget", &[source.typed(), cron.typed()]);
}
