//! Shares a few workers among the databases. It sleeps until a set starts to wait, or one is due.

use crate::pg::builtin::Timestamp;
use crate::pg::process::{self, Worker};
use crate::pg::{HashMap, Oid, xact};
use crate::resident;
use std::collections::VecDeque;
use std::time::Duration;

/// Well within the default `max_worker_processes`, which parallel queries draw on too.
const MOST_WORKERS: usize = 2;
/// How soon a worker makes way for `DROP DATABASE` and the like.
const WATCH: Duration = Duration::from_millis(50);
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
/// A database that cannot be entered is tried this much later, and each time twice as much.
const FIRST_PAUSE: Timestamp = 20_000;
const LONGEST_PAUSE: Timestamp = 60_000_000;

#[derive(Default)]
struct Launcher {
    running: Vec<(Oid, Worker)>,
    /// After a start nothing says which databases have sets, so each is visited once.
    unvisited: VecDeque<Oid>,
    /// For a database that has stayed due: when it may have a worker again, and the pause after that.
    pauses: HashMap<Oid, (Timestamp, Timestamp)>,
}

pub fn main(_: Oid) {
    process::connect(None);
    resident::start_launching();
    let unvisited = databases().into_iter().filter(|&(_, open)| open).map(|(database, _)| database).collect();
    let mut launcher = Launcher { unvisited, ..Default::default() };
    loop {
        if process::sleep(launcher.turn()) {
            resident::keep_within_budget();
        }
    }
}

fn databases() -> Vec<(Oid, bool)> {
    process::transaction(process::databases).unwrap_or_else(|error| error.raise())
}

fn exists(database: Oid) -> bool {
    databases().iter().any(|&(other, _)| other == database)
}

impl Launcher {
    /// Says how long to sleep.
    fn turn(&mut self) -> Duration {
        self.running.retain(|(_, worker)| !worker.has_stopped());
        for (database, worker) in self.running.iter().filter(|(database, _)| process::is_wanted_empty(*database)) {
            worker.stop();
            self.unvisited.extend((!self.unvisited.contains(database)).then_some(database));
        }
        let (now, waiting) = (xact::wall_clock(), resident::due_databases());
        self.pauses.retain(|database, _| waiting.iter().any(|&(other, due)| other == *database && due <= now));
        let ready_at = |&(database, due): &(Oid, Timestamp)| {
            (due.max(self.pauses.get(&database).map_or(0, |pause| pause.0)), database)
        };
        let mut waiting: Vec<_> = waiting.iter().map(ready_at).collect();
        waiting.sort_by_key(|&(time, _)| time);
        for &(_, database) in waiting.iter().filter(|&&(time, _)| time <= now) {
            if self.pauses.contains_key(&database) && !exists(database) {
                resident::forget_database(database);
            } else if self.start(database) {
                let pause = self.pauses.get(&database).map_or(FIRST_PAUSE, |pause| pause.1);
                self.pauses.insert(database, (now + pause, (2 * pause).min(LONGEST_PAUSE)));
            }
        }
        for database in std::mem::take(&mut self.unvisited) {
            if self.running.len() >= MOST_WORKERS || exists(database) && !self.start(database) {
                self.unvisited.push_back(database);
            }
        }
        match waiting.first() {
            _ if !self.running.is_empty() || !self.unvisited.is_empty() => WATCH,
            Some(&(time, _)) => Duration::from_micros((time - now).max(0) as u64).max(WATCH),
            None => LONGEST_SLEEP,
        }
    }

    fn start(&mut self, database: Oid) -> bool {
        let has_room = self.running.len() < MOST_WORKERS && self.running.iter().all(|&(other, _)| other != database);
        let worker = (has_room && !process::is_wanted_empty(database))
            .then(|| Worker::start("asql worker", "asql_worker_main", database))
            .flatten();
        worker.map(|worker| self.running.push((database, worker))).is_some()
    }
}
