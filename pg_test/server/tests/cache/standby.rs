use std::fs;
use std::os::unix::{fs::MetadataExt, process::CommandExt};

use asql_cluster::Cluster;

use super::*;
use crate::harness::{Server, output_of, sqlstate, wait_until};

/// A new cluster, with a base backup of `primary` in place of its own data.
fn standby_of(primary: &Cluster) -> Cluster {
    let standby = Cluster::start(&[]);
    let (data, owner) = (standby.dir().join("data"), fs::metadata(standby.dir()).unwrap());
    let run = |cluster: &Cluster, program: &str, args: &[&str]| {
        let mut command = cluster.command(program);
        command.uid(owner.uid()).gid(owner.gid()).current_dir(standby.dir());
        output_of(command.arg("--pgdata=data").args(args), "");
    };
    run(&standby, "pg_ctl", &["stop"]);
    fs::remove_dir_all(data).unwrap();
    run(primary, "pg_basebackup", &["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]);
    run(&standby, "pg_ctl", &["start", "--log=server.log", &format!("--options=-k '{}'", standby.dir().display())]);
    standby
}

#[test]
fn a_standby_has_its_own_cache_and_follows_a_revoke() {
    let db = Server::private(&[]).database();
    db.run(POSTS);
    let standby = standby_of(&db.server);
    let alice = Conn::open(standby.config(&db.name).user("alice").clone());
    assert!(alice.holds("pg_is_in_recovery()"));
    let replay = |sql: &str| {
        db.run(sql);
        let end = db.row("SELECT pg_current_wal_lsn()");
        wait_until("the standby has caught up", || alice.holds(&format!("pg_last_wal_replay_lsn() >= '{end}'")));
    };
    let first = ask(&alice, "k", TOTAL);
    let old = Conn::open(standby.config(&db.name).user("alice").clone());
    old.begin_with_snapshot("REPEATABLE READ");
    replay("INSERT INTO posts VALUES (3, 1)");
    assert_eq!(ask(&alice, "k", TOTAL), first);
    assert_eq!(uncache(&alice, "/"), 1);
    assert_eq!(total(&ask(&old, "k", TOTAL)), 30);
    assert_eq!(total(&ask(&alice, "k", TOTAL)), 31);
    assert!(is_kept(&alice, "k", TOTAL));
    replay("REVOKE ALL ON posts FROM alice");
    alice.fails(&call("k", TOTAL)).with_code(sqlstate::INSUFFICIENT_PRIVILEGE);
}
