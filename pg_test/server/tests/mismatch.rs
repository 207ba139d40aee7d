//! A library that is not the version of the database's extension. `wide::shipping` has a real earlier library.

use crate::harness::{Db, Failure, NO_ROWS};

const NOT_IN_PREREQUISITE_STATE: &str = "55000";

/// As a restart with a new library would leave it.
fn of_version(version: &str) -> Db {
    let mut db = Db::with(
        "CREATE TABLE t (k int, v int); INSERT INTO t VALUES (1, 10); CREATE TABLE unwatched (k int);
         CREATE QUEUE q; SELECT asql.push('q', '1')",
    );
    db.thing("totals", "KEY k INTO shown", "SELECT k, sum(v) FROM t GROUP BY 1");
    db.run(&format!("UPDATE pg_extension SET extversion = '{version}' WHERE extname = 'asql'"));
    db.reconnect();
    db
}

#[track_caller]
fn assert_explained(failure: Failure, hint: &str) {
    failure.with_code(NOT_IN_PREREQUISITE_STATE).naming("the server has loaded asql").naming("this database has asql");
    assert!(failure.fields().hint().unwrap().contains(hint), "{:?}", failure.fields());
}

#[test]
fn whatever_needs_the_library_says_so_and_changes_nothing() {
    let db = of_version("0.0.0");
    for statement in [
        "TABLE totals",
        "SHOW THINGS",
        "CREATE THING other KEY k AS SELECT k, count(*) FROM t GROUP BY 1",
        "SELECT asql.push('q', '2')",
        "INSERT INTO t VALUES (1, 1)",
        "DELETE FROM t",
        "TRUNCATE t",
        "DELETE FROM shown",
        "TRUNCATE shown",
        "ALTER TABLE t DISABLE TRIGGER ALL",
    ] {
        assert_explained(db.fails(statement), "ALTER EXTENSION asql UPDATE");
    }
    assert_eq!(db.rows("TABLE t; TABLE shown"), db.rows("VALUES (1, 10), (1, 10)"));
}

#[test]
fn a_library_that_is_too_old_asks_for_a_restart() {
    assert_explained(of_version("999.0.0").fails("TABLE totals"), "restart the server");
}

#[test]
fn other_tables_dumps_and_dropping_the_extension_still_work() {
    let db = of_version("0.0.0");
    db.run("INSERT INTO unwatched VALUES (1); ALTER TABLE unwatched ADD v int; CREATE TABLE another ()");
    db.run("ANALYZE; REINDEX TABLE shown");
    let dump = db.dump(&[]);
    assert!(dump.contains("CREATE FOREIGN TABLE public.totals") && dump.contains("COPY asql.job "), "{dump}");

    db.run("DROP EXTENSION asql CASCADE");
    db.run("INSERT INTO t VALUES (2, 20)");
    assert_eq!(db.rows("SELECT tgname FROM pg_trigger WHERE tgrelid = 't'::regclass"), NO_ROWS);
}
