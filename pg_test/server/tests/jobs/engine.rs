//! Holding jobs, copies of a database, and the workers' life on a server.

use super::{
    SET, database, database_on, drain, drain_sorted, overtake, private_database, push, push_with, queue, ran, stall,
};
use crate::harness::{Conn, Db, NO_ROWS, Server, private_kibibytes, sqlstate, wait_until};

/// Ends the test's own connection to `db`.
fn disconnect(admin: &Conn, db: &Db) {
    assert!(admin.holds(&format!("pg_terminate_backend({}, 60000)", db.pid)));
}

#[test]
fn a_held_database_keeps_its_jobs_and_its_sets_current() {
    let (db, other) = (database(), database());
    queue(&db, "");
    db.run(&format!("CREATE {SET}"));
    assert!(!db.holds("asql.is_held()"));
    db.run("SELECT asql.hold()");
    push(&db, "pushed");
    db.run("INSERT INTO t VALUES (1, 1, true)");
    overtake(&other);
    assert_eq!(db.row("SELECT asql.is_held(), count(*) FROM asql.jobs WHERE state = 'waiting'"), "t|2");
    assert_eq!(db.rows("TABLE s"), ["1|1|t"]);
    for sql in ["SELECT asql.hold()", "SELECT asql.resume()"] {
        db.connect_as("bob").fails(sql).with_code(sqlstate::INSUFFICIENT_PRIVILEGE);
    }
    assert_eq!(ran(&db), NO_ROWS);
    db.run("SELECT asql.resume()");
    assert_eq!(drain_sorted(&db), ["pushed", "rise 1"]);
}

#[test]
fn asql_workers_off_holds_a_whole_server() {
    let mut db = private_database(&[("asql.workers", "off")]);
    db.run(
        "CREATE CELLS s ON t KEY k (ready BIT ALL ok)
           ON RISE ready DO SELECT note(current_setting('asql.workers')) TO CURRENT_USER",
    );
    db.run("INSERT INTO t VALUES (1, 1, true)");
    db.server.restart();
    db.reconnect();
    assert_eq!(db.rows("TABLE s"), ["1|t"]);
    assert_eq!(db.row("SELECT state, tries FROM asql.jobs"), "waiting|0");
    db.run("ALTER SYSTEM SET asql.workers = on");
    db.server.restart();
    db.reconnect();
    assert_eq!(drain(&db), ["on"]);
}

/// A database that is not held, with a bit that has acted, a job in a paused queue, and a cron.
fn original() -> Db {
    let db = database();
    queue(&db, "");
    db.run(&format!("CREATE {SET}"));
    db.run("CREATE CRON c '0 0 29 2 *' DO SELECT note('tick') TO CURRENT_USER");
    db.run("INSERT INTO t VALUES (1, 1, true); PAUSE QUEUE q");
    assert_eq!(drain(&db), ["rise 1"]);
    push(&db, "copied");
    db
}

fn assert_starts_held(copy: &Db, original: &Db) {
    assert!(copy.holds("asql.is_held()") && !original.holds("asql.is_held()"));
    let jobs = "SELECT id, source, state, payload, run_at FROM asql.jobs";
    assert_eq!(copy.row(jobs), original.row(jobs));
    assert_eq!(copy.row("SELECT cron, state FROM asql.crons"), "c|held");
    copy.run("RESUME QUEUE q; DELETE FROM t");
    assert!(push(copy, "new") > original.number("SELECT id FROM asql.jobs"));
    original.run("RESUME QUEUE q");
    assert_eq!(drain(original), ["copied"]);
    assert_eq!(ran(copy), NO_ROWS);
    copy.run("SELECT asql.resume(); RUN CRON c");
    assert_eq!(drain_sorted(copy), ["copied", "fall 1", "new", "tick"]);
}

#[test]
fn a_restored_database_starts_held_with_its_jobs() {
    let original = original();
    assert_starts_held(&original.restored(&[]), &original);
}

#[test]
fn a_clone_starts_held_with_its_jobs() {
    let mut original = original();
    let (mut clone, admin) = (Server::shared().database_without_extension(), Db::empty());
    disconnect(&admin, &original);
    admin.run(&format!("DROP DATABASE {} WITH (FORCE)", clone.name));
    admin.run(&format!("CREATE DATABASE {} TEMPLATE {}", clone.name, original.name));
    clone.reconnect();
    original.reconnect();
    assert_starts_held(&clone, &original);
}

#[test]
fn twenty_databases_share_the_default_workers_also_after_a_restart() {
    let server = Server::private(&[]);
    let mut all: Vec<Db> = (0..20).map(|_| database_on(&server)).collect();
    all.iter().for_each(|db| queue(db, ""));
    for db in &all {
        push(db, &db.name);
    }
    for db in &all {
        assert_eq!(drain(db), [db.name.as_str()]);
        push_with(db, "found", "delay => '1 hour'");
        // No worker hears of this.
        db.run("UPDATE asql.job SET run_at = now()");
    }
    server.restart();
    for db in &mut all {
        db.reconnect();
        assert_eq!(drain(db), ["found"]);
    }
}

#[test]
fn a_running_job_does_not_hold_up_drop_database() {
    let db = private_database(&[]);
    let admin = database_on(&db.server);
    db.run("CREATE QUEUE q DO SELECT pg_sleep(300) TO CURRENT_USER");
    push(&db, "slow");
    db.until("EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')");
    disconnect(&admin, &db);
    admin.run(&format!("DROP DATABASE {}", db.name));
    overtake(&admin);
}

#[test]
fn a_job_that_a_shutdown_cuts_short_runs_afterwards() {
    let mut db = private_database(&[]);
    queue(&db, "");
    stall(&db, "cut short", || push(&db, "cut short"));
    db.restart_promptly();
    assert_eq!(drain(&db), ["cut short"]);
}

#[test]
fn a_fast_shutdown_does_not_wait_for_a_workers_synchronous_standby() {
    let mut db = private_database(&[("synchronous_standby_names", "absent"), ("synchronous_commit", "local")]);
    // This reaches the workers, but not the connection that is open already.
    db.run(&format!("ALTER DATABASE {} SET synchronous_commit = on", db.name));
    queue(&db, "");
    push(&db, "once");
    db.until("EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')");
    db.run("ALTER SYSTEM SET synchronous_standby_names = ''");
    db.restart_promptly();
    assert_eq!(drain(&db), ["once"]);
}

#[test]
fn a_worker_refreshes_a_thing_that_uses_the_clock() {
    let db = Db::with("CREATE TABLE events (kind text DEFAULT 'sale', at timestamptz DEFAULT now())");
    let query = "SELECT kind, count(*) AS n FROM events WHERE at < now() GROUP BY kind";
    let thing = db.thing("past", "KEY kind EVERY '1 second'", query);
    for count in ["1", "2"] {
        db.run("INSERT INTO events DEFAULT VALUES");
        // A stale Thing gives the count too, but only a refresh makes it active after that.
        wait_until("the event counts", || db.rows("SELECT n FROM past") == [count]);
        db.wait_for_state(&thing, "active");
    }
}

#[test]
fn a_worker_rebuilds_a_thing_whose_rights_came_back_unseen() {
    let mut db = private_database(&[]);
    db.run(
        "CREATE ROLE readers; GRANT readers TO alice; GRANT CREATE ON SCHEMA public TO alice;
         CREATE TABLE events (kind int); GRANT SELECT, TRIGGER ON events TO readers",
    );
    let thing = db.connect_as("alice").thing("kinds", "KEY kind", "SELECT kind, count(*) FROM events GROUP BY kind");
    // Roles belong to the server, so this database hears of no statement.
    let elsewhere = db.server.database();
    elsewhere.run("REVOKE readers FROM alice");
    db.run("INSERT INTO events VALUES (1)");
    assert!(db.holds("stale IS NOT NULL FROM asql.catalog"));
    elsewhere.run("GRANT readers TO alice");
    // It would otherwise look again after a minute.
    db.restart_promptly();
    db.wait_for_state(&thing, "active");
    assert_eq!(db.rows("TABLE kinds"), ["1|1"]);
}

/// The private memory of the database's largest worker.
fn worker_kibibytes(db: &Db) -> u64 {
    let pids =
        db.rows("SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'asql%' AND datname = current_database()");
    pids.iter().filter_map(private_kibibytes).max().unwrap_or(0)
}

#[test]
#[ignore = "full size"]
fn a_million_jobs_leave_the_workers_and_the_table_small() {
    assert_left_small(1_000_000);
}

#[test]
fn fifty_thousand_jobs_leave_the_workers_and_the_table_small() {
    assert_left_small(50_000);
}

fn assert_left_small(jobs: u32) {
    let db =
        private_database(&[("autovacuum", "on"), ("autovacuum_naptime", "1s"), ("autovacuum_vacuum_cost_delay", "0")]);
    db.run("CREATE SEQUENCE passed; CREATE QUEUE q DO SELECT nextval('passed'), JOB.payload TO CURRENT_USER");
    db.run(&format!("SELECT count(asql.push('q', to_jsonb(i))) FROM generate_series(1, {jobs}) i"));
    let size_at = |percent: u32| {
        db.until(&format!("last_value >= {percent} * {jobs} / 100 FROM passed"));
        worker_kibibytes(&db)
    };
    let (early, late) = ((1..=10).map(size_at).max().unwrap(), (11..=100).map(size_at).max().unwrap());
    assert!(early > 0, "no worker was measured");
    assert!(late < early + 8 * 1024, "a worker grew from {early} to {late} KiB");
    db.until("NOT EXISTS (TABLE asql.job)");
    db.until(&format!("pg_relation_size('asql.job') < 10 * {jobs}"));
}
