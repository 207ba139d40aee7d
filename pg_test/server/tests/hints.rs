//! Stored rows are found where they were last seen, and through their index once that has changed.

use crate::harness::{Conn, Db, NO_ROWS, Thing, wait_until};

const KEYS: i64 = 2000;

/// Each key has one row, with its number as `n`.
fn numbers(key: &str) -> (Db, Thing) {
    let db = Db::with(&format!("CREATE TABLE t AS SELECT {key} AS k, n FROM generate_series(1, {KEYS}) n"));
    let thing = db.thing("x", "KEY k", "SELECT k, sum(n) AS n FROM t GROUP BY k");
    (db, thing)
}

/// How many times `sql`, which leaves no transaction open, searches an index of the Thing.
fn searches(db: &Db, sql: &str) -> i64 {
    let count = || {
        db.run("SELECT pg_stat_force_next_flush()");
        db.number("SELECT sum(idx_scan)::bigint FROM pg_stat_user_indexes")
    };
    let before = count();
    db.run(sql);
    count() - before
}

fn look_up(conn: &Conn, keys: &str) -> Vec<String> {
    conn.rows(&format!("SELECT k, n FROM x WHERE k = ANY (ARRAY(SELECT * FROM {keys} wanted)) ORDER BY k"))
}

#[track_caller]
fn assert_lookups_exact(conn: &Conn) {
    let every_key = format!("generate_series(1, {})", 2 * KEYS);
    assert_eq!(look_up(conn, &every_key), conn.rows("SELECT k, sum(n) FROM t GROUP BY k ORDER BY k"));
}

fn stored_table(db: &Db) -> String {
    db.row("SELECT oid::regclass FROM pg_class WHERE relnamespace = 'asql_store'::regnamespace AND relkind = 'r'")
}

#[test]
fn reads_and_writes_of_known_keys_seldom_search_the_index() {
    for key in ["n", "n * 1048576::bigint", "'key ' || n", "md5(n::text)::uuid"] {
        let (db, thing) = numbers(key);
        let each = |statement: &str| {
            format!(
                "DO $$ DECLARE r record; BEGIN FOR r IN SELECT * FROM t LIMIT 200 LOOP {statement}; COMMIT; END LOOP; END $$"
            )
        };
        let [read, write] = ["PERFORM FROM x WHERE k = r.k", "UPDATE t SET n = n + 1 WHERE k = r.k"].map(each);
        // Other tests share the hints, and may take some of the places.
        for sql in [&read, &write, &read] {
            wait_until(sql, || searches(&db, sql) < 20);
        }
        assert!(searches(&db, "DELETE FROM t; COMMIT; SELECT FROM x WHERE k IS NULL") > 0);
        db.assert_current(&[thing]);
    }
}

#[test]
fn after_vacuum_has_cut_off_their_pages() {
    let (db, thing) = numbers("n");
    let (reader, table) = (db.connect(), stored_table(&db));
    assert_lookups_exact(&reader);
    db.run("DELETE FROM t WHERE k > 10");
    wait_until("the table shrinks", || {
        db.run(&format!("VACUUM {table}"));
        db.holds(&format!("pg_relation_size('{table}') = current_setting('block_size')::int"))
    });
    assert_lookups_exact(&reader);
    reader.run(&format!("INSERT INTO t VALUES ({KEYS}, 1)"));
    db.assert_current(&[thing]);
}

#[test]
fn after_other_keys_have_taken_their_places() {
    for tidy in ["VACUUM (TRUNCATE off, INDEX_CLEANUP on)", "VACUUM FULL"] {
        let (db, thing) = numbers("n");
        db.run("DELETE FROM t WHERE k % 3 > 0");
        db.run(&format!("{tidy} {}", stored_table(&db)));
        db.run(&format!("INSERT INTO t SELECT {KEYS} + n, 1 FROM generate_series(1, {KEYS}) n"));
        assert_lookups_exact(&db);
        db.run(&format!("INSERT INTO t SELECT n, 7 FROM generate_series(1, {KEYS}) n"));
        assert_lookups_exact(&db);
        db.assert_current(&[thing]);
    }
}

#[test]
fn an_old_snapshot_finds_the_row_that_it_saw_wherever_the_key_is_now() {
    let (db, _) = numbers("n");
    let reader = db.connect();
    reader.begin_with_snapshot("REPEATABLE READ");
    db.run("DELETE FROM t WHERE k = 1");
    db.run(&format!("INSERT INTO t VALUES (1, 50), ({KEYS} + 1, 60)"));
    for _ in 0..2 {
        assert_eq!(reader.row("SELECT n FROM x WHERE k = 1"), "1");
        assert_eq!(reader.rows(&format!("SELECT n FROM x WHERE k = {KEYS} + 1")), NO_ROWS);
        assert_eq!(db.row("SELECT n FROM x WHERE k = 1"), "50");
    }
}

/// A few rows outgrow their page. If those took the room of the next, nearly all would have to move.
#[test]
fn a_change_to_every_row_leaves_nearly_all_on_their_pages() {
    let (db, thing) = numbers("n");
    db.run(&format!("VACUUM {}", stored_table(&db)));
    db.run("UPDATE t SET n = n + 100000");
    let counts = "FROM pg_stat_user_tables WHERE schemaname = 'asql_store'";
    db.run("SELECT pg_stat_force_next_flush()");
    assert_eq!(db.number(&format!("SELECT n_tup_upd {counts}")), KEYS);
    assert!(db.number(&format!("SELECT n_tup_hot_upd {counts}")) > KEYS * 8 / 10);
    db.assert_current(&[thing]);
}

#[test]
fn a_row_of_an_into_table_is_followed_though_each_update_gives_it_new_index_entries() {
    let db = Db::with("CREATE TABLE t AS SELECT 1 AS k, 1 AS n");
    let thing = db.thing("x", "KEY k INTO kept", "SELECT k, sum(n) AS n FROM t GROUP BY k");
    db.run("CREATE INDEX ON kept (n)");
    let writes = "DO $$ BEGIN FOR i IN 1..200 LOOP UPDATE t SET n = n + 1; COMMIT; END LOOP; END $$";
    wait_until(writes, || searches(&db, writes) < 20);
    db.assert_exact(&thing.read_from("kept"));
}

fn sums_by_partner(key: &str) -> (Db, Thing) {
    let db = Db::with(&format!(
        "CREATE TABLE p AS SELECT {key} AS k, n % 7 AS owner FROM generate_series(1, 200) n;
         CREATE UNIQUE INDEX ON p (k);
         CREATE TABLE t AS SELECT {key} AS k, n FROM generate_series(1, 200) n"
    ));
    let thing = db.thing("x", "KEY owner", "SELECT owner, sum(n) FROM t JOIN p USING (k) GROUP BY owner");
    (db, thing)
}

const CHANGE_EACH: &str = "DO $$ DECLARE r record; BEGIN FOR r IN TABLE t LOOP UPDATE t SET n = n + 1 WHERE k = r.k; COMMIT; END LOOP; END $$";

#[test]
fn a_partner_in_a_join_is_found_by_hint_until_it_moves_or_goes() {
    for key in ["n", "'key ' || n"] {
        let (db, thing) = sums_by_partner(key);
        wait_until("the partners are known", || searches(&db, CHANGE_EACH) < 20);
        for change in [
            "UPDATE p SET owner = owner + 1",
            "UPDATE p SET k = NULL WHERE owner = 1",
            "DELETE FROM p WHERE owner = 2",
            "VACUUM FULL p",
            "TRUNCATE p; INSERT INTO p SELECT k, 9 FROM t ORDER BY k DESC LIMIT 50",
        ] {
            db.run(change);
            db.assert_incremental(&thing, || db.run(CHANGE_EACH));
        }
    }
}

#[test]
fn an_old_snapshot_meets_both_partners_that_it_sees_under_one_unique_key() {
    let (db, thing) = sums_by_partner("n");
    db.begin_with_snapshot("REPEATABLE READ");
    db.connect().run("DELETE FROM p WHERE k = 1");
    db.run("INSERT INTO p VALUES (1, 50); UPDATE t SET n = 1000 WHERE k = 1");
    // The query is no oracle here: its plan takes the key to be unique, and stops at either row.
    assert_eq!(db.rows("SELECT * FROM x WHERE owner IN (1, 50) ORDER BY 1"), ["1|3870", "50|1000"]);
    db.run("COMMIT");
    db.assert_current(&thing);
}
