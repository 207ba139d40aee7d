//! One of the connections that write.

use std::time::Duration;

use fastrand::Rng;

use super::objects::Objects;
use super::run::Run;
use super::session::{DEADLOCK, Session};
use crate::harness::{Failure, ISOLATION_LEVELS, sqlstate};

pub const NAME: &str = "writer";

/// All writers begin on the same beat, so that their commits meet, and the workers get time in between.
const BEAT: Duration = Duration::from_millis(40);

/// The procedures of schema.sql, each with its weight.
const WRITES: [(&str, usize); 9] = [
    ("place", 6),
    ("pick", 15),
    ("ship", 6),
    ("amend", 4),
    ("reassign", 1),
    ("post", 10),
    ("measure", 2),
    ("enqueue", 4),
    ("do_chores", 2),
];

pub fn write(run: &Run, objects: &Objects, seed: u64) {
    let (mut session, mut rng) = (Session::new(run, NAME), Rng::with_seed(seed));
    let writes = Vec::from_iter(WRITES.iter().flat_map(|&(write, weight)| [write].repeat(weight)));
    while run.goes_on_after(BEAT - Duration::from_nanos((run.elapsed().as_nanos() % BEAT.as_nanos()) as u64)) {
        let write = writes[rng.usize(..writes.len())];
        // The oracle of `post` must see the latest commits.
        let level = if write != "post" && rng.u8(..5) == 0 { rng.usize(1..3) } else { 0 };
        let (outcome, met_ddl) =
            run.watching_for_ddl(|| transaction(&mut session, objects, &mut rng, write, ISOLATION_LEVELS[level]));
        run.count(match outcome {
            Ok("COMMIT") => "transactions committed",
            Ok(_) => "transactions rolled back on purpose",
            Err(failure) if failure.is_disconnection() => "transactions cut off by a crash",
            Err(failure) if failure.is(DEADLOCK) && met_ddl && !is_among_writers(run, &failure) => {
                "transactions in a deadlock with DDL"
            }
            Err(failure) if failure.is(sqlstate::SERIALIZATION_FAILURE) && level > 0 => {
                "transactions that failed to serialize, above READ COMMITTED"
            }
            Err(failure) => panic!("{write}, at {}: {failure}", ISOLATION_LEVELS[level]),
        });
    }
}

fn is_among_writers(run: &Run, deadlock: &Failure) -> bool {
    let writers = run.writer_pids.lock().unwrap();
    // Each line begins "Process 123 waits for".
    let mut waits = deadlock.fields().detail().expect("a deadlock lists its waits").lines();
    waits.all(|wait| writers.contains(&wait.split(' ').nth(1).unwrap().parse().unwrap()))
}

/// Says how it ended.
fn transaction(
    session: &mut Session,
    objects: &Objects,
    rng: &mut Rng,
    write: &str,
    level: &str,
) -> Result<&'static str, Failure> {
    let undone = match rng.u8(..20) {
        0 | 1 => format!("SAVEPOINT s; CALL {write}(); ROLLBACK TO s;"),
        2 if write == "pick" => {
            "WHAT IF (UPDATE lines SET picked = true WHERE id = (SELECT max(id) FROM lines));".into()
        }
        _ => String::new(),
    };
    session.send(&format!("BEGIN ISOLATION LEVEL {level}; {undone} CALL {write}()"))?;
    if rng.u8(..50) == 0 {
        session.assert_exact(&objects.things[rng.usize(..objects.things.len())])?;
    }
    let end = if rng.u8(..20) == 0 { "ROLLBACK" } else { "COMMIT" };
    session.send(end).map(|_| end)
}
