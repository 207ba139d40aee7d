//! Writers, DDL, `kill -9` and a flaky receiver at once, over Things, sets and queues. See docs/soak.md.

mod ddl;
mod killer;
mod memory;
mod objects;
mod oracle;
mod receiver;
mod run;
mod session;
mod writer;

use std::time::Duration;
use std::{env, thread};

use crate::harness::{Db, NO_ROWS, Server};
use objects::Objects;
use receiver::Receiver;
use run::Run;

const WRITERS: u64 = 16;
/// A crash starts every process afresh, so memory is measured in the rest of the run, which has none.
const SHARE_WITH_KILLS: f64 = 0.4;

const SETTINGS: &[(&str, &str)] = &[
    ("autovacuum", "on"),
    ("autovacuum_naptime", "5s"),
    ("checkpoint_timeout", "30s"),
    ("deadlock_timeout", "200ms"),
    ("log_line_prefix", "%m [%p] %b %e "),
    // In a full pool the workers take turns, and a new process would hide growth.
    ("max_worker_processes", "16"),
];

#[test]
fn everything_stays_exact_and_memory_flat() {
    let seconds = env::var("SOAK_SECONDS").map_or(60, |text| text.parse().expect("SOAK_SECONDS is not a number"));
    let length = Duration::from_secs(seconds);
    let receiver = Receiver::start();
    let mut db = Server::private(SETTINGS).database();
    let objects = Objects::create(&db, &receiver.url());

    let run = Run::begin(db.server.config(&db.name));
    let memory = thread::scope(|scope| {
        let (run, objects, receiver) = (&run, &objects, &receiver);
        for seed in 0..WRITERS {
            scope.spawn(move || run.take_part(|| writer::write(run, objects, seed)));
        }
        scope.spawn(|| run.take_part(|| ddl::check_and_alter(run, objects)));
        scope.spawn(|| run.take_part(|| receiver.misbehave(run)));
        run.take_part(|| {
            killer::kill_until(run, &mut db, length.mul_f64(SHARE_WITH_KILLS));
            // A slow machine may need longer to kill one of each kind.
            memory::sample_until(run, &db, length.max(run.elapsed() + length.mul_f64(1.0 - SHARE_WITH_KILLS)))
        })
    });

    db.run("RESUME THING rep_totals");
    db.run("RESUME QUEUE bookings");
    db.assert_loads(&objects.sets);
    db.assert_loads(&objects.things);
    db.assert_exact(&objects.into_table);
    oracle::finish_all_work(&db);

    println!("soak: {seconds} s, {WRITERS} writers");
    run.print_counts();
    ddl::assert_mostly_active(&run, &objects);
    receiver.check_and_store(&db);
    oracle::check(&db, &objects);
    check_log(&db, run.counted(killer::KILLS));
    memory.check();
}

/// The server crashed only when it was killed, and complained of nothing else.
fn check_log(db: &Db, kills: u64) {
    let log = db.server.log();
    let crashes = Vec::from_iter(log.lines().filter(|line| line.contains("was terminated by signal")));
    assert!(crashes.iter().all(|line| line.contains("signal 9")), "{crashes:#?}");
    assert_eq!(log.matches("reinitializing").count() as u64, kills, "{crashes:#?}");
    let is_complaint = |line: &&str| {
        ["PANIC:", " XX00", "asql could not"].iter().any(|sign| line.contains(sign))
            || line.contains("WARNING:") && !line.contains(" 57P0")
    };
    assert_eq!(Vec::from_iter(log.lines().filter(is_complaint).take(20)), NO_ROWS);
}
