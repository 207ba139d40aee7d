//! Every way in which a row can change, or seem to and then not.

use std::io::Write;

use crate::harness::shop::TOTALS;
use crate::harness::{Db, Server, sqlstate, wait_until};

/// Creates the trigger that `definition` describes, with `body` as its function.
fn trigger(db: &Db, definition: &str, body: &str) {
    db.run(&format!(
        "CREATE OR REPLACE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$;
         CREATE {definition} EXECUTE FUNCTION fire()"
    ));
}

#[test]
fn upserts_merges_and_writable_ctes() {
    let db = Db::shop();
    db.run("CREATE VIEW nuts AS SELECT * FROM lines WHERE item = 'nut'");
    let writes = [
        "INSERT INTO lines (id, orderno, qty) VALUES (1, 2, 8), (50, 4, 1)
         ON CONFLICT (id) DO UPDATE SET orderno = excluded.orderno, qty = lines.qty + excluded.qty",
        "INSERT INTO lines (id, orderno) VALUES (2, 5), (51, 5) ON CONFLICT DO NOTHING",
        "MERGE INTO lines l USING (VALUES (2, 0), (3, 9), (52, 4)) s (id, qty) ON l.id = s.id
         WHEN MATCHED AND s.qty = 0 THEN DELETE
         WHEN MATCHED THEN UPDATE SET qty = s.qty
         WHEN NOT MATCHED THEN INSERT (id, orderno, qty) VALUES (s.id, 1, s.qty)",
        "WITH moved AS (DELETE FROM lines WHERE orderno = 3 RETURNING item, qty),
              made AS (INSERT INTO orders VALUES (6, 1, 'cat') RETURNING orderno)
         INSERT INTO lines (orderno, item, qty) SELECT * FROM made, moved",
        "UPDATE nuts SET qty = 40",
    ];
    db.assert_follows(&db.one_of_each(), &writes);
}

#[test]
fn copy() {
    let db = Db::shop();
    let things = db.one_of_each();
    db.assert_incremental(&things[..3].to_vec(), || {
        let mut client = db.client();
        let mut copy = client.copy_in("COPY lines (orderno, qty) FROM STDIN").unwrap();
        // More rows than COPY inserts in one batch.
        for row in 0..2500 {
            writeln!(copy, "{}\t{row}", row % 7).unwrap();
        }
        copy.finish().unwrap();
    });
    db.assert_current(&things);
}

#[test]
fn cascading_foreign_keys() {
    let db = Db::shop();
    db.run(
        "ALTER TABLE lines ADD FOREIGN KEY (orderno) REFERENCES orders ON UPDATE CASCADE ON DELETE CASCADE;
         ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customers ON DELETE SET NULL",
    );
    let writes = [
        "UPDATE orders SET orderno = 10, salesman = 'cat' WHERE orderno = 1",
        "DELETE FROM orders WHERE orderno = 3",
        "DELETE FROM customers",
        "TRUNCATE customers CASCADE",
    ];
    db.assert_follows(&db.one_of_each(), &writes);
}

#[test]
fn a_before_trigger_changes_or_skips_rows() {
    let db = Db::shop();
    trigger(
        &db,
        "TRIGGER zz BEFORE INSERT OR UPDATE ON lines FOR EACH ROW",
        "IF NEW.item = 'pin' THEN RETURN NULL; END IF; NEW.qty := NEW.qty * 10; RETURN NEW;",
    );
    db.assert_alive(&db.one_of_each());
}

#[test]
fn an_after_trigger_changes_the_same_row_again() {
    // Triggers fire in the order of their names, so one of these comes before any other.
    for name in ["\"!first\"", "\"~last\""] {
        let db = Db::shop();
        trigger(
            &db,
            &format!("TRIGGER {name} AFTER INSERT ON lines FOR EACH ROW"),
            "UPDATE lines SET qty = qty + 100, orderno = 5 WHERE id = NEW.id;
             DELETE FROM lines WHERE id = NEW.id AND item = 'pin';
             RETURN NULL;",
        );
        let extremes = "SELECT orderno, min(qty), max(qty) FROM lines GROUP BY 1";
        let extremes = db.thing("extremes", "KEY orderno", extremes);
        db.assert_alive(&[&db.one_of_each()[..], &[extremes]].concat());
    }
}

#[test]
fn a_deferred_trigger_writes_a_source() {
    let db = Db::shop();
    trigger(
        &db,
        "CONSTRAINT TRIGGER gift AFTER INSERT ON orders INITIALLY DEFERRED FOR EACH ROW",
        "INSERT INTO lines (orderno, item) VALUES (NEW.orderno, 'gift'); RETURN NULL;",
    );
    db.assert_follows(&db.one_of_each(), &["INSERT INTO orders VALUES (6, 1, 'cat')"]);
    assert_eq!(db.row("SELECT qty FROM sales WHERE salesman = 'cat'"), "1");
}

#[test]
fn a_held_cursor_writes_a_source_while_the_transaction_commits() {
    let db = Db::shop();
    db.run(
        "CREATE FUNCTION add_line() RETURNS int LANGUAGE sql
         AS 'INSERT INTO lines (orderno) VALUES (2) RETURNING id'",
    );
    db.assert_follows(&db.one_of_each(), &["DECLARE c CURSOR WITH HOLD FOR SELECT add_line()"]);
    assert_eq!(db.row("SELECT line_count FROM totals WHERE orderno = 2"), "2");
}

#[test]
fn generated_columns_and_defaults_added_later() {
    let db = Db::shop();
    db.run(
        "ALTER TABLE lines ADD worth numeric GENERATED ALWAYS AS (qty * price) STORED;
         ALTER TABLE lines DROP picked, ADD weight int DEFAULT 7",
    );
    let query = "SELECT orderno, sum(worth) AS worth, sum(weight) AS weight FROM lines GROUP BY 1";
    let writes = ["UPDATE lines SET qty = 9 WHERE id = 1", "DELETE FROM lines WHERE id = 2"];
    db.assert_follows(&db.thing("t", "KEY orderno", query), &writes);
}

#[test]
fn savepoints() {
    let db = Db::shop();
    let writes = [
        "SAVEPOINT a; DELETE FROM lines; ROLLBACK TO a",
        "UPDATE lines SET qty = 1; SAVEPOINT a; UPDATE lines SET qty = 2; ROLLBACK TO a;
         UPDATE lines SET qty = qty + 5 WHERE id = 1; ROLLBACK TO a; DELETE FROM lines WHERE id = 2",
        "SAVEPOINT a; UPDATE orders SET salesman = 'cat'; SAVEPOINT b; DELETE FROM lines WHERE id = 3;
         RELEASE b; SAVEPOINT c; DELETE FROM orders; ROLLBACK TO c; RELEASE a",
        "SAVEPOINT a; SAVEPOINT b; DELETE FROM lines; RELEASE b; ROLLBACK TO a;
         INSERT INTO lines (orderno) VALUES (5); SAVEPOINT left_open; UPDATE lines SET qty = 3",
    ];
    db.assert_follows(&db.one_of_each(), &writes);
}

#[test]
fn exception_blocks() {
    let db = Db::shop();
    let write = "DO $$ BEGIN
        FOR i IN 1..200 LOOP
          BEGIN
            INSERT INTO lines (orderno, qty) VALUES (i % 5, i);
            IF i % 3 = 0 THEN INSERT INTO lines (id, orderno) VALUES (1000 + i, 1), (1, 1); END IF;
          EXCEPTION WHEN unique_violation THEN
            UPDATE lines SET qty = qty + 1 WHERE id = 1;
          END;
        END LOOP;
      END $$";
    db.assert_follows(&db.one_of_each(), &[write]);
}

#[test]
fn a_procedure_commits_and_rolls_back() {
    let db = Db::shop();
    let things = db.one_of_each();
    db.run(
        "CREATE PROCEDURE churn() LANGUAGE plpgsql AS $$ DECLARE o record; BEGIN
           FOR o IN SELECT orderno FROM totals ORDER BY 1 LOOP
             INSERT INTO lines (orderno, qty) VALUES (o.orderno, 100);
             IF o.orderno = 2 THEN ROLLBACK; ELSE COMMIT; END IF;
           END LOOP;
         END $$",
    );
    db.run("CALL churn()");
    assert_eq!(db.rows("SELECT qty FROM totals ORDER BY orderno"), ["105", "5", "112"]);
    db.run("BEGIN; DELETE FROM lines WHERE id = 1; COMMIT AND CHAIN; DELETE FROM lines; ROLLBACK");
    db.assert_current(&things);
}

#[test]
fn a_commit_that_fails_before_settling_leaves_nothing_for_the_next() {
    let db = Db::shop();
    db.run("CREATE TABLE once (n int UNIQUE INITIALLY DEFERRED)");
    let things = db.one_of_each();
    db.run("BEGIN; UPDATE lines SET qty = 100; INSERT INTO once VALUES (1), (1)");
    db.fails("COMMIT").with_code(sqlstate::UNIQUE_VIOLATION);
    db.assert_alive(&things);
}

#[test]
fn a_commit_that_fails_after_settling_leaves_nothing_for_the_next() {
    let db = Db::shop();
    let things = db.one_of_each();
    // PostgreSQL refuses this mix of temporary tables only after the extensions' last word.
    db.run(
        "BEGIN; UPDATE lines SET qty = 100;
         CREATE TEMP TABLE parent (id int PRIMARY KEY) ON COMMIT DELETE ROWS;
         CREATE TEMP TABLE child (id int REFERENCES parent)",
    );
    db.fails("COMMIT").naming("ON COMMIT");
    db.assert_alive(&things);

    let query = "SELECT orderno, 1 / (sum(qty) - 1000) AS v FROM lines GROUP BY 1";
    db.thing("settles_last", "KEY orderno", query);
    db.fails("INSERT INTO lines (orderno, qty) VALUES (5, 1000)").with_code(sqlstate::DIVISION_BY_ZERO);
    db.assert_alive(&things);
}

#[test]
fn finished_transactions_leave_nothing_in_memory() {
    let db = Db::shop();
    let things = db.one_of_each();
    let churn = "DO $$ BEGIN FOR i IN 1..150 LOOP
        UPDATE lines SET qty = qty + 1;
        BEGIN DELETE FROM lines; RAISE 'undone'; EXCEPTION WHEN raise_exception THEN END;
        PERFORM FROM totals, sales;
        IF i % 2 = 0 THEN COMMIT; ELSE ROLLBACK; END IF;
      END LOOP; END $$";
    db.assert_leaks_no_memory(churn);
    db.assert_current(&things);
}

#[test]
fn writes_made_as_a_replica() {
    let db = Db::shop();
    let things = db.one_of_each();
    db.run("SET session_replication_role = replica");
    db.assert_alive(&things);
}

#[test]
fn a_publication_of_all_tables_does_not_stop_writes() {
    let db = Db::shop();
    db.run("CREATE PUBLICATION everything FOR ALL TABLES");
    db.thing("kept", "KEY orderno INTO kept_table", TOTALS);
    db.assert_alive(&db.one_of_each());
}

#[test]
fn a_thing_and_its_hidden_tables_cannot_be_written() {
    let db = Db::shop();
    let totals = db.totals();
    for table in [db.hidden_relations("r"), vec!["totals".to_owned()]].concat() {
        db.fails(&format!("DELETE FROM {table}")).naming("totals");
        db.fails(&format!("INSERT INTO {table} SELECT * FROM {table}")).naming("totals");
    }
    db.assert_alive(&totals);
}

#[test]
fn a_writer_terminated_during_capture_releases_its_locks() {
    // A failure in the abort could take the whole server down.
    let db = Server::private(&[]).database();
    db.run("CREATE TABLE s (k int, n int)");
    // Built-in functions are evaluated as each row is captured, and this one is slow.
    let thing = db.thing("t", "KEY k", "SELECT k, count(*) FILTER (WHERE factorial(n) > 0) FROM s GROUP BY k");
    let victim = db.connect();
    let pid = victim.pid;
    victim.run("BEGIN; INSERT INTO s VALUES (1, 1)");
    let insert = victim.start("INSERT INTO s SELECT 1, 30000 FROM generate_series(1, 1000)");
    let capturing = format!(
        "state = 'active' AND clock_timestamp() > query_start + '300 ms' FROM pg_stat_activity WHERE pid = {pid}"
    );
    wait_until("the rows are being captured", || db.holds(&capturing));
    assert!(db.holds(&format!("pg_terminate_backend({pid}, 60000)")));
    assert!(insert.outcome().unwrap_err().is_disconnection());
    assert_eq!(db.number(&format!("SELECT count(*) FROM pg_locks WHERE pid = {pid}")), 0);
    db.run("BEGIN; LOCK s NOWAIT; INSERT INTO s VALUES (2, 3); COMMIT");
    assert_eq!(db.rows("TABLE t"), ["2|1"]);
    db.assert_current(&thing);
}

#[test]
fn a_transaction_commits_after_a_sql_function_failed_in_a_savepoint() {
    for body in [
        "SELECT 100 / y FROM generate_series(x, x) y",
        "SELECT 100 / x FROM generate_series(1, 1)",
        "SELECT max(100 / (x * y)) FROM (SELECT y FROM generate_series(1, 200000) y ORDER BY y DESC) z",
    ] {
        for reads_again in [false, true] {
            let db = Db::with(&format!(
                "CREATE TABLE s (k int, v int); CREATE FUNCTION f(x int) RETURNS int IMMUTABLE LANGUAGE sql AS '{body}'"
            ));
            let thing = db.thing("t", "KEY k", "SELECT k, sum(f(v)) FROM s GROUP BY k");
            db.run("BEGIN; INSERT INTO s VALUES (1, 10); TABLE t; SAVEPOINT a; INSERT INTO s VALUES (1, 0)");
            db.fails("TABLE t").with_code(sqlstate::DIVISION_BY_ZERO);
            db.run("ROLLBACK TO a");
            if reads_again {
                assert_eq!(db.rows("TABLE t"), ["1|10"]);
            }
            db.run("COMMIT");
            assert_eq!(db.rows("TABLE t"), ["1|10"]);
            db.assert_current(&thing);
        }
    }
}

#[test]
fn a_table_in_an_unused_with_item_is_writable_and_not_counted() {
    for (select, expected) in [("k, sum(v)", "1|10"), ("1 AS k, count(*)", "1|1")] {
        let db = Db::with("CREATE TABLE s (k int, v int); CREATE TABLE other (x int); INSERT INTO s VALUES (1, 10)");
        let thing = db.thing("t", "KEY k", &format!("WITH unused AS (TABLE other) SELECT {select} FROM s GROUP BY 1"));
        db.assert_follows(&thing, &["INSERT INTO other VALUES (1), (2)", "DELETE FROM other WHERE x = 1"]);
        assert_eq!(db.rows("TABLE t"), [expected]);
        db.assert_follows(&thing, &["INSERT INTO other VALUES (3); INSERT INTO s VALUES (1, 5)"]);
    }
}

#[test]
fn a_refresh_inside_a_writing_statement_counts_its_rows_once() {
    let db = Db::with("CREATE TABLE s (k int, v int)");
    let thing = db.thing("t", "KEY k", "SELECT k, sum(v) FROM s GROUP BY k");
    db.run("WITH added AS (INSERT INTO s VALUES (1, 10) RETURNING 1) SELECT asql.run('REFRESH THING t') FROM added");
    assert_eq!(db.rows("TABLE t"), ["1|10"]);
    db.assert_current(&thing);
}
