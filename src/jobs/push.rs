//! Adding jobs in the transaction that causes them. This writes the table directly, which is quicker
//! than SQL and takes no predicate lock.

use super::SQL;
use super::board::{self, Work};
use crate::catalog::{news, next_number};
use crate::pg::builtin::Timestamp;
use crate::pg::cursor::{Comparison, Condition, Cursor};
use crate::pg::equality::Equality;
use crate::pg::local::Local;
use crate::pg::lock::Mode;
use crate::pg::prepared::Parameter;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::pg::writer::TableWriter;
use crate::pg::{HashMap, Oid, builtin, xact};

const MOST_DEPTH: i64 = 100;
const LANE_PAUSE: Timestamp = 100_000;

/// That of the job that this backend is running, or 0.
static DEPTH: Local<i64> = Local::new();

pub fn running_at_depth(depth: i64) {
    DEPTH.with(|own| *own = depth);
}

#[derive(Clone, Copy)]
pub struct NewJob<'a> {
    pub source: Oid,
    pub act: &'a str,
    /// `None` when no worker runs it.
    pub work: Option<Work>,
    /// `None` for now.
    pub run_at: Option<Timestamp>,
    pub lane: Option<i64>,
    /// With its hash. That of a Thing's row may be NULL.
    pub key: Option<(Option<&'a str>, i64)>,
    pub payload: Value,
}

impl NewJob<'_> {
    /// A job that waits is no runaway, however long its line of ancestors.
    fn depth(&self) -> i64 {
        if self.run_at.is_some() { 1 } else { DEPTH.with(|depth| *depth) + 1 }
    }
}

pub struct Pusher {
    writer: TableWriter,
    ids: Oid,
}

impl Pusher {
    pub fn open() -> Self {
        let tables = crate::catalog::registry().job_tables.expect("the extension is installed");
        Self { writer: TableWriter::open(tables.jobs).with_simple_indexes(), ids: tables.ids }
    }

    pub fn push(&mut self, job: NewJob) -> i64 {
        let is_too_deep = job.depth() > MOST_DEPTH;
        let error = is_too_deep.then(|| format!("actions have set each other off {MOST_DEPTH} times"));
        self.insert(job, if is_too_deep { b'd' } else { b'w' }, error.as_deref())
    }

    /// Has the key's failed jobs tried again.
    pub fn nudge(&mut self, source: Oid, key_hash: i64) {
        self.insert(
            NewJob {
                source,
                act: "",
                work: Some(Work::Delivery),
                run_at: None,
                lane: None,
                key: Some((None, key_hash)),
                payload: Value::NULL,
            },
            b'n',
            None,
        );
    }

    /// Has the lane looked at again a little later, when this transaction and others have ended.
    pub(super) fn nudge_lane(&mut self, source: Oid, lane: i64) {
        let (run_at, payload) = (Some(xact::wall_clock() + LANE_PAUSE), builtin::jsonb(&lane.to_string()));
        self.insert(
            NewJob { source, act: "", work: Some(Work::Delivery), run_at, lane: None, key: None, payload },
            b'n',
            None,
        );
    }

    fn insert(&mut self, job: NewJob, state: u8, error: Option<&str>) -> i64 {
        let (id, now) = (next_number(self.ids), xact::wall_clock());
        let (key, key_hash) = job.key.unzip();
        let (run_at, none) = (job.run_at.unwrap_or(now), Value::NULL);
        let numbers = [state.into(), run_at, now, 0, job.depth()].map(Value::from);
        self.writer.insert(
            &[
                &[id.into(), job.source.into(), job.act.into()],
                &numbers[..],
                &[
                    job.lane.into(),
                    key_hash.into(),
                    key.flatten().into(),
                    false.into(),
                    job.payload,
                    none,
                    error.into(),
                ],
            ]
            .concat(),
        );
        job.work.into_iter().for_each(|work| board::post_at_commit(work, job.run_at.unwrap_or(0)));
        id
    }

    /// Gives the job that is already waiting with this key, if there is one.
    pub fn push_once(&mut self, job: NewJob) -> i64 {
        let Some((Some(key), hash)) = job.key.filter(|_| job.depth() <= MOST_DEPTH) else { return self.push(job) };
        job.work.into_iter().for_each(|work| board::post_at_commit(work, 0));
        let run_at = (Type::TIMESTAMPTZ, job.run_at.unwrap_or_else(xact::wall_clock).into());
        let args = || {
            [
                next_number(self.ids).typed(),
                job.source.typed(),
                run_at,
                job.depth().typed(),
                job.lane.typed(),
                hash.typed(),
                key.typed(),
                (Type::JSONB, job.payload),
            ]
        };
        // A second try finds the job that the first ran into.
        for _ in 0..2 {
            let id = match SQL.run("waiting_key", &[job.source.typed(), hash.typed(), key.typed()]).pop() {
                None => SQL.one("push_keyed", &args()),
                Some(row) if row[0].is_null() => break,
                Some(row) => Some(row[0]),
            };
            if let Some(id) = id {
                return id.int();
            }
        }
        self.push(job)
    }
}

/// The sources that had no failed job, each with the count of commits that had failed one by then.
static NONE_FAILED: Local<HashMap<Oid, i64>> = Local::new();

/// The keys of one source that have a failed job.
pub struct FailedKeys {
    cursor: Cursor,
    source: Condition,
}

impl FailedKeys {
    /// `None` if there are none.
    pub fn of(source: Oid) -> Option<Self> {
        let tables = crate::catalog::registry().job_tables?;
        let failures = news::count(tables.failed);
        if NONE_FAILED.with(|all| all.get(&source) == Some(&failures)) {
            return None;
        }
        let (relation, mut cursor) =
            (source, Cursor::open(tables.jobs, tables.failed, Mode::AccessShare, Snapshot::own_and_committed()));
        let source =
            Condition { column: 0, comparison: Comparison::equal(&Equality::of(Type::OID)), value: source.into() };
        cursor.width = 0;
        cursor.seek(&[source], false);
        if !cursor.advance() {
            NONE_FAILED.with(|all| all.insert(relation, failures));
            return None;
        }
        Some(Self { cursor, source })
    }

    pub fn contains(&mut self, key_hash: i64) -> bool {
        self.cursor.seek(
            &[
                self.source,
                Condition {
                    column: 1,
                    comparison: Comparison::equal(&Equality::of(Type::INT8)),
                    value: key_hash.into(),
                },
            ],
            false,
        );
        self.cursor.advance()
    }
}
