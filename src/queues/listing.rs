//! What a queue shows: its jobs, as the rows of its foreign table, and its line in `asql.queues`.

use crate::catalog::Queue;
use crate::jobs;
use crate::pg::error::{Code, Error};
use crate::pg::fdw::{Estimate, Order, Probe, Table};
use crate::pg::function::{Call, NOTHING};
use crate::pg::memory::Memory;
use crate::pg::plan::Rows;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, acl, catalog, role};

const TYPES: [Type; 6] = [Type::INT8, Type::TEXT, Type::JSONB, Type::INT8, Type::TIMESTAMPTZ, Type::TEXT];
const USUAL_LENGTH: f64 = 1000.0;

pub struct Listing {
    queue: Oid,
    snapshot: Snapshot,
    rows: Option<Rows>,
    /// Holds the parameters.
    memory: Memory,
}

impl Table for Listing {
    fn estimate(_: Oid) -> Estimate {
        Estimate { rows: USUAL_LENGTH, rows_per_key: 1.0, is_ordered: false }
    }

    fn open(table: Oid, types: &[Type], snapshot: Snapshot) -> Self {
        if !types.iter().map(|ty| ty.oid).eq(TYPES.map(|ty| ty.oid)) {
            Error::new(
                Code::ERRCODE_DATATYPE_MISMATCH,
                format!("\"{}\" does not have a queue's columns", catalog::name(table)),
            )
            .raise();
        }
        Self { queue: table, snapshot, rows: None, memory: Memory::scratch() }
    }

    fn start(&mut self, probe: Probe, _: Order) {
        let ids = match probe {
            Probe::Keys(ids) => Some(ids.into_iter().filter_map(Value::present).map(Value::int).collect()),
            Probe::Range(_) => None,
        };
        self.rows = None;
        self.rows = Some(self.memory.turn(|| self.snapshot.run(|| jobs::listing(self.queue, ids))));
    }

    fn next(&mut self) -> Option<&[Value]> {
        self.rows.as_mut()?.next()
    }
}

pub fn show_sql(queue: Oid, dead: bool) -> String {
    format!("SELECT * FROM {} {} ORDER BY 1", catalog::qualified(queue), if dead { "WHERE state = 'dead'" } else { "" })
}

/// `asql.queue_status(queue)`: no row for a caller without rights on it.
pub fn status(call: &Call) -> Value {
    let (rows, relation) = (call.rows(&[Type::TEXT, Type::TEXT]), call.arg(0).oid());
    let Some(Queue { tries, concurrency, paused, action, .. }) = Queue::of(relation) else { return NOTHING };
    let may_read = acl::may_select(role::current(), relation);
    if may_read || acl::is_monitor() {
        let state = if paused {
            "paused"
        } else if jobs::is_held() {
            "held"
        } else {
            "active"
        };
        let action = action.map(|(_, text)| format!(" {text}")).unwrap_or_default();
        let definition = format!(
            "CREATE QUEUE {} TRIES {tries} CONCURRENCY {concurrency}{action}",
            catalog::shortest_name(relation)
        );
        rows.push(&[state.into(), may_read.then_some(&*definition).into()]);
    }
    NOTHING
}
