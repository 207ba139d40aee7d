//! What migrations and test frameworks do to a whole database.

use super::every_kind::{EveryKind, big_line, drain, history};
use crate::harness::{Conn, NO_ROWS, sqlstate};

/// asql's own too: such tools know no better.
fn every_table(conn: &Conn) -> Vec<String> {
    conn.rows(
        "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
         WHERE schemaname NOT IN ('pg_catalog', 'information_schema')",
    )
}

#[test]
fn a_cleaner_truncates_every_table() {
    let all = EveryKind::new();
    all.assert_works();
    all.db.run(&format!("TRUNCATE {} RESTART IDENTITY CASCADE", every_table(&all.db).join(", ")));
    assert_eq!(all.db.rows("TABLE kept"), NO_ROWS);
    assert!(!all.db.holds("asql.is_held()"));
    all.assert_works();
}

#[test]
fn fixtures_load_with_every_trigger_disabled() {
    let all = EveryKind::new();
    let switch = |word| {
        every_table(&all.db).iter().for_each(|table| all.db.run(&format!("ALTER TABLE {table} {word} TRIGGER ALL")))
    };
    let triggers = "SELECT tgrelid::regclass, tgname, tgenabled FROM pg_trigger ORDER BY 1, 2";
    let before = all.db.rows(triggers);
    switch("DISABLE");
    all.db.run(&big_line(50));
    switch("ENABLE");
    assert_eq!(all.db.rows(triggers), before);
    assert_eq!(drain(&all.db), ["big 50", "rise 50"]);
    all.assert_works();
}

#[test]
fn fixtures_load_as_a_replica() {
    let all = EveryKind::new();
    all.db.run("SET session_replication_role = replica");
    all.db.run(&big_line(50));
    all.db.run(
        "SELECT asql.push('chores', '50'); CREATE SECRET other AS 'x'; SELECT asql.hold(), asql.resume();
         CREATE CRON other '0 0 29 2 *' DO SELECT 1 TO CURRENT_USER; RUN CRON leap_day; CREATE LIVE ON orders",
    );
    assert_eq!(drain(&all.db), ["big 50", "chore 50", "rise 50", "tick"]);
    all.db.run("DROP SECRET other; DROP CRON other; SELECT asql.changes('orders'); RESET session_replication_role");
    all.assert_works();
}

#[test]
fn everything_is_renamed_under_a_backend_that_was_already_connected() {
    let all = EveryKind::new();
    all.assert_works();
    let migrator = all.db.connect();
    let rename = |from: &str, to: &str| {
        let foreign = ["watched", "picking", "chores", "hooks"].map(|name| ("FOREIGN TABLE", name));
        for (kind, name) in [("TABLE", "lines"), ("TABLE", "kept")].into_iter().chain(foreign) {
            migrator.run(&format!("ALTER {kind} {name}{from} RENAME TO {name}{to}"));
        }
        migrator.run(&format!("ALTER TABLE lines{to} RENAME qty{from} TO qty{to}"));
    };
    rename("", "_2");
    migrator.run(
        "CREATE SCHEMA moved AUTHORIZATION keeper; ALTER TABLE lines_2 ADD note text, DROP price;
         ALTER TABLE lines_2 SET SCHEMA moved; ALTER FOREIGN TABLE chores_2 SET SCHEMA moved;
         ALTER SCHEMA moved RENAME TO elsewhere",
    );
    all.db.run("INSERT INTO elsewhere.lines_2 (orderno, qty_2, picked) VALUES (50, 100, 100)");
    all.db.run("SELECT asql.push('elsewhere.chores_2', '50')");
    assert_eq!(drain(&all.db), ["big 50", "chore 50", "rise 50"]);
    assert_eq!(all.db.row("SELECT qty FROM kept_2 WHERE orderno = 50"), "100");
    migrator.run(
        "ALTER TABLE elsewhere.lines_2 SET SCHEMA public; ALTER FOREIGN TABLE elsewhere.chores_2 SET SCHEMA public",
    );
    rename("_2", "");
    all.assert_works();
}

#[test]
fn rewrites_and_reindexing_set_nothing_off() {
    let all = EveryKind::new();
    all.db.run(&big_line(50));
    assert_eq!(drain(&all.db), ["big 50", "rise 50"]);
    for table in every_table(&all.db) {
        all.db.run(&format!("VACUUM FULL {table}"));
        all.db.run(&format!("REINDEX TABLE CONCURRENTLY {table}"));
    }
    all.db.run("ALTER TABLE lines ALTER price TYPE float8; CLUSTER lines USING lines_pkey");
    all.assert_works();
}

#[test]
fn everything_follows_reassign_owned_and_goes_with_drop_owned() {
    let all = EveryKind::new();
    all.db.run("REASSIGN OWNED BY keeper TO heir");
    all.assert_works_in(&all.db.connect_as("heir"));
    let keeper = all.db.connect_as("keeper");
    for view in ["things", "cells", "queues", "crons", "secrets", "mailers", "acts", "lives", "rules", "migrations"] {
        assert_eq!(keeper.rows(&format!("TABLE asql.{view}")), NO_ROWS, "{view}");
    }
    all.db.run("SELECT asql.push('by_hand', '1'); DROP OWNED BY keeper, heir");
    let empty = all.db.server.database();
    assert_eq!(all.db.footprint(), empty.footprint());
    for table in every_table(&all.db).iter().filter(|table| *table != "asql.live_log") {
        let count = format!("SELECT count(*) FROM {table}");
        assert_eq!(all.db.row(&count), empty.row(&count), "{table}");
    }
}

#[test]
fn a_source_goes_only_with_cascade_and_takes_its_jobs_along() {
    let all = EveryKind::new();
    all.db.run(&format!("SELECT asql.hold(); {}", big_line(50)));
    all.db.fails("DROP TABLE lines").with_code(sqlstate::DEPENDENT_OBJECTS).naming("watched").naming("picking");
    all.db.run("DROP TABLE lines CASCADE");
    assert_eq!(all.db.rows("SELECT id FROM asql.job; TABLE asql.lives; SHOW THINGS; SHOW CELLS"), NO_ROWS);
    all.db.run("SELECT asql.resume(), asql.push('chores', '1')");
    assert_eq!(drain(&all.db), ["chore 1"]);
}

#[test]
fn a_transaction_that_rolls_back_leaves_no_work() {
    let all = EveryKind::new();
    for (start, end) in [("BEGIN", "ROLLBACK"), ("BEGIN; SAVEPOINT s", "ROLLBACK TO s; COMMIT")] {
        all.db.run(start);
        let order = all.start_work(&all.db);
        all.db.run("TABLE kept");
        all.db.run(end);
        assert_eq!(history(&all.db, order), NO_ROWS);
    }
    all.assert_works();
    assert_eq!(all.receiver.requests().len(), 1);
}
