//! Runs pgbench.

use std::fs;

use asql_cluster::Cluster;

use crate::Result;
use crate::server::Server;

/// What pgbench printed.
pub fn run(cluster: &Cluster, db: &str, args: &[&str]) -> Result<String> {
    let output = cluster.command("pgbench").args(args).arg(db).output()?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(format!("pgbench failed in {db}:\n{stderr}").into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// Microseconds per transaction over all clients: the inverse of throughput.
pub fn time(cluster: &Cluster, db: &str, seconds: u32, args: &[&str]) -> Result<f64> {
    let duration = format!("--time={seconds}");
    let printed = run(cluster, db, &[&["--no-vacuum", &duration], args].concat())?;
    let figure = |label| {
        let rest = printed.lines().find_map(|line| line.strip_prefix(label))?;
        rest.split(' ').next()?.parse::<f64>().ok()
    };
    match (figure("number of failed transactions: "), figure("tps = ")) {
        (Some(0.0), Some(tps)) => Ok(1e6 / tps),
        _ => Err(format!("pgbench did not run cleanly in {db}:\n{printed}").into()),
    }
}

/// As `time`, for 16 clients that run `script` and commit durably. Round 0 only warms up, and is shorter.
pub fn time_16_writers(server: &Server, db: &str, script: &str, round: usize) -> Result<f64> {
    let path = server.cluster.dir().join("script.sql");
    fs::write(&path, server.sized(script))?;
    let file = format!("--file={}", path.display());
    time(
        &server.cluster,
        db,
        if round == 0 { 1 } else { 2 },
        &["--client=16", "--jobs=2", "--protocol=prepared", &file],
    )
}
