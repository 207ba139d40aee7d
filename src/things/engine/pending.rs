//! The transaction's change buffer.

use crate::capture::{Causes, GroupTable, Layers, RowBag};
use crate::pg::local::Local;
use crate::pg::{HashMap, Oid, xact};
use crate::things::compile::Thing;
use std::rc::Rc;

const FEW_GROUPS: usize = 8;

/// What one subtransaction did to one Thing's sources.
#[derive(Default)]
pub struct Changes {
    /// Of the definition that the groups and rows were captured for.
    fingerprint: Option<i64>,
    pub groups: GroupTable,
    /// By source.
    pub rows: Vec<RowBag>,
    pub causes: Causes,
    /// Whether some of it is of a kind that sets off actions by default.
    pub is_loud: bool,
    /// The groups and rows do not tell the whole story.
    pub whole: bool,
    /// Why older snapshots must stop trusting the stored rows.
    pub rebuild: Option<String>,
    /// A snapshot from before this command must not see these changes.
    pub last_command: u32,
}

impl Changes {
    pub fn rows_of(&self, source: usize) -> Option<&RowBag> {
        self.rows.get(source).filter(|rows| rows.count() > 0)
    }

    pub fn count(&self) -> usize {
        self.groups.count() + self.rows.iter().map(RowBag::count).sum::<usize>()
    }

    pub fn has_spilled(&self) -> bool {
        self.groups.has_spilled() || self.rows.iter().any(RowBag::has_spilled)
    }

    pub fn needs_whole(&self, thing: &Thing) -> bool {
        self.whole || self.fingerprint.is_some_and(|fingerprint| fingerprint != thing.fingerprint)
    }

    /// Whether groups or rows are still worth adding for this definition.
    #[inline]
    pub fn accepts(&mut self, thing: &Thing) -> bool {
        self.whole = self.needs_whole(thing);
        self.fingerprint = Some(thing.fingerprint);
        !self.whole
    }

    pub fn rows_mut(&mut self, source: usize) -> &mut RowBag {
        self.rows.resize_with(self.rows.len().max(source + 1), RowBag::default);
        &mut self.rows[source]
    }

    fn absorb(&mut self, other: Self, thing: Option<&Thing>) {
        self.causes.add(other.causes);
        self.is_loud |= other.is_loud;
        self.last_command = other.last_command;
        self.rebuild = other.rebuild.clone().or(self.rebuild.take());
        let usable = thing.filter(|thing| self.accepts(thing) && !other.needs_whole(thing));
        // If the merge fails half way, this stays set.
        self.whole = true;
        let Some(thing) = usable else { return };
        if let Some(delta) = thing.folds_at_once() {
            delta.folder.absorb(&mut self.groups, other.groups);
        }
        for (source, rows) in other.rows.into_iter().enumerate() {
            self.rows_mut(source).absorb(rows);
        }
        self.whole = false;
    }
}

#[derive(Default)]
struct Buffer {
    by_view: HashMap<Oid, Layers<Changes>>,
    /// Rolled back, but holding files, which cannot be closed while a subtransaction aborts.
    undone: Vec<Rc<Changes>>,
    /// Empty, but with the room that an earlier transaction's had.
    spare: Option<Rc<Changes>>,
}

static BUFFER: Local<Buffer> = Local::new();

/// `record` may run only built-in code.
#[inline]
pub fn change(view: Oid, thing: Option<&Thing>, record: impl FnOnce(&mut Changes)) {
    BUFFER.with(|Buffer { by_view, spare, .. }| {
        let new = || spare.take().unwrap_or_default();
        let changes = by_view.entry(view).or_default().top(xact::depth(), new, |below, top| below.absorb(top, thing));
        changes.last_command = xact::command();
        record(changes);
    });
}

/// The Thing will be computed whole, and older snapshots will run its query.
pub fn request_rebuild(view: Oid, cause: &str) {
    change(view, None, |changes| (changes.whole, changes.rebuild) = (true, Some(cause.into())));
}

/// The rebuild that has been requested sets off actions.
pub fn make_loud(view: Oid) {
    change(view, None, |changes| changes.is_loud = true);
}

/// What has not been settled yet.
pub fn due(view: Oid) -> Vec<Rc<Changes>> {
    BUFFER.with(|buffer| buffer.by_view.get(&view).map_or_else(Vec::new, |layers| layers.due().cloned().collect()))
}

pub fn views_due() -> smallvec::SmallVec<[Oid; 4]> {
    BUFFER.with(|buffer| {
        buffer.by_view.iter().filter(|(_, layers)| layers.due().next().is_some()).map(|(&view, _)| view).collect()
    })
}

/// Takes what is due. It is due again if the current subtransaction rolls back.
pub fn take(view: Oid, thing: Option<&Thing>) -> Vec<Rc<Changes>> {
    BUFFER.with(|buffer| {
        let layers = buffer.by_view.entry(view).or_default();
        layers.compact(|below, top| below.absorb(top, thing));
        layers.settle(xact::depth())
    })
}

/// Spares the next small transaction its allocations.
pub fn recycle(mut settled: Vec<Rc<Changes>>) {
    let Some(mut last) = settled.pop().filter(|last| last.groups.count() <= FEW_GROUPS) else { return };
    if let Some(changes) = Rc::get_mut(&mut last) {
        changes.groups.clear();
        *changes = Changes { groups: std::mem::take(&mut changes.groups), ..Changes::default() };
        BUFFER.with(|buffer| buffer.spare = Some(last));
    }
}

pub fn release(depth: i32) {
    BUFFER.with(|buffer| buffer.by_view.values_mut().for_each(|layers| layers.release(depth)));
}

pub fn roll_back(depth: i32) {
    BUFFER.with(|Buffer { by_view, undone, .. }| {
        undone.extend(
            by_view.values_mut().flat_map(|layers| layers.roll_back(depth)).filter(|changes| changes.has_spilled()),
        )
    });
}

pub fn clear() {
    BUFFER.with(|buffer| {
        buffer.by_view.clear();
        buffer.undone.clear();
    });
}
