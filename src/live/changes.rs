//! `asql.changes(relation, since)`. The log says which keys; their rows are read as the caller.

use super::cursor;
use super::query::Query;
use super::reading::{Changed, Reading};
use crate::feed::{self, Live, lives};
use crate::pg::builtin::RowType;
use crate::pg::cursor::Cursor;
use crate::pg::error::{Code, Error};
use crate::pg::function::{Call, NOTHING};
use crate::pg::lock::Mode;
use crate::pg::relation::Relation;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, acl, catalog, role};
use crate::things;

fn open(oid: Oid) -> Relation {
    let relation = Relation::try_open(oid, Mode::AccessShare).unwrap_or_else(|| {
        Error::new(Code::ERRCODE_UNDEFINED_TABLE, format!("relation with OID {} does not exist", oid.to_u32())).raise()
    });
    if !acl::may_select_columns(role::current(), oid, &relation.column_numbers()) {
        acl::denied(format!("permission denied for \"{}\"", relation.name()))
            .with_hint("It takes SELECT on all its columns.")
            .raise();
    }
    relation
}

/// As the active snapshot sees it, with how far its log has been pruned.
fn state(relation: &Relation) -> (Live, i64) {
    // This waits for the partitions' locks, so it comes before all that DDL could change.
    let tree = relation.tree();
    let refuse =
        |message, hint| Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(hint).raise();
    let (name, lives) = (relation.name(), lives());
    let Some((table, latest)) =
        lives.table.zip(lives.of(relation.oid()).filter(|live| live.relation == relation.oid()))
    else {
        refuse(format!("\"{name}\" is not live"), "Run CREATE LIVE on it.")
    };
    if latest.key.is_empty() {
        refuse(format!("\"{name}\" has no primary key"), "Followers tell rows apart by it.");
    }
    // Queries already leave out its rows, though no write removed them.
    if let Some(&part) = tree[1..].iter().find(|&&part| Relation::open(part, Mode::None).is_being_detached()) {
        refuse(
            format!("partition \"{}\" of \"{name}\" is being detached", catalog::name(part)),
            "If that was interrupted, run ALTER TABLE ... DETACH PARTITION ... FINALIZE.",
        );
    }
    let mut cursor = Cursor::open(table, Oid::INVALID, Mode::AccessShare, Snapshot::active());
    cursor.scan_all();
    while cursor.advance() {
        if cursor.row()[0].oid() == relation.oid() && cursor.row()[1].int() == latest.epoch && !is_rewritten(&tree) {
            return Live::read(cursor.row());
        }
    }
    let message = format!("\"{name}\" was altered, or made live, after this snapshot was taken");
    Error::new(Code::ERRCODE_T_R_SERIALIZATION_FAILURE, message).with_hint("Try again.").raise()
}

/// Whether a table has had new storage since the active snapshot, to which it may then look empty.
fn is_rewritten(tables: &[Oid]) -> bool {
    let sql = "SELECT FROM pg_class WHERE oid = ANY ($1) AND relfilenode <> pg_relation_filenode(oid)";
    let mut found = false;
    Query::new(sql, role::current(), &[Type::oid_array()], None).run([tables.into()], |_| found = true);
    found
}

fn changed_since(since: &str, live: &Live, pruned: i64) -> Changed {
    let (seen, mut changed) = (cursor::read(since, live, pruned), Changed::new());
    if !feed::each_entry(live, &seen, |entry| changed.push(entry)) {
        cursor::refuse_foreign(live);
    }
    changed
}

pub fn changes(call: &Call) -> Value {
    let out = call.rows(&[Type::TEXT, Type::JSONB, Type::JSONB]);
    let relation = open(call.required(0, "the relation").oid());
    let (live, pruned) = state(&relation);
    let (reading, next) = (Reading::new(&relation, &live), Value::from(cursor::current(&live).as_str()));
    let key_type = RowType::new(&reading.key);
    let emit = |key: &[Value], row: Value| out.push(&[next, key_type.jsonb(Some(key)), row]);
    things::as_stored(relation.oid(), || match call.arg(1).present() {
        None => reading.each_row(emit),
        Some(since) => reading.each_changed(changed_since(&since.text(), &live, pruned), emit),
    });
    NOTHING
}
