//! asql as users get it, each in a copy of PostgreSQL that `scripts/wide-shipping` has installed it into.

use std::fs;
use std::path::PathBuf;

use super::every_kind::EveryKind;
use crate::docs;
use crate::harness::{Db, Server, output_of};

/// Every member of the extension, with its definition and its grants.
const MEMBERS: &str = include_str!("members.sql");

fn programs(way: &str) -> PathBuf {
    super::dir("shipping").join(way)
}

fn assert_runs_the_readme(way: &str) {
    let server = Server::private_from(programs(way), &[]);
    let readme = docs::root().join("README.md");
    let examples = docs::examples(&fs::read_to_string(&readme).unwrap());
    assert!(!examples.is_empty());
    docs::check(&server, &readme, &examples);
    let mut sign_in = std::process::Command::new(programs(way).join("asql"));
    assert!(output_of(sign_in.arg("--help"), "").contains("google"));
}

#[test]
fn the_tarball_runs_the_readme() {
    assert_runs_the_readme("tarball");
}

#[test]
fn the_deb_runs_the_readme() {
    assert_runs_the_readme("deb");
}

#[test]
fn a_build_from_a_clone_runs_the_readme() {
    assert_runs_the_readme("clone");
}

fn version(db: &Db) -> String {
    db.row("SELECT extversion FROM pg_extension WHERE extname = 'asql'")
}

#[test]
fn the_previous_releases_data_opens_after_an_update() {
    let mut all = EveryKind::create(&Server::private_from(programs("previous"), &[]));
    let (server, previous) = (all.db.server.clone(), version(&all.db));
    server.restart_with(programs("tarball"));
    all.db.reconnect();

    let other = all.db.connect();
    let assert_refused = || _ = other.fails("DELETE FROM lines").naming(&format!("this database has asql {previous}"));
    assert_refused();
    crate::harness::wait_until("the log says so", || server.log().contains("LOG:  the server has loaded asql"));
    all.db.dump(&[]);
    all.db.run("BEGIN; ALTER EXTENSION asql UPDATE; ROLLBACK");
    all.db.fails("TABLE totals").naming("the server has loaded asql");
    assert_refused();

    all.db.run("ALTER EXTENSION asql UPDATE");
    let fresh = server.database();
    assert_ne!(version(&all.db), previous);
    assert_eq!(version(&all.db), version(&fresh));
    assert_eq!(
        all.db.rows(MEMBERS),
        fresh.rows(MEMBERS),
        "the update script leaves something other than a new install"
    );
    // A session from before the update needs no reconnecting.
    assert_eq!(other.number("SELECT count(*) FROM totals"), 3);
    all.assert_kept();
    all.write();
    all.assert_all_works();
}
