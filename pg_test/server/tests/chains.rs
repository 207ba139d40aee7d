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
