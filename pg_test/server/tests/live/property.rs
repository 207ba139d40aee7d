//! Generated transactions of several writers. `ASQL_SEED=n` runs another case.

use std::thread;

use fastrand::Rng;

use super::Follower;
use crate::harness::{Conn, Db};

const WRITERS: u32 = 3;

struct Case {
    db: Db,
    followers: Vec<Follower>,
    rng: Rng,
}

impl Case {
    fn new() -> Case {
        let seed = std::env::var("ASQL_SEED").map_or(1, |seed| seed.parse().expect("expected a whole number"));
        let db = Db::with(
            "CREATE TABLE t (writer int, id int, k int, v int, PRIMARY KEY (writer, id)) PARTITION BY HASH (id);
             CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
             CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
             INSERT INTO t VALUES (-1, 0, 0, 0);
             CREATE THING thing KEY k INTO kept AS SELECT k, writer, count(*), max(v) FROM t GROUP BY 1, 2;
             CREATE CELLS cells ON t KEY k (n COUNT, least MIN(v));
             CREATE LIVE ON t; CREATE LIVE ON thing; CREATE LIVE ON kept; CREATE LIVE ON cells;
             GRANT SELECT ON kept TO alice;
             ALTER TABLE kept ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON kept USING (max % 2 = 0)",
        );
        let mut followers = Vec::from(["t", "thing", "kept", "cells"].map(|relation| Follower::new(&db, relation)));
        followers.push(Follower::new(&db.connect_as("alice"), "kept"));
        Case { db, followers, rng: Rng::with_seed(seed) }
    }
}

/// Each writer has its own rows, so none waits for another before its commit.
fn transaction(rng: &mut Rng, writer: u32) -> Vec<String> {
    let (mut steps, mut savepoints) = (vec!["BEGIN".to_owned()], 0);
    for _ in 0..rng.u32(1..9) {
        let (id, v, own) = (rng.u32(..12), rng.u32(..9), format!("writer = {writer}"));
        let k = if rng.u8(..8) == 0 { "NULL".into() } else { rng.u32(..5).to_string() };
        steps.push(match rng.u8(..12) {
            0..3 => format!(
                "INSERT INTO t VALUES ({writer}, {id}, {k}, {v}) ON CONFLICT (writer, id) DO UPDATE SET v = {v}"
            ),
            3 => format!("INSERT INTO t SELECT {writer}, generate_series(0, 200), {k}, {v} ON CONFLICT DO NOTHING"),
            4 => format!("UPDATE t SET k = {k}, v = {v} WHERE {own} AND id % 12 = {id}"),
            5 => format!("UPDATE t SET id = (SELECT max(id) + 1 FROM t WHERE {own}) WHERE {own} AND id = {id}"),
            6 => format!("DELETE FROM t WHERE {own} AND id >= {id}"),
            7 | 8 if savepoints > 0 => "ROLLBACK TO s".to_owned(),
            9 if savepoints > 0 => {
                savepoints -= 1;
                "RELEASE s".to_owned()
            }
            _ => {
                savepoints += 1;
                "SAVEPOINT s".to_owned()
            }
        });
    }
    steps.push(if rng.u8(..6) == 0 { "ROLLBACK" } else { "COMMIT" }.to_owned());
    steps
}

/// One thread takes the steps in a seeded order, so a failure repeats exactly.
#[test]
fn interleaved_writers() {
    let Case { db, mut followers, mut rng } = Case::new();
    let mut writers: Vec<(Conn, Vec<String>)> = (0..WRITERS).map(|_| (db.connect(), Vec::new())).collect();
    for _ in 0..700 {
        let number = rng.u32(..WRITERS);
        let (writer, steps) = &mut writers[number as usize];
        if steps.is_empty() {
            steps.extend(transaction(&mut rng, number));
        }
        println!("{number}: {}", steps[0]);
        writer.run(&steps.remove(0));
        if let Some(follower) = followers.get_mut(rng.usize(..20)) {
            follower.catch_up();
        }
    }
}

#[test]
fn racing_writers() {
    let Case { db, mut followers, mut rng } = Case::new();
    // Later writes would mend what a follower had missed, so the rounds are short.
    let writers: Vec<Conn> = (0..WRITERS).map(|_| db.connect()).collect();
    for _ in 0..25 {
        thread::scope(|scope| {
            let start = |(number, writer): (u32, &Conn)| {
                let (writer, steps) = (writer.clone(), [(); 2].map(|()| transaction(&mut rng, number)).concat());
                scope.spawn(move || steps.iter().for_each(|step| writer.run(step)))
            };
            let threads: Vec<_> = (0..).zip(&writers).map(start).collect();
            while threads.iter().any(|thread| !thread.is_finished()) {
                followers.iter_mut().for_each(|follower| _ = follower.poll());
            }
        });
        followers.iter_mut().for_each(|follower| _ = follower.catch_up());
    }
}
