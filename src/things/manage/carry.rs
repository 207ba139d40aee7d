//! Carrying stored rows and history over into tables with other columns, so that a Thing which is replaced
//! goes on with its history, and knows which conditions were true.

use crate::catalog::Options;
use crate::pg::Oid;
use crate::pg::cursor::Cursor;
use crate::pg::lock::Mode;
use crate::pg::memory::Memory;
use crate::pg::relation::{Kind, Relation};
use crate::pg::rows::RowStore;
use crate::pg::snapshot::Pinned;
use crate::pg::value::{Column, Type, Value};
use crate::pg::writer::TableWriter;
use crate::things::compile::{History, META_COLUMNS, STAMP, Shape, Thing};

/// Where a Thing's columns and conditions were in the one that it replaces.
pub struct Moves {
    places: Vec<Option<usize>>,
    /// How many columns that had, and how many with its conditions.
    visible: usize,
    shown: usize,
}

impl Moves {
    pub fn none(shape: &Shape) -> Self {
        Self { places: (0..shape.shown).map(Some).collect(), visible: shape.visible, shown: shape.shown }
    }

    /// The key stays the key. Other columns are known by their names, and conditions by their labels.
    pub fn between((old_columns, old): (&[Column], &Options), (columns, new): (&[Column], &Options)) -> Self {
        let by_name = |column: &Column| old_columns.iter().position(|old| old.name == column.name);
        let by_label = new.edges.iter().map(|edge| Some(old.edges.iter().find(|old| old.act == edge.act)?.column));
        let places = [Some(0)].into_iter().chain(columns[1..].iter().map(by_name)).chain(by_label).collect();
        Self { places, visible: old_columns.len(), shown: old_columns.len() + old.conditions() }
    }

    pub fn moves_any(&self, count: usize) -> bool {
        self.places.iter().take(count).enumerate().any(|(at, &place)| place != Some(at))
    }

    pub fn stored_rows(&self, thing: &Thing, table: Oid) -> Option<Carried> {
        let shape = &thing.shape;
        Carried::read(table, &shape.columns(), |width| {
            let values = width.saturating_sub(META_COLUMNS);
            let hidden = (self.shown..).map(|place| Some(place).filter(|&place| place < values));
            let stamp = (values..values + STAMP.len()).map(Some);
            self.places.iter().copied().chain(hidden).take(shape.types.len()).chain(stamp).collect()
        })
    }

    pub fn history(&self, thing: &Thing, table: Oid) -> Option<Carried> {
        let places = History::old_places(&self.places[..thing.shape.visible], self.visible);
        Carried::read(table, &History::columns(&thing.shape), |_| places)
    }
}

pub struct Carried(RowStore);

impl Carried {
    /// `places` says where each column was in a table of so many. One that was not there, with its type, is NULL.
    fn read(table: Oid, columns: &[Column], places: impl FnOnce(usize) -> Vec<Option<usize>>) -> Option<Self> {
        let relation =
            Some(Relation::open(table, Mode::AccessExclusive)).filter(|table| table.kind() == Kind::Table)?;
        let (old, types): (Vec<Type>, Vec<Type>) =
            (relation.types().collect(), columns.iter().map(|column| column.ty).collect());
        let mut places = places(old.len());
        places.resize(types.len(), None);
        places
            .iter_mut()
            .zip(&types)
            .for_each(|(place, ty)| *place = place.filter(|&place| old.get(place) == Some(ty)));
        // Without its key a row is nobody's.
        places[columns.iter().position(|column| ["c1", "_key"].contains(&&*column.name))?]?;
        let (snapshot, mut rows, mut memory) = (Pinned::latest(), RowStore::new(&types), Memory::scratch());
        let mut cursor = Cursor::open(table, Oid::INVALID, Mode::AccessShare, snapshot.get());
        cursor.scan_all();
        while cursor.advance() {
            // A copy, since the table takes its toasted values with it.
            let value =
                |(place, ty): (&Option<usize>, &Type)| place.map_or(Value::NULL, |place| ty.copy(cursor.row()[place]));
            memory.turn(|| rows.push(&places.iter().zip(&types).map(value).collect::<Vec<_>>()));
        }
        Some(Self(rows))
    }

    /// `rehash` fills in the hashes that the table is indexed by.
    pub fn write(self, thing: &Thing, table: Oid, rehash: impl Fn(&mut [Value])) {
        let (mut writer, mut memory) = (TableWriter::open(table), Memory::scratch());
        let insert = |row: &[Value]| {
            let mut row = row.to_vec();
            memory.turn(|| {
                rehash(&mut row);
                writer.insert(&row);
            });
        };
        thing.owner.run(|| self.0.for_each(insert));
    }
}
