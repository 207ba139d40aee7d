//! Restarts, crashes and ended backends.

use std::thread::{self, JoinHandle};

use crate::harness::shop::{self, TOTALS};
use crate::harness::{Conn, Db, Gate, Server, Thing, wait_until};

fn shop_on_its_own_server() -> (Db, [Thing; 4]) {
    let db = Server::private(&[]).database();
    db.run(shop::TABLES);
    let things = db.one_of_each();
    (db, things)
}

#[test]
fn a_restart_needs_no_rebuild() {
    let (mut db, things) = shop_on_its_own_server();
    db.assert_alive(&things);
    let shown = db.rows("SHOW THING totals");
    let version = db.counter(&things[0], "version");
    db.server.restart();
    db.reconnect();
    assert_eq!(db.rows("SHOW THING totals"), shown);
    db.assert_alive(&things);
    assert_eq!(db.counter(&things[0], "full_recomputes"), 0);
    assert!(db.counter(&things[0], "version") > version);
}

#[test]
fn a_backend_ended_in_the_middle_of_its_commit_leaves_no_trace() {
    let db = Db::shop();
    let things = db.one_of_each();
    let gate = Gate::new(&db);
    let doomed = db.connect();
    doomed.run("BEGIN; UPDATE lines SET qty = 100");
    let commit = gate.hold_commit(&doomed);
    db.run(&format!("SELECT pg_terminate_backend({})", doomed.pid));
    assert!(commit.outcome().is_err());
    assert_eq!(db.row("SELECT sum(qty) FROM totals"), "22");
    db.assert_alive(&things);
}

fn write_until_the_server_goes(conn: Conn, writer: usize) {
    for round in 0.. {
        let orderno = (writer + round) % 7;
        let write = format!(
            "INSERT INTO lines (orderno, qty, picked) VALUES ({orderno}, {round}, -{writer});
             DELETE FROM lines WHERE picked = -{writer} AND qty = {round} - 5"
        );
        if let Err(failure) = conn.try_rows(&write) {
            assert!(failure.is_disconnection(), "{failure}");
            return;
        }
    }
}

/// Returns each writer's backend and thread, once they are under way.
fn start_writers(db: &Db) -> Vec<(i32, JoinHandle<()>)> {
    let progress = || db.number("SELECT last_value FROM lines_id_seq");
    let goal = progress() + 150;
    let writers = (1..=4)
        .map(|writer| (db.connect(), writer))
        .map(|(conn, writer)| (conn.pid, thread::spawn(move || write_until_the_server_goes(conn, writer))))
        .collect();
    wait_until("the writers are under way", || progress() > goal);
    writers
}

#[test]
fn crashes_under_load_again_and_again() {
    let (mut db, things) = shop_on_its_own_server();
    let kept = db.thing("t", "KEY orderno INTO kept", TOTALS).read_from("kept");
    for _ in 0..3 {
        let writers = start_writers(&db);
        db.server.crash_and_recover();
        writers.into_iter().for_each(|(_, writer)| writer.join().unwrap());
        db.reconnect();
        db.assert_exact(&kept);
        db.assert_alive(&things);
    }
}

#[test]
fn sets_outlive_kill_9_of_a_backend_under_load_again_and_again() {
    let (mut db, things) = shop_on_its_own_server();
    let sets = [db.picking(), db.every_cell()];
    for round in 0..4 {
        let writers = start_writers(&db);
        db.kill_and_recover(writers[round].0);
        writers.into_iter().for_each(|(_, writer)| writer.join().unwrap());
        db.assert_exact(&sets);
        // In the other rounds, the next writers meet the load.
        if round % 2 == 1 {
            db.assert_loads(&sets);
            db.assert_alive(&sets);
        }
    }
    db.assert_current(&things);
}

#[test]
fn a_backend_ended_in_the_middle_of_its_commit_leaves_no_trace_in_a_set() {
    let db = Db::shop();
    let set = db.every_cell();
    let gate = Gate::new(&db);
    let doomed = db.connect();
    doomed.run("BEGIN; UPDATE lines SET qty = 100; INSERT INTO lines (orderno) VALUES (9)");
    let commit = gate.hold_commit(&doomed);
    assert!(db.holds(&format!("pg_terminate_backend({}, 60000)", doomed.pid)));
    assert!(commit.outcome().is_err());
    assert_eq!(db.status(&set, "keys"), "3");
    db.assert_alive(&set);
}
