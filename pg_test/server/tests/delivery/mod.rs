//! Webhooks, mail and secrets. Everything is sent to loopback servers that the test starts.
//!
//! A test starts its receivers before its database, so that they outlive it and no retry meets another test's port.

mod crash;
mod mail;
mod secrets;
mod spec;
mod webhooks;

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;

use asql_peers::{Authority, Request};
use serde_json::Value;

use crate::harness::{Conn, Db, Server, output_of, wait_until};

/// Means something in a URL, a header, JSON, HTML, a list of addresses and a template.
const AWKWARD: &str = "\"a'\r\n../@,<b>{{secret:x}}";

/// A server of its own, which trusts `authority` and no other.
fn trusting(authority: &Authority) -> Server {
    let server = Server::private(&[]);
    let (roots, owner) = (server.dir().join("roots.pem"), fs::metadata(server.dir()).unwrap());
    fs::write(&roots, authority.pem()).unwrap();
    chown(&roots, Some(owner.uid()), Some(owner.gid())).unwrap();
    let mut restart = server.command("pg_ctl");
    restart.args(["restart", "--wait", "--log", "server.log"]).env("PGDATA", server.dir().join("data"));
    restart.env("SSL_CERT_FILE", &roots).env_remove("SSL_CERT_DIR");
    output_of(restart.current_dir(server.dir()).uid(owner.uid()).gid(owner.gid()), "");
    server
}

/// Makes the set `alarms`, whose bit `raised` is on for each key `k` that has a row in `faults`.
#[track_caller]
fn create_alarms(db: &Db, actions: &str) {
    db.run("CREATE TABLE faults (k text, is_open boolean DEFAULT true)");
    db.run(&format!("CREATE CELLS alarms ON faults KEY k (total COUNT, raised BIT ANY is_open) {actions}"));
}

#[track_caller]
fn add_fault(db: &Db, key: &str) {
    db.client().execute("INSERT INTO faults VALUES ($1)", &[&key]).unwrap();
}

#[track_caller]
fn push(conn: &Conn, queue: &str, payload: Value) -> i64 {
    let sql = format!("SELECT asql.push('{queue}', $1::text::jsonb)");
    conn.client().query_one(&sql, &[&payload.to_string()]).unwrap().get(0)
}

#[track_caller]
fn wait_until_drained(db: &Db) {
    wait_until("no job is left", || db.holds("NOT EXISTS (SELECT FROM asql.jobs)"));
}

/// Returns once a job of the set or queue `source` has failed, which must be for `reason`.
#[track_caller]
fn wait_for_failure(db: &Db, source: &str, reason: &str) {
    let sql = format!("SELECT last_error FROM asql.jobs WHERE source = '{source}' AND last_error IS NOT NULL");
    let mut errors = Vec::new();
    wait_until(&format!("a job of {source} fails"), || {
        errors = db.rows(&sql);
        !errors.is_empty()
    });
    assert!(errors.iter().all(|error| error.contains(reason)), "expected {reason}: {errors:?}");
}

#[track_caller]
fn body(request: &Request) -> Value {
    serde_json::from_str(&request.body).unwrap_or_else(|error| panic!("{error}: {request:?}"))
}

#[track_caller]
fn webhook_id(request: &Request) -> i64 {
    request.header("webhook-id").expect("no webhook-id").parse().expect("not an integer")
}
