//! Drivers that we did not write, a pooler and a web framework. `scripts/clients` installs them.

mod django;
mod pgbouncer;
mod pipe;
mod scenario;

use std::process::Command;

use crate::harness::{Db, Server};
use pipe::Pipe;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../clients");

/// It logs every statement with its parameters, where no secret may show.
fn database() -> Db {
    Server::private(&[("log_statement", "all")]).database()
}

fn program(db: &Db, name: &str, arguments: &[&str]) -> Command {
    let mut command = db.command(name);
    command.args(arguments).current_dir(SOURCES);
    command
}

fn python(db: &Db, arguments: &[&str]) -> Command {
    program(db, &format!("{SOURCES}/.venv/bin/python"), arguments)
}

fn check_driver(command: impl FnOnce(&Db) -> Command) {
    let db = database();
    let mut driver = Pipe::start(command(&db));
    scenario::play(&db, &mut driver);
    scenario::reuse_prepared_statements(&db, &mut driver);
}

#[test]
fn psql() {
    let db = database();
    scenario::play(&db, &mut Pipe::psql(&db));
}

#[test]
fn psycopg() {
    check_driver(|db| python(db, &["pipe.py"]));
}

#[test]
fn node_postgres() {
    check_driver(|db| program(db, "node", &["pipe.js"]));
}

#[test]
fn jdbc() {
    check_driver(|db| program(db, "java", &["--class-path", "classes:/usr/share/java/postgresql.jar", "Pipe"]));
}
