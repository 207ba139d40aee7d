//! Commits to a group that many write at once go to stripes. No one can tell, except by the speed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::harness::acts::{self, note};
use crate::harness::shop::{LINE_WRITES, TABLES, TOTALS};
use crate::harness::{Conn, Db, Gate, NO_ROWS, Server, Thing, wait_until};

const ADD: &str = "INSERT INTO lines (orderno, qty) VALUES (1, 2)";
const LIVE_BY_HAND: &str =
    "CREATE TRIGGER asql_live AFTER INSERT OR UPDATE OR DELETE ON totals FOR EACH ROW EXECUTE FUNCTION asql.live('c')";
const STRIPED: &str = "EXISTS (SELECT FROM asql.stripe)";

/// Runs `meanwhile` while eight connections repeat `write`.
fn among_writers(db: &Db, write: &str, meanwhile: impl FnOnce()) {
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        for conn in [(); 8].map(|()| db.connect()) {
            let stop = &stop;
            scope.spawn(move || {
                while !stop.load(Ordering::Relaxed) {
                    conn.run(write);
                }
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        stop.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
}

fn heat(db: &Db) {
    among_writers(db, ADD, || db.until(STRIPED));
}

/// Order 1 is hot.
fn hot_shop() -> (Db, Thing) {
    let db = Db::shop();
    let totals = db.totals();
    heat(&db);
    (db, totals)
}

/// By a scan, by its key, by a range, and by `VERIFY`.
#[track_caller]
fn assert_right(conn: &Conn, totals: &Thing) {
    conn.assert_current(totals);
    for filter in ["orderno = 1", "orderno = 2", "orderno IN (1, 3)", "orderno < 3"] {
        let read = |from: &str| format!("(SELECT array_agg(t::text ORDER BY orderno) FROM {from} t WHERE {filter})");
        assert!(
            conn.holds(&format!("{} IS NOT DISTINCT FROM {}", read("totals"), read(&format!("({TOTALS})")))),
            "{filter}"
        );
    }
}

#[test]
fn two_commits_to_a_hot_group_do_not_wait_for_each_other() {
    let db = Db::shop();
    let (totals, gate) = (db.totals(), Gate::new(&db));
    heat(&db);
    let [first, second] = [(); 2].map(|()| db.connect());
    first.run(&format!("BEGIN; {ADD}"));
    second.run("SET lock_timeout = '5s'");
    gate.during_commit(&first, || {
        second.run(ADD);
        assert_right(&second, &totals);
    });
    assert_right(&db, &totals);
}

#[test]
fn every_snapshot_is_exact_while_groups_heat_merge_and_cool() {
    let db = Db::shop();
    let (totals, old) = (db.totals(), db.connect());
    let mixed = format!("{ADD}; UPDATE lines SET orderno = 1 + (id * 7 + qty) % 3 WHERE id = lastval() AND id % 9 = 0");
    let disturbances = [
        "INSERT INTO lines (orderno) SELECT i % 50 FROM generate_series(1, 200) i",
        "BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO lines (orderno) VALUES (1); COMMIT",
        "REFRESH THING totals",
        "SET THING totals KEEP 1 DAYS; SET THING totals KEEP 0 DAYS",
        "PAUSE THING totals",
    ];
    among_writers(&db, &mixed, || {
        for disturbance in disturbances {
            wait_until("the group is hot", || {
                db.assert_exact(&totals);
                db.holds(STRIPED)
            });
            old.begin_with_snapshot("REPEATABLE READ");
            db.run(disturbance);
            (0..5).for_each(|_| db.assert_exact(&totals));
            old.assert_exact(&totals);
            old.run("COMMIT");
        }
        db.run("RESUME THING totals");
    });
    assert_right(&db, &totals);
}

#[test]
fn a_hot_group_can_go_and_come_back() {
    let (db, totals) = hot_shop();
    let writes = [
        "DELETE FROM lines WHERE orderno = 1 AND id > 6",
        "DELETE FROM lines WHERE orderno = 1",
        ADD,
        "TRUNCATE lines",
        ADD,
    ];
    for write in LINE_WRITES.iter().chain(&writes) {
        db.run(&format!("BEGIN; {write}"));
        assert_right(&db, &totals);
        db.run("COMMIT");
        assert_right(&db, &totals);
    }
}

#[test]
fn what_if_show_wait_and_verify_see_the_stripes() {
    let (db, totals) = hot_shop();
    let quantity = || db.number("SELECT sum(qty) FROM lines WHERE orderno = 1");
    let [before, after] = ["before", "after"].map(|side| db.pick(&[side], &format!("WHAT IF ({ADD})")).concat());
    assert!(before.contains(&format!("\"qty\": {},", quantity())), "{before}");
    assert!(after.contains(&format!("\"qty\": {},", quantity() + 2)), "{after}");

    let version = || db.pick(&["_version"], "SHOW THING totals KEYS (1)").concat().parse::<i64>().unwrap();
    let (earlier, cursor) = (version(), db.pick(&["cursor"], "WAIT THING totals TIMEOUT 0").concat());
    db.run(ADD);
    assert!(version() > earlier);
    assert_eq!(db.pick(&["changed"], &format!("WAIT THING totals TIMEOUT 0 SINCE '{cursor}'")), ["t"]);
    assert_eq!(db.rows("VERIFY THING totals"), NO_ROWS);
    assert_right(&db, &totals);
}

#[test]
fn whatever_needs_a_groups_value_at_each_commit_ends_the_stripes() {
    let db = Db::shop();
    let totals = db.totals();
    let replace =
        |clause: &str, when: &str| format!("CREATE OR REPLACE THING totals KEY orderno {clause} AS {TOTALS} {when}");
    let above = Thing::new("above", "SELECT 0 AS k, sum(qty) FROM totals GROUP BY 1");
    let changes = [
        ("SET THING totals KEEP 1 DAYS".into(), "SET THING totals KEEP 0 DAYS".into()),
        ("CREATE LIVE ON totals".into(), "DROP LIVE ON totals".into()),
        (LIVE_BY_HAND.into(), "DROP LIVE ON totals".into()),
        (format!("CREATE THING above KEY k AS {}", above.query), "DROP THING above".into()),
        (replace("INTO kept", ""), replace("", "")),
        (replace("", &format!("WHEN qty < 0 {}", note("KEY"))), "DROP THING totals".to_owned()),
    ];
    db.run(acts::TABLE);
    for (change, undo) in changes {
        heat(&db);
        db.run(&change);
        db.run(ADD);
        assert!(!db.holds(STRIPED), "{change}");
        assert_right(&db, &totals);
        if change.contains("above") {
            db.assert_current(&above);
        }
        db.run(&undo);
    }
}

#[test]
fn groups_that_show_the_same_values_never_share_a_stripe() {
    let db = Db::shop();
    let hidden = db.thing("hidden", "KEY orderno", "SELECT orderno, count(*) FROM lines GROUP BY orderno, id");
    let write = "SET work_mem = '64kB'; INSERT INTO lines (orderno) VALUES (1)";
    among_writers(&db, write, || db.until("(SELECT count(*) > 3000 FROM lines)"));
    assert!(!db.holds(STRIPED));
    db.assert_current(&hidden);
}

#[test]
fn what_if_in_a_transaction_sees_a_group_that_has_since_become_hot() {
    let db = Db::shop();
    db.totals();
    let conn = db.connect();
    conn.run(&format!("BEGIN; TABLE totals; WHAT IF ({ADD}); {ADD}"));
    heat(&db);
    let before = conn.pick(&["before"], &format!("WHAT IF ({ADD})")).concat();
    let quantity = db.number("SELECT sum(qty) FROM lines WHERE orderno = 1");
    assert!(before.contains(&format!("\"qty\": {},", quantity + 2)), "{before}");
}

#[test]
fn dropping_the_thing_leaves_no_stripe() {
    let (db, _) = hot_shop();
    db.run("DROP THING totals");
    assert!(!db.holds(STRIPED));
}

#[test]
fn stripes_survive_a_crash_a_prepared_transaction_and_a_dump_and_then_cool() {
    let mut db = Server::private(&[("max_prepared_transactions", "2")]).database();
    db.run(TABLES);
    let totals = db.totals();
    heat(&db);
    db.run(&format!("BEGIN; {ADD}; PREPARE TRANSACTION 'late'"));
    db.run(ADD);
    assert_right(&db.restored(&[]), &totals);
    let victim = db.connect();
    db.kill_and_recover(victim.pid);
    assert!(db.holds(STRIPED));
    assert_right(&db, &totals);
    db.run(ADD);
    db.run("COMMIT PREPARED 'late'");
    assert_right(&db, &totals);
    db.until(&format!("NOT {STRIPED}"));
    assert_right(&db, &totals);
}
