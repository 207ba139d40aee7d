//! The work follows the size of the change.

use super::{Follower, TABLE};
use crate::harness::Db;

/// How many rows of `table` and of the log it takes to answer the follower.
fn rows_read(follower: &mut Follower, table: &str) -> i64 {
    let conn = follower.conn.clone();
    let read = format!(
        "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_all_tables
         WHERE relname IN ('{table}', 'live_log')"
    );
    conn.run("BEGIN");
    let before = conn.number(&read);
    follower.poll();
    let count = conn.number(&read) - before;
    conn.run("COMMIT");
    follower.assert_equal();
    count
}

#[test]
fn one_change_reads_one_row_of_a_large_table_with_a_long_log_behind_an_open_transaction() {
    let db = Db::with(TABLE);
    let slow = db.connect();
    slow.run("BEGIN; DELETE FROM t WHERE id = 1");
    db.run("INSERT INTO t SELECT generate_series(4, 10000)");
    let mut follower = Follower::new(&db, "t");
    db.run("UPDATE t SET v = 'x' WHERE id = 5");
    let count = rows_read(&mut follower, "t");
    assert!((1..5).contains(&count), "{count}");
}

#[test]
fn many_keys_without_a_usable_index_do_not_each_scan_the_table() {
    // Under row security the equality of numeric, which is not leakproof, cannot use an index.
    let db = Db::with(
        "CREATE TABLE t (id numeric PRIMARY KEY, k int); INSERT INTO t SELECT i, i FROM generate_series(1, 2000) i;
         CREATE CELLS cells ON t KEY k (n COUNT); CREATE LIVE ON t; CREATE LIVE ON cells; GRANT SELECT ON t TO alice;
         ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY most ON t USING (k <> 7);
         SET default_transaction_isolation = 'repeatable read'",
    );
    let followers = [Follower::new(&db.connect_as("alice"), "t"), Follower::new(&db, "cells")];
    db.run("UPDATE t SET k = -k WHERE id <= 200");
    for mut follower in followers {
        let count = rows_read(&mut follower, "t");
        assert!(count < 5 * 2000, "{count}");
    }
}

#[test]
fn writing_and_following_leak_no_memory() {
    let db = Db::with(TABLE);
    db.assert_leaks_no_memory(
        "DO $$ DECLARE since text; BEGIN FOR i IN 1..200 LOOP
           UPDATE t SET v = i; COMMIT;
           SELECT max(cursor) INTO since FROM asql.changes('t', since);
         END LOOP; END $$",
    );
}
