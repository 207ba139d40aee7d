//! A slow job, or an open transaction, holds up no one else.

use super::{NOTE_PAYLOAD, database, drain, overtake, private_database, push, push_with, queue, ran, release, stall};
use crate::harness::NO_ROWS;

#[test]
fn a_key_whose_job_is_running_gets_a_new_job_at_once() {
    let db = private_database(&[]);
    queue(&db, "");
    let first = stall(&db, "first", || push_with(&db, "first", "key => 'k'"));
    db.run("SET lock_timeout = '5s'");
    let second = push_with(&db, "second", "key => 'k'");
    assert_ne!(second, first);
    assert_eq!(push_with(&db, "third", "key => 'k'"), second);
    release(&db);
    assert_eq!(drain(&db), ["first", "second"]);
}

#[test]
fn a_lane_goes_on_when_its_next_job_is_cancelled_as_the_first_ends() {
    let db = database();
    db.run("CREATE QUEUE q CONCURRENCY 5");
    let ids = ["a", "b", "c"].map(|payload| push_with(&db, payload, "lane => 'l'"));
    let lease = db.number("SELECT lease FROM asql.claim('q', 5)");
    let canceller = db.connect();
    canceller.run(&format!("BEGIN; CANCEL JOB {}", ids[1]));
    assert!(db.holds(&format!("asql.done({lease})")));
    canceller.run("COMMIT");
    db.until(&format!("EXISTS (SELECT FROM asql.claim('q') WHERE id = {})", ids[2]));
}

#[test]
fn one_roles_endless_jobs_leave_a_worker_for_others_and_can_be_dropped() {
    let db = private_database(&[]);
    let alice = db.connect_as("alice");
    for cron in ["a", "b", "c"] {
        alice.run(&format!("CREATE CRON {cron} '0 0 29 2 *' DO SELECT pg_sleep(1e6) TO CURRENT_USER; RUN CRON {cron}"));
    }
    let sleepers = "(SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep')";
    db.until(&format!("{sleepers} >= 2"));
    overtake(&db);
    alice.run("DROP CRON a; DROP CRON b");
    db.until("EXISTS (SELECT FROM asql.jobs WHERE source = 'c' AND state = 'running')");
    alice.run(&format!("CANCEL JOB {}", alice.number("SELECT id FROM asql.jobs")));
    db.until(&format!("{sleepers} = 0"));
    assert_eq!(drain(&db), NO_ROWS);
}

#[test]
fn a_queue_that_is_paused_while_another_runs_stays_paused() {
    // One worker for SQL, which finds both queues due.
    let db = private_database(&[("max_worker_processes", "6")]);
    queue(&db, "");
    db.run(&format!("CREATE QUEUE later {NOTE_PAYLOAD}"));
    stall(&db, "slow", || db.run(r#"SELECT asql.push('q', '"slow"'), asql.push('later', '"paused"')"#));
    db.run("PAUSE QUEUE later");
    release(&db);
    overtake(&db);
    assert_eq!(ran(&db), ["slow"]);
}

#[test]
fn a_payload_that_is_too_long_as_text_is_refused() {
    let db = database();
    queue(&db, "");
    db.fails("SELECT asql.push('q', jsonb_agg(1e131071)) FROM generate_series(1, 9)").with_code("54000").with_hint();
    push(&db, "short");
    assert_eq!(drain(&db), ["short"]);
}

/// The drop locks the job table, and is held up before it reaches `asql.home`. A worker reads those two the other
/// way round.
#[test]
fn a_worker_that_wakes_during_drop_extension_does_not_deadlock_with_it() {
    let db = private_database(&[]);
    queue(&db, "");
    db.run("SELECT count(asql.push('q', '1', n * interval '100 ms')) FROM generate_series(1, 600) n");
    let (obstacle, dropper) = (db.connect(), db.connect());
    obstacle.run("BEGIN; LOCK asql.act_log IN ACCESS SHARE MODE");
    let dropping = dropper.start("DROP EXTENSION asql CASCADE");
    db.until("EXISTS (SELECT FROM pg_locks WHERE relation = 'asql.act_log'::regclass AND NOT granted)");
    db.until("EXISTS (SELECT FROM pg_stat_activity WHERE backend_type LIKE 'asql SQL%' AND wait_event_type = 'Lock')");
    obstacle.run("COMMIT");
    dropping.finish();
    assert!(!db.server.log().contains("deadlock"), "{}", db.server.log());
}
