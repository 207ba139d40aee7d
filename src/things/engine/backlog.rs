//! The changes of commits that pass while a Thing is being computed without its lock.
//!
//! They are rows of those commits. So the rows that one snapshot sees, and an earlier one did not, are
//! exactly what the sources underwent between the two, and can be settled like one transaction's changes.

use super::acting::may_act;
use super::pending::Changes;
use crate::capture::Causes;
use crate::catalog::{Entry, Links};
use crate::pg::cursor::Cursor;
use crate::pg::lock::{Claim, Mode};
use crate::pg::snapshot::Snapshot;
use crate::pg::value::Value;
use crate::pg::writer::TableWriter;
use crate::pg::{Oid, catalog};
use crate::things::compile::Thing;
use std::rc::Rc;

/// The parts that are not a source's rows. They have the causes as their number.
const QUIET: i64 = -1;
const LOUD: i64 = -2;
const WHOLE: i64 = -3;

fn table() -> Oid {
    catalog::own_relation("backlog")
}

/// For a commit that holds the Thing's lock.
#[inline]
pub(super) fn is_wanted(entry: &Entry) -> bool {
    (entry.expires.is_some() || entry.is_building()) && Claim::exists(entry.links.view)
}

pub(super) fn add(Links { view, thing: relation, .. }: Links, thing: Option<&Thing>, changes: &[Rc<Changes>]) {
    let mut writer = TableWriter::open(table());
    let mut add = |part: i64, record: &[Value]| _ = writer.insert(&[view.into(), part.into(), record[0], record[1]]);
    for changes in changes {
        let causes = [(changes.causes.0 as i64).into(), Value::NULL];
        add(if may_act(relation, changes.is_loud) { LOUD } else { QUIET }, &causes);
        // Neither a stale Thing nor one that reads the clock folds rows as they come.
        if thing.is_none_or(|thing| changes.needs_whole(thing)) || changes.groups.count() > 0 {
            add(WHOLE, &causes);
            continue;
        }
        (0..).zip(&changes.rows).for_each(|(source, rows)| rows.export(|record| add(source, record)));
    }
}

/// Deletes the rows that the active snapshot sees, of the views that pass the test.
pub(super) fn remove(is_concerned: impl Fn(Oid) -> bool, mut each: impl FnMut(i64, &[Value])) {
    let mut cursor = Cursor::open(table(), Oid::INVALID, Mode::RowExclusive, Snapshot::active());
    let mut writer = TableWriter::open(table());
    cursor.scan_all();
    while cursor.advance() {
        if let [view, part, record @ ..] = cursor.row()
            && is_concerned(view.oid())
        {
            each(part.int(), record);
            writer.delete(cursor.row_id());
        }
    }
}

/// What the active snapshot sees.
pub(super) fn take(thing: &Thing) -> [Rc<Changes>; 1] {
    let (mut changes, mut memory) = (Changes::default(), crate::pg::memory::Memory::scratch());
    remove(
        |view| view == thing.view,
        |part, record| {
            memory.turn(|| match usize::try_from(part) {
                Ok(source) => changes.rows_mut(source).import(record),
                _ => {
                    changes.causes.add(Causes(record[0].int() as u64));
                    changes.is_loud |= part == LOUD;
                    changes.whole |= part == WHOLE;
                }
            })
        },
    );
    [Rc::new(changes)]
}

/// For the worker: what was left by builds of Things that have since been dropped.
pub fn sweep_backlog() {
    crate::pg::snapshot::with_any_snapshot(|| remove(|view| catalog::relation_name(view).is_none(), |_, _| {}));
}
