//! Cron. A test moves a cron's next run instead of waiting for it.

use super::{STALLED, database, drain, private_database, release, stall};
use crate::harness::{Conn, NO_ROWS, sqlstate};

/// Makes a cron that is due only on leap days.
#[track_caller]
fn cron(conn: &Conn, name: &str, statement: &str) {
    conn.run(&format!("CREATE CRON {name} '0 0 29 2 *' DO {statement} TO CURRENT_USER"));
}

/// Leaves every cron with several times missed. Resuming is what makes a worker look.
fn miss_times(conn: &Conn) {
    conn.run("SELECT asql.hold(); UPDATE asql.cron SET next_run = '2008-02-29 00:00+00'");
    conn.run("SELECT asql.resume()");
}

#[track_caller]
fn until_rescheduled(conn: &Conn, name: &str) {
    conn.until(&format!("next_run > now() FROM asql.crons WHERE cron = '{name}'"));
}

#[test]
fn a_bad_schedule_or_zone_is_pointed_at() {
    let db = database();
    for (clauses, mistake) in [
        ("'0 24 * * *'", "24"),
        ("'0 0 * smarch *'", "smarch"),
        ("'0 0 * * * 77'", "77"),
        ("'0 0 * * *' TIME ZONE 'Mars/Olympus'", "'Mars/Olympus'"),
    ] {
        let failure = db.fails(&format!("CREATE CRON c {clauses} DO SELECT 1 TO CURRENT_USER"));
        failure.with_code(sqlstate::DATA_EXCEPTION).at(mistake).with_hint();
    }
    assert_eq!(db.rows("SHOW CRONS"), NO_ROWS);
}

#[test]
fn the_next_run_is_in_the_crons_zone_or_else_in_utc() {
    let db = database();
    db.run(
        "SET TIME ZONE 'America/Lima';
         CREATE CRON plain '30 3 * * *' DO SELECT 1 TO CURRENT_USER;
         CREATE CRON tokyo '30 3 * * *' TIME ZONE 'Asia/Tokyo' DO SELECT 1 TO CURRENT_USER",
    );
    let times = "SELECT cron, timezone('UTC', next_run)::time, next_run - now() BETWEEN '-1 minute' AND '1 day'
                 FROM asql.crons ORDER BY 1";
    assert_eq!(db.rows(times), ["plain|03:30:00|t", "tokyo|18:30:00|t"]);
}

#[test]
fn run_cron_runs_it_now_and_a_failed_run_waits_for_the_next_time() {
    let db = database();
    cron(&db, "c", "SELECT note('tick')");
    let next_run = db.pick(&["next_run"], "SHOW CRONS");
    db.run("RUN CRON c");
    assert_eq!(drain(&db), ["tick"]);
    assert_eq!(db.row("SELECT last_run IS NOT NULL, failed FROM asql.crons"), "t|0");

    db.run("INSERT INTO broken VALUES ('tick'); RUN CRON c");
    assert_eq!(drain(&db), NO_ROWS);
    assert_eq!(db.rows("TABLE asql.jobs"), NO_ROWS);
    assert_eq!(db.row("SELECT last_result LIKE '%tick is broken%', failed FROM asql.crons"), "t|1");
    assert_eq!(db.pick(&["tries"], "SHOW CRON c ACTS"), ["1", "1"]);
    assert_eq!(db.pick(&["next_run"], "SHOW CRONS"), next_run);

    db.run("DROP CRON c");
    assert_eq!(db.rows("SHOW CRONS; TABLE asql.act_log"), NO_ROWS);
}

#[test]
fn missed_times_run_once_and_not_while_paused() {
    let db = database();
    cron(&db, "active", "SELECT note('active')");
    cron(&db, "resting", "SELECT note('resting')");
    db.run("PAUSE CRON resting");
    miss_times(&db);
    until_rescheduled(&db, "active");
    assert_eq!(drain(&db), ["active"]);
    assert_eq!(db.row("SELECT state, next_run FROM asql.crons WHERE cron = 'resting'"), "paused|NULL");

    db.run("DROP CRON active; RESUME CRON resting");
    until_rescheduled(&db, "resting");
    drain(&db);
    miss_times(&db);
    until_rescheduled(&db, "resting");
    assert_eq!(drain(&db), ["resting"]);
}

#[test]
fn a_time_missed_while_the_server_was_down_runs_once() {
    let mut db = private_database(&[]);
    cron(&db, "c", "SELECT note('tick')");
    db.run("UPDATE asql.cron SET next_run = '2008-02-29 00:00+00'");
    db.server.restart();
    db.reconnect();
    until_rescheduled(&db, "c");
    assert_eq!(drain(&db), ["tick"]);
}

#[test]
fn a_run_that_outlasts_its_interval_causes_no_pile_up() {
    let db = private_database(&[]);
    cron(&db, "c", "SELECT note('tick')");
    stall(&db, "tick", || miss_times(&db));
    for _ in 0..4 {
        miss_times(&db);
        until_rescheduled(&db, "c");
    }
    assert_eq!(db.number(&format!("SELECT count(*) {STALLED}")), 1);
    release(&db);
    let runs = drain(&db).len();
    assert!((1..=2).contains(&runs), "it ran {runs} times");
}

#[test]
fn a_lone_statement_may_need_transactions_of_its_own() {
    let db = database();
    db.run(
        "INSERT INTO t SELECT generate_series(1, 100);
         CREATE PROCEDURE steps() LANGUAGE plpgsql AS $$ BEGIN
           PERFORM note('committed'); COMMIT; PERFORM note('undone'); ROLLBACK; PERFORM note('last');
         END $$",
    );
    for (name, statement) in
        [("a", "VACUUM t"), ("b", "CALL steps()"), ("c", "CREATE INDEX CONCURRENTLY by_k ON t (k)")]
    {
        cron(&db, name, statement);
        db.run(&format!("RUN CRON {name}"));
        db.until(&format!("last_run IS NOT NULL FROM asql.crons WHERE cron = '{name}'"));
        assert_eq!(db.rows("SELECT last_error FROM asql.crons WHERE failed > 0"), NO_ROWS);
        assert!(db.holds("reltuples = 100 FROM pg_class WHERE oid = 't'::regclass"));
    }
    assert_eq!(drain(&db), ["committed", "last"]);
    assert!(db.holds("indisvalid FROM pg_index WHERE indexrelid = 'by_k'::regclass"));
    db.fails("CREATE CRON d '0 0 29 2 *' DO (SELECT 1; VACUUM t) TO CURRENT_USER").with_code(sqlstate::NOT_SUPPORTED);
}

#[test]
fn only_its_owner_sees_and_manages_a_cron() {
    let db = database();
    let (alice, bob) = (db.connect_as("alice"), db.connect_as("bob"));
    cron(&alice, "c", "SELECT note('hers')");
    let replace = "CREATE OR REPLACE CRON c '* * * * *' DO SELECT 1 TO CURRENT_USER";
    for sql in ["RUN CRON c", "PAUSE CRON c", "DROP CRON c", replace] {
        bob.assert_denied(sql);
    }
    assert_eq!(bob.rows("SHOW CRONS"), NO_ROWS);
    assert_eq!(alice.pick(&["cron", "schedule"], "SHOW CRONS"), ["c|0 0 29 2 *"]);
}
