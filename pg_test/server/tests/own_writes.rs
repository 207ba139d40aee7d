//! A transaction sees its own writes in a Thing exactly when it sees them in the tables.

use crate::harness::shop::LINE_WRITES;
use crate::harness::{Db, FORCE_PARALLEL, ISOLATION_LEVELS, NO_ROWS, Thing};

/// Runs `scenario` inside a transaction at each isolation level, and commits it.
fn at_each_level(scenario: impl Fn(&Db, &[Thing; 4])) {
    for level in ISOLATION_LEVELS {
        println!("{level}");
        let db = Db::shop();
        let things = db.one_of_each();
        db.begin(level);
        scenario(&db, &things);
        db.run("COMMIT");
        db.assert_current(&things);
    }
}

#[test]
fn after_each_statement_and_for_nobody_else() {
    at_each_level(|db, things| {
        let other = db.connect();
        for write in LINE_WRITES.iter().chain(&["UPDATE orders SET salesman = 'cat'"]) {
            db.run(write);
            db.assert_exact(things);
            other.assert_exact(things);
        }
    });
}

#[test]
fn across_savepoints() {
    at_each_level(|db, things| {
        for step in [
            LINE_WRITES[0],
            "SAVEPOINT a; DELETE FROM lines WHERE orderno = 1",
            "SAVEPOINT b; UPDATE lines SET qty = 0",
            "ROLLBACK TO b",
            "UPDATE orders SET salesman = 'cat'; RELEASE b",
            "ROLLBACK TO a",
        ] {
            db.run(step);
            db.assert_exact(things);
        }
    });
}

#[test]
fn on_top_of_what_others_commit() {
    at_each_level(|db, things| {
        db.run("INSERT INTO lines (orderno, qty) VALUES (1, 10), (5, 1)");
        db.connect().run(
            "INSERT INTO lines (orderno, qty) VALUES (1, 100);
             UPDATE orders SET salesman = 'cat' WHERE orderno IN (1, 5)",
        );
        db.assert_exact(things);
    });
}

#[test]
fn a_cursor_sees_only_writes_made_before_it_was_declared() {
    at_each_level(|db, things| {
        for (number, Thing { name, query, .. }) in things.iter().enumerate() {
            db.run(LINE_WRITES[0]);
            let expected = db.rows(&format!("SELECT * FROM ({query}) q ORDER BY 1"));
            db.run(&format!("DECLARE c{number} CURSOR FOR SELECT * FROM {name} ORDER BY 1"));
            db.run("INSERT INTO lines (orderno) VALUES (1), (3), (-1)");
            let first = db.rows(&format!("FETCH 1 FROM c{number}"));
            db.run("UPDATE lines SET qty = qty + 1");
            let rest = db.rows(&format!("FETCH ALL FROM c{number}"));
            assert_eq!([first, rest].concat(), expected, "{name}");
        }
    });
}

#[test]
fn held_and_scrolling_cursors() {
    let db = Db::shop();
    db.totals();
    db.run(
        "BEGIN; UPDATE lines SET qty = 6 WHERE orderno = 2;
         DECLARE c SCROLL CURSOR WITH HOLD FOR SELECT qty FROM totals ORDER BY orderno;
         DELETE FROM lines",
    );
    assert_eq!(db.rows("FETCH 2 FROM c; FETCH PRIOR FROM c"), ["5", "6", "5"]);
    db.run("COMMIT");
    assert_eq!(db.rows("FETCH ALL FROM c"), ["6", "12"]);
}

#[test]
fn a_statement_does_not_see_its_own_changes() {
    at_each_level(|db, _| {
        db.run("UPDATE lines l SET qty = (SELECT qty FROM totals t WHERE t.orderno = l.orderno)");
        assert_eq!(db.rows("SELECT qty FROM totals ORDER BY orderno"), ["10", "5", "36"]);
        let during = "WITH gone AS (DELETE FROM lines RETURNING 1)
            SELECT (SELECT count(*) FROM gone), (SELECT sum(qty) FROM totals)";
        assert_eq!(db.row(during), "6|51");
    });
}

/// Makes `differences()`, which lists where any of the Things differs from its query.
fn create_checker(db: &Db, things: &[Thing], volatility: &str) {
    let checks: Vec<String> = things
        .iter()
        .map(|thing| format!("RETURN QUERY SELECT d::text FROM ({}) d;", thing.differences("true")))
        .collect();
    db.run(&format!(
        "CREATE FUNCTION differences() RETURNS SETOF text {volatility} LANGUAGE plpgsql
         AS $$ BEGIN {} END $$",
        checks.concat()
    ));
}

fn check_from_trigger(definition: &str) {
    at_each_level(|db, things| {
        create_checker(db, things, "VOLATILE");
        db.run(&format!(
            "CREATE TABLE seen (differences text[]);
             CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               INSERT INTO seen VALUES (ARRAY(SELECT differences()));
               RETURN coalesce(NEW, OLD);
             END $$;
             CREATE {} EXECUTE FUNCTION look()",
            definition.replace("writes", "INSERT OR UPDATE OR DELETE ON lines")
        ));
        db.run(&LINE_WRITES.join(";"));
        db.run("SET CONSTRAINTS ALL IMMEDIATE");
        assert_eq!(db.rows("SELECT DISTINCT differences FROM seen"), ["{}"]);
    });
}

#[test]
fn in_a_statement_trigger() {
    check_from_trigger("TRIGGER look AFTER writes FOR EACH STATEMENT");
}

#[test]
fn in_a_deferred_trigger() {
    check_from_trigger("CONSTRAINT TRIGGER look AFTER writes INITIALLY DEFERRED FOR EACH ROW");
}

/// The table already shows all of the statement's rows when the first of these triggers fires.
#[test]
fn in_an_after_row_trigger() {
    check_from_trigger("TRIGGER \"!first\" AFTER writes FOR EACH ROW");
    check_from_trigger("TRIGGER \"~last\" AFTER writes FOR EACH ROW");
}

/// The table shows the statement's earlier rows, for which no AFTER trigger has fired yet.
#[test]
fn in_a_before_row_trigger() {
    check_from_trigger("TRIGGER look BEFORE writes FOR EACH ROW");
}

#[test]
fn in_a_function_that_the_writing_statement_calls() {
    for volatility in ["STABLE", "VOLATILE"] {
        at_each_level(|db, things| {
            create_checker(db, things, volatility);
            db.run(LINE_WRITES[0]);
            let mut found =
                db.rows("UPDATE lines SET qty = qty + 1 RETURNING ARRAY(SELECT differences() WHERE id > 0)");
            found.retain(|differences| differences != "{}");
            assert_eq!(found, NO_ROWS, "{volatility}");
        });
    }
}

#[test]
fn in_the_trigger_of_a_parent_whose_delete_has_cascaded() {
    for read in ["t", "kept"] {
        for each in ["ROW", "STATEMENT"] {
            println!("{read}, for each {each}");
            let db = Db::with(&format!(
                "CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1), (2);
                 CREATE TABLE kinds (id int, k int); INSERT INTO kinds VALUES (2, 1);
                 CREATE TABLE children (parent int REFERENCES parents ON DELETE CASCADE, kind int, v int);
                 INSERT INTO children VALUES (1, 1, 10), (1, 2, 7), (2, 2, 50), (2, 2, 50);
                 CREATE TABLE seen (total int8);
                 CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
                   AS 'BEGIN INSERT INTO seen SELECT total FROM {read}; RETURN NULL; END';
                 CREATE TRIGGER look AFTER DELETE ON parents FOR EACH {each} EXECUTE FUNCTION look()"
            ));
            let query = "SELECT k, sum(v) AS total FROM kinds JOIN children ON kind = id GROUP BY k";
            let thing = db.thing("t", "KEY k INTO kept", query);
            for earlier in ["SELECT", "INSERT INTO kinds VALUES (1, 1)"] {
                db.run(&format!("BEGIN; {earlier}; DELETE FROM parents WHERE id = 1; COMMIT"));
                assert_eq!(db.rows("DELETE FROM seen RETURNING total"), ["100"], "{earlier}");
                assert_eq!(db.rows("TABLE t; TABLE kept"), ["1|100", "1|100"], "{earlier}");
                db.assert_current(&thing);
                db.run("INSERT INTO parents VALUES (1); INSERT INTO children VALUES (1, 1, 10), (1, 2, 7)");
            }
        }
    }
}

#[test]
fn in_parallel_mode() {
    let db = Db::with("CREATE TABLE s (k int, v int); INSERT INTO s VALUES (1, 10)");
    db.thing("t", "KEY k INTO kept", "SELECT k, sum(v) AS v FROM s GROUP BY k");
    for name in ["t", "kept"] {
        db.run(&format!(
            "CREATE FUNCTION from_{name}(int) RETURNS int8 STABLE PARALLEL SAFE LANGUAGE sql
               AS 'SELECT v FROM {name} WHERE k = $1'"
        ));
        for read in [
            format!("SELECT from_{name}(1);"),
            format!("COPY (SELECT v FROM {name}) TO STDOUT;"),
            format!("CREATE TABLE copied AS SELECT v FROM {name}; TABLE copied;"),
        ] {
            // The second read may follow an early settle.
            let script = format!(
                "BEGIN; INSERT INTO s VALUES (1, 1); {FORCE_PARALLEL};
                 {read} SELECT from_{name}(1); ROLLBACK;"
            );
            assert_eq!(db.psql(&script), ["11", "11"], "{read}");
        }
    }
}

#[test]
fn in_a_cursor_declared_before_the_into_table_was_read() {
    for level in ISOLATION_LEVELS {
        let db = Db::with("CREATE TABLE s (k int, v int)");
        let thing = db.thing("t", "KEY k INTO kept", "SELECT k, sum(v) FROM s GROUP BY k");
        db.begin(level);
        db.run("INSERT INTO s VALUES (1, 10); DECLARE c CURSOR FOR TABLE t; INSERT INTO s VALUES (1, 5)");
        assert_eq!(db.rows("TABLE kept"), ["1|15"], "{level}");
        assert_eq!(db.rows("FETCH ALL FROM c"), ["1|10"], "{level}");
        db.run("COMMIT");
        db.assert_current(&thing);
    }
}
