//! A set's table changes under it.

use crate::harness::shop::{LINE_WRITES, PICKING};
use crate::harness::{Db, NO_ROWS, Thing, sqlstate};

/// `set` is right inside the transaction and after it, and comes back into memory.
#[track_caller]
fn survives(db: &Db, set: &Thing, statements: &str) {
    println!("{statements}");
    db.run(&format!("BEGIN; {statements}"));
    db.assert_exact(set);
    db.run("COMMIT");
    db.assert_loads(set);
}

#[test]
fn truncate() {
    let db = Db::shop();
    let set = db.every_cell();
    let insert = LINE_WRITES[0];
    db.run("BEGIN; TRUNCATE lines; ROLLBACK");
    db.assert_current(&set);
    survives(&db, &set, &format!("{insert}; SAVEPOINT s; TRUNCATE lines; ROLLBACK TO s"));
    survives(&db, &set, &format!("{insert}; TRUNCATE lines; {insert}"));
    survives(&db, &set, "TRUNCATE lines");
    assert_eq!(db.status(&set, "keys"), "0");
    db.assert_alive(&set);
}

#[test]
fn partitions() {
    let db = Db::with(
        "CREATE TABLE sales (region text, item int, qty int) PARTITION BY LIST (region);
         CREATE TABLE north PARTITION OF sales FOR VALUES IN ('north');
         CREATE TABLE south (gone int, qty int, item int, region text);
         ALTER TABLE south DROP gone;
         ALTER TABLE sales ATTACH PARTITION south FOR VALUES IN ('south');
         CREATE TABLE spare (item int, region text, qty int);
         INSERT INTO spare VALUES (1, 'east', 50);
         INSERT INTO sales VALUES ('north', 1, 1), ('north', 11, 2), ('south', 1, 4), ('south', 2, 8)",
    );
    let set = db.set("s", "sales", "item", &["total SUM(qty)", "last MAX(region)", "far BIT ANY region = 'south'"]);
    let veteran = db.connect();
    for (ddl, write) in [
        ("SELECT", "UPDATE sales SET region = 'south', item = 2 WHERE item = 11"),
        ("CREATE TABLE west PARTITION OF sales FOR VALUES IN ('west')", "INSERT INTO west VALUES ('west', 1, 9)"),
        ("ALTER TABLE sales ATTACH PARTITION spare FOR VALUES IN ('east')", "UPDATE spare SET qty = 7"),
        ("TRUNCATE west", "INSERT INTO south VALUES (64, 1, 'south')"),
        ("ALTER TABLE sales DETACH PARTITION south", "UPDATE south SET qty = 0; TRUNCATE south"),
        ("UPDATE sales SET qty = 2; DROP TABLE north", "UPDATE sales SET qty = 3"),
    ] {
        survives(&db, &set, ddl);
        veteran.assert_follows(&set, &[write]);
    }
    db.run("ALTER TABLE sales DETACH PARTITION spare CONCURRENTLY");
    db.assert_loads(&set);
}

#[test]
fn renames_and_unused_columns_in_a_backend_that_was_already_connected() {
    let db = Db::shop();
    let veteran = db.connect();
    veteran.assert_alive(&db.picking());
    db.run(
        "ALTER TABLE lines ADD note text DEFAULT 'x', DROP price; ALTER TABLE lines RENAME picked TO taken;
         ALTER TABLE lines RENAME TO items; CREATE SCHEMA store; ALTER TABLE picking SET SCHEMA store;
         ALTER TABLE store.picking RENAME TO progress; ALTER SCHEMA store RENAME TO depot",
    );
    let cells: Vec<String> = PICKING.iter().map(|cell| cell.replace("picked", "taken")).collect();
    let set = Thing::set("depot.progress", "items", "orderno", &cells);
    veteran.assert_follows(&set, &["UPDATE items SET taken = qty", "DELETE FROM items WHERE id = 3"]);
    assert_eq!(db.status(&set, "cells, source"), "depot.progress|items");

    let definition = db.status(&set, "definition");
    db.run("DROP CELLS depot.progress");
    db.run(&definition);
    db.assert_current(&set);
}

#[test]
fn what_a_set_uses_is_dropped_only_with_cascade() {
    for drop in ["DROP TABLE lines", "ALTER TABLE lines DROP picked", "ALTER TABLE lines DROP orderno"] {
        let db = Db::shop();
        let set = db.picking();
        db.fails(drop).with_code(sqlstate::DEPENDENT_OBJECTS).naming("picking");
        db.fails("ALTER TABLE lines ALTER qty TYPE bigint").naming("picking");
        db.assert_alive(&set);
        db.run(&format!("{drop} CASCADE"));
        assert_eq!(db.sets(), NO_ROWS);
        assert_eq!(db.rows("SELECT tgname FROM pg_trigger WHERE tgrelid = to_regclass('lines')"), NO_ROWS, "{drop}");
    }
}

#[test]
fn a_rewrite_of_the_table_changes_nothing() {
    let db = Db::shop();
    let set = db.picking();
    for rewrite in
        ["VACUUM FULL lines", "CLUSTER lines USING lines_by_order", "ALTER TABLE lines ALTER price TYPE float8"]
    {
        db.run(rewrite);
        db.assert_loads(&set);
        db.assert_alive(&set);
    }
}

#[test]
fn fixtures_load_with_triggers_disabled() {
    let db = Db::shop();
    let set = db.every_cell();
    for step in ["ALTER TABLE lines DISABLE TRIGGER ALL", LINE_WRITES[0], "ALTER TABLE lines ENABLE TRIGGER ALL"] {
        db.run(step);
        db.assert_exact(&set);
    }
    db.assert_loads(&set);
    db.assert_alive(&set);
}

#[test]
fn a_function_that_a_cell_calls_is_replaced() {
    let db = Db::shop();
    let define = |factor| {
        format!("CREATE OR REPLACE FUNCTION weigh(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n * {factor}")
    };
    db.run(&define(2));
    let set = db.set("s", "lines", "orderno", &["weight SUM(weigh(qty))"]);
    let veteran = db.connect();
    veteran.assert_alive(&set);
    survives(&db, &set, &define(3));
    veteran.assert_alive(&set);
}

#[test]
fn two_things_and_two_sets_on_one_table_are_dropped_one_by_one() {
    let db = Db::shop();
    let all = [db.totals(), db.picking(), db.sales(), db.every_cell()];
    for (dropped, statement) in ["DROP THING totals", "DROP CELLS picking", "DROP THING sales"].into_iter().enumerate()
    {
        db.run(&format!("UPDATE lines SET qty = qty + 1; {statement}"));
        db.assert_alive(&all[dropped + 1..].to_vec());
    }
}
