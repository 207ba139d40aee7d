//! The measures of the job engine: SQL jobs beside Graphile Worker, and webhooks to nginx.

mod graphile;
mod nginx;
mod runner;

use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use crate::options::Options;
use crate::server::{Database, Server};
use crate::{Result, rounds, sql};
use graphile::Tuning;
use nginx::Nginx;
use runner::Runner;

const ASQL_JOBS: &str = "asql.job";
const WEBHOOKS: u32 = 20_000;
const POLL: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Measure {
    pub name: &'static str,
    pub target: Target,
    /// What `scripts/bench` must provide.
    pub program: &'static str,
    pub run: fn(&Server, &Options) -> Result<Figures>,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times the rival's jobs a second.
    Throughput(f64),
    /// At most this many times the rival's milliseconds.
    Latency(f64),
    /// At least this many a second.
    Rate(f64),
}

/// Medians, in the unit of the measure's target.
#[derive(Default)]
pub struct Figures {
    pub rivals: Vec<(&'static str, f64)>,
    /// `None` when no contender needs the extension.
    pub asql: Option<f64>,
}

pub const MEASURES: &[Measure] = &[
    Measure {
        name: "jobs-1",
        target: Target::Throughput(4.0),
        program: "npm",
        run: |server, options| beside_graphile("jobs-1", server, options, 1, Runner::drain_rate),
    },
    Measure {
        name: "jobs-10",
        target: Target::Throughput(3.0),
        program: "npm",
        run: |server, options| beside_graphile("jobs-10", server, options, 10, Runner::drain_rate),
    },
    Measure {
        name: "job-latency",
        target: Target::Latency(1.0),
        program: "npm",
        run: |server, options| beside_graphile("job-latency", server, options, 1, Runner::latency),
    },
    Measure { name: "webhooks", target: Target::Rate(6000.0), program: "nginx apachebench", run: webhooks },
];

fn beside_graphile(
    name: &str,
    server: &Server,
    options: &Options,
    concurrency: u32,
    sample: fn(&mut Runner) -> Result<f64>,
) -> Result<Figures> {
    let mut runners = Vec::new();
    for tuning in Tuning::ALL {
        runners.push(Runner::graphile(server, concurrency, tuning)?);
    }
    if options.needs_asql() {
        runners.push(Runner::asql(server, concurrency)?);
    }
    let medians = rounds::medians(name, options.rounds.unwrap_or(3), &mut runners, |runner, _| sample(runner))?;
    let asql = medians.get(Tuning::ALL.len()).copied();
    Ok(Figures { rivals: Tuning::ALL.map(Tuning::heading).into_iter().zip(medians).collect(), asql })
}

/// One transaction turns on the bit of many new keys. The time runs from its commit.
fn webhooks(server: &Server, options: &Options) -> Result<Figures> {
    if !options.needs_asql() {
        return Ok(Figures::default());
    }
    let nginx = Nginx::start(&server.cluster.dir().join("nginx"))?;
    let mut db = server.database("webhooks", true)?;
    db.execute(&sql!("jobs/webhooks").replace("{origin}", &nginx.origin()))?;
    let rivals_nginx = Nginx::start(&server.cluster.dir().join("nginx-ab"))?;
    let mut keys = 0;
    let medians = rounds::medians("webhooks", options.rounds.unwrap_or(5), &mut [false, true], |&mut is_asql, _| {
        if !is_asql {
            return rivals_nginx.load(WEBHOOKS);
        }
        db.execute(&format!("VACUUM {ASQL_JOBS}"))?;
        db.execute(&format!("INSERT INTO parcels SELECT {keys} + n, true FROM generate_series(1, {WEBHOOKS}) AS n"))?;
        keys += WEBHOOKS;
        Ok(f64::from(WEBHOOKS) / time_until_empty(&mut db, ASQL_JOBS)?.as_secs_f64())
    })?;
    nginx.check_one_request_per_path(keys as usize)?;
    Ok(Figures { rivals: vec![("ApacheBench", medians[0])], asql: Some(medians[1]) })
}

/// Both engines delete a job's row once it has succeeded.
fn time_until_empty(db: &mut Database, table: &str) -> Result<Duration> {
    let start = Instant::now();
    while db.row(&format!("SELECT EXISTS (SELECT FROM {table})"))?.get(0) {
        if start.elapsed() > PATIENCE {
            let left = db.row(&format!("SELECT count(*), coalesce(max(last_error), 'no error') FROM {table}"))?;
            let (count, error): (i64, &str) = (left.get(0), left.get(1));
            return Err(format!("{}: {count} jobs are left after {PATIENCE:?}: {error}", db.name).into());
        }
        thread::sleep(POLL);
    }
    Ok(start.elapsed())
}

/// A process that ends when this is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
