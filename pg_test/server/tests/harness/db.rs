//! Servers, and a fresh database for each test.

use std::io::Write;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use asql_cluster::Cluster;
use postgres::NoTls;

use super::{Conn, wait_until};

const SETTINGS: &[(&str, &str)] = &[
    ("max_connections", "300"),
    ("timezone", "UTC"),
    // Tiny tables without statistics get estimates that would have every join compiled.
    ("jit", "off"),
    // Nothing changes a plan or takes a lock behind a test's back.
    ("autovacuum", "off"),
    // A wait that should not happen becomes a failure instead of a hang.
    ("lock_timeout", "60s"),
];

/// A cluster with the ordinary roles `alice` and `bob`. Tests leave their attributes alone.
#[derive(Clone)]
pub struct Server(Arc<Cluster>);

impl Server {
    pub fn shared() -> &'static Server {
        static SHARED: LazyLock<Server> = LazyLock::new(|| Server::private(&[]));
        &SHARED
    }

    /// For a test that crashes or reconfigures its server.
    pub fn private(settings: &[(&str, &str)]) -> Server {
        Server::private_from(asql_cluster::default_bin_dir(), settings)
    }

    /// For a test of another installation.
    pub fn private_from(bin_dir: PathBuf, settings: &[(&str, &str)]) -> Server {
        let server = Server(Arc::new(Cluster::start_from(bin_dir, &[SETTINGS, settings].concat())));
        let admin = server.admin();
        admin.run("CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN");
        server
    }

    pub fn database(&self) -> Db {
        let db = self.database_without_extension();
        db.run("CREATE EXTENSION asql");
        db
    }

    /// Has the extension, and whatever `setup` makes.
    #[track_caller]
    pub fn database_with(&self, setup: &str) -> Db {
        let db = self.database();
        db.run(setup);
        db
    }

    pub fn database_without_extension(&self) -> Db {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let name = format!("test_{}", NEXT.fetch_add(1, Ordering::Relaxed));
        self.admin().run(&format!("CREATE DATABASE {name}"));
        Db { conn: Conn::open(self.config(&name)), server: self.clone(), name }
    }

    fn admin(&self) -> Conn {
        Conn::open(self.config("postgres"))
    }
}

impl Deref for Server {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

/// A database that lasts as long as one test. It dereferences to a superuser's connection.
pub struct Db {
    conn: Conn,
    pub server: Server,
    pub name: String,
}

impl Db {
    /// Has the extension and nothing else.
    pub fn empty() -> Db {
        Server::shared().database()
    }

    /// Has the extension, and whatever `setup` makes.
    #[track_caller]
    pub fn with(setup: &str) -> Db {
        Server::shared().database_with(setup)
    }

    pub fn connect(&self) -> Conn {
        Conn::open(self.server.config(&self.name))
    }

    pub fn connect_as(&self, role: &str) -> Conn {
        let mut config = self.server.config(&self.name);
        config.user(role);
        Conn::open(config)
    }

    /// How another server reaches this database.
    pub fn address(&self) -> String {
        format!(
            "host={} port={} user=postgres dbname={}",
            self.server.dir().display(),
            self.row("SHOW port"),
            self.name
        )
    }

    /// Replaces the connection that a restart has ended.
    pub fn reconnect(&mut self) {
        self.conn = self.connect();
    }

    #[track_caller]
    pub fn restart_promptly(&mut self) {
        let start = Instant::now();
        self.server.restart();
        assert!(start.elapsed() < Duration::from_secs(30), "the restart took {:?}", start.elapsed());
        self.reconnect();
    }

    /// Sends `SIGKILL` to one of this server's processes, and reconnects once the server has recovered.
    pub fn kill_and_recover(&mut self, pid: i32) {
        assert_ne!(pid, self.pid, "only the end of another connection shows that the server has noticed");
        output_of(Command::new("sh").args(["-c", &format!("kill -9 {pid}")]), "");
        wait_until("the server notices the crash", || self.try_rows("SELECT").is_err());
        wait_until("the server has recovered", || self.server.config(&self.name).connect(NoTls).is_ok());
        self.reconnect();
    }

    /// A client program that connects to this database.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.server.command(program);
        command.env("PGDATABASE", &self.name);
        command
    }

    /// Types `script` into psql, and returns the lines of its results.
    #[track_caller]
    pub fn psql(&self, script: &str) -> Vec<String> {
        let mut psql = self.command("psql");
        psql.args(["-XqAt", "--set=ON_ERROR_STOP=1"]);
        let output = output_of(&mut psql, script);
        output.lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn dump(&self, options: &[&str]) -> String {
        output_of(self.command("pg_dump").args(options), "")
    }

    /// Fills this database from a parallel dump of `original`. The `options` are for `pg_restore`.
    #[track_caller]
    pub fn restore_archive_of(&self, original: &Db, options: &[&str]) {
        let archive = self.server.dir().join(&self.name);
        original.dump(&["--format=directory", "--jobs=2", "--no-sync", "--file", archive.to_str().unwrap()]);
        let mut restore = self.command("pg_restore");
        output_of(restore.args(["--exit-on-error", "--dbname", &self.name]).args(options).arg(archive), "");
    }

    /// A new database, restored from a plain dump of this one.
    #[track_caller]
    pub fn restored(&self, options: &[&str]) -> Db {
        let copy = self.server.database_without_extension();
        copy.psql(&self.dump(options));
        copy
    }

    /// How many objects of each kind exist, to show that a statement leaves none behind.
    pub fn footprint(&self) -> Vec<String> {
        let catalogs = [
            "asql.catalog",
            "pg_class",
            "pg_constraint",
            "pg_depend",
            "pg_proc",
            "pg_rewrite",
            "pg_seclabel",
            "pg_trigger",
            "pg_type",
        ];
        let counts = catalogs.map(|name| format!("SELECT '{name}', count(*) FROM {name}"));
        self.rows(&counts.join("; "))
    }

    /// The hidden relations of the given `relkind`s.
    #[track_caller]
    pub fn hidden_relations(&self, kinds: &str) -> Vec<String> {
        let names = self.rows(&format!(
            "SELECT oid::regclass FROM pg_class
             WHERE relnamespace = 'asql_store'::regnamespace AND strpos('{kinds}', relkind::text) > 0"
        ));
        assert!(!names.is_empty(), "asql_store holds nothing");
        names
    }
}

impl Deref for Db {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.conn
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // A crashed backend takes every test on its server with it. Say which one it was.
            let log = self.server.log();
            let lines: Vec<&str> = log.lines().collect();
            if let Some(crash) = lines.iter().position(|line| line.contains("by signal")) {
                let around = crash.saturating_sub(5)..lines.len().min(crash + 5);
                eprintln!("the server crashed:\n{}", lines[around].join("\n"));
            }
        } else {
            let admin = self.server.admin();
            admin.run(&format!("DROP DATABASE IF EXISTS {} WITH (FORCE)", self.name));
        }
    }
}

/// Runs a program on `input`, and returns what it printed. It must succeed.
#[track_caller]
pub fn output_of(command: &mut Command, input: &str) -> String {
    command.stdin(Stdio::piped());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("could not start the program");
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A program that stops reading early explains itself on stderr.
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{stderr}");
    String::from_utf8(output.stdout).expect("the output is not UTF-8")
}
