//! Installs Graphile Worker in the cluster's directory, and runs its command line.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use asql_cluster::Cluster;

use super::Running;
use crate::Result;

/// The last release that runs on the Node.js of Debian 12.
const PACKAGE: &str = "graphile-worker@0.17.3";
const PROGRAM: &str = "node_modules/.bin/graphile-worker";
pub const JOBS: &str = "graphile_worker._private_jobs";

/// The name makes it a prepared statement.
const TASK: &str = "module.exports = ({ n }, { query }) => \
                    query({ name: 'record', text: 'INSERT INTO results (n) VALUES ($1)', values: [n] });";

#[derive(Clone, Copy)]
pub enum Tuning {
    Default,
    /// It fetches and completes many jobs at a time, so a crash repeats more of them.
    Batched,
}

impl Tuning {
    pub const ALL: [Tuning; 2] = [Tuning::Default, Tuning::Batched];

    pub fn heading(self) -> &'static str {
        match self {
            Tuning::Default => "Graphile Worker",
            Tuning::Batched => "Graphile Worker, batched",
        }
    }

    pub fn database(self) -> &'static str {
        match self {
            Tuning::Default => "graphile",
            Tuning::Batched => "graphile_batched",
        }
    }

    fn settings(self) -> &'static str {
        match self {
            Tuning::Default => "{}",
            Tuning::Batched => "{ localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 }",
        }
    }
}

/// Makes its schema in the tuning's database, and leaves a worker waiting for jobs there.
pub fn start(cluster: &Cluster, concurrency: u32, tuning: Tuning) -> Result<Running> {
    let dir = cluster.dir().join("graphile");
    if !dir.exists() {
        install(&dir)?;
    }
    let config = format!("{}.cjs", tuning.database());
    fs::write(dir.join(&config), format!("module.exports = {{ worker: {} }};", tuning.settings()))?;

    let command = || {
        let mut command = cluster.command("node");
        command.current_dir(&dir).args([PROGRAM, "--config", &config]).stdout(Stdio::null());
        // It would otherwise print a line for each job.
        command.env("NO_LOG_SUCCESS", "1").env("PGDATABASE", tuning.database()).env_remove("DATABASE_URL");
        command
    };
    finish(command().arg("--schema-only"))?;
    // A connection for each job, and some for listening, fetching and completing.
    let sizes = [format!("--jobs={concurrency}"), format!("--max-pool-size={}", concurrency + 4)];
    Ok(Running(command().args(sizes).spawn()?))
}

fn install(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir.join("tasks"))?;
    fs::write(dir.join("tasks/record.cjs"), TASK)?;
    let quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"];
    finish(Command::new("npm").args(["install", PACKAGE, "--prefix"]).arg(dir).args(quietly))
}

fn finish(command: &mut Command) -> Result<()> {
    let output = command.output().map_err(|error| format!("could not run {:?}: {error}", command.get_program()))?;
    if !output.status.success() {
        let (program, stderr) = (command.get_program(), String::from_utf8_lossy(&output.stderr));
        return Err(format!("{program:?} failed:\n{stderr}").into());
    }
    Ok(())
}
