use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;
use crate::harness::{Server, sqlstate, wait_until};

/// Has taken its snapshot when it comes to wait for advisory lock 1. It fails if `app.fail` is set.
const SLOW: &str = "SELECT total, pg_advisory_xact_lock_shared(1), 1 / (current_setting('app.fail', true) IS NULL)::int
                    FROM (SELECT sum(score) AS total FROM posts) AS t";

fn hold_computations(db: &Db) {
    db.run("SELECT pg_advisory_lock(1)");
}

fn release_computations(db: &Db) {
    db.run("SELECT pg_advisory_unlock(1)");
}

fn waits_for(db: &Db, waiter: &Conn, holder: &Conn) -> bool {
    db.holds(&format!("{} = ANY (pg_blocking_pids({}))", holder.pid, waiter.pid))
}

fn only<E: std::fmt::Debug>(outcome: Result<Vec<String>, E>) -> String {
    outcome.unwrap().concat()
}

#[test]
fn concurrent_misses_compute_once() {
    let db = blog();
    hold_computations(&db);
    let conns = [(); 5].map(|()| db.connect());
    // Its transaction outlasts its computation, and must hold up no one.
    conns[0].run("BEGIN");
    let calls = conns.each_ref().map(|conn| conn.start(&call("k", SLOW)).blocked());
    assert!(conns[1..].iter().all(|waiter| waits_for(&db, waiter, &conns[0])));
    assert!(is_kept(&db.connect(), "other", TOTAL));
    release_computations(&db);
    let answers = calls.map(|call| only(call.outcome()));
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
}

#[test]
fn when_a_computation_fails_is_cancelled_or_is_terminated_one_waiter_takes_over() {
    let db = blog();
    for (key, code) in [("fail", "22012"), ("pg_cancel_backend", "57014"), ("pg_terminate_backend", "57P01")] {
        hold_computations(&db);
        let computer = db.connect();
        computer.run("SET app.fail = on; BEGIN; SAVEPOINT s");
        let computing = computer.start(&call(key, SLOW)).blocked();
        let waiting = [(); 2].map(|()| db.connect().start(&call(key, SLOW)).blocked());
        if key != "fail" {
            db.run(&format!("SELECT {key}({})", computer.pid));
            wait_until("the computation has ended", || computing.is_done());
        }
        release_computations(&db);
        let failure = computing.outcome().unwrap_err();
        assert!(failure.is(code) || code == "57P01" && failure.is_disconnection(), "{failure}");
        let [a, b] = waiting.map(|call| only(call.outcome()));
        assert_eq!(a, b);
        assert_eq!(total(&a), 30);
    }
}

#[test]
fn a_waiter_can_be_cancelled_or_time_out() {
    let db = blog();
    hold_computations(&db);
    let (computing, waiter) = (db.connect().start(&call("k", SLOW)).blocked(), db.connect());
    let waiting = waiter.start(&call("k", SLOW)).blocked();
    db.run(&format!("SELECT pg_cancel_backend({})", waiter.pid));
    waiting.outcome().unwrap_err().with_code(sqlstate::QUERY_CANCELED);
    waiter.run("SET lock_timeout = '10ms'");
    waiter.fails(&call("k", SLOW)).with_code("55P03");
    release_computations(&db);
    assert_eq!(only(computing.outcome()), ask(&waiter, "k", SLOW));
}

#[test]
fn a_caller_whose_row_or_table_lock_the_computation_needs_does_not_wait_for_it() {
    let db = blog();
    let query = "SELECT score AS total FROM posts WHERE id = 1 FOR SHARE";
    for lock in ["SELECT FROM posts FOR UPDATE", "UPDATE posts SET score = score", "LOCK posts"] {
        db.run(&format!("BEGIN; {lock}"));
        let computing = db.connect().start(&call(lock, query)).blocked();
        assert_eq!(total(&ask(&db, lock, query)), 10);
        db.run("COMMIT");
        assert_eq!(total(&only(computing.outcome())), 10);
    }
}

#[test]
fn a_deadlock_through_the_cache_is_detected() {
    let db = blog();
    let (computer, waiter) = (db.connect(), db.connect());
    waiter.run("SET deadlock_timeout = '10ms'; BEGIN; SELECT pg_advisory_xact_lock(1)");
    computer.run("SET deadlock_timeout = '1h'");
    let computing = computer.start(&call("k", SLOW)).blocked();
    waiter.fails(&call("k", SLOW)).with_code("40P01");
    assert_eq!(total(&only(computing.outcome())), 30);
}

#[test]
fn nested_calls_share_the_inner_computation() {
    let db = blog();
    hold_computations(&db);
    let outer = |key| format!("SELECT asql.cache('{key}', 600, $o$ {} $o$)", call("inner", SLOW));
    let calls = ["a", "b"].map(|key| db.connect().start(&outer(key)).blocked());
    release_computations(&db);
    let [a, b] = calls.map(|call| only(call.outcome()));
    assert_eq!(a, b);
    assert_eq!(uncache(&db, "/"), 3);
}

#[test]
fn callers_of_a_query_that_cannot_be_kept_do_not_queue() {
    let db = blog();
    db.run("CREATE POLICY every ON posts USING (true); ALTER TABLE posts ENABLE ROW LEVEL SECURITY");
    let conns = [(); 2].map(|()| db.connect_as("alice"));
    ask(&conns[0], "k", SLOW);
    hold_computations(&db);
    let calls = conns.each_ref().map(|conn| conn.start(&call("k", SLOW)).blocked());
    assert!(conns.iter().all(|conn| waits_for(&db, conn, &db)));
    release_computations(&db);
    calls.into_iter().for_each(|call| call.finish());
}

#[test]
fn an_answer_that_an_uncache_overtook_is_returned_but_not_stored() {
    let db = blog();
    hold_computations(&db);
    let [overtaken, unrelated] = ["/posts/top", "/users"].map(|key| db.connect().start(&call(key, SLOW)).blocked());
    db.run("UPDATE posts SET score = 0");
    assert_eq!(uncache(&db, "/posts"), 0);
    let later = db.connect().start(&call("/posts/top", SLOW)).blocked();
    release_computations(&db);
    assert_eq!(total(&only(overtaken.outcome())), 30);
    let later = only(later.outcome());
    assert_eq!(total(&later), 0);
    assert_eq!(ask(&db, "/posts/top", SLOW), later);
    assert_eq!(only(unrelated.outcome()), ask(&db, "/users", SLOW));
}

#[test]
fn callers_stop_queueing_once_two_computations_in_a_row_are_overtaken() {
    let db = blog();
    let conns = [(); 4].map(|()| db.connect());
    // Each caller waits at a lock of its own.
    let query = "SELECT pg_advisory_xact_lock_shared(pg_backend_pid())";
    conns.iter().for_each(|conn| db.run(&format!("SELECT pg_advisory_lock({})", conn.pid)));
    let calls = conns.each_ref().map(|conn| conn.start(&call("k", query)).blocked());
    for conn in &conns[..2] {
        wait_until("the next caller computes", || waits_for(&db, conn, &db));
        assert!(!waits_for(&db, &conns[3], &db));
        uncache(&db, "k");
        db.run(&format!("SELECT pg_advisory_unlock({})", conn.pid));
    }
    wait_until("the rest compute side by side", || conns[2..].iter().all(|conn| waits_for(&db, conn, &db)));
    db.run("SELECT pg_advisory_unlock_all()");
    calls.into_iter().for_each(|call| call.finish());
}

#[test]
fn a_statement_that_began_before_an_uncache_computes_from_the_rows_after_it() {
    let db = blog();
    hold_computations(&db);
    let statement = format!("{} FROM pg_advisory_xact_lock_shared(1)", call("k", TOTAL));
    let begun = db.connect().start(&statement).blocked();
    db.run("UPDATE posts SET score = 0; SELECT asql.uncache('k')");
    release_computations(&db);
    assert_eq!(total(&only(begun.outcome())), 0);
}

#[test]
fn a_snapshot_older_than_an_uncache_stores_nothing_under_its_prefix() {
    let db = Server::private(&[]).database();
    db.run(POSTS);
    let [old, importer, newer] = [(); 3].map(|()| db.connect());
    old.begin("REPEATABLE READ");
    let snapshot = old.row("SELECT pg_export_snapshot()");
    db.run("UPDATE posts SET score = 0");
    uncache(&db, "/posts");
    importer.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{snapshot}'"));
    for conn in [&old, &importer] {
        assert_eq!(total(&ask(conn, "/posts/top", TOTAL)), 30);
        assert!(!is_kept(conn, "/posts/top", TOTAL));
    }
    assert!(is_kept(&old, "/users", TOTAL));

    db.run("INSERT INTO posts VALUES (3, 1)");
    newer.begin_with_snapshot("REPEATABLE READ");
    db.run("INSERT INTO posts VALUES (4, 1)");
    let answer = ask(&newer, "/posts/top", TOTAL);
    assert_eq!(total(&answer), 1);
    assert_eq!(ask(&db, "/posts/top", TOTAL), answer);
}

#[test]
fn a_snapshot_that_only_misses_an_early_transaction_is_old_too() {
    let db = Server::private(&[]).database();
    db.run(POSTS);
    let [writer, old] = [(); 2].map(|()| db.connect());
    writer.run("BEGIN; UPDATE posts SET score = 0");
    db.run("CREATE TABLE later ()");
    old.begin_with_snapshot("REPEATABLE READ");
    writer.run("SELECT asql.uncache('k'); COMMIT");
    assert_eq!(total(&ask(&old, "k", TOTAL)), 30);
    assert_eq!(total(&ask(&db, "k", TOTAL)), 0);
}

#[test]
fn an_old_snapshots_age_counts_against_the_lifetime() {
    let db = blog();
    let old = db.connect();
    old.begin_with_snapshot("REPEATABLE READ");
    db.run("UPDATE posts SET score = 0");
    wait_until("the snapshot is old", || old.holds("clock_timestamp() - now() > '0.3 s'"));
    assert!(is_kept(&old, "k", TOTAL));
    assert_eq!(total(&db.row(&call_for("0.3", "k", TOTAL))), 0);
}

#[test]
fn an_uncache_holds_until_its_transaction_ends_however_it_does() {
    let db = blog();
    for ending in ["COMMIT", "ROLLBACK", "SELECT pg_terminate_backend(pg_backend_pid())"] {
        let (writer, before) = (db.connect(), total(&ask(&db, "/posts/top", TOTAL)));
        writer.run("BEGIN; SAVEPOINT s");
        assert_eq!(uncache(&writer, "/posts"), 1);
        writer.run("ROLLBACK TO s; UPDATE posts SET score = score + 1");
        assert_eq!(total(&ask(&db, "/posts/top", TOTAL)), before);
        assert_eq!(total(&ask(&writer, "/posts/top", TOTAL)), before + 2);
        assert!(is_kept(&db, &format!("/post {ending}"), TOTAL));
        assert!(is_kept(&db.connect_as("alice"), "/posts/top", TOTAL));
        _ = writer.try_rows(ending);
        assert_eq!(total(&ask(&db, "/posts/top", TOTAL)), db.number(TOTAL));
        wait_until("answers are kept again", || is_kept(&db, "/posts/top", TOTAL));
    }
}

#[test]
fn a_computation_that_spans_the_commit_of_an_earlier_uncache_is_not_stored() {
    let db = blog();
    hold_computations(&db);
    db.run("BEGIN; UPDATE posts SET score = 0; SELECT asql.uncache('/')");
    let computing = db.connect().start(&call("k", SLOW)).blocked();
    db.run("COMMIT");
    release_computations(&db);
    assert_eq!(total(&only(computing.outcome())), 30);
    assert_eq!(total(&ask(&db, "k", SLOW)), 0);
}

#[test]
fn a_transaction_may_uncache_any_number_of_prefixes_as_any_number_of_roles() {
    let db = Server::private(&[]).database();
    let reader = db.connect();
    db.run("BEGIN; SELECT count(asql.uncache('/' || n || '/')) FROM generate_series(1, 1000) n");
    assert!(!is_kept(&reader, "/1000/", "SELECT 1"));
    assert!(is_kept(&db.connect_as("alice"), "k", "SELECT 1"));
    for role in db.rows("SELECT rolname FROM pg_roles ORDER BY rolname DESC") {
        db.run(&format!("SET LOCAL ROLE {role}; SELECT asql.uncache('k')"));
    }
    assert!(!is_kept(&db.connect_as("alice"), "k", "SELECT 1"));
    db.run("COMMIT");
    assert!(is_kept(&reader, "/1000/", "SELECT 1"));
}

#[test]
fn a_transaction_that_has_uncached_cannot_be_prepared() {
    let db = Server::private(&[("max_prepared_transactions", "1")]).database();
    db.run("BEGIN; SELECT asql.uncache('k')");
    db.fails("PREPARE TRANSACTION 'p'").with_code(sqlstate::NOT_SUPPORTED).with_hint();
    db.run("BEGIN");
    assert!(is_kept(&db, "k", "SELECT 1"));
    db.run("PREPARE TRANSACTION 'p'");
    db.run("COMMIT PREPARED 'p'");
}

#[test]
fn no_reader_gets_an_answer_older_than_a_row_that_it_has_seen() {
    let db = blog();
    let is_done = AtomicBool::new(false);
    let hits = std::thread::scope(|scope| {
        let readers = ["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ"].map(|isolation| {
            let (reader, is_done) = (db.connect(), &is_done);
            reader.run(&format!("SET default_transaction_isolation = '{isolation}'"));
            scope.spawn(move || {
                let (mut hits, mut last) = (0, String::new());
                while !is_done.load(Relaxed) {
                    let (seen, answer) = (reader.number(TOTAL), ask(&reader, "k", TOTAL));
                    assert!(total(&answer) >= seen, "{answer} after {seen}");
                    hits += usize::from(answer == std::mem::replace(&mut last, answer.clone()));
                }
                hits
            })
        });
        let written = (0..500).try_for_each(|_| {
            db.try_rows("UPDATE posts SET score = score + 1; SELECT asql.uncache('k')")?;
            db.try_rows(&call("k", TOTAL)).map(drop)
        });
        is_done.store(true, Relaxed);
        written.unwrap();
        readers.map(|reader| reader.join().unwrap())
    });
    assert!(hits.iter().sum::<usize>() > 0);
}
