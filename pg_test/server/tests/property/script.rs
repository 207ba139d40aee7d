//! Generates transactions, runs them, and remembers what ran.

use std::sync::{Mutex, OnceLock};

use fastrand::Rng;

use super::schema::{COLUMNS, LANES, Schema, row, value};
use super::{chance, pick};
use crate::harness::{Conn, Failure, ISOLATION_LEVELS, sqlstate};

/// More keys than a commit locks one by one.
const BULK_ROWS: usize = 70;

pub enum Step {
    Begin(&'static str),
    Run(String),
    /// A query that must return no rows.
    Check(String),
    End(&'static str),
}

/// The statements of one case, printed if the test fails.
///
/// A failure is recorded instead of raised, so that racing threads still reach their barrier.
pub struct Transcript {
    seed: u64,
    lines: Mutex<Vec<String>>,
    failure: OnceLock<String>,
}

impl Transcript {
    pub fn new(seed: u64) -> Transcript {
        Transcript { seed, lines: Mutex::default(), failure: OnceLock::new() }
    }

    pub fn record(&self, who: &str, sql: &str) {
        if !self.has_failed() {
            let line = format!("/* {who} */ {sql};");
            self.lines.lock().unwrap().push(line);
        }
    }

    pub fn contains(&self, text: &str) -> bool {
        let lines = self.lines.lock().unwrap();
        lines.iter().any(|line| line.contains(text))
    }

    /// Runs a query that lists differences. Checks that find none are left out of the script.
    pub fn check(&self, conn: &Conn, who: &str, sql: &str) -> Result<(), Failure> {
        let differences = conn.try_rows(sql)?;
        if !differences.is_empty() {
            self.record(who, sql);
            self.fail(&differences.join("\n"));
        }
        Ok(())
    }

    /// The two lists must hold the same lines, equally often.
    pub fn compare(&self, what: &str, mut found: Vec<String>, mut expected: Vec<String>) {
        expected.retain(|line| found.iter().position(|other| other == line).map(|at| found.swap_remove(at)).is_none());
        if !found.is_empty() || !expected.is_empty() {
            self.fail(&format!("{what}\nmissing: {expected:#?}\nunexpected: {found:#?}"));
        }
    }

    pub fn fail(&self, why: &str) {
        self.failure.get_or_init(|| why.to_owned());
    }

    fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub fn assert_clean(&self) {
        if let Some(why) = self.failure.get() {
            panic!("seed {} failed:\n{why}", self.seed);
        }
    }
}

impl Drop for Transcript {
    fn drop(&mut self) {
        if let (true, Ok(lines)) = (std::thread::panicking(), self.lines.get_mut()) {
            eprintln!("{}\n-- ASQL_SEED={}", lines.join("\n"), self.seed);
        }
    }
}

/// A connection that changes only rows of its own lane. On bare tables such writers never wait for
/// each other, and only `SERIALIZABLE` ones can fail.
pub struct Writer<'a> {
    pub conn: Conn,
    schema: &'a Schema,
    transcript: &'a Transcript,
    lane: usize,
    is_alone: bool,
    last_id: usize,
    may_fail_to_serialize: bool,
    is_among_ddl: bool,
    /// The transaction failed as it may, and its remaining steps are skipped.
    is_aborted: bool,
}

impl<'a> Writer<'a> {
    pub fn new(conn: Conn, schema: &'a Schema, transcript: &'a Transcript, lane: usize, lanes: usize) -> Writer<'a> {
        Writer {
            conn,
            schema,
            transcript,
            lane,
            is_alone: lanes == 1,
            last_id: 10 + lane,
            may_fail_to_serialize: false,
            is_among_ddl: false,
            is_aborted: false,
        }
    }

    /// It may lose a deadlock to DDL. It reads no sets, since commits come at any time.
    pub fn among_ddl(self) -> Writer<'a> {
        self.conn.run("SET deadlock_timeout = '50ms'");
        Writer { is_among_ddl: true, ..self }
    }

    pub fn take(&mut self, step: &Step) {
        let who = format!("writer {}", self.lane);
        let run = |sql: &str| {
            self.transcript.record(&who, sql);
            self.conn.try_rows(sql).map(drop)
        };
        let outcome = match step {
            _ if self.is_aborted || self.transcript.has_failed() => Ok(()),
            Step::Begin(level) => {
                self.may_fail_to_serialize = !self.is_alone && *level == "SERIALIZABLE";
                run(&format!("BEGIN ISOLATION LEVEL {level}"))
            }
            Step::Run(sql) => run(sql),
            Step::Check(sql) => self.transcript.check(&self.conn, &who, sql),
            Step::End(sql) => run(sql),
        };
        if let Err(failure) = outcome {
            let is_allowed = (self.may_fail_to_serialize && failure.is(sqlstate::SERIALIZATION_FAILURE))
                || (self.is_among_ddl && failure.is(sqlstate::DEADLOCK));
            if !is_allowed {
                self.transcript.fail(&failure.to_string());
            } else if let Err(failure) = run("ROLLBACK") {
                self.transcript.fail(&failure.to_string());
            }
            self.is_aborted = true;
        }
        if let Step::End(_) = step {
            self.is_aborted = false;
            self.may_fail_to_serialize = false;
        }
    }

    pub fn run_transactions(&mut self, rng: &mut Rng, count: usize, mut after_each: impl FnMut()) {
        for _ in 0..count {
            for step in self.plan_transaction(rng) {
                self.take(&step);
            }
            after_each();
        }
    }

    pub fn plan_transaction(&mut self, rng: &mut Rng) -> Vec<Step> {
        if chance(rng, 15) {
            return vec![Step::Run(self.write(rng))];
        }
        let mut steps = vec![Step::Begin(ISOLATION_LEVELS[*pick(rng, &[0, 0, 1, 1, 2])])];
        let mut savepoints = 0;
        for _ in 0..rng.usize(1..9) {
            steps.push(match rng.u8(..20) {
                0..4 => self.check(rng),
                4..7 if savepoints == 0 || chance(rng, 30) => {
                    savepoints += 1;
                    Step::Run(format!("SAVEPOINT s{savepoints}"))
                }
                4..7 => {
                    savepoints = rng.usize(1..=savepoints);
                    Step::Run(format!("ROLLBACK TO s{savepoints}"))
                }
                7 if savepoints > 0 => {
                    let released = rng.usize(1..=savepoints);
                    savepoints = released - 1;
                    Step::Run(format!("RELEASE s{released}"))
                }
                _ => Step::Run(self.write(rng)),
            });
        }
        if chance(rng, 50) {
            steps.push(self.check(rng));
        }
        steps.push(Step::End(if chance(rng, 88) { "COMMIT" } else { "ROLLBACK" }));
        steps
    }

    /// Reads a whole Thing or set, or looks keys up in it.
    fn check(&self, rng: &mut Rng) -> Step {
        let oracle = pick(rng, &self.schema.oracles);
        if (oracle.reaches_into && !self.is_alone) || (oracle.thing.is_set && self.is_among_ddl) {
            return Step::Run("SELECT".to_owned());
        }
        let [first, second] = [(); 2].map(|()| value(rng, oracle.key_type));
        let key = oracle.key;
        let filter = match rng.u8(..10) {
            0 | 1 => format!("{key} = {first}"),
            2 => format!("{key} IN ({first}, {second})"),
            3 => format!("{key} >= {first}"),
            4 => format!("{key} IS NULL"),
            _ => "true".to_owned(),
        };
        Step::Check(oracle.thing.differences(&filter))
    }

    /// A write that consists of `INSERT`, `UPDATE` and `DELETE` only.
    pub fn plain_write(&mut self, rng: &mut Rng) -> String {
        loop {
            let write = self.write(rng);
            if !write.starts_with("DO") && !write.starts_with("TRUNCATE") {
                return write;
            }
        }
    }

    fn write(&mut self, rng: &mut Rng) -> String {
        let table = pick(rng, &self.schema.tables);
        let rows = self.some_rows(rng);
        match rng.u8(..100) {
            0..40 => self.insert(rng, table),
            40..71 => format!("UPDATE {table} SET {} WHERE {rows}", assignments(rng)),
            71..83 => format!("DELETE FROM {table} WHERE {rows}"),
            83..88 => {
                let other = pick(rng, &self.schema.tables);
                let insert = self.insert(rng, other);
                format!("WITH gone AS (DELETE FROM {table} WHERE {rows}) {insert}")
            }
            88..92 => format!(
                "DO $$ BEGIN {}; RAISE 'undone'; EXCEPTION WHEN raise_exception THEN {}; END $$",
                self.insert(rng, table),
                self.insert(rng, table),
            ),
            92 if self.is_alone => format!("TRUNCATE {table}"),
            _ => self.bulk_write(rng, table),
        }
    }

    fn insert(&mut self, rng: &mut Rng, table: &str) -> String {
        let rows: Vec<String> = (0..rng.usize(1..4))
            .map(|_| {
                self.last_id += LANES;
                row(rng, self.last_id, self.lane)
            })
            .collect();
        format!("INSERT INTO {table} VALUES {}", rows.join(", "))
    }

    /// Bulk rows have values and a lane of their own, which keeps joins small.
    fn bulk_write(&self, rng: &mut Rng, table: &str) -> String {
        let lane = LANES + self.lane;
        let delete = format!("DELETE FROM {table} WHERE lane = {lane}");
        match rng.u8(..4) {
            0 => delete,
            1 => format!("UPDATE {table} SET a = a + 1 WHERE lane = {lane}"),
            _ => format!(
                "{delete}; INSERT INTO {table} SELECT {lane} * 1000 + g, {lane}, g, g, g, 1, g::text, true \
                 FROM generate_series(100, 99 + {BULK_ROWS}) g"
            ),
        }
    }

    fn some_rows(&self, rng: &mut Rng) -> String {
        let lanes = if self.is_alone { format!("lane < {LANES}") } else { format!("lane = {}", self.lane) };
        let &(column, ty) = pick(rng, &COLUMNS);
        match rng.u8(..20) {
            0 => lanes,
            1..8 => format!("{lanes} AND id % 3 = {}", rng.u8(..3)),
            _ => format!("{lanes} AND {column} IS NOT DISTINCT FROM {}", value(rng, ty)),
        }
    }
}

fn assignments(rng: &mut Rng) -> String {
    match rng.u8(..12) {
        0 => "a = b, b = a".to_owned(),
        1 => "a = (a + 1) % 4".to_owned(),
        2 => "a = a".to_owned(),
        _ => {
            let mut columns = COLUMNS;
            // Half of the time `a`, the likeliest key and join column, stays first.
            let fixed = rng.usize(..2);
            rng.shuffle(&mut columns[fixed..]);
            let changed: Vec<String> = columns[..rng.usize(1..4)]
                .iter()
                .map(|&(column, ty)| format!("{column} = {}", value(rng, ty)))
                .collect();
            changed.join(", ")
        }
    }
}
