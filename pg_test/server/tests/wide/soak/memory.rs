//! Shows that memory is flat while no crash resets it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::killer::{KINDS, PROCESSES};
use super::run::Run;
use crate::harness::{Db, private_kibibytes};

const MOST_GROWTH_KB: u64 = 1024;
const BETWEEN_SAMPLES: Duration = Duration::from_millis(500);
const SETS: &str = "sets' shared memory";

#[derive(Default)]
struct Series {
    /// The largest process of the kind, at each sample.
    kilobytes: Vec<u64>,
    pids: BTreeSet<String>,
}

#[derive(Default)]
pub struct Samples {
    series: BTreeMap<&'static str, Series>,
    most_jobs: i64,
}

pub fn sample_until(run: &Run, db: &Db, end: Duration) -> Samples {
    let mut samples = Samples::default();
    while run.elapsed() < end && run.goes_on_after(BETWEEN_SAMPLES) {
        for kind in KINDS {
            let pids = db.rows(&format!("SELECT pid FROM {PROCESSES} WHERE kind = '{kind}'"));
            let series = samples.series.entry(kind).or_default();
            series.kilobytes.extend(pids.iter().filter_map(private_kibibytes).max());
            series.pids.extend(pids);
        }
        samples.series.entry(SETS).or_default().kilobytes.push(shared_kilobytes(db.pid));
        samples.most_jobs = samples.most_jobs.max(db.number("SELECT count(*) FROM asql.job"));
    }
    samples
}

/// What the kernel has given to the file that holds the sets, which every backend has open.
fn shared_kilobytes(pid: i32) -> u64 {
    let mut files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().map(|entry| entry.unwrap().path());
    let arena = files.find(|file| fs::read_link(file).is_ok_and(|name| name.to_string_lossy().contains("memfd:asql")));
    fs::metadata(arena.expect("the backend has no memfd")).unwrap().blocks() / 2
}

fn median(values: &[u64]) -> u64 {
    let mut values = values.to_vec();
    values.sort_unstable();
    values[values.len() / 2]
}

impl Samples {
    /// The first quarter fills the caches. The last may exceed the second only by the bound.
    pub fn check(&self) {
        println!("{:>9}  jobs waiting at most, without kills", self.most_jobs);
        println!("memory without kills, median kB of each quarter (growth from the second: {MOST_GROWTH_KB} at most):");
        let mut grown = Vec::new();
        for (kind, Series { kilobytes, pids }) in &self.series {
            assert!(kilobytes.len() >= 8, "too few samples of {kind}");
            let quarters =
                [0, 1, 2, 3].map(|n| median(&kilobytes[n * kilobytes.len() / 4..(n + 1) * kilobytes.len() / 4]));
            let processes = if pids.is_empty() { String::new() } else { format!(" (processes: {})", pids.len()) };
            println!("  {quarters:>6?}  {kind}{processes}");
            if quarters[3] > quarters[1] + MOST_GROWTH_KB {
                grown.push(kind);
            }
        }
        assert!(grown.is_empty(), "memory grew: {grown:?}");
    }
}
