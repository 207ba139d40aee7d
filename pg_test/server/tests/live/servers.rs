//! Prepared transactions, restarts and standbys.

use super::notifications::Listener;
use super::{Follower, private_database};
use crate::harness::{NO_ROWS, Standby};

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

#[test]
fn a_cursor_moves_between_a_primary_and_its_standby_but_not_past_a_promotion() {
    let db = private_database(&[]);
    let (standby, late, mut follower) = (Standby::of(&db), db.connect(), Follower::new(&db, "t"));
    let reader = standby.connect();
    follower.conn = reader.clone();
    late.run("BEGIN; SAVEPOINT s; DELETE FROM t WHERE id = 1");
    db.run("INSERT INTO t VALUES (4)");
    standby.catch_up(&db);
    assert_eq!(follower.catch_up(), [r#"+{"id": 4}"#]);
    assert_eq!(follower.poll(), NO_ROWS);
    late.run("COMMIT");
    standby.catch_up(&db);
    assert_eq!(follower.catch_up(), [r#"-{"id": 1}"#]);

    // The follower now sees a commit that the standby will never get.
    standby.promote();
    follower.conn = db.connect();
    follower.follow(&db, &["INSERT INTO t VALUES (5)"]);
    follower.conn = reader.clone();
    follower.assert_must_restart();
    follower.follow(&reader, &["INSERT INTO t VALUES (6)"]);
}
