//! Letting parked jobs go, and following the nudges that writers leave for the worker.

use super::board::{self, Work};
use super::table::{array, wake};
use super::{Channel, Job, Pusher, SQL};
use crate::pg::Oid;
use crate::pg::builtin::Timestamp;
use crate::pg::prepared::Parameter;
use crate::pg::value::Value;

/// Lets the next job of each lane go, and gives those that are this channel's. With `to_be_sure`, no one else may be
/// ending such a job meanwhile.
pub(super) fn free(
    channel: Option<&Channel>,
    source: Oid,
    lanes: impl Iterator<Item = i64> + Clone,
    to_be_sure: bool,
) -> Vec<i64> {
    if lanes.clone().next().is_none() {
        return Vec::new();
    }
    let firsts = SQL.run("unpark", &[source.typed(), array(lanes), to_be_sure.typed()]);
    for row in &firsts {
        if row[1].is_true() { wake(channel, 0) } else { Pusher::open().nudge_lane(source, row[0].int()) }
    }
    let is_own = |row: &&Vec<Value>| row[1].is_true() && channel.is_some_and(|channel| channel.act == row[3].text());
    firsts.iter().filter(is_own).map(|row| row[2].int()).collect()
}

/// For a job that leaves its place out of turn, perhaps as the one before it ends.
pub(super) fn free_later(job: &Job) {
    job.lane.into_iter().for_each(|lane| Pusher::open().nudge_lane(job.source, lane));
}

/// Makes the failed jobs of the keys that have changed due now, and frees lanes. Says when to do it again.
pub fn follow_nudges() -> Option<Timestamp> {
    SQL.one("any_nudge", &[])?;
    if !SQL.run("nudge", &[]).is_empty() {
        board::post_at_commit(Work::Sql, 0);
    }
    SQL.run("lane_nudges", &[]).iter().for_each(|row| _ = free(None, row[0].oid(), [row[1].int()].into_iter(), true));
    SQL.one("any_nudge", &[]).map(Value::int)
}
