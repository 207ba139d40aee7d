//! What the workers that run jobs have in common: finding due jobs, resting, and knowing when to leave.

use crate::catalog::registry;
use crate::jobs::board::{self, Sitting, Work};
use crate::jobs::{self, Channel, Retry};
use crate::pg::builtin::Timestamp;
use crate::pg::error::OrRaise;
use crate::pg::lock::{self, Mode};
use crate::pg::{Oid, catalog, process, session, xact};
use std::time::Duration;

/// How long an idle worker stays, so that the next job needs no new process.
const LINGER: Timestamp = 5_000_000;
/// How long a busy worker stays once others are waiting for its place.
const TURN: Timestamp = 1_000_000;
/// When to look again at a due job that someone has locked, since a rollback tells no one.
const AGAIN: Timestamp = 250_000;
const ORPHANS_AT_ONCE: usize = 1000;

pub struct Shift {
    pub sitting: Sitting,
    work: Work,
    began: Timestamp,
    last_busy: Timestamp,
}

/// A failure here is asql's own, and ends the worker. The launcher starts another.
pub fn transaction<T>(work: impl FnOnce() -> T) -> T {
    process::transaction(work).or_raise()
}

pub fn is_installed() -> bool {
    registry().job_tables.is_some()
}

pub fn may_run_jobs() -> bool {
    is_installed() && !jobs::is_held()
}

impl Shift {
    pub fn begin(database: Oid, work: Work) -> Option<Self> {
        process::connect(Some(database));
        let now = xact::wall_clock();
        Some(Self { sitting: Sitting::new(work)?, work, began: now, last_busy: now })
    }

    pub fn post(&self, time: Timestamp) {
        board::post(xact::database(), self.work, time);
    }

    pub fn look_again_soon(&self) {
        self.post(xact::wall_clock() + AGAIN);
    }

    /// This worker's channels that have a job due, the longest waiting first. The rest are posted.
    pub fn due_channels(&self) -> Vec<Channel> {
        let (mut all, mut due, now) = (jobs::channels(), Vec::new(), xact::wall_clock());
        all.sort_by_key(|&(.., time)| time);
        for (source, act, time) in all {
            // A set that is being replaced must not hold up the others.
            if !lock::try_lock(source, Mode::AccessShare) {
                self.look_again_soon();
                continue;
            }
            match Channel::find(source, &act) {
                Some(channel) if channel.work() != Some(self.work) => {}
                Some(channel) if time <= now => due.push(channel),
                Some(_) => self.post(time),
                None if catalog::relation_name(source).is_none() => jobs::forget(source, None),
                None if time > now => self.post(time),
                None => {
                    let orphans = jobs::lock(&jobs::due(source, &act, ORPHANS_AT_ONCE));
                    orphans.iter().for_each(|job| {
                        jobs::fail(None, job, "its action, or its owner, no longer exists", Retry::Soon)
                    });
                    // Jobs behind them in their lanes may be either worker's.
                    jobs::wake(None, now + AGAIN);
                }
            }
        }
        due
    }

    pub fn has_had_its_turn(&self) -> bool {
        xact::wall_clock() - self.began > TURN && self.sitting.is_crowded()
    }

    /// Between two rounds of work.
    pub fn breathe(&mut self) {
        self.last_busy = xact::wall_clock();
        session::report_statistics(false);
        process::sleep(Duration::ZERO);
    }

    /// Sleeps until work is due, or `has_news` says so. False when the worker should leave instead.
    pub fn rest(&mut self, is_needed: bool, mut has_news: impl FnMut() -> bool) -> bool {
        session::report_statistics(false);
        session::report_activity(None);
        loop {
            let ((due, is_crowded), now) = (self.sitting.rest(), xact::wall_clock());
            if has_news() || due <= now {
                self.last_busy = now;
                return true;
            }
            if !is_needed && (is_crowded || now >= self.last_busy + LINGER) {
                return false;
            }
            let until = due.min(if is_needed { now } else { self.last_busy } + LINGER);
            process::sleep(Duration::from_millis(((until - now) as u64).div_ceil(1000)));
        }
    }
}
