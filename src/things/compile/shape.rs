//! How a Thing's rows are stored, and found.
//!
//! The table holds the query's columns, the conditions of `WHEN`, any groups that it does not select, and then
//! `Meta`. Its one B-tree starts with the key, or with the key's hash if a key could be too long for it, and goes
//! on with a hash of the other groups.

use crate::catalog::{Hint, Parts};
use crate::pg::Oid;
use crate::pg::cursor::{Comparison, Condition, Cursor};
use crate::pg::equality::{Equality, combine_hashes};
use crate::pg::lock::Mode;
use crate::pg::relation::{Kind, Persistence, Relation};
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Column, Type, Value};
use smallvec::SmallVec;

/// Counted from the end of the values.
#[derive(Clone, Copy)]
pub enum Meta {
    Version,
    ChangedAt,
    Cause,
    /// For the delta strategy: the row count, the count of the keys' image, and each measure's state.
    State,
    KeyHash,
    GroupHash,
}

/// The first of `Meta`, which tell of the row's last change.
pub const STAMP: [(&str, Type); 3] =
    [("_version", Type::INT8), ("_changed_at", Type::TIMESTAMPTZ), ("_cause", Type::TEXT)];
pub const META_COLUMNS: usize = STAMP.len() + UPKEEP.len();
const UPKEEP: [(&str, Type); 3] = [("_state", Type::BYTEA), ("_key_hash", Type::INT8), ("_group_hash", Type::INT8)];

pub struct Shape {
    /// Of the values.
    pub types: Vec<Type>,
    /// How many of them the query selects.
    pub visible: usize,
    /// Those, and the conditions.
    pub shown: usize,
    /// What tells rows apart: each group's place among the values. The key comes first.
    pub groups: Vec<(usize, Equality)>,
    /// Whether rows can be alike in all their groups, as under DISTINCT or a set-returning function.
    pub repeats: bool,
    lead: Comparison,
    hashes: Comparison,
}

#[derive(Clone, Copy)]
pub struct Store {
    pub table: Oid,
    pub index: Oid,
    pub version: Oid,
}

impl Store {
    pub fn cursor(&self, snapshot: Snapshot) -> Cursor {
        Cursor::open(self.table, self.index, snapshot.lock_mode(), snapshot)
    }
}

impl Shape {
    pub fn new(types: Vec<Type>, [visible, shown]: [usize; 2], groups: Vec<usize>, repeats: bool) -> Self {
        let groups: Vec<_> = groups.into_iter().map(|at| (at, Equality::of(types[at]))).collect();
        let hashes = Comparison::equal(&Equality::of(Type::INT8));
        let lead = if groups[0].1.fits_btree() { Comparison::equal(&groups[0].1) } else { hashes };
        Self { types, visible, shown, groups, repeats, lead, hashes }
    }

    pub fn key(&self) -> &Equality {
        &self.groups[0].1
    }

    pub fn has_one_row_per_key(&self) -> bool {
        self.groups.len() == 1 && !self.repeats
    }

    pub fn place(&self, meta: Meta) -> usize {
        self.types.len() + meta as usize
    }

    pub fn columns(&self) -> Vec<Column> {
        let values = (1..).zip(&self.types).map(|(number, &ty)| Column::new(format!("c{number}"), ty));
        values.chain(STAMP.into_iter().chain(UPKEEP).map(|(name, ty)| Column::new(name, ty))).collect()
    }

    pub fn indexed_places(&self) -> Vec<usize> {
        let lead = if self.key().fits_btree() { 0 } else { self.place(Meta::KeyHash) };
        [lead].into_iter().chain((self.groups.len() > 1).then(|| self.place(Meta::GroupHash))).collect()
    }

    /// The hidden objects, if they are what this shape needs.
    pub fn find_store(&self, parts: &Parts) -> Option<Store> {
        let table = Relation::try_open(parts.find(Parts::ROWS)?, Mode::AccessShare)?;
        let expected = self.columns();
        let fits = table.kind() == Kind::Table
            && table.persistence() == Persistence::Logged
            && table.types().eq(expected.iter().map(|column| column.ty));
        let numbers = table.columns();
        let indexed = |columns: &[i16]| {
            columns.iter().copied().eq(self.indexed_places().into_iter().map(|place| numbers[place].0))
        };
        let index = table
            .indexes()
            .into_iter()
            .find(|index| fits && index.btree && index.complete && indexed(&index.columns))?;
        Some(Store { table: table.oid(), index: index.oid, version: parts.find(Parts::VERSION)? })
    }

    pub fn key_hash(&self, key: Value) -> Value {
        if self.key().fits_btree() { Value::NULL } else { self.key().hash(key).into() }
    }

    pub fn group_hash(&self, values: &[Value]) -> Value {
        if self.groups.len() == 1 {
            Value::NULL
        } else {
            combine_hashes(self.groups[1..].iter().map(|(at, equality)| equality.hash(values[*at]))).into()
        }
    }

    /// Of a stored row.
    pub fn stamp(&self, row: &[Value]) -> [Value; 3] {
        [Meta::Version, Meta::ChangedAt, Meta::Cause].map(|meta| row[self.place(meta)])
    }

    pub fn full_hash(&self, values: &[Value]) -> i64 {
        combine_hashes(self.groups.iter().map(|(at, equality)| equality.hash(values[*at])))
    }

    /// Fills in the hashes of a stored row.
    pub fn rehash(&self, row: &mut [Value]) {
        row[self.place(Meta::KeyHash)] = self.key_hash(row[0]);
        row[self.place(Meta::GroupHash)] = self.group_hash(row);
    }

    /// Over the groups that are selected, so that rows which look alike in an `INTO` table share it.
    pub fn visible_hash(&self, values: &[Value]) -> i64 {
        combine_hashes(self.visible_groups().map(|(at, equality)| equality.hash(values[*at])))
    }

    pub fn visible_groups(&self) -> impl Iterator<Item = &(usize, Equality)> {
        self.groups.iter().filter(|(at, _)| *at < self.visible)
    }

    pub fn lead_condition(&self, key: Value) -> Condition {
        Condition {
            column: 0,
            comparison: self.lead,
            value: if self.key().fits_btree() { key } else { self.key_hash(key) },
        }
    }

    /// Rows of other keys may follow too.
    pub fn seek_key(&self, cursor: &mut Cursor, key: Value) {
        cursor.seek(&[self.lead_condition(key)], false);
    }

    pub fn hint(&self, table: Oid, values: &[Value]) -> Hint {
        Hint::of(table, self.full_hash(values))
    }

    /// Moves to a row of the same group that `accept` takes.
    pub fn find_group(&self, cursor: &mut Cursor, values: &[Value], accept: impl Fn(&Cursor) -> bool) -> bool {
        let conditions = || {
            let by_hash = |value| Condition { column: 1, comparison: self.hashes, value };
            let rest = self.group_hash(values).present().map(by_hash);
            SmallVec::<[Condition; 2]>::from_iter([self.lead_condition(values[0])].into_iter().chain(rest))
        };
        let is_it = |cursor: &Cursor| self.same_group(cursor.row(), values) && accept(cursor);
        self.hint(cursor.table(), values).find(cursor, conditions, is_it)
    }

    pub fn same_group(&self, a: &[Value], b: &[Value]) -> bool {
        self.groups.iter().all(|(at, equality)| equality.equal(a[*at], b[*at]))
    }

    /// Whether the first `count` values have the same images.
    pub fn same_values(&self, a: &[Value], b: &[Value], count: usize) -> bool {
        self.types[..count].iter().enumerate().all(|(at, ty)| ty.same_image(a[at], b[at]))
    }
}
