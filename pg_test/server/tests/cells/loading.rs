//! Sets load by themselves, and hold up no one meanwhile.

use super::private_shop;
use crate::harness::shop::{self, LINE_WRITES};
use crate::harness::{Db, Thing, wait_until};

/// A set whose load stops part of the way through its scan, until `let_go`.
fn set_that_stalls(db: &Db) -> Thing {
    // Only the loader has no current query. It waits on a sequence, since its snapshot would hide a table's change.
    db.run(
        "CREATE SEQUENCE go;
         CREATE FUNCTION stall(item text) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
           IF item = 'gear' AND current_query() IS NULL THEN
             WHILE NOT (SELECT is_called FROM public.go) LOOP PERFORM pg_sleep(0.005); END LOOP;
           END IF;
           RETURN true;
         END $$",
    );
    let set = db.set("s", "lines", "orderno", &[shop::EVERY_CELL, &["stalls COUNT WHEN stall(item)"]].concat());
    db.run("CREATE TABLE saved AS TABLE lines; TRUNCATE lines; INSERT INTO lines TABLE saved");
    stalled_loader(db);
    set
}

/// Waits for the load to stall, and returns its process.
fn stalled_loader(db: &Db) -> i32 {
    let mut pids = Vec::new();
    wait_until("the load stalls", || {
        pids =
            db.rows("SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'");
        !pids.is_empty()
    });
    pids[0].parse().unwrap()
}

fn let_go(db: &Db) {
    db.run("SELECT nextval('go')");
}

#[test]
fn after_a_restart_sets_load_in_more_databases_than_there_are_workers() {
    let first = private_shop(&[("max_worker_processes", "3")]);
    let mut dbs: Vec<Db> = (0..5).map(|_| first.server.database()).collect();
    dbs.iter().for_each(|db| db.run(shop::TABLES));
    let sets: Vec<_> = dbs.iter().map(|db| [db.picking(), db.every_cell()]).collect();
    first.server.restart();
    for (db, sets) in dbs.iter_mut().zip(&sets) {
        db.reconnect();
        sets.iter().for_each(|set| db.wait_for_state(set, "active"));
        db.assert_alive(sets);
    }
}

#[test]
fn writers_commit_and_readers_are_right_in_the_middle_of_a_load() {
    let db = Db::shop();
    let set = set_that_stalls(&db);
    assert_eq!(db.status(&set, "state, keys, bits_on"), "loading|NULL|NULL");
    let late = db.connect();
    late.run("BEGIN; INSERT INTO lines (orderno) VALUES (1), (8)");
    // The scan has passed the rows of orders 1 and 2, and has yet to reach most of order 3.
    for write in LINE_WRITES.iter().chain(&[
        "DELETE FROM lines WHERE id IN (1, 5)",
        "UPDATE lines SET orderno = 7 WHERE orderno = 2",
        "UPDATE lines SET orderno = 1, qty = 0 WHERE id = 6",
        "BEGIN; DELETE FROM lines; ROLLBACK",
    ]) {
        db.run(write);
        db.assert_exact(&set);
    }
    let_go(&db);
    db.assert_loads(&set);
    late.assert_exact(&set);
    late.run("COMMIT");
    db.assert_alive(&set);
}

#[test]
fn a_load_is_overtaken_by_a_transaction_too_large_to_keep() {
    let db = Db::shop();
    let set = set_that_stalls(&db);
    db.run("SET work_mem = '64kB'; INSERT INTO lines (orderno) SELECT generate_series(1, 5000)");
    let_go(&db);
    db.assert_loads(&set);
}

#[test]
fn a_load_that_is_cancelled_or_ended_starts_again() {
    for end in ["pg_cancel_backend", "pg_terminate_backend"] {
        let db = Db::shop();
        let set = set_that_stalls(&db);
        db.run(LINE_WRITES[0]);
        db.run(&format!("SELECT {end}({})", stalled_loader(&db)));
        db.assert_exact(&set);
        let_go(&db);
        db.assert_loads(&set);
    }
}

#[test]
fn a_load_does_not_hold_up_drop_database() {
    let (db, other) = (Db::shop(), Db::empty());
    set_that_stalls(&db);
    assert!(other.holds(&format!("pg_terminate_backend({}, 60000)", db.pid)));
    other.run(&format!("DROP DATABASE {}", db.name));
}

#[test]
fn a_load_does_not_hold_up_a_shutdown_and_outlives_kill_9() {
    let mut db = private_shop(&[]);
    let set = set_that_stalls(&db);
    db.server.restart();
    db.reconnect();
    db.kill_and_recover(stalled_loader(&db));
    db.run(LINE_WRITES[0]);
    let_go(&db);
    db.assert_loads(&set);
}

#[test]
fn a_load_that_fails_does_not_stop_other_sets() {
    let db = Db::shop();
    db.run(
        "CREATE FUNCTION fussy(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
           ASSERT current_query() IS NOT NULL;
           RETURN n;
         END $$",
    );
    let (failing, other) = (db.set("failing", "lines", "orderno", &["total SUM(fussy(qty))"]), db.picking());
    db.run(&format!("TRUNCATE lines; {}", LINE_WRITES[0]));
    db.assert_loads(&other);
    db.assert_exact(&failing);
}
