//! A dump carries every kind of object with its waiting jobs, and restoring it sets nothing off.

use super::every_kind::{EveryKind, drain, history};
use crate::harness::shop::LINE_WRITES;
use crate::harness::{Db, NO_ROWS, Server};

/// Has jobs of every kind waiting, for the order that it returns.
fn with_waiting_jobs() -> (EveryKind, i32) {
    let all = EveryKind::new();
    all.db.run("SELECT asql.hold()");
    let order = all.start_work(&all.db);
    (all, order)
}

/// Such a dump makes the schemas that it names, even the one that every database has.
fn partial_dump(db: &Db, options: &[&str]) -> String {
    db.dump(options).replace("CREATE SCHEMA public;", "")
}

fn assert_takes_over(all: &EveryKind, order: i32, restore: impl FnOnce(&Db)) {
    let copy = all.db.server.database_without_extension();
    restore(&copy);
    assert!(copy.holds("asql.is_held()"));
    let jobs = "SELECT id, source, act, state, key, payload FROM asql.jobs ORDER BY id";
    assert_eq!(copy.rows(jobs), all.db.rows(jobs));
    // A restore of only the data is itself a change.
    assert_eq!(history(&copy, order)[..1], history(&all.db, order));
    copy.run("SELECT asql.resume()");
    all.assert_work_done(&copy, order);
    all.assert_works_in(&copy);
}

#[test]
fn plain_and_without_owners() {
    let (all, order) = with_waiting_jobs();
    assert_takes_over(&all, order, |copy| _ = copy.psql(&all.db.dump(&["--no-owner"])));
}

#[test]
fn parallel() {
    let (all, order) = with_waiting_jobs();
    assert_takes_over(&all, order, |copy| copy.restore_archive_of(&all.db, &["--jobs=4"]));
}

#[test]
fn the_schema_and_then_the_data() {
    for (prelude, options) in [
        ("", &["--data-only"][..]),
        ("", &["--data-only", "--disable-triggers"]),
        ("SET session_replication_role = replica;", &["--data-only"]),
    ] {
        println!("{prelude} {options:?}");
        let (all, order) = with_waiting_jobs();
        assert_takes_over(&all, order, |copy| {
            copy.psql(&all.db.dump(&["--schema-only"]));
            copy.psql(&format!("{prelude}\n{}", all.db.dump(options)));
        });
    }
}

#[test]
fn over_itself_with_clean() {
    let (all, order) = with_waiting_jobs();
    let script = all.db.dump(&["--clean", "--if-exists"]);
    all.db.run("DELETE FROM asql.job; SELECT asql.resume()");
    all.db.psql(&script);
    assert!(all.db.holds("asql.is_held()"));
    all.db.run("SELECT asql.resume()");
    all.assert_work_done(&all.db, order);
}

#[test]
fn a_dump_of_some_schemas_works_if_it_has_asqls_too() {
    let (all, order) = with_waiting_jobs();
    let options = ["--schema=public", "--schema=asql_store", "--schema=asql", "--extension=asql"];
    assert_takes_over(&all, order, |copy| _ = copy.psql(&partial_dump(&all.db, &options)));
}

#[test]
fn what_a_partial_dump_leaves_of_a_thing_is_harmless_and_can_be_made_whole() {
    let all = EveryKind::new();
    // These would fail to restore, and say why.
    all.db.run("DROP LIVE ON watched, picking");
    for part in ["--table=lines", "--schema=public"] {
        println!("{part}");
        let copy = all.db.server.database();
        copy.psql(&partial_dump(&all.db, &[part]));
        copy.run(&LINE_WRITES.join(";"));
        assert_eq!(copy.rows("SHOW THINGS; SHOW CELLS"), NO_ROWS);
        if part == "--schema=public" {
            copy.fails("TABLE totals").as_refusal().naming("asql_store");
            copy.run("DROP FOREIGN TABLE totals, picking");
        }
        let again = [copy.totals(), copy.picking()];
        copy.assert_alive(&again);
    }
}

#[test]
fn a_thing_that_could_not_be_built_during_the_restore_is_built_later() {
    let all = EveryKind::new();
    let copy = all.db.server.database_without_extension();
    let query = "SELECT orderno, sum(100 / qty) FROM lines GROUP BY orderno";
    let thing = all.db.thing("inverse", "KEY orderno", query);
    copy.psql(&all.db.dump(&["--section=pre-data", "--section=data"]));
    copy.run("INSERT INTO lines (orderno, qty) VALUES (1, 0)");
    copy.psql(&all.db.dump(&["--section=post-data"]));
    copy.assert_stale(&thing);
    copy.run("DELETE FROM lines WHERE qty = 0");
    // Another Thing's build calls the worker, which would otherwise come back after a minute.
    copy.run("PAUSE THING totals; RESUME THING totals");
    copy.wait_for_state(&thing, "active");
    copy.assert_current(&thing);
    assert_eq!(drain(&copy), NO_ROWS);
}

#[test]
fn a_thing_whose_grants_were_not_restored_is_built_when_they_come() {
    let (original, copy) = (Db::shop(), Server::shared().database_without_extension());
    let grants = "GRANT CREATE ON SCHEMA public TO alice; GRANT SELECT, TRIGGER ON lines TO alice";
    original.run(grants);
    let alice = original.connect_as("alice");
    let hers = [alice.totals(), alice.picking()];
    copy.psql(&original.dump(&["--no-privileges"]));
    copy.assert_stale(&hers[0]);
    copy.run(grants);
    copy.assert_loads(&hers);
    copy.assert_alive(&hers);
}

#[test]
fn with_row_security_enabled() {
    let (all, order) = with_waiting_jobs();
    assert_takes_over(&all, order, |copy| _ = copy.psql(&all.db.dump(&["--enable-row-security"])));
}

#[test]
fn by_a_role_with_the_documented_grants() {
    let (all, order) = with_waiting_jobs();
    all.db.run(
        "GRANT SELECT ON ALL TABLES IN SCHEMA public, asql, asql_store TO bob;
         GRANT SELECT ON ALL SEQUENCES IN SCHEMA public, asql, asql_store TO bob",
    );
    assert_takes_over(&all, order, |copy| _ = copy.psql(&all.db.dump(&["--username=bob"])));
}

#[test]
fn a_database_that_has_the_extension_already_is_held_too() {
    let schema = "CREATE TABLE ran (n int); CREATE QUEUE q DO INSERT INTO ran VALUES (1) TO CURRENT_USER";
    let original = Db::with(schema);
    original.run("SELECT asql.hold(); SELECT asql.push('q', '1')");
    for (setup, options) in [
        ("SELECT", &["--no-owner"][..]),
        (schema, &["--data-only"]),
        (schema, &["--data-only", "--disable-triggers", "--enable-row-security"]),
        (schema, &["--data-only", "--inserts"]),
    ] {
        println!("{options:?}");
        let copy = Db::with(setup);
        copy.psql(&original.dump(options));
        assert!(copy.holds("asql.is_held()"));
        assert_eq!(copy.rows("SELECT state FROM asql.jobs; TABLE ran"), ["waiting"]);
        copy.run("SELECT asql.resume()");
        copy.until("EXISTS (TABLE ran)");
    }
}

#[test]
fn the_settings_of_a_dump_alone_hold_nothing() {
    let db = Db::with("GRANT CREATE ON SCHEMA public TO bob");
    let bob = db.connect_as("bob");
    bob.run("CREATE TABLE job (n int); CREATE QUEUE q");
    bob.run("SET check_function_bodies = off; SET row_security = off");
    bob.run("CREATE EXTENSION IF NOT EXISTS asql; INSERT INTO job VALUES (1); SELECT asql.push('q', '1')");
    assert!(!db.holds("asql.is_held()"));
}
