//! `WAIT THING` ends with the commit that changes the Thing, and is in no one's way until then.

use std::thread;
use std::time::{Duration, Instant};

use super::{LOWER, RAISE, cursor, has_changed, history, json, shop, shop_on, totals, when_big};
use crate::harness::{Conn, Db, Gate, NO_ROWS, Pending, Server, sqlstate};

#[track_caller]
fn until_waiting(db: &Db, waiter: &Conn) {
    db.until(&format!("wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = {}", waiter.pid));
}

/// Sends `sql`, and returns once it waits.
#[track_caller]
fn start_waiting(db: &Db, waiter: &Conn, sql: &str) -> Pending {
    let pending = waiter.start(sql);
    until_waiting(db, waiter);
    pending
}

/// The cursor of a wait that must end with a change, well before its timeout.
#[track_caller]
fn woken(pending: Pending) -> String {
    let started = Instant::now();
    let row = pending.outcome().unwrap().remove(0);
    assert!(started.elapsed() < Duration::from_secs(15), "only its timeout ended the wait");
    row.strip_suffix("|t").expect("nothing changed").to_owned()
}

#[test]
fn it_times_out_with_the_same_cursor() {
    let db = shop();
    db.totals();
    assert_eq!(db.signature("WAIT THING totals"), ["cursor text", "changed bool"]);
    let (since, started) = (cursor(&db, "totals"), Instant::now());
    assert_eq!(db.row(&format!("WAIT THING totals TIMEOUT 0.1 SINCE '{since}'")), format!("{since}|f"));
    assert!((Duration::from_millis(100)..Duration::from_secs(15)).contains(&started.elapsed()));
    assert_eq!(json(&db.row("SELECT asql.run('WAIT THING totals TIMEOUT 0')"))["cursor"], since);
}

#[test]
fn a_commit_wakes_every_waiter_along_a_chain() {
    let db = shop();
    db.one_of_each();
    db.thing("above", "KEY k", "SELECT 0 AS k, sum(qty) FROM totals GROUP BY 1");
    let names = ["totals", "totals", "sales", "variety", "shares", "above"];
    let waits = names.map(|name| start_waiting(&db, &db.connect(), &format!("WAIT THING {name}")));
    db.run("INSERT INTO lines (orderno) VALUES (1)");
    for (name, wait) in names.into_iter().zip(waits) {
        assert!(!has_changed(&db, name, &woken(wait)), "{name}");
    }
}

#[test]
fn what_changes_no_row_is_no_change() {
    let db = shop();
    totals(&db, "INTO kept", "");
    db.sales();
    let since = cursor(&db, "totals");
    for sql in [
        "UPDATE lines SET picked = 9",
        "UPDATE lines SET qty = 5 - qty WHERE orderno = 1",
        "UPDATE orders SET salesman = 'cat'",
        "BEGIN; DELETE FROM lines; TABLE kept; ROLLBACK",
        "BEGIN; SAVEPOINT s; DELETE FROM lines; TABLE kept; ROLLBACK TO s; COMMIT",
        "REFRESH THING totals",
    ] {
        db.run(sql);
        assert!(!has_changed(&db, "totals", &since), "{sql}");
    }
}

#[test]
fn changes_that_no_row_trigger_sees_wake_it_too() {
    let db = shop();
    db.set_clock("2124-03-01 13:00+00");
    db.thing("t", "KEY orderno", "SELECT orderno, current_date AS day, sum(qty) FROM lines GROUP BY 1");
    let waiter = db.connect();
    for sql in ["SET asql.test_clock = '2124-03-02 13:00+00'; REFRESH THING t", "TRUNCATE lines"] {
        let wait = start_waiting(&db, &waiter, "WAIT THING t");
        db.run(sql);
        woken(wait);
    }
    let since = cursor(&db, "t");
    for sql in ["PAUSE THING t", "INSERT INTO lines (orderno) VALUES (1)", "RESUME THING t"] {
        db.run(sql);
    }
    assert!(has_changed(&db, "t", &since));
}

#[test]
fn a_commit_between_two_waits_is_not_missed_however_late() {
    let db = shop();
    db.totals();
    let (gate, late) = (Gate::new(&db), db.connect());
    let first = cursor(&db, "totals");
    late.run(&format!("BEGIN; {RAISE}"));
    let second = gate.during_commit(&late, || {
        assert!(!has_changed(&db, "totals", &first), "the commit is not visible yet");
        db.run("INSERT INTO lines (orderno) VALUES (2)");
        woken(db.start(&format!("WAIT THING totals SINCE '{first}'")))
    });
    let third = woken(db.start(&format!("WAIT THING totals SINCE '{second}'")));
    assert!(!has_changed(&db, "totals", &third));
}

#[test]
fn a_woken_reader_sees_the_change() {
    const ROUNDS: i64 = 200;
    let db = shop();
    db.totals();
    let (writer, mut since) = (db.connect(), cursor(&db, "totals"));
    let started = Instant::now();
    for round in 1..=ROUNDS {
        let write = writer.start("INSERT INTO lines (orderno) VALUES (9)");
        since = woken(db.start(&format!("WAIT THING totals SINCE '{since}'")));
        assert_eq!(db.number("SELECT qty FROM totals WHERE orderno = 9"), round);
        write.finish();
    }
    assert!(started.elapsed() < Duration::from_millis(100) * ROUNDS as u32, "it polls");
}

#[test]
fn it_holds_no_snapshot_and_no_lock_over_either_protocol() {
    let db = shop();
    db.totals();
    let waiter = db.connect();
    let assert_holds_nothing = |write| {
        let pid = waiter.pid;
        assert_eq!(
            db.row(&format!("SELECT backend_xmin, backend_xid FROM pg_stat_activity WHERE pid = {pid}")),
            "NULL|NULL"
        );
        assert_eq!(db.rows(&format!("SELECT * FROM pg_locks WHERE pid = {pid} AND locktype <> 'virtualxid'")), NO_ROWS);
        db.run(write);
    };
    let wait = start_waiting(&db, &waiter, "WAIT THING totals");
    assert_holds_nothing(RAISE);
    let since = woken(wait);

    thread::scope(|scope| {
        let wait = scope.spawn(|| waiter.client().query_one("WAIT THING totals SINCE $1 TIMEOUT $2", &[&since, &20.5]));
        until_waiting(&db, &waiter);
        assert_holds_nothing(LOWER);
        assert!(wait.join().unwrap().unwrap().get::<_, bool>("changed"));
    });
}

#[test]
fn it_can_be_cancelled_and_ends_when_the_thing_goes() {
    let db = shop();
    db.totals();
    let waiter = db.connect();
    waiter.fails("SET LOCAL statement_timeout = '50ms'; WAIT THING totals").with_code(sqlstate::QUERY_CANCELED);
    let wait = start_waiting(&db, &waiter, "WAIT THING totals");
    db.run(&format!("SELECT pg_cancel_backend({})", waiter.pid));
    wait.outcome().unwrap_err().with_code(sqlstate::QUERY_CANCELED);

    let doomed = db.connect();
    let wait = start_waiting(&db, &doomed, "WAIT THING totals");
    db.run(&format!("SELECT pg_terminate_backend({})", doomed.pid));
    assert!(wait.outcome().unwrap_err().is_disconnection());

    let wait = start_waiting(&db, &waiter, "WAIT THING totals");
    db.run("DROP THING totals");
    woken(wait);
}

#[test]
fn a_cursor_from_elsewhere_counts_as_a_change() {
    let mut db = shop_on(&Server::private(&[]));
    db.totals();
    let before_restart = cursor(&db, "totals");
    db.server.restart();
    db.reconnect();
    for since in [&before_restart, "", "nonsense"] {
        let fresh = woken(db.start(&format!("WAIT THING totals SINCE '{since}'")));
        assert!(!has_changed(&db, "totals", &fresh));
    }
}

#[test]
fn a_prepared_transaction_wakes_acts_and_is_recorded_when_it_commits() {
    let db = shop_on(&Server::private(&[("max_prepared_transactions", "1")]));
    totals(&db, "KEEP 1 DAYS", &when_big());
    db.connect().run(&format!("BEGIN; {RAISE}; PREPARE TRANSACTION 'raise'"));
    assert_eq!((db.take_notes(), history(&db, "totals", "1")), (vec![], vec![]));
    let wait = start_waiting(&db, &db.connect(), &format!("WAIT THING totals SINCE '{}'", cursor(&db, "totals")));
    db.assert_notes(&[("COMMIT PREPARED 'raise'", &["big 1 10"])]);
    woken(wait);
    assert_eq!(history(&db, "totals", "1"), ["5>10"]);
}

#[test]
fn mistakes_are_refused() {
    let db = shop();
    db.totals();
    db.fails("WAIT THING totals TIMEOUT 'soon'").at("'soon'");
    db.fails("WAIT THING totals TIMEOUT -1").with_code(sqlstate::INVALID_PARAMETER);
    db.fails("WAIT THING totals TIMEOUT 1 TIMEOUT 2").with_code(sqlstate::SYNTAX_ERROR).at("TIMEOUT 2");
    db.fails("WAIT THING totals SINCE").with_code(sqlstate::SYNTAX_ERROR).with_position();
}
