//! A connection whose methods panic with the statement and the server's whole error.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use postgres::{Client, Config, NoTls, SimpleQueryMessage};

use super::{Failure, private_kibibytes, sqlstate, wait_until};

/// Clones share one backend.
#[derive(Clone)]
pub struct Conn {
    client: Arc<Mutex<Client>>,
    config: Config,
    notices: Arc<Mutex<Vec<String>>>,
    pub pid: i32,
}

impl Conn {
    pub fn open(mut config: Config) -> Conn {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&notices);
        config.notice_callback(move |notice| sink.lock().unwrap().push(notice.to_string()));
        let mut client = config.connect(NoTls).expect("could not connect");
        let pid = client.query_one("SELECT pg_backend_pid()", &[]).unwrap();
        Conn { client: Arc::new(Mutex::new(client)), config, notices, pid: pid.get(0) }
    }

    /// The driver itself, for the extended protocol and `COPY`.
    pub fn client(&self) -> MutexGuard<'_, Client> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends `sql` over the simple protocol. Each row comes back as text, like `1|bolt|NULL`.
    pub fn try_rows(&self, sql: &str) -> Result<Vec<String>, Failure> {
        let messages = self.client().simple_query(sql);
        let messages = messages.map_err(|error| Failure::new(sql, error))?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                let values = (0..row.len()).map(|i| row.get(i).unwrap_or("NULL"));
                Some(values.collect::<Vec<_>>().join("|"))
            }
            _ => None,
        });
        Ok(rows.collect())
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(failure) => panic!("{failure}"),
        }
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.rows(sql);
    }

    /// The only row that `sql` returns.
    #[track_caller]
    pub fn row(&self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "expected one row of {sql}, got {rows:?}");
        rows.pop().unwrap_or_default()
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.row(sql).parse().expect("not an integer")
    }

    #[track_caller]
    pub fn holds(&self, condition: &str) -> bool {
        self.row(&format!("SELECT {condition}")) == "t"
    }

    #[track_caller]
    pub fn until(&self, condition: &str) {
        wait_until(condition, || self.holds(condition));
    }

    /// The server's time at this moment.
    pub fn now(&self) -> String {
        self.row("SELECT clock_timestamp()")
    }

    /// The named columns of each row, for statements that cannot stand in a `FROM` clause.
    #[track_caller]
    pub fn pick(&self, columns: &[&str], sql: &str) -> Vec<String> {
        let all = self.columns(sql);
        let places: Vec<usize> = columns
            .iter()
            .map(|wanted| {
                all.iter()
                    .position(|(name, _)| name == wanted)
                    .unwrap_or_else(|| panic!("{sql} has no column {wanted}: {all:?}"))
            })
            .collect();
        let narrow = |row: &String| {
            let values: Vec<&str> = row.split('|').collect();
            let picked: Vec<&str> = places.iter().map(|&place| values[place]).collect();
            picked.join("|")
        };
        self.rows(sql).iter().map(narrow).collect()
    }

    /// The name and type of each result column, as the extended protocol describes them.
    #[track_caller]
    pub fn columns(&self, sql: &str) -> Vec<(String, String)> {
        match self.client().prepare(sql) {
            Ok(statement) => statement
                .columns()
                .iter()
                .map(|column| (column.name().to_owned(), column.type_().name().to_owned()))
                .collect(),
            Err(error) => panic!("{}", Failure::new(sql, error)),
        }
    }

    /// Each result column, like `qty int8`.
    #[track_caller]
    pub fn signature(&self, sql: &str) -> Vec<String> {
        self.columns(sql).iter().map(|(name, ty)| format!("{name} {ty}")).collect()
    }

    #[track_caller]
    pub fn column_names(&self, sql: &str) -> Vec<String> {
        let columns = self.columns(sql);
        columns.into_iter().map(|(name, _)| name).collect()
    }

    #[track_caller]
    pub fn fails(&self, sql: &str) -> Failure {
        match self.try_rows(sql) {
            Ok(_) => panic!("expected an error from {sql}"),
            Err(failure) => failure,
        }
    }

    #[track_caller]
    pub fn assert_denied(&self, sql: &str) {
        self.fails(sql).with_code(sqlstate::INSUFFICIENT_PRIVILEGE);
    }

    pub fn set_clock(&self, time: &str) {
        self.run(&format!("SET asql.test_clock = '{time}'"));
    }

    pub fn begin(&self, isolation: &str) {
        self.run(&format!("BEGIN ISOLATION LEVEL {isolation}"));
    }

    /// Begins a transaction and takes its first snapshot, without touching any table.
    pub fn begin_with_snapshot(&self, isolation: &str) {
        self.begin(isolation);
        self.run("SELECT 1");
    }

    /// The notices received since the last call.
    pub fn take_notices(&self) -> String {
        std::mem::take(&mut *self.notices.lock().unwrap()).join("\n")
    }

    /// Sends `sql` without waiting for its answer.
    pub fn start(&self, sql: &str) -> Pending {
        let (conn, text) = (self.clone(), sql.to_owned());
        Pending { conn: self.clone(), sql: sql.to_owned(), answer: thread::spawn(move || conn.try_rows(&text)) }
    }

    /// Runs `sql`, and gives the most bytes by which the backend's private memory grew meanwhile.
    #[track_caller]
    pub fn peak_growth(&self, sql: &str) -> u64 {
        let size = || private_kibibytes(self.pid).expect("the backend has left") * 1024;
        let (before, pending) = (size(), self.start(sql));
        let mut peak = before;
        while !pending.is_done() {
            peak = peak.max(size());
            thread::sleep(std::time::Duration::from_millis(5));
        }
        pending.finish();
        peak - before
    }

    /// Runs `churn` twice: the first time fills the caches, and the second must add next to nothing.
    #[track_caller]
    pub fn assert_leaks_no_memory(&self, churn: &str) {
        let used = || self.number("SELECT sum(used_bytes) FROM pg_backend_memory_contexts");
        self.run(churn);
        used();
        let before = used();
        self.run(churn);
        let growth = used() - before;
        assert!(growth < 64 * 1024, "the backend grew by {growth} bytes");
    }
}

/// A statement that is under way.
pub struct Pending {
    conn: Conn,
    sql: String,
    answer: JoinHandle<Result<Vec<String>, Failure>>,
}

impl Pending {
    pub fn is_done(&self) -> bool {
        self.answer.is_finished()
    }

    /// Returns once the statement waits for a lock.
    #[track_caller]
    pub fn blocked(self) -> Pending {
        let pending = self.blocked_or_done();
        if pending.is_done() {
            let sql = pending.sql.clone();
            panic!("{sql} did not wait, and gave {:?}", pending.outcome());
        }
        pending
    }

    /// Returns once the statement has gone as far as it can, where either way is right.
    #[track_caller]
    pub fn blocked_or_done(self) -> Pending {
        self.done_or("pg_blocking_pids(pid) <> '{}'")
    }

    /// Likewise, for a statement that may rather sleep than queue for a lock.
    #[track_caller]
    pub fn waiting_or_done(self) -> Pending {
        self.done_or("(pg_blocking_pids(pid) <> '{}' OR wait_event_type IN ('Extension', 'Timeout'))")
    }

    #[track_caller]
    fn done_or(self, activity: &str) -> Pending {
        let observer = Conn::open(self.conn.config.clone());
        let waits = format!("EXISTS (SELECT FROM pg_stat_activity WHERE pid = {} AND {activity})", self.conn.pid);
        wait_until(&format!("{} waits or ends", self.sql), || self.is_done() || observer.holds(&waits));
        self
    }

    pub fn outcome(self) -> Result<Vec<String>, Failure> {
        self.answer.join().expect("the connection's thread failed")
    }

    #[track_caller]
    pub fn finish(self) {
        if let Err(failure) = self.outcome() {
            panic!("{failure}");
        }
    }
}
