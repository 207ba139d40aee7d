//! A real `pg_upgrade`, from the oldest version of PostgreSQL to the newest.

use std::fs;

use super::every_kind::EveryKind;
use crate::harness::{Conn, Server};

/// No worker can start in the new cluster if `max_worker_processes` is 0.
fn upgraded(max_worker_processes: &str) -> EveryKind {
    let programs = |major| super::dir("upgrade").join(major);
    let mut all = EveryKind::create(&Server::private_from(programs("15"), &[]));
    let server = all.db.server.clone();
    let old_data = server.upgrade_to(programs("18"), &[("max_worker_processes", max_worker_processes)]);
    fs::rename(old_data.join("asql.key"), server.dir().join("data/asql.key")).unwrap();
    all.db.reconnect();
    assert!(all.db.row("SHOW server_version").starts_with("18"));
    all
}

#[test]
fn everything_is_kept_and_taken_up_again_with_no_script() {
    let all = upgraded("8");
    crate::harness::wait_until("every thing is taken up", || {
        all.db.holds("bool_and(state IN ('active', 'paused')) FROM asql.things")
    });
    all.assert_kept();
    all.write();
    all.assert_all_works();
}

#[test]
fn a_write_that_comes_before_the_worker_loses_no_edge() {
    let mut all = upgraded("0");
    all.assert_kept();
    all.write();
    all.db.run("ALTER SYSTEM SET max_worker_processes = 8");
    all.db.server.restart();
    all.db.reconnect();
    all.assert_all_works();
}

#[test]
fn a_copy_of_an_upgraded_database_is_held() {
    let all = upgraded("8");
    let (server, name) = (&all.db.server, &all.db.name);
    let restored = server.database_without_extension();
    restored.psql(&all.db.dump(&[]));
    all.db.run(&format!("CREATE DATABASE cloned TEMPLATE {name}"));

    for copy in [restored.connect(), Conn::open(server.config("cloned"))] {
        assert!(copy.holds("asql.is_held()"));
        assert_eq!(copy.number("SELECT count(*) FROM asql.jobs"), 3);
    }
    assert!(!all.db.holds("asql.is_held()"));
}
