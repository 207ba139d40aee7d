//! Following Things, `INTO` tables and sets.

use super::{Follower, NOT_READY};
use crate::harness::shop::{LINE_WRITES, PICKING, TOTALS};
use crate::harness::{Db, NO_ROWS};

fn live(db: &Db, relation: &str) -> Follower {
    db.run(&format!("CREATE LIVE ON {relation}"));
    Follower::new(db, relation)
}

#[test]
fn every_strategy_into_tables_chains_and_sets() {
    let db = Db::shop();
    db.one_of_each();
    db.every_cell();
    db.thing("with_table", "KEY orderno INTO kept", TOTALS);
    db.thing("itself", "KEY orderno INTO itself", TOTALS);
    db.thing("above", "KEY qty", "SELECT qty, count(*) FROM totals GROUP BY 1");
    db.thing("pairs", "KEY orderno", "SELECT orderno, price, item, sum(qty) FROM lines GROUP BY 1, 2, 3");
    db.thing("overall", "KEY one", "SELECT 1 AS one, sum(qty) FROM lines GROUP BY 1");
    let relations = [
        "totals",
        "sales",
        "variety",
        "shares",
        "every_cell",
        "with_table",
        "kept",
        "itself",
        "above",
        "pairs",
        "overall",
    ];
    let mut followers = relations.map(|relation| live(&db, relation));
    let more = [
        "INSERT INTO lines (orderno, item, price) VALUES (NULL, NULL, 1), (NULL, 'nut', NULL), (1, NULL, NULL)",
        "UPDATE orders SET salesman = NULL WHERE orderno = 1",
        "UPDATE lines SET price = price * 1.0, qty = qty + 1",
        "DELETE FROM lines WHERE orderno IS NULL",
        "BEGIN; DELETE FROM lines WHERE orderno = 1; TABLE kept; SAVEPOINT s; DELETE FROM lines; TABLE kept; ROLLBACK TO s; COMMIT",
        "INSERT INTO lines (orderno) SELECT generate_series(1, 1200)",
        "TRUNCATE lines; INSERT INTO lines (orderno) VALUES (2)",
        "TRUNCATE lines",
    ];
    for write in LINE_WRITES.iter().chain(&more) {
        println!("{write}");
        db.run(write);
        followers.iter_mut().for_each(|follower| _ = follower.catch_up());
    }
}

#[test]
fn only_rows_that_changed_are_told() {
    let db = Db::shop();
    db.totals();
    let mut follower = live(&db, "totals");
    db.run("UPDATE lines SET picked = 9; REFRESH THING totals");
    db.run("WHAT IF (DELETE FROM lines)");
    assert_eq!(follower.poll(), NO_ROWS);
    db.run("UPDATE lines SET qty = 9 WHERE orderno = 2");
    assert_eq!(follower.catch_up(), [r#"+{"orderno": 2}"#]);
}

#[test]
fn a_paused_thing_is_refused_and_the_cursor_stays_good() {
    let db = Db::shop();
    db.totals();
    db.thing("above", "KEY qty", "SELECT qty, count(*) FROM totals GROUP BY 1");
    let mut followers = [live(&db, "totals"), live(&db, "above")];
    db.run("PAUSE THING totals");
    db.run("DELETE FROM lines WHERE orderno = 1; INSERT INTO lines (orderno) VALUES (9)");
    for follower in &followers {
        db.fails(&follower.query()).with_code(NOT_READY).naming("paused").with_hint();
    }
    db.run("RESUME THING totals");
    followers.iter_mut().for_each(|follower| assert!(!follower.catch_up().is_empty()));
}

#[test]
fn a_replaced_thing_or_set_stays_live() {
    let db = Db::shop();
    db.totals();
    db.picking();
    db.thing("with_table", "KEY orderno INTO kept", TOTALS);
    let mut followers = ["totals", "picking", "kept"].map(|relation| live(&db, relation));
    let filtered = TOTALS.replace("GROUP BY", "WHERE qty > 2 AND orderno > 1 GROUP BY");
    let wider = TOTALS.replace(" FROM", ", max(qty) FROM");
    for (query, cells) in [(filtered, PICKING.join(", ").replace(">=", "<")), (wider, "n COUNT".to_owned())] {
        db.run(&format!(
            "CREATE OR REPLACE THING totals KEY orderno AS {query};
             CREATE OR REPLACE THING with_table KEY orderno INTO kept AS {query};
             CREATE OR REPLACE CELLS picking ON lines KEY orderno ({cells})"
        ));
        for follower in &mut followers {
            // It is told either the difference, or to start again.
            if follower.try_poll().is_err() {
                follower.assert_must_restart();
            }
            follower.assert_equal();
            follower.follow(&db, &["INSERT INTO lines (orderno, qty) VALUES (2, 5)"]);
        }
    }
}

#[test]
fn keys_that_are_spelled_in_several_ways() {
    let db = Db::with(
        "CREATE EXTENSION citext;
         CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
    );
    let writes = [
        "INSERT INTO t VALUES (1, 'Ada')",
        "INSERT INTO t VALUES (2, 'ADA'), (3, 'ada')",
        "DELETE FROM t WHERE id = 1",
        "INSERT INTO t VALUES (4, 'aDa')",
        // The query now meets another spelling first than memory has.
        "UPDATE t SET id = 5 WHERE id = 2",
        "DELETE FROM t WHERE id > 0",
    ];
    for ty in ["citext", "text COLLATE nocase"] {
        db.run(&format!("CREATE TABLE t (id int PRIMARY KEY, k {ty}); INSERT INTO t VALUES (0, 'x')"));
        db.thing("thing", "KEY k", "SELECT k, count(*) FROM t GROUP BY 1");
        db.set("cells", "t", "k", &["n COUNT"]);
        let mut followers = [live(&db, "thing"), live(&db, "cells")];
        for write in writes {
            println!("{ty}: {write}");
            db.run(write);
            followers.iter_mut().for_each(|follower| _ = follower.catch_up());
        }
        db.run("DROP TABLE t CASCADE");
    }
}

#[test]
fn a_live_set_with_numeric_keys_does_not_read_its_table() {
    let db = Db::with("CREATE TABLE t (id int, k numeric); INSERT INTO t VALUES (1, 1.0)");
    db.set("cells", "t", "k", &["n COUNT"]);
    let mut follower = live(&db, "cells");
    let scans = || {
        db.run("SELECT pg_stat_force_next_flush()");
        db.number("SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 't'")
    };
    let before = scans();
    db.run("INSERT INTO t VALUES (2, 1.00), (3, 2)");
    assert_eq!(scans(), before);
    follower.catch_up();
}

#[test]
fn a_set_is_followed_through_its_query_too() {
    let db = Db::shop();
    db.picking();
    let mut follower = live(&db, "picking");
    db.run("SET default_transaction_isolation = 'repeatable read'");
    follower.follow(&db, LINE_WRITES);
}

#[test]
fn truncating_under_a_set_that_is_not_in_memory_restarts_followers() {
    // Arrays are never kept in memory.
    let db = Db::with("CREATE TABLE t (k int[]); INSERT INTO t VALUES ('{1}')");
    db.set("cells", "t", "k", &["n COUNT"]);
    let mut follower = live(&db, "cells");
    follower.follow(&db, &["INSERT INTO t VALUES ('{2}')"]);
    db.run("TRUNCATE t; INSERT INTO t VALUES ('{3}')");
    follower.assert_must_restart();
    follower.follow(&db, &["DELETE FROM t"]);
}

#[test]
fn a_thing_whose_rows_look_alike_is_refused() {
    let db = Db::shop();
    db.thing("alike", "KEY orderno", "SELECT orderno, count(*) FROM lines GROUP BY orderno, item");
    db.fails("CREATE LIVE ON alike").with_code(NOT_READY).naming("GROUP BY").at("alike");
}

#[test]
fn dropping_a_live_thing_or_set_leaves_nothing() {
    let db = Db::shop();
    let before = db.footprint();
    db.thing("with_table", "KEY orderno INTO kept", TOTALS);
    db.picking();
    db.run("CREATE LIVE ON with_table; CREATE LIVE ON kept; CREATE LIVE ON picking");
    db.run("DELETE FROM lines; DROP THING with_table; DROP CELLS picking");
    assert_eq!(db.footprint(), before);
    assert_eq!(db.rows("TABLE asql.live_state"), NO_ROWS);
}
