//! SQL actions, queues, cron and the engine under them.
//!
//! A job exists from the commit that causes it, so once no job is left, `ran` holds all that will ever run.

mod backlog;
mod bystanders;
mod crons;
mod edges;
mod engine;
mod owners;
mod queues;
mod sql_actions;

use crate::harness::{Conn, Db, Server};

/// `note` records its text. It fails while the text is in `broken`, and waits while a test has stalled it.
const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, k int, ok boolean);
    CREATE TABLE ran (n bigint GENERATED ALWAYS AS IDENTITY, what text, at timestamptz DEFAULT clock_timestamp());
    CREATE TABLE broken (what text);
    GRANT ALL ON t, ran, broken TO PUBLIC;
    CREATE FUNCTION note(text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO ran (what) VALUES ($1);
        IF $1 IN (TABLE broken) THEN RAISE '% is broken', $1; END IF;
        PERFORM pg_advisory_xact_lock_shared(hashtext($1));
    END $$";

/// An action for a queue.
const NOTE_PAYLOAD: &str = "DO SELECT note(JOB.payload #>> '{}') TO CURRENT_USER";

/// What follows `CREATE` for the set `s`, which notes its edges like `rise 1`.
const SET: &str = "CELLS s ON t KEY k (n COUNT, ready BIT ALL ok)
    ON RISE ready DO SELECT note('rise ' || KEY) TO CURRENT_USER
    ON FALL ready DO SELECT note('fall ' || KEY) TO CURRENT_USER";

/// The workers that wait in `note`.
const STALLED: &str = "FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()";

fn database() -> Db {
    Db::with(TABLES)
}

fn database_on(server: &Server) -> Db {
    server.database_with(TABLES)
}

/// For a test that keeps a worker to itself, changes roles, or restarts or reconfigures its server.
fn private_database(settings: &[(&str, &str)]) -> Db {
    database_on(&Server::private(settings))
}

/// Makes the queue `q`, which notes each payload.
#[track_caller]
fn queue(conn: &Conn, clauses: &str) {
    conn.run(&format!("CREATE QUEUE q {clauses} {NOTE_PAYLOAD}"));
}

#[track_caller]
fn push(conn: &Conn, payload: &str) -> i64 {
    push_with(conn, payload, "delay => NULL")
}

#[track_caller]
fn push_with(conn: &Conn, payload: &str, options: &str) -> i64 {
    conn.number(&format!("SELECT asql.push('q', to_jsonb($job${payload}$job$::text), {options})"))
}

#[track_caller]
fn ran(conn: &Conn) -> Vec<String> {
    conn.rows("SELECT what FROM ran ORDER BY n")
}

/// Waits until only dead jobs are left, and gives what has run since the last call.
#[track_caller]
fn drain(conn: &Conn) -> Vec<String> {
    conn.until("NOT EXISTS (SELECT FROM asql.jobs WHERE state <> 'dead')");
    conn.rows("WITH taken AS (DELETE FROM ran RETURNING *) SELECT what FROM taken ORDER BY n")
}

/// For jobs that may run in any order.
#[track_caller]
fn drain_sorted(conn: &Conn) -> Vec<String> {
    let mut notes = drain(conn);
    notes.sort();
    notes
}

/// Has a job of another queue run. An earlier job that is still there has been passed over.
#[track_caller]
fn overtake(conn: &Conn) {
    conn.run("CREATE QUEUE IF NOT EXISTS overtaking DO SELECT 1 TO CURRENT_USER");
    let id = conn.number("SELECT asql.push('overtaking', '1')");
    conn.until(&format!("NOT EXISTS (SELECT FROM asql.jobs WHERE id = {id})"));
}

/// Waits for a job to fail, and moves its next try out of the test's reach. Gives its id.
#[track_caller]
fn postpone_failed(conn: &Conn) -> i64 {
    conn.until("EXISTS (SELECT FROM asql.job WHERE last_error IS NOT NULL)");
    conn.number("UPDATE asql.job SET run_at = now() + '1 hour' WHERE last_error IS NOT NULL RETURNING id")
}

/// Runs `start`, and returns once a worker waits in `note(what)`, where it stays until `release`.
#[track_caller]
fn stall<T>(conn: &Conn, what: &str, start: impl FnOnce() -> T) -> T {
    conn.run(&format!("SELECT pg_advisory_lock(hashtext('{what}'))"));
    let started = start();
    conn.until(&format!("EXISTS (SELECT {STALLED})"));
    started
}

fn release(conn: &Conn) {
    conn.run("SELECT pg_advisory_unlock_all()");
}
