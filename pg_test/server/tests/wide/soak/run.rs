//! What the soak's threads share: the clock, the end, and the counts that it prints.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use postgres::Config;

pub struct Run {
    pub config: Config,
    began: Instant,
    is_over: Mutex<bool>,
    ended: Condvar,
    /// Odd while DDL is under way.
    ddl_phase: AtomicU64,
    counts: Mutex<BTreeMap<String, u64>>,
    /// Of every writer so far.
    pub writer_pids: Mutex<BTreeSet<i32>>,
}

impl Run {
    pub fn begin(config: Config) -> Run {
        let (is_over, ended, ddl_phase, counts, writer_pids) = Default::default();
        Run { config, began: Instant::now(), is_over, ended, ddl_phase, counts, writer_pids }
    }

    /// The first part to return or fail ends the run for all.
    pub fn take_part<T>(&self, part: impl FnOnce() -> T) -> T {
        let outcome = catch_unwind(AssertUnwindSafe(part));
        *self.is_over.lock().unwrap() = true;
        self.ended.notify_all();
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// False once the run is over.
    pub fn goes_on_after(&self, pause: Duration) -> bool {
        !*self.ended.wait_timeout_while(self.is_over.lock().unwrap(), pause, |is_over| !*is_over).unwrap().0
    }

    pub fn as_ddl<T>(&self, work: impl FnOnce() -> T) -> T {
        self.ddl_phase.fetch_add(1, SeqCst);
        let outcome = work();
        self.ddl_phase.fetch_add(1, SeqCst);
        outcome
    }

    /// Also says whether any DDL overlapped `work`.
    pub fn watching_for_ddl<T>(&self, work: impl FnOnce() -> T) -> (T, bool) {
        let before = self.ddl_phase.load(SeqCst);
        (work(), before % 2 == 1 || self.ddl_phase.load(SeqCst) != before)
    }

    pub fn count(&self, what: &str) {
        *self.counts.lock().unwrap().entry(what.to_owned()).or_default() += 1;
    }

    pub fn counted(&self, what: &str) -> u64 {
        self.counts.lock().unwrap().get(what).copied().unwrap_or_default()
    }

    pub fn print_counts(&self) {
        self.counts.lock().unwrap().iter().for_each(|(what, count)| println!("{count:>9}  {what}"));
    }
}
