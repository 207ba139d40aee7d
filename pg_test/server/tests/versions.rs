//! What later versions of PostgreSQL add or do differently. A test of a feature that the server lacks says so, and ends.

use crate::harness::{Db, NO_ROWS, Server, sqlstate, wait_until};

const TABLE: &str = "
    CREATE TABLE t (id int PRIMARY KEY, k int, v int);
    INSERT INTO t VALUES (1, 1, 10), (2, 1, 20), (3, 2, 30)";

const WRITES: [&str; 4] = [
    "INSERT INTO t (id, k, v) VALUES (4, 3, 5), (5, 1, NULL)",
    "UPDATE t SET v = v + 1 WHERE id < 3",
    "UPDATE t SET k = 2 WHERE id = 1",
    "DELETE FROM t WHERE id = 3",
];

fn on(server: &Server, major: i64) -> Option<Db> {
    let db = server.database();
    if db.number("SELECT current_setting('server_version_num')::int / 10000") < major {
        println!("this needs PostgreSQL {major}");
        return None;
    }
    db.run(TABLE);
    Some(db)
}

fn since(major: i64) -> Option<Db> {
    on(Server::shared(), major)
}

#[test]
fn virtual_columns_are_computed_from_each_changed_row() {
    let Some(db) = since(18) else { return };
    db.run(
        "ALTER TABLE t ADD gone int, ADD twice int GENERATED ALWAYS AS (coalesce(v, 7) * 2) VIRTUAL,
                       ADD parity int GENERATED ALWAYS AS (k % 2) VIRTUAL;
         ALTER TABLE t DROP gone;
         CREATE TABLE u (k int PRIMARY KEY); INSERT INTO u VALUES (1), (2), (3), (9);
         CREATE VIEW over_t AS SELECT parity, twice FROM t",
    );
    let things = [
        db.thing("summed", "KEY parity", "SELECT parity, sum(twice), max(twice) FROM t GROUP BY 1"),
        db.thing("viewed", "KEY parity", "SELECT parity, sum(twice) FROM over_t WHERE twice > 12 GROUP BY 1"),
        db.thing("listed", "KEY parity", "SELECT parity, array_agg(twice ORDER BY id) FROM t GROUP BY 1"),
        db.thing("joined", "KEY k", "SELECT u.k, sum(twice) FROM u JOIN t ON t.parity = u.k GROUP BY 1"),
        db.thing("outer_joined", "KEY k", "SELECT u.k, sum(twice) FROM u LEFT JOIN t USING (k) GROUP BY 1"),
        db.thing("whole_rows", "KEY k", "SELECT k, jsonb_agg(t ORDER BY id) FROM t GROUP BY 1"),
    ];
    let set = db.set("s", "t", "parity", &["total SUM(twice)", "large BIT ANY twice > 41"]);
    db.assert_incremental(&things, || db.assert_follows(&things, &WRITES));
    db.assert_current(&set);
    assert_eq!(db.status(&things[0], "strategy"), "delta");

    db.run("ALTER TABLE t ALTER twice SET EXPRESSION AS (v * 3)");
    db.assert_follows(&things, &["UPDATE t SET v = v + 1"]);
    db.assert_loads(&set);
}

#[test]
fn a_new_expression_for_a_stored_column_rebuilds() {
    let Some(db) = since(17) else { return };
    db.run("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (v * 2) STORED");
    let thing = db.thing("totals", "KEY k", "SELECT k, sum(twice) FROM t GROUP BY 1");
    let set = db.set("s", "t", "k", &["total SUM(twice)"]);
    db.assert_follows(&thing, &["ALTER TABLE t ALTER twice SET EXPRESSION AS (v * 3)"]);
    db.assert_loads(&set);
}

#[test]
fn a_live_table_shows_generated_columns_and_starts_over_when_one_changes() {
    let Some(db) = since(18) else { return };
    db.run("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (v * 2) VIRTUAL; CREATE LIVE ON t");
    let cursor = db.row("SELECT cursor FROM asql.changes('t') LIMIT 1");
    let changes = format!("SELECT \"row\" -> 'twice' FROM asql.changes('t', '{cursor}') WHERE key IS NOT NULL");
    db.run("UPDATE t SET v = 4 WHERE id = 1");
    assert_eq!(db.rows(&changes), ["8"]);
    db.run("ALTER TABLE t ALTER twice SET EXPRESSION AS (v * 3)");
    db.fails(&changes).naming("cursor");
}

#[test]
fn rules_stand_beside_a_virtual_column_but_not_on_it() {
    let Some(db) = since(18) else { return };
    db.run("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (v * 2) VIRTUAL");
    db.fails("CREATE RULES ON t (v MIN 0, twice MAX 100)").with_code(sqlstate::NOT_SUPPORTED).at("twice");
    db.run("CREATE RULES ON t (v MIN 0)");
    assert_eq!(db.row(r#"SELECT asql.try_add('t', '{"id": 9, "v": 4}') #> '{row,twice}'"#), "8");
    assert_eq!(db.row(r#"SELECT asql.try_add('t', '{"id": 10, "v": -4}') -> 'status'"#), "422");
}

#[test]
fn infinite_intervals_come_and_go_from_a_sum() {
    let Some(db) = since(17) else { return };
    db.run("ALTER TABLE t ADD took interval DEFAULT '1 day 2 hours'");
    let thing = db.thing("totals", "KEY k", "SELECT k, sum(took), avg(took) FROM t GROUP BY 1");
    let writes = [
        "UPDATE t SET took = 'infinity' WHERE id = 1",
        "UPDATE t SET took = 'infinity' WHERE id = 2",
        "UPDATE t SET took = '-infinity' WHERE id = 3",
        "UPDATE t SET took = '1 month' WHERE id <> 2",
    ];
    db.assert_incremental(&thing, || db.assert_follows(&thing, &writes));
    db.fails("UPDATE t SET took = '-infinity' WHERE id = 1").with_code(sqlstate::DATA_EXCEPTION);
}

#[test]
fn merge_is_followed_also_through_a_view_and_for_rows_without_a_source() {
    let Some(db) = since(17) else { return };
    db.run("CREATE VIEW over_t AS TABLE t");
    let thing = db.thing("totals", "KEY k", "SELECT k, sum(v), min(v) FROM t GROUP BY 1");
    let merge = "MERGE INTO over_t t USING (VALUES (1, 2, 3), (7, 8, 9)) s (id, k, v) ON s.id = t.id
                 WHEN MATCHED THEN UPDATE SET k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.k, s.v)
                 WHEN NOT MATCHED BY SOURCE AND t.id = 3 THEN DELETE RETURNING merge_action()";
    db.assert_incremental(&thing, || db.assert_follows(&thing, &[merge]));
}

#[test]
fn sql_json_is_formatted_under_the_things_own_settings() {
    let Some(db) = since(16) else { return };
    db.run("ALTER TABLE t ADD at timestamptz DEFAULT '2024-01-01 00:00Z'");
    let thing = db.thing("stamps", "KEY k", "SELECT k, max(JSON_ARRAY(at RETURNING text)) FROM t GROUP BY 1");
    db.connect().run("SET TimeZone = 'Asia/Tokyo'; INSERT INTO t VALUES (4, 3, 0)");
    db.assert_current(&thing);
}

#[test]
fn table_functions_can_be_read() {
    for (major, function) in [
        (15, "XMLTABLE('/a' PASSING xmlelement(name a, v) COLUMNS n text PATH '.')"),
        (17, "JSON_TABLE(to_jsonb(ARRAY[v, id]), '$[*]' COLUMNS (n text PATH '$'))"),
    ] {
        let Some(db) = since(major) else { return };
        let thing = db.thing("longest", "KEY k", &format!("SELECT k, max(x.n) FROM t, {function} x GROUP BY 1"));
        db.assert_follows(&thing, &WRITES);
    }
}

#[test]
fn the_least_of_anonymous_rows_is_shared_between_sessions() {
    let Some(db) = since(18) else { return };
    let thing = db.thing("least_row", "KEY k", "SELECT k, min(ROW(v, id))::text FROM t GROUP BY 1");
    for write in WRITES {
        let other = db.connect();
        other.run("SELECT ROW('a'::text, 'b'::text, 1.5)");
        other.assert_follows(&thing, &[write]);
    }
}

#[test]
fn system_user_is_refused() {
    let Some(db) = since(16) else { return };
    db.fails("CREATE THING mine KEY k AS SELECT k, max(system_user) FROM t GROUP BY 1").naming("who is connected");
}

#[test]
fn groups_of_every_level_are_followed() {
    let db = Db::with(TABLE);
    db.run(
        "CREATE VIEW grouped AS SELECT k + 1 AS next, v / 10 AS tens, count(*) FROM t GROUP BY 1, 2 HAVING k + 1 > 0",
    );
    let things = [
        db.thing("regrouped", "KEY next", "SELECT next, sum(count) FROM grouped GROUP BY 1"),
        db.thing("correlated", "KEY k", "SELECT k, (SELECT count(*) FROM t u WHERE u.k = t.k) FROM t GROUP BY 1"),
    ];
    let rolled = "SELECT k, sum(n) FROM (SELECT k, count(*) n FROM t GROUP BY ROLLUP (k, v)) r GROUP BY 1";
    let rolled = db.thing("rolled", "KEY k", rolled);
    db.assert_incremental(&things, || db.assert_follows(&rolled, &WRITES));
}

#[test]
fn an_into_table_with_a_summarizing_index_keeps_one_entry_per_row() {
    let db = Db::with(TABLE);
    let thing = db.thing("totals", "KEY k INTO shown", "SELECT k, sum(v) AS total FROM t GROUP BY 1");
    db.run("CREATE INDEX ON shown USING brin (total); SET enable_seqscan = off");
    db.run("UPDATE t SET v = 1000 WHERE id = 3");
    assert_eq!(db.rows("SELECT k FROM shown WHERE total = 1000"), ["2"]);
    db.run("SET enable_bitmapscan = off");
    assert_eq!(db.rows("SELECT total FROM shown WHERE k = 2"), ["1000"]);
    db.assert_current(&thing);
}

#[test]
fn a_membership_without_set_gives_no_profile() {
    let Some(db) = on(&Server::private(&[]), 16) else { return };
    db.run("GRANT CREATE ON SCHEMA public TO alice; GRANT bob TO alice WITH SET FALSE");
    db.run("ALTER ROLE bob SET asql.things_write = on");
    let (alice, create) = (db.connect_as("alice"), "CREATE QUEUE q DO SELECT 1 TO bob");
    alice.fails(create).naming("may not act as");
    db.run("GRANT bob TO alice WITH SET TRUE");
    alice.run(create);
}

#[test]
fn maintain_allows_upkeep_of_tables_and_no_more() {
    let Some(db) = since(17) else { return };
    db.run("CREATE FUNCTION half(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 / 2'");
    let thing = db.thing("totals", "KEY k INTO shown", "SELECT k, sum(half(v)) FROM t GROUP BY 1");
    db.run("CREATE MATERIALIZED VIEW copied AS TABLE totals; GRANT MAINTAIN ON t, shown, copied, totals TO alice");
    db.run("UPDATE t SET v = v + 2");
    let alice = db.connect_as("alice");
    // These run under a search path of only pg_catalog.
    for statement in ["VACUUM FULL t", "VACUUM FULL shown", "REINDEX TABLE shown", "REFRESH MATERIALIZED VIEW copied"] {
        alice.run(statement);
    }
    assert_eq!(db.rows("TABLE copied EXCEPT TABLE totals"), NO_ROWS);
    alice.assert_denied("PAUSE THING totals");
    db.assert_follows(&thing, &WRITES);
}

#[test]
fn a_databases_transaction_timeout_does_not_end_workers() {
    let Some(db) = since(17) else { return };
    db.run(&format!("ALTER DATABASE {} SET transaction_timeout = '50ms'", db.name));
    db.run("CREATE QUEUE q DO INSERT INTO t SELECT 9, 9, 9 FROM pg_sleep(0.3) TO CURRENT_USER");
    db.run("SELECT asql.push('q', '1')");
    wait_until("the job has run", || db.holds("EXISTS (SELECT FROM t WHERE id = 9)"));
}
