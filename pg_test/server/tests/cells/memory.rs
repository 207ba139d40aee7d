//! Memory follows the keys, within `asql.cells_memory`.
//!
//! What the server really holds is read from `/proc`.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::private_shop;
use crate::harness::shop::PICKING;
use crate::harness::{Db, Server, output_of, wait_until};

const KIB: i64 = 1024;
const SPENT: &str = "stale: %asql.cells_memory%";

/// The bytes that the kernel has given to the server's memory files.
fn held(db: &Db) -> i64 {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", db.pid)).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = descriptors
        .filter(|path| fs::read_link(path).is_ok_and(|to| to.to_string_lossy().starts_with("/memfd:")))
        .collect();
    assert!(!files.is_empty(), "the backend has no memory file");
    files.iter().map(|path| i64::try_from(fs::metadata(path).unwrap().blocks()).unwrap() * 512).sum()
}

fn set_budget(db: &Db, budget: &str) {
    db.run(&format!("ALTER SYSTEM SET asql.cells_memory = '{budget}'"));
    db.run("SELECT pg_reload_conf()");
    wait_until("the setting is read", || db.row("SHOW asql.cells_memory") == budget);
}

fn add_keys(db: &Db, first: u32, last: u32) {
    // In batches that a transaction can keep, so that the set grows rather than loads again.
    for start in (first..=last).step_by(5000) {
        db.run(&format!("INSERT INTO lines (orderno) SELECT generate_series({start}, least({start} + 4999, {last}))"));
    }
}

#[test]
fn memory_grows_and_shrinks_and_goes_with_its_set() {
    let db = private_shop(&[]);
    let set = db.picking();
    let idle = held(&db);
    let is_freed = || held(&db) <= idle + 64 * KIB;

    add_keys(&db, 10, 40_000);
    db.assert_current(&set);
    let full = db.counter(&set, "bytes");
    assert!((200 * KIB..40 * 40_000).contains(&full), "{full} bytes");
    assert!((held(&db) - idle - full).abs() <= 64 * KIB, "{full} bytes are shown and {} held", held(&db) - idle);

    for part in 1..20 {
        db.run(&format!("DELETE FROM lines WHERE orderno % 20 = {part}"));
    }
    db.assert_current(&set);
    let left = db.counter(&set, "bytes");
    assert!(left < full / 4, "{left} of {full} bytes are left");
    assert!(held(&db) - idle <= left + 64 * KIB, "{left} bytes are shown and {} held", held(&db) - idle);

    add_keys(&db, 10, 40_000);
    db.run("DROP CELLS picking");
    wait_until("DROP CELLS frees the set", is_freed);

    db.run("BEGIN");
    db.picking();
    db.run("ROLLBACK");
    wait_until("a rollback frees the set", is_freed);
}

/// `remove` is given the set's database, and gives it back if it is to stay.
fn frees_a_set(remove: impl FnOnce(Db) -> Option<Db>) {
    let observer = Server::private(&[]).database();
    let db = observer.server.database();
    db.run("CREATE TABLE lines AS SELECT generate_series(1, 40000) AS orderno");
    db.assert_loads(&db.set("s", "lines", "orderno", &["n COUNT"]));
    let full = held(&observer);
    let _db = remove(db);
    wait_until("the set is freed", || held(&observer) < full / 4);
}

#[test]
fn drop_database_frees_a_set() {
    frees_a_set(|_| None);
}

#[test]
fn a_cascade_from_its_table_frees_a_set() {
    frees_a_set(|db| Some(db).inspect(|db| db.run("DROP TABLE lines CASCADE")));
}

#[test]
fn drop_extension_frees_a_set() {
    frees_a_set(|db| Some(db).inspect(|db| db.run("DROP EXTENSION asql CASCADE")));
}

#[test]
fn after_a_restart_a_set_loads_before_anyone_visits_its_database() {
    let db = private_shop(&[]);
    let mut observer = db.server.database_without_extension();
    add_keys(&db, 10, 20_000);
    let bytes = db.counter(&db.picking(), "bytes");
    db.server.restart();
    observer.reconnect();
    wait_until("the set is in memory", || held(&observer) > bytes / 2);
}

fn one_transaction_stays_near_work_mem(keys: i64) {
    let db = private_shop(&[("work_mem", "1MB"), ("asql.cells_memory", "1GB")]);
    let set = db.picking();
    db.run("DROP INDEX lines_by_order; ALTER TABLE lines DROP CONSTRAINT lines_pkey; UPDATE lines SET qty = 1");
    // PostgreSQL itself keeps each row's trigger event in memory until the statement ends.
    let allowance = 16 * KIB * KIB + 16 * keys;
    let growth = db.peak_growth(&format!("INSERT INTO lines (orderno) SELECT generate_series(1, {keys})"));
    assert!(growth < allowance as u64, "the backend grew by {growth} bytes");
    // The load may take long, but it must not stand still or start over.
    while db.status(&set, "state") != "active" {
        let bytes = db.counter(&set, "bytes");
        wait_until("more is loaded", || db.status(&set, &format!("state = 'active' OR bytes > {bytes}")) == "t");
    }
    assert_eq!(db.counter(&set, "keys"), keys);
    assert_eq!(db.read_from_memory("SELECT sum(lines) - 6 FROM picking"), [keys.to_string()]);
}

#[test]
fn one_transaction_changes_many_keys() {
    one_transaction_stays_near_work_mem(300_000);
}

#[test]
#[ignore = "needs a release build, and a gigabyte of disk"]
fn one_transaction_changes_ten_million_keys() {
    one_transaction_stays_near_work_mem(10_000_000);
}

#[test]
fn a_spent_budget_fails_no_write_and_recovers() {
    let db = private_shop(&[("asql.cells_memory", "256kB")]);
    let small = db.set("small", "orders", "salesman", &["n COUNT"]);
    let set = db.picking();
    add_keys(&db, 10, 60_000);
    db.wait_for_state(&set, SPENT);
    assert_eq!(db.status(&set, "keys, bits_on"), "NULL|NULL");
    db.run("UPDATE lines SET picked = qty WHERE orderno < 20");
    db.assert_exact(&set);
    db.assert_follows(&small, &["DELETE FROM orders WHERE orderno = 1"]);

    println!("a set that does not fit is created all the same");
    let second = db.set("second", "lines", "id", &["n COUNT"]);
    db.wait_for_state(&second, SPENT);
    db.assert_exact(&second);

    println!("raising the budget");
    set_budget(&db, "16MB");
    let all = [small, set, second];
    db.assert_loads(&all);

    println!("lowering it");
    set_budget(&db, "0");
    all.iter().for_each(|set| db.wait_for_state(set, SPENT));
    db.run("DELETE FROM lines WHERE orderno = 1");
    db.assert_exact(&all);
    set_budget(&db, "32MB");
    db.assert_loads(&all);
}

#[test]
fn dropping_a_set_makes_room_for_another() {
    let db = private_shop(&[]);
    add_keys(&db, 10, 40_000);
    let first = db.picking();
    set_budget(&db, &format!("{}kB", (db.counter(&first, "bytes") * 3 / 2 / KIB) | 1));
    let second = db.set("second", "lines", "orderno", PICKING);
    db.wait_for_state(&second, SPENT);
    db.assert_current(&first);
    db.run("DROP CELLS picking");
    db.assert_loads(&second);
}

/// Ten rows to a key. The set loads after a restart while the writers run, and then they go on.
fn exact_under_16_writers_in_40_bytes_a_key(keys: i64, transactions: u32) {
    let mut db = Server::private(&[("max_wal_size", "4GB")]).database();
    let rows = keys * 10;
    db.run(&format!(
        "CREATE TABLE lines AS
           SELECT id, (id + 9) / 10 AS orderno, 1 + id % 3 AS qty, id % 5 AS picked FROM generate_series(1, {rows}) id;
         CREATE INDEX ON lines (id); CREATE INDEX ON lines (orderno); ANALYZE lines"
    ));
    let idle = held(&db);
    let set = db.picking();
    let check = |db: &Db| {
        db.assert_current(&set);
        let (bytes, keys) = (db.counter(&set, "bytes"), db.counter(&set, "keys"));
        assert!(bytes <= 40 * keys, "{bytes} bytes for {keys} keys");
        assert!(
            held(db) - idle <= bytes + bytes / 100 + 64 * KIB,
            "{bytes} bytes are shown and {} held",
            held(db) - idle
        );
    };
    check(&db);

    // Each transaction takes its rows from rising ranges, so that writers cannot deadlock.
    let script = format!(
        "\\set picked random(1, {rows} / 3)
         \\set moved random({rows} / 3 + 1, 2 * {rows} / 3)
         \\set deleted random(2 * {rows} / 3 + 1, {rows})
         \\set orderno random(1, {keys} + 1000)
         BEGIN;
         INSERT INTO lines VALUES (0, 1, 1, 1), (0, :orderno, 1, 0);
         UPDATE lines SET picked = (picked + 1) % 4 WHERE id = :picked;
         UPDATE lines SET orderno = :orderno WHERE id = :moved;
         DELETE FROM lines WHERE id = :deleted;
         COMMIT;"
    );
    let write = |db: &Db| {
        let mut pgbench = db.command("pgbench");
        pgbench.args(["--client=16", "--jobs=2", "--no-vacuum", "--file=-", &format!("--transactions={transactions}")]);
        let report = output_of(&mut pgbench, &script);
        assert!(report.contains("number of failed transactions: 0 "), "{report}");
    };
    db.server.restart();
    db.reconnect();
    write(&db);
    db.wait_for_state(&set, "active");
    write(&db);
    check(&db);
}

#[test]
fn twenty_thousand_keys() {
    exact_under_16_writers_in_40_bytes_a_key(20_000, 100);
}

#[test]
#[ignore = "takes minutes, and a gigabyte of disk"]
fn a_million_keys_of_ten_million_rows() {
    exact_under_16_writers_in_40_bytes_a_key(1_000_000, 5000);
}
