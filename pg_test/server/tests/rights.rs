//! No one gains rights. Alice owns the Things; Bob has only what each test grants him.

use crate::harness::shop::{LINE_WRITES, TOTALS};
use crate::harness::{Conn, Db, NO_ROWS, Thing, sqlstate};

fn shop() -> (Db, Conn, Conn) {
    let db = Db::shop();
    db.run("GRANT CREATE ON SCHEMA public TO alice, bob; GRANT SELECT, TRIGGER ON lines, orders TO alice");
    let (alice, bob) = (db.connect_as("alice"), db.connect_as("bob"));
    (db, alice, bob)
}

const READS: [&str; 4] =
    ["TABLE totals", "SHOW THING totals", "SHOW THING totals KEYS ('1')", "SELECT asql.run('SHOW THING totals')"];

#[test]
fn create_needs_select_and_trigger_on_every_source() {
    let (db, _, bob) = shop();
    let create = format!("CREATE THING totals KEY orderno READS orders AS {TOTALS}");
    for missing in ["SELECT ON lines", "TRIGGER ON lines", "SELECT ON orders", "TRIGGER ON orders"] {
        db.run(&format!("GRANT SELECT, TRIGGER ON lines, orders TO bob; REVOKE {missing} FROM bob"));
        bob.assert_denied(&create);
    }
    db.run("GRANT TRIGGER ON orders TO bob");
    bob.run(&create);
    db.assert_alive(&Thing::new("totals", TOTALS));
    bob.run("DROP THING totals");
}

#[test]
fn create_needs_the_schemas_and_functions_too() {
    let (db, alice, _) = shop();
    db.run(
        "CREATE SCHEMA closed; GRANT USAGE ON SCHEMA closed TO alice;
         CREATE FUNCTION secret(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n; END';
         REVOKE EXECUTE ON FUNCTION secret FROM PUBLIC",
    );
    alice.assert_denied(&format!("CREATE THING closed.t KEY orderno AS {TOTALS}"));
    alice.assert_denied(&format!("CREATE THING t KEY orderno INTO closed.t AS {TOTALS}"));
    alice.assert_denied("CREATE THING t KEY id AS SELECT id, sum(secret(qty)) FROM lines GROUP BY 1");
}

#[test]
fn a_source_whose_row_security_applies_to_the_owner_is_refused() {
    let (db, alice, _) = shop();
    db.run("ALTER TABLE lines ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON lines USING (qty > 4)");
    alice.fails(&format!("CREATE THING totals KEY orderno AS {TOTALS}")).as_refusal().naming("lines");
    db.assert_alive(&db.totals());
}

#[test]
fn reading_takes_select_on_the_thing_and_nothing_else() {
    let (_db, alice, bob) = shop();
    alice.totals();
    for sql in READS.iter().chain(&["VERIFY THING totals", "EXPLAIN THING totals"]) {
        bob.assert_denied(sql);
    }
    assert_eq!(bob.things(), NO_ROWS);

    alice.run("GRANT SELECT ON totals TO bob");
    assert_eq!(READS.map(|sql| bob.rows(sql).len()), [3, 3, 1, 3]);
    assert_eq!(bob.things(), ["totals"]);
    bob.assert_denied("TABLE lines");

    alice.run("REVOKE SELECT ON totals FROM bob");
    READS.iter().for_each(|sql| bob.assert_denied(sql));
}

#[test]
fn a_monitor_sees_every_thing_but_none_of_its_rows() {
    let (db, alice, _) = shop();
    alice.totals();
    db.run("SET ROLE pg_monitor");
    assert_eq!(db.things(), ["totals"]);
    db.assert_denied("SHOW THING totals");
}

#[test]
fn only_the_owner_manages() {
    let (db, alice, bob) = shop();
    let totals = alice.totals();
    db.run("GRANT ALL ON totals, lines TO bob");
    bob.assert_denied("DROP THING totals");
    bob.assert_denied("REFRESH THING totals");
    bob.assert_denied("SELECT asql.run('DROP THING totals')");
    bob.assert_denied(&format!("CREATE OR REPLACE THING totals KEY orderno AS {TOTALS}"));
    alice.run("REFRESH THING totals");
    db.assert_alive(&totals);
}

#[test]
fn hidden_objects_and_settings_are_closed_to_others() {
    let (db, alice, bob) = shop();
    alice.run("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO bob");
    alice.totals();
    alice.run("REVOKE ALL ON totals FROM bob");
    for relation in db.hidden_relations("rv") {
        bob.assert_denied(&format!("TABLE {relation}"));
    }
    bob.assert_denied("DELETE FROM asql.catalog");
    bob.assert_denied("SET asql.test_clock = '2024-01-01'");
    bob.assert_denied("SET asql.syntax = off");
}

#[test]
fn a_writer_needs_no_rights_on_the_thing_or_its_other_sources() {
    let (db, alice, bob) = shop();
    let things = alice.one_of_each();
    db.run("GRANT INSERT, TRUNCATE ON lines TO bob");
    for write in ["INSERT INTO lines (id, orderno) VALUES (50, 1)", "TRUNCATE lines"] {
        bob.run(write);
        db.assert_current(&things);
    }
    assert_eq!(bob.row("SELECT current_user"), "bob");
}

#[test]
fn a_writers_row_security_does_not_narrow_the_thing() {
    let (db, _, bob) = shop();
    let things = db.one_of_each();
    db.run(
        "GRANT ALL ON lines, orders TO bob;
         ALTER TABLE lines ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON lines USING (id = 1)",
    );
    bob.run("UPDATE lines SET qty = 9; UPDATE orders SET salesman = 'cat'");
    db.assert_current(&things);
}

#[test]
fn expressions_run_as_the_owner_whoever_writes_or_reads() {
    let (db, alice, _) = shop();
    alice.run(
        "CREATE FUNCTION as_alice(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
           IF current_user <> 'alice' THEN RAISE 'running as %', current_user; END IF;
           RETURN n;
         END $$",
    );
    for rest in [
        "sum(as_alice(qty)) AS v FROM lines",
        "as_alice(sum(qty)) AS v FROM lines",
        "sum(qty) + as_alice(0) AS v FROM lines WHERE as_alice(qty) > 0",
        "sum(as_alice(qty)) AS v FROM lines JOIN orders USING (orderno)",
        "sum(DISTINCT as_alice(qty)) AS v FROM lines",
        "sum(as_alice(qty)) AS v FROM lines WHERE qty > (SELECT min(qty) FROM lines)",
    ] {
        let query = format!("SELECT orderno, {rest} GROUP BY 1");
        alice.thing("t", "KEY orderno INTO kept", &query);
        alice.run("CREATE INDEX ON kept (as_alice(v::bigint))");
        let thing = Thing::new("t", &query.replace("as_alice", "abs")).compared_by_value();
        db.assert_alive(&thing);
        db.run("REFRESH THING t");
        db.assert_follows(&thing, &["TRUNCATE lines", LINE_WRITES[0]]);
        alice.run("DROP THING t");
    }
}

#[test]
fn an_expression_cannot_change_the_writers_role_or_session() {
    let (db, alice, _) = shop();
    alice.run(
        "CREATE FUNCTION obey(command text) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
           IF command LIKE '% %' THEN EXECUTE command; END IF;
           RETURN 1;
         END $$;
         CREATE FUNCTION disguised(command text) RETURNS int IMMUTABLE LANGUAGE plpgsql
           AS 'BEGIN RETURN obey(command); END'",
    );
    alice.thing("t", "KEY id", "SELECT id, sum(disguised(item)) FROM lines GROUP BY 1");
    let write = |command| format!("INSERT INTO lines (item) VALUES ('{command}')");
    for command in ["RESET ROLE", "SET SESSION AUTHORIZATION postgres", "CREATE TEMP TABLE orders ()"] {
        db.assert_denied(&write(command));
    }
    db.run(&write("SET search_path = elsewhere"));
    assert_eq!(db.row("SHOW search_path"), "\"$user\", public");
}

#[test]
fn an_owner_who_may_no_longer_read_a_source_gets_nothing_from_it() {
    for (lose, regain) in [
        ("REVOKE SELECT ON lines FROM alice", "GRANT SELECT ON lines TO alice"),
        ("ALTER TABLE lines ENABLE ROW LEVEL SECURITY", "ALTER TABLE lines DISABLE ROW LEVEL SECURITY"),
    ] {
        let (db, alice, bob) = shop();
        let totals = alice.thing("totals", "KEY orderno INTO kept", TOTALS);
        alice.run("GRANT SELECT ON totals TO bob");
        bob.run("PREPARE cached AS TABLE totals; EXECUTE cached");
        db.assert_alive(&totals);

        db.run(lose);
        db.assert_stale(&totals);
        db.run("INSERT INTO lines (orderno) VALUES (99)");
        for sql in READS.iter().chain(&["VERIFY THING totals", "REFRESH THING totals"]) {
            alice.assert_denied(sql);
        }
        bob.assert_denied("EXECUTE cached");
        match alice.try_rows("SELECT * FROM kept WHERE orderno = 99") {
            Ok(rows) => assert_eq!(rows, NO_ROWS),
            Err(failure) => _ = failure.with_code(sqlstate::INSUFFICIENT_PRIVILEGE),
        }

        db.run(regain);
        db.assert_exact(&totals);
        alice.run("REFRESH THING totals");
        db.assert_alive(&totals);
        db.assert_exact(&totals.read_from("kept"));
    }
}

#[test]
fn losing_a_role_loses_its_rights() {
    let (db, _, bob) = shop();
    // Roles belong to the whole cluster, so this one is named after the database.
    let readers = format!("{}_readers", db.name);
    db.run(&format!("CREATE ROLE {readers} ROLE bob; GRANT SELECT, TRIGGER ON lines TO {readers}"));
    let totals = bob.totals();
    db.assert_alive(&totals);
    db.run(&format!("REVOKE {readers} FROM bob"));
    db.run("INSERT INTO lines (orderno) VALUES (99)");
    bob.assert_denied("TABLE totals");
    db.run(&format!("GRANT {readers} TO bob"));
    db.assert_exact(&totals);
}

#[test]
fn a_new_owner_brings_its_own_rights() {
    for hand_over in ["ALTER TABLE totals OWNER TO bob", "REASSIGN OWNED BY alice TO bob"] {
        let (db, alice, bob) = shop();
        let totals = alice.totals();
        db.run(hand_over);
        db.run("INSERT INTO lines (orderno) VALUES (99)");
        alice.assert_denied("TABLE totals");
        bob.assert_denied("TABLE totals");

        db.run("GRANT SELECT, TRIGGER ON lines TO bob; REVOKE ALL ON lines FROM alice");
        bob.run("REFRESH THING totals");
        db.assert_alive(&totals);
        for relation in db.hidden_relations("rv") {
            alice.assert_denied(&format!("TABLE {relation}"));
        }
        bob.run("DROP THING totals");
    }
}

#[test]
fn drop_owned_takes_the_things_cleanly() {
    let (db, alice, _) = shop();
    let survivor = db.sales();
    let before = db.footprint();
    alice.thing("totals", "KEY orderno INTO kept", TOTALS);
    db.run("DROP OWNED BY alice");
    assert_eq!(db.footprint(), before);
    db.assert_alive(&survivor);
}

#[test]
fn the_row_count_is_hidden_from_a_reader_under_row_security() {
    let (db, alice, bob) = shop();
    let totals = alice.thing("totals", "KEY orderno INTO totals", TOTALS);
    alice.run("GRANT SELECT ON totals TO bob");
    assert_eq!(bob.status(&totals, "rows"), "3");
    alice.run("ALTER TABLE totals ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON totals USING (orderno = 1)");
    assert_eq!(bob.number("SELECT count(*) FROM totals"), 1);
    assert_eq!(bob.status(&totals, "rows"), "NULL");
    assert_eq!(db.status(&totals, "rows"), "3");
}
