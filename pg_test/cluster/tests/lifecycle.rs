//! The cluster's own promises. None of them needs the extension.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use asql_cluster::Cluster;

fn plain_cluster() -> Cluster {
    Cluster::start(&[("shared_preload_libraries", "")])
}

#[test]
fn keeps_commits_through_a_crash_and_goes_when_dropped() {
    let cluster = plain_cluster();
    let create = "CREATE TABLE t AS SELECT 7 AS n";
    cluster.connect("postgres").batch_execute(create).unwrap();
    cluster.crash_and_recover();
    assert!(cluster.log().contains("automatic recovery in progress"));
    cluster.restart();
    let psql = cluster.command("psql").args(["-XAtc", "TABLE t"]).output();
    assert_eq!(psql.unwrap().stdout, b"7\n");

    let mut client = cluster.connect("postgres");
    let dir = cluster.dir().to_owned();
    drop(cluster);
    assert!(!dir.exists());
    assert!(client.batch_execute("SELECT").is_err());
}

/// Runs a second copy of itself as the owner.
#[test]
fn goes_when_its_owner_is_killed() {
    const OWNER: &str = "ASQL_CLUSTER_TEST_OWNER";
    if env::var_os(OWNER).is_some() {
        let cluster = plain_cluster();
        eprintln!("{}", cluster.dir().display());
        io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }

    let mut owner = Command::new(env::current_exe().unwrap())
        .args(["goes_when_its_owner_is_killed", "--nocapture"])
        .env(OWNER, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(owner.stderr.take().unwrap()).lines();
    let dir = said.next().unwrap().unwrap();
    assert!(Path::new(&dir).exists());
    owner.kill().unwrap();
    owner.wait().unwrap();

    let deadline = Instant::now() + Duration::from_secs(30);
    while Path::new(&dir).exists() {
        assert!(Instant::now() < deadline, "{dir} was left behind");
        thread::sleep(Duration::from_millis(20));
    }
}
