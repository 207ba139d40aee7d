//! A `DO` runs as its profile, and whatever it does stays with it. Alice owns the objects.

use super::{SET, database, drain, postpone_failed, private_database, push, ran, release, stall};
use crate::harness::{Conn, Db, NO_ROWS, sqlstate};

/// Alice may act as the profile `orders`. Each job of her queue `q` is SQL to run.
fn with_profile() -> (Db, Conn) {
    let db = private_database(&[]);
    db.run(
        "CREATE ROLE orders; ALTER ROLE orders SET asql.things_write = 1; GRANT orders TO alice;
         GRANT CREATE ON SCHEMA public TO alice, bob;
         CREATE FUNCTION perform_sql(text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE $1; END $$",
    );
    let alice = db.connect_as("alice");
    alice.run("CREATE QUEUE q TRIES 1 DO SELECT perform_sql(JOB.payload #>> '{}') TO orders");
    (db, alice)
}

/// In one transaction, so that one worker finds them all together.
fn push_all(conn: &Conn, jobs: &[&str]) {
    conn.run("BEGIN");
    for job in jobs {
        push(conn, job);
    }
    conn.run("COMMIT");
}

fn errors(conn: &Conn) -> Vec<String> {
    conn.pick(&["last_error"], "SHOW QUEUE q DEAD")
}

#[test]
fn create_checks_the_sql() {
    let db = database();
    db.run("CREATE TABLE pairs (key int)");
    let refuse = |action: &str| db.fails(&format!("CREATE CELLS s ON t KEY k (b BIT ALL ok) ON RISE b DO {action}"));
    refuse("DELETE FROM absent TO CURRENT_USER").with_code(sqlstate::UNDEFINED_TABLE).at("absent");
    refuse("(SELECT 1; UPDATE t SET absent = 1) TO CURRENT_USER").with_code(sqlstate::UNDEFINED_COLUMN).at("absent");
    refuse("UPDATE t SET ok = KEY TO CURRENT_USER").with_code("42804");
    refuse("SELECT CELLS.absent TO CURRENT_USER").as_refusal().at("CELLS.absent");
    refuse("DELETE FROM pairs WHERE pairs.key = KEY TO CURRENT_USER").as_refusal().naming("CELLS.key").at("KEY");
    refuse("(SELECT 1; COMMIT) TO CURRENT_USER").with_code(sqlstate::NOT_SUPPORTED);
    refuse("VACUUM t TO CURRENT_USER").with_code(sqlstate::NOT_SUPPORTED);
    refuse("SELECT 1 TO absent").with_code("42704").at("absent");
    assert_eq!(db.sets(), NO_ROWS);
}

#[test]
fn a_profile_is_marked_by_a_superuser_and_open_to_the_creator() {
    let (db, alice) = with_profile();
    db.run("CREATE ROLE unmarked; GRANT unmarked TO alice; CREATE TABLE hers (n int); GRANT ALL ON hers TO alice");
    let bob = db.connect_as("bob");
    for (conn, sql, named) in [
        (&alice, "CREATE QUEUE other DO SELECT 1 TO unmarked", "asql.things_write"),
        (&alice, "CREATE CRON other '0 0 29 2 *' DO SELECT 1 TO postgres", "postgres"),
        (&alice, "CREATE QUEUE other DO DELETE FROM hers TO orders", "hers"),
        (&alice, "ALTER ROLE alice SET asql.things_write = 1", "asql.things_write"),
        (&bob, "CREATE QUEUE other DO SELECT 1 TO orders", "orders"),
    ] {
        conn.fails(sql).with_code(sqlstate::INSUFFICIENT_PRIVILEGE).naming(named);
    }
}

#[test]
fn an_action_runs_as_its_profile_or_its_owner_whoever_writes() {
    let (db, alice) = with_profile();
    alice.run(
        "CREATE CELLS s ON t KEY k (ready BIT ALL ok)
           ON RISE ready DO SELECT note(current_user::text) TO orders
           ON FALL ready DO SELECT note(current_user::text) TO CURRENT_USER",
    );
    for writer in ["postgres", "bob"].map(|role| db.connect_as(role)) {
        writer.run("INSERT INTO t VALUES (1, 1, true)");
        writer.run("DELETE FROM t");
        assert_eq!(drain(&db), ["orders", "alice"]);
    }
}

#[test]
fn the_profile_is_checked_again_at_each_run() {
    let (db, alice) = with_profile();
    for (take, give) in [
        ("REVOKE orders FROM alice", "GRANT orders TO alice"),
        ("ALTER ROLE orders RESET asql.things_write", "ALTER ROLE orders SET asql.things_write = on"),
    ] {
        db.run(take);
        push(&alice, "SELECT note('ran')");
        let id = postpone_failed(&db);
        assert_eq!(db.row("SELECT last_error LIKE '%orders%' FROM asql.jobs"), "t");
        assert_eq!(ran(&db), NO_ROWS);
        db.run(give);
        alice.run(&format!("RETRY JOB {id}"));
        assert_eq!(drain(&db), ["ran"]);
    }
}

#[test]
fn an_action_cannot_leave_its_profile() {
    let (db, alice) = with_profile();
    let changes = [
        "RESET ROLE",
        "SET ROLE postgres",
        "SET SESSION AUTHORIZATION postgres",
        "RESET SESSION AUTHORIZATION",
        "SELECT set_config('role', 'none', false)",
    ];
    for change in changes {
        push(&alice, &format!("{change}; SELECT note(current_user::text)"));
    }
    push(&alice, "SELECT note(current_user::text)");
    assert_eq!(drain(&db), ["orders"]);
    assert_eq!(errors(&db).len(), changes.len());
}

#[test]
fn what_an_action_leaves_for_the_commit_runs_as_the_profile_too() {
    let (db, alice) = with_profile();
    db.run(
        "CREATE FUNCTION note_user() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN PERFORM note(current_user::text); RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note_user()",
    );
    push(&alice, "INSERT INTO t VALUES (1)");
    assert_eq!(drain(&db), ["orders"]);

    alice.run(
        "CREATE PROCEDURE start_over() LANGUAGE plpgsql AS $$ BEGIN
           ROLLBACK; PERFORM note(current_user::text); COMMIT; INSERT INTO t VALUES (2);
         END $$;
         CREATE CRON c '0 0 29 2 *' DO CALL start_over() TO orders",
    );
    alice.run("RUN CRON c");
    assert_eq!(drain(&db), ["orders", "orders"]);
}

#[test]
fn an_action_that_fails_is_undone_and_fails_alone() {
    let (db, alice) = with_profile();
    db.run("ALTER TABLE t ADD UNIQUE (k) INITIALLY DEFERRED");
    let (at_once, at_commit) =
        ("SELECT note('b'); SELECT 1 / 0", "SELECT note('d'); INSERT INTO t VALUES (1, 1), (2, 1)");
    push_all(&alice, &["SELECT note('a')", at_once, "SELECT note('c')", at_commit, "SELECT note('e')"]);
    assert_eq!(drain(&db), ["a", "c", "e"]);
    let errors = errors(&db);
    assert_eq!(errors.len(), 2);
    for reason in ["division by zero", "duplicate key"] {
        assert!(errors.iter().any(|error| error.contains(reason)), "{errors:?}");
    }
}

#[test]
fn an_action_that_loops_ends_at_the_profiles_statement_timeout() {
    let (db, alice) = with_profile();
    db.run("ALTER ROLE orders SET statement_timeout = '1s'");
    let endless = "SET statement_timeout = 0; DO $$ BEGIN LOOP PERFORM 1; END LOOP; END $$";
    push_all(&alice, &[endless, "SELECT note('next')"]);
    assert_eq!(drain(&db), ["next"]);
    assert_eq!(db.row("SELECT state, last_error LIKE '%timeout%' FROM asql.jobs"), "dead|t");
}

#[test]
fn the_next_job_starts_clean() {
    let (db, alice) = with_profile();
    let look = "SELECT note(concat_ws(' ', current_setting('work_mem'), current_setting('search_path'),
        to_regclass('pg_temp.leftover'), (SELECT count(*) FROM pg_prepared_statements),
        (SELECT count(*) FROM pg_cursors WHERE name = 'kept'),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 7)))";
    let litter = "SELECT note('litter'); CREATE TEMP TABLE leftover (); PREPARE leftover AS SELECT 1;
        DECLARE kept CURSOR WITH HOLD FOR SELECT 1; SELECT pg_advisory_lock(7);
        SET work_mem = '77MB'; SET search_path = nowhere; SET default_transaction_read_only = on";
    push_all(&alice, &[look, litter, look]);
    let notes = drain(&db);
    assert_eq!(errors(&db), NO_ROWS);
    assert_eq!(notes, [notes[0].as_str(), "litter", notes[0].as_str()]);
}

#[test]
fn a_writer_does_not_wait_for_its_keys_running_action() {
    let db = private_database(&[]);
    db.run(&format!("CREATE {SET}"));
    stall(&db, "rise 1", || db.run("INSERT INTO t VALUES (1, 1, true)"));
    db.run("SET lock_timeout = '5s'");
    db.run("UPDATE t SET ok = false");
    db.run("UPDATE t SET ok = true");
    release(&db);
    assert_eq!(drain(&db), ["rise 1", "fall 1", "rise 1"]);
}
