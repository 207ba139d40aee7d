//! The one server that all contenders share, and a database for each.

use std::thread;
use std::time::Instant;

use asql_cluster::Cluster;
use postgres::{Client, Row};

use crate::grouping::Grouping;
use crate::{Result, sql};

const SETTINGS: &[(&str, &str)] = &[
    ("fsync", "on"),
    // Every contender's data stays in memory, and so do its sorts and transition tables.
    ("shared_buffers", "2GB"),
    ("work_mem", "64MB"),
    // Maintenance happens between samples, never during one.
    ("autovacuum", "off"),
    ("checkpoint_timeout", "1d"),
    ("min_wal_size", "2GB"),
    ("max_wal_size", "16GB"),
    // Otherwise the rounds just after a checkpoint would pay for it, and later ones would not.
    ("full_page_writes", "off"),
    // Compiling would only slow the statement-level trigger.
    ("jit", "off"),
    // Room for an answer for each order.
    ("asql.cache_memory", "128MB"),
];

pub struct Server {
    pub cluster: Cluster,
    lines: u32,
}

impl Server {
    /// Starts a server and loads the template that every database is copied from.
    pub fn start(lines: u32, preload_asql: bool) -> Result<Server> {
        let server = Server { cluster: start_cluster(preload_asql), lines };
        let mut admin = server.cluster.connect("postgres");
        admin.batch_execute("CREATE DATABASE seed")?;
        let mut seed = server.cluster.connect("seed");
        seed.batch_execute(&server.sized(sql!("data")))?;
        seed.batch_execute("VACUUM (FREEZE, ANALYZE)")?;
        Ok(server)
    }

    /// Starts a server that has asql, further `settings`, and no template.
    pub fn empty(settings: &[(&str, &str)]) -> Server {
        Server { cluster: Cluster::start(&[SETTINGS, settings].concat()), lines: 0 }
    }

    /// A new connection to an existing database.
    pub fn connect(&self, name: &'static str) -> Database {
        Database { name, client: self.cluster.connect(name) }
    }

    /// Fills in `{lines}`.
    pub fn sized(&self, template: &str) -> String {
        template.replace("{lines}", &self.lines.to_string())
    }

    /// A page-for-page copy of the template, in place of any earlier database of that name.
    pub fn database(&self, name: &'static str, with_asql: bool) -> Result<Database> {
        let mut admin = self.cluster.connect("postgres");
        admin.batch_execute(&format!(r#"DROP DATABASE IF EXISTS "{name}""#))?;
        admin.batch_execute(&format!(r#"CREATE DATABASE "{name}" TEMPLATE seed STRATEGY file_copy"#))?;
        let mut client = self.cluster.connect(name);
        if with_asql {
            client.batch_execute("CREATE EXTENSION asql")?;
        }
        client.batch_execute(sql!("warm"))?;
        // Only pgbench's own connections commit durably.
        client.batch_execute("SET synchronous_commit = off")?;
        Ok(Database { name, client })
    }

    pub fn describe(&self) -> Result<String> {
        let mut client = self.cluster.connect("postgres");
        let version: String = client.query_one("SHOW server_version", &[])?.get(0);
        let cores = thread::available_parallelism()?;
        Ok(format!("PostgreSQL {version} on {cores} cores"))
    }
}

pub fn start_cluster(preload_asql: bool) -> Cluster {
    let libraries = if preload_asql { "asql" } else { "" };
    Cluster::start(&[SETTINGS, &[("shared_preload_libraries", libraries)]].concat())
}

pub struct Database {
    pub name: &'static str,
    client: Client,
}

impl Database {
    pub fn execute(&mut self, sql: &str) -> Result<()> {
        Ok(self.client.batch_execute(sql)?)
    }

    pub fn row(&mut self, sql: &str) -> Result<Row> {
        Ok(self.client.query_one(sql, &[])?)
    }

    /// The one `bigint` that `sql` returns.
    pub fn number(&mut self, sql: &str) -> Result<i64> {
        Ok(self.row(sql)?.try_get(0)?)
    }

    /// Microseconds, commit included.
    pub fn time(&mut self, sql: &str) -> Result<f64> {
        let start = Instant::now();
        self.execute(sql)?;
        Ok(start.elapsed().as_secs_f64() * 1e6)
    }

    /// Microseconds per unit of the procedure named `workload`.
    pub fn time_workload(&mut self, units: u32, round: usize) -> Result<f64> {
        // Within a round, every contender draws the same rows.
        self.execute(&format!("SELECT setseed(1.0 / ({round} + 1))"))?;
        Ok(self.time(&format!("CALL workload({units})"))? / f64::from(units))
    }

    pub fn check_summary(&mut self, grouping: Grouping) -> Result<()> {
        let query = grouping.render(sql!("differences"));
        match self.number(&query)? {
            0 => Ok(()),
            rows => Err(format!("{}: summary and query differ in {rows} rows", self.name).into()),
        }
    }

    /// Fails unless the set is in memory, since it would otherwise equal its query by running it.
    pub fn check_set_is_active(&mut self) -> Result<()> {
        match self.row("SELECT state::text FROM asql.cells")?.get(0) {
            "active" => Ok(()),
            state => Err(format!("the set is {state}").into()),
        }
    }

    /// Fails if the Thing is not active, since it would then equal its query by running it.
    pub fn full_recomputes(&mut self) -> Result<i64> {
        let status = self.client.query_one(sql!("thing_status"), &[])?;
        match status.get(0) {
            "active" => Ok(status.get(1)),
            state => Err(format!("the Thing is {state}").into()),
        }
    }
}
