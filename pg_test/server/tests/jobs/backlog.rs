//! A long queue slows nothing that does not ask for all of it.

use super::{database, drain, private_database, push, queue};
use crate::harness::{Conn, Db, NO_ROWS, wait_until};

const MANY: i64 = 20_000;

/// How many pages of the job table and its indexes `sql` visits.
fn pages(conn: &Conn, sql: &str) -> i64 {
    let count = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid))::bigint FROM pg_class
                 WHERE relnamespace = 'asql'::regnamespace AND relname LIKE 'job%'";
    conn.run("BEGIN");
    let before = conn.number(count);
    conn.run(sql);
    let visited = conn.number(count) - before;
    conn.run("COMMIT");
    visited
}

fn with_backlog(options: &str) -> Db {
    let db = database();
    db.run(&format!("CREATE QUEUE q CONCURRENCY 9; SELECT count(asql.push('q', to_jsonb(n), {options})) FROM generate_series(1, {MANY}) n"));
    db.run("ANALYZE asql.job");
    db
}

#[test]
fn other_objects_and_single_jobs_are_shown_without_reading_it() {
    let db = with_backlog("delay => '1 day'");
    db.run("CREATE THING x KEY k AS SELECT k, count(*) FROM t GROUP BY k; CREATE CELLS s ON t KEY k (n COUNT); CREATE QUEUE other");
    let id = db.number("SELECT id FROM q WHERE payload = '77'");
    assert_eq!(db.row(&format!("SELECT payload FROM q WHERE id = {id}")), "77");
    assert_eq!(db.rows(&format!("SELECT payload FROM other WHERE id = {id}")), NO_ROWS);
    for sql in [
        "SHOW THINGS",
        "SHOW CELLS",
        "SHOW CRONS",
        "SELECT * FROM q LIMIT 3",
        &format!("SELECT * FROM q WHERE id = {id}"),
        "SELECT * FROM asql.claim('q')",
    ] {
        assert!(pages(&db, sql) < 40, "{sql}");
    }
    assert!(pages(&db, "SHOW QUEUES") > 200);
    assert_eq!(db.rows("SELECT queue, waiting FROM asql.queues ORDER BY 1"), ["other|0".into(), format!("q|{MANY}")]);
}

#[test]
fn a_claim_passes_a_long_lane_once() {
    let db = with_backlog("lane => 'l'");
    push(&db, "last");
    assert_eq!(db.row("SELECT payload FROM asql.claim('q')"), "1");
    assert!(pages(&db, "SELECT * FROM asql.claim('q')") < 60 * MANY);
    assert_eq!(db.rows("SELECT payload FROM q WHERE state = 'running' ORDER BY id"), ["1", "\"last\""]);
}

#[test]
fn long_lanes_keep_their_order_with_one_worker_or_several() {
    for options in ["", "CONCURRENCY 3"] {
        let db = private_database(&[]);
        queue(&db, options);
        db.run("SELECT count(asql.push('q', to_jsonb(n), lane => (n % 3)::text)) FROM generate_series(1, 900) n");
        let mut ran: Vec<i64> = drain(&db).iter().map(|note| note.parse().unwrap()).collect();
        let mut pushed: Vec<i64> = (1..=900).collect();
        [&mut ran, &mut pushed].into_iter().for_each(|jobs| jobs.sort_by_key(|n| n % 3));
        assert_eq!(ran, pushed);
    }
}

#[test]
fn a_slow_job_with_a_long_lane_behind_it_holds_up_no_other_lane() {
    let db = private_database(&[]);
    db.run("CREATE TABLE done (n bigint); SELECT pg_advisory_lock(1)");
    db.run(
        "CREATE QUEUE q CONCURRENCY 2
         DO INSERT INTO done SELECT JOB.payload::bigint FROM pg_advisory_xact_lock(JOB.payload::bigint) TO CURRENT_USER",
    );
    db.run("SELECT asql.push('q', '1', lane => 'slow')");
    wait_until("it is stuck", || db.holds("EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)"));
    db.run("SELECT count(asql.push('q', '2', lane => 'slow')) FROM generate_series(1, 600)");
    db.run("SELECT asql.push('q', '3', lane => 'other')");
    wait_until("the other lane's job has run", || db.rows("TABLE done") == ["3"]);
}
