//! Changes to stored rows that were made before the commit. Actions and history are about the difference
//! that a whole transaction makes, so those changes wait here until it commits, and are netted out.

use super::acting::may_act;
use super::outcome::{Outcome, Stamp};
use super::settle::maintaining;
use crate::catalog::{Links, registry, stamp_time};
use crate::pg::cursor::Cursor;
use crate::pg::local::Local;
use crate::pg::memory::Memory;
use crate::pg::rows::{RowStore, Sorter};
use crate::pg::snapshot::{Pinned, Snapshot, Writer};
use crate::pg::value::{Type, Value, put_row, take_row};
use crate::pg::writer::TableWriter;
use crate::pg::{HashMap, Oid, xact};
use crate::things::compile::{Meta, Row, STAMP, Shape, Store, Thing, compiled};
use std::rc::Rc;

/// The group's hash followed by a serial number; the subtransaction; whether it acts; the stored row before,
/// with its stamp; the values after, with theirs; and whether there is such a row.
const ENTRY: [Type; 6] = [Type::BYTEA, Type::INT8, Type::BOOL, Type::BYTEA, Type::BYTEA, Type::BOOL];
const HASH_BYTES: usize = size_of::<i64>();

struct Journal {
    /// Of the values and the stamp.
    types: Vec<Type>,
    entries: RowStore,
}

static JOURNALS: Local<HashMap<Oid, Rc<std::cell::RefCell<Journal>>>> = Local::new();

pub fn exists(view: Oid) -> bool {
    JOURNALS.with(|all| all.contains_key(&view))
}

pub(super) fn clear() {
    JOURNALS.with(HashMap::clear);
}

fn types_of(shape: &Shape) -> Vec<Type> {
    shape.types.iter().copied().chain(STAMP.map(|(_, ty)| ty)).collect()
}

pub(super) fn add(thing: &Thing, before: Option<&[Value]>, after: Option<&[Value]>, stamp: Stamp, acts: bool) {
    let shape = &thing.shape;
    let known = JOURNALS.with(|all| all.get(&thing.view).cloned());
    let journal = known
        .filter(|journal| journal.borrow().types.split_last_chunk::<3>().is_some_and(|(own, _)| own == shape.types));
    let journal = journal.unwrap_or_else(|| {
        let new = Rc::new(Journal { types: types_of(shape), entries: RowStore::spill_file(&ENTRY) }.into());
        JOURNALS.with(|all| all.insert(thing.view, Rc::clone(&new)));
        new
    });
    let Journal { types, entries } = &mut *journal.borrow_mut();
    let Some(row) = after.or(before) else { return };
    let hash = shape.full_hash(row);
    let image = |values: &[Value], stamp: &[Value]| {
        let mut bytes = Vec::new();
        put_row(&mut bytes, types, values[..shape.types.len()].iter().chain(stamp).copied());
        Value::bytea(&bytes)
    };
    entries.push(&[
        Value::bytea(&[hash.to_be_bytes(), (entries.count() as i64).to_be_bytes()].concat()),
        Writer::own_number().into(),
        acts.into(),
        before.map(|row| image(row, &shape.stamp(row))).into(),
        image(row, &stamp),
        after.is_some().into(),
    ]);
}

/// What became of one row. Each row goes on with its stamp.
struct Net {
    before: Option<Row>,
    /// If it is gone, its last values.
    last: Row,
    remains: bool,
    /// The conditions that an edge starts from, which a quiet change moves.
    baseline: Row,
}

impl Net {
    fn after(&self) -> Option<&[Value]> {
        self.remains.then_some(&self.last)
    }
}

fn fold(shape: &Shape, types: &[Type], entry: &[Value], nets: &mut Vec<Net>) {
    let read = |image: Value| take_row(Type::BYTEA.image(&image), types).collect::<Row>();
    let (acts, before, last, remains) =
        (entry[2].is_true(), entry[3].present().map(read), read(entry[4]), entry[5].is_true());
    let goes_on = |net: &Net| match &before {
        Some(before) => net.remains && shape.same_values(&net.last, before, shape.types.len()),
        None => !net.remains && shape.same_group(&net.last, &last),
    };
    let at = nets.iter().position(goes_on).unwrap_or_else(|| {
        let baseline = before.clone().unwrap_or_else(|| smallvec::smallvec![Value::NULL; shape.shown]);
        nets.push(Net { before: before.clone(), last: Row::new(), remains, baseline });
        nets.len() - 1
    });
    for place in (shape.visible..shape.shown).filter(|_| !acts) {
        let is_on = remains && last[place].is_true();
        if is_on != before.as_ref().is_some_and(|row| row[place].is_true()) {
            nets[at].baseline[place] = is_on.into();
        }
    }
    (nets[at].last, nets[at].remains) = (last, remains);
}

struct Closing<'a> {
    thing: &'a Thing,
    outcome: Outcome<'a>,
    stored: Cursor,
    writer: TableWriter,
    time: Value,
}

impl Closing<'_> {
    fn close(&mut self, net: &Net) {
        let shape = &self.thing.shape;
        let (before, written) = (net.before.as_deref(), shape.stamp(&net.last));
        let stamp = match (before, net.after()) {
            (None, None) => return,
            (Some(before), Some(after)) if shape.same_values(before, after, shape.visible) => shape.stamp(before),
            (_, after) => {
                // AS OF must not show it before the commit.
                let stamp = [written[0], self.thing.history.map_or(written[1], |_| self.time), written[2]];
                self.outcome.note_change(before, after, stamp);
                stamp
            }
        };
        self.outcome.find_edges(Some(&net.baseline), net.after());
        let is_stamped = |stamp: &Stamp| stamp[0].int() == written[0].int() && stamp[1].int() == written[1].int();
        let is_it = |at: &Cursor| {
            is_stamped(&shape.stamp(at.row())) && shape.same_values(at.row(), &net.last, shape.types.len())
        };
        if net.remains && !is_stamped(&stamp) && shape.find_group(&mut self.stored, &net.last, is_it) {
            let mut row = self.stored.row().to_vec();
            row[shape.place(Meta::Version)..][..stamp.len()].copy_from_slice(&stamp);
            self.writer.put(Some(self.stored.row_id()), &row);
        }
    }
}

/// Also for a Thing that is about to be replaced. The journal stays, in case that is rolled back.
pub(super) fn close(view: Oid) {
    let journal = JOURNALS.with(|all| all.get(&view).cloned());
    let thing = journal.as_ref().and_then(|_| compiled(view));
    let links = registry().entry(view).map(|entry| entry.links);
    let (Some(journal), Some(thing), Some(links)) = (journal, thing, links) else { return };
    let Some(store) = thing.store.filter(|_| journal.borrow().types == types_of(&thing.shape)) else { return };
    xact::next_command();
    let work = || net_out(&journal.borrow(), &thing, links, store);
    maintaining(|| Memory::scratch().run(|| Pinned::latest().get().run(|| thing.owner.run(work))));
    xact::next_command();
}

pub(super) fn close_all() {
    let mut views: Vec<Oid> = JOURNALS.with(|all| all.keys().copied().collect());
    views.sort_by_key(|&view| registry().rank(view));
    views.into_iter().for_each(close);
    clear();
}

fn net_out(journal: &Journal, thing: &Thing, links: Links, store: Store) {
    let (mut sorter, mut entry, mut memory) = (Sorter::new(&ENTRY, false), Vec::new(), Memory::scratch());
    journal.entries.for_each(|entry| {
        if Writer::still_counts(entry[1].int()) {
            sorter.push(entry);
        }
    });
    let mut more = sorter.next(&mut entry);
    if !more {
        return;
    }
    let mut closing = Closing {
        thing,
        outcome: Outcome::new(thing, links, may_act(links.thing, true)),
        stored: store.cursor(Snapshot::own_and_committed()),
        writer: TableWriter::open(store.table),
        time: stamp_time().into(),
    };
    let hash = |entry: &[Value]| Type::BYTEA.image(&entry[0]).first_chunk::<HASH_BYTES>().copied();
    while more {
        memory.turn(|| {
            let (first, mut nets) = (hash(&entry), Vec::new());
            while more && hash(&entry) == first {
                fold(&thing.shape, &journal.types, &entry, &mut nets);
                more = sorter.next(&mut entry);
            }
            nets.iter().for_each(|net| closing.close(net));
        });
    }
}
