//! Dump and restore need no script.

use crate::harness::shop::{LINE_WRITES, TOTALS};
use crate::harness::{Db, NO_ROWS, Server, Thing, sqlstate};

/// A shop with every kind of Thing, one of them Alice's, and some sets, after some writes.
struct Original {
    db: Db,
    things: Vec<Thing>,
    sets: [Thing; 3],
}

impl Original {
    fn new() -> Original {
        let db = Db::shop();
        db.run(
            "CREATE TABLE events (at timestamptz) PARTITION BY RANGE (at);
             CREATE TABLE all_events PARTITION OF events DEFAULT;
             INSERT INTO events VALUES ('2024-03-01 23:30+00');
             GRANT CREATE ON SCHEMA public TO alice; GRANT SELECT, TRIGGER ON lines TO alice",
        );
        let by_primary_key = "SELECT o.orderno, o.salesman, sum(l.qty)
            FROM orders o JOIN lines l USING (orderno) GROUP BY o.orderno";
        let by_size = |source| format!("SELECT line_count, count(*) FROM {source} GROUP BY 1");
        let days = "SELECT at::date AS day, count(*) FROM events GROUP BY 1";
        db.thing("days", "KEY day TIME ZONE 'Asia/Tokyo'", days);
        let mut things = db.one_of_each().to_vec();
        things.extend([
            Thing::new("days", &days.replace("at::", "timezone('Asia/Tokyo', at)::")),
            db.connect_as("alice").thing("hers", "KEY orderno", TOTALS),
            db.thing("with_table", "KEY orderno INTO kept", TOTALS),
            db.thing("itself", "KEY orderno INTO itself", TOTALS),
            db.thing("by_primary_key", "KEY orderno", by_primary_key),
            // These sort before what they read.
            db.thing("above_a_thing", "KEY line_count", &by_size("totals")),
            db.thing("above_a_table", "KEY line_count", &by_size("kept")),
        ]);
        let sets =
            [db.connect_as("alice").picking(), db.every_cell(), db.set("instants", "events", "at", &["n COUNT"])];
        db.run("GRANT SELECT ON totals, picking TO bob; CREATE INDEX kept_by_qty ON kept (qty)");
        db.run(&LINE_WRITES.join(";"));
        Original { db, things, sets }
    }

    fn restore_archive(&self, options: &[&str]) -> Db {
        let copy = Server::shared().database_without_extension();
        copy.restore_archive_of(&self.db, options);
        copy
    }

    fn assert_works_in(&self, copy: &Db) {
        assert_eq!(copy.things(), self.db.things());
        assert_eq!(copy.sets(), self.db.sets());
        copy.assert_loads(&self.sets);
        copy.assert_alive(&self.things);
        copy.assert_follows(&self.things, &["INSERT INTO events VALUES ('2024-03-01 22:00+00')"]);
        copy.assert_current(&self.sets);
        copy.assert_exact(&Thing::new("kept", TOTALS));
        copy.fails("DELETE FROM kept").naming("with_table");
        assert!(copy.holds("to_regclass('kept_by_qty') IS NOT NULL"));
        assert!(copy.holds("has_table_privilege('bob', 'totals', 'SELECT')"));
        assert!(copy.holds("has_table_privilege('bob', 'picking', 'SELECT')"));
    }
}

#[test]
fn plain() {
    let original = Original::new();
    let copy = original.db.restored(&[]);
    original.assert_works_in(&copy);
    let definitions =
        "SELECT definition FROM asql.things ORDER BY thing; SELECT definition FROM asql.cells ORDER BY cells";
    assert_eq!(copy.rows(definitions), original.db.rows(definitions));
    copy.connect_as("alice").run("REFRESH THING hers; DROP CELLS picking");
}

#[test]
fn plain_with_inserts_and_without_owners() {
    let original = Original::new();
    original.assert_works_in(&original.db.restored(&["--inserts", "--no-owner"]));
}

#[test]
fn parallel() {
    let original = Original::new();
    original.assert_works_in(&original.restore_archive(&["--jobs=4"]));
}

#[test]
fn in_a_single_transaction() {
    let original = Original::new();
    original.assert_works_in(&original.restore_archive(&["--single-transaction"]));
}

#[test]
fn over_itself_with_clean() {
    let original = Original::new();
    original.db.psql(&original.db.dump(&["--clean", "--if-exists"]));
    original.assert_works_in(&original.db);
}

#[test]
fn schema_only() {
    let original = Original::new();
    let copy = original.db.restored(&["--schema-only"]);
    assert_eq!(copy.rows("TABLE totals"), NO_ROWS);
    original.assert_works_in(&copy);
}

#[test]
fn data_only_does_not_double_anything() {
    let original = Original::new();
    for options in [&["--data-only"][..], &["--data-only", "--disable-triggers"]] {
        let copy = original.db.restored(&["--schema-only"]);
        copy.psql(&original.db.dump(options));
        let read = "TABLE totals ORDER BY 1; TABLE kept ORDER BY 1; SHOW CELLS picking";
        assert_eq!(copy.rows(read), original.db.rows(read));
        original.assert_works_in(&copy);
    }
}

#[test]
fn restored_things_hold_their_sources_and_drop_cleanly() {
    let original = Original::new();
    let copy = original.db.restored(&[]);
    copy.fails("DROP TABLE events").with_code(sqlstate::DEPENDENT_OBJECTS).naming("days");
    for db in [&original.db, &copy] {
        for thing in &original.things {
            db.run(&format!("DROP THING IF EXISTS {} CASCADE", thing.name));
        }
        db.run("DROP CELLS picking, every_cell, instants");
    }
    assert_eq!(copy.footprint(), original.db.footprint());
}

#[test]
fn a_database_cloned_from_a_template_has_sets_of_its_own() {
    let mut original = Original::new();
    let mut clone = Server::shared().database_without_extension();
    let admin = Db::empty();
    assert!(admin.holds(&format!("pg_terminate_backend({}, 60000)", original.db.pid)));
    admin.run(&format!("DROP DATABASE {} WITH (FORCE)", clone.name));
    admin.run(&format!("CREATE DATABASE {} TEMPLATE {}", clone.name, original.db.name));
    clone.reconnect();
    original.db.reconnect();
    original.assert_works_in(&clone);
    original.db.assert_current(&original.sets);
}

#[test]
fn writes_made_without_the_library_are_made_up_for() {
    let mut db = Server::private(&[]).database();
    db.run(
        "CREATE TABLE a (k int, v int); CREATE TABLE b (LIKE a); INSERT INTO a VALUES (1, 1); INSERT INTO b TABLE a",
    );
    let things = ["a", "b"]
        .map(|table| db.thing(&format!("of_{table}"), "KEY k", &format!("SELECT k, sum(v) FROM {table} GROUP BY k")));
    let restart = |db: &mut Db, statements: &[&str]| {
        statements.iter().for_each(|statement| db.run(statement));
        db.server.restart();
        db.reconnect();
    };
    restart(&mut db, &["ALTER SYSTEM SET shared_preload_libraries = plpgsql"]);
    db.run("ALTER TABLE a DISABLE TRIGGER ALL; UPDATE a SET v = 2; ALTER TABLE a ENABLE TRIGGER ALL");
    let trigger = db.row("SELECT quote_ident(min(tgname)) FROM pg_trigger WHERE tgrelid = 'b'::regclass");
    db.run(&format!("DROP TRIGGER {trigger} ON b; UPDATE b SET v = 3"));

    // No worker can start.
    restart(&mut db, &["ALTER SYSTEM RESET ALL", "ALTER SYSTEM SET max_worker_processes = 0"]);
    db.assert_exact(&things);
    things.iter().for_each(|thing| db.assert_stale(thing));

    restart(&mut db, &["ALTER SYSTEM RESET ALL"]);
    things.iter().for_each(|thing| db.wait_for_state(thing, "active"));
    db.run("SET session_replication_role = replica; INSERT INTO a VALUES (1, 5); INSERT INTO b VALUES (1, 5)");
    db.assert_current(&things);
}
