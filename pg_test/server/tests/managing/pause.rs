//! `PAUSE`, `RESUME` and `WITH NO DATA`, with no one else at work.

use super::{LOWER, RAISE, shop, totals, when_big};
use crate::harness::shop::{LINE_WRITES, TABLES, TOTALS};
use crate::harness::{Conn, NO_ROWS, Server, Thing, sqlstate};

fn triggers(conn: &Conn) -> i64 {
    conn.number("SELECT count(*) FROM pg_trigger WHERE tgrelid IN ('lines'::regclass, 'orders'::regclass)")
}

#[track_caller]
fn assert_paused(conn: &Conn, thing: &Thing) {
    assert_eq!(conn.status(thing, "state, progress"), "paused|NULL");
    conn.assert_exact(thing);
}

#[test]
fn a_paused_thing_costs_writers_nothing_and_reads_run_its_query() {
    let db = shop();
    let things = db.one_of_each();
    let (writer, at_first) = (db.connect(), triggers(&db));
    writer.run(RAISE);
    writer.run("PREPARE lookup AS SELECT qty FROM totals WHERE orderno = 1; EXECUTE lookup");
    things.iter().for_each(|thing| db.run(&format!("PAUSE THING {}", thing.name)));
    assert_eq!(triggers(&db), 0);

    let counters = "SELECT version, recomputes, full_recomputes FROM asql.things ORDER BY thing";
    let before = db.rows(counters);
    for write in LINE_WRITES.iter().chain(&[LOWER]) {
        writer.run(write);
        things.iter().for_each(|thing| assert_paused(&writer, thing));
    }
    assert_eq!(writer.row("EXECUTE lookup"), "5");
    assert_eq!(db.rows(counters), before);

    for thing in &things {
        db.run(&format!("RESUME THING {}", thing.name));
        db.assert_current(thing);
    }
    assert_eq!(triggers(&db), at_first);
    assert_eq!(writer.rows_and_scans("EXECUTE lookup"), (vec!["5".to_owned()], 0));
    writer.assert_incremental(&things[..3].to_vec(), || writer.run(RAISE));
    writer.assert_alive(&things);
}

#[test]
fn pausing_leaves_the_others_on_its_table_alone() {
    let db = shop();
    let others = [db.sales(), db.picking()];
    db.totals();
    db.run("PAUSE THING totals");
    db.assert_alive(&others);
}

#[test]
fn with_no_data_runs_no_query_until_resume() {
    let db = shop();
    let query = "SELECT orderno, sum(10 / (qty - 5)) FROM lines GROUP BY 1";
    db.run(&format!("CREATE THING t KEY orderno INTO kept AS {query} WITH NO DATA"));
    let thing = Thing::new("t", query);
    assert_eq!((db.status(&thing, "state"), triggers(&db)), ("paused".to_owned(), 0));
    db.fails("RESUME THING t").with_code(sqlstate::DIVISION_BY_ZERO);
    assert_ne!(db.status(&thing, "state"), "active");

    db.run("DELETE FROM lines WHERE qty = 5");
    db.run("RESUME THING t");
    db.assert_current(&thing);
    db.assert_exact(&thing.read_from("kept"));
}

#[test]
fn both_can_be_repeated_and_roll_back() {
    let db = shop();
    let thing = db.totals();
    db.run(&format!("BEGIN; {RAISE}; PAUSE THING totals; {LOWER}"));
    assert_paused(&db, &thing);
    db.run("ROLLBACK");
    db.run(&format!("BEGIN; {RAISE}; SAVEPOINT s; PAUSE THING totals; ROLLBACK TO s; COMMIT"));
    db.run("RESUME THING totals");
    db.assert_current(&thing);

    db.run(&format!("{LOWER}; PAUSE THING totals; PAUSE THING totals"));
    db.run("BEGIN; RESUME THING totals; ROLLBACK");
    assert_paused(&db, &thing);
    assert_eq!(triggers(&db), 0);
    db.fails("REFRESH THING totals").with_code(sqlstate::WRONG_STATE).naming("RESUME");
}

#[test]
fn inside_a_transaction_resume_leaves_the_build_to_the_worker() {
    let db = shop();
    let thing = db.totals();
    for resume in
        ["RESUME THING totals", "SELECT asql.run('RESUME THING totals')", "DO 'BEGIN RESUME THING totals; END'"]
    {
        db.run("PAUSE THING totals");
        db.run(&format!("BEGIN; {RAISE}; {resume}; INSERT INTO lines (orderno) VALUES (2)"));
        assert_eq!(db.status(&thing, "state"), "stale: it is being built");
        db.assert_exact(&thing);
        db.run("COMMIT");
        db.assert_loads(&thing);
    }
    db.assert_alive(&thing);
}

#[test]
fn a_chain_stays_exact_above_a_paused_thing_and_comes_back_with_it() {
    let db = shop();
    let thing = totals(&db, "INTO kept", "");
    let above = |name, source| db.thing(name, "KEY k", &format!("SELECT 0 AS k, sum(qty) FROM {source} GROUP BY 1"));
    let things = [thing, above("over_thing", "totals"), above("over_table", "kept")];
    db.run("PAUSE THING totals");
    db.run(RAISE);
    db.assert_stale(&things[1]);
    assert_eq!(db.row("SELECT sum FROM over_thing"), "27");
    db.take_notices();
    assert_eq!(db.row("SELECT sum(qty) FROM kept"), "22");
    assert!(db.take_notices().contains("WARNING"));

    db.run("RESUME THING totals");
    db.assert_loads(&things);
    assert_eq!(db.row("SELECT sum FROM over_table"), "27");
    db.assert_alive(&things);
}

#[test]
fn a_thing_that_reads_a_paused_one_is_held_and_built_by_the_same_resume() {
    let db = shop();
    db.totals();
    let query = "SELECT orderno, sum(t.qty) AS qty FROM orders JOIN totals t USING (orderno) GROUP BY 1";
    db.run(&format!("CREATE THING above KEY orderno KEEP 1 DAYS AS {query} {}", when_big()));
    let above = Thing::new("above", query);
    db.assert_notes(&[
        ("PAUSE THING totals", &[]),
        (RAISE, &[]),
        ("UPDATE orders SET orderno = 9 WHERE orderno = 3", &[]),
        ("UPDATE orders SET orderno = 3 WHERE orderno = 9", &[]),
    ]);
    db.assert_stale(&above);
    db.assert_exact(&above);
    let held = db.now();
    db.run("RESUME THING totals");
    db.assert_current(&above);
    db.fails(&format!("SHOW THING above AS OF '{held}'")).with_code(sqlstate::INVALID_PARAMETER);
    db.assert_notes(&[(LOWER, &[]), (RAISE, &["big 1 10"])]);
}

#[test]
fn it_stays_paused_through_ddl_and_still_holds_its_sources() {
    let db = shop();
    db.run("CREATE VIEW counted AS SELECT orderno, qty FROM lines");
    let footprint = db.footprint();
    let thing = db.thing("t", "KEY orderno", "SELECT orderno, sum(qty) FROM counted GROUP BY 1");
    db.run("PAUSE THING t");
    for ddl in [
        "ALTER TABLE lines RENAME picked TO done",
        "ALTER TABLE lines ENABLE TRIGGER ALL",
        "CREATE OR REPLACE VIEW counted AS SELECT orderno, qty FROM lines WHERE qty > 2",
        "GRANT SELECT ON t, lines TO bob",
        "SET THING t KEEP 1 DAYS",
        "TRUNCATE lines",
    ] {
        db.run(ddl);
        assert_paused(&db, &thing);
        assert_eq!(triggers(&db), 0, "{ddl}");
    }
    db.fails("DROP VIEW counted").with_code(sqlstate::DEPENDENT_OBJECTS);
    db.run("RESUME THING t");
    db.assert_alive(&thing);
    db.run("PAUSE THING t; DROP THING t");
    assert_eq!(db.footprint(), footprint);
}

#[test]
fn resume_is_quiet_unless_it_asks_and_later_edges_start_from_what_it_built() {
    let db = shop();
    totals(&db, "", &when_big());
    db.assert_notes(&[
        ("PAUSE THING totals", &[]),
        ("UPDATE lines SET qty = 9 - qty WHERE id IN (1, 4)", &[]),
        ("RESUME THING totals", &[]),
        ("INSERT INTO lines (orderno, qty) VALUES (1, 1), (3, 3)", &["big 3 10"]),
        ("PAUSE THING totals; SET asql.act = on", &[]),
        ("INSERT INTO lines (orderno, qty) VALUES (2, 5)", &[]),
        ("RESUME THING totals", &["big 2 10"]),
    ]);
}

#[test]
fn act_existing_waits_for_the_first_resume() {
    let db = shop();
    db.assert_notes(&[
        (&format!("CREATE THING totals KEY orderno AS {TOTALS} WITH NO DATA {} ACT EXISTING", when_big()), &[]),
        (RAISE, &[]),
        ("RESUME THING totals", &["big 1 10", "big 3 12"]),
        ("PAUSE THING totals", &[]),
        ("INSERT INTO lines (orderno, qty) VALUES (2, 5)", &[]),
        ("RESUME THING totals", &[]),
    ]);
}

#[test]
fn every_statement_says_when_its_name_is_not_a_thing() {
    let db = shop();
    db.picking();
    for statement in [
        "PAUSE THING #",
        "RESUME THING #",
        "SET THING # SHADOW",
        "SET THING # KEEP 1 DAYS",
        "WAIT THING # TIMEOUT 0",
        "SHOW THING # ACTS",
        "SHOW THING # HISTORY '1'",
        "SHOW THING # AS OF 'now'",
    ] {
        db.fails(&statement.replace('#', "absent")).with_code(sqlstate::UNDEFINED_TABLE).naming("absent");
        for other in ["lines", "picking"] {
            db.fails(&statement.replace('#', other)).with_code(sqlstate::WRONG_OBJECT_TYPE).naming(other);
        }
    }
    assert_eq!(db.things(), NO_ROWS);
}

/// After a start the worker looks for missing triggers. It finds the Thing active, and then waits for its table.
#[test]
fn a_worker_that_has_waited_for_a_pause_leaves_the_thing_alone() {
    let mut db = Server::private(&[("max_prepared_transactions", "1")]).database();
    db.run(TABLES);
    let totals = db.totals();
    db.run("BEGIN; PAUSE THING totals");
    let pause = db.row("SELECT xmin FROM asql.catalog");
    db.run("PREPARE TRANSACTION 'pause'");
    db.restart_promptly();
    let worker = "SELECT FROM pg_stat_activity WHERE backend_type = 'asql worker' AND datname = current_database()";
    db.until(&format!("EXISTS ({worker} AND wait_event_type = 'Lock')"));
    db.run("COMMIT PREPARED 'pause'");
    db.until(&format!("NOT EXISTS ({worker})"));
    assert_eq!(db.row("SELECT xmin FROM asql.catalog"), pause);
    db.run("RESUME THING totals");
    db.assert_alive(&totals);
}
