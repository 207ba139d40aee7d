//! Creating, replacing, refreshing and dropping, inside transactions and out.

use crate::harness::shop::{self, SALES, TOTALS};
use crate::harness::{Db, NO_ROWS, Thing, sqlstate};

#[test]
fn a_name_is_taken_once() {
    let db = Db::shop();
    let totals = db.totals();
    for name in ["totals", "orders"] {
        db.fails(&format!("CREATE THING {name} KEY salesman AS {SALES}")).with_code(sqlstate::DUPLICATE_TABLE);
    }
    db.assert_alive(&totals);
}

#[test]
fn if_not_exists_creates_once_and_then_says_so() {
    let db = Db::shop();
    db.run(&format!("CREATE THING IF NOT EXISTS t KEY orderno AS {TOTALS}"));
    let before = db.footprint();
    db.run(&format!("CREATE THING IF NOT EXISTS t KEY salesman AS {SALES}"));
    assert!(db.take_notices().contains("already exists"));
    assert_eq!(db.footprint(), before);
    db.assert_alive(&Thing::new("t", TOTALS));
}

#[test]
fn or_replace_changes_key_columns_and_sources_and_keeps_grants() {
    let db = Db::shop();
    let (bob, writer) = (db.connect_as("bob"), db.connect());
    db.run(&format!("CREATE OR REPLACE THING t KEY orderno AS {TOTALS}"));
    db.run("GRANT SELECT ON t TO bob");
    writer.assert_alive(&Thing::new("t", TOTALS));

    db.run(&format!("CREATE OR REPLACE THING t KEY salesman AS {SALES}"));
    let replaced = Thing::new("t", SALES);
    writer.assert_alive(&replaced);
    writer.assert_follows(&replaced, &["UPDATE orders SET salesman = 'cat'"]);
    assert_eq!(bob.rows("SELECT salesman FROM t"), ["cat"]);
}

#[test]
fn or_replace_lets_go_of_what_the_old_query_used() {
    let db = Db::shop();
    db.thing("t", "KEY orderno", TOTALS);
    let before = db.footprint();
    db.run(&format!("CREATE OR REPLACE THING t KEY salesman AS {SALES}"));
    db.run(&format!("CREATE OR REPLACE THING t KEY orderno AS {TOTALS}"));
    assert_eq!(db.footprint(), before);
    db.run("DROP TABLE orders");
    db.assert_alive(&Thing::new("t", TOTALS));
}

#[test]
fn a_refused_replacement_keeps_the_old_thing() {
    let db = Db::shop();
    let totals = db.totals();
    db.fails(&format!("CREATE OR REPLACE THING totals KEY orderno AS {TOTALS} LIMIT 1")).as_refusal();
    db.fails(&format!("CREATE OR REPLACE THING orders KEY orderno AS {TOTALS}")).as_refusal();
    db.assert_alive(&totals);
}

#[test]
fn drop_leaves_nothing_behind() {
    let db = Db::shop();
    let before = db.footprint();
    db.one_of_each();
    db.thing("kept", "KEY orderno INTO kept_table", TOTALS);
    for name in db.things() {
        db.run(&format!("DROP THING {name}"));
    }
    assert_eq!(db.footprint(), before);
    db.run(&shop::LINE_WRITES.join(";"));
}

#[test]
fn dropping_one_thing_leaves_the_others_on_its_table_going() {
    let db = Db::shop();
    let [first, others @ ..] = db.one_of_each();
    let writer = db.connect();
    writer.assert_alive(&first);
    db.run("DROP THING totals");
    writer.assert_alive(&others);
}

#[test]
fn statements_name_the_thing_they_cannot_find() {
    let db = Db::shop();
    for verb in ["DROP", "REFRESH", "VERIFY", "EXPLAIN", "SHOW"] {
        for name in ["wibble", "orders"] {
            let failure = db.fails(&format!("{verb} THING {name}"));
            failure.as_refusal().naming(name);
        }
    }
    db.run("DROP THING IF EXISTS wibble; DROP THING IF EXISTS nowhere.wibble CASCADE");
    assert!(db.take_notices().contains("does not exist"));
}

#[test]
fn a_view_on_a_thing_holds_it_until_cascade() {
    let db = Db::shop();
    let before = db.footprint();
    db.totals();
    db.run("CREATE VIEW big AS SELECT * FROM totals WHERE qty > 10");
    db.run(&format!("CREATE OR REPLACE THING totals KEY orderno AS {TOTALS}"));
    assert_eq!(db.rows("TABLE big"), ["3|3|12"]);
    db.fails("DROP THING totals").with_code(sqlstate::DEPENDENT_OBJECTS).naming("big");
    db.run("DROP THING IF EXISTS totals CASCADE");
    assert_eq!(db.footprint(), before);
}

#[test]
fn create_rolls_back() {
    let db = Db::shop();
    let before = db.footprint();
    for (begin, undo) in [("BEGIN", "ROLLBACK"), ("BEGIN; SAVEPOINT s", "ROLLBACK TO s")] {
        db.run(begin);
        let things = db.one_of_each();
        db.run("UPDATE lines SET qty = qty + 1");
        db.assert_exact(&things);
        db.run(undo);
        db.run("UPDATE lines SET qty = qty + 1; COMMIT");
        assert_eq!(db.footprint(), before);
    }
}

#[test]
fn drop_replace_and_refresh_roll_back_without_losing_earlier_writes() {
    let db = Db::shop();
    let totals = db.totals();
    let replace = format!("CREATE OR REPLACE THING totals KEY salesman AS {SALES}");
    for statement in ["DROP THING totals", &replace, "REFRESH THING totals"] {
        let write = "UPDATE lines SET qty = qty + 1";
        let script = format!("{write}; SAVEPOINT s; {statement}; {write}; ROLLBACK TO s; {write}");
        db.assert_follows(&totals, &[&script]);
    }
}

#[test]
fn writes_on_either_side_of_a_build_count_once() {
    let db = Db::shop();
    let earlier = db.sales();
    let write = "INSERT INTO lines (orderno) VALUES (1)";
    for build in [
        format!("CREATE THING totals KEY orderno AS {TOTALS}"),
        format!("CREATE OR REPLACE THING totals KEY orderno AS {TOTALS}"),
        "REFRESH THING totals".to_owned(),
        format!("DROP THING totals; CREATE THING totals KEY orderno AS {TOTALS}"),
    ] {
        let things = [earlier.clone(), Thing::new("totals", TOTALS)];
        db.assert_follows(&things, &[&format!("{write}; {build}; {write}")]);
    }
}

#[test]
fn a_thing_or_its_source_may_be_dropped_with_changes_pending() {
    let db = Db::shop();
    let [_, others @ ..] = db.one_of_each();
    db.assert_follows(&others, &["UPDATE lines SET qty = 0; DROP THING totals"]);
    db.run("BEGIN; UPDATE lines SET qty = 1; DROP TABLE lines CASCADE; COMMIT");
    assert_eq!(db.things(), NO_ROWS);
}

#[test]
fn a_read_only_transaction_reads_but_does_not_manage() {
    let db = Db::shop();
    let totals = db.totals();
    db.run("SET default_transaction_read_only = on");
    let create = format!("CREATE THING t KEY orderno AS {TOTALS}");
    for sql in [&create, "DROP THING totals", "REFRESH THING totals"] {
        db.fails(sql).with_code(sqlstate::READ_ONLY_TRANSACTION);
    }
    db.assert_current(&totals);
}

#[test]
fn dropping_the_extension_leaves_the_sources_writable() {
    let db = Db::shop();
    let writer = db.connect();
    writer.assert_alive(&db.one_of_each());
    db.run("DROP EXTENSION asql CASCADE");
    writer.run(&shop::LINE_WRITES.join(";"));
    assert_eq!(db.rows("SELECT tgname FROM pg_trigger"), NO_ROWS);

    db.run("CREATE EXTENSION asql");
    writer.assert_alive(&db.one_of_each());
}
