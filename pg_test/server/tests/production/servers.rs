//! Servers that follow one another.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

use super::until;
use crate::harness::{Conn, Db, Server, output_of};

/// Besides `alice` and `bob`, it has `keeper` and `heir`, who may send webhooks and mail.
pub fn private(settings: &[(&str, &str)]) -> Server {
    let server = Server::private(settings);
    let admin = Conn::open(server.config("postgres"));
    for role in ["keeper", "heir"] {
        admin.run(&format!("CREATE ROLE {role} LOGIN; ALTER ROLE {role} SET asql.outbound = on"));
    }
    server
}

pub fn shared() -> &'static Server {
    static SHARED: LazyLock<Server> = LazyLock::new(|| private(&[]));
    &SHARED
}

/// How another server reaches this database.
pub fn address(db: &Db) -> String {
    format!("host={} port={} user=postgres dbname={}", db.server.dir().display(), db.row("SHOW port"), db.name)
}

/// A program that touches the data directory, run as the user who owns it.
fn on_data_of(server: &Server, program: &str) -> Command {
    let (mut command, owner) = (server.command(program), fs::metadata(server.dir()).unwrap());
    command.env("PGDATA", server.dir().join("data")).current_dir(server.dir()).uid(owner.uid()).gid(owner.gid());
    command
}

fn pg_ctl(server: &Server, action: &str) {
    output_of(on_data_of(server, "pg_ctl").args([action, "--wait", "--log", "server.log"]), "");
}

/// A streaming standby of `primary`'s server.
pub struct Standby {
    server: Server,
    database: String,
}

impl Standby {
    pub fn of(primary: &Db) -> Standby {
        let server = Server::private(&[]);
        let data = server.dir().join("data");
        let own_settings = fs::read(data.join("postgresql.conf")).unwrap();
        pg_ctl(&server, "stop");
        fs::remove_dir_all(&data).unwrap();
        let mut backup = on_data_of(&server, "pg_basebackup");
        backup.args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--dbname", &address(primary)]);
        output_of(backup.arg("--pgdata").arg(&data), "");
        fs::write(data.join("postgresql.conf"), own_settings).unwrap();
        pg_ctl(&server, "start");
        Standby { server, database: primary.name.clone() }
    }

    pub fn connect(&self) -> Conn {
        Conn::open(self.server.config(&self.database))
    }

    #[track_caller]
    pub fn catch_up(&self, primary: &Conn) {
        // A commit that waits for the disk takes all earlier ones with it.
        primary.run("SELECT pg_logical_emit_message(true, 'flush', '')");
        let position = primary.row("SELECT pg_current_wal_flush_lsn()");
        until(&self.connect(), &format!("pg_last_wal_replay_lsn() >= '{position}'"));
    }

    pub fn promote(&self) {
        assert!(self.connect().holds("pg_promote()"));
    }

    pub fn log(&self) -> String {
        self.server.log()
    }
}

/// Returns once each subscription has its first copy, and all that `publishers` have committed.
#[track_caller]
pub fn catch_up(subscriber: &Conn, publishers: &[&Db]) {
    until(subscriber, "NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r')");
    for publisher in publishers {
        publisher.run("SELECT pg_logical_emit_message(true, 'flush', '')");
        let position = publisher.row("SELECT pg_current_wal_flush_lsn()");
        let senders = "pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE datname = current_database()";
        until(publisher, &format!("bool_and(replay_lsn >= '{position}') FROM {senders}"));
    }
}

/// A database that has subscriptions, or their slots, cannot be dropped.
pub fn unsubscribe(subscriber: &Conn) {
    let ours =
        "SELECT subname FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE datname = current_database()";
    subscriber.rows(ours).iter().for_each(|name| subscriber.run(&format!("DROP SUBSCRIPTION {name}")));
}

/// For both ends of logical replication. A subscriber otherwise takes seconds to start a worker or to report.
pub const LOGICAL: &[(&str, &str)] = &[
    ("wal_level", "logical"),
    ("max_prepared_transactions", "4"),
    ("wal_retrieve_retry_interval", "20ms"),
    ("wal_receiver_status_interval", "1s"),
];
