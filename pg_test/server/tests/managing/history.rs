//! `KEEP`, `HISTORY` and `AS OF`.

use std::time::SystemTime;

use super::{LOWER, RAISE, history, shop, total, totals, totals_as_of};
use crate::harness::{Db, NO_ROWS, sqlstate, wait_until};

const AT_FIRST: [&str; 3] = ["1|2|5", "2|1|5", "3|3|12"];
const RAISED: [&str; 3] = ["1|2|10", "2|1|5", "3|3|12"];

/// The number of rows in all hidden tables.
fn stored_rows(db: &Db) -> i64 {
    db.hidden_relations("r").iter().map(|table| db.number(&format!("SELECT count(*) FROM {table}"))).sum()
}

#[test]
fn history_gives_each_change_with_its_time_and_cause_oldest_first() {
    let db = shop();
    db.set_clock("2124-03-01 00:00+00");
    let thing = totals(&db, "KEEP 30 DAYS", "");
    db.assert_incremental(&thing, || {
        let writes = [
            "INSERT INTO lines (orderno, qty) VALUES (9, 1)",
            "UPDATE lines SET qty = qty + 1",
            "UPDATE lines SET picked = 1",
            "DELETE FROM lines WHERE orderno = 9",
        ];
        for (day, write) in (2..).zip(writes) {
            db.set_clock(&format!("2124-03-0{day} 00:00+00"));
            db.run(write);
        }
    });
    let show = "SHOW THING totals HISTORY '9'";
    assert_eq!(db.signature(show), ["at timestamptz", "cause text", "before jsonb", "after jsonb"]);
    let (one, two) = (total(9, 1, 1), total(9, 1, 2));
    let expected = [
        format!("2124-03-02 00:00:00+00|lines insert|NULL|{one}"),
        format!("2124-03-03 00:00:00+00|lines update|{one}|{two}"),
        format!("2124-03-05 00:00:00+00|lines delete|{two}|NULL"),
    ];
    assert_eq!(db.rows(show), expected);
    assert_eq!(history(&db, "totals", "77"), NO_ROWS);

    // A change counts from its own instant.
    assert_eq!(totals_as_of(&db, "2124-03-01 23:59:59.999999+00"), AT_FIRST);
    assert_eq!(totals_as_of(&db, "2124-03-02 00:00+00").last().unwrap(), "9|1|1");
}

#[test]
fn a_transaction_leaves_one_record_for_a_row_or_none() {
    let db = shop();
    totals(&db, "INTO kept KEEP 1 DAYS", "");
    db.run(&format!("BEGIN; {RAISE}; TABLE kept; ROLLBACK"));
    db.run(&format!("BEGIN; {RAISE}; TABLE kept; {LOWER}; COMMIT"));
    db.run("REFRESH THING totals");
    assert_eq!(history(&db, "totals", "1"), NO_ROWS);
    db.run(&format!(
        "BEGIN; UPDATE lines SET qty = 50 WHERE id = 1; TABLE kept; {RAISE};
         SAVEPOINT s; DELETE FROM lines; TABLE kept; ROLLBACK TO s; COMMIT"
    ));
    db.run("SET LOCAL asql.act = off; DELETE FROM lines WHERE id = 2");
    db.run("TRUNCATE lines");
    assert_eq!(history(&db, "totals", "1"), ["5>10", "10>7", "7>-"]);
}

#[test]
fn as_of_gives_what_show_gave_then() {
    let db = shop();
    totals(&db, "KEEP 1 DAYS", "");
    let writes = [
        "SELECT",
        RAISE,
        "INSERT INTO lines (orderno) VALUES (NULL), (0), (1)",
        "DELETE FROM lines WHERE orderno = 2 OR orderno IS NULL",
        "TRUNCATE lines",
        "INSERT INTO lines (orderno) VALUES (2)",
    ];
    let shows = ["SHOW THING totals", "SHOW THING totals KEYS (2, '1', 77)"];
    let moments = writes.map(|write| {
        db.run(write);
        (db.now(), shows.map(|show| db.rows(show)))
    });
    for (time, shown) in moments {
        assert_eq!(shows.map(|show| db.rows(&format!("{show} AS OF '{time}'"))), shown);
    }
    assert_eq!(db.columns(&format!("SHOW THING totals AS OF '{}'", db.now())), db.columns("SHOW THING totals"));
}

#[test]
fn a_change_dates_from_its_commit_not_from_its_begin() {
    let db = shop();
    totals(&db, "INTO kept KEEP 1 DAYS", "");
    let writer = db.connect();
    writer.run(&format!("BEGIN; {RAISE}; TABLE kept"));
    let before_commit = db.now();
    writer.run("COMMIT");
    assert_eq!(totals_as_of(&db, &before_commit), AT_FIRST);
    assert_eq!(totals_as_of(&db, &db.now()), RAISED);
}

#[test]
fn keys_and_times_take_bind_parameters() {
    let db = shop();
    totals(&db, "KEEP 1 DAYS", "");
    let then: SystemTime = db.client().query_one("SELECT clock_timestamp()", &[]).unwrap().get(0);
    db.run(RAISE);
    let row = db.client().query_one("SHOW THING totals KEYS ($1) AS OF $2", &[&1, &then]).unwrap();
    assert_eq!(row.get::<_, i64>("qty"), 5);
    let row = db.client().query_one("SHOW THING totals HISTORY $1", &[&1]).unwrap();
    assert_eq!(row.get::<_, &str>("cause"), "lines update");
}

#[test]
fn history_finds_a_key_by_value_with_all_its_rows() {
    let db = shop();
    db.thing("t", "KEY price KEEP 1 DAYS", "SELECT price, orderno, sum(qty) AS qty FROM lines GROUP BY 1, 2");
    db.run("UPDATE lines SET qty = qty + 1");
    let mut records = history(&db, "t", "1.5000");
    records.sort();
    assert_eq!(records, ["2>3", "5>6"]);
    assert_eq!(db.rows("SHOW THING t HISTORY NULL").len(), 1);
}

#[test]
fn history_is_off_until_keep_and_stores_nothing() {
    let db = shop();
    let thing = db.totals();
    let (footprint, rows) = (db.footprint(), stored_rows(&db));
    let assert_off = || {
        db.run(RAISE);
        db.run(LOWER);
        for show in ["HISTORY '1'".to_owned(), format!("AS OF '{}'", db.now())] {
            db.fails(&format!("SHOW THING totals {show}")).with_code(sqlstate::WRONG_STATE).naming("KEEP");
        }
        assert_eq!((db.footprint(), stored_rows(&db)), (footprint.clone(), rows));
        assert!(!db.status(&thing, "definition").contains("KEEP"));
    };
    assert_off();
    for _ in 0..2 {
        let before = db.now();
        db.connect().run("SET THING totals KEEP 7 DAYS");
        assert!(db.status(&thing, "definition").contains("KEEP 7 DAYS"));
        db.run(RAISE);
        assert_eq!(history(&db, "totals", "1"), ["5>10"]);
        db.fails(&format!("SHOW THING totals AS OF '{before}'")).with_code(sqlstate::INVALID_PARAMETER);
        db.run("SET THING totals KEEP 0 DAYS");
        assert_off();
    }
}

#[test]
fn a_write_that_was_open_when_keep_came_is_recorded() {
    let db = shop();
    db.totals();
    let writer = db.connect();
    writer.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {RAISE}"));
    let keep = db.start("SET THING totals KEEP 1 DAYS").blocked_or_done();
    let kept_from = keep.is_done().then(|| db.now());
    writer.run("COMMIT");
    keep.finish();
    if let Some(time) = kept_from {
        assert_eq!(totals_as_of(&db, &time), AT_FIRST);
    }
    assert_eq!(totals_as_of(&db, &db.now()), RAISED);
}

#[test]
fn a_time_before_the_history_is_refused_naming_the_earliest() {
    let db = shop();
    db.set_clock("2124-03-01 13:00+00");
    totals(&db, "KEEP 2 DAYS", "");
    db.set_clock("2124-03-02 13:00+00");
    db.fails("SHOW THING totals AS OF '2124-03-01 12:59+00'")
        .with_code(sqlstate::INVALID_PARAMETER)
        .naming("2124-03-01 13:00:00");
    assert_eq!(totals_as_of(&db, "2124-03-01 13:00+00"), AT_FIRST);
}

#[test]
fn a_time_at_which_the_thing_was_paused_is_refused() {
    let db = shop();
    totals(&db, "KEEP 1 DAYS", "");
    let [before, paused, resumed] =
        ["SELECT", &format!("PAUSE THING totals; {RAISE}"), "RESUME THING totals"].map(|step| {
            db.run(step);
            db.now()
        });
    db.run(LOWER);
    assert_eq!(totals_as_of(&db, &before), AT_FIRST);
    db.fails(&format!("SHOW THING totals AS OF '{paused}'")).with_code(sqlstate::INVALID_PARAMETER);
    assert_eq!(totals_as_of(&db, &resumed), RAISED);
    assert_eq!(history(&db, "totals", "1"), ["5>10", "10>5"]);
}

#[test]
fn a_new_day_is_a_change_that_dates_from_its_refresh() {
    let db = shop();
    db.set_clock("2124-03-01 13:00+00");
    let query = "SELECT orderno, sum(qty) * extract(day FROM current_date) AS qty FROM lines GROUP BY 1";
    db.thing("t", "KEY orderno KEEP 9 DAYS", query);
    db.set_clock("2124-03-02 06:00+00");
    db.run("REFRESH THING t");
    assert_eq!(history(&db, "t", "1"), ["5>10"]);
    for (time, qty) in [("03-01 23:59", "5"), ("03-02 00:00", "5"), ("03-02 05:59", "5"), ("03-02 06:00", "10")] {
        assert_eq!(db.pick(&["qty"], &format!("SHOW THING t KEYS (1) AS OF '2124-{time}+00'")), [qty], "{time}");
    }
}

#[test]
fn history_goes_on_through_a_replace_and_other_ddl() {
    let db = shop();
    totals(&db, "KEEP 3 DAYS", "");
    let at_first = db.now();
    db.run(RAISE);
    let query =
        "SELECT orderno, max(item) AS item, sum(qty) AS qty, 1.0 * count(*) AS line_count FROM lines GROUP BY 1";
    db.run(&format!("CREATE OR REPLACE THING totals KEY orderno AS {query}"));
    db.run("CREATE SCHEMA other; ALTER FOREIGN TABLE totals SET SCHEMA other; ALTER TABLE lines RENAME picked TO done");
    db.run(LOWER);
    assert!(db.row("SELECT definition FROM asql.things").contains("KEEP 3 DAYS"));
    let records = history(&db, "other.totals", "1");
    assert_eq!((&*records[0], &*records[records.len() - 1]), ("5>10", "10>5"));
    assert_eq!(db.pick(&["qty"], &format!("SHOW THING other.totals AS OF '{at_first}'")), ["5", "5", "12"]);
}

#[test]
fn the_worker_prunes_what_is_too_old_and_as_of_stays_right() {
    let db = shop();
    let hours_ago = |hours| db.row(&format!("SELECT now() - interval '{hours} hours'"));
    db.set_clock(&hours_ago(240));
    totals(&db, "KEEP 30 DAYS", "");
    for (hours, write) in [(200, "UPDATE lines SET qty = 99 WHERE id = 1"), (100, RAISE), (10, LOWER)] {
        db.set_clock(&hours_ago(hours));
        db.run(write);
    }
    db.set_clock("");
    let rows = stored_rows(&db);
    db.run("SET THING totals KEEP 2 DAYS");
    wait_until("the old records are gone", || stored_rows(&db) < rows);
    assert_eq!(history(&db, "totals", "1"), ["10>5"]);
    assert_eq!(totals_as_of(&db, &hours_ago(47)), RAISED);

    db.run("SET THING totals KEEP 30 DAYS");
    db.fails(&format!("SHOW THING totals AS OF '{}'", hours_ago(150))).with_code(sqlstate::INVALID_PARAMETER);
}

#[test]
fn mistakes_are_refused_where_they_stand() {
    let db = shop();
    totals(&db, "KEEP 1 DAYS", "");
    db.fails("SHOW THING totals HISTORY 'one'").with_code(sqlstate::DATA_EXCEPTION).at("'one'");
    db.fails("SHOW THING totals AS OF 'noonish'").with_code(sqlstate::DATA_EXCEPTION).at("'noonish'");
    db.fails("SHOW THING totals AS OF NULL").with_code(sqlstate::DATA_EXCEPTION);
    db.fails("SET THING totals KEEP 3 WEEKS").with_code(sqlstate::SYNTAX_ERROR).at("WEEKS");
    for days in ["-1", "1.5", "many", "99999999999"] {
        db.fails(&format!("SET THING totals KEEP {days} DAYS")).at(days);
    }
    for unfinished in
        ["SHOW THING totals HISTORY", "SHOW THING totals AS OF", "SET THING totals", "SET THING totals KEEP"]
    {
        db.fails(unfinished).with_code(sqlstate::SYNTAX_ERROR).with_position();
    }
}
