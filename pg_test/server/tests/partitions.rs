//! Partitioned sources, and partitions as sources.

use crate::harness::{Db, Thing};

/// `spare` waits to be attached. It and `south` lay their columns out differently from the parent.
fn partitioned() -> (Db, [Thing; 3]) {
    let db = Db::with(
        "CREATE TABLE sales (region text, item int, qty int) PARTITION BY LIST (region);
         CREATE TABLE north PARTITION OF sales FOR VALUES IN ('north') PARTITION BY RANGE (item);
         CREATE TABLE north_low PARTITION OF north FOR VALUES FROM (0) TO (10);
         CREATE TABLE north_high PARTITION OF north FOR VALUES FROM (10) TO (100);
         CREATE TABLE south (gone int, qty int, item int, region text);
         ALTER TABLE south DROP gone;
         ALTER TABLE sales ATTACH PARTITION south FOR VALUES IN ('south');
         CREATE TABLE spare (item int, region text, qty int);
         INSERT INTO spare VALUES (1, 'east', 50);
         INSERT INTO sales VALUES ('north', 1, 1), ('north', 11, 2), ('south', 1, 4), ('south', 2, 8)",
    );
    let things = [
        ("by_item", "SELECT item AS k, sum(qty), max(region) FROM sales GROUP BY 1"),
        ("by_region", "SELECT region AS k, count(DISTINCT item) FROM sales GROUP BY 1"),
        ("pairs", "SELECT a.region AS k, sum(b.qty) FROM sales a JOIN sales b USING (item) GROUP BY 1"),
    ];
    let things = things.map(|(name, query)| db.thing(name, "KEY k", query));
    (db, things)
}

#[test]
fn rows_are_written_through_any_level_and_move_between_partitions() {
    let (db, things) = partitioned();
    let writes = [
        "INSERT INTO sales VALUES ('north', 2, 16), ('south', 3, 32)",
        "INSERT INTO south VALUES (64, 1, 'south'); UPDATE north_low SET qty = qty + 1",
        "UPDATE north SET item = item + 10",
        "UPDATE sales SET region = 'south', item = 2 WHERE item = 11",
        "MERGE INTO sales USING (VALUES (3)) v (n) ON item = n WHEN MATCHED THEN UPDATE SET region = 'north'",
        "DELETE FROM south",
    ];
    db.assert_incremental(&things, || db.assert_follows(&things, &writes));
}

#[test]
fn partitions_are_added_detached_truncated_and_dropped() {
    let (db, things) = partitioned();
    let veteran = db.connect();
    for (ddl, write) in [
        ("SELECT", "UPDATE sales SET qty = qty + 1"),
        ("CREATE TABLE west PARTITION OF sales FOR VALUES IN ('west')", "INSERT INTO west VALUES ('west', 1, 9)"),
        ("ALTER TABLE sales ATTACH PARTITION spare FOR VALUES IN ('east')", "UPDATE spare SET qty = 7"),
        ("TRUNCATE spare", "INSERT INTO spare VALUES (2, 'east', 3)"),
        ("TRUNCATE west", "INSERT INTO west VALUES ('west', 1, 9)"),
        ("ALTER TABLE sales DETACH PARTITION south", "UPDATE south SET qty = 0; TRUNCATE south"),
        ("ALTER TABLE north_low DISABLE TRIGGER ALL", "UPDATE north_low SET qty = 5"),
        ("DROP TABLE north_high", "UPDATE north SET qty = 6"),
        ("UPDATE sales SET qty = 2; DROP TABLE north", "UPDATE sales SET qty = 3"),
        ("TRUNCATE sales", "INSERT INTO sales VALUES ('west', 1, 1)"),
    ] {
        db.assert_follows(&things, &[ddl]);
        veteran.assert_follows(&things, &[write]);
    }
}

#[test]
fn a_thing_on_one_partition_sees_writes_through_the_parent() {
    let (db, _) = partitioned();
    let thing = db.thing("t", "KEY item", "SELECT item, sum(qty) FROM south GROUP BY 1");
    let writes = [
        "UPDATE sales SET region = 'south' WHERE item = 1",
        "TRUNCATE sales",
        "ALTER TABLE sales DETACH PARTITION south; INSERT INTO south VALUES (1, 1, 'any')",
    ];
    db.assert_follows(&thing, &writes);
}

#[test]
fn a_partition_whose_changes_cannot_be_seen_is_refused() {
    let (db, things) = partitioned();
    db.run("ALTER TABLE spare SET UNLOGGED; DROP THING by_region; DROP THING pairs");
    for ddl in [
        "ALTER TABLE sales ATTACH PARTITION spare FOR VALUES IN ('east')",
        "CREATE UNLOGGED TABLE west PARTITION OF sales FOR VALUES IN ('west')",
        "ALTER TABLE north_low SET UNLOGGED",
    ] {
        db.fails(ddl).as_refusal().naming("by_item");
    }
    db.assert_current(&things[0]);
}

const DETACH: &str = "ALTER TABLE sales DETACH PARTITION south CONCURRENTLY";

#[test]
fn a_concurrent_detach_is_exact_at_every_stage() {
    let (db, things) = partitioned();
    let (old, detacher) = (db.connect(), db.connect());
    old.begin("REPEATABLE READ");
    old.run("TABLE sales");
    let detach = detacher.start(DETACH).blocked();
    db.assert_exact(&things);
    db.run("UPDATE sales SET qty = qty + 1");
    db.assert_exact(&things);
    old.assert_exact(&things);
    old.run("COMMIT");
    detach.finish();
    db.assert_follows(&things, &["UPDATE sales SET qty = 9; UPDATE south SET qty = 0"]);
}

#[test]
fn an_interrupted_detach_is_exact_until_and_after_it_is_finalized() {
    let (db, things) = partitioned();
    let (reader, detacher) = (db.connect(), db.connect());
    reader.run("BEGIN; TABLE sales");
    let detach = detacher.start(DETACH).blocked();
    db.run(&format!("SELECT pg_cancel_backend({})", detacher.pid));
    assert!(detach.outcome().is_err());
    reader.run("COMMIT");
    db.run("UPDATE sales SET qty = qty + 1; UPDATE south SET qty = 0");
    db.assert_exact(&things);
    db.run("ALTER TABLE sales DETACH PARTITION south FINALIZE");
    db.assert_follows(&things, &["UPDATE sales SET qty = 9"]);
}
