//! `INTO`: the result as a real table.

use crate::harness::shop::{LINE_WRITES, TOTALS};
use crate::harness::{Db, ISOLATION_LEVELS, NO_ROWS, Thing, shop, sqlstate};

/// The Thing `totals`, and its table `kept`.
fn kept(db: &Db) -> (Thing, Thing) {
    let totals = db.thing("totals", "KEY orderno INTO kept", TOTALS);
    let table = totals.read_from("kept");
    (totals, table)
}

#[test]
fn the_table_follows_under_every_strategy() {
    let db = Db::shop();
    let duplicates = "SELECT orderno, count(*) FROM lines GROUP BY orderno, item";
    for (key, query) in [
        ("orderno", TOTALS),
        ("salesman", shop::SALES),
        ("orderno", shop::VARIETY),
        ("orderno", shop::SHARES),
        ("orderno", duplicates),
    ] {
        let thing = db.thing("t", &format!("KEY {key} INTO kept"), query);
        assert_eq!(db.row("SELECT relkind FROM pg_class WHERE relname = 'kept'"), "r");
        for write in LINE_WRITES.iter().chain(&["UPDATE lines SET orderno = NULL WHERE qty > 8"]) {
            db.run(write);
            db.assert_exact(&thing.read_from("kept"));
        }
        db.assert_current(&thing);
        db.run("DROP THING t");
        db.fails("TABLE kept").with_code(sqlstate::UNDEFINED_TABLE);
    }
}

#[test]
fn into_may_name_the_thing_itself() {
    let db = Db::shop();
    let before = db.footprint();
    let totals = db.thing("totals", "KEY orderno INTO public.totals", TOTALS);
    db.run("CREATE INDEX ON totals (qty)");
    db.assert_incremental(&totals, || db.assert_alive(&totals));
    assert_eq!(db.pick(&["qty"], "SHOW THING totals KEYS ('4')"), ["9"]);
    db.fails("DELETE FROM totals").naming("totals");
    db.run("DROP THING totals");
    assert_eq!(db.footprint(), before);
}

#[test]
fn an_existing_table_is_never_taken_over() {
    let db = Db::shop();
    kept(&db);
    for table in ["orders", "lines", "kept"] {
        db.fails(&format!("CREATE THING t KEY orderno INTO {table} AS {TOTALS}")).as_refusal().naming(table);
    }
    assert_eq!(db.number("SELECT count(*) FROM orders"), 5);
}

#[test]
fn changes_to_the_table_are_refused_naming_the_thing() {
    let db = Db::shop();
    let (totals, table) = kept(&db);
    db.run("CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'");
    for sql in [
        "INSERT INTO kept VALUES (9, 9, 9)",
        "UPDATE kept SET qty = 0",
        "DELETE FROM kept",
        "MERGE INTO kept USING orders o ON o.orderno = kept.orderno WHEN MATCHED THEN DELETE",
        "TRUNCATE kept",
        "CREATE TRIGGER t BEFORE UPDATE ON kept FOR EACH ROW EXECUTE FUNCTION nothing()",
        "ALTER TABLE kept ADD CHECK (qty < 1000)",
        "ALTER TABLE kept ADD UNIQUE (line_count)",
        "CREATE UNIQUE INDEX ON kept (line_count)",
        "ALTER TABLE kept ALTER qty SET NOT NULL",
        "ALTER TABLE kept ADD FOREIGN KEY (orderno) REFERENCES orders",
        "ALTER TABLE kept DROP qty",
        "ALTER TABLE kept ALTER qty TYPE text",
        "ALTER TABLE kept SET UNLOGGED",
        "DROP TABLE kept",
    ] {
        db.fails(sql).naming("totals");
    }
    db.assert_alive(&totals);
    db.assert_exact(&table);
}

#[test]
fn users_indexes_are_kept_up() {
    let db = Db::shop();
    let (totals, table) = kept(&db);
    db.run(
        "CREATE EXTENSION amcheck;
         CREATE INDEX by_qty ON kept (qty);
         CREATE INDEX by_mean ON kept ((qty / line_count)) WHERE line_count > 1",
    );
    for rebuild in ["SELECT", "REFRESH THING totals", "VACUUM FULL kept"] {
        db.run(rebuild);
        db.assert_alive(&totals);
        db.run("SELECT bt_index_check('by_qty', true), bt_index_check('by_mean', true)");
    }
    db.run("SET enable_seqscan = off");
    for filter in ["qty > 0", "line_count > 1 AND qty / line_count > 0"] {
        assert_eq!(db.rows(&table.differences(filter)), NO_ROWS);
    }
}

#[test]
fn a_policy_narrows_what_readers_see_but_not_what_is_kept() {
    let db = Db::shop();
    let (totals, table) = kept(&db);
    db.run(
        "GRANT SELECT ON kept TO bob;
         ALTER TABLE kept ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON kept TO bob USING (orderno = 3)",
    );
    db.assert_alive(&totals);
    db.assert_exact(&table);
    let bob = db.connect_as("bob");
    assert_eq!(bob.rows("TABLE kept"), ["3|4|21"]);
    bob.assert_denied("TABLE totals");
}

#[test]
fn replacing_the_thing_keeps_the_tables_grants() {
    let db = Db::shop();
    kept(&db);
    db.run("GRANT SELECT ON kept TO bob");
    let query = TOTALS.replace("sum(qty)", "sum(qty * 2)");
    db.run(&format!("CREATE OR REPLACE THING totals KEY orderno INTO kept AS {query}"));
    assert_eq!(db.connect_as("bob").row("SELECT qty FROM kept WHERE orderno = 3"), "24");
}

#[test]
fn a_transaction_reads_its_own_writes_in_the_table() {
    let db = Db::shop();
    let (totals, table) = kept(&db);
    let both = [table, totals.clone()];
    for level in ISOLATION_LEVELS {
        db.begin(level);
        for step in [LINE_WRITES[0], "SAVEPOINT s", LINE_WRITES[1], "ROLLBACK TO s", LINE_WRITES[2]] {
            db.run(step);
            db.assert_exact(&both);
        }
        db.run("COMMIT");
        db.assert_exact(&both);
    }
    db.assert_current(&totals);
}

#[test]
fn a_read_inside_a_savepoint_that_rolls_back_loses_no_earlier_write() {
    let db = Db::shop();
    let (totals, table) = kept(&db);
    db.run("BEGIN; UPDATE lines SET qty = qty + 1; SAVEPOINT s; TABLE kept; ROLLBACK TO s; COMMIT");
    db.assert_current(&totals);
    db.assert_exact(&table);
}

#[test]
fn a_prepared_read_of_the_table_sees_own_writes() {
    let db = Db::shop();
    kept(&db);
    db.run("CREATE VIEW v AS TABLE kept; PREPARE q AS SELECT qty FROM v WHERE orderno = 2");
    assert_eq!(db.row("EXECUTE q"), "5");
    db.run("BEGIN; UPDATE lines SET qty = 6 WHERE orderno = 2");
    assert_eq!(db.row("EXECUTE q"), "6");
    db.run("UPDATE lines SET qty = 7 WHERE orderno = 2");
    let mut copied = String::new();
    let mut client = db.client();
    let mut copy = client.copy_out("COPY kept (orderno, qty) TO STDOUT").unwrap();
    std::io::Read::read_to_string(&mut copy, &mut copied).unwrap();
    assert!(copied.lines().any(|line| line == "2\t7"), "{copied}");
}

#[test]
fn an_old_snapshot_reads_the_table_exactly_or_fails_to_serialize() {
    let db = Db::shop();
    let (totals, table) = kept(&db);
    let old = db.connect();
    old.begin_with_snapshot("REPEATABLE READ");
    db.run("INSERT INTO lines (orderno) VALUES (1)");
    old.run("INSERT INTO lines (orderno) VALUES (1)");
    match old.try_rows(&table.differences("true")) {
        Ok(differences) => assert_eq!(differences, NO_ROWS),
        Err(failure) => _ = failure.with_code(sqlstate::SERIALIZATION_FAILURE),
    }
    old.run("COMMIT");
    db.assert_current(&totals);
    db.assert_exact(&table);
}

#[test]
fn a_unique_index_built_concurrently_is_refused_and_leaves_nothing() {
    let db = Db::shop();
    let (totals, table) = kept(&db);
    let before = db.footprint();
    db.fails("CREATE UNIQUE INDEX CONCURRENTLY ON kept (line_count)").as_refusal().naming("totals");
    assert_eq!(db.footprint(), before);
    db.run("INSERT INTO lines (orderno) VALUES (5)");
    db.assert_alive(&totals);
    db.assert_exact(&table);
}

#[test]
fn the_hash_index_may_be_renamed_or_dropped() {
    let db = Db::shop();
    let (totals, table) = kept(&db);
    let veteran = db.connect();
    veteran.assert_alive(&totals);
    let hashed = "SELECT indexrelid::regclass FROM pg_index WHERE indrelid = 'kept'::regclass AND indexprs IS NOT NULL";
    for ddl in ["ALTER INDEX {} RENAME TO nicer", "DROP INDEX {}", "DROP INDEX CONCURRENTLY {}"] {
        println!("{ddl}");
        db.run(&ddl.replace("{}", &db.row(hashed)));
        for conn in [&veteran, &db.connect()] {
            conn.assert_alive(&totals);
            conn.assert_exact(&table);
        }
    }
    assert_eq!(db.rows(hashed).len(), 1);
}

#[test]
fn the_hash_index_may_be_put_back_over_updates_that_an_old_snapshot_still_sees() {
    let db = Db::shop();
    let (totals, table) = kept(&db);
    let old = db.connect();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()");
    db.assert_alive(&totals);
    let hashed = "FROM pg_index WHERE indrelid = 'kept'::regclass AND indexprs IS NOT NULL";
    db.run(&format!("DROP INDEX {}", db.row(&format!("SELECT indexrelid::regclass {hashed}"))));
    assert_eq!(db.row(&format!("SELECT indcheckxmin {hashed}")), "t");
    db.assert_alive(&totals);
    db.assert_exact(&table);
}

#[test]
fn thousands_of_reads_between_writes_take_few_locks() {
    let db = Db::with("CREATE TABLE s (k int, v int)");
    let thing = db.thing("t", "KEY k INTO kept", "SELECT k, sum(v) FROM s GROUP BY k");
    db.run(
        "BEGIN;
         DO $$ BEGIN FOR i IN 1..3000 LOOP
           INSERT INTO s VALUES (i, i);
           ASSERT (SELECT sum FROM kept WHERE k = i) = i;
         END LOOP; END $$",
    );
    let locks = db.number("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()");
    assert!(locks < 64, "{locks} locks");
    db.run("COMMIT");
    assert_eq!(db.row("SELECT count(*), sum(sum) FROM kept"), "3000|4501500");
    db.assert_current(&thing);
}

#[test]
fn an_index_whose_condition_takes_the_whole_row_follows_each_commit() {
    let db = Db::shop();
    let totals = db.thing("totals", "KEY orderno INTO kept", TOTALS);
    db.run("CREATE INDEX ON kept (orderno) WHERE kept IS NOT NULL");
    db.assert_alive(&totals);
    db.assert_exact(&totals.read_from("kept"));
}

#[test]
fn what_an_index_calls_does_not_change_the_writers_settings() {
    for index in ["((v + called(0)))", "(called(v))", "(k) WHERE called(1) = 1", "USING gist (s)"] {
        let db = Db::with(
            "CREATE FUNCTION called(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
                 AS $$BEGIN PERFORM set_config('application_name', 'the index', false); RETURN $1; END$$;
             CREATE FUNCTION apart(int, int) RETURNS float8 IMMUTABLE LANGUAGE sql AS 'SELECT public.called($1 - $2)';
             CREATE TYPE span AS RANGE (subtype = int, subtype_diff = apart);
             CREATE TABLE t (k int, s span, v int)",
        );
        let thing = db.thing("x", "KEY k INTO kept", "SELECT k, s, sum(v) AS v FROM t GROUP BY k, s");
        db.run(&format!("CREATE INDEX ON kept {index}"));
        let writer = db.connect();
        writer.run("SET search_path = ''; SET application_name = 'the writer'");
        for _ in 0..2 {
            writer.run("INSERT INTO public.t SELECT n, public.span(n, n + 5), n FROM generate_series(1, 900) n");
        }
        assert_eq!(writer.row("SHOW application_name"), "the writer", "{index}");
        db.assert_exact(&thing.read_from("kept"));
    }
}
