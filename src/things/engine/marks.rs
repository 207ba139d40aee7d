//! Marking in a Thing's history when its rows were being kept, and pruning that history.

use super::stripes;
use crate::catalog::{Entry, Options, Parts, registry, stamp_time};
use crate::pg::builtin::{DAY, Timestamp};
use crate::pg::local::Local;
use crate::pg::lock::Mode;
use crate::pg::relation::Relation;
use crate::pg::role::RunAs;
use crate::pg::snapshot::Pinned;
use crate::pg::writer::TableWriter;
use crate::pg::{Oid, catalog, xact};
use crate::things::compile::{History, Mark, Record};

/// The views whose entries this transaction has saved.
static SAVED: Local<Vec<Oid>> = Local::new();

/// The history is marked at the commit, after the changes that it will hold.
pub fn save_entry(entry: &Entry) {
    if entry.stale.is_some() && !entry.hot.is_empty() {
        stripes::remove_all(entry.links.view);
        return save_entry(&Entry { hot: Vec::new(), ..entry.clone() });
    }
    entry.save();
    SAVED.with(|all| all.extend((!entry.is_set).then_some(entry.links.view)));
}

pub fn remove_entry(entry: &Entry) {
    entry.remove();
    if !entry.hot.is_empty() {
        stripes::remove_all(entry.links.view);
    }
}

pub(super) fn forget() {
    SAVED.with(Vec::clear);
}

fn with_history(view: Oid, work: impl FnOnce(History, &Pinned)) {
    let Some(owner) = catalog::relation_owner(view) else { return };
    let Some(history) = History::find(&Parts::of_view(view)) else { return };
    xact::next_command();
    let snapshot = Pinned::latest();
    // The owner may have added an index.
    RunAs::new(owner, []).run(|| snapshot.get().run(|| work(history, &snapshot)));
}

fn add_mark(history: History, mark: Mark, at: Timestamp) {
    let width = Relation::open(history.table, Mode::RowExclusive).types().count();
    TableWriter::open(history.table).insert(&mark.record(at, width));
}

pub(super) fn mark_saved() {
    for view in SAVED.with(std::mem::take) {
        let Some(is_kept) = registry().entry(view).map(|entry| entry.stale.is_none()) else { continue };
        with_history(view, |history, snapshot| {
            let mark = match (history.marks(snapshot.get()).last(), is_kept) {
                (None, true) => Mark::Begin,
                (Some((_, Mark::Stop)), true) => Mark::Start,
                (Some((_, Mark::Begin | Mark::Start)), false) => Mark::Stop,
                _ => return,
            };
            add_mark(history, mark, stamp_time());
        });
    }
}

/// Removes what is older than `KEEP` asks for. False if the Thing keeps no history.
pub fn prune_history(view: Oid) -> bool {
    let Some(days) = Options::of(view).map(|options| options.keep_days).filter(|&days| days > 0) else { return false };
    let horizon = xact::wall_clock().saturating_sub(DAY.saturating_mul(days.into()));
    with_history(view, |history, snapshot| {
        let standing = history.marks(snapshot.get()).into_iter().rfind(|&(at, _)| at < horizon);
        let mut writer = TableWriter::open(history.table);
        for marks in [false, true] {
            let mut cursor = history.by_time(snapshot.get(), marks, false);
            while cursor.advance() && Record(cursor.row()).at() < horizon {
                writer.delete(cursor.row_id());
            }
        }
        if let Some((_, mark)) = standing {
            add_mark(history, Mark::Begin, horizon - 1);
            (mark == Mark::Stop).then(|| add_mark(history, mark, horizon));
        }
    });
    true
}
