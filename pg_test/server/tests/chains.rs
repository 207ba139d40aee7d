//! Things that read Things, directly or through their `INTO` tables.

use crate::harness::shop::{LINE_WRITES, TOTALS};
use crate::harness::{Db, NO_ROWS, Thing, sqlstate};

/// Creates a Thing from `query`, in which `{}` stands for `source`. Its oracle reads only tables.
fn over(db: &Db, name: &str, clauses: &str, query: &str, source: &Thing) -> Thing {
    db.thing(name, clauses, &query.replace("{}", &source.name));
    Thing::new(name, &query.replace("{}", &format!("({})", source.query)))
}

const BY_SIZE: &str = "SELECT line_count, count(*) AS orders, max(qty) AS most FROM {} t GROUP BY line_count";
const GRAND: &str = "SELECT 0 AS k, sum(orders) AS orders, min(most) FROM {} s GROUP BY 1";

#[test]
fn three_things_deep() {
    let db = Db::shop();
    let totals = db.totals();
    let by_size = over(&db, "by_size", "KEY line_count", BY_SIZE, &totals);
    let grand = over(&db, "grand", "KEY k", GRAND, &by_size);
    let things = [grand, by_size, totals];
    db.assert_incremental(&things, || db.assert_alive(&things));
    db.assert_follows(&things, &["DELETE FROM lines", LINE_WRITES[0], "TRUNCATE lines"]);
}

#[test]
fn through_into_tables() {
    let db = Db::shop();
    let totals = db.thing("totals", "KEY orderno INTO t1", TOTALS);
    let by_size = over(&db, "by_size", "KEY line_count INTO t2", BY_SIZE, &totals.read_from("t1"));
    let grand = over(&db, "grand", "KEY k", GRAND, &by_size.read_from("t2"));
    let things = [grand, by_size, totals];
    db.assert_incremental(&things, || db.assert_alive(&things));
    db.assert_follows(&things, &["TRUNCATE lines", LINE_WRITES[0]]);
}

#[test]
fn a_change_that_arrives_by_two_roads_counts_once() {
    let db = Db::shop();
    let query = "SELECT l.item, sum(l.qty * t.qty) AS weight, count(*)
        FROM lines l JOIN {} t USING (orderno) GROUP BY l.item";
    let weighted = over(&db, "weighted", "KEY item", query, &db.totals());
    db.assert_alive(&weighted);
}

#[test]
fn a_thing_replaced_to_read_a_younger_one_settles_after_it() {
    let db = Db::shop();
    db.thing("by_size", "KEY line_count", &BY_SIZE.replace("{}", &format!("({TOTALS})")));
    db.totals();
    let query = BY_SIZE.replace("{}", "totals");
    db.run(&format!("CREATE OR REPLACE THING by_size KEY line_count AS {query}"));
    db.assert_alive(&Thing::new("by_size", &query));
}

#[test]
fn replacing_a_thing_reaches_its_readers() {
    let db = Db::shop();
    let query = BY_SIZE.replace("{}", "totals");
    db.totals();
    let by_size = db.thing("by_size", "KEY line_count", &query);
    let narrower = TOTALS.replace("GROUP BY", "WHERE qty > 2 GROUP BY");
    db.run(&format!("CREATE OR REPLACE THING totals KEY orderno AS {narrower}"));
    db.assert_alive(&[by_size, Thing::new("totals", &narrower)]);
}

#[test]
fn a_thing_that_is_read_goes_only_with_cascade() {
    let db = Db::shop();
    let before = db.footprint();
    for source in ["totals", "kept"] {
        let totals = db.thing("totals", "KEY orderno INTO kept", TOTALS);
        over(&db, "by_size", "KEY line_count", BY_SIZE, &totals.read_from(source));
        db.fails("DROP THING totals").with_code(sqlstate::DEPENDENT_OBJECTS).naming("by_size");
        db.run("DROP THING totals CASCADE");
        assert_eq!(db.things(), NO_ROWS);
        assert_eq!(db.footprint(), before);
    }
}

#[test]
fn cycles_are_refused() {
    let db = Db::shop();
    let copy_of =
        |source| format!("SELECT orderno, count(*) AS line_count, max(qty) AS qty FROM {source} GROUP BY orderno");
    let things = [
        db.thing("first", "KEY orderno INTO first_table", TOTALS),
        db.thing("second", "KEY orderno INTO second_table", &copy_of("first")),
        db.thing("third", "KEY orderno", &copy_of("second_table")),
    ];
    db.run("CREATE VIEW disguised AS SELECT * FROM third");
    let replace = "CREATE OR REPLACE THING first KEY orderno INTO first_table";
    for source in ["first", "first_table", "second", "second_table", "third", "disguised"] {
        let failure = db.fails(&format!("{replace} AS {}", copy_of(source)));
        failure.as_refusal().naming("first").with_position().with_hint();
    }
    db.fails(&format!("{replace} READS third AS {TOTALS}")).as_refusal().naming("first");
    db.assert_alive(&things);
}

/// Its first Thing has 5,000 groups.
fn long_chain() -> (Db, [Thing; 3]) {
    let db = Db::with("CREATE TABLE t AS SELECT n AS id, n / 2 AS k, 1 AS v FROM generate_series(0, 9999) n");
    db.run("CREATE INDEX ON t (id)");
    let first = db.thing("first", "KEY k", "SELECT k, sum(v) AS v FROM t GROUP BY k");
    let second = over(&db, "second", "KEY k", "SELECT k / 10 AS k, sum(v) AS v FROM {} f GROUP BY 1", &first);
    let third = over(&db, "third", "KEY k", "SELECT v AS k, count(*) FROM {} s GROUP BY 1", &second);
    (db, [first, second, third])
}

const ROWS_READ: &str = "SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class
                         WHERE relnamespace IN ('asql_store'::regnamespace, 'public'::regnamespace)";

#[test]
fn own_writes_are_read_through_a_chain_without_running_its_queries_or_holding_up_others() {
    let (db, things) = long_chain();
    db.run("BEGIN; UPDATE t SET v = 5 WHERE id = 7; DELETE FROM t WHERE id BETWEEN 20 AND 39");
    let before = db.number(ROWS_READ);
    assert_eq!(db.rows("SELECT * FROM third ORDER BY 1"), ["20|498", "24|1"]);
    assert_eq!(db.row("SELECT v FROM second WHERE k = 0"), "24");
    assert!(db.number(ROWS_READ) - before < 100);
    db.connect().run("SET lock_timeout = '10s'; UPDATE t SET v = 2 WHERE id = 6");
    assert_eq!(db.rows("SELECT * FROM third ORDER BY 1"), ["20|498", "25|1"]);
    db.assert_exact(&things);
    db.run("COMMIT");
    db.assert_current(&things);
}

#[test]
fn a_preview_through_a_chain_reads_only_the_touched_groups() {
    let (db, _) = long_chain();
    db.run("BEGIN");
    let before = db.number(ROWS_READ);
    let changes = db.pick(&["thing", "key", "change"], "WHAT IF (UPDATE t SET v = 5 WHERE id = 7)");
    assert_eq!(changes, ["first|3|changed", "second|0|changed", "third|20|changed", "third|24|new"]);
    assert!(db.number(ROWS_READ) - before < 100);
}

#[test]
fn a_lookup_does_not_fail_on_what_another_key_holds_until_the_commit() {
    let db = Db::with("CREATE TABLE t AS VALUES (1, 6, 2), (2, 6, 3); ALTER TABLE t RENAME column1 TO k");
    let first = db.thing("first", "KEY k", "SELECT k, sum(column2) / sum(column3) AS v FROM t GROUP BY k");
    let second = over(&db, "second", "KEY k", "SELECT k, sum(v) AS v FROM {} f GROUP BY k", &first);
    db.run("BEGIN; UPDATE t SET column3 = 0 WHERE k = 2");
    assert_eq!(db.row("SELECT v FROM second WHERE k = 1"), "3");
    db.run("UPDATE t SET column3 = 1 WHERE k = 2; COMMIT");
    db.assert_current(&[first, second]);
}

/// The cursor's snapshot is from before the other commit, and the set's memory from after it.
#[test]
fn a_set_on_a_thing_does_not_add_own_writes_to_a_later_commit() {
    let db = Db::with("CREATE TABLE t AS SELECT 1 AS k, 10 AS v");
    db.thing("first", "KEY k", "SELECT k, sum(v) AS total FROM t GROUP BY k");
    let set = db.set("large", "first", "k", &["n COUNT WHEN total > 10"]);
    db.assert_loads(&set);
    db.run("BEGIN; INSERT INTO t VALUES (1, 1); DECLARE early CURSOR FOR SELECT n FROM large");
    db.connect().run("INSERT INTO t VALUES (1, 5)");
    assert_eq!(db.row("FETCH early"), "1");
}

#[test]
fn many_own_writes_are_read_through_a_chain_by_its_queries() {
    let (db, things) = long_chain();
    db.run("BEGIN; UPDATE t SET v = 2 WHERE id < 200");
    let before = db.number(ROWS_READ);
    assert_eq!(db.rows("SELECT * FROM third ORDER BY 1"), ["20|490", "40|10"]);
    assert!(db.number(ROWS_READ) - before >= 5000);
    db.run("COMMIT");
    db.assert_current(&things);
}
