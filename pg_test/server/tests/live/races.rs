//! Commits that a cursor must not pass by.

use super::{Follower, PARTITIONED, TABLE};
use crate::harness::{Db, Gate, ISOLATION_LEVELS, NO_ROWS, sqlstate};

#[test]
fn the_first_to_write_commits_after_the_follower_has_seen_the_second() {
    let db = Db::with(TABLE);
    let (mut follower, late) = (Follower::new(&db, "t"), db.connect());
    late.run("BEGIN; DELETE FROM t WHERE id = 1; SAVEPOINT s; INSERT INTO t SELECT generate_series(1001, 2000)");
    for id in 4..7 {
        db.run(&format!("INSERT INTO t VALUES ({id})"));
        assert_eq!(follower.catch_up(), [format!(r#"+{{"id": {id}}}"#)]);
    }
    late.run("COMMIT");
    assert_eq!(follower.catch_up().len(), 1001);
    assert_eq!(follower.poll(), NO_ROWS);
}

#[test]
fn a_follower_reads_while_a_commit_has_settled_a_thing_but_is_not_visible() {
    let db = Db::shop();
    db.totals();
    db.run("CREATE LIVE ON totals");
    let (gate, late, mut follower) = (Gate::new(&db), db.connect(), Follower::new(&db, "totals"));
    late.run("BEGIN; DELETE FROM lines WHERE orderno = 1");
    gate.during_commit(&late, || follower.follow(&db, &["INSERT INTO lines (orderno) VALUES (2)"]));
    assert_eq!(follower.catch_up(), [r#"-{"orderno": 1}"#]);
}

#[test]
fn a_transaction_writes_again_after_it_took_a_cursor() {
    let db = Db::with(TABLE);
    let mut follower = Follower::new(&db, "t");
    db.run("BEGIN; INSERT INTO t VALUES (4)");
    // A later commit puts this transaction below its own snapshot's upper bound.
    db.connect().run("INSERT INTO t VALUES (5)");
    assert_eq!(follower.catch_up().len(), 2);
    follower.follow(&db, &["INSERT INTO t SELECT generate_series(1001, 2000)", "DELETE FROM t WHERE id = 1; COMMIT"]);
}

#[test]
fn a_cursor_is_that_of_the_followers_snapshot() {
    let db = Db::with(TABLE);
    let mut follower = Follower::new(&db.connect(), "t");
    for isolation in ISOLATION_LEVELS {
        db.run("UPDATE t SET v = v || '.' WHERE id = 1");
        follower.conn.begin_with_snapshot(isolation);
        db.run("UPDATE t SET v = v || '.' WHERE id = 2");
        assert_eq!(follower.catch_up().len(), if isolation == "READ COMMITTED" { 2 } else { 1 });
        follower.conn.run("COMMIT");
        follower.catch_up();
    }
}

#[test]
fn a_truncate_under_an_old_snapshot_tells_of_rows_that_it_cannot_see() {
    let db = Db::with(TABLE);
    let (mut follower, old) = (Follower::new(&db, "t"), db.connect());
    old.begin_with_snapshot("REPEATABLE READ");
    follower.follow(&db, &["INSERT INTO t VALUES (4)"]);
    follower.follow(&old, &["TRUNCATE t; COMMIT"]);
}

#[test]
fn a_write_to_one_partition_commits_after_another_was_attached_and_the_follower_restarted() {
    let db = Db::with(PARTITIONED);
    let (mut follower, late) = (Follower::new(&db, "p"), db.connect());
    late.run("BEGIN; DELETE FROM p WHERE id = 1");
    db.run("CREATE TABLE more (LIKE p); INSERT INTO more VALUES (21); ALTER TABLE p ATTACH PARTITION more DEFAULT");
    follower.assert_must_restart();
    follower.follow(&late, &["COMMIT"]);
}

#[test]
fn a_write_to_a_partition_commits_after_row_security_came_to_its_parent() {
    let db = Db::with(PARTITIONED);
    let (mut follower, late) = (Follower::new(&db, "p"), db.connect());
    // A backend that has written the partition before takes no lock on the parent.
    let prepare = "PREPARE remove (int) AS DELETE FROM p_low WHERE id = $1; SET plan_cache_mode = force_generic_plan";
    follower.follow(&late, &[&format!("{prepare}; EXECUTE remove(1)")]);
    late.run("BEGIN; EXECUTE remove(2)");
    db.run("ALTER TABLE p ENABLE ROW LEVEL SECURITY");
    follower.assert_must_restart();
    late.run("COMMIT");
    follower.assert_must_restart();
    follower.follow(&late, &["INSERT INTO p_low VALUES (3)"]);
}

#[test]
fn partitions_are_attached_to_two_branches_at_once() {
    let db = Db::with(
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (id);
         CREATE TABLE high PARTITION OF p FOR VALUES FROM (10) TO (20) PARTITION BY RANGE (id);
         CREATE TABLE zero PARTITION OF p DEFAULT; INSERT INTO p VALUES (-1);
         CREATE TABLE a (LIKE p); CREATE TABLE b (LIKE p); CREATE LIVE ON p",
    );
    let (first, second) = (db.connect(), db.connect());
    first.run("BEGIN; ALTER TABLE low ATTACH PARTITION a FOR VALUES FROM (0) TO (10)");
    let attach = second.start("ALTER TABLE high ATTACH PARTITION b FOR VALUES FROM (10) TO (20)").blocked_or_done();
    first.run("COMMIT");
    attach.finish();
    Follower::new(&db, "p").follow(&db, &["INSERT INTO p VALUES (1)", "INSERT INTO p VALUES (11)"]);
}

#[test]
fn a_writer_began_before_its_table_or_thing_was_made_live() {
    let db = Db::shop();
    db.totals();
    db.picking();
    let writer = db.connect();
    writer.run("INSERT INTO lines (orderno) VALUES (7)");
    writer.run("BEGIN; DELETE FROM lines WHERE orderno = 1");
    db.run("CREATE LIVE ON totals; CREATE LIVE ON picking; CREATE LIVE ON orders");
    let mut followers = ["totals", "picking", "orders"].map(|relation| Follower::new(&db, relation));
    writer.run("DELETE FROM orders WHERE orderno = 1; COMMIT");
    followers.iter_mut().for_each(|follower| assert_eq!(follower.catch_up(), [r#"-{"orderno": 1}"#]));
}

#[test]
fn a_snapshot_from_before_the_definition_is_told_to_try_again() {
    let db = Db::with(TABLE);
    let old = db.connect();
    old.begin_with_snapshot("REPEATABLE READ");
    db.run("ALTER TABLE t ALTER id TYPE bigint");
    old.fails("SELECT asql.changes('t')").with_code(sqlstate::SERIALIZATION_FAILURE);
}

#[test]
fn serializable_writers_of_different_rows_do_not_meet_in_the_log() {
    let db = Db::with(TABLE);
    let (mut follower, writers) = (Follower::new(&db, "t"), [db.connect(), db.connect()]);
    for (writer, first) in writers.iter().zip([1001, 2001]) {
        writer.begin("SERIALIZABLE");
        writer.run(&format!("INSERT INTO t SELECT generate_series({first}, {first} + 999)"));
    }
    writers.iter().for_each(|writer| follower.follow(writer, &["COMMIT"]));
}

#[test]
fn a_follower_that_waited_for_a_rewrite_is_told_to_try_again() {
    let db = Db::with(TABLE);
    db.run(&format!("{PARTITIONED}; CREATE ACCESS METHOD heap2 TYPE TABLE HANDLER heap_tableam_handler"));
    for (relation, rewrite) in [
        ("t", "ALTER TABLE t SET ACCESS METHOD heap2"),
        ("t", "TRUNCATE t; INSERT INTO t VALUES (1, 'a')"),
        ("p", "ALTER TABLE p_low SET ACCESS METHOD heap2"),
    ] {
        let mut follower = Follower::new(&db.connect(), relation);
        db.run(&format!("UPDATE {relation} SET v = v || '.'"));
        db.run(&format!("BEGIN; {rewrite}"));
        let waiting = follower.conn.start(&follower.query()).blocked();
        db.run("COMMIT");
        waiting.outcome().unwrap_err().with_code(sqlstate::SERIALIZATION_FAILURE);
        follower.catch_up();
    }
}
