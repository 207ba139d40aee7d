//! Queries that use the clock. `asql.test_clock` moves it, so nothing here waits. The dates lie ahead, so that
//! the worker, which has the real clock, refreshes nothing.

use crate::harness::{Conn, Db, Thing};

/// One event at noon on 1 March, two on the 2nd, four on the 3rd. The clock shows 1 March, 13:00.
fn events() -> Db {
    let db = Db::with(
        "CREATE TABLE events (kind text DEFAULT 'sale', at timestamptz);
         INSERT INTO events (at) SELECT '2124-03-01 12:00+00'::timestamptz + day * interval '1 day'
         FROM unnest('{0,1,1,2,2,2,2}'::int[]) day",
    );
    db.set_clock("2124-03-01 13:00+00");
    db
}

fn counting(db: &Db, clauses: &str, condition: &str) -> Thing {
    let query = format!("SELECT kind, count(*) AS n FROM events WHERE {condition} GROUP BY kind");
    db.thing("t", &format!("KEY kind {clauses}"), &query)
}

/// The Thing's state without its reason, and its count.
fn reading(conn: &Conn, thing: &Thing) -> String {
    let state = conn.status(thing, "split_part(state, ':', 1)");
    format!("{state} {}", conn.row("SELECT n FROM t"))
}

#[test]
fn a_query_about_today_goes_stale_when_the_day_turns() {
    for today in ["current_date", "CURDATE()", "now()::date", "date_trunc('day', now())"] {
        let db = events();
        let thing = counting(&db, "", &format!("at::date = {today}"));
        assert!(db.take_notices().contains("day"));
        assert!(db.status(&thing, "waiting_for").contains("day"));
        db.set_clock("2124-03-01 23:59:59+00");
        assert_eq!(reading(&db, &thing), "active 1");
        db.set_clock("2124-03-02 00:00+00");
        assert_eq!(reading(&db, &thing), "stale 2");
        db.run("REFRESH THING t");
        assert_eq!(reading(&db, &thing), "active 2");
    }
}

#[test]
fn the_day_turns_in_the_things_zone() {
    let db = events();
    let thing = counting(&db, "TIME ZONE 'Asia/Tokyo'", "at::date = current_date");
    db.set_clock("2124-03-01 14:59+00");
    assert_eq!(reading(&db, &thing), "active 1");
    db.set_clock("2124-03-01 15:00+00");
    assert_eq!(reading(&db, &thing), "stale 2");
}

#[test]
fn writes_are_followed_within_a_day_and_not_lost_after_it() {
    let db = events();
    let thing = counting(&db, "", "at::date = current_date");
    db.run("INSERT INTO events (at) VALUES ('2124-03-01 01:00+00'), ('2124-03-02 01:00+00')");
    assert_eq!(reading(&db, &thing), "active 2");
    assert_eq!(db.counter(&thing, "full_recomputes"), 0);

    db.set_clock("2124-03-02 08:00+00");
    db.run("BEGIN; INSERT INTO events (at) VALUES ('2124-03-02 02:00+00')");
    assert_eq!(db.row("SELECT n FROM t"), "4");
    db.run("COMMIT");
    assert_eq!(db.row("SELECT n FROM t"), "4");
    db.run("REFRESH THING t");
    assert_eq!(reading(&db, &thing), "active 4");
}

#[test]
fn any_other_use_of_the_clock_lasts_a_minute() {
    let db = events();
    let thing = counting(&db, "", "at < now()");
    assert!(db.take_notices().contains("minute"));
    db.set_clock("2124-03-01 13:00:30+00");
    db.run("INSERT INTO events (at) VALUES ('2124-03-01 13:00:10+00')");
    assert_eq!(reading(&db, &thing), "active 1", "the query's clock stands still");
    db.set_clock("2124-03-01 13:01:01+00");
    assert_eq!(reading(&db, &thing), "stale 2");
}

#[test]
fn every_says_how_long_it_lasts() {
    let db = events();
    let thing = counting(&db, "EVERY '36 hours'", "at < current_timestamp");
    db.set_clock("2124-03-03 00:59+00");
    assert_eq!(reading(&db, &thing), "active 1");
    db.set_clock("2124-03-03 01:01+00");
    assert_eq!(reading(&db, &thing), "stale 3");
}

#[test]
fn the_clock_is_found_inside_a_view() {
    let db = events();
    db.run("CREATE VIEW today AS SELECT current_date AS day");
    let thing = counting(&db, "", "at::date IN (SELECT day FROM today)");
    assert_eq!(reading(&db, &thing), "active 1");
    db.set_clock("2124-03-03 00:00+00");
    assert_eq!(reading(&db, &thing), "stale 4");
}

#[test]
fn a_cached_plan_and_a_dependent_thing_notice_the_new_day() {
    let db = events();
    counting(&db, "", "at::date = current_date");
    db.thing("doubled", "KEY kind", "SELECT kind, sum(2 * n) AS n FROM t GROUP BY kind");
    db.run("PREPARE both_counts AS SELECT t.n, d.n FROM t JOIN doubled d USING (kind)");
    assert_eq!(db.row("EXECUTE both_counts"), "1|2");
    db.set_clock("2124-03-02 00:00+00");
    assert_eq!(db.row("EXECUTE both_counts"), "2|4");
}

#[test]
fn reading_an_into_table_refreshes_it_first() {
    let db = events();
    let thing = counting(&db, "INTO kept", "at::date = current_date");
    db.set_clock("2124-03-02 00:00+00");
    assert_eq!(db.row("SELECT n FROM kept"), "2");
    assert_eq!(reading(&db, &thing), "active 2");
}

#[test]
fn a_thing_without_a_clock_never_goes_stale() {
    let db = events();
    let thing = counting(&db, "", "at < '2124-03-03'");
    db.set_clock("2130-01-01 00:00+00");
    assert_eq!(reading(&db, &thing), "active 3");
}

#[test]
fn without_the_test_clock_the_real_one_counts() {
    let db = events();
    db.set_clock("");
    counting(&db, "", "at::date > CURDATE()");
    assert_eq!(db.row("SELECT n FROM t"), "7");
}

#[test]
fn a_reader_in_a_block_blocks_no_writer_and_refreshes_at_its_commit() {
    let db = events();
    let thing = counting(&db, "INTO kept", "at::date = current_date");
    let writer = db.connect();
    for conn in [&*db, &writer] {
        conn.set_clock("2124-03-02 00:00+00");
    }
    db.run("BEGIN");
    db.take_notices();
    assert_eq!(db.row("SELECT n FROM kept"), "1");
    let notices = db.take_notices();
    assert!(notices.contains("WARNING"), "{notices}");
    writer.run("SET lock_timeout = '5s'; INSERT INTO events (at) VALUES ('2124-03-02 01:00+00')");
    db.assert_stale(&thing);
    db.run("COMMIT");
    assert_eq!(reading(&db, &thing), "active 3");
    assert_eq!(db.row("SELECT n FROM kept"), "3");
}

#[test]
fn a_block_that_has_written_a_source_refreshes_the_into_table_first() {
    let db = events();
    let thing = counting(&db, "INTO kept", "at::date = current_date");
    db.set_clock("2124-03-02 00:00+00");
    db.run("BEGIN; INSERT INTO events (at) VALUES ('2124-03-02 01:00+00')");
    assert_eq!(db.row("SELECT n FROM kept"), "3");
    db.run("COMMIT");
    assert_eq!(reading(&db, &thing), "active 3");
}
