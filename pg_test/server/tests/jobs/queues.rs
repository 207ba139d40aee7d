//! Queues with an action, and queues that the application works.

use super::{
    NOTE_PAYLOAD, STALLED, database, drain, drain_sorted, overtake, postpone_failed, private_database, push, push_with,
    queue, ran, release, stall,
};
use crate::harness::{Conn, NO_ROWS, sqlstate};

/// The lease on the next job of `q`.
#[track_caller]
fn claim(conn: &Conn) -> i64 {
    conn.number("SELECT lease FROM asql.claim('q')")
}

/// Waiting, running and dead.
#[track_caller]
fn counts(conn: &Conn) -> String {
    conn.row("SELECT waiting, running, dead FROM asql.queues WHERE queue = 'q'")
}

/// Ends every lease and every wait for a later try.
fn make_due(conn: &Conn) {
    conn.run("UPDATE asql.job SET run_at = now() - interval '1 second'");
}

#[test]
fn a_job_exists_when_its_transaction_commits() {
    let db = database();
    queue(&db, "");
    for (payload, end) in [("undone", "ROLLBACK"), ("kept", "COMMIT")] {
        db.run("BEGIN");
        push(&db, payload);
        db.run("SAVEPOINT p");
        push(&db, "taken back");
        db.run(&format!("ROLLBACK TO p; {end}"));
    }
    assert_eq!(drain(&db), ["kept"]);
}

#[test]
fn jobs_run_once_each_and_in_order() {
    let db = database();
    queue(&db, "");
    for first in [1, 501, 1001] {
        db.run(&format!("SELECT count(asql.push('q', to_jsonb(i))) FROM generate_series({first}, {first} + 499) i"));
    }
    assert_eq!(drain(&db), db.rows("SELECT generate_series(1, 1500)"));
}

#[test]
fn a_job_with_a_low_id_that_commits_late_still_runs() {
    let db = database();
    queue(&db, "");
    let slow = db.connect();
    slow.run("BEGIN");
    assert!(push(&slow, "late") < push(&db, "early"));
    assert_eq!(drain(&db), ["early"]);
    slow.run("COMMIT");
    assert_eq!(drain(&db), ["late"]);
}

#[test]
fn a_delayed_job_runs_at_its_time_and_holds_up_no_other() {
    let db = database();
    queue(&db, "");
    let start = db.row("SELECT now()");
    push_with(&db, "later", "delay => '1 hour'");
    push_with(&db, "soon", "delay => '1 second'");
    db.until("EXISTS (TABLE ran)");
    assert_eq!(db.row(&format!("SELECT what, at - '{start}'::timestamptz >= '1 second' FROM ran")), "soon|t");
    assert_eq!(db.pick(&["state", "payload", "tries"], "SHOW QUEUE q"), [r#"waiting|"later"|0"#]);
}

#[test]
fn a_key_that_is_waiting_gives_its_job() {
    let db = database();
    queue(&db, "");
    db.run("PAUSE QUEUE q");
    let first = push_with(&db, "first", "key => 'k'");
    assert_eq!(push_with(&db, "again", "key => 'k'"), first);
    assert_ne!(push_with(&db, "other", "key => 'l'"), first);
    db.run("RESUME QUEUE q");
    assert_eq!(drain(&db), ["first", "other"]);
    push_with(&db, "anew", "key => 'k'");
    assert_eq!(drain(&db), ["anew"]);
}

#[test]
fn a_job_that_waits_for_a_later_try_holds_up_only_its_lane() {
    for (way_out, expected) in [("RETRY", &["b", "free", "a1", "a2"][..]), ("CANCEL", &["b", "free", "a2"])] {
        let db = database();
        queue(&db, "");
        db.run("INSERT INTO broken VALUES ('a1')");
        for (payload, lane) in [("a1", "'a'"), ("a2", "'a'"), ("b", "'b'"), ("free", "NULL")] {
            push_with(&db, payload, &format!("lane => {lane}"));
        }
        let id = postpone_failed(&db);
        db.until("EXISTS (SELECT FROM ran WHERE what = 'free')");
        assert_eq!(ran(&db), ["b", "free"]);
        db.run(&format!("DELETE FROM broken; {way_out} JOB {id}"));
        assert_eq!(drain(&db), expected);
    }
}

#[test]
fn a_queue_runs_one_job_at_a_time_unless_it_has_concurrency() {
    let db = private_database(&[]);
    queue(&db, "");
    stall(&db, "slow", || push(&db, "slow"));
    push(&db, "quick");
    overtake(&db);
    assert_eq!(ran(&db), NO_ROWS);
    assert_eq!(counts(&db), "1|1|0");
    release(&db);
    assert_eq!(drain(&db), ["slow", "quick"]);

    db.run("DROP QUEUE q");
    queue(&db, "CONCURRENCY 2");
    stall(&db, "slow", || push(&db, "slow"));
    push(&db, "quick");
    db.until("EXISTS (SELECT FROM ran WHERE what = 'quick')");
    release(&db);
    assert_eq!(drain(&db), ["slow", "quick"]);
}

#[test]
fn a_job_without_tries_left_is_dead_until_it_is_retried() {
    let db = database();
    queue(&db, "TRIES 1");
    db.run("INSERT INTO broken VALUES ('a'), ('b'), ('c')");
    let [a, ..] = ["a", "b", "c", "fine"].map(|payload| push(&db, payload));
    assert_eq!(drain(&db), ["fine"]);
    assert_eq!(counts(&db), "0|0|3");
    assert_eq!(db.pick(&["state", "tries"], "SHOW QUEUE q DEAD"), ["dead|1"; 3]);
    db.run(&format!("DELETE FROM broken; RETRY JOB {a}"));
    assert_eq!(drain(&db), ["a"]);
    db.run("RETRY QUEUE q");
    assert_eq!(drain_sorted(&db), ["b", "c"]);
    assert_eq!(counts(&db), "0|0|0");
}

#[test]
fn a_paused_queue_keeps_its_jobs_but_for_those_cancelled() {
    let db = database();
    queue(&db, "");
    db.run("PAUSE QUEUE q");
    let [_, b, _] = ["a", "b", "c"].map(|payload| push(&db, payload));
    overtake(&db);
    assert_eq!(counts(&db), "3|0|0");
    db.run(&format!("CANCEL JOB {b}"));
    db.run("RESUME QUEUE q");
    assert_eq!(drain(&db), ["a", "c"]);
}

#[test]
fn replacing_a_queue_keeps_its_jobs_and_dropping_it_removes_them() {
    let db = database();
    db.run("CREATE QUEUE q");
    push(&db, "kept");
    db.run(&format!("CREATE OR REPLACE QUEUE q {NOTE_PAYLOAD}"));
    assert_eq!(drain(&db), ["kept"]);
    push_with(&db, "dropped", "delay => '1 hour'");
    db.run("BEGIN; DROP QUEUE q; ROLLBACK");
    assert_eq!(counts(&db), "1|0|0");
    db.run("DROP QUEUE q");
    assert_eq!(db.rows("TABLE asql.job; TABLE asql.queues"), NO_ROWS);
}

#[test]
fn a_job_whose_worker_ends_on_its_last_try_is_dead_and_the_queue_moves_on() {
    let db = private_database(&[]);
    queue(&db, "TRIES 1");
    let id = stall(&db, "fatal", || push(&db, "fatal"));
    push(&db, "next");
    assert!(db.holds(&format!("pg_terminate_backend(pid, 60000) {STALLED}")));
    release(&db);
    assert_eq!(drain(&db), ["next"]);
    assert_eq!(db.pick(&["id"], "SHOW QUEUE q DEAD"), [id.to_string()]);
}

#[test]
fn an_application_claims_extends_and_finishes_jobs() {
    let db = database();
    db.run("CREATE QUEUE q CONCURRENCY 2");
    let [a, b, c] = ["a", "b", "c"].map(|payload| push(&db, payload));
    let take = "SELECT id, payload, tries FROM asql.claim('q', 5)";
    assert_eq!(db.rows(take), [format!(r#"{a}|"a"|1"#), format!(r#"{b}|"b"|1"#)]);
    assert_eq!(db.rows(take), NO_ROWS);
    assert_eq!(counts(&db), "1|2|0");

    let lease = db.number(&format!("UPDATE asql.job SET run_at = now() + '20 s' WHERE id = {a} RETURNING lease"));
    assert!(db.holds(&format!("asql.extend({lease})")));
    assert!(db.holds(&format!("run_at > now() + '40 s' FROM asql.jobs WHERE id = {a}")));
    db.run(&format!("BEGIN; SELECT asql.done({lease}); ROLLBACK"));
    assert!(db.holds(&format!("asql.done({lease})")));
    assert!(!db.holds(&format!("asql.done({lease})")));
    assert_eq!(db.rows(take), [format!(r#"{c}|"c"|1"#)]);
}

#[test]
fn tries_are_4_8_16_and_32_seconds_apart_and_the_fifth_is_the_last() {
    let db = database();
    db.run("CREATE QUEUE q");
    push(&db, "a");
    for seconds in [4, 8, 16, 32] {
        db.run("BEGIN");
        assert!(db.holds(&format!("asql.fail({}, 'not yet')", claim(&db))));
        let failed_at = format!("run_at - interval '{seconds} s'");
        assert!(db.holds(&format!("{failed_at} BETWEEN now() AND clock_timestamp() FROM asql.jobs")), "{seconds}");
        assert_eq!(db.rows("SELECT asql.claim('q')"), NO_ROWS);
        db.run("COMMIT");
        make_due(&db);
    }
    assert!(db.holds(&format!("asql.fail({}, 'never')", claim(&db))));
    assert_eq!(db.pick(&["tries", "last_error"], "SHOW QUEUE q DEAD"), ["5|never"]);
    assert_eq!(db.rows("SELECT asql.claim('q')"), NO_ROWS);
}

#[test]
fn a_lease_that_has_passed_to_another_changes_nothing() {
    let db = database();
    db.run("CREATE QUEUE q TRIES 2");
    push(&db, "a");
    let lost = claim(&db);
    make_due(&db);
    assert_ne!(claim(&db.connect()), lost);
    let before = db.row("TABLE asql.job");
    for call in ["done", "fail", "extend"] {
        assert!(!db.holds(&format!("asql.{call}({lost})")), "{call}");
    }
    assert_eq!(db.row("TABLE asql.job"), before);

    // The second lease was its last try.
    make_due(&db);
    let next = push(&db, "b");
    assert_eq!(db.number("SELECT id FROM asql.claim('q')"), next);
    assert_eq!(counts(&db), "0|1|1");
}

#[test]
fn pushing_takes_insert_working_takes_update_and_only_the_owner_manages() {
    let db = database();
    db.run("CREATE QUEUE q CONCURRENCY 5");
    let bob = db.connect_as("bob");
    let denied = |sql: &str| _ = bob.fails(sql).with_code(sqlstate::INSUFFICIENT_PRIVILEGE);
    denied("SELECT asql.push('q', '1')");

    db.run("GRANT INSERT ON q TO bob");
    let [_, waiting] = ["a", "b"].map(|payload| push(&bob, payload));
    let lease = claim(&db);
    ["SELECT asql.claim('q')", "SHOW QUEUE q", "TABLE asql.job"].into_iter().for_each(denied);
    ["done", "fail", "extend"].iter().for_each(|call| denied(&format!("SELECT asql.{call}({lease})")));
    assert_eq!(bob.rows("TABLE asql.jobs"), NO_ROWS);

    db.run("REVOKE INSERT ON q FROM bob; GRANT SELECT, UPDATE ON q TO bob");
    denied("SELECT asql.push('q', '1')");
    ["PAUSE QUEUE q", "RETRY QUEUE q", "DROP QUEUE q", &format!("CANCEL JOB {waiting}")].into_iter().for_each(denied);
    assert_eq!(bob.rows("SHOW QUEUE q").len(), 2);
    assert!(bob.holds(&format!("asql.done({})", claim(&bob))));
}
