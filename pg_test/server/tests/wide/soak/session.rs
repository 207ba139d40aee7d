//! A connection that comes back after a crash.

use postgres::{Client, NoTls, SimpleQueryMessage};

use super::run::Run;
use super::writer;
use crate::harness::{Failure, Thing, wait_until};

pub const DEADLOCK: &str = "40P01";

pub struct Session<'a> {
    run: &'a Run,
    /// Its `application_name`.
    name: &'static str,
    client: Option<Client>,
}

impl<'a> Session<'a> {
    pub fn new(run: &'a Run, name: &'static str) -> Self {
        Session { run, name, client: None }
    }

    /// After a failure, no transaction is open.
    pub fn send(&mut self, sql: &str) -> Result<Vec<SimpleQueryMessage>, Failure> {
        wait_until("the server takes connections", || {
            if self.client.is_none() {
                self.client = self.run.config.clone().application_name(self.name).connect(NoTls).ok();
                self.client.take_if(|client| {
                    let pid = client.query_one("SELECT pg_backend_pid()", &[]).map(|row| row.get::<_, i32>(0));
                    self.run.writer_pids.lock().unwrap().extend(pid.iter().filter(|_| self.name == writer::NAME));
                    pid.is_err()
                });
            }
            self.client.is_some()
        });
        let answer = self.client.as_mut().unwrap().simple_query(sql);
        if answer.is_err() {
            // The BEGIN spares a warning where there is no transaction, and fails where there is one.
            self.client.take_if(|client| {
                _ = client.batch_execute("BEGIN");
                client.batch_execute("ROLLBACK").is_err()
            });
        }
        answer.map_err(|error| Failure::new(sql, error))
    }

    pub fn assert_exact(&mut self, thing: &Thing) -> Result<(), Failure> {
        // A query that is planned while a partition is being attached leaves it out, though its snapshot is newer. So
        // the comparison is planned only once it has the query's locks.
        let rows = self.send(&format!("SELECT FROM ({}) query LIMIT 0; {}", thing.query, thing.differences("true")))?;
        let rows = rows.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some([row.get(0), row.get(1)]),
            _ => None,
        });
        let differences = Vec::from_iter(rows);
        assert!(differences.is_empty(), "after {:?}: {differences:?}", self.run.elapsed());
        self.run.count("comparisons of an object with its query, under load");
        Ok(())
    }
}
