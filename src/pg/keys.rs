//! What it takes to follow a table by its keys.

use super::equality::Equality;
use super::lock::{self, Mode};
use super::parse::Parsed;
use super::query::Query;
use super::relation::Relation;
use super::rows::RowStore;
use super::select;
use super::snapshot::Snapshot;
use super::text::{from_server, to_server};
use super::value::Type;
use pgrx::pg_sys::{self, Oid};

impl Relation {
    /// The numbers of its columns, or none. One that is deferrable counts.
    pub fn primary_key(&self) -> Vec<i16> {
        // SAFETY: an open index has its pg_index row.
        let is_primary =
            |index: Oid| unsafe { (*Relation::open(index, Mode::AccessShare).data().rd_index).indisprimary };
        self.indexes().into_iter().find(|index| is_primary(index.oid)).map_or_else(Vec::new, |index| index.columns)
    }

    pub fn has_row_security(&self) -> bool {
        // SAFETY: an open relation has its catalog row.
        unsafe { (*self.data().rd_rel).relrowsecurity }
    }

    /// Whether this transaction has a lock of a kind that only DDL and maintenance take.
    pub fn is_being_altered(relation: Oid) -> bool {
        use Mode::{AccessExclusive, ShareRowExclusive, ShareUpdateExclusive};
        [ShareUpdateExclusive, ShareRowExclusive, AccessExclusive].into_iter().any(|mode| lock::is_held(relation, mode))
    }
}

impl Type {
    pub fn oid_array() -> Self {
        Self::new(pg_sys::OIDARRAYOID, -1, Oid::INVALID)
    }
}

impl Equality {
    /// As SQL that means this very operator, whatever the search path.
    pub fn sql(&self, left: &str, right: &str) -> String {
        // A domain over an enum has no cast to the operator's `anyenum`.
        let (base, type_name) = (self.base(), Type::new(self.base(), -1, Oid::INVALID).name());
        let cast = if base == self.ty.oid { String::new() } else { format!("::{type_name}") };
        let [left, right] = [left, right].map(|operand| to_server(&format!("{operand}{cast}")));
        // SAFETY: the texts are terminated, and so is the buffer.
        unsafe {
            let buffer = pg_sys::makeStringInfo();
            pg_sys::generate_operator_clause(buffer, left, base, self.operator(), right, base);
            from_server((*buffer).data)
        }
    }
}

impl Parsed {
    /// `$1` and so on have the types of `parameters`, and the table `changes0` stands for `rows`, which a
    /// plan takes as its input 0.
    pub fn analyse_with(&self, parameters: &[Type], rows: Option<&RowStore>) -> Query {
        let types: Vec<Oid> = parameters.iter().map(|ty| ty.oid).collect();
        // SAFETY: the array has that many items, and the rows' descriptor outlives the analysis.
        Query(unsafe {
            let environment = pg_sys::create_queryEnv();
            if let Some(rows) = rows {
                (*select::register(environment, 0, rows.desc)).md.enrtuples = rows.count() as f64;
            }
            pg_sys::parse_analyze_fixedparams(
                self.statement,
                self.text,
                types.as_ptr(),
                types.len() as i32,
                environment,
            )
        })
    }
}

/// With its epoch. The transaction gets one if it has none.
pub fn own_transaction() -> i64 {
    // SAFETY: takes no arguments.
    unsafe { pg_sys::GetTopFullTransactionId() }.value as i64
}

/// It changes when a standby is promoted or a backup recovered, which may give transaction ids again.
pub fn timeline() -> u32 {
    let mut replayed = 0;
    // SAFETY: each is called in the state that it is meant for, and only writes its result.
    unsafe {
        if !pg_sys::RecoveryInProgress() {
            return pg_sys::GetWALInsertionTimeLine();
        }
        pg_sys::GetXLogReplayRecPtr(&mut replayed);
    }
    replayed
}

/// The transactions whose work a snapshot has seen in full.
pub struct Seen {
    /// All below this.
    pub oldest_unseen: i64,
    /// Those below this, but for `running`.
    pub next: i64,
    /// In order.
    pub running: Vec<i64>,
}

impl Seen {
    /// Unlike `pg_current_snapshot`, it counts this transaction as running, and is right on a standby.
    pub fn by_active_snapshot() -> Self {
        let list = |ids: *mut pg_sys::TransactionId, count: usize| {
            // SAFETY: it is given one of the snapshot's arrays, and its length.
            (0..count).map(move |at| unsafe { *ids.add(at) })
        };
        // SAFETY: there is an active snapshot, and the functions take no arguments.
        let (snapshot, latest, own) = unsafe {
            (&*Snapshot::active().0, pg_sys::ReadNextFullTransactionId().value, pg_sys::GetTopTransactionIdIfAny())
        };
        let widen =
            |id: pg_sys::TransactionId| latest as i64 + i64::from(id.into_inner().wrapping_sub(latest as u32) as i32);
        let (oldest_unseen, next) = (widen(snapshot.xmin), widen(snapshot.xmax));
        // A standby keeps them all among the subtransactions.
        let others = match snapshot.takenDuringRecovery {
            true => list(snapshot.subxip, snapshot.subxcnt as usize),
            false => list(snapshot.xip, snapshot.xcnt as usize),
        };
        let mut running: Vec<i64> = others.chain((own.into_inner() != 0).then_some(own)).map(widen).collect();
        running.retain(|id| (oldest_unseen..next).contains(id));
        running.sort_unstable();
        Self { oldest_unseen, next, running }
    }
}
