//! `SHOW THING ... AS OF` and `SHOW THING ... HISTORY`.

use super::open_for_caller;
use super::show::{add_key, given_key, shown_types, visible_columns};
use crate::pg::Oid;
use crate::pg::builtin::{RowType, Timestamp};
use crate::pg::catalog::regclass;
use crate::pg::error::{Code, Error};
use crate::pg::function::{Call, NOTHING};
use crate::pg::memory::Memory;
use crate::pg::snapshot::{Pinned, Snapshot};
use crate::pg::value::{Type, Value};
use crate::syntax::{Fragment, Spliced};
use crate::things::compile::{History, Mark, Meta, STAMP, Store, Thing, title};
use crate::things::engine::has_journal;

pub fn history_sql(relation: Oid, offset: usize, key: &Fragment) -> Spliced {
    let mut sql = Spliced::default();
    sql.add(&format!("SELECT * FROM asql.thing_history({}, ", regclass(relation)), offset);
    add_key(&mut sql, key, visible_columns(relation)[0].ty).add(") ORDER BY 1", offset);
    sql
}

fn kept(thing: &Thing) -> (History, Store) {
    thing.history.zip(thing.store).unwrap_or_else(|| {
        let error = |message| {
            Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, format!("{} {message}", title(thing.view)))
        };
        match thing.obstacle.as_ref().filter(|_| thing.options.keep_days > 0) {
            Some(reason) => error(format!("cannot show its history, because {reason}")).raise(),
            None => error("keeps no history".into()).with_hint("Turn it on with SET THING name KEEP n DAYS.").raise(),
        }
    })
}

/// `asql.thing_history(thing, key)`.
pub fn show_history(call: &Call) -> Value {
    let relation = call.arg(0).oid();
    let thing = open_for_caller(relation);
    let ((history, _), shape) = (kept(&thing), &thing.shape);
    let rows = call.rows(&[Type::TIMESTAMPTZ, Type::TEXT, Type::JSONB, Type::JSONB]);
    let mut columns = visible_columns(relation);
    columns.iter_mut().zip(&shape.types).for_each(|(column, &ty)| column.ty = ty);
    let (row_type, mut memory) = (RowType::new(&columns[..shape.visible]), Memory::scratch());
    history.each_since(shape, Snapshot::active(), given_key(call, 1, &thing), Timestamp::MIN, |record| {
        let [before, after] = [record.before(shape), record.after(shape)];
        memory.turn(|| rows.push(&[record.at().into(), record.cause(), row_type.jsonb(before), row_type.jsonb(after)]));
    });
    NOTHING
}

fn check_time(thing: &Thing, marks: &[(Timestamp, Mark)], time: Timestamp) {
    let (title, show) = (title(thing.view), |time: Timestamp| Type::TIMESTAMPTZ.display(time.into()));
    let passed = marks.partition_point(|&(at, _)| at <= time);
    let (message, hint) = match (passed.checked_sub(1).map(|last| marks[last]), marks.get(passed)) {
        (None, None) => {
            (format!("{title} has no history yet"), "It begins once the thing has been built and committed.".into())
        }
        (None, Some(&(earliest, _))) => (
            format!("the history of {title} begins at {}", show(earliest)),
            "Ask for that time, or a later one.".into(),
        ),
        (Some((since, Mark::Stop)), next) => (
            format!("{title} was paused or stale at that time"),
            format!(
                "It was not kept from {}{}.",
                show(since),
                next.map_or_else(String::new, |&(at, _)| format!(" to {}", show(at)))
            ),
        ),
        _ => return,
    };
    Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message).with_hint(hint).raise()
}

/// `asql.thing_rows_as_of(thing, time [, key])`.
pub fn show_as_of(call: &Call) -> Value {
    let thing = open_for_caller(call.arg(0).oid());
    let (time, key) = (call.required(1, "the time of AS OF").int(), given_key(call, 2, &thing));
    let ((history, store), shape) = (kept(&thing), &thing.shape);
    // Rows that this transaction has already stored are recorded only at its commit.
    let committed = has_journal(thing.view).then(Pinned::before_own_writes);
    let snapshot = committed.as_ref().map_or_else(Snapshot::active, Pinned::get);
    check_time(&thing, &history.marks(snapshot), time);
    let rows = call.rows(&shown_types(shape));
    let offer = |columns: &[Value], stamp: &[Value]| {
        if stamp[Meta::ChangedAt as usize].int() <= time {
            rows.push(&[&columns[..shape.visible], &stamp[..STAMP.len()]].concat());
        }
    };
    let mut stored = store.cursor(snapshot);
    match key {
        Some(key) => shape.seek_key(&mut stored, key),
        None => stored.scan_all(),
    }
    while stored.advance() {
        if key.is_none_or(|key| shape.key().equal(key, stored.row()[0])) {
            offer(stored.row(), &shape.stamp(stored.row()));
        }
    }
    history.each_since(shape, snapshot, key, time, |record| {
        record.before(shape).into_iter().for_each(|row| offer(row, &row[shape.visible..]))
    });
    NOTHING
}
