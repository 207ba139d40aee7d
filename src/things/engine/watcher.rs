//! From a changed row of one relation to the change buffer of one Thing.

use super::pending::{self, Changes, request_rebuild};
use crate::capture::{Causes, Operation};
use crate::catalog::{Parts, registry};
use crate::pg::local::Local;
use crate::pg::trigger::{Firing, Row, Timing, Trigger};
use crate::pg::value::Value;
use crate::pg::{HashMap, Oid, catalog, routine};
use crate::things::compile::{Loaded, Thing, load};
use smallvec::SmallVec;
use std::cell::Cell;
use std::rc::Rc;

/// One of the triggers that asql keeps on a table. Its argument is the name of the Thing's view.
#[derive(Clone, Copy)]
pub struct TriggerSpec {
    pub suffix: &'static str,
    pub timing: Timing,
    pub function: &'static str,
}

pub const CAPTURE_ROWS: TriggerSpec = TriggerSpec { suffix: "", timing: Timing::AfterEachRow, function: "capture" };
/// Statement triggers do not reach partitions, so each table that holds rows has its own.
pub const CAPTURE_TRUNCATE: TriggerSpec =
    TriggerSpec { suffix: "_truncate", timing: Timing::AfterTruncate, function: "capture" };

impl TriggerSpec {
    pub fn name(&self, parts: &Parts) -> String {
        format!("asql_{}", parts.name(self.suffix))
    }

    /// Anyone who may add triggers can call the function, so a second one must not count twice.
    pub fn matches(&self, trigger: &Trigger, parts: &Parts) -> bool {
        trigger.name == self.name(parts)
            && trigger.timing == Some(self.timing)
            && trigger.argument.as_ref() == Some(&parts.0)
            && Some(trigger.function) == routine::own(self.function)
    }
}

pub struct Watcher {
    view: Oid,
    loaded: Rc<Loaded>,
    /// Whether what it records sets off actions by default.
    is_loud: bool,
    /// The Thing was stale when it last looked.
    was_stale: Cell<bool>,
    /// Each source that the relation belongs to, with the relation's own numbers for its columns.
    sources: Vec<(usize, Vec<i16>)>,
}

impl Watcher {
    pub fn new(view: Oid, relation: Oid, is_loud: bool) -> Option<Self> {
        let loaded = load(view)?;
        let sources = loaded
            .thing
            .iter()
            .flat_map(|thing| thing.sources.iter().enumerate())
            .filter(|(_, source)| source.tree.contains(&relation));
        let number = |source: Oid, column| {
            if source == relation {
                Some(column)
            } else {
                catalog::column_number(relation, &catalog::column_name(source, column))
            }
        };
        let numbered = |source: &crate::things::compile::Source| {
            source
                .columns
                .iter()
                .map(|&column| number(source.oid, column).expect("a partition has its parent's columns"))
                .collect()
        };
        let sources = sources.map(|(at, source)| (at, numbered(source))).collect();
        Some(Self { view, loaded, is_loud, was_stale: Cell::new(true), sources })
    }

    #[inline]
    pub fn record(&self, old: Option<&impl Row>, new: Option<&impl Row>) {
        self.record_in(None, old, new);
    }

    /// In `apart`, or else in the transaction's buffer.
    #[inline]
    pub fn record_in(&self, mut apart: Option<&mut Changes>, old: Option<&impl Row>, new: Option<&impl Row>) {
        let Ok(thing) = &self.loaded.thing else {
            return change(&mut apart, self.view, None, |changes| changes.whole = true);
        };
        let operation = match (old, new) {
            (None, _) => Operation::Insert,
            (_, None) => Operation::Delete,
            _ => Operation::Update,
        };
        // Folding fails on a row that has made a build fail, and such a row could then not even be deleted.
        let is_stale = || registry().entry(self.view).is_some_and(|entry| entry.stale.is_some() && !entry.is_set);
        self.was_stale.set(self.was_stale.get() && is_stale());
        let folder = thing.folds_at_once().filter(|_| !self.was_stale.get());
        for (at, columns) in &self.sources {
            let source = &thing.sources[*at];
            let mut values: SmallVec<[Value; 12]> = smallvec::smallvec![Value::NULL; 2 * columns.len()];
            let (before, after) = values.split_at_mut(columns.len());
            let (old, new) = (old.map(|row| read(row, columns, before)), new.map(|row| read(row, columns, after)));
            if let (Some(old), Some(new)) = (old, new)
                && !source.any_column
                && source.types.iter().zip(old.iter().zip(new)).all(|(ty, (&old, &new))| ty.surely_same(old, new))
            {
                continue;
            }
            let causes = Causes::of(*at, operation);
            change(&mut apart, self.view, Some(thing), |changes| {
                changes.causes.add(causes);
                changes.is_loud |= self.is_loud;
                changes.whole |= source.whole;
                if !changes.accepts(thing) {
                    return;
                }
                for (row, weight) in [(old, -1), (new, 1)] {
                    // A table in a WITH item that nothing uses is a source too.
                    match (row, folder.filter(|delta| delta.sources[0] == *at)) {
                        (None, _) => {}
                        (Some(row), Some(delta)) => {
                            delta.folder.fold(&mut changes.groups, row, weight, causes, Value::NULL)
                        }
                        (Some(row), None) => {
                            let rows = changes.rows_mut(*at);
                            rows.add(&source.types, row, weight);
                            rows.spill_if_full();
                        }
                    }
                }
            });
        }
    }
}

#[inline]
fn change(apart: &mut Option<&mut Changes>, view: Oid, thing: Option<&Thing>, record: impl FnOnce(&mut Changes)) {
    match apart {
        Some(changes) => record(changes),
        None => pending::change(view, thing, record),
    }
}

#[inline]
fn read<'a>(row: &impl Row, columns: &[i16], values: &'a mut [Value]) -> &'a [Value] {
    row.read(columns, values);
    values
}

static BY_TRIGGER: Local<HashMap<Oid, Rc<Watcher>>> = Local::new();

#[inline]
pub fn on_trigger(firing: &Firing) {
    let cached = BY_TRIGGER
        .with(|all| all.get(&firing.trigger_oid()).cloned())
        .filter(|watcher| watcher.loaded.watch.is_intact());
    let Some(watcher) = cached.or_else(|| bind(firing)) else { return };
    match &firing.rows {
        [None, None] => request_rebuild(watcher.view, &format!("{} truncate", catalog::name(firing.relation()))),
        [old, new] => watcher.record(old.as_ref(), new.as_ref()),
    }
}

/// A dump of single tables brings the triggers without their Thing; those do nothing.
#[cold]
fn bind(firing: &Firing) -> Option<Rc<Watcher>> {
    let trigger = firing.trigger();
    let parts = Parts(trigger.argument.clone()?);
    [CAPTURE_ROWS, CAPTURE_TRUNCATE].iter().find(|spec| spec.matches(&trigger, &parts))?;
    let view = parts.view()?;
    let watcher = Watcher::new(view, firing.relation(), true)?;
    let was_watched = || registry().entry(view).is_none_or(|entry| entry.tables.contains(&firing.relation()));
    let watcher = Rc::new(
        Some(watcher)
            .filter(|watcher| !watcher.sources.is_empty() || watcher.loaded.thing.is_err() && was_watched())?,
    );
    let outdated: Vec<_> =
        BY_TRIGGER.with(|all| all.extract_if(|_, watcher| !watcher.loaded.watch.is_intact()).collect());
    drop(outdated);
    BY_TRIGGER.with(|all| all.insert(trigger.oid, watcher.clone()));
    Some(watcher)
}
