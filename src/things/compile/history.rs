//! How a Thing's history is stored.
//!
//! A record holds a row before and after a commit, and since when the row had stood. So the rows at some
//! time are those, stored or recorded, that had come by then and not yet gone, and starting a history
//! copies nothing. Marks say at which times the stored rows were being kept.

use super::shape::{STAMP, Shape};
use crate::catalog::Parts;
use crate::pg::Oid;
use crate::pg::builtin::Timestamp;
use crate::pg::cursor::{Comparison, Condition, Cursor};
use crate::pg::equality::Equality;
use crate::pg::lock::Mode;
use crate::pg::relation::{Kind, Relation};
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Column, Type, Value};

/// Then come the row before, its stamp, and the row after.
const FIXED: [(&str, Type); 5] = [
    ("_is_mark", Type::BOOL),
    ("_at", Type::TIMESTAMPTZ),
    ("_change", Type::TEXT),
    ("_cause", Type::TEXT),
    ("_key_hash", Type::INT8),
];
const KEY: usize = FIXED.len();
const BEFORE: usize = KEY + 1;

/// What became of a row.
pub fn change_name<T>(before: Option<T>, after: Option<T>) -> &'static str {
    match (before, after) {
        (None, _) => "new",
        (_, None) => "gone",
        _ => "changed",
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// Nothing is known of earlier times.
    Begin,
    Stop,
    Start,
}

impl Mark {
    fn word(self) -> &'static str {
        match self {
            Self::Begin => "begin",
            Self::Stop => "stop",
            Self::Start => "start",
        }
    }

    /// For a table of `width` columns.
    pub fn record(self, at: Timestamp, width: usize) -> Vec<Value> {
        let mut record = vec![true.into(), at.into(), self.word().into()];
        record.resize(width, Value::NULL);
        record
    }
}

#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a [Value]);

impl<'a> Record<'a> {
    /// `before` goes on with its stamp after all the values.
    pub fn make(
        shape: &Shape,
        before: Option<&[Value]>,
        after: Option<&[Value]>,
        at: Value,
        cause: Value,
    ) -> Vec<Value> {
        let key = after.or(before).map_or(Value::NULL, |row| row[0]);
        let part = |row: Option<&[Value]>, place: usize| row.map_or(Value::NULL, |row| row[place]);
        let stamp = shape.types.len()..shape.types.len() + STAMP.len();
        [false.into(), at, change_name(before, after).into(), cause, shape.key_hash(key), key]
            .into_iter()
            .chain((0..shape.visible).chain(stamp).map(|place| part(before, place)))
            .chain((0..shape.visible).map(|place| part(after, place)))
            .collect()
    }

    pub fn is_mark(self) -> bool {
        self.0[0].is_true()
    }

    pub fn at(self) -> Timestamp {
        self.0[1].int()
    }

    fn is(self, word: &str) -> bool {
        self.0[2].present().is_some_and(|change| Type::TEXT.image(&change) == word.as_bytes())
    }

    pub fn cause(self) -> Value {
        self.0[3]
    }

    pub fn key(self) -> Value {
        self.0[KEY]
    }

    pub fn rehash(record: &mut [Value], shape: &Shape) {
        record[KEY - 1] = shape.key_hash(record[KEY]);
    }

    /// The columns, and then their stamp.
    pub fn before(self, shape: &Shape) -> Option<&'a [Value]> {
        (!self.is("new")).then(|| &self.0[BEFORE..][..shape.visible + STAMP.len()])
    }

    pub fn after(self, shape: &Shape) -> Option<&'a [Value]> {
        (!self.is("gone")).then(|| &self.0[BEFORE + shape.visible + STAMP.len()..])
    }
}

#[derive(Clone, Copy)]
pub struct History {
    pub table: Oid,
    by_time: Oid,
    by_key: Oid,
}

impl History {
    pub fn columns(shape: &Shape) -> Vec<Column> {
        let side = |prefix| {
            (1..)
                .zip(&shape.types[..shape.visible])
                .map(move |(number, &ty)| Column::new(format!("{prefix}{number}"), ty))
        };
        (FIXED.into_iter().chain([("_key", shape.types[0])]).map(|(name, ty)| Column::new(name, ty)))
            .chain(side("before"))
            .chain(STAMP.map(|(name, ty)| Column::new(format!("_before{name}"), ty)))
            .chain(side("after"))
            .collect()
    }

    /// The places of the columns of each index.
    pub fn indexed_places(shape: &Shape) -> [Vec<usize>; 2] {
        [vec![0, 1], vec![if shape.key().fits_btree() { KEY } else { KEY - 1 }, 1]]
    }

    /// Where each column was, if each of the query's was at one of `places`, among `visible`.
    pub fn old_places(places: &[Option<usize>], visible: usize) -> Vec<Option<usize>> {
        let side = |start| places.iter().map(move |place| Some(start + (*place)?));
        let stamp = BEFORE + visible..BEFORE + visible + STAMP.len();
        (0..BEFORE).map(Some).chain(side(BEFORE)).chain(stamp.clone().map(Some)).chain(side(stamp.end)).collect()
    }

    /// Whatever the Thing's columns are.
    pub fn find(parts: &Parts) -> Option<Self> {
        let table = Relation::try_open(parts.find(Parts::HISTORY)?, Mode::AccessShare)?;
        let fits = table.kind() == Kind::Table && table.types().take(KEY).eq(FIXED.map(|(_, ty)| ty));
        let indexes = table.indexes();
        let index = |wanted: &[&[i16]]| {
            indexes.iter().find(|index| fits && index.btree && index.complete && wanted.contains(&&index.columns[..]))
        };
        let (by_time, by_key) = (index(&[&[1, 2]])?, index(&[&[KEY as i16, 2], &[KEY as i16 + 1, 2]])?);
        Some(Self { table: table.oid(), by_time: by_time.oid, by_key: by_key.oid })
    }

    pub fn fits(&self, shape: &Shape) -> bool {
        let table = Relation::open(self.table, Mode::AccessShare);
        let is_by_key = |index: &crate::pg::relation::Index| {
            index.oid == self.by_key && index.columns[0] as usize == Self::indexed_places(shape)[1][0] + 1
        };
        table.types().eq(Self::columns(shape).into_iter().map(|column| column.ty))
            && table.column_numbers().into_iter().zip(1..).all(|(number, place)| number == place)
            && table.indexes().iter().any(is_by_key)
    }

    /// On the marks, or on the changes, in the order of time.
    pub fn by_time(&self, snapshot: Snapshot, marks: bool, latest_first: bool) -> Cursor {
        let mut cursor = Cursor::open(self.table, self.by_time, Mode::AccessShare, snapshot);
        let comparison = Comparison::equal(&Equality::of(Type::BOOL));
        cursor.seek(&[Condition { column: 0, comparison, value: marks.into() }], latest_first);
        cursor
    }

    /// The changes later than `since`, latest first.
    pub fn each_since(
        &self,
        shape: &Shape,
        snapshot: Snapshot,
        key: Option<Value>,
        since: Timestamp,
        mut each: impl FnMut(Record),
    ) {
        let by_key = |key| {
            let mut cursor = Cursor::open(self.table, self.by_key, Mode::AccessShare, snapshot);
            cursor.seek(&[shape.lead_condition(key)], true);
            cursor
        };
        let mut cursor = key.map_or_else(|| self.by_time(snapshot, false, true), by_key);
        while cursor.advance() && Record(cursor.row()).at() > since {
            let record = Record(cursor.row());
            if !record.is_mark() && key.is_none_or(|key| shape.key().equal(record.key(), key)) {
                each(record);
            }
        }
    }

    /// From the latest `Begin` on, oldest first.
    pub fn marks(&self, snapshot: Snapshot) -> Vec<(Timestamp, Mark)> {
        let (mut cursor, mut marks) = (self.by_time(snapshot, true, false), Vec::new());
        while cursor.advance() {
            let record = Record(cursor.row());
            match [Mark::Stop, Mark::Start].into_iter().find(|mark| record.is(mark.word())) {
                None => marks = vec![(record.at(), Mark::Begin)],
                Some(mark) => marks.extend(marks.first().map(|_| (record.at(), mark))),
            }
        }
        marks
    }
}
