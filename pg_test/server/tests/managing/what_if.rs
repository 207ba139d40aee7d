//! `WHAT IF` shows what statements would change, and leaves no trace.

use postgres::fallible_iterator::FallibleIterator;

use super::{LOWER, RAISE, cursor, has_changed, history, json, shop, total, totals, when_big};
use crate::harness::acts::note;
use crate::harness::shop::PICKING;
use crate::harness::{Conn, Db, Gate, NO_ROWS, sqlstate};

const OUTLINE: &[&str] = &["thing", "key", "change", "act"];

#[track_caller]
fn preview(conn: &Conn, columns: &[&str], statements: &str) -> Vec<String> {
    let mut rows = conn.pick(columns, &format!("WHAT IF ({statements})"));
    rows.sort();
    rows
}

#[test]
fn it_gives_new_changed_and_gone_rows_with_their_acts() {
    let db = shop();
    totals(&db, "", &format!("{} WHEN line_count < 3 AND qty > 5 {}", when_big(), note("KEY")));
    let sql =
        format!("WHAT IF ({RAISE}; UPDATE lines SET orderno = NULL WHERE orderno = 2; UPDATE lines SET picked = 9;)");
    assert_eq!(
        db.signature(&sql),
        ["thing text", "key text", "change text", "before jsonb", "after jsonb", "act text"]
    );
    let mut rows = db.rows(&sql);
    rows.sort();
    let expected = [
        format!("totals|1|changed|{}|{}|big, when", total(1, 2, 5), total(1, 2, 10)),
        format!("totals|2|gone|{}|NULL|NULL", total(2, 1, 5)),
        r#"totals|NULL|new|NULL|{"qty": 5, "orderno": null, "line_count": 1}|NULL"#.to_owned(),
    ];
    assert_eq!(rows, expected);
    assert_eq!(preview(&db, OUTLINE, &format!("{RAISE}; {LOWER}")), NO_ROWS);
}

#[test]
fn a_small_change_is_a_change() {
    let db = Db::with("CREATE TABLE t (k int, v real, n numeric); INSERT INTO t VALUES (1, 100000, 1.0)");
    db.thing("sums", "KEY k", "SELECT k, sum(v) AS v, sum(n) AS n FROM t GROUP BY k");
    assert_eq!(preview(&db, &["after"], "INSERT INTO t VALUES (1, 5, 0)"), [r#"{"k": 1, "n": 1.0, "v": 100005}"#]);
    assert_eq!(preview(&db, &["after"], "INSERT INTO t VALUES (1, 0, 0.00)"), [r#"{"k": 1, "n": 1.00, "v": 100000}"#]);
}

#[test]
fn it_covers_every_strategy_chains_and_sets() {
    let db = shop();
    db.one_of_each();
    totals(&db, "INTO kept", "");
    for (name, source) in [("over_thing", "totals"), ("over_table", "kept")] {
        let query = format!("SELECT 0 AS k, sum(qty) AS qty FROM {source} GROUP BY 1");
        db.run(&format!("CREATE THING {name} KEY k AS {query} WHEN qty < 20 AS low {}", note("KEY")));
    }
    let action = note("KEY");
    db.run(&format!("CREATE CELLS picking ON lines KEY orderno ({}) ON RISE ready {action}", PICKING.join(", ")));
    let expected = [
        "over_table|0|changed|low",
        "over_thing|0|changed|low",
        "picking|1|changed|rise ready",
        "sales|ann|changed|NULL",
        "shares|1|changed|NULL",
        "shares|2|changed|NULL",
        "shares|3|changed|NULL",
        "totals|1|changed|NULL",
        "variety|1|changed|NULL",
    ];
    assert_eq!(preview(&db, OUTLINE, "DELETE FROM lines WHERE id = 2"), expected);
    let after = preview(&db, &["after"], "UPDATE lines SET picked = 5 WHERE id = 3");
    assert_eq!(after, [r#"{"done": 1, "lines": 1, "ready": true, "orderno": 2}"#]);
    assert_eq!(db.take_notes(), NO_ROWS);
}

#[test]
fn it_covers_paused_and_stale_things() {
    let db = shop();
    db.set_clock("2124-03-01 13:00+00");
    let query = "SELECT orderno, sum(qty) AS qty FROM lines WHERE current_date > '2124-03-01' GROUP BY 1";
    let stale = db.thing("expired", "KEY orderno", query);
    totals(&db, "", "WITH NO DATA");
    db.thing("above", "KEY k", "SELECT 0 AS k, sum(qty) AS qty FROM totals GROUP BY 1");
    db.set_clock("2124-03-02 13:00+00");
    db.assert_stale(&stale);
    let expected = [
        r#"above|{"k": 0, "qty": 22}|{"k": 0, "qty": 27}"#.to_owned(),
        r#"expired|{"qty": 5, "orderno": 1}|{"qty": 10, "orderno": 1}"#.to_owned(),
        format!("totals|{}|{}", total(1, 2, 5), total(1, 2, 10)),
    ];
    assert_eq!(preview(&db, &["thing", "before", "after"], RAISE), expected);
}

#[test]
fn it_follows_merge_cascades_and_deferred_triggers() {
    let db = shop();
    db.run(
        "ALTER TABLE lines ADD FOREIGN KEY (orderno) REFERENCES orders ON DELETE CASCADE;
         CREATE FUNCTION add_line() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN INSERT INTO lines (orderno, qty) VALUES (NEW.orderno, 50); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER add_line AFTER INSERT ON orders INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION add_line()",
    );
    totals(&db, "", &when_big());
    let merge = "MERGE INTO orders USING (VALUES (2), (9)) v(n) ON orderno = n
                 WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (n)";
    db.run("BEGIN");
    assert_eq!(preview(&db, OUTLINE, merge), ["totals|2|gone|NULL", "totals|9|new|big"]);

    db.run("INSERT INTO orders VALUES (8)");
    assert_eq!(db.rows("SELECT FROM lines WHERE orderno = 8"), NO_ROWS, "the trigger is still deferred");
    preview(&db, OUTLINE, RAISE);
    db.assert_notes(&[("COMMIT", &["big 8 50"])]);
}

#[test]
fn it_starts_from_the_transactions_own_writes_and_keeps_them() {
    let db = shop();
    let things = [totals(&db, "INTO kept", &when_big()), db.sales()];
    for read in ["SELECT", "TABLE kept"] {
        db.run(&format!("BEGIN; INSERT INTO lines (orderno, qty) VALUES (7, 10), (8, 1); {read}"));
        let rows = preview(&db, &["before", "after", "act"], "INSERT INTO lines (orderno, qty) VALUES (8, 9)");
        assert_eq!(rows, [format!("{}|{}|big", total(8, 1, 1), total(8, 2, 10))]);
        db.assert_exact(&things);
        db.assert_notes(&[("COMMIT", &["big 7 10"]), ("DELETE FROM lines WHERE orderno > 6", &[])]);
    }
    db.assert_current(&things);
}

#[test]
fn it_takes_bind_parameters_and_works_through_run_and_psql() {
    let db = shop();
    db.totals();
    let sql = "WHAT IF (UPDATE lines SET qty = $1 WHERE id = 1; DELETE FROM lines WHERE item = $2)";
    let statement = db.client().prepare(sql).unwrap();
    for (qty, item, expected) in [(7, "gear", &["1", "3"][..]), (2, "cog", &["3"])] {
        let rows = db.client().query(&statement, &[&qty, &item]).unwrap();
        let mut keys: Vec<String> = rows.iter().map(|row| row.get("key")).collect();
        keys.sort();
        assert_eq!(keys, expected);
    }
    assert_eq!(json(&db.row(&format!("SELECT asql.run('WHAT IF ({RAISE})')")))["after"]["qty"], 10);
    assert_eq!(db.psql("what if (DELETE FROM lines WHERE item = ');'; DELETE FROM lines);").len(), 3);
    assert_eq!(db.number("SELECT count(*) FROM lines"), 6);
}

#[test]
fn it_leaves_no_row_job_notification_lock_or_count() {
    let db = shop();
    let things = [totals(&db, "INTO kept KEEP 1 DAYS", &when_big()), db.picking()];
    db.run(
        "CREATE QUEUE q; LISTEN changes;
         CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN NOTIFY changes; PERFORM asql.push('q', '1'); RETURN NULL; END $$;
         CREATE TRIGGER tell AFTER UPDATE ON lines EXECUTE FUNCTION tell()",
    );
    let everything = "TABLE lines; TABLE kept; SHOW THING totals; SHOW CELLS picking; TABLE asql.jobs; TABLE asql.acts;
                      SELECT version, recomputes, full_recomputes FROM asql.things";
    let (before, since) = (db.rows(everything), cursor(&db, "totals"));

    db.run("BEGIN");
    assert_eq!(preview(&db, &["thing"], &format!("{RAISE}; DELETE FROM lines WHERE id = 2")), ["picking", "totals"]);
    let other = db.connect();
    // PostgreSQL keeps a sequence's lock through any rollback to a savepoint.
    let locks = format!(
        "SELECT locktype, relation::regclass, mode FROM pg_locks
         WHERE pid = {} AND locktype NOT IN ('virtualxid', 'transactionid') AND mode <> 'AccessShareLock'
           AND NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = relation)",
        db.pid
    );
    assert_eq!(other.rows(&locks), NO_ROWS);
    other.run("SELECT FROM lines FOR UPDATE NOWAIT");
    db.run("COMMIT");

    assert_eq!(db.rows(everything), before);
    assert_eq!(history(&db, "totals", "1"), NO_ROWS);
    assert!(!has_changed(&db, "totals", &since));
    assert_eq!(db.client().notifications().iter().count().unwrap(), 0);
    db.assert_alive(&things);
}

#[test]
fn it_neither_waits_for_a_commit_to_its_key_nor_sees_it_early() {
    let db = shop();
    totals(&db, "INTO kept", &when_big());
    let (gate, writer) = (Gate::new(&db), db.connect());
    writer.run("BEGIN; INSERT INTO lines (orderno, qty) VALUES (1, 100)");
    db.run("SET lock_timeout = '5s'");
    let rows = gate.during_commit(&writer, || preview(&db, &["after", "act"], RAISE));
    assert_eq!(rows, [format!("{}|big", total(1, 2, 10))]);
}

#[test]
fn it_leaks_no_memory() {
    let db = shop();
    totals(&db, "", &when_big());
    db.assert_leaks_no_memory(&format!("WHAT IF ({RAISE});").repeat(150));
}

#[test]
fn a_statement_that_fails_gives_its_own_error() {
    let db = shop();
    let thing = db.totals();
    let failure = db.fails(&format!("WHAT IF ({RAISE}; INSERT INTO orders VALUES (1))"));
    assert_eq!(failure.with_code(sqlstate::UNIQUE_VIOLATION).fields().constraint(), Some("orders_pkey"));
    db.fails(&format!("WHAT IF ({RAISE}; DELETE FROM absent)")).with_code(sqlstate::UNDEFINED_TABLE).at("absent");
    db.fails("WHAT IF (UPDATE lines SET qty = = 1)").with_code(sqlstate::SYNTAX_ERROR).at("= 1");
    db.fails(&format!("SET LOCAL transaction_read_only = on; WHAT IF ({RAISE})"))
        .with_code(sqlstate::READ_ONLY_TRANSACTION);
    assert_eq!(db.row("SELECT sum(qty) FROM lines"), "22");
    db.assert_alive(&thing);
}

#[test]
fn it_takes_only_writes_and_only_in_parentheses() {
    let db = shop();
    db.fails("WHAT IF DELETE FROM lines").with_code(sqlstate::SYNTAX_ERROR).at("DELETE").with_hint();
    for malformed in ["WHAT IF ()", "WHAT IF (DELETE FROM lines", "WHAT IF (DELETE FROM lines) again"] {
        db.fails(malformed).with_code(sqlstate::SYNTAX_ERROR).with_position();
    }
    for other in ["COMMIT", "SELECT 1", "TRUNCATE lines", "DROP TABLE lines", "CALL p()", "PAUSE THING t"] {
        db.fails(&format!("WHAT IF ({RAISE}; {other})")).as_refusal().at(other);
    }
    assert_eq!(db.row("SELECT sum(qty) FROM lines"), "22");
}
