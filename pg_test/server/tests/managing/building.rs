//! A build, and the worker's refresh for the clock, hold up no writer and miss none.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use fastrand::Rng;

use super::{LOWER, RAISE, STRATEGIES, history, shop, shop_on, totals, when_big};
use crate::harness::shop::{LINE_WRITES, SALES, TOTALS};
use crate::harness::{Conn, Db, Gate, NO_ROWS, Server, Stall, Thing, sqlstate};

/// Makes `t`, paused, with a query that stalls.
fn unbuilt(db: &Db, clauses: &str, query: &str) -> (Thing, Stall) {
    let stall = Stall::new(db);
    db.run(&format!("CREATE THING t {clauses} AS {} WITH NO DATA", Stall::query(query)));
    (Thing::new("t", query), stall)
}

/// A connection that fails where it would wait.
fn impatient(db: &Db) -> Conn {
    let conn = db.connect();
    conn.run("SET lock_timeout = '5s'");
    conn
}

#[test]
fn writers_commit_and_readers_are_right_while_it_builds() {
    for (key, query) in STRATEGIES {
        let db = shop();
        let (thing, stall) = unbuilt(&db, &format!("KEY {key} INTO kept"), query);
        let resume = stall.catch(|| db.connect().start("RESUME THING t"));
        assert_eq!(db.status(&thing, "state, progress IS NOT NULL"), "stale: it is being built|t");
        let writer = impatient(&db);
        let others = ["DELETE FROM lines WHERE orderno = 2", "UPDATE orders SET salesman = 'cat' WHERE orderno = 3"];
        for write in LINE_WRITES.iter().chain(&others) {
            writer.run(write);
            writer.assert_exact(&thing);
        }
        stall.release();
        resume.finish();
        assert_eq!(db.status(&thing, "progress"), "NULL");
        db.assert_exact(&thing.read_from("kept"));
        writer.assert_alive(&thing);
    }
}

#[test]
fn two_writers_add_the_sides_of_a_join_during_a_build() {
    for overlap in [false, true] {
        let db = shop();
        let (thing, stall) = unbuilt(&db, "KEY salesman", SALES);
        let (gate, [first, second]) = (Gate::new(&db), [(); 2].map(|()| impatient(&db)));
        let resume = stall.catch(|| db.connect().start("RESUME THING t"));
        first.run("BEGIN; INSERT INTO orders VALUES (9, 1, 'cat')");
        second.run("BEGIN; INSERT INTO lines (orderno, qty) VALUES (9, 2), (9, 3)");
        if overlap {
            gate.commit_together(&first, &second).finish();
        } else {
            [&second, &first].iter().for_each(|conn| conn.run("COMMIT"));
        }
        stall.release();
        resume.finish();
        assert_eq!(db.row("SELECT line_count, qty FROM t WHERE salesman = 'cat'"), "2|5");
        db.assert_current(&thing);
    }
}

#[test]
fn a_transaction_that_spans_the_end_of_a_build_is_counted_once() {
    for level in ["READ COMMITTED", "REPEATABLE READ"] {
        let db = shop();
        let (thing, stall) = unbuilt(&db, "KEY orderno", TOTALS);
        let (writer, builder) = (impatient(&db), db.connect());
        let resume = stall.catch(|| builder.start("RESUME THING t"));
        writer.begin(level);
        writer.run(RAISE);
        stall.release();
        let resume = resume.waiting_or_done();
        writer.run("INSERT INTO lines (orderno) VALUES (1)");
        writer.assert_exact(&thing);
        writer.run("COMMIT");
        resume.finish();
        db.assert_current(&thing);
    }
}

#[test]
fn a_commit_that_is_under_way_when_the_build_ends_is_counted_once() {
    let db = shop();
    let (thing, stall) = unbuilt(&db, "KEY orderno", TOTALS);
    let (gate, writer) = (Gate::new(&db), db.connect());
    let resume = stall.catch(|| db.connect().start("RESUME THING t"));
    writer.run(&format!("BEGIN; {RAISE}"));
    let resume = gate.during_commit(&writer, || {
        stall.release();
        resume.waiting_or_done()
    });
    resume.finish();
    db.assert_current(&thing);
}

#[test]
fn a_write_from_before_resume_is_not_missed_and_holds_up_no_other() {
    let db = shop();
    let thing = totals(&db, "", "WITH NO DATA");
    let (early, reader) = (db.connect(), db.connect());
    reader.begin_with_snapshot("REPEATABLE READ");
    early.run(&format!("BEGIN; {RAISE}"));
    let resume = db.connect().start("RESUME THING totals").waiting_or_done();
    impatient(&db).run("INSERT INTO lines (orderno) VALUES (2)");
    early.run("COMMIT");
    resume.finish();
    db.assert_current(&thing);
    assert_eq!(reader.row("SELECT sum(qty) FROM totals"), "22");
}

#[test]
fn a_cancelled_resume_leaves_it_exact_and_can_be_repeated() {
    let db = shop();
    let (thing, stall) = unbuilt(&db, "KEY orderno", TOTALS);
    let builder = db.connect();
    let resume = stall.catch(|| builder.start("RESUME THING t"));
    db.run(RAISE);
    db.run(&format!("SELECT pg_cancel_backend({})", builder.pid));
    resume.outcome().unwrap_err().with_code(sqlstate::QUERY_CANCELED);
    db.run("DELETE FROM lines WHERE id = 3");
    stall.release();
    db.assert_exact(&thing);
    builder.run("RESUME THING t");
    db.assert_alive(&thing);
}

#[test]
fn ddl_that_meets_a_build_has_the_last_word() {
    let replace = format!("CREATE OR REPLACE THING t KEY orderno AS {TOTALS}");
    for (ddl, state) in [
        ("TRUNCATE lines", &["active"][..]),
        ("RESUME THING t", &["active"]),
        (&replace, &["active"]),
        ("PAUSE THING t", &["paused"]),
        ("DROP THING t", &[]),
    ] {
        println!("{ddl}");
        let db = shop();
        let (thing, stall) = unbuilt(&db, "KEY orderno", TOTALS);
        stall.catch(|| db.run("SELECT asql.run('RESUME THING t')"));
        db.run(RAISE);
        let change = db.connect().start(ddl).waiting_or_done();
        stall.release();
        change.finish();
        db.until("NOT EXISTS (SELECT FROM asql.things WHERE state LIKE 'stale%' OR progress IS NOT NULL)");
        assert_eq!(db.rows("SELECT state FROM asql.things"), state);
        if state == ["active"] {
            db.assert_alive(&thing);
        }
    }
}

#[test]
fn a_build_that_a_crash_cut_short_is_finished_unasked() {
    let mut db = shop_on(&Server::private(&[]));
    let (thing, stall) = unbuilt(&db, "KEY salesman INTO kept", SALES);
    let resume = stall.catch(|| db.connect().start("RESUME THING t"));
    db.run(&LINE_WRITES.join(";"));
    db.kill_and_recover(stall.pid());
    assert!(resume.outcome().unwrap_err().is_disconnection());
    db.run(RAISE);
    db.assert_loads(&thing);
    db.assert_exact(&thing.read_from("kept"));
    db.assert_alive(&thing);
}

#[test]
fn the_clocks_refresh_holds_up_no_writer_and_keeps_edges_and_history_exact() {
    let db = shop();
    let stall = Stall::new(&db);
    let query = "SELECT orderno, sum(qty) AS qty FROM lines WHERE stall(qty) AND now() > '2000-01-01' GROUP BY orderno";
    db.run(&format!("CREATE THING t KEY orderno EVERY '1 second' KEEP 1 DAYS AS {query} {}", when_big()));
    let (thing, writer) = (Thing::new("t", query), impatient(&db));
    stall.catch(|| ());
    let refreshes = db.counter(&thing, "full_recomputes");
    for write in [RAISE, LOWER, RAISE, "DELETE FROM lines WHERE orderno = 2"] {
        writer.run(write);
        writer.assert_exact(&thing);
    }
    stall.release();
    db.until(&format!("state = 'active' AND full_recomputes > {refreshes} FROM asql.things"));
    db.assert_exact(&thing);
    assert_eq!(db.take_notes(), ["big 1 10", "big 1 10"]);
    assert_eq!(history(&db, "t", "1"), ["5>10", "10>5", "5>10"]);
    assert_eq!(history(&db, "t", "2"), ["5>-"]);
    assert_eq!(history(&db, "t", "3"), NO_ROWS);
}

/// Each client changes rows of its own, from before `RESUME` until after it.
fn build_while_clients_write(rows: u32, clients: u32) {
    let db = Db::with(&format!(
        "CREATE TABLE big AS SELECT g AS id, g / 10 AS k, g % 97 AS v FROM generate_series(0, {rows} - 1) g;
         CREATE INDEX ON big (id); CREATE INDEX ON big (k); ANALYZE big; SET work_mem = '64MB'"
    ));
    let query = "SELECT k, count(*), sum(v), max(v) FROM big GROUP BY k";
    db.run(&format!("CREATE THING t KEY k AS {query} WITH NO DATA; CREATE SEQUENCE writes"));
    let is_over = &AtomicBool::new(false);
    let write = |conn: Conn, client: u32| {
        let mut rng = Rng::with_seed(client.into());
        while !is_over.load(Ordering::Relaxed) {
            let (id, k, v) = (rng.u32(..rows / clients) * clients + client, rng.u32(..rows / 9), rng.u8(..));
            let change = match rng.u8(..4) {
                0 => format!("INSERT INTO big VALUES ({id}, {k}, {v})"),
                1 => format!("DELETE FROM big WHERE id = {id}"),
                2 => format!("UPDATE big SET k = {k} WHERE id = {id}"),
                _ => format!("UPDATE big SET v = {v} WHERE id = {id}"),
            };
            conn.run(&format!("{change}; SELECT nextval('writes')"));
        }
    };
    let let_them_write =
        || db.until(&format!("last_value > {} + 100 FROM writes", db.number("SELECT last_value FROM writes")));
    let resumed = thread::scope(|scope| {
        for (conn, client) in (0..clients).map(|client| (db.connect(), client)) {
            scope.spawn(move || write(conn, client));
        }
        let operator = scope.spawn(|| {
            let_them_write();
            db.run("RESUME THING t");
            let_them_write();
        });
        let resumed = operator.join();
        is_over.store(true, Ordering::Relaxed);
        resumed
    });
    resumed.unwrap();
    db.assert_current(&Thing::new("t", query));
}

#[test]
fn a_build_under_load_ends_exact() {
    build_while_clients_write(50_000, 4);
}

#[test]
#[ignore = "takes minutes"]
fn ten_million_rows_are_built_while_16_clients_write() {
    build_while_clients_write(10_000_000, 16);
}
