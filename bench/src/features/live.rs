//! Sixteen writers with durable commits and one listener: a live table against a trigger that calls `pg_notify`.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use postgres::fallible_iterator::FallibleIterator;

use super::{Figures, ensure, eventually};
use crate::options::Options;
use crate::server::{Database, Server};
use crate::{Result, pgbench, rounds, sql};

struct Entrant {
    db: Database,
    /// Its listener leaves once this has been dropped.
    heard: Arc<AtomicI64>,
}

fn enter(server: &Server, name: &'static str, with_asql: bool, setup: &str) -> Result<Entrant> {
    let mut db = server.database(name, with_asql)?;
    db.execute(setup)?;
    let (mut listener, heard) = (server.cluster.connect(name), Arc::new(AtomicI64::new(0)));
    listener.batch_execute("LISTEN lines")?;
    let count = Arc::downgrade(&heard);
    thread::spawn(move || {
        // An iterator that has timed out once never waits again.
        let mut next = || listener.notifications().timeout_iter(Duration::from_millis(200)).next();
        while let (Ok(notification), Some(count)) = (next(), count.upgrade()) {
            count.fetch_add(notification.is_some_and(|heard| heard.payload() == "change").into(), Relaxed);
        }
    });
    Ok(Entrant { db, heard })
}

pub fn writers(server: &Server, options: &Options) -> Result<Vec<Figures>> {
    let mut entrants = [
        enter(server, "silent", false, "")?,
        enter(server, "notify", false, sql!("features/notify_trigger"))?,
        enter(server, "live", true, "CREATE LIVE ON lines")?,
    ];
    let cursor: String = entrants[2].db.row("SELECT cursor FROM asql.changes('lines', NULL) LIMIT 1")?.get(0);
    entrants[0].db.execute("CHECKPOINT")?;

    let medians = rounds::medians("live-16", options.rounds.unwrap_or(5), &mut entrants, |entrant, round| {
        entrant.db.execute("VACUUM")?;
        let before = entrant.heard.load(Relaxed);
        let time = pgbench::time_16_writers(server, entrant.db.name, sql!("workloads/hot_key"), round)?;
        let has_heard = entrant.heard.load(Relaxed) > before;
        ensure(has_heard || entrant.db.name == "silent", "the listener heard nothing while the writers ran")?;
        Ok(time)
    })?;

    let [_, trigger, live] = &mut entrants;
    let commits = trigger.db.number("SELECT sum(picked) FROM lines")?;
    eventually(|| Ok(trigger.heard.load(Relaxed) == commits), "the trigger's listener missed a commit")?;
    let wrong = live.db.number(&sql!("features/live_differences").replace("{cursor}", &cursor))?;
    ensure(wrong == 0, &format!("a follower would differ from the table in {wrong} rows"))?;
    Ok(vec![Figures::of_three(&medians)])
}
