use super::*;
use crate::harness::{Server, Standby};

#[test]
fn a_standby_has_its_own_cache_and_follows_a_revoke() {
    let db = Server::private(&[]).database();
    db.run(POSTS);
    let standby = Standby::of(&db);
    let alice = standby.connect_as("alice");
    assert!(alice.holds("pg_is_in_recovery()"));
    let replay = |sql: &str| {
        db.run(sql);
        standby.catch_up(&db);
    };
    let first = ask(&alice, "k", TOTAL);
    let old = standby.connect_as("alice");
    old.begin_with_snapshot("REPEATABLE READ");
    replay("INSERT INTO posts VALUES (3, 1)");
    assert_eq!(ask(&alice, "k", TOTAL), first);
    assert_eq!(uncache(&alice, "/"), 1);
    assert_eq!(total(&ask(&old, "k", TOTAL)), 30);
    assert_eq!(total(&ask(&alice, "k", TOTAL)), 31);
    assert!(is_kept(&alice, "k", TOTAL));
    replay("REVOKE ALL ON posts FROM alice");
    alice.assert_denied(&call("k", TOTAL));
}
