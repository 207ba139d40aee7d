//! What `CREATE THING` refuses, and how: a SQLSTATE, a position, a hint, and nothing left behind.

use crate::harness::shop::TOTALS;
use crate::harness::{Db, Failure, sqlstate};

#[track_caller]
fn create_fails(db: &Db, clauses: &str, query: &str) -> Failure {
    let before = db.footprint();
    let failure = db.fails(&format!("CREATE THING t {clauses} AS {query}"));
    assert_eq!(db.footprint(), before);
    failure
}

#[track_caller]
fn refused(db: &Db, clauses: &str, query: &str) -> Failure {
    let failure = create_fails(db, clauses, query);
    failure.as_refusal().with_position().with_hint();
    failure
}

fn totals_with(value: &str) -> String {
    format!("SELECT orderno, {value} AS v FROM lines GROUP BY orderno")
}

#[test]
fn the_key_is_required() {
    refused(&Db::shop(), "", TOTALS).naming("KEY");
}

#[test]
fn the_key_is_the_first_selected_and_the_first_grouped_column() {
    let db = Db::shop();
    for query in [
        "SELECT count(*), orderno FROM lines GROUP BY orderno",
        "SELECT item, orderno, count(*) FROM lines GROUP BY orderno, item",
        "SELECT item, count(*) FROM lines GROUP BY item",
        "SELECT max(orderno) AS orderno, count(*) FROM lines GROUP BY item",
    ] {
        refused(&db, "KEY orderno", query).naming("orderno");
    }
    let query = "SELECT orderno, count(*) FROM lines GROUP BY item, orderno";
    refused(&db, "KEY orderno", query).at("GROUP BY item");
}

#[test]
fn group_by_is_required() {
    let db = Db::shop();
    for query in [
        "SELECT orderno, qty FROM lines",
        "SELECT 1 AS orderno, count(*) FROM lines",
        "SELECT DISTINCT orderno FROM lines",
    ] {
        refused(&db, "KEY orderno", query).naming("GROUP BY");
    }
}

#[test]
fn clauses_that_drop_add_or_order_groups_are_refused() {
    let db = Db::shop();
    for (clause, word) in [
        ("HAVING count(*) > 1", "HAVING"),
        ("ORDER BY 2", "ORDER BY"),
        ("LIMIT 5", "LIMIT"),
        ("OFFSET 5", "OFFSET"),
        ("UNION SELECT 9, 9, 9", "UNION"),
        ("UNION ALL SELECT 9, 9, 9", "UNION"),
        ("INTERSECT SELECT 9, 9, 9", "INTERSECT"),
        ("EXCEPT SELECT 9, 9, 9", "EXCEPT"),
        ("WITH ROLLUP", "ROLLUP"),
    ] {
        let query = format!("{TOTALS} {clause}");
        refused(&db, "KEY orderno", &query).naming(word).at(clause);
    }
    refused(&db, "KEY orderno", &format!("{TOTALS} FETCH FIRST ROW ONLY"));
}

#[test]
fn grouping_sets_are_refused() {
    let db = Db::shop();
    for grouping in ["ROLLUP (orderno)", "orderno, CUBE (item)", "GROUPING SETS ((orderno), ())"] {
        let query = format!("SELECT orderno, count(*) FROM lines GROUP BY {grouping}");
        refused(&db, "KEY orderno", &query).at(grouping);
    }
}

#[test]
fn the_query_may_not_write_or_lock() {
    let db = Db::shop();
    for query in [
        "DELETE FROM lines RETURNING orderno",
        "WITH d AS (DELETE FROM lines RETURNING *) SELECT orderno, count(*) FROM d GROUP BY 1",
        "SELECT orderno, count(*) FROM (SELECT * FROM lines FOR UPDATE) l GROUP BY 1",
        "SELECT orderno, count(*) INTO other FROM lines GROUP BY 1",
    ] {
        create_fails(&db, "KEY orderno", query).as_refusal();
    }
    assert_eq!(db.number("SELECT count(*) FROM lines"), 6);
}

#[test]
fn partitioning_by_another_column_takes_only_sums_and_counts() {
    let db = Db::shop();
    let clauses = "KEY orderno PARTITION BY item";
    for value in ["max(qty)", "avg(qty)", "count(DISTINCT qty)", "sum(qty) * count(*)"] {
        refused(&db, clauses, &totals_with(value)).at(value);
    }
    refused(&db, "KEY orderno PARTITION BY wibble", TOTALS).at("wibble");

    let scaled = totals_with("sum(qty) * 2 AS a, 0.5 * count(*) AS b, count(picked)");
    let extremes = totals_with("max(qty)");
    db.assert_alive(&[
        db.thing("scaled", clauses, &scaled),
        db.thing("by_key", "KEY orderno PARTITION BY orderno", &extremes),
    ]);
}

#[test]
fn volatile_functions_are_refused() {
    let db = Db::shop();
    db.run(
        "CREATE FUNCTION dice() RETURNS int VOLATILE LANGUAGE plpgsql AS 'BEGIN RETURN 4; END';
         CREATE VIEW noisy AS SELECT orderno, random() AS noise FROM lines",
    );
    for call in ["random()", "clock_timestamp()", "nextval('lines_id_seq')", "dice()"] {
        let query = totals_with(&format!("max({call})"));
        refused(&db, "KEY orderno READS lines", &query).at(call);
    }
    let query = "SELECT orderno, sum(noise) FROM noisy GROUP BY 1";
    refused(&db, "KEY orderno", query).naming("random");
    let query = "SELECT orderno, count(*) FROM lines TABLESAMPLE BERNOULLI (50) GROUP BY 1";
    refused(&db, "KEY orderno", query);
}

#[test]
fn values_that_depend_on_who_is_connected_are_refused() {
    let db = Db::shop();
    for value in [
        "current_user",
        "session_user",
        "current_setting('application_name')",
        "pg_backend_pid()",
        "inet_client_addr()",
        "has_table_privilege('lines', 'SELECT')",
    ] {
        let query = totals_with(&format!("max({value}::text)"));
        refused(&db, "KEY orderno", &query).at(value);
    }
}

#[test]
fn a_users_stable_function_needs_reads() {
    let db = Db::shop();
    db.run(
        "CREATE FUNCTION order_count() RETURNS bigint STABLE LANGUAGE plpgsql
         AS 'BEGIN RETURN (SELECT count(*) FROM orders); END'",
    );
    let query = totals_with("count(*) + order_count()");
    refused(&db, "KEY orderno", &query).naming("READS").at("order_count()");
    let thing = db.thing("t", "KEY orderno READS orders", &query);
    db.assert_follows(&thing, &["DELETE FROM orders WHERE orderno = 5"]);
}

#[test]
fn sources_whose_changes_cannot_be_seen_are_refused() {
    let db = Db::shop();
    db.run(
        "CREATE TEMP TABLE fleeting (k int);
         CREATE UNLOGGED TABLE unsafe (k int);
         CREATE TABLE parent (k int);
         CREATE TABLE child () INHERITS (parent);
         CREATE MATERIALIZED VIEW frozen AS SELECT 1 AS k;
         CREATE FOREIGN DATA WRAPPER nothing;
         CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
         CREATE FOREIGN TABLE remote (k int) SERVER nowhere;
         CREATE VIEW disguised AS SELECT k FROM unsafe;
         CREATE TABLE split (k int) PARTITION BY LIST (k);
         CREATE UNLOGGED TABLE split_rest PARTITION OF split DEFAULT",
    );
    let counts = |source| format!("SELECT 1 AS k, count(*) FROM {source} GROUP BY 1");
    for source in ["fleeting", "unsafe", "parent", "frozen", "remote", "pg_class"] {
        refused(&db, "KEY k", &counts(source)).naming(source).at(source);
        refused(&db, &format!("KEY orderno READS {source}"), TOTALS).at(source);
    }
    refused(&db, "KEY k", &counts("disguised")).naming("unsafe");
    refused(&db, "KEY k", &counts("split")).naming("split");
    refused(&db, "KEY k", &counts("lines_id_seq")).naming("lines_id_seq");
}

#[test]
fn postgresqls_own_errors_point_into_the_users_text() {
    let db = Db::shop();
    for (value, code, mistake) in [
        ("sum(wibble)", sqlstate::UNDEFINED_COLUMN, "wibble"),
        ("sum(item)", sqlstate::UNDEFINED_FUNCTION, "sum(item)"),
        ("picked", sqlstate::GROUPING_ERROR, "picked"),
        ("(TABLE wibble)", sqlstate::UNDEFINED_TABLE, "wibble"),
    ] {
        let failure = create_fails(&db, "/* größe */ KEY orderno", &totals_with(value));
        failure.with_code(code).at(mistake);
    }
    create_fails(&db, "KEY orderno READS lines, wibble", TOTALS).with_code(sqlstate::UNDEFINED_TABLE).at("wibble");
}

#[test]
fn columns_need_different_names() {
    let query = "SELECT orderno, sum(qty), sum(picked) FROM lines GROUP BY orderno";
    create_fails(&Db::shop(), "KEY orderno", query).as_refusal().naming("sum");
}

#[test]
fn zones_and_intervals_are_checked() {
    let db = Db::shop();
    for (clause, value) in [("TIME ZONE", "'Mars/Olympus'"), ("EVERY", "'often'"), ("EVERY", "'-1 minute'")] {
        create_fails(&db, &format!("KEY orderno {clause} {value}"), TOTALS)
            .with_code(sqlstate::DATA_EXCEPTION)
            .at(value);
    }
}

#[test]
fn a_query_that_fails_on_the_existing_rows_creates_nothing() {
    let query = totals_with("sum(qty / picked)");
    create_fails(&Db::shop(), "KEY orderno INTO t_table", &query).with_code(sqlstate::DIVISION_BY_ZERO);
}
