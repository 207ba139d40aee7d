//! Named interleavings of several connections.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::private_shop;
use crate::harness::shop::PICKING;
use crate::harness::{Db, Gate, ISOLATION_LEVELS, Thing, sqlstate, wait_until};

/// Two transactions write, and then commit: one after the other, and with the second commit inside
/// the first, in both orders. After each, `read` gives `expected`.
fn both_commit(key: &str, cells: &[&str], writes: [&str; 2], read: &str, expected: &[&str]) {
    let db = Db::shop();
    let set = db.set("s", "lines", key, cells).compared_by_value();
    let gate = Gate::new(&db);
    let conns = [db.connect(), db.connect()];
    db.run("CREATE TABLE first_lines AS TABLE lines");
    for level in ["READ COMMITTED", "REPEATABLE READ"] {
        for (overlap, first) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
            println!("{level}, overlap: {overlap}, first: {}", writes[first]);
            for (conn, write) in conns.iter().zip(writes) {
                conn.begin(level);
                conn.run(write);
            }
            let (first, second) = (&conns[first], &conns[1 - first]);
            if overlap {
                gate.during_commit(first, || {
                    second.run("COMMIT");
                    db.assert_exact(&set);
                });
            } else {
                first.run("COMMIT");
                second.assert_exact(&set);
                second.run("COMMIT");
            }
            assert_eq!(db.rows(read), expected);
            db.assert_current(&set);
            db.run("DELETE FROM lines; INSERT INTO lines TABLE first_lines");
            db.assert_current(&set);
        }
    }
}

#[test]
fn two_transactions_insert_the_first_row_of_one_key() {
    let insert = "INSERT INTO lines (orderno) VALUES (9)";
    both_commit("orderno", PICKING, [insert; 2], "SHOW CELLS s KEY '9'", &["9|2|0|f"]);
}

#[test]
fn two_transactions_start_one_key_in_different_bytes() {
    let writes = ["INSERT INTO lines (price) VALUES (7.0)", "INSERT INTO lines (price) VALUES (7.00)"];
    both_commit("price", &["n COUNT"], writes, "SELECT n FROM s WHERE price = 7", &["2"]);
}

#[test]
fn one_empties_a_key_that_the_other_adds_to() {
    let writes = ["DELETE FROM lines WHERE id = 3", "INSERT INTO lines (orderno, qty) VALUES (2, 8)"];
    both_commit("orderno", &["n COUNT", "low MIN(qty)"], writes, "SHOW CELLS s KEY '2'", &["2|1|8"]);
}

#[test]
fn each_removes_half_of_a_key() {
    let writes = ["DELETE FROM lines WHERE id = 1", "DELETE FROM lines WHERE id = 2"];
    both_commit("orderno", PICKING, writes, "SHOW CELLS s KEY '1'", &[]);
}

#[test]
fn each_picks_one_of_the_last_two_lines() {
    let writes = ["UPDATE lines SET picked = qty WHERE id = 5", "UPDATE lines SET picked = qty WHERE id = 6"];
    both_commit("orderno", PICKING, writes, "SHOW CELLS s WHERE ready", &["3|3|3|t"]);
}

#[test]
fn two_transactions_remove_the_lowest_and_second_lowest_value() {
    let writes = ["DELETE FROM lines WHERE id = 5", "DELETE FROM lines WHERE id = 6"];
    both_commit("orderno", &["low MIN(qty)"], writes, "SHOW CELLS s KEY '3'", &["3|7"]);
}

#[test]
fn two_transactions_touch_two_keys_in_opposite_order() {
    let insert = |a, b| format!("INSERT INTO lines (orderno) VALUES ({a}); INSERT INTO lines (orderno) VALUES ({b})");
    both_commit("orderno", PICKING, [&insert(1, 2), &insert(2, 1)], "SELECT sum(lines) FROM s", &["10"]);
}

#[test]
fn one_touches_a_few_keys_and_the_other_thousands() {
    let writes = [
        "INSERT INTO lines (orderno) VALUES (1), (400)",
        "INSERT INTO lines (orderno) SELECT generate_series(1, 2000)",
    ];
    both_commit("orderno", PICKING, writes, "SELECT sum(lines) FROM s", &["2008"]);
}

#[test]
fn a_writer_that_read_the_set_waits_for_a_row_that_a_committer_holds() {
    let db = Db::shop();
    let set = db.every_cell();
    let (t1, t2) = (db.connect(), db.connect());
    t1.run("BEGIN; UPDATE lines SET qty = 10 WHERE id = 1");
    t1.assert_exact(&set);
    t2.run("BEGIN; UPDATE lines SET qty = 20 WHERE id = 2");
    let waiting = t1.start("UPDATE lines SET qty = qty + 1 WHERE id = 2").blocked();
    t2.run("COMMIT");
    waiting.finish();
    t1.run("COMMIT");
    assert_eq!(db.row("SELECT qty FROM every_cell WHERE orderno = 1"), "31");
    db.assert_current(&set);
}

#[test]
fn an_old_snapshot_keeps_its_own_answer_and_read_committed_moves_on() {
    let db = Db::shop();
    let set = db.every_cell();
    let reader = db.connect();
    let read = "SELECT lines FROM every_cell WHERE orderno = 1";
    for level in ISOLATION_LEVELS {
        reader.begin(level);
        let before = reader.number(read);
        db.run("INSERT INTO lines (orderno) VALUES (1); UPDATE lines SET qty = qty + 1");
        assert_eq!(reader.number(read), before + i64::from(level == "READ COMMITTED"));
        reader.assert_exact(&set);
        reader.run("COMMIT");
        db.assert_current(&set);
    }
}

#[test]
fn serializable_writers_conflict_only_through_what_they_read() {
    let db = Db::shop();
    let set = db.picking();
    let (t1, t2) = (db.connect(), db.connect());
    for reads in [false, true] {
        for (conn, read, written) in [(&t1, 1, 2), (&t2, 2, 1)] {
            conn.begin("SERIALIZABLE");
            if reads {
                conn.run(&format!("SHOW CELLS picking KEY '{read}'"));
            }
            conn.run(&format!("INSERT INTO lines (orderno) VALUES ({written}), (9)"));
        }
        t1.run("COMMIT");
        if reads {
            t2.fails("COMMIT").with_code(sqlstate::SERIALIZATION_FAILURE);
        } else {
            t2.run("COMMIT");
        }
        db.assert_current(&set);
    }
}

#[test]
fn create_waits_for_an_open_writer_and_misses_no_row_under_an_old_snapshot() {
    for level in ISOLATION_LEVELS {
        let db = Db::shop();
        let (writer, creator) = (db.connect(), db.connect());
        creator.begin_with_snapshot(level);
        db.run("INSERT INTO lines (orderno) VALUES (8)");
        writer.run("BEGIN; INSERT INTO lines (orderno) VALUES (9)");
        let create = creator.start("CREATE CELLS s ON lines KEY orderno (n COUNT)").blocked();
        writer.run("COMMIT");
        create.finish();
        let set = Thing::set("s", "lines", "orderno", &["n COUNT"]);
        creator.run("INSERT INTO lines (orderno) VALUES (9)");
        creator.assert_exact(&set);
        creator.run("COMMIT");
        db.assert_alive(&set);
    }
}

#[test]
fn a_writer_waits_for_an_open_create() {
    let db = Db::shop();
    let writer = db.connect();
    writer.begin_with_snapshot("REPEATABLE READ");
    db.run("BEGIN");
    let set = db.picking();
    let insert = writer.start("INSERT INTO lines (orderno) VALUES (1), (9)").blocked();
    db.run("COMMIT");
    insert.finish();
    writer.run("COMMIT");
    db.assert_current(&set);
}

/// A standby that never answers stops a commit after its reservation and before it is visible.
#[test]
fn a_commit_that_waits_for_a_standby_holds_up_no_one_and_counts_however_it_ends() {
    let mut db = private_shop(&[("synchronous_standby_names", "absent"), ("synchronous_commit", "local")]);
    let set = db.every_cell();
    for end in ["pg_cancel_backend(pid)", "pg_terminate_backend(pid, 60000)", "kill"] {
        println!("{end}");
        let slow = db.connect();
        slow.run("SET synchronous_commit = on");
        let commit =
            slow.start("INSERT INTO lines (orderno, qty) SELECT max(orderno) + 1, 1 FROM lines UNION SELECT 1, -1");
        let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        wait_until("the commit waits", || db.holds(&format!("EXISTS (SELECT {waiting})")));

        db.assert_exact(&set);
        db.run("UPDATE lines SET qty = qty + 1 WHERE orderno = 1");
        db.assert_exact(&set);
        let keys = db.number("SELECT count(*) FROM every_cell");
        if end == "kill" {
            db.kill_and_recover(slow.pid);
        } else {
            db.run(&format!("SELECT {end} {waiting}"));
        }
        assert_eq!(commit.outcome().is_ok(), end.contains("cancel"));
        assert_eq!(db.number("SELECT count(*) FROM every_cell"), keys + 1);
        db.assert_loads(&set);
    }
}

#[test]
fn once_commit_returns_every_connection_sees_it() {
    let db = Db::with("CREATE TABLE t (k int)");
    db.set("s", "t", "k", &["n COUNT"]);
    let writer = db.connect();
    for round in 1..=200 {
        writer.run("INSERT INTO t VALUES (1)");
        assert_eq!(db.number("SELECT n FROM s WHERE k = 1"), round);
    }
}

/// Rows become visible a moment before the set changes. No test can stop a commit in that moment,
/// so a loop in the server tries to land in it.
#[test]
fn a_reader_that_has_seen_a_row_sees_it_in_the_set_and_the_reverse() {
    let db = Db::with("CREATE TABLE t (k int, v int, id int); INSERT INTO t SELECT 1, 0, generate_series(1, 3)");
    let set = db.set("s", "t", "k", &["total SUM(v)", "high MAX(v)"]);
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for id in 1..=3 {
            let (writer, is_done) = (db.connect(), &is_done);
            let write = format!(
                "DO $$ BEGIN FOR i IN 1..100 LOOP UPDATE t SET v = v + 1 WHERE id = {id}; COMMIT; END LOOP; END $$"
            );
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    writer.run(&write);
                }
            });
        }
        let outcome = db.try_rows(
            "DO $$ DECLARE before record; seen record; after record; BEGIN LOOP
               SELECT sum(v), max(v) INTO before FROM t;
               SELECT * INTO STRICT seen FROM s WHERE k = 1;
               SELECT sum(v), max(v) INTO after FROM t;
               ASSERT seen.total BETWEEN before.sum AND after.sum AND seen.high BETWEEN before.max AND after.max,
                 format('the table went from %s to %s, and the set gave %s', before, after, seen);
               EXIT WHEN after.sum > 10000;
               COMMIT;
             END LOOP; END $$",
        );
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    db.assert_current(&set);
}
