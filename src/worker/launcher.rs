//! Shares a few workers among the databases. It sleeps until work is posted, or some is due.

use crate::jobs;
use crate::jobs::board::{self, Work};
use crate::pg::builtin::Timestamp;
use crate::pg::process::{self, Worker};
use crate::pg::{HashMap, Oid, xact};
use crate::resident;
use std::time::Duration;

const MOST_UPKEEP: usize = 2;
/// How soon a worker makes way for `DROP DATABASE` and the like.
const WATCH: Duration = Duration::from_millis(50);
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
/// A database that cannot be entered is tried this much later, and each time twice as much.
const FIRST_PAUSE: Timestamp = 20_000;
const LONGEST_PAUSE: Timestamp = 60_000_000;

type Task = (Oid, Work);

#[derive(Default)]
struct Launcher {
    running: Vec<(Task, Worker)>,
    /// For work that has stayed due: when it may have a worker again, and the pause after that.
    pauses: HashMap<Task, (Timestamp, Timestamp)>,
    /// When each task that is due began to wait. The longest wait is served first.
    since: HashMap<Task, Timestamp>,
}

pub fn main(_: Oid) {
    process::connect(None);
    resident::start_launching();
    visit_all();
    let mut launcher = Launcher::default();
    loop {
        let was_held = jobs::is_server_held();
        if process::sleep(launcher.turn()) {
            resident::keep_within_budget();
        }
        if was_held && !jobs::is_server_held() {
            visit_all();
        }
    }
}

/// After a start nothing says which databases have work.
fn visit_all() {
    databases().into_iter().filter(|&(_, open)| open).for_each(|(database, _)| board::post(database, Work::Upkeep, 0));
}

fn databases() -> Vec<(Oid, bool)> {
    super::shift::transaction(process::databases)
}

fn waiting() -> HashMap<Task, Timestamp> {
    let sets = resident::due_databases().into_iter().map(|(database, time)| (database, Work::Upkeep, time));
    let mut waiting = HashMap::<Task, Timestamp>::default();
    for (database, work, time) in board::unattended().into_iter().chain(sets) {
        if matches!(work, Work::Upkeep | Work::Build) || !jobs::is_server_held() {
            waiting.entry((database, work)).and_modify(|due| *due = time.min(*due)).or_insert(time);
        }
    }
    waiting
}

impl Launcher {
    /// Says how long to sleep.
    fn turn(&mut self) -> Duration {
        self.running.retain(|(_, worker)| !worker.has_stopped());
        board::evict_gone();
        for &((database, work), ref worker) in
            self.running.iter().filter(|((database, _), _)| process::is_wanted_empty(*database))
        {
            worker.stop();
            board::post(database, work, 0);
        }
        let (mut waiting, now) = (waiting(), xact::wall_clock());
        let is_due = |task: &Task| waiting.get(task).is_some_and(|&due| due <= now);
        self.pauses.retain(|task, _| is_due(task));
        self.since.retain(|task, _| is_due(task));
        self.pauses.iter().for_each(|(task, pause)| _ = waiting.insert(*task, pause.0));
        let mut due: Vec<Task> = waiting.iter().filter(|&(_, &time)| time <= now).map(|(&task, _)| task).collect();
        due.sort_by_cached_key(|&task| *self.since.entry(task).or_insert(now));
        let mut is_crowded = false;
        for task in due {
            is_crowded |= !self.serve(task, now) && self.count(|other| other == task) == 0;
        }
        board::set_crowded(is_crowded);
        let next = waiting
            .values()
            .filter(|&&time| time > now)
            .min()
            .map_or(LONGEST_SLEEP, |time| Duration::from_millis(((time - now) as u64).div_ceil(1000)));
        next.min(if self.running.is_empty() && self.since.is_empty() { LONGEST_SLEEP } else { WATCH })
    }

    fn count(&self, test: impl Fn(Task) -> bool) -> usize {
        self.running.iter().filter(|&&(task, _)| test(task)).count()
    }

    /// False if there is no room for its worker.
    fn serve(&mut self, task @ (database, work): Task, now: Timestamp) -> bool {
        // Only SQL gets more than one, and the next only when the last has found its seat.
        let seated = if work == Work::Sql { board::seated_processes(database, work).len() } else { 0 };
        if self.count(|other| other == task) > seated || process::is_wanted_empty(database) {
            return true;
        }
        let pool = board::places();
        let (name, function, most) = match work {
            Work::Upkeep => ("asql worker", "asql_upkeep_main", MOST_UPKEEP),
            Work::Build => ("asql builder", "asql_builder_main", 1),
            Work::Delivery => ("asql delivery worker", "asql_delivery_main", pool),
            Work::Sql => ("asql SQL worker", "asql_sql_main", board::places_for_sql()),
        };
        if self.running.len() >= pool || self.count(|(_, other)| other == work) >= most {
            return false;
        }
        if databases().iter().all(|&(other, _)| other != database) {
            resident::forget_database(database);
            board::forget_database(database);
            return true;
        }
        let Some(worker) = Worker::start(name, function, database) else { return false };
        self.running.push((task, worker));
        self.since.insert(task, now);
        let pause = self.pauses.get(&task).map_or(FIRST_PAUSE, |pause| pause.1);
        self.pauses.insert(task, (now + pause, (2 * pause).min(LONGEST_PAUSE)));
        true
    }
}
