//! The log keeps a day. A transaction anywhere on the server holds pruning back, so each test has its own.

use super::{Follower, private_database};
use crate::harness::{Db, wait_until};

fn write_at(db: &Db, hours_ago: u32, write: &str) {
    db.run(&format!("SELECT set_config('asql.test_clock', (now() - interval '{hours_ago} h')::text, true); {write}"));
}

/// Each new live table calls the worker, which otherwise comes once an hour.
fn prune_until_rows_left(db: &Db, rows: i64) {
    wait_until("the log is pruned", || {
        db.run("CREATE TABLE caller (id int PRIMARY KEY); CREATE LIVE ON caller; DROP TABLE caller");
        db.number("SELECT count(*) FROM asql.live_log") == rows
    });
}

#[test]
fn a_cursor_is_refused_once_a_change_that_it_lacks_is_gone() {
    let db = private_database(&[]);
    let mut behind = Follower::new(&db, "t");
    write_at(&db, 25, "DELETE FROM t WHERE id = 1");
    let mut current = Follower::new(&db, "t");
    write_at(&db, 23, "DELETE FROM t WHERE id = 2");
    prune_until_rows_left(&db, 1);
    db.fails(&behind.query()).naming("older than");
    behind.assert_must_restart();
    assert_eq!(current.catch_up(), [r#"-{"id": 2}"#]);

    db.run("DROP LIVE ON t");
    prune_until_rows_left(&db, 0);
}

#[test]
fn a_transaction_that_runs_for_days_does_not_spoil_new_cursors() {
    let db = private_database(&[]);
    let slow = db.connect();
    write_at(&db, 50, "DELETE FROM t WHERE id = 1");
    slow.run("BEGIN; INSERT INTO t VALUES (4)");
    write_at(&db, 49, "DELETE FROM t WHERE id = 2");
    prune_until_rows_left(&db, 1);
    let mut follower = Follower::new(&db, "t");
    follower.follow(&db, &["DELETE FROM t WHERE id = 3"]);
    follower.follow(&slow, &["COMMIT"]);
}
