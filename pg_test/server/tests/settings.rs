//! Settings that change a result are the creator's, whoever writes or reads.

use crate::harness::Db;

/// `value` depends on `setting`. The Thing is made under `ours`, and written under `theirs`.
fn stays_pinned(setting: &str, ours: &str, theirs: &str, value: &str) {
    let db = Db::with("CREATE TABLE events (at timestamptz, span interval, ratio float8, bytes bytea, day text)");
    let insert = "INSERT INTO events
        VALUES ('2024-03-01 23:30+00', '26 hours', 1 / 3::float8, 'a', '01/02/2024')";
    db.run(&format!("SET {setting} = '{ours}'; {insert}"));
    let query = |more| format!("SELECT {value} AS k, count(*){more} FROM events GROUP BY 1");
    let things = [
        db.thing("by_delta", "KEY k", &query("")),
        db.thing("by_regroup", "KEY k", &query(", count(DISTINCT day) AS days")),
    ];
    let key = db.row("SELECT k FROM by_delta");

    let other = db.connect();
    other.run(&format!("SET {setting} = '{theirs}'"));
    let their_setting = other.row(&format!("SHOW {setting}"));
    assert_ne!(other.row(&format!("SELECT {value} FROM events")), key);
    db.assert_incremental(&things, || {
        other.run(&format!("BEGIN; {insert}"));
        for thing in &things {
            let rows = other.rows(&format!("SELECT k, count FROM {}", thing.name));
            assert_eq!(rows, [format!("{key}|2")]);
        }
        other.run("COMMIT");
    });
    assert!(other.rows("VERIFY THING by_delta").is_empty());
    other.run("REFRESH THING by_delta");
    db.assert_current(&things);
    assert_eq!(other.row(&format!("SHOW {setting}")), their_setting);
}

#[test]
fn time_zone() {
    stays_pinned("TimeZone", "Asia/Tokyo", "America/Lima", "at::date");
}

#[test]
fn date_style() {
    stays_pinned("DateStyle", "German", "ISO", "at::text");
    stays_pinned("DateStyle", "ISO, DMY", "ISO, MDY", "day::date");
}

#[test]
fn interval_style() {
    stays_pinned("IntervalStyle", "iso_8601", "postgres", "span::text");
}

#[test]
fn float_digits() {
    stays_pinned("extra_float_digits", "-10", "1", "ratio::text");
}

#[test]
fn bytea_output() {
    stays_pinned("bytea_output", "escape", "hex", "bytes::text");
}

#[test]
fn the_time_zone_clause_overrides_the_creators() {
    let db = Db::with("CREATE TABLE events (at timestamptz)");
    let query = "SELECT at::date AS day, count(*) FROM events GROUP BY 1";
    db.thing("days", "KEY day TIME ZONE 'Asia/Tokyo'", query);
    db.run("INSERT INTO events VALUES ('2024-03-01 23:30+00')");
    assert_eq!(db.rows("TABLE days"), ["2024-03-02|1"]);
    assert_eq!(db.row("SHOW TimeZone"), "UTC");
}

#[test]
fn search_path() {
    let db = Db::shop();
    db.run(
        "CREATE SCHEMA ours; CREATE SCHEMA theirs;
         CREATE FUNCTION ours.rate() RETURNS int IMMUTABLE LANGUAGE sql RETURN 2;
         CREATE FUNCTION theirs.rate() RETURNS int IMMUTABLE LANGUAGE sql RETURN 1000;
         CREATE FUNCTION rated(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
           AS 'BEGIN RETURN n * rate(); END';
         CREATE TABLE theirs.orders (LIKE orders);
         SET search_path = public, ours",
    );
    let query = "SELECT salesman, sum(rated(qty)) FROM lines JOIN orders USING (orderno) GROUP BY 1";
    let thing = db.thing("t", "KEY salesman", query);
    let writer = db.connect();
    writer.run("SET search_path = theirs, public; CREATE TEMP TABLE orders (orderno int)");
    db.assert_incremental(&thing, || writer.run("UPDATE lines SET qty = qty + 1"));
    writer.run("REFRESH THING t");
    db.assert_current(&thing);
    assert_eq!(writer.row("SHOW search_path"), "theirs, public");
}

#[test]
fn a_failed_expression_gives_the_writer_its_settings_back() {
    let db = Db::shop();
    let query = "SELECT orderno, sum(length(to_timestamp(10 / qty)::text)) FROM lines GROUP BY 1";
    db.thing("t", "KEY orderno TIME ZONE 'Asia/Tokyo'", query);
    db.run("BEGIN; SAVEPOINT s");
    db.fails("UPDATE lines SET qty = 0; TABLE t");
    db.run("ROLLBACK TO s");
    assert_eq!(db.row("SHOW TimeZone"), "UTC");
}

#[test]
fn a_renamed_text_search_configuration_stops_only_a_thing_that_could_use_it() {
    let db = Db::with(
        "CREATE TABLE notes (k int, body text);
         CREATE TEXT SEARCH CONFIGURATION ours (COPY = english);
         SET default_text_search_config = 'public.ours'",
    );
    let plain = db.thing("plain", "KEY k", "SELECT k, count(*) FROM notes GROUP BY k");
    let words = db.thing("words", "KEY k", "SELECT k, sum(length(to_tsvector(body))) FROM notes GROUP BY k");
    db.run("RESET default_text_search_config");
    let veteran = db.connect();
    let insert = "INSERT INTO notes VALUES (1, 'the cats')";
    veteran.run(insert);
    db.run("ALTER TEXT SEARCH CONFIGURATION ours RENAME TO renamed");
    for conn in [&veteran, &db.connect()] {
        conn.assert_incremental(&plain, || conn.run(insert));
        conn.assert_stale(&words);
    }
    assert_eq!(db.rows("TABLE plain"), ["1|3"]);

    db.run("ALTER TEXT SEARCH CONFIGURATION renamed RENAME TO ours; REFRESH THING words");
    assert_eq!(db.rows("TABLE words"), ["1|3"]);
    assert_eq!(db.status(&words, "state"), "active");
}
