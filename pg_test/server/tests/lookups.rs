//! A read does not run the query, and a lookup by key does not scan the stored rows.

use crate::harness::{Conn, Db, NO_ROWS, Thing};

const KEYS: i64 = 5000;

fn many_orders() -> (Db, Thing) {
    let db = Db::shop();
    db.run(&format!("TRUNCATE lines; INSERT INTO lines (orderno, qty) SELECT g, g FROM generate_series(1, {KEYS}) g"));
    let totals = db.totals();
    db.run("ANALYZE");
    (db, totals)
}

/// Runs `sql` in the open transaction, and shows that it fetched few rows from any table.
#[track_caller]
fn look_up(conn: &Conn, sql: &str) -> Vec<String> {
    let fetched = || conn.number("SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables");
    let before = fetched();
    let rows = conn.rows(sql);
    let cost = fetched() - before;
    assert!(cost < KEYS / 20, "{sql} fetched {cost} rows");
    rows
}

#[test]
fn a_read_does_not_touch_the_sources() {
    let db = Db::shop();
    let things = db.one_of_each();
    let read_all = || {
        let read = |thing: &Thing| db.rows(&format!("TABLE {0}; SHOW THING {0}", thing.name));
        things.each_ref().map(read)
    };
    let before = read_all();
    let locker = db.connect();
    locker.run("BEGIN; LOCK lines, orders IN ACCESS EXCLUSIVE MODE");
    assert_eq!(read_all(), before);
}

#[test]
fn equalities_lists_and_ranges_are_lookups() {
    let (db, _) = many_orders();
    // The second round reads with a change pending.
    for start in ["BEGIN", "INSERT INTO lines (orderno, qty) VALUES (7, 0)"] {
        db.run(start);
        for (rest, expected) in [
            ("WHERE orderno = 7", &["7"][..]),
            ("WHERE 7::int8 = orderno", &["7"]),
            ("WHERE orderno = 5000000000", &[]),
            ("WHERE orderno = 7 AND qty > 7", &[]),
            ("WHERE orderno IS NULL", &[]),
            ("WHERE orderno = (SELECT 3 + 4)", &["7"]),
            ("WHERE orderno IN (9, 7, 7, NULL, -1) ORDER BY orderno", &["7", "9"]),
            ("WHERE orderno > 6 AND orderno <= 8 ORDER BY orderno", &["7", "8"]),
            ("ORDER BY orderno LIMIT 2", &["1", "2"]),
        ] {
            assert_eq!(look_up(&db, &format!("SELECT qty FROM totals {rest}")), expected);
        }
        assert_eq!(look_up(&db, "SHOW THING totals KEYS ('7', '9')").len(), 2);
    }
}

#[test]
fn a_lookup_stays_a_lookup_in_a_join() {
    let (db, _) = many_orders();
    db.run("BEGIN");
    for sql in [
        "SELECT sum(qty) FROM orders JOIN totals USING (orderno)",
        "SELECT sum(qty) FROM orders LEFT JOIN totals USING (orderno)",
        "SELECT sum(qty) FROM totals WHERE orderno IN (SELECT orderno FROM orders)",
        "SELECT sum((SELECT qty FROM totals t WHERE t.orderno = o.orderno)) FROM orders o",
    ] {
        assert_eq!(look_up(&db, sql), ["15"]);
    }
}

#[test]
fn a_generic_plan_stays_a_lookup_and_stays_right() {
    let (db, _) = many_orders();
    db.run(
        "SET plan_cache_mode = force_generic_plan;
         PREPARE one (int) AS SELECT qty FROM totals WHERE orderno = $1;
         PREPARE several (int[]) AS SELECT sum(qty) FROM totals WHERE orderno = ANY ($1)",
    );
    for (change, expected) in [
        ("SELECT", "7"),
        ("UPDATE lines SET qty = 8 WHERE orderno = 7", "8"),
        ("REFRESH THING totals; COMMIT; BEGIN", "8"),
    ] {
        db.run(&format!("BEGIN; {change}"));
        assert_eq!(look_up(&db, "EXECUTE one (7)"), [expected]);
        assert_eq!(look_up(&db, "EXECUTE one (NULL)"), NO_ROWS);
        assert_eq!(look_up(&db, "EXECUTE several ('{7,0}')"), [expected]);
        db.run("COMMIT");
    }
}

#[test]
fn a_text_key_is_looked_up_too() {
    let (db, _) = many_orders();
    let query = "SELECT 'no. ' || orderno AS label, sum(qty) AS qty FROM lines GROUP BY 1";
    db.thing("labelled", "KEY label", query);
    db.run("BEGIN");
    assert_eq!(look_up(&db, "SELECT qty FROM labelled WHERE label = 'no. 7'"), ["7"]);
}

#[test]
fn a_condition_under_another_collation_is_not_mistaken_for_a_lookup() {
    let db = Db::shop();
    db.run("CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)");
    db.sales();
    for condition in ["= 'ANN' COLLATE nocase", "< 'B' COLLATE nocase"] {
        assert_eq!(db.rows(&format!("SELECT qty FROM sales WHERE salesman {condition}")), ["17"]);
    }
}

#[test]
fn order_holds_with_changes_pending() {
    let db = Db::shop();
    db.totals();
    db.run("BEGIN; INSERT INTO lines (orderno) VALUES (NULL), (0), (9); DELETE FROM lines WHERE orderno = 2");
    let keys = |order| db.rows(&format!("SELECT orderno FROM totals ORDER BY orderno {order}"));
    assert_eq!(keys("ASC"), ["0", "1", "3", "9", "NULL"]);
    assert_eq!(keys("DESC"), ["NULL", "9", "3", "1", "0"]);
    assert_eq!(keys("NULLS FIRST"), ["NULL", "0", "1", "3", "9"]);
}

#[test]
fn every_join_method_gives_the_same_answer() {
    let db = Db::shop();
    let totals = db.totals();
    let join =
        |side: &str| db.rows(&format!("SELECT l.id, t.qty FROM lines l LEFT JOIN {side} t USING (orderno) ORDER BY 1"));
    db.run("BEGIN; INSERT INTO lines (orderno) VALUES (0), (2), (NULL)");
    for method in ["nestloop", "hashjoin", "mergejoin"] {
        db.run(&format!(
            "SET enable_nestloop = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
             SET enable_{method} = on"
        ));
        assert_eq!(join("totals"), join(&format!("({})", totals.query)), "{method}");
    }
}

#[test]
fn parallel_plans_see_own_writes() {
    let db = Db::shop();
    let things = db.one_of_each();
    db.run("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0");
    db.assert_alive(&things);
}

#[test]
fn a_small_write_reads_little_of_a_large_table() {
    let (db, totals) = many_orders();
    let regrouped = "SELECT orderno, count(DISTINCT item), min(qty) FROM lines GROUP BY 1";
    let things = [totals, db.sales(), db.thing("regrouped", "KEY orderno", regrouped)];
    let writer = db.connect();
    let fetched = || {
        writer.run("SELECT pg_stat_force_next_flush()");
        writer.number("SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_user_tables")
    };
    db.run("SELECT pg_stat_force_next_flush()");
    db.run("SELECT");
    let before = fetched();
    writer.run("UPDATE lines SET qty = 0 WHERE orderno = 2");
    writer.run("UPDATE orders SET salesman = 'cat' WHERE orderno = 1");
    let cost = fetched() - before;
    assert!(cost < KEYS / 20, "the writes fetched {cost} rows");
    db.assert_current(&things);
}

#[test]
fn ranges_use_the_index_up_to_512_characters() {
    let db = Db::shop();
    // Four bytes each, in an order that does not compress.
    db.run(
        "CREATE TABLE words (word text); INSERT INTO words VALUES ('a'), ('b');
         INSERT INTO words SELECT 'c' || string_agg(chr(65536 + abs(hashint4(g)) % 60000), '')
         FROM generate_series(1, 511) g",
    );
    for (length, indexed) in [(512, true), (513, false)] {
        let query = format!("SELECT word::varchar({length}) AS k, count(*) FROM words GROUP BY 1");
        let thing = db.thing("t", "KEY k INTO kept", &query);
        let range = "SELECT left(k, 1) FROM t WHERE k > 'a' ORDER BY k";
        let plan = db.rows(&format!("EXPLAIN {range}")).join("\n");
        assert_eq!(plan.contains("key range"), indexed, "{plan}");
        assert_eq!(db.rows(range), ["b", "c"]);
        db.assert_current(&thing);
        db.run("DROP THING t");
    }
}
