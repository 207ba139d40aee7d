//! DDL never leaves a Thing silently wrong, or a source unwritable.

use crate::harness::shop::{LINE_WRITES, TOTALS};
use crate::harness::{Db, NO_ROWS, Thing, sqlstate};

/// After each statement, a backend that already knew the Things still keeps them, as does a new one.
fn survives(statements: &[&str]) {
    let db = Db::shop();
    let things = db.one_of_each();
    let veteran = db.connect();
    veteran.assert_alive(&things);
    for statement in statements {
        println!("{statement}");
        db.run(statement);
        veteran.assert_alive(&things);
    }
    db.connect().assert_alive(&things);
}

#[test]
fn unused_columns_come_go_and_change_type() {
    survives(&[
        "ALTER TABLE lines ADD note text DEFAULT 'none'",
        "ALTER TABLE lines ADD stamp float8 DEFAULT random()",
        "ALTER TABLE lines ALTER picked TYPE text",
        "ALTER TABLE lines DROP id; ALTER TABLE orders DROP customer",
    ]);
}

#[test]
fn tables_are_rewritten_and_indexes_come_and_go() {
    survives(&[
        "VACUUM FULL",
        "CLUSTER lines USING lines_by_order",
        "REINDEX SCHEMA asql_store",
        "DROP INDEX lines_by_order; ALTER TABLE orders DROP CONSTRAINT orders_pkey",
        "CREATE INDEX CONCURRENTLY ON lines (orderno DESC) WHERE qty > 5",
        "ALTER TABLE lines OWNER TO alice",
    ]);
}

#[test]
fn triggers_cannot_be_switched_off() {
    survives(&[
        "ALTER TABLE lines DISABLE TRIGGER ALL",
        "ALTER TABLE lines ENABLE TRIGGER ALL",
        "SET session_replication_role = replica; UPDATE lines SET qty = qty + 1",
        "ALTER TABLE lines DISABLE TRIGGER USER; DELETE FROM lines WHERE id = 1;
         ALTER TABLE lines ENABLE TRIGGER USER",
    ]);
}

#[test]
fn triggers_cannot_be_dropped_or_bent() {
    let each_trigger = |command| {
        format!(
            "DO $$ DECLARE t name; BEGIN
               FOREACH t IN ARRAY ARRAY(SELECT tgname FROM pg_trigger WHERE tgrelid = 'lines'::regclass)
               LOOP EXECUTE format('{command}', t); END LOOP;
             END $$"
        )
    };
    survives(&[
        &each_trigger("DROP TRIGGER %I ON lines"),
        &each_trigger("ALTER TABLE lines ENABLE REPLICA TRIGGER %I"),
    ]);
}

#[test]
fn truncate() {
    let db = Db::shop();
    let things = db.one_of_each();
    let insert = LINE_WRITES[0];
    db.assert_follows(
        &things,
        &[
            &format!("{insert}; SAVEPOINT s; TRUNCATE lines; {insert}; ROLLBACK TO s"),
            &format!("{insert}; TRUNCATE lines; {insert}"),
            "TRUNCATE orders",
            "TRUNCATE lines, orders RESTART IDENTITY; INSERT INTO orders VALUES (1, 1, 'ann')",
        ],
    );
    assert!(db.counter(&things[0], "full_recomputes") > 0);
    db.assert_alive(&things);
    db.run("BEGIN; TRUNCATE lines; ROLLBACK");
    db.assert_alive(&things);
}

#[test]
fn a_cleaner_truncates_every_table() {
    let db = Db::shop();
    let things = db.one_of_each();
    let kept = db.thing("t", "KEY orderno INTO kept", TOTALS).read_from("kept");
    let tables = db.rows(
        "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
         WHERE schemaname NOT IN ('pg_catalog', 'information_schema')",
    );
    let one_by_one: String = tables.iter().map(|table| format!("TRUNCATE {table};")).collect();
    for clean in [
        format!("TRUNCATE {} RESTART IDENTITY", tables.join(", ")),
        one_by_one.replace(';', " CASCADE;"),
        format!("DO $$ BEGIN {one_by_one} END $$"),
    ] {
        db.run(&clean);
        assert_eq!(db.rows("TABLE totals"), NO_ROWS);
        db.run("INSERT INTO orders VALUES (3, 1, 'ann')");
        db.assert_alive(&things);
        db.assert_exact(&kept);
    }
}

#[test]
fn everything_may_be_renamed_and_moved() {
    let db = Db::shop();
    let [totals, sales, variety, shares] = db.one_of_each();
    let veteran = db.connect();
    veteran.assert_alive(&totals);
    db.run(
        "ALTER TABLE lines RENAME qty TO amount;
         ALTER TABLE lines RENAME picked TO qty;
         ALTER TABLE lines RENAME TO rows;
         CREATE SCHEMA old; ALTER TABLE rows SET SCHEMA old; ALTER TABLE sales SET SCHEMA old;
         ALTER SCHEMA old RENAME TO moved;
         ALTER TABLE totals RENAME TO sums;
         CREATE TABLE lines (LIKE moved.rows)",
    );
    let names = [("sums", totals), ("moved.sales", sales), ("variety", variety), ("shares", shares)];
    let things = names.map(|(name, thing)| {
        let query = thing.query.replace("lines", "moved.rows").replace("qty)", "amount)");
        Thing::new(name, &query)
    });
    let writes = [
        "UPDATE moved.rows SET amount = amount + 1, orderno = 2 WHERE id < 3",
        "UPDATE orders SET salesman = 'cat'; INSERT INTO lines (id, orderno) VALUES (1, 1)",
    ];
    veteran.assert_follows(&things, &writes);
    db.connect().assert_follows(&things, &["DELETE FROM moved.rows WHERE id = 1"]);
    assert_eq!(db.things(), ["moved.sales", "shares", "sums", "variety"]);
    assert!(db.status(&things[0], "definition").contains("moved.rows"));
}

#[test]
fn ddl_may_come_between_a_write_and_its_commit() {
    let db = Db::shop();
    let things = db.one_of_each();
    for ddl in [
        "ALTER TABLE lines DROP picked, ADD note text DEFAULT 'x'",
        "ALTER TABLE lines ALTER price TYPE float8",
        "ALTER TABLE totals RENAME TO t; ALTER TABLE t RENAME TO totals",
        "DROP INDEX lines_by_order",
    ] {
        db.assert_follows(&things, &[&format!("{}; {ddl}; {}", LINE_WRITES[0], LINE_WRITES[1])]);
    }
}

#[test]
fn what_a_thing_uses_goes_only_with_cascade() {
    let db = Db::shop();
    db.run(
        "CREATE VIEW big AS SELECT orderno, qty FROM lines WHERE qty > 1;
         CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 2 * n",
    );
    let query = "SELECT salesman, sum(twice(qty)) FROM orders JOIN big USING (orderno) GROUP BY 1";
    let thing = db.thing("precious", "KEY salesman READS customers INTO kept", query);
    for drop in [
        "DROP TABLE orders",
        "DROP TABLE customers",
        "DROP VIEW big",
        "DROP FUNCTION twice",
        "ALTER TABLE orders DROP salesman",
    ] {
        db.fails(drop).with_code(sqlstate::DEPENDENT_OBJECTS).naming("precious");
        db.run(&format!("BEGIN; {drop} CASCADE"));
        assert_eq!(db.things(), NO_ROWS, "{drop}");
        let left = "SELECT relname FROM pg_class
            WHERE relname IN ('precious', 'kept') OR relnamespace = 'asql_store'::regnamespace";
        assert_eq!(db.rows(left), NO_ROWS, "{drop}");
        db.run(&format!("{}; ROLLBACK", LINE_WRITES[0]));
    }
    db.fails("ALTER TABLE orders ALTER salesman TYPE varchar(9)").naming("precious");
    db.assert_alive(&thing);
}

#[test]
fn a_primary_key_that_the_grouping_relies_on_stays() {
    let db = Db::shop();
    db.thing("named", "KEY id", "SELECT id, name, count(*) FROM customers GROUP BY id");
    db.fails("ALTER TABLE customers DROP CONSTRAINT customers_pkey").naming("named");
}

#[test]
fn a_replaced_view_rebuilds_the_thing_and_its_new_source_is_watched() {
    let db = Db::shop();
    db.run("CREATE VIEW inside AS SELECT orderno, qty FROM lines; CREATE VIEW outside AS TABLE inside");
    let thing = db.thing("t", "KEY orderno", "SELECT orderno, sum(qty) FROM outside GROUP BY 1");
    let veteran = db.connect();
    veteran.assert_alive(&thing);
    db.run(
        "CREATE OR REPLACE VIEW inside AS
         SELECT orderno, qty FROM lines JOIN orders USING (orderno) WHERE salesman = 'ann'",
    );
    veteran.assert_alive(&thing);
    veteran.assert_follows(&thing, &["UPDATE orders SET salesman = 'ann'"]);

    db.run("CREATE OR REPLACE VIEW inside AS SELECT orderno, customer AS qty FROM orders");
    db.run("DROP TABLE lines");
    veteran.assert_follows(&thing, &["UPDATE orders SET customer = 4"]);
}

#[test]
fn a_replaced_function_rebuilds_the_thing() {
    let db = Db::shop();
    let define = |factor| {
        db.run(&format!(
            "CREATE OR REPLACE FUNCTION scaled(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n * {factor};
             CREATE OR REPLACE FUNCTION step(a int, n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
               AS 'BEGIN RETURN a + n * {factor}; END'"
        ));
    };
    define(2);
    db.run(
        "CREATE FUNCTION wrapped(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN scaled(n) + 1;
         CREATE AGGREGATE total(int) (SFUNC = step, STYPE = int, INITCOND = '0');
         CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = step)",
    );
    let things = [
        ("direct", "sum(scaled(qty))"),
        ("nested", "sum(wrapped(qty))"),
        ("by_aggregate", "total(qty)"),
        ("by_operator", "sum(1 ### qty)"),
    ]
    .map(|(name, value)| db.thing(name, "KEY orderno", &format!("SELECT orderno, {value} FROM lines GROUP BY 1")));
    let veteran = db.connect();
    veteran.assert_alive(&things);
    define(3);
    veteran.assert_alive(&things);
}

#[test]
fn a_renamed_enum_label_reaches_a_thing_that_shows_it() {
    let db = Db::with(
        "CREATE TYPE mood AS ENUM ('sad', 'glad');
         CREATE TABLE days (mood mood); INSERT INTO days VALUES ('sad')",
    );
    let thing = db.thing("t", "KEY mood", "SELECT mood::text, count(*) FROM days GROUP BY 1");
    db.run("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'");
    db.assert_follows(&thing, &["INSERT INTO days VALUES ('blue')"]);
}

#[test]
fn ddl_that_would_break_a_rule_is_refused_naming_the_thing() {
    let db = Db::shop();
    db.run(
        "CREATE VIEW v AS SELECT orderno, qty FROM lines;
         CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 2 * n;
         CREATE UNLOGGED TABLE unsafe (LIKE lines);
         CREATE TABLE stranger (LIKE lines)",
    );
    let thing = db.thing("precious", "KEY orderno", "SELECT orderno, sum(twice(qty)) FROM v GROUP BY 1");
    for ddl in [
        "ALTER TABLE lines SET UNLOGGED",
        "CREATE TABLE child () INHERITS (lines)",
        "ALTER TABLE stranger INHERIT lines",
        "ALTER FUNCTION twice VOLATILE",
        "ALTER FUNCTION twice STABLE",
        "CREATE OR REPLACE FUNCTION twice(n int) RETURNS int LANGUAGE sql RETURN n * random()",
        "CREATE OR REPLACE VIEW v AS SELECT orderno, qty FROM unsafe",
        "CREATE OR REPLACE VIEW v AS SELECT orderno, qty FROM lines WHERE random() < 0.5",
        "CREATE OR REPLACE VIEW v AS SELECT orderno, sum::int AS qty FROM precious",
    ] {
        db.fails(ddl).as_refusal().naming("precious");
    }
    db.assert_alive(&thing);
}

#[test]
fn a_dropped_trigger_comes_back_with_a_notice() {
    let db = Db::shop();
    let totals = db.totals();
    for trigger in db.rows("SELECT quote_ident(tgname) FROM pg_trigger WHERE tgrelid = 'lines'::regclass") {
        db.take_notices();
        db.run(&format!("DROP TRIGGER {trigger} ON lines"));
        let notices = db.take_notices();
        assert!(["NOTICE", "totals", "put back"].iter().all(|part| notices.contains(part)), "{trigger}: {notices}");
    }
    db.assert_alive(&totals);
}

#[test]
fn retyping_a_column_behind_reads_rebuilds_the_thing() {
    let db = Db::with(
        "CREATE TABLE s (k int, v int); INSERT INTO s VALUES (1, 100);
         CREATE TABLE rates (r numeric(10, 2)); INSERT INTO rates VALUES (1.26);
         CREATE FUNCTION rate() RETURNS numeric STABLE LANGUAGE sql AS 'SELECT r FROM rates'",
    );
    let thing = db.thing("t", "KEY k READS rates", "SELECT k, sum(v * rate()) FROM s GROUP BY k");
    for (retype, expected) in [("numeric(10, 1)", "1|130.0"), ("numeric(10, 1) USING r * 2", "1|260.0")] {
        db.run(&format!("ALTER TABLE rates ALTER r TYPE {retype}"));
        assert_eq!(db.rows("TABLE t"), [expected]);
        db.assert_current(&thing);
    }
}

#[test]
fn retyping_a_column_of_a_whole_row_rebuilds_the_thing() {
    let db = Db::with("CREATE TABLE s (k int, v int); INSERT INTO s VALUES (1, 1)");
    let thing = db.thing("t", "KEY k", "SELECT k, jsonb_agg(s) -> 0 -> 'v' AS v FROM s GROUP BY k");
    for (retype, expected) in [("int USING v * 100", "1|100"), ("numeric(10, 1)", "1|100.0")] {
        db.run(&format!("ALTER TABLE s ALTER v TYPE {retype}"));
        assert_eq!(db.rows("TABLE t"), [expected]);
        db.assert_current(&thing);
    }
}

#[test]
fn a_composite_key_that_gains_a_field_keeps_its_groups() {
    let db = Db::with(
        "CREATE TYPE pair AS (a int, b int); CREATE TABLE s (k pair, v int); INSERT INTO s VALUES ((1, 2), 10)",
    );
    let query = "SELECT k, sum(v) FROM s GROUP BY k";
    let things = [db.thing("plain", "KEY k", query), db.thing("t", "KEY k INTO kept", query)];
    db.run("ALTER TYPE pair ADD ATTRIBUTE c int");
    db.run("INSERT INTO s VALUES ((1, 2, NULL), 5)");
    db.run("SET enable_seqscan = off");
    for name in ["plain", "t", "kept"] {
        assert_eq!(db.rows(&format!("TABLE {name}")), ["(1,2,)|15"], "{name}");
        assert_eq!(db.rows(&format!("SELECT sum FROM {name} WHERE k = '(1,2,)'::pair")), ["15"], "{name}");
    }
    db.assert_current(&things);
}

#[test]
fn the_columns_of_what_a_thing_writes_cannot_be_changed() {
    let db = Db::shop();
    let thing = db.thing("precious", "KEY orderno INTO kept", TOTALS);
    let hidden = db.hidden_relations("r").into_iter().find(|name| name.ends_with("rows")).unwrap();
    for table in ["kept", "precious", &hidden] {
        let last = db.row(&format!(
            "SELECT attname, atttypid::regtype FROM pg_attribute
             WHERE attrelid = '{table}'::regclass ORDER BY attnum DESC LIMIT 1"
        ));
        let (column, ty) = last.split_once('|').unwrap();
        for change in [
            "ADD extra int".to_owned(),
            format!("DROP {column}"),
            format!("DROP {column}, ADD {column} {ty}"),
            format!("ALTER {column} TYPE text"),
            format!("ALTER {column} TYPE {ty} USING NULL"),
        ] {
            db.fails(&format!("ALTER TABLE {table} {change}")).as_refusal().naming("precious");
        }
    }
    db.assert_alive(&thing);
    db.assert_exact(&thing.read_from("kept"));
}

#[test]
fn a_thing_takes_no_part_in_inheritance() {
    let db = Db::shop();
    let thing = db.thing("precious", "KEY orderno INTO kept", TOTALS);
    db.run("CREATE TABLE stranger (LIKE kept)");
    for table in ["precious", "kept"] {
        for ddl in [
            format!("CREATE TABLE child () INHERITS ({table})"),
            format!("ALTER TABLE stranger INHERIT {table}"),
            format!("ALTER TABLE {table} INHERIT stranger"),
        ] {
            db.fails(&ddl).as_refusal().naming("precious");
        }
    }
    db.assert_alive(&thing);
}

#[test]
fn a_namesake_function_off_the_path_is_none_of_the_things_business() {
    let db = Db::with(
        "CREATE TABLE s (k text, v int); INSERT INTO s VALUES ('A', 1);
         CREATE FUNCTION folded(x text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN lower(x); END';
         CREATE SCHEMA elsewhere AUTHORIZATION bob",
    );
    let thing = db.thing("t", "KEY k", "SELECT folded(k) AS k, sum(v) FROM s GROUP BY 1");
    let bob = db.connect_as("bob");
    db.run("SET lock_timeout = '5s'");
    for function in [
        "lower(int) RETURNS date STABLE LANGUAGE sql AS 'SELECT current_date'",
        "lower(int8) RETURNS int LANGUAGE sql AS 'SELECT 1'",
    ] {
        db.assert_incremental(&thing, || {
            bob.run(&format!("BEGIN; CREATE FUNCTION elsewhere.{function}"));
            let strong = "SELECT relation::regclass, mode FROM pg_locks WHERE pid = pg_backend_pid()
                AND relation IS NOT NULL AND mode NOT IN ('AccessShareLock', 'RowExclusiveLock')";
            assert_eq!(bob.rows(strong), NO_ROWS);
            db.run("INSERT INTO s VALUES ('a', 1)");
            bob.run("COMMIT");
        });
    }
    assert_eq!(db.rows("TABLE t"), ["a|3"]);
}
