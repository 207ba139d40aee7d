//! Values and keys that break naive arithmetic or naive comparison.

use crate::harness::{Db, Thing, sqlstate};

/// A table `t (id, k, v)`, and the Things that keep `values` per `k` by deltas and by regrouping.
fn grouped(db: &Db, key_type: &str, value_type: &str, values: &str) -> [Thing; 2] {
    db.run(&format!("CREATE TABLE t (id serial, k {key_type}, v {value_type})"));
    let query = |more| format!("SELECT k, count(*) AS n, {values}{more} FROM t GROUP BY k");
    [db.thing("by_delta", "KEY k", &query("")), db.thing("by_regroup", "KEY k", &query(", count(DISTINCT id) AS ids"))]
}

/// Adds each visitor to a group of `residents`, and removes it again.
fn come_and_go(value_type: &str, values: &str, residents: &str, visitors: &[&str]) {
    let db = Db::empty();
    let things = grouped(&db, "int DEFAULT 1", value_type, values);
    db.run(&format!("INSERT INTO t (v) VALUES {residents}"));
    for visitor in visitors {
        let insert = format!("INSERT INTO t (id, v) VALUES (0, {visitor})");
        let delete = "DELETE FROM t WHERE id = 0";
        db.assert_incremental(&things, || {
            db.assert_follows(&things, &[&insert, delete, &format!("{insert}; {delete}")]);
        });
    }
}

const NUMBERS: &str = "count(v), sum(v), avg(v), min(v), max(v)";

#[test]
fn a_float_sum_gains_and_loses_huge_and_special_values() {
    let visitors = ["1e20", "'NaN'", "'Infinity'", "'-Infinity'", "NULL"];
    for ty in ["float8", "float4"] {
        come_and_go(ty, NUMBERS, "(1.5), (0.25)", &visitors);
    }
}

#[test]
fn opposite_infinities_make_nan_only_while_both_are_there() {
    for ty in ["float8", "numeric"] {
        come_and_go(ty, NUMBERS, "('Infinity'), (1)", &["'-Infinity'", "'NaN'"]);
    }
}

#[test]
fn a_numeric_sum_loses_its_only_row_with_decimals() {
    let visitors = ["0.001", "0.00000", "1e100", "1e-100", "-3.0", "'NaN'", "'Infinity'"];
    come_and_go("numeric", NUMBERS, "(1), (2)", &visitors);
}

#[test]
fn a_numeric_sum_has_the_bytes_that_postgresql_would_give_it() {
    let db = Db::empty();
    let things = grouped(&db, "text", "numeric", "sum(v)");
    db.assert_incremental(&things[0], || {
        db.run(
            "INSERT INTO t (k, v)
             SELECT text, v FROM unnest('{0,1,-1.50,9999.0001,-123456789012345678}'::text[]) digits,
                 generate_series(-270, 270, 7) power, concat(digits, 'e', power) text,
                 unnest(ARRAY[text::numeric, 0]) v",
        )
    });
    let same_bytes =
        "SELECT count(*) FILTER (WHERE ROW(sum)::record *= ROW(k::numeric)::record), count(*) FROM by_delta";
    assert_eq!(db.row(same_bytes), "390|390");
}

#[test]
fn integer_sums_outgrow_their_columns() {
    for (ty, max) in [("int2", i16::MAX.into()), ("int4", i32::MAX.into()), ("int8", i64::MAX)] {
        let residents = format!("({max}), ({max})");
        come_and_go(ty, NUMBERS, &residents, &[&max.to_string(), &(-max - 1).to_string()]);
    }
}

#[test]
fn a_sum_of_only_nulls_is_null() {
    come_and_go("int", NUMBERS, "(NULL)", &["0", "5"]);
    come_and_go("bool", "bool_and(v), bool_or(v), every(v)", "(NULL)", &["true", "false"]);
}

#[test]
fn intervals_and_money_are_summed() {
    come_and_go("interval", NUMBERS, "('1 mon'), ('36 h')", &["'-3 days 1 s'", "'1 year'"]);
    come_and_go("money", "sum(v), min(v), max(v)", "(1.25)", &["-7.5"]);
}

#[test]
fn extremes_follow_their_types_order() {
    let extremes = "min(v), max(v)";
    come_and_go("int", extremes, "(1), (5)", &["1", "5", "0", "6"]);
    come_and_go("text", extremes, "('b'), ('C')", &["''", "'é'", "repeat('z', 50000)"]);
    come_and_go("timestamptz", extremes, "('2024-01-01')", &["'infinity'", "'0001-01-01 BC'"]);
    come_and_go("int[]", extremes, "('{1,2}')", &["'{}'", "'{1,2,NULL}'"]);
    come_and_go("text COLLATE \"en-x-icu\"", extremes, "('b'), ('C')", &["'a'", "'D'"]);
}

#[test]
fn keys_that_are_equal_but_differ_in_bytes_are_one_group() {
    let db = Db::with(
        "CREATE EXTENSION citext;
         CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
    );
    for (ty, first, second) in [
        ("numeric", "1.0", "1.00"),
        ("float8", "0", "-0"),
        ("citext", "Ada", "ADA"),
        ("text COLLATE nocase", "Ada", "ADA"),
        ("bpchar", "a", "a  "),
        ("interval", "1 day", "24 hours"),
        ("jsonb", "[1.0]", "[1]"),
        ("numeric[]", "{1.0}", "{1}"),
    ] {
        let things = grouped(&db, ty, "int", "sum(v)").map(Thing::compared_by_value);
        let insert = |key, v| format!("INSERT INTO t (k, v) VALUES ('{key}', {v})");
        let both = format!("{}; {}", insert(second, 3), insert(first, 4));
        db.assert_follows(&things, &[&insert(first, 1), &insert(second, 2), &both]);
        assert_eq!(db.rows(&format!("SELECT n FROM by_delta WHERE k = '{second}'")), ["4"]);
        db.assert_follows(&things, &["DELETE FROM t WHERE v IN (1, 4)", "DELETE FROM t"]);
        db.run("DROP TABLE t CASCADE");
    }
}

#[test]
fn any_type_that_can_be_grouped_is_a_key() {
    let db = Db::with(
        "CREATE TYPE mood AS ENUM ('sad', 'glad');
         CREATE TYPE pair AS (a int, b text);
         CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
    );
    for (ty, first, second) in [
        ("uuid", "00000000000000000000000000000001", "00000000000000000000000000000002"),
        ("mood", "sad", "glad"),
        ("pair", "(,)", "(1,)"),
        ("positive", "1", "2"),
        ("bytea", "", "\\x00"),
        ("varchar(5)", "", "NULL"),
        ("float8", "NaN", "Infinity"),
        ("int4range", "empty", "[1,2)"),
        // These can be sorted but not hashed, and the last the other way round.
        ("money", "1", "2"),
        ("varbit", "0", "00"),
        ("tsvector", "a", "a b"),
        ("xid", "5", "6"),
    ] {
        db.run(&format!("CREATE TABLE t (k {ty}, v int)"));
        let thing = db.thing("x", "KEY k", "SELECT k, sum(v), max(v) FROM t GROUP BY k");
        let writes = [
            &format!("INSERT INTO t VALUES ('{first}', 1), ('{second}', 2), (NULL, 3)"),
            &format!("UPDATE t SET k = '{first}' WHERE v = 3"),
            "DELETE FROM t WHERE v > 1",
        ];
        db.assert_incremental(&thing, || db.assert_follows(&thing, &writes));
        db.run("DROP TABLE t CASCADE");
    }
}

#[test]
fn keys_may_be_ten_kilobytes_long() {
    let db = Db::with(
        "CREATE FUNCTION long_key(tail text) RETURNS text LANGUAGE sql
         RETURN (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 320) g) || tail",
    );
    let things = grouped(&db, "text", "int", "sum(v)");
    let writes = [
        "INSERT INTO t (k, v) VALUES (long_key('a'), 1), (long_key('b'), 2), (repeat('x', 10240), 3)",
        "INSERT INTO t (k, v) VALUES (long_key('a'), 4), (repeat('x', 10240), 5)",
        "UPDATE t SET v = v + 10",
        "DELETE FROM t WHERE v = 12",
    ];
    db.assert_incremental(&things, || db.assert_follows(&things, &writes));
    assert_eq!(db.row("SELECT n FROM by_delta WHERE k = long_key('a')"), "2");
    db.run("REFRESH THING by_delta");
    db.assert_current(&things);
}

#[test]
fn a_join_outlives_the_toasted_values_it_buffered() {
    let db = Db::shop();
    db.run("ALTER TABLE orders ALTER salesman SET STORAGE EXTERNAL");
    let writes = [
        "UPDATE orders SET salesman = repeat(salesman, 5000)",
        "UPDATE orders SET salesman = salesman || 'x' WHERE orderno = 1; UPDATE lines SET qty = 2",
        "DELETE FROM orders WHERE orderno = 2; CLUSTER orders USING orders_pkey",
    ];
    db.assert_follows(&db.sales(), &writes);
}

#[test]
fn a_join_matches_equal_values_of_different_types() {
    let db = Db::with("CREATE TABLE a (k int2, n numeric); CREATE TABLE b (k int8, n numeric)");
    let things = ["k", "n"].map(|column| {
        let query = format!("SELECT a.k, count(*) FROM a JOIN b USING ({column}) GROUP BY a.k");
        db.thing(&format!("on_{column}"), "KEY k", &query)
    });
    let writes = [
        "INSERT INTO a VALUES (-1, 1.0)",
        "INSERT INTO b VALUES (-1, 1.000), (5000000000, 2)",
        "INSERT INTO a VALUES (-1, 2.0); INSERT INTO b VALUES (-1, 1)",
    ];
    db.assert_incremental(&things, || db.assert_follows(&things, &writes));
}

#[test]
fn an_error_in_an_expression_fails_the_write_and_names_the_thing_and_the_key() {
    let db = Db::empty();
    db.run("CREATE TABLE t (k text, v int); INSERT INTO t VALUES ('fine', 1)");
    for (value, bad, code) in [
        ("sum(10 / v)", 0, sqlstate::DIVISION_BY_ZERO),
        ("10 / sum(v)", 0, sqlstate::DIVISION_BY_ZERO),
        ("count(DISTINCT 10 / v)", 0, sqlstate::DIVISION_BY_ZERO),
        ("sum(v)::int2", 99_999, sqlstate::OUT_OF_RANGE),
    ] {
        let query = format!("SELECT k, {value} AS v FROM t GROUP BY k");
        let thing = db.thing("fragile", "KEY k", &query);
        db.fails(&format!("INSERT INTO t VALUES ('fine', 2), ('culprit', {bad})"))
            .with_code(code)
            .naming("fragile")
            .naming("culprit");
        db.assert_follows(&thing, &["INSERT INTO t VALUES ('fine', 3)"]);
        db.run("DROP THING fragile");
    }
}

#[test]
fn expressions_never_see_rows_that_the_query_filters_out() {
    let db = Db::shop();
    let guarded = [
        "sum(qty / picked) FROM lines WHERE picked <> 0",
        "sum(qty / picked) FILTER (WHERE picked <> 0) FROM lines",
        "sum(qty / picked) FROM lines JOIN orders USING (orderno) WHERE picked <> 0",
    ];
    for rest in guarded {
        let thing = db.thing("t", "KEY orderno", &format!("SELECT orderno, {rest} GROUP BY 1"));
        db.assert_alive(&thing);
        db.run("DROP THING t");
    }
}

#[test]
fn a_not_null_domain_as_the_key_over_an_outer_join_lets_matching_rows_in() {
    let db = Db::with(
        "CREATE DOMAIN required AS int NOT NULL;
         CREATE TABLE s (k int); CREATE TABLE u (k int, g int); INSERT INTO u VALUES (1, 7)",
    );
    let thing = db.thing("t", "KEY g", "SELECT u.g::required AS g, count(*) FROM s LEFT JOIN u USING (k) GROUP BY 1");
    db.assert_follows(&thing, &["INSERT INTO s VALUES (1)", "INSERT INTO s VALUES (1)"]);
    db.fails("INSERT INTO s VALUES (2)").naming("required");
    assert_eq!(db.rows("TABLE t"), ["7|2"]);
}

#[test]
fn text_search_values_are_keys() {
    for (ty, one, same) in [("tsvector", "a b", "b a a"), ("tsquery", "a & b", "(a&b)")] {
        let db = Db::empty();
        let things = grouped(&db, ty, "int", "sum(v)");
        db.assert_follows(
            &things,
            &[
                &format!("INSERT INTO t (k, v) VALUES ('{one}', 1), ('c', 2), (NULL, 3)"),
                &format!("INSERT INTO t (k, v) VALUES ('{same}', 10)"),
                "DELETE FROM t WHERE v = 2",
            ],
        );
        assert_eq!(db.rows(&format!("SELECT sum FROM by_delta WHERE k = '{one}'")), ["11"]);
        assert!(db.holds(&format!("asql.group_hash('{one}'::{ty}) <> asql.group_hash('c'::{ty})")));
    }
}
