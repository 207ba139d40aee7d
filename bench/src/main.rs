//! Times asql beside its rivals, and prints the ratios as Markdown. `make bench` runs it.

mod contender;
mod features;
mod grouping;
mod jobs;
mod memory;
mod options;
mod pgbench;
mod report;
mod rest;
mod rounds;
mod server;
mod wide;
mod writes;

use std::env;
use std::process::ExitCode;

use contender::Contender;
use options::Options;
use server::Server;

/// Names a file under `sql/`.
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/sql/", $name, ".sql"))
    };
}
use sql;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const LINES: u32 = 1_000_000;

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    if args.iter().any(|arg| arg == "--help") {
        println!("{}", options::usage());
        return ExitCode::SUCCESS;
    }
    let options = match Options::parse(args) {
        Ok(options) => options,
        Err(error) => {
            eprintln!("error: {error}\n\n{}", options::usage());
            return ExitCode::from(2);
        }
    };
    if options.only_programs {
        jobs::MEASURES.iter().filter(|m| options.wants(m.name)).for_each(|measure| println!("{}", measure.program));
        return ExitCode::SUCCESS;
    }
    match run(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            if let Some(cause) = error.source() {
                eprintln!("{cause}");
            }
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    if let Some(choice) = &options.wide {
        return wide::run(choice, options.rounds.unwrap_or(5));
    }
    let server = Server::start(LINES, options.needs_asql())?;

    let mut writes = Vec::new();
    for workload in writes::WORKLOADS.iter().filter(|w| options.wants(w.name)) {
        writes.push((workload, workload.run(&server, options)?));
    }
    let mut rest = Vec::new();
    for measure in rest::MEASURES.iter().filter(|m| options.wants(m.name)) {
        rest.push((measure, (measure.run)(&server, options)?));
    }
    let wants_sizes = options.wants(memory::NAME) && options.contenders.contains(&Contender::Cells);
    let sizes = wants_sizes.then(|| memory::run(&server)).transpose()?;
    let mut features = Vec::new();
    for measure in features::MEASURES.iter().filter(|m| options.wants(m.name) && options.needs_asql()) {
        features.push((measure, (measure.run)(&server, options)?));
    }
    let mut jobs = Vec::new();
    for measure in jobs::MEASURES.iter().filter(|m| options.wants(m.name)) {
        jobs.push((measure, (measure.run)(&server, options)?));
    }

    println!("\n{}. Times are medians.", server.describe()?);
    if !writes.is_empty() {
        println!("\n{}", report::writes(&writes, &options.contenders));
    }
    if !rest.is_empty() {
        println!("\n{}", report::rest(&rest, &options.contenders));
    }
    if let Some(sizes) = &sizes {
        println!("\n{}", report::memory(sizes));
    }
    if !writes.is_empty() || !rest.is_empty() || sizes.is_some() {
        println!("\nEvery summary equals its query, no Thing was recomputed whole, and every set stayed in memory.");
    }
    if !features.is_empty() {
        println!("\n{}\n\nEvery feature was seen to run, and gave the exact result.", report::features(&features));
    }
    if !jobs.is_empty() {
        println!("\n{}\n\nEvery job took effect once.", report::jobs(&jobs));
    }
    Ok(())
}
