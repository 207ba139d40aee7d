//! Writing a step's changes to the stored rows and the `INTO` table, and handing them to the Things
//! that read those. No trigger could: one queued during the commit would never fire.

use super::diff::{Change, Sink};
use super::into::IntoTable;
use super::watcher::Watcher;
use crate::capture::Causes;
use crate::catalog::{Links, next_version, registry};
use crate::pg::cursor::RowId;
use crate::pg::lock::Mode;
use crate::pg::relation::Relation;
use crate::pg::trigger::Row;
use crate::pg::value::{Type, Value};
use crate::pg::writer::TableWriter;
use crate::pg::{Oid, xact};
use crate::things::compile::{Meta, Store, Thing};

/// Half of each page stays free, so that even a change to every row touches no index.
const NEW_ROW_FILL: i32 = 50;

/// The Things that read one of this Thing's relations.
#[derive(Default)]
struct Readers {
    watchers: Vec<Watcher>,
    /// The relation's number for each visible column.
    numbers: Vec<i16>,
}

struct Numbered<'a>(&'a [i16], &'a [Value]);

impl Row for Numbered<'_> {
    fn read(&self, columns: &[i16], out: &mut [Value]) {
        let value = |column| self.1[self.0.binary_search(column).expect("a column in use exists")];
        out.iter_mut().zip(columns).for_each(|(out, column)| *out = value(column));
    }
}

impl Readers {
    fn of(view: Oid, relation: Oid) -> Self {
        let watchers: Vec<_> = registry()
            .readers(view)
            .iter()
            .filter(|(_, read)| *read == relation)
            .filter_map(|&(reader, _)| Watcher::new(reader, relation))
            .collect();
        let numbers =
            if watchers.is_empty() { Vec::new() } else { Relation::open(relation, Mode::AccessShare).column_numbers() };
        Self { watchers, numbers }
    }

    fn tell(&self, old: Option<&[Value]>, new: Option<&[Value]>) {
        let [old, new] = [old, new].map(|row| row.map(|row| Numbered(&self.numbers, row)));
        self.watchers.iter().for_each(|watcher| watcher.record(old.as_ref(), new.as_ref()));
    }
}

pub struct StoreWriter<'a> {
    thing: &'a Thing,
    links: Links,
    store: &'a Store,
    writer: TableWriter,
    readers: Readers,
    into: Option<(IntoTable<'a>, Readers)>,
    /// In a rebuild, its cause. The `INTO` table is then brought in line at the end.
    rebuild: Option<&'a str>,
    /// The version and the time, taken at the first visible change.
    stamp: Option<[Value; 2]>,
    cause: Option<(Causes, Vec<u8>)>,
    row: Vec<Value>,
    pub written: i64,
}

impl<'a> StoreWriter<'a> {
    pub fn new(thing: &'a Thing, links: Links, store: &'a Store, rebuild: Option<&'a str>) -> Self {
        let readers =
            if links.into == Some(links.thing) { Readers::default() } else { Readers::of(links.view, links.thing) };
        let into = links.into.map(|table| (IntoTable::open(table, thing), Readers::of(links.view, table)));
        Self {
            thing,
            links,
            store,
            writer: TableWriter::open(store.table),
            readers,
            into,
            rebuild,
            stamp: None,
            cause: None,
            row: Vec::new(),
            written: 0,
        }
    }

    pub fn finish(mut self) -> i64 {
        if let Some((into, readers)) = self.into.as_mut().filter(|_| self.rebuild.is_some()) {
            into.rebuild(self.store, |old, new| readers.tell(old, new));
        }
        self.written
    }

    fn stamp(&mut self) -> [Value; 2] {
        *self.stamp.get_or_insert_with(|| {
            [next_version(self.links.thing, self.store.version).into(), xact::wall_clock().into()]
        })
    }

    fn cause(&mut self, causes: Causes) -> Value {
        if self.cause.as_ref().is_none_or(|(known, _)| *known != causes) {
            let mut text = self.rebuild.unwrap_or_default().to_string();
            for (source, operation) in causes.each().filter(|_| self.rebuild.is_none()) {
                let name = self.thing.sources.get(source).map_or("", |source| &source.name);
                text.extend([if text.is_empty() { "" } else { ", " }, name, " ", operation]);
            }
            self.cause = Some((causes, Type::TEXT.image(&text.as_str().into()).to_vec()));
        }
        self.cause.as_ref().map(|(_, image)| Type::TEXT.value(image)).into()
    }
}

impl Sink for StoreWriter<'_> {
    fn put(&mut self, Change { old, new, causes }: Change) -> Option<RowId> {
        let shape = &self.thing.shape;
        let (before, after) = (old.map(|(_, row)| row), new.map(|(values, _)| values));
        let unchanged = before.zip(after).filter(|(before, after)| shape.same_values(before, after, shape.visible));
        let history: [Value; 3] = match unchanged {
            Some((row, _)) => [Meta::Version, Meta::ChangedAt, Meta::Cause].map(|meta| row[shape.place(meta)]),
            None => {
                self.readers.tell(before, after);
                if let Some((into, readers)) = self.into.as_mut().filter(|_| self.rebuild.is_none()) {
                    into.replace(before, after);
                    readers.tell(before, after);
                }
                let [version, time] = self.stamp();
                [version, time, self.cause(causes)]
            }
        };
        self.written += 1;
        let Some((values, state)) = new else {
            old.into_iter().for_each(|(id, _)| self.writer.delete(id));
            return None;
        };
        self.row.clear();
        self.row.extend(values.iter().copied().chain(history).chain([
            state.map(Value::bytea).into(),
            shape.key_hash(values[0]),
            shape.group_hash(values),
        ]));
        Some(match old {
            Some((id, _)) => self.writer.update(id, &self.row),
            None => self.writer.insert_sparsely(&self.row, NEW_ROW_FILL),
        })
    }
}
