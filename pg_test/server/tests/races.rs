//! Named interleavings of several connections.

use crate::harness::shop::{SALES, SHARES, TOTALS, VARIETY};
use crate::harness::{Db, Gate, ISOLATION_LEVELS, Thing, sqlstate};

/// Two transactions make their writes, and then commit: one after the other, and with the second
/// commit inside the first. That happens in both orders, at every isolation level, from the same
/// starting rows. After each, `read` gives `expected`.
fn both_commit(db: &Db, thing: &Thing, writes: [&str; 2], read: &str, expected: &[&str]) {
    let gate = Gate::new(db);
    let conns = [db.connect(), db.connect()];
    db.run("CREATE TABLE first_lines AS TABLE lines; CREATE TABLE first_orders AS TABLE orders");
    for level in ISOLATION_LEVELS {
        for (overlap, first) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
            println!("{level}, overlap: {overlap}, first: {}", writes[first]);
            for (conn, write) in conns.iter().zip(writes) {
                conn.begin(level);
                conn.run(write);
            }
            let (first, second) = (&conns[first], &conns[1 - first]);
            let second_commit = if overlap {
                gate.commit_together(first, second)
            } else {
                first.run("COMMIT");
                second.start("COMMIT")
            };
            match second_commit.outcome() {
                Ok(_) => assert_eq!(db.rows(read), expected),
                // Settling may have to read source rows, and those reads count.
                Err(failure) if level == "SERIALIZABLE" => {
                    failure.with_code(sqlstate::SERIALIZATION_FAILURE);
                }
                Err(failure) => panic!("{failure}"),
            }
            db.assert_current(thing);
            db.run(
                "DELETE FROM lines; INSERT INTO lines TABLE first_lines;
                 DELETE FROM orders; INSERT INTO orders TABLE first_orders",
            );
        }
    }
}

/// Each race runs against one Thing at a time, since another's locks would order the commits.
fn for_each_strategy(writes: [&str; 2], line_count: &str) {
    for (key, query) in [("orderno", TOTALS), ("salesman", SALES), ("orderno", VARIETY), ("orderno", SHARES)] {
        let db = Db::shop();
        let thing = db.thing("t", &format!("KEY {key}"), query);
        both_commit(&db, &thing, writes, "SELECT count(*) FROM lines", &[line_count]);
    }
}

#[test]
fn two_transactions_insert_the_first_row_of_one_group() {
    for key in ["9", "NULL"] {
        let db = Db::shop();
        let insert = format!("INSERT INTO lines (orderno) VALUES ({key})");
        let read = format!("SELECT line_count FROM totals WHERE orderno IS NOT DISTINCT FROM {key}");
        both_commit(&db, &db.totals(), [&insert, &insert], &read, &["2"]);
    }
}

#[test]
fn two_transactions_start_one_group_with_keys_that_differ_in_bytes() {
    let db = Db::shop();
    let query = "SELECT price, count(*) FROM lines GROUP BY price";
    let thing = db.thing("t", "KEY price", query).compared_by_value();
    let writes = ["INSERT INTO lines (price) VALUES (7.0)", "INSERT INTO lines (price) VALUES (7.00)"];
    both_commit(&db, &thing, writes, "SELECT count FROM t WHERE price = 7", &["2"]);
}

#[test]
fn one_empties_a_group_that_the_other_adds_to() {
    let writes = ["DELETE FROM lines WHERE id = 3", "INSERT INTO lines (orderno) VALUES (2)"];
    for_each_strategy(writes, "6");
}

#[test]
fn each_removes_half_of_a_group() {
    for_each_strategy(["DELETE FROM lines WHERE id = 1", "DELETE FROM lines WHERE id = 2"], "4");
}

#[test]
fn one_adds_an_order_and_the_other_its_lines() {
    let writes = ["INSERT INTO orders VALUES (9, 1, 'cat')", "INSERT INTO lines (orderno, qty) VALUES (9, 2), (9, 3)"];
    for_each_strategy(writes, "8");
}

#[test]
fn one_moves_an_order_while_the_other_changes_its_lines() {
    let writes = [
        "UPDATE orders SET salesman = 'cat' WHERE orderno = 1",
        "UPDATE lines SET qty = 50 WHERE id = 1; INSERT INTO lines (orderno) VALUES (1)",
    ];
    for_each_strategy(writes, "7");
}

#[test]
fn one_deletes_an_order_while_the_other_adds_a_line() {
    let writes = ["DELETE FROM orders WHERE orderno = 4", "INSERT INTO lines (orderno) VALUES (4)"];
    for_each_strategy(writes, "7");
}

#[test]
fn each_adds_one_link_of_a_three_table_join() {
    for value in ["sum(qty)", "sum(DISTINCT qty)"] {
        let db = Db::shop();
        let query = format!(
            "SELECT region, {value} FROM customers c JOIN orders o ON o.customer = c.id
             JOIN lines USING (orderno) GROUP BY region"
        );
        let thing = db.thing("t", "KEY region", &query);
        let writes =
            ["UPDATE orders SET customer = 3 WHERE orderno = 5", "INSERT INTO lines (orderno, qty) VALUES (5, 8)"];
        let read = "SELECT sum FROM t WHERE region = 'south'";
        both_commit(&db, &thing, writes, read, &["8"]);
    }
}

#[test]
fn each_adds_one_side_of_a_self_join() {
    let db = Db::shop();
    let query = "SELECT a.item, count(*) FROM lines a JOIN lines b USING (orderno) GROUP BY a.item";
    let thing = db.thing("pairs", "KEY item", query);
    let writes = [
        "INSERT INTO lines (orderno, item) VALUES (9, 'left')",
        "INSERT INTO lines (orderno, item) VALUES (9, 'right')",
    ];
    let read = "SELECT count FROM pairs WHERE item IN ('left', 'right')";
    both_commit(&db, &thing, writes, read, &["2", "2"]);
}

#[test]
fn two_transactions_remove_the_lowest_and_second_lowest_value() {
    let db = Db::shop();
    let thing = db.thing("t", "KEY orderno", "SELECT orderno, min(qty) FROM lines GROUP BY 1");
    let writes = ["DELETE FROM lines WHERE id = 5", "DELETE FROM lines WHERE id = 6"];
    both_commit(&db, &thing, writes, "SELECT min FROM t WHERE orderno = 3", &["7"]);
}

#[test]
fn one_touches_a_few_keys_and_the_other_hundreds() {
    let writes = [
        "INSERT INTO lines (orderno) VALUES (1), (400); INSERT INTO orders VALUES (300, 1, 'cat')",
        "INSERT INTO lines (orderno) SELECT generate_series(1, 500)",
    ];
    for_each_strategy(writes, "508");
}

#[test]
fn two_transactions_touch_two_keys_in_opposite_order() {
    let db = Db::shop();
    let things = db.one_of_each();
    let gate = Gate::new(&db);
    let (t1, t2) = (db.connect(), db.connect());
    for (conn, key) in [(&t1, 1), (&t2, 2), (&t1, 2), (&t2, 1)] {
        conn.run(&format!("BEGIN; INSERT INTO lines (orderno) VALUES ({key})"));
        conn.assert_exact(&things);
    }
    gate.commit_together(&t1, &t2).finish();
    db.assert_current(&things);
}

#[test]
fn a_writer_that_read_the_thing_waits_for_a_row_that_a_committer_holds() {
    let db = Db::shop();
    let things = db.one_of_each();
    let (t1, t2) = (db.connect(), db.connect());
    t1.run("BEGIN; UPDATE lines SET qty = 10 WHERE id = 1");
    t1.assert_exact(&things);
    t2.run("BEGIN; UPDATE lines SET qty = 20 WHERE id = 2");
    let waiting = t1.start("UPDATE lines SET qty = qty + 1 WHERE id = 2").blocked();
    t2.run("COMMIT");
    waiting.finish();
    t1.run("COMMIT");
    assert_eq!(db.row("SELECT qty FROM totals WHERE orderno = 1"), "31");
    db.assert_current(&things);
}

#[test]
fn a_commit_under_way_holds_up_neither_readers_nor_other_keys() {
    let db = Db::shop();
    let totals = db.totals();
    let gate = Gate::new(&db);
    let (slow, open) = (db.connect(), db.connect());
    slow.run("BEGIN; UPDATE lines SET qty = 10 WHERE id = 1");
    gate.during_commit(&slow, || {
        db.run("UPDATE lines SET qty = 10 WHERE id = 3");
        db.assert_exact(&totals);
        open.run("BEGIN; UPDATE lines SET qty = 10 WHERE id = 2");
        open.assert_exact(&totals);
    });
    open.run("COMMIT");
    db.assert_current(&totals);
}

#[test]
fn a_commit_cancelled_while_it_waits_for_a_key_leaves_no_trace() {
    let db = Db::shop();
    let totals = db.totals();
    let gate = Gate::new(&db);
    let (slow, impatient) = (db.connect(), db.connect());
    slow.run("BEGIN; INSERT INTO lines (orderno) VALUES (1)");
    gate.during_commit(&slow, || {
        let insert = impatient.start("INSERT INTO lines (orderno) VALUES (1), (2)").blocked();
        db.run(&format!("SELECT pg_cancel_backend({})", impatient.pid));
        insert.outcome().unwrap_err().with_code(sqlstate::QUERY_CANCELED);
    });
    assert_eq!(db.number("SELECT count(*) FROM lines"), 7);
    impatient.assert_alive(&totals);
}

#[test]
fn serializable_writers_of_one_sum_do_not_conflict() {
    let db = Db::shop();
    let totals = db.totals();
    let writers = [db.connect(), db.connect(), db.connect()];
    for writer in &writers {
        writer.begin("SERIALIZABLE");
        writer.run("INSERT INTO lines (orderno) VALUES (1), (9)");
    }
    db.assert_incremental(&totals, || writers.iter().for_each(|writer| writer.run("COMMIT")));
}

#[test]
fn write_skew_through_a_thing_is_caught_under_serializable() {
    let db = Db::shop();
    let totals = db.totals();
    let (t1, t2) = (db.connect(), db.connect());
    for (conn, read, written) in [(&t1, 1, 2), (&t2, 2, 1)] {
        conn.begin("SERIALIZABLE");
        conn.run(&format!("SELECT qty FROM totals WHERE orderno = {read}"));
        conn.run(&format!("INSERT INTO lines (orderno) VALUES ({written})"));
    }
    t1.run("COMMIT");
    t2.fails("COMMIT").with_code(sqlstate::SERIALIZATION_FAILURE);
    db.assert_current(&totals);
}

#[test]
fn an_old_snapshot_keeps_its_own_answer() {
    let db = Db::shop();
    let things = db.one_of_each();
    let old = db.connect();
    for change in [
        "UPDATE lines SET qty = qty + 1",
        "DELETE FROM lines WHERE id = 1; REFRESH THING totals; REFRESH THING variety",
        &format!("DELETE FROM lines WHERE id = 2; CREATE OR REPLACE THING totals KEY orderno AS {TOTALS}"),
    ] {
        old.begin_with_snapshot("REPEATABLE READ");
        db.run(change);
        old.assert_exact(&things);
        old.run("INSERT INTO lines (orderno) VALUES (1)");
        old.assert_exact(&things);
        old.run("COMMIT");
        db.assert_current(&things);
    }
}

#[test]
fn create_waits_for_an_open_writer() {
    for level in ISOLATION_LEVELS {
        let db = Db::shop();
        let (writer, creator) = (db.connect(), db.connect());
        writer.run("BEGIN; INSERT INTO lines (orderno) VALUES (9)");
        creator.begin_with_snapshot(level);
        let create = creator.start(&format!("CREATE THING totals KEY orderno AS {TOTALS}")).blocked();
        writer.run("COMMIT");
        create.finish();
        creator.run("COMMIT");
        db.assert_alive(&Thing::new("totals", TOTALS));
    }
}

#[test]
fn a_writer_waits_for_an_open_create() {
    let db = Db::shop();
    let writer = db.connect();
    writer.begin_with_snapshot("REPEATABLE READ");
    db.run("BEGIN");
    let totals = db.totals();
    let insert = writer.start("INSERT INTO lines (orderno) VALUES (1), (9)").blocked();
    db.run("COMMIT");
    insert.finish();
    writer.assert_exact(&totals);
    writer.run("COMMIT");
    db.assert_current(&totals);
}

#[test]
fn create_under_an_old_snapshot_misses_no_row() {
    let db = Db::shop();
    let creator = db.connect();
    creator.begin_with_snapshot("REPEATABLE READ");
    db.run("INSERT INTO lines (orderno) VALUES (1), (9)");
    let things = creator.one_of_each();
    creator.assert_exact(&things);
    creator.run("INSERT INTO lines (orderno) VALUES (9)");
    creator.assert_exact(&things);
    creator.run("COMMIT");
    db.assert_alive(&things);
}

#[test]
fn a_snapshot_older_than_the_thing_gets_its_own_answer() {
    let db = Db::shop();
    let old = db.connect();
    old.begin_with_snapshot("REPEATABLE READ");
    db.run("DELETE FROM lines WHERE id = 1");
    let things = db.one_of_each();
    old.assert_exact(&things);
    old.run("INSERT INTO lines (orderno) VALUES (1); COMMIT");
    db.assert_current(&things);
}

#[test]
fn management_waits_its_turn_beside_an_open_writer() {
    let db = Db::shop();
    let [totals, sales, ..] = db.one_of_each();
    let writer = db.connect();
    let replace = format!("CREATE OR REPLACE THING totals KEY orderno AS {TOTALS}");
    for (statement, survivor) in [("REFRESH THING totals", &totals), (&replace, &totals), ("DROP THING totals", &sales)]
    {
        writer.run("BEGIN; INSERT INTO lines (orderno) VALUES (1), (9)");
        let pending = db.start(statement).blocked_or_done();
        writer.run("COMMIT");
        pending.finish();
        db.assert_current(survivor);
    }
}
