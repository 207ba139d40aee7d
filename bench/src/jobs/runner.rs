//! A database whose jobs each insert one row, and the engine that runs them.

use std::thread;
use std::time::Duration;

use super::graphile::{self, Tuning};
use super::{ASQL_JOBS, Running, time_until_empty};
use crate::server::{Database, Server};
use crate::{Result, sql};

const BACKLOG: u32 = 10_000;
const SINGLE_JOBS: u32 = 100;
/// Long enough for a worker to be idle again.
const PAUSE: Duration = Duration::from_millis(20);

pub struct Runner {
    db: Database,
    job_table: &'static str,
    /// Adds the jobs numbered `{first}` to `{last}`.
    push: &'static str,
    _worker: Option<Running>,
}

impl Runner {
    pub fn asql(server: &Server, concurrency: u32) -> Result<Runner> {
        let mut db = server.database("queue", true)?;
        db.execute(sql!("jobs/tables"))?;
        db.execute(&sql!("jobs/queue").replace("{concurrency}", &concurrency.to_string()))?;
        Ok(Runner { db, job_table: ASQL_JOBS, push: sql!("jobs/push_asql"), _worker: None })
    }

    pub fn graphile(server: &Server, concurrency: u32, tuning: Tuning) -> Result<Runner> {
        let mut db = server.database(tuning.database(), false)?;
        db.execute(sql!("jobs/tables"))?;
        let worker = graphile::start(&server.cluster, concurrency, tuning)?;
        Ok(Runner { db, job_table: graphile::JOBS, push: sql!("jobs/push_graphile"), _worker: Some(worker) })
    }

    /// Jobs a second, from the commit of a backlog until the last of it is gone.
    pub fn drain_rate(&mut self) -> Result<f64> {
        self.reset()?;
        // Autovacuum is off, and a plan made for an empty table would be unfair to either engine.
        self.db.execute(&format!("BEGIN; {}; ANALYZE {}; COMMIT", self.push_sql(1, BACKLOG), self.job_table))?;
        let taken = time_until_empty(&mut self.db, self.job_table)?;
        self.check_each_ran_once(BACKLOG)?;
        Ok(f64::from(BACKLOG) / taken.as_secs_f64())
    }

    /// The median milliseconds from just before a lone job's commit until its `INSERT` runs, by the server's clock.
    pub fn latency(&mut self) -> Result<f64> {
        self.reset()?;
        for n in 1..=SINGLE_JOBS {
            self.db.execute(&format!("BEGIN; {}; INSERT INTO commits VALUES ({n}); COMMIT", self.push_sql(n, n)))?;
            thread::sleep(PAUSE);
        }
        time_until_empty(&mut self.db, self.job_table)?;
        self.check_each_ran_once(SINGLE_JOBS)?;
        Ok(self.db.row(sql!("jobs/latency"))?.get(0))
    }

    fn push_sql(&self, first: u32, last: u32) -> String {
        self.push.replace("{first}", &first.to_string()).replace("{last}", &last.to_string())
    }

    fn reset(&mut self) -> Result<()> {
        self.db.execute("TRUNCATE results, commits")?;
        self.db.execute(&format!("VACUUM {}", self.job_table))
    }

    fn check_each_ran_once(&mut self, jobs: u32) -> Result<()> {
        let counts = self.db.row("SELECT count(*), count(DISTINCT n) FROM results")?;
        let (rows, distinct): (i64, i64) = (counts.get(0), counts.get(1));
        if [rows, distinct] != [i64::from(jobs); 2] {
            return Err(format!("{}: {jobs} jobs wrote {rows} rows, {distinct} of them distinct", self.db.name).into());
        }
        Ok(())
    }
}
