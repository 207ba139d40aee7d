//! The measures of what a table or a Thing opts into. Each sets one feature against doing without it.

mod cache;
mod clauses;
mod live;
mod resume;
mod rules;

use std::thread;
use std::time::{Duration, Instant};

use crate::Result;
use crate::options::Options;
use crate::server::Server;

pub struct Measure {
    pub name: &'static str,
    pub rival: &'static str,
    pub target: Target,
    pub run: fn(&Server, &Options) -> Result<Vec<Figures>>,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At most this many times the rival's time.
    Time(f64),
    /// At most this many times what the rival adds to the bare table's time. `None` only reports it.
    AddedCost(Option<f64>),
    /// At least this many times the rival's throughput.
    Throughput(f64),
    /// The figures are the longest transactions, and asql's may take this many milliseconds.
    Wait(f64),
}

/// In microseconds.
#[derive(Default)]
pub struct Figures {
    /// Tells apart the rows of one measure.
    pub case: Option<String>,
    /// With neither the feature nor its rival.
    pub bare: Option<f64>,
    pub rival: f64,
    pub asql: f64,
}

impl Figures {
    /// The bare table's, the rival's and asql's.
    fn of_three(medians: &[f64]) -> Figures {
        Figures { case: None, bare: Some(medians[0]), rival: medians[1], asql: medians[2] }
    }
}

pub const MEASURES: &[Measure] = &[
    Measure { name: "cache-hit", rival: "a primary-key read", target: Target::Time(1.0), run: cache::hit },
    Measure {
        name: "rules-copy",
        rival: "`CHECK` constraints",
        target: Target::AddedCost(Some(1.0)),
        run: rules::copy,
    },
    Measure { name: "when", rival: "the Thing without it", target: Target::AddedCost(Some(1.1)), run: clauses::when },
    Measure { name: "keep", rival: "the Thing without it", target: Target::AddedCost(None), run: clauses::keep },
    Measure { name: "resume", rival: "as long with no build", target: Target::Wait(100.0), run: resume::longest_wait },
    Measure { name: "live-16", rival: "a `pg_notify` trigger", target: Target::Throughput(2.0), run: live::writers },
];

fn ensure(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn eventually(mut holds: impl FnMut() -> Result<bool>, otherwise: &str) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds()? {
        ensure(Instant::now() < deadline, otherwise)?;
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
