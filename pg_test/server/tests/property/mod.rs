//! Generated schemas, queries and transactions, with each Thing and set compared to its query.
//!
//! A case follows from its seed alone. `ASQL_SEED=n` runs that one case, `ASQL_CASES=n` sets how
//! many run, and with both the run starts at that seed. A failure prints the seed and the script.

mod ledger;
mod managed;
mod query;
mod schema;
mod script;
mod set;

use std::ops::Range;
use std::sync::Barrier;
use std::thread;

use fastrand::Rng;

use crate::harness::{Db, NO_ROWS};
use schema::{Oracle, Schema, Things};
use script::{Transcript, Writer};

#[test]
fn one_writer() {
    for_each_case(Things::Plain, 0..120, |rng, case| {
        case.writer(0, 1).run_transactions(rng, 8, || case.check_from_outside());
    });
}

/// One thread steps three transactions in a seeded order, so a failure repeats exactly. It would
/// hang if a writer held, before its commit, anything that another needs.
#[test]
fn interleaved_writers() {
    for_each_case(Things::Plain, 100_000..100_050, |rng, case| {
        case.interleave(rng, || case.check_from_outside());
    });
}

/// Four threads meet before each commit, so that the commits overlap, while a fifth keeps reading.
#[test]
fn racing_writers() {
    const WRITERS: usize = 4;
    for_each_case(Things::Plain, 200_000..200_030, |rng, case| {
        let barrier = &Barrier::new(WRITERS);
        let race = |mut writer: Writer, mut rng: Rng| {
            for _ in 0..12 {
                let steps = writer.plan_transaction(&mut rng);
                let (last, earlier) = steps.split_last().unwrap();
                earlier.iter().for_each(|step| writer.take(step));
                barrier.wait();
                writer.take(last);
                // A set gives the latest commit, so it matches a snapshot only between commits.
                if case.schema.has_sets() {
                    barrier.wait();
                }
            }
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..WRITERS)
                .map(|lane| (case.writer(lane, WRITERS), rng.fork()))
                .map(|(writer, rng)| scope.spawn(move || race(writer, rng)))
                .collect();
            while !threads.iter().all(|thread| thread.is_finished()) {
                case.read_from_outside(|oracle| !oracle.thing.is_set);
            }
        });
        case.check_from_outside();
    });
}

struct Case<'a> {
    db: &'a Db,
    schema: Schema,
    transcript: Transcript,
}

impl Case<'_> {
    fn writer(&self, lane: usize, lanes: usize) -> Writer<'_> {
        Writer::new(self.db.connect(), &self.schema, &self.transcript, lane, lanes)
    }

    /// Steps three writers' transactions in a seeded order, and calls `after_each` when one has ended.
    fn interleave(&self, rng: &mut Rng, mut after_each: impl FnMut()) {
        let mut writers = [0, 1, 2].map(|lane| (self.writer(lane, 3), Vec::new().into_iter()));
        let mut transactions_left = 12;
        while transactions_left > 0 || writers.iter().any(|(_, steps)| steps.len() > 0) {
            let (writer, steps) = &mut writers[rng.usize(..3)];
            if steps.len() == 0 && transactions_left > 0 {
                *steps = writer.plan_transaction(rng).into_iter();
                transactions_left -= 1;
            }
            let Some(step) = steps.next() else { continue };
            writer.take(&step);
            if steps.len() == 0 {
                after_each();
            }
        }
    }

    fn check_from_outside(&self) {
        self.read_from_outside(|_| true);
    }

    /// Reads every Thing, `INTO` table and set from a connection that writes nothing. Even a read
    /// that is not compared matters, since it may repair a set's entry while others commit.
    fn read_from_outside(&self, is_compared: impl Fn(&Oracle) -> bool) {
        for oracle in &self.schema.oracles {
            let check = if is_compared(oracle) {
                oracle.thing.differences("true")
            } else {
                format!("SELECT FROM {} HAVING count(*) < 0", oracle.thing.name)
            };
            if let Err(failure) = self.transcript.check(self.db, "reader", &check) {
                self.transcript.fail(&failure.to_string());
            }
        }
    }

    /// The answers came from stored rows, and cheaply where the query allows it.
    fn check_fast_path(&self) {
        for oracle in self.schema.objects() {
            let (db, thing) = (self.db, &oracle.thing);
            if thing.is_set && self.transcript.contains("TRUNCATE") {
                db.assert_loads(thing);
            }
            db.assert_current(thing);
            if oracle.is_delta {
                assert_eq!(db.status(thing, "strategy"), "delta", "{}", thing.name);
                if !self.transcript.contains("TRUNCATE") && !self.transcript.contains("RESUME") {
                    assert_eq!(db.counter(thing, "full_recomputes"), 0, "{}", thing.name);
                }
            }
        }
    }
}

fn for_each_case(things: Things, default_seeds: Range<u64>, exercise: impl Fn(&mut Rng, &Case)) {
    let db = Db::empty();
    for seed in seeds(default_seeds) {
        let mut rng = Rng::with_seed(seed);
        let case = Case { db: &db, schema: Schema::generate(&mut rng, things), transcript: Transcript::new(seed) };
        for statement in &case.schema.statements {
            case.transcript.record("setup", statement);
            db.run(statement);
        }
        case.check_from_outside();
        case.transcript.assert_clean();
        exercise(&mut rng, &case);
        case.transcript.assert_clean();
        case.check_fast_path();
        db.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        assert_eq!(db.things(), NO_ROWS);
        assert_eq!(db.sets(), NO_ROWS);
    }
}

fn seeds(default: Range<u64>) -> Range<u64> {
    let variable = |name| {
        let value = std::env::var(name).ok()?;
        Some(value.parse::<u64>().expect("expected a whole number"))
    };
    match (variable("ASQL_SEED"), variable("ASQL_CASES")) {
        (Some(seed), cases) => seed..seed + cases.unwrap_or(1),
        (None, Some(cases)) => default.start..default.start + cases,
        (None, None) => default,
    }
}

fn pick<'a, T>(rng: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[rng.usize(..choices.len())]
}

fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}
