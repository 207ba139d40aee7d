//! Each edge of a bit acts once, and nothing else does.

use std::thread;

use fastrand::Rng;

use super::{SET, database, drain, drain_sorted, overtake, postpone_failed, private_database, ran};
use crate::harness::{Db, Gate, NO_ROWS, Thing, wait_until};

fn with_set(db: Db) -> Db {
    db.run(&format!("CREATE {SET}"));
    db
}

/// A server whose sets are read from memory, and one where they never are.
fn both_paths() -> [Db; 2] {
    let [fast, slow] = [database(), private_database(&[("asql.cells_memory", "0")])].map(with_set);
    slow.run("INSERT INTO t VALUES (0, 0, false)");
    let set = Thing::set("s", "t", "k", &["n COUNT", "ready BIT ALL ok"]);
    fast.wait_for_state(&set, "active");
    slow.wait_for_state(&set, "stale%");
    [fast, slow]
}

#[track_caller]
fn assert_acts(db: &Db, steps: &[(&str, &[&str])]) {
    for (write, expected) in steps {
        db.run(write);
        assert_eq!(drain_sorted(db), *expected, "{write}");
    }
}

#[test]
fn a_bit_acts_when_it_turns_and_an_absent_key_has_it_off() {
    for db in both_paths() {
        assert_acts(
            &db,
            &[
                ("INSERT INTO t VALUES (1, 1, false), (2, 1, false)", &[]),
                ("UPDATE t SET ok = true WHERE id = 1", &[]),
                ("UPDATE t SET ok = true WHERE id = 2", &["rise 1"]),
                ("INSERT INTO t VALUES (3, 1, true)", &[]),
                ("UPDATE t SET ok = NULL WHERE id = 3", &["fall 1"]),
                ("DELETE FROM t", &[]),
                ("INSERT INTO t VALUES (1, 1, true), (2, NULL, true)", &["rise 1"]),
                ("UPDATE t SET k = 2 WHERE id = 1", &["fall 1", "rise 2"]),
                ("DELETE FROM t", &["fall 2"]),
            ],
        );
    }
}

#[test]
fn every_kind_of_bit_falls_with_its_key_and_runs_each_of_its_actions_in_order() {
    let db = database();
    db.run(
        "CREATE CELLS s ON t KEY k (calm BIT NONE ok, busy BIT ANY id > 0)
           ON RISE calm DO (SELECT note('a'); SELECT note('b')) TO CURRENT_USER
           ON RISE calm DO SELECT note('c') TO CURRENT_USER
           ON FALL calm DO SELECT note('calm fell') TO CURRENT_USER
           ON FALL busy DO SELECT note('busy fell') TO CURRENT_USER",
    );
    assert_eq!(db.row("SELECT actions FROM asql.cells"), "4");
    db.run("INSERT INTO t VALUES (1, 1, false)");
    assert_eq!(drain(&db), ["a", "b", "c"]);
    assert_acts(&db, &[("DELETE FROM t", &["busy fell", "calm fell"])]);
}

#[test]
fn only_what_a_transaction_commits_is_an_edge() {
    assert_acts(
        &with_set(database()),
        &[
            ("BEGIN; INSERT INTO t VALUES (1, 1, true); TABLE s; ROLLBACK", &[]),
            (
                "BEGIN; INSERT INTO t VALUES (1, 1, true); SAVEPOINT p; INSERT INTO t VALUES (2, 2, true);
                 ROLLBACK TO p; COMMIT",
                &["rise 1"],
            ),
            ("BEGIN; UPDATE t SET ok = false; TABLE s; UPDATE t SET ok = true; COMMIT", &[]),
            ("BEGIN; INSERT INTO t VALUES (3, 3, true); DELETE FROM t WHERE id = 3; COMMIT", &[]),
        ],
    );
}

#[test]
fn parameters_have_their_types_and_the_values_of_the_edge() {
    let db = database();
    db.run(
        "CREATE TABLE items (label text, price numeric, due date);
         CREATE CELLS s ON items KEY label (total SUM(price), soonest MIN(due), dear BIT ANY price > 1)
           ON RISE dear DO (
             SELECT note(KEY);
             SELECT note(concat_ws(' ', pg_typeof(KEY), pg_typeof(CELLS.total), pg_typeof(CELLS.soonest)));
             SELECT note(concat_ws(' ', CELLS.total, CELLS.soonest + 1, CELLS.dear, CELLS.key = KEY, 'KEY'));
             SELECT FROM t FOR KEY SHARE
           ) TO CURRENT_USER",
    );
    db.run("SELECT asql.hold(); SET DateStyle = 'SQL, DMY'");
    db.run("INSERT INTO items VALUES ($$'); DROP TABLE t; --$$, 12345678901234567890.10, '2024-03-01')");
    db.run("UPDATE items SET price = 2, due = NULL");
    db.run("SELECT asql.resume()");
    assert_eq!(drain(&db), ["'); DROP TABLE t; --", "text numeric date", "12345678901234567890.10 2024-03-02 t t KEY"]);
}

#[test]
fn bits_that_are_on_already_act_only_with_act_existing() {
    assert_acts(
        &database(),
        &[
            ("INSERT INTO t VALUES (1, 1, true), (2, 2, false), (3, 3, true)", &[]),
            (&format!("CREATE {SET}"), &[]),
            ("UPDATE t SET ok = false WHERE k = 3", &["fall 3"]),
            ("DROP CELLS s", &[]),
            (&format!("CREATE {SET} ACT EXISTING"), &["rise 1"]),
            (&format!("CREATE OR REPLACE {SET} ACT EXISTING"), &[]),
        ],
    );
}

#[test]
fn replacing_a_set_keeps_its_waiting_jobs_and_adds_none() {
    let db = with_set(database());
    db.run("SELECT asql.hold(); INSERT INTO t VALUES (1, 1, true)");
    db.run(&format!("CREATE OR REPLACE {SET}"));
    assert_acts(&db, &[("SELECT asql.resume()", &["rise 1"]), ("DELETE FROM t", &["fall 1"])]);
}

#[test]
fn bulk_work_stays_quiet_unless_it_asks() {
    let db = with_set(database());
    assert_acts(
        &db,
        &[
            ("BEGIN; SET LOCAL asql.act = off; INSERT INTO t VALUES (1, 1, true), (2, 2, true); COMMIT", &[]),
            ("UPDATE t SET ok = false WHERE k = 1", &["fall 1"]),
            ("TRUNCATE t", &[]),
            ("INSERT INTO t VALUES (1, 1, false), (2, 2, true)", &["rise 2"]),
            ("BEGIN; SET LOCAL asql.act = on; TRUNCATE t; COMMIT", &["fall 2"]),
        ],
    );
    db.connect_as("bob").run("SET asql.act = off; INSERT INTO t VALUES (3, 3, true)");
    assert_eq!(drain(&db), ["rise 3"], "only the owner can silence a set");
}

#[test]
fn acts_shows_the_last_64_and_why_one_failed() {
    let db = with_set(database());
    db.run("INSERT INTO t VALUES (1, 1, true)");
    drain(&db);
    assert_eq!(db.column_names("SHOW CELLS s ACTS"), ["at", "id", "key", "act", "result", "tries"]);
    assert_eq!(db.pick(&["key", "act", "tries"], "SHOW CELLS s ACTS"), ["1|rise ready|1"]);

    db.run("INSERT INTO t SELECT i, i, true FROM generate_series(2, 201) i");
    assert_eq!(drain(&db).len(), 200);
    let keys = db.pick(&["key"], "SHOW CELLS s ACTS");
    assert_eq!((keys.len(), keys.contains(&"1".to_owned())), (64, false));

    db.run("INSERT INTO broken VALUES ('fall 1'); DELETE FROM t WHERE k = 1");
    wait_until("the failure shows", || db.rows("SHOW CELLS s ACTS").iter().any(|row| row.contains("fall 1 is broken")));
    assert_eq!(db.row("SELECT failed, last_error LIKE '%is broken%' FROM asql.cells"), "1|t");
}

#[test]
fn a_failed_action_holds_up_only_its_key_whose_next_change_tries_it_again() {
    let db = with_set(database());
    db.run("INSERT INTO broken VALUES ('rise 1'); INSERT INTO t VALUES (1, 1, true)");
    postpone_failed(&db);
    db.run("DELETE FROM broken; INSERT INTO t VALUES (2, 2, true)");
    db.until("EXISTS (TABLE ran)");
    overtake(&db);
    assert_eq!(ran(&db), ["rise 2"]);
    // This change turns no bit.
    db.run("INSERT INTO t VALUES (3, 1, true)");
    assert_eq!(drain(&db), ["rise 2", "rise 1"]);

    db.run("INSERT INTO broken VALUES ('fall 1'); DELETE FROM t WHERE k = 1");
    postpone_failed(&db);
    db.run("DELETE FROM broken; INSERT INTO t VALUES (1, 1, true)");
    assert_eq!(drain(&db), ["fall 1", "rise 1"]);
}

#[test]
fn actions_that_set_each_other_off_stop_at_depth_100() {
    let db = database();
    db.run(
        "CREATE CELLS s ON t KEY k (ready BIT ALL ok)
           ON RISE ready DO (SELECT note('rise'); UPDATE t SET ok = false WHERE k = KEY) TO CURRENT_USER
           ON FALL ready DO (SELECT note('fall'); UPDATE t SET ok = true WHERE k = KEY) TO CURRENT_USER",
    );
    db.run("INSERT INTO t VALUES (1, 1, true)");
    assert_eq!(drain(&db), ["rise", "fall"].repeat(50));
    assert_eq!(db.row("SELECT state, last_error LIKE '%100%' FROM asql.jobs"), "dead|t");
}

#[test]
fn racing_writers_make_exactly_one_edge() {
    let both = |write: &str| [1, 2].map(|id| write.replace('#', &id.to_string()));
    let races = [
        (both("INSERT INTO t VALUES (#, 1, true)"), "rise 1"),
        (both("UPDATE t SET ok = false WHERE id = #"), "fall 1"),
        (both("UPDATE t SET ok = true WHERE id = #"), "rise 1"),
        (both("DELETE FROM t WHERE id = #"), "fall 1"),
    ];
    for db in both_paths() {
        let gate = Gate::new(&db);
        let conns = [db.connect(), db.connect()];
        for level in ["READ COMMITTED", "REPEATABLE READ"] {
            for overlap in [false, true] {
                for (writes, edge) in &races {
                    for (conn, write) in conns.iter().zip(writes) {
                        conn.begin(level);
                        conn.run(write);
                    }
                    if overlap {
                        gate.commit_together(&conns[0], &conns[1]).finish();
                    } else {
                        conns.iter().for_each(|conn| conn.run("COMMIT"));
                    }
                    assert_eq!(drain(&db), [*edge], "{level}, overlap: {overlap}, {writes:?}");
                }
            }
        }
    }
}

const WRITERS: u8 = 4;
const KEYS: u8 = 3;

/// Each writer has two rows of its own, so that writers meet only on keys.
fn random_transaction(rng: &mut Rng, writer: u8) -> String {
    let mut steps = vec![format!("BEGIN ISOLATION LEVEL {}", ["READ COMMITTED", "REPEATABLE READ"][rng.usize(..2)])];
    for _ in 0..rng.u8(1..4) {
        let (id, key, ok) = (1 + 2 * writer + rng.u8(..2), rng.u8(1..=KEYS), rng.u8(..4) > 0);
        let upsert =
            format!("INSERT INTO t VALUES ({id}, {key}, {ok}) ON CONFLICT (id) DO UPDATE SET k = {key}, ok = {ok}");
        steps.push(match rng.u8(..6) {
            0 => format!("DELETE FROM t WHERE id = {id}"),
            1 => format!("SAVEPOINT p; {upsert}; ROLLBACK TO p"),
            _ => upsert,
        });
    }
    steps.push(if rng.u8(..10) == 0 { "ROLLBACK" } else { "COMMIT" }.to_owned());
    steps.join("; ")
}

#[test]
fn rises_and_falls_alternate_and_end_at_the_querys_value() {
    let seed = std::env::var("ASQL_SEED").map_or(1, |seed| seed.parse().expect("expected a whole number"));
    println!("ASQL_SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    for db in both_paths() {
        thread::scope(|scope| {
            for writer in 0..WRITERS {
                let (conn, mut rng) = (db.connect(), rng.fork());
                scope.spawn(move || (0..150).for_each(|_| conn.run(&random_transaction(&mut rng, writer))));
            }
        });
        let notes = drain(&db);
        for key in 1..=KEYS {
            let suffix = format!(" {key}");
            let edges: Vec<&str> = notes.iter().filter_map(|note| note.strip_suffix(&suffix)).collect();
            assert!(edges.len() > 4, "key {key} hardly turned");
            let alternating: Vec<&str> = ["rise", "fall"].into_iter().cycle().take(edges.len()).collect();
            assert_eq!(edges, alternating, "key {key}");
            let is_on = db.holds(&format!("bool_and(ok) IS TRUE FROM t WHERE k = {key}"));
            assert_eq!(edges.last() == Some(&"rise"), is_on, "key {key}");
        }
        assert_eq!(db.rows("TABLE asql.jobs"), NO_ROWS);
    }
}

fn partitioned() -> Db {
    let db = database();
    db.run(
        "DROP TABLE t; CREATE TABLE t (id int, k int, ok boolean) PARTITION BY LIST (id);
         CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
         CREATE TABLE t3 PARTITION OF t FOR VALUES IN (3);
         INSERT INTO t VALUES (1, 1, true), (2, 2, true), (3, 3, true)",
    );
    with_set(db)
}

#[test]
fn a_write_acts_even_beside_ddl_that_stays_quiet() {
    let db = partitioned();
    let set = Thing::set("s", "t", "k", &["n COUNT", "ready BIT ALL ok"]);
    for (write, expected) in [
        ("INSERT INTO t VALUES (1, 10, true); DROP TABLE t2", "rise 10"),
        ("TRUNCATE t3; INSERT INTO t VALUES (3, 3, true), (1, 11, true)", "rise 11"),
        (&format!("INSERT INTO t VALUES (1, 12, true); CREATE OR REPLACE {SET}"), "rise 12"),
    ] {
        db.wait_for_state(&set, "active");
        assert_acts(&db, &[(write, &[expected])]);
    }
}

#[test]
fn a_write_acts_while_a_partition_is_being_detached() {
    let db = partitioned();
    let (reader, detacher) = (db.connect(), db.connect());
    reader.run("BEGIN; TABLE t");
    let detaching = detacher.start("ALTER TABLE t DETACH PARTITION t2 CONCURRENTLY").blocked();
    assert_acts(&db, &[("INSERT INTO t VALUES (1, 10, true)", &["rise 10"])]);
    reader.run("COMMIT");
    detaching.finish();
    assert_eq!(drain(&db), NO_ROWS);
}
