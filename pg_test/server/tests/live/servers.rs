//! Prepared transactions, restarts and standbys.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use postgres::NoTls;

use super::notifications::Listener;
use super::{Follower, private_database};
use crate::harness::{Conn, Db, NO_ROWS, output_of, wait_until};

#[test]
fn a_prepared_transaction_is_told_when_it_commits_after_a_crash() {
    let mut db = private_database(&[("max_prepared_transactions", "2")]);
    db.thing("thing", "KEY v", "SELECT v, count(*) FROM t GROUP BY 1");
    db.set("cells", "t", "v", &["n COUNT"]);
    db.run("CREATE LIVE ON thing; CREATE LIVE ON cells");
    let mut followers = ["t", "thing", "cells"].map(|relation| Follower::new(&db, relation));
    db.run("BEGIN; DELETE FROM t WHERE id = 1; PREPARE TRANSACTION 'kept'");
    db.run("BEGIN; DELETE FROM t WHERE id = 2; PREPARE TRANSACTION 'undone'");
    db.run("INSERT INTO t VALUES (4, 'd')");
    followers.iter_mut().for_each(|follower| assert_eq!(follower.catch_up().len(), 1));
    db.run("INSERT INTO t VALUES (5, 'e')");

    db.server.crash_and_recover();
    db.reconnect();
    db.run("ROLLBACK PREPARED 'undone'");
    for follower in &mut followers {
        follower.conn = db.connect();
        assert_eq!(follower.catch_up().len(), 1);
    }
    let listener = Listener::new(&db, &["t"]);
    db.run("COMMIT PREPARED 'kept'");
    // It does not say what it changed, so every channel hears of it.
    let mut channels = [listener.next(), listener.next()];
    channels.sort();
    assert_eq!(channels, ["marker", "t"]);
    followers.iter_mut().for_each(|follower| assert_eq!(follower.catch_up().len(), 1));
}

#[test]
fn without_workers_changes_still_answers() {
    let db = private_database(&[("asql.workers", "off")]);
    Follower::new(&db, "t").follow(&db, &["DELETE FROM t WHERE id = 1"]);
}

/// A streaming copy in the primary's directory, on a socket of its own.
struct Standby(Child, Conn);

impl Standby {
    const PORT: u16 = 5433;

    fn of(db: &Db) -> Standby {
        let (dir, owner) = (db.server.dir(), fs::metadata(db.server.dir()).unwrap());
        let program = |name| {
            let mut command = db.command(name);
            command.uid(owner.uid()).gid(owner.gid()).current_dir(dir);
            command
        };
        output_of(program("pg_basebackup").args(["-D", "standby", "-R", "--checkpoint=fast", "--no-sync"]), "");
        let port = Self::PORT.to_string();
        let server = program("postgres").args(["-D", "standby", "-p", &port]).stderr(Stdio::null()).spawn().unwrap();
        let mut config = postgres::Config::new();
        config.host_path(dir).port(Self::PORT).user("postgres").dbname(&db.name);
        wait_until("the standby takes connections", || config.connect(NoTls).is_ok());
        Standby(server, Conn::open(config))
    }

    fn catch_up_with(&self, primary: &Conn) {
        let position = primary.row("SELECT pg_current_wal_lsn()");
        wait_until("the standby has caught up", || self.1.holds(&format!("pg_last_wal_replay_lsn() >= '{position}'")));
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        _ = Command::new("sh").args(["-c", &format!("kill -QUIT {}", self.0.id())]).status();
        _ = self.0.wait();
    }
}

#[test]
fn a_cursor_moves_between_a_primary_and_its_standby_but_not_past_a_promotion() {
    let db = private_database(&[]);
    let (standby, late, mut follower) = (Standby::of(&db), db.connect(), Follower::new(&db, "t"));
    follower.conn = standby.1.clone();
    late.run("BEGIN; SAVEPOINT s; DELETE FROM t WHERE id = 1");
    db.run("INSERT INTO t VALUES (4)");
    standby.catch_up_with(&db);
    assert_eq!(follower.catch_up(), [r#"+{"id": 4}"#]);
    assert_eq!(follower.poll(), NO_ROWS);
    late.run("COMMIT");
    standby.catch_up_with(&db);
    assert_eq!(follower.catch_up(), [r#"-{"id": 1}"#]);

    // The follower now sees a commit that the standby will never get.
    standby.1.run("SELECT pg_promote()");
    follower.conn = db.connect();
    follower.follow(&db, &["INSERT INTO t VALUES (5)"]);
    follower.conn = standby.1.clone();
    follower.assert_must_restart();
    follower.follow(&standby.1, &["INSERT INTO t VALUES (6)"]);
}
