//! What it takes to follow a table by its keys.

use super::equality::Equality;
use super::lock::{self, Mode};
use super::parse::Parsed;
use super::query::Query;
use super::relation::Relation;
use super::snapshot::Snapshot;
use super::text::{from_server, to_server};
use super::value::{Type, Value};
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
        let tag = pg_sys::LOCKTAG {
            locktag_field1: super::xact::database().to_u32(),
            locktag_field2: relation.to_u32(),
            locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
            ..Default::default()
        };
        // SAFETY: only reads the tag, whose default type is that of a relation.
        let is_attaching = unsafe { pg_sys::LockHeldByMe(&tag, pg_sys::ShareUpdateExclusiveLock as i32) };
        is_attaching
            || [Mode::ShareRowExclusive, Mode::AccessExclusive].into_iter().any(|mode| lock::is_held(relation, mode))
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
        // SAFETY: the texts are terminated, and so is the buffer.
        unsafe {
            let buffer = pg_sys::makeStringInfo();
            pg_sys::generate_operator_clause(
                buffer,
                to_server(left),
                self.ty.oid,
                self.operator(),
                to_server(right),
                self.ty.oid,
            );
            from_server((*buffer).data)
        }
    }
}

impl Parsed {
    /// `$1` and so on have these types.
    pub fn analyse_with(&self, types: &[Type]) -> Query {
        let types: Vec<Oid> = types.iter().map(|ty| ty.oid).collect();
        // SAFETY: the array has that many items.
        Query(unsafe {
            pg_sys::parse_analyze_fixedparams(
                self.statement,
                self.text,
                types.as_ptr(),
                types.len() as i32,
                std::ptr::null_mut(),
            )
        })
    }
}

/// With its epoch. The transaction gets one if it has none.
pub fn own_transaction() -> i64 {
    // SAFETY: takes no arguments.
    unsafe { pg_sys::GetTopFullTransactionId() }.value as i64
}

/// The active snapshot, as `pg_snapshot` spells it. It may leave out transactions that it does see.
pub fn snapshot_text() -> String {
    // SAFETY: the function takes no arguments, and there is an active snapshot.
    let (snapshot, is_of_standby) = unsafe {
        let value = pg_sys::OidFunctionCall0Coll(pg_sys::F_PG_CURRENT_SNAPSHOT.into(), Oid::INVALID);
        (Value::of(value), (*Snapshot::active().0).takenDuringRecovery)
    };
    let text = Type::new(pg_sys::PG_SNAPSHOTOID, -1, Oid::INVALID).display(snapshot);
    // On a standby that function does not list the transactions in progress.
    match text.split_once(':').filter(|_| is_of_standby) {
        Some((oldest, _)) => format!("{oldest}:{oldest}:"),
        None => text,
    }
}
