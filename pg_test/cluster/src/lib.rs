//! A throwaway PostgreSQL cluster for tests, the demo and the benchmark.
//!
//! It listens only on a Unix socket in a directory that other users cannot enter, so trust
//! authentication is safe and any number of clusters can run side by side. Every failure panics,
//! with the server's log where that helps: the callers have nothing better to do with one.

mod account;
mod programs;
mod reaper;

use std::fs::{self, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use account::Account;
use reaper::Reaper;

const SUPERUSER: &str = "postgres";
/// Only names the socket file: no TCP port is opened.
const PORT: u16 = 5432;
const DATA_DIR: &str = "data";
const LOG_FILE: &str = "server.log";

const DEFAULT_SETTINGS: &[(&str, &str)] = &[
    ("shared_preload_libraries", "asql"),
    // Recovery from a killed server does not need it; only a power cut would.
    ("fsync", "off"),
];

/// A running server. It is stopped and removed when dropped, or else when this process ends.
pub struct Cluster {
    dir: PathBuf,
    account: Account,
    _reaper: Reaper,
}

impl Cluster {
    /// Starts a new cluster from the installation that `$PG_CONFIG`, or else `pg_config`, describes.
    ///
    /// `asql` is preloaded and `fsync` is off, unless `settings` say otherwise.
    pub fn start(settings: &[(&str, &str)]) -> Cluster {
        let account = Account::for_server();
        let dir = tempfile::Builder::new()
            .prefix("asql-cluster-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(account.temp_dir())
            .expect("could not create the cluster's directory")
            .keep();
        let cluster = Cluster { _reaper: Reaper::watch(&dir, &dir.join(DATA_DIR)), dir, account };
        cluster.account.give(&cluster.dir);
        cluster.run(
            cluster
                .server_command("initdb")
                .args(["--encoding=UTF8", "--locale=C", "--auth=trust", "--no-sync"])
                .args(["--username", SUPERUSER]),
        );
        cluster.configure(settings);
        cluster.pg_ctl(&["start"]);
        cluster
    }

    /// Connects to `db` as the superuser.
    pub fn connect(&self, db: &str) -> postgres::Client {
        self.config(db)
            .connect(postgres::NoTls)
            .unwrap_or_else(|error| panic!("could not connect to {db}: {error:?}\n{}", self.log()))
    }

    /// What `connect` uses, for callers that want another role or other options.
    pub fn config(&self, db: &str) -> postgres::Config {
        let mut config = postgres::Config::new();
        config.host_path(&self.dir).port(PORT).user(SUPERUSER).dbname(db);
        config
    }

    /// A program, such as `psql` or `pgbench`, whose environment points at this cluster alone.
    pub fn command(&self, program: &str) -> Command {
        let mut command = programs::command(program);
        command.env("PGHOST", &self.dir).env("PGPORT", PORT.to_string()).env("PGUSER", SUPERUSER);
        command
    }

    /// Shuts the server down cleanly and starts it again.
    pub fn restart(&self) {
        self.pg_ctl(&["stop", "--mode=fast"]);
        self.pg_ctl(&["start"]);
    }

    /// Stops the server without a checkpoint, and returns once it has replayed its WAL.
    pub fn crash_and_recover(&self) {
        self.pg_ctl(&["stop", "--mode=immediate"]);
        self.pg_ctl(&["start"]);
    }

    /// Everything the server has logged, across restarts.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.dir.join(LOG_FILE)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Holds the socket, the log and `data`. Files that a caller adds go with the cluster.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    fn configure(&self, settings: &[(&str, &str)]) {
        let (socket_dir, port) = (self.dir.to_string_lossy(), PORT.to_string());
        let address = [("listen_addresses", ""), ("unix_socket_directories", &socket_dir), ("port", &port)];
        let mut file = OpenOptions::new()
            .append(true)
            .open(self.dir.join(DATA_DIR).join("postgresql.conf"))
            .expect("could not open postgresql.conf");
        // The last line for a setting wins.
        for (name, value) in DEFAULT_SETTINGS.iter().chain(settings).chain(&address) {
            let value = value.replace('\\', "\\\\").replace('\'', "''");
            writeln!(file, "{name} = '{value}'").expect("could not write postgresql.conf");
        }
    }

    fn pg_ctl(&self, args: &[&str]) {
        self.run(self.server_command("pg_ctl").args(["--wait", "--timeout=300", "--log", LOG_FILE]).args(args));
    }

    fn server_command(&self, program: &str) -> Command {
        let mut command = programs::command(program);
        command.env("PGDATA", self.dir.join(DATA_DIR)).current_dir(&self.dir);
        self.account.run_as(&mut command);
        command
    }

    fn run(&self, command: &mut Command) {
        if let Err(failure) = programs::output(command) {
            panic!("{failure}\n{}", self.log());
        }
    }
}
