//! A read by key fetches that key alone: from memory, or else from the table's index.

use crate::harness::{Conn, Db, NO_ROWS, Server, Thing, sqlstate};

fn many_orders() -> Db {
    let db = Db::shop();
    db.run("TRUNCATE lines; INSERT INTO lines (orderno, qty) SELECT g, g FROM generate_series(1, 5000) g");
    db.set("s", "lines", "orderno", &["qty SUM(qty)"]);
    db.run("ANALYZE");
    db
}

/// Runs `sql`, and shows that no step of its plan passed or discarded many rows.
#[track_caller]
fn look_up(conn: &Conn, sql: &str) -> Vec<String> {
    let plan = conn.rows(&format!("EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF) {sql}")).join("\n");
    let counts = ["rows=", "Filter: "].into_iter().flat_map(|label| plan.split(label).skip(1));
    // Since PostgreSQL 18 a count of rows has decimals.
    let most = counts.filter_map(|rest| rest.split([' ', '\n', '.']).next()?.parse::<u32>().ok()).max();
    assert!(most.unwrap() < 100, "{sql} is no lookup:\n{plan}");
    conn.rows(sql)
}

#[test]
fn equalities_and_lists_are_lookups() {
    let db = many_orders();
    // The second round reads with a change pending.
    for start in ["BEGIN", "INSERT INTO lines (orderno, qty) VALUES (7, 0)"] {
        db.run(start);
        for (rest, expected) in [
            ("orderno = 7", &["7"][..]),
            ("7::int8 = orderno", &["7"]),
            ("orderno = 7::int2", &["7"]),
            ("orderno = 4294967303", &[]),
            ("orderno = 7 AND qty > 7", &[]),
            ("orderno = (SELECT 3 + 4)", &["7"]),
            ("orderno IN (9, 7, 7, NULL, -1) ORDER BY orderno", &["7", "9"]),
        ] {
            let sql = format!("SELECT qty FROM s WHERE {rest}");
            assert_eq!(look_up(&db, &sql), expected);
            db.read_from_memory(&sql);
        }
    }
}

#[test]
fn ranges_and_order_are_right_without_being_lookups() {
    let db = many_orders();
    db.run("BEGIN; DELETE FROM lines WHERE orderno = 1; INSERT INTO lines (orderno, qty) VALUES (0, 0)");
    for (rest, expected) in [
        ("WHERE orderno > 6 AND orderno <= 8 ORDER BY orderno", ["7", "8"]),
        ("ORDER BY orderno LIMIT 2", ["0", "2"]),
        ("ORDER BY orderno DESC LIMIT 2", ["5000", "4999"]),
    ] {
        assert_eq!(db.read_from_memory(&format!("SELECT qty FROM s {rest}")), expected);
    }
}

#[test]
fn a_lookup_stays_a_lookup_in_a_join() {
    let db = many_orders();
    for sql in [
        "SELECT sum(qty) FROM orders JOIN s USING (orderno)",
        "SELECT sum(qty) FROM orders LEFT JOIN s USING (orderno)",
        "SELECT sum(qty) FROM s WHERE orderno IN (SELECT orderno FROM orders)",
        "SELECT sum((SELECT qty FROM s WHERE s.orderno = o.orderno)) FROM orders o",
    ] {
        assert_eq!(look_up(&db, sql), ["15"]);
    }
    assert_eq!(
        db.read_from_memory("SELECT sum(qty) FROM generate_series(1, 5) orderno JOIN s USING (orderno)"),
        ["15"]
    );
}

#[test]
fn a_generic_plan_stays_a_lookup_and_stays_right() {
    let db = many_orders();
    db.run(
        "SET plan_cache_mode = force_generic_plan;
         PREPARE one (int) AS SELECT qty FROM s WHERE orderno = $1;
         PREPARE several (int[]) AS SELECT sum(qty) FROM s WHERE orderno = ANY ($1)",
    );
    for (change, expected) in [
        ("SELECT", "7"),
        ("UPDATE lines SET qty = 8 WHERE orderno = 7", "8"),
        ("CREATE OR REPLACE CELLS s ON lines KEY orderno (qty SUM(2 * qty)); COMMIT; BEGIN", "16"),
    ] {
        db.run(&format!("BEGIN; {change}"));
        assert_eq!(look_up(&db, "EXECUTE one (7)"), [expected]);
        assert_eq!(db.read_from_memory("EXECUTE one (NULL)"), NO_ROWS);
        assert_eq!(db.read_from_memory("EXECUTE several ('{7,0}')"), [expected]);
        db.run("COMMIT");
    }
}

#[test]
fn the_query_is_run_only_for_the_key_that_is_asked_for() {
    let db = many_orders();
    db.begin("REPEATABLE READ");
    let fetched =
        || db.number("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'lines'");
    let before = fetched();
    assert_eq!(db.rows("SHOW CELLS s KEY '7'"), ["7|7"]);
    assert_eq!(db.rows("SELECT sum(qty) FROM orders JOIN s USING (orderno)"), ["15"]);
    assert!((1..100).contains(&(fetched() - before)));
}

#[test]
fn a_read_does_not_wait_for_a_lock_on_the_table() {
    let db = Db::shop();
    db.picking();
    let before = db.rows("SHOW CELLS picking");
    let locker = db.connect();
    locker.run("BEGIN; LOCK lines IN ACCESS EXCLUSIVE MODE");
    assert_eq!(db.rows("SHOW CELLS picking"), before);
}

#[test]
fn a_condition_under_another_collation_is_not_mistaken_for_a_lookup() {
    let db = Db::shop();
    db.run("CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)");
    db.set("s", "lines", "item", &["n COUNT"]);
    assert_eq!(db.rows("SELECT n FROM s WHERE item = 'NUT' COLLATE nocase"), ["2"]);
}

#[test]
fn a_cursor_gives_each_key_once_while_the_set_grows() {
    let db = many_orders();
    db.run("BEGIN; DECLARE c CURSOR FOR SELECT orderno FROM s");
    let mut keys = db.rows("FETCH 1000 FROM c");
    db.connect().run("INSERT INTO lines (orderno) SELECT generate_series(-20000, -1)");
    keys.extend(db.rows("FETCH ALL FROM c"));
    let mut old: Vec<i32> = keys.iter().map(|key| key.parse().unwrap()).filter(|&key| key > 0).collect();
    old.sort_unstable();
    assert!(old.into_iter().eq(1..=5000));
}

/// Each of 20,000 keys has 1 and 2, but key 7 has lost its 2.
fn pairs(db: Db, aggregate: &str) -> (Db, Thing) {
    db.run("CREATE TABLE t AS SELECT k, v::float8 FROM generate_series(1, 20000) k, generate_series(1, 2) v");
    let set = db.set("s", "t", "k", &[format!("v {aggregate}(v)")]);
    db.assert_loads(&set);
    db.run("DELETE FROM t WHERE (k, v) = (7, 2)");
    (db, set)
}

#[test]
fn a_scan_that_stops_early_does_no_work_for_the_other_keys() {
    let (db, _) = pairs(Db::empty(), "SUM");
    db.run("INSERT INTO t VALUES (7, 1e308), (7, 1e308)");
    assert_eq!(db.read_from_memory("SELECT v FROM s LIMIT 2"), ["3", "3"]);
    db.fails("TABLE s").with_code(sqlstate::OUT_OF_RANGE);
}

#[test]
fn a_scan_gives_each_key_once_though_the_set_leaves_memory_half_way() {
    let (db, set) = pairs(Server::private(&[("max_prepared_transactions", "1")]).database(), "SUM");
    db.run("SET work_mem = '64kB'; BEGIN; INSERT INTO t VALUES (0, 5), (1, 5); DECLARE rest CURSOR FOR TABLE s");
    let mut rows = db.rows("FETCH 100 FROM rest");
    let other = db.connect();
    other.run("BEGIN; INSERT INTO t VALUES (2, 1); PREPARE TRANSACTION 'half way'");
    other.wait_for_state(&set, "stale%");
    db.run("SAVEPOINT inside");
    rows.extend(db.rows("FETCH 100 FROM rest"));
    db.run("ROLLBACK TO inside");
    rows.extend(db.rows("FETCH ALL FROM rest"));
    other.run("ROLLBACK PREPARED 'half way'");
    rows.sort_by_key(|row| row.split('|').next().unwrap().parse::<i32>().unwrap());
    assert_eq!(rows, db.rows("SELECT k, sum(v) FROM t GROUP BY k ORDER BY k"));
}

#[test]
fn a_cursor_keeps_its_rows_when_the_table_is_rewritten_half_way() {
    for aggregate in ["SUM", "MAX"] {
        let (db, _) = pairs(Db::empty(), aggregate);
        db.run("BEGIN; DECLARE rest CURSOR FOR TABLE s; FETCH rest; ALTER TABLE t ADD x float8 DEFAULT random()");
        assert_eq!(db.rows("FETCH ALL FROM rest").len(), 19_999);
    }
}

#[test]
fn a_scan_inside_a_loop_starts_over_with_own_writes_and_asks_the_table_at_most_once() {
    for (aggregate, sums, scans) in [("SUM", ["60005", "60004", "13"], 0), ("MAX", ["40005", "40004", "10"], 1)] {
        let (db, _) = pairs(Db::empty(), aggregate);
        db.run("BEGIN; INSERT INTO t VALUES (0, 5), (1, 5); DELETE FROM t WHERE k = 2");
        let each = "SELECT (SELECT sum(v) FROM s WHERE v > low) FROM unnest('{0, 1, 3}'::int[]) low";
        assert_eq!(db.rows_and_scans(each), (sums.map(String::from).into(), scans));
    }
}
