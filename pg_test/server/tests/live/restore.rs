//! A dump keeps what is live. The copy's followers start from NULL.

use super::{Follower, PARTITIONED, TABLE};
use crate::harness::shop::{PICKING, TOTALS};
use crate::harness::{Db, Server, Thing};

const LIVES: &str = "TABLE asql.lives ORDER BY 1";

fn original() -> Db {
    let db = Db::shop();
    db.totals();
    db.picking();
    db.thing("with_table", "KEY orderno INTO kept", TOTALS);
    db.thing("itself", "KEY orderno INTO itself", TOTALS);
    // A dump brings this one's query after its trigger.
    db.thing("by_key", "KEY id", "SELECT id, item, sum(qty) FROM lines GROUP BY id");
    db.run(&format!("{TABLE} CHANNEL 'it''s'; {PARTITIONED}"));
    for relation in ["totals", "picking", "kept", "itself", "by_key"] {
        db.run(&format!("CREATE LIVE ON {relation}"));
    }
    db.run("DELETE FROM t WHERE id = 1");
    db
}

fn assert_live_in(copy: &Db, lives: &[String]) {
    assert_eq!(copy.rows(LIVES), lives);
    let fill = "INSERT INTO t VALUES (8); INSERT INTO p VALUES (8), (18); INSERT INTO lines (orderno) VALUES (8)";
    copy.run(fill);
    copy.assert_loads(&Thing::set("picking", "lines", "orderno", PICKING));
    let relations = copy.rows("SELECT relation FROM asql.lives");
    let mut followers: Vec<_> = relations.iter().map(|relation| Follower::new(copy, relation)).collect();
    for write in ["TRUNCATE t, p, lines", fill] {
        copy.run(write);
        followers.iter_mut().for_each(|follower| assert!(!follower.catch_up().is_empty()));
    }
}

#[test]
fn plain_and_schema_only() {
    let db = original();
    let mut follower = Follower::new(&db, "t");
    for options in [&[][..], &["--schema-only"]] {
        let copy = Server::shared().database_without_extension();
        copy.psql(&db.dump(options));
        assert_live_in(&copy, &db.rows(LIVES));
        follower.conn = copy.connect();
        follower.assert_must_restart();
    }
}

#[test]
fn parallel() {
    let (db, copy) = (original(), Server::shared().database_without_extension());
    copy.restore_archive_of(&db, &["--jobs=4"]);
    assert_live_in(&copy, &db.rows(LIVES));
}

#[test]
fn over_itself_with_clean() {
    let db = original();
    // pg_dump's own script cannot drop a partition's primary key, so the partitions go first.
    let script = db.dump(&["--clean", "--if-exists"]);
    let (lives, mut follower) = (db.rows(LIVES), Follower::new(&db, "t"));
    db.run("DROP TABLE p");
    db.psql(&script);
    follower.assert_must_restart();
    assert_live_in(&db, &lives);
}
