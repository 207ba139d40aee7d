//! Word that a commit has changed a relation, for those who wait for that.
//!
//! A relation's count moves on only once the commit is visible. So whoever reads the count and then the
//! relation has either seen a change, or will find the count moved.

use super::counters::{Counters, each_in_database, with_counters};
use crate::pg::local::Local;
use crate::pg::shared::Shared;
use crate::pg::xact::{self, Event};
use crate::pg::{Oid, process};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A nap cannot be much longer.
const LONGEST_NAP: Duration = Duration::from_secs(3600);

/// By backend, the relation that it waits for, or 0. The last item counts those that wait.
static WAITING: Shared<AtomicU32> = Shared::new(c"asql waiting", || process::backend_count() + 1);
/// Each with the depth of the subtransaction that changed it.
static CHANGED: Local<Vec<(Oid, i32)>> = Local::new();

pub(super) fn init() {
    WAITING.request();
}

pub fn tell_at_commit(relation: Oid) {
    CHANGED.with(|all| all.extend(all.iter().all(|&(other, _)| other != relation).then(|| (relation, xact::depth()))));
}

pub fn on_transaction_event(event: Event) {
    CHANGED.with(|all| match event {
        Event::Committed => all.drain(..).for_each(|(relation, _)| {
            with_counters(relation, count_commit);
            wake(|awaited| awaited == relation.to_u32());
        }),
        Event::Ended => all.clear(),
        Event::Released(depth) => all.iter_mut().for_each(|(_, own)| *own = (depth - 1).min(*own)),
        Event::RolledBack(depth) => all.retain(|&(_, own)| own < depth),
        Event::Committing | Event::Preparing => {}
    });
}

/// After `COMMIT PREPARED`, which does not say what it changed.
pub fn tell_everyone() {
    each_in_database(count_commit);
    wake(|awaited| awaited != 0);
}

fn count_commit(counters: &mut Counters) {
    counters.commits += i64::from(counters.commits != 0);
}

fn wake(is_concerned: impl Fn(u32) -> bool) {
    let (count, backends) = WAITING.get().split_last().expect("it has the count");
    if count.load(SeqCst) > 0 {
        backends
            .iter()
            .enumerate()
            .filter(|(_, awaited)| is_concerned(awaited.load(SeqCst)))
            .for_each(|(at, _)| process::wake(at));
    }
}

/// It starts from the time in microseconds, so that no count is given twice, across restarts too.
pub fn count(relation: Oid) -> i64 {
    with_counters(relation, |counters| {
        counters.commits = if counters.commits == 0 { xact::wall_clock() } else { counters.commits };
        counters.commits
    })
}

/// Gives the count as soon as it differs from `known`, or when the time is up.
pub fn wait(relation: Oid, known: i64, timeout: Duration) -> i64 {
    struct Seat;
    impl Seat {
        fn set(awaited: u32) {
            let (count, backends) = WAITING.get().split_last().expect("it has the count");
            let before = backends[process::own_number()].swap(awaited, SeqCst);
            count.fetch_add(u32::from(awaited != 0).wrapping_sub(u32::from(before != 0)), SeqCst);
        }
    }
    impl Drop for Seat {
        fn drop(&mut self) {
            Self::set(0);
        }
    }
    Seat::set(relation.to_u32());
    let (_seat, began) = (Seat, Instant::now());
    loop {
        let (count, left) = (count(relation), timeout.saturating_sub(began.elapsed()));
        if count != known || left.is_zero() {
            return count;
        }
        process::nap(left.clamp(Duration::from_millis(1), LONGEST_NAP));
    }
}
