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
use std::sync::Mutex;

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

/// The programs of the installation that `$PG_CONFIG`, or else `pg_config`, describes.
pub fn default_bin_dir() -> PathBuf {
    programs::BIN_DIR.clone()
}

/// A running server. It is stopped and removed when dropped, or else when this process ends.
pub struct Cluster {
    dir: PathBuf,
    bin_dir: Mutex<PathBuf>,
    settings: Vec<(String, String)>,
    account: Account,
    _reaper: Reaper,
}

impl Cluster {
    /// Starts a new cluster from the installation that `$PG_CONFIG`, or else `pg_config`, describes.
    ///
    /// `asql` is preloaded and `fsync` is off, unless `settings` say otherwise.
    pub fn start(settings: &[(&str, &str)]) -> Cluster {
        Cluster::start_from(default_bin_dir(), settings)
    }

    /// As `start`, with the programs in `bin_dir`.
    pub fn start_from(bin_dir: PathBuf, settings: &[(&str, &str)]) -> Cluster {
        let account = Account::for_server();
        let dir = tempfile::Builder::new()
            .prefix("asql-cluster-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(account.temp_dir())
            .expect("could not create the cluster's directory")
            .keep();
        let settings = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let (_reaper, bin_dir) = (Reaper::watch(&dir, &dir.join(DATA_DIR)), Mutex::new(bin_dir));
        let cluster = Cluster { _reaper, dir, bin_dir, settings, account };
        cluster.account.give(&cluster.dir);
        cluster.initialize(&[]);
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
        let mut command = programs::command(&self.bin_dir.lock().unwrap(), program);
        command.env("PGHOST", &self.dir).env("PGPORT", PORT.to_string()).env("PGUSER", SUPERUSER);
        command
    }

    /// Shuts the server down cleanly and starts it again.
    pub fn restart(&self) {
        self.pg_ctl(&["stop", "--mode=fast"]);
        self.pg_ctl(&["start"]);
    }

    /// Restarts it from another installation of the same major version.
    pub fn restart_with(&self, bin_dir: PathBuf) {
        self.switch_to(bin_dir);
        self.pg_ctl(&["start"]);
    }

    /// Moves from an earlier major version to 18 or later with `pg_upgrade`, adding `settings`. Gives the old data directory.
    pub fn upgrade_to(&self, bin_dir: PathBuf, settings: &[(&str, &str)]) -> PathBuf {
        let (old_bin_dir, old_data) = (self.switch_to(bin_dir), self.dir.join("old-data"));
        fs::rename(self.dir.join(DATA_DIR), &old_data).expect("could not move the old data directory");
        self.initialize(settings);
        // Only PostgreSQL 18 has them by default, and both sides must agree.
        self.run(self.server_command("pg_checksums").args(["--disable", "--no-sync"]));
        let mut upgrade = self.server_command("pg_upgrade");
        upgrade.arg("--old-bindir").arg(old_bin_dir).arg("--old-datadir").arg(&old_data);
        self.run(upgrade.args(["--new-datadir", DATA_DIR, "--username", SUPERUSER, "--no-sync"]));
        self.pg_ctl(&["start"]);
        old_data
    }

    /// Stops the server, and gives the programs that ran it.
    fn switch_to(&self, bin_dir: PathBuf) -> PathBuf {
        self.pg_ctl(&["stop", "--mode=fast"]);
        std::mem::replace(&mut self.bin_dir.lock().unwrap(), bin_dir)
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

    fn initialize(&self, more_settings: &[(&str, &str)]) {
        let options = ["--encoding=UTF8", "--locale=C", "--auth=trust", "--no-sync"];
        self.run(self.server_command("initdb").args(options).args(["--username", SUPERUSER]));
        let own = self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        self.configure(&own.chain(more_settings.iter().copied()).collect::<Vec<_>>());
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
        let mut command = programs::command(&self.bin_dir.lock().unwrap(), program);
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
