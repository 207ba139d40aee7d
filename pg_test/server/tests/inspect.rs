//! `SHOW`, `EXPLAIN`, `VERIFY` and `asql.things`.

use crate::harness::shop::TOTALS;
use crate::harness::{Db, NO_ROWS, sqlstate};

#[test]
fn a_thing_has_its_querys_columns_and_types() {
    let db = Db::shop();
    let query = "SELECT item::varchar(9) COLLATE \"POSIX\" AS item, count(*) AS n, sum(qty) AS total,
            avg(qty) AS mean, sum(price)::numeric(8, 1) AS price, avg(qty::real) AS rough,
            bool_or(picked > 0) AS begun, array_agg(id ORDER BY id) AS ids
        FROM lines GROUP BY 1";
    db.thing("t", "KEY item INTO t_table", query);
    db.run(&format!("CREATE VIEW v AS {query}"));
    let describe = |name| {
        db.rows(&format!(
            "SELECT attname, format_type(atttypid, atttypmod), attcollation FROM pg_attribute
             WHERE attrelid = '{name}'::regclass AND attnum > 0 ORDER BY attnum"
        ))
    };
    assert_eq!(describe("t"), describe("v"));
    assert_eq!(describe("t_table"), describe("v"));
}

#[test]
fn show_things_lists_each_thing_like_the_view() {
    let db = Db::shop();
    assert_eq!(db.rows("SHOW THINGS"), NO_ROWS);
    db.one_of_each();
    let columns = ["thing", "state", "rows", "full_recomputes", "strategy"];
    for source in ["SHOW THINGS", "SELECT thing, state, rows, full_recomputes, strategy FROM asql.things"] {
        let mut rows = db.pick(&columns, source);
        rows.sort();
        let expected = [
            "sales|active|2|0|delta",
            "shares|active|3|0|whole",
            "totals|active|3|0|delta",
            "variety|active|5|0|regroup",
        ];
        assert_eq!(rows, expected);
    }
    let documented = "thing state rows version recomputes full_recomputes strategy waiting_for";
    assert!(db.column_names("SHOW THINGS").join(" ").starts_with(documented));
}

#[test]
fn counters_follow_the_work_done() {
    let db = Db::shop();
    let totals = db.totals();
    assert!(db.status(&totals, "waiting_for").contains("lines"));
    let (version, groups) = (db.counter(&totals, "version"), db.counter(&totals, "recomputes"));

    db.run("INSERT INTO lines (orderno) VALUES (1), (1), (1), (9)");
    assert_eq!(db.counter(&totals, "recomputes"), groups + 2);
    assert_eq!(db.counter(&totals, "rows"), 4);
    assert!(db.counter(&totals, "version") > version);

    let settled = db.status(&totals, "version, recomputes");
    db.run("UPDATE lines SET item = 'unused'; UPDATE orders SET salesman = NULL");
    db.run("BEGIN; DELETE FROM lines; ROLLBACK");
    assert_eq!(db.status(&totals, "version, recomputes"), settled);

    db.run("REFRESH THING totals");
    assert_eq!(db.counter(&totals, "full_recomputes"), 1);
    db.assert_alive(&totals);
}

#[test]
fn the_definition_makes_the_thing_again() {
    let db = Db::shop();
    let clauses = "KEY orderno PARTITION BY item READS orders INTO kept TIME ZONE 'Asia/Tokyo'";
    let thing = db.thing("\"Odd one\"", clauses, TOTALS);
    let definition = db.status(&thing, "definition");
    for part in ["PARTITION BY item", "orders", "kept", "Asia/Tokyo"] {
        assert!(definition.contains(part), "{definition} lacks {part}");
    }
    db.run("DROP THING \"Odd one\"");
    db.run(&definition);
    assert_eq!(db.status(&thing, "definition"), definition);
    db.assert_alive(&thing);
}

#[test]
fn show_thing_is_in_key_order_and_says_why_each_row_changed() {
    let db = Db::shop();
    db.totals();
    assert_eq!(
        db.column_names("SHOW THING totals"),
        ["orderno", "line_count", "qty", "_version", "_changed_at", "_cause"]
    );
    db.run("INSERT INTO lines (orderno) VALUES (10), (0), (NULL)");
    db.run("UPDATE lines SET qty = 6 WHERE orderno = 2");
    db.run("DELETE FROM lines WHERE item = 'cog'");
    let expected = [
        "0|1|lines insert",
        "1|5|create",
        "2|6|lines update",
        "3|8|lines delete",
        "10|1|lines insert",
        "NULL|1|lines insert",
    ];
    assert_eq!(db.pick(&["orderno", "qty", "_cause"], "SHOW THING totals"), expected);
}

#[test]
fn only_rows_that_change_get_a_new_version() {
    let db = Db::shop();
    let things = db.one_of_each();
    let stamps = |name: &str| db.pick(&["_version", "_changed_at"], &format!("SHOW THING {name}"));
    for thing in things {
        let before = stamps(&thing.name);
        // Order 2 and its salesman are each second in key order. No order's share of lines changes.
        db.run("UPDATE lines SET qty = qty + 1 WHERE orderno = 2");
        let after = stamps(&thing.name);
        assert_eq!(after[0], before[0], "{}", thing.name);
        assert_eq!(after[1] == before[1], thing.name == "shares", "{}", thing.name);
    }
}

#[test]
fn unsettled_rows_have_no_version_yet() {
    let db = Db::shop();
    db.totals();
    db.run("BEGIN; UPDATE lines SET qty = 6 WHERE orderno = 2");
    let show = || db.pick(&["qty", "_version"], "SHOW THING totals KEYS ('1', '2')");
    assert!(!show()[0].ends_with("NULL"));
    assert_eq!(show()[1], "6|NULL");
    db.run("COMMIT");
    assert!(!show()[1].ends_with("NULL"));
}

#[test]
fn keys_picks_rows_by_literal_or_bind_parameter() {
    let db = Db::shop();
    db.totals();
    db.sales();
    let keys = |list| db.pick(&["orderno"], &format!("SHOW THING totals KEYS ({list})"));
    assert_eq!(keys("'3', '1', '3', '99'"), ["1", "3"]);
    assert_eq!(keys("2"), ["2"]);
    db.fails("SHOW THING totals KEYS ('one')").with_code(sqlstate::DATA_EXCEPTION);

    let mut client = db.client();
    let show = client.prepare("SHOW THING sales KEYS ($1, $2)").unwrap();
    for (key, expected) in [("ann", vec![17]), ("ben", vec![5]), ("' OR ''='", vec![])] {
        let rows = client.query(&show, &[&key, &"nobody"]).unwrap();
        let found: Vec<i64> = rows.iter().map(|row| row.get("qty")).collect();
        assert_eq!(found, expected);
    }
}

#[test]
fn explain_gives_each_sources_strategy() {
    let db = Db::shop();
    let query = "SELECT orderno, count(DISTINCT item), (SELECT count(*) FROM customers) AS everyone
        FROM lines GROUP BY orderno";
    let thing = db.thing("t", "KEY orderno", query);
    assert_eq!(db.column_names("EXPLAIN THING t"), ["source", "strategy", "cost", "missing_index"]);
    let mut rows = db.pick(&["source", "strategy"], "EXPLAIN THING t");
    rows.sort();
    assert_eq!(rows, ["customers|whole", "lines|regroup"]);
    assert_eq!(db.status(&thing, "strategy"), "whole");
    db.assert_incremental(&thing, || db.run("DELETE FROM lines WHERE id = 1"));
}

#[test]
fn explain_suggests_an_index_that_can_be_created_as_printed() {
    let db = Db::shop();
    db.run("DROP INDEX lines_by_order");
    db.sales();
    let missing = || {
        let mut indexes = db.pick(&["missing_index"], "EXPLAIN THING sales");
        indexes.retain(|index| index != "NULL");
        indexes
    };
    let suggested = missing();
    assert!(suggested.iter().any(|index| index.contains("lines")), "{suggested:?}");
    db.run(&suggested.join(";"));
    assert_eq!(missing(), NO_ROWS);
}

#[test]
fn verify_shows_both_sides_of_a_difference_and_refresh_repairs_it() {
    let db = Db::shop();
    // A function that lies about being immutable is the one way to fool a Thing.
    db.run(
        "CREATE TABLE factor AS SELECT 1 AS n;
         CREATE FUNCTION scaled(qty int) RETURNS int IMMUTABLE LANGUAGE plpgsql
           AS 'BEGIN RETURN qty * (SELECT n FROM factor); END'",
    );
    let query = "SELECT orderno, sum(CASE orderno WHEN 2 THEN scaled(qty) ELSE qty END) AS qty
        FROM lines GROUP BY orderno";
    let thing = db.thing("t", "KEY orderno", query);
    assert_eq!(db.column_names("VERIFY THING t"), ["_side", "orderno", "qty"]);

    db.run("UPDATE factor SET n = 2");
    assert_eq!(db.row("SELECT qty FROM t WHERE orderno = 2"), "5");
    let mut differences = db.rows("VERIFY THING t");
    differences.sort();
    assert_eq!(differences, ["query|2|10", "stored|2|5"]);

    db.run("REFRESH THING t");
    assert_eq!(db.pick(&["qty", "_cause"], "SHOW THING t KEYS ('2')"), ["10|refresh"]);
    db.assert_current(&thing);
}
