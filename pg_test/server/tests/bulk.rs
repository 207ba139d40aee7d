//! One transaction that changes far more keys than `work_mem` holds.
//!
//! The backend's memory is read from `/proc`.
#![cfg(target_os = "linux")]

use crate::harness::Db;

const MIB: u64 = 1024 * 1024;

fn memory_stays_near_work_mem(keys: u64, query: &str) {
    let db = Db::with(
        "CREATE TABLE big (k int, v int);
         CREATE TABLE weights AS SELECT v, v * 2 AS weight FROM generate_series(0, 9) v",
    );
    let thing = db.thing("t", "KEY k", query);
    let writer = db.connect();
    writer.run("SET work_mem = '1MB'; SET maintenance_work_mem = '1MB'");
    writer.run("INSERT INTO big VALUES (0, 0)");

    // PostgreSQL itself keeps each row's trigger event in memory until the statement ends.
    let allowance = 16 * MIB + 16 * keys;
    let insert = format!("INSERT INTO big SELECT g, g % 10 FROM generate_series(1, {keys}) g");
    let growth = writer.peak_growth(&insert);
    assert!(growth < allowance, "the backend grew by {} MiB", growth / MIB);

    db.run("SET work_mem = '64MB'");
    db.assert_exact(&thing);
    assert_eq!(db.status(&thing, "state, rows"), format!("active|{}", keys + 1));
    writer.run("UPDATE big SET v = 1 WHERE k = 0");
    assert_eq!(db.row("SELECT sum > 0 FROM t WHERE k = 0"), "t");
}

const ONE_TABLE: &str = "SELECT k, count(*), sum(v) FROM big GROUP BY k";
const JOIN: &str = "SELECT k, sum(weight) FROM big JOIN weights USING (v) GROUP BY k";

#[test]
fn many_keys_of_one_table() {
    memory_stays_near_work_mem(300_000, ONE_TABLE);
}

#[test]
fn many_keys_of_a_join() {
    memory_stays_near_work_mem(200_000, JOIN);
}

#[test]
#[ignore = "takes minutes, and gigabytes of disk"]
fn ten_million_keys() {
    memory_stays_near_work_mem(10_000_000, ONE_TABLE);
}

#[test]
fn a_transaction_that_outgrew_work_mem_still_reads_and_undoes_its_writes() {
    let db = Db::shop();
    let things = db.one_of_each();
    db.run("SET work_mem = '64kB'");
    let flood = "INSERT INTO lines (orderno) SELECT generate_series(1, 4000)";
    let small = "UPDATE lines SET qty = qty + 1 WHERE id = 1";
    let writes = [
        format!("{small}; SAVEPOINT s; {flood}; ROLLBACK TO s; {small}"),
        format!("{flood}; SAVEPOINT s; DELETE FROM lines; ROLLBACK TO s; {small}"),
        "DELETE FROM lines WHERE id > 6".to_owned(),
    ];
    db.assert_follows(&things, &writes.each_ref().map(String::as_str));
}
