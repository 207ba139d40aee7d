//! `change`, on the channel, after a commit.

use std::time::{Duration, Instant};

use postgres::fallible_iterator::FallibleIterator;

use super::{Follower, TABLE, private_database};
use crate::harness::{Conn, Db, NO_ROWS, wait_until};

/// Listens to some channels, and to that of the live table `marker`.
pub struct Listener(Conn);

impl Listener {
    pub fn new(db: &Db, channels: &[&str]) -> Listener {
        db.run("CREATE TABLE marker (id serial PRIMARY KEY); CREATE LIVE ON marker");
        let listener = Listener(db.connect());
        listener.0.run("LISTEN marker");
        listener.heard();
        channels.iter().for_each(|channel| listener.0.run(&format!("LISTEN \"{channel}\"")));
        listener
    }

    #[track_caller]
    pub fn next(&self) -> String {
        let notification = self.0.client().notifications().timeout_iter(Duration::from_secs(60)).next().unwrap();
        let notification = notification.expect("no notification came");
        assert_eq!(notification.payload(), "change");
        notification.channel().to_owned()
    }

    /// The channels of all that the commits so far send. The second marker waits out the pause between two
    /// notifications, so nothing that was put off comes later than the round that sends the third.
    #[track_caller]
    pub fn heard(&self) -> Vec<String> {
        let mut channels = Vec::new();
        for _ in 0..3 {
            self.0.run("INSERT INTO marker DEFAULT VALUES");
            channels.extend(std::iter::repeat_with(|| self.next()).take_while(|channel| channel != "marker"));
        }
        channels.sort();
        channels
    }
}

#[test]
fn only_a_commit_that_changed_rows_notifies() {
    let db = Db::with(TABLE);
    let listener = Listener::new(&db, &["t"]);
    let many = "INSERT INTO t SELECT generate_series(1000, 2000)";
    db.run(&format!("BEGIN; {many}"));
    assert_eq!(listener.heard(), NO_ROWS);
    db.run(&format!("ROLLBACK; BEGIN; SAVEPOINT s; {many}; ROLLBACK TO s; DELETE FROM t WHERE false; COMMIT"));
    assert_eq!(listener.heard(), NO_ROWS);
    for write in [many, "TRUNCATE t", "ALTER TABLE t ADD w int"] {
        db.run(write);
        assert_eq!(listener.next(), "t", "{write}");
        assert_eq!(listener.heard(), NO_ROWS);
    }
}

#[test]
fn each_relation_has_its_channel() {
    let db = Db::shop();
    db.totals();
    db.picking();
    db.run("CREATE LIVE ON totals CHANNEL 'Sum''s'; CREATE LIVE ON picking; CREATE LIVE ON orders");
    let listener = Listener::new(&db, &["Sum's", "totals", "picking", "orders", "sales"]);
    db.run("INSERT INTO lines (orderno) VALUES (1)");
    assert_eq!(listener.heard(), ["Sum's", "picking"]);
    db.run("CREATE OR REPLACE LIVE ON orders CHANNEL 'sales'; DROP LIVE ON totals, picking");
    db.run("DELETE FROM orders; DELETE FROM lines");
    assert_eq!(listener.heard(), ["sales"]);
}

#[test]
fn a_held_database_notifies() {
    let db = Db::with(TABLE);
    let listener = Listener::new(&db, &["t"]);
    db.run("SELECT asql.hold()");
    db.run("DELETE FROM t");
    assert_eq!(listener.next(), "t");
}

#[test]
fn a_burst_is_told_at_most_every_ten_milliseconds_and_its_last_commit_too() {
    let db = Db::with(TABLE);
    let (listener, mut follower) = (Listener::new(&db, &["t"]), Follower::new(&db, "t"));
    let began = Instant::now();
    let burst =
        db.connect().start("DO $$ BEGIN FOR i IN 4..2003 LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END $$");
    let (mut notifications, mut rows) = (0, 0);
    while rows < 2000 {
        listener.next();
        notifications += 1;
        rows += follower.poll().len();
    }
    burst.finish();
    assert!(notifications <= began.elapsed().as_millis() / 10 + 1, "{notifications} in {:?}", began.elapsed());
    follower.assert_equal();
}

#[test]
fn a_commit_is_told_by_the_next_worker_if_this_one_ends() {
    let db = private_database(&[]);
    let listener = Listener::new(&db, &["t"]);
    let workers = "FROM pg_stat_activity WHERE backend_type LIKE 'asql%' AND datname = current_database()";
    wait_until("a worker has been ended", || {
        db.holds(&format!("count(pg_terminate_backend(pid, 60000)) > 0 {workers}"))
    });
    db.run("DELETE FROM t");
    assert_eq!(listener.next(), "t");
}
