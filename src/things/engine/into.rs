//! An `INTO` table, which mirrors the visible columns of the stored rows.

use super::diff::RowSet;
use super::write::NEW_ROW_FILL;
use crate::catalog::Hint;
use crate::pg::cursor::{Comparison, Condition, Cursor, RowId};
use crate::pg::equality::Equality;
use crate::pg::error::{Code, Error};
use crate::pg::expr::Kind;
use crate::pg::lock::Mode;
use crate::pg::memory::Memory;
use crate::pg::relation::{Index, Relation};
use crate::pg::routine::Routine;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::pg::watched::Watched;
use crate::pg::writer::TableWriter;
use crate::pg::{Oid, xact};
use crate::things::compile::{Shape, Store, Thing};

/// The indexes on `asql.group_hash(...)`, each with the numbers of its arguments. Users may rename them.
pub fn hash_indexes(table: &Relation) -> Vec<(Oid, Vec<i16>)> {
    let hashed = |index: Index| {
        let Kind::Call { function, args } =
            index.expressions.first().filter(|_| index.btree && index.covers_latest && index.columns == [0])?.kind()
        else {
            return None;
        };
        let columns = args.into_iter().map(|arg| Some(arg.as_column()?.column)).collect::<Option<_>>()?;
        Routine::of(function).is_own("group_hash").then_some((index.oid, columns))
    };
    table.indexes().into_iter().filter_map(hashed).collect()
}

/// The index through which a row is found.
pub fn find_index(table: Oid, shape: &Shape) -> Option<Oid> {
    let table = Relation::open(table, Mode::AccessShare);
    let numbers = table.column_numbers();
    let wanted: Option<Vec<i16>> = shape.visible_groups().map(|&(place, _)| numbers.get(place).copied()).collect();
    hash_indexes(&table).into_iter().find(|(_, columns)| Some(columns) == wanted.as_ref()).map(|(index, _)| index)
}

#[derive(Clone, Copy)]
struct Indexes {
    by_hash: Oid,
    /// Keeping one of the user's indexes might call a function that is not built in.
    run_code: bool,
}

static INDEXES: Watched<Indexes> = Watched::new();

fn indexes(table: Oid, thing: &Thing) -> Indexes {
    let relation = Relation::open(table, Mode::RowExclusive);
    let find = || {
        let by_hash = find_index(table, &thing.shape).filter(|_| fits_into(&relation, thing))?;
        let is_plain = |index: &Index| index.oid == by_hash || index.only_compares_columns();
        Some(Indexes { by_hash, run_code: !relation.indexes().iter().all(is_plain) })
    };
    // Loading an index's expressions already runs their functions.
    INDEXES.get(table, &[thing.view], || thing.owner.run(find)).unwrap_or_else(|| {
        let message = format!("table \"{}\" no longer fits its thing", relation.name());
        Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint("Run REFRESH THING.").raise()
    })
}

pub(super) fn runs_code(table: Oid, thing: &Thing) -> bool {
    indexes(table, thing).run_code
}

/// Whether the relation has the Thing's columns.
pub fn fits_into(relation: &Relation, thing: &Thing) -> bool {
    relation.types().eq(thing.columns.iter().map(|column| column.ty))
}

pub struct IntoTable<'a> {
    shape: &'a Shape,
    cursor: Cursor,
    writer: TableWriter,
    by_hash: Comparison,
}

impl<'a> IntoTable<'a> {
    pub fn open(table: Oid, thing: &'a Thing) -> Self {
        let cursor =
            Cursor::open(table, indexes(table, thing).by_hash, Mode::RowExclusive, Snapshot::own_and_committed());
        Self {
            shape: &thing.shape,
            cursor,
            writer: TableWriter::open(table),
            by_hash: Comparison::equal(&Equality::of(Type::INT8)),
        }
    }

    /// A row that shows exactly these values.
    fn find(&mut self, values: &[Value], skip: &RowSet) -> Option<RowId> {
        let (shape, hash) = (self.shape, self.shape.visible_hash(values));
        let condition = Condition { column: 0, comparison: self.by_hash, value: hash.into() };
        let is_it = |at: &Cursor| !skip.contains(at.row_id()) && shape.same_values(at.row(), values, shape.visible);
        Hint::of(self.cursor.table(), hash).find(&mut self.cursor, || [condition], is_it).then(|| self.cursor.row_id())
    }

    fn put(&mut self, old: Option<RowId>, values: &[Value]) -> RowId {
        let written = self.writer.put_sparsely(old, values, NEW_ROW_FILL);
        Hint::note_write(written, || Hint::of(self.cursor.table(), self.shape.visible_hash(values)))
    }

    pub fn replace(&mut self, old: Option<&[Value]>, new: Option<&[Value]>) {
        match (old.and_then(|old| self.find(old, &RowSet::default())), new) {
            (old, Some(new)) => _ = self.put(old, new),
            (Some(old), None) => self.writer.delete(old),
            (None, None) => {}
        }
        // The next change may pick this very row for its twin, and a command cannot change its own rows.
        if self.shape.repeats || self.shape.visible_groups().count() < self.shape.groups.len() {
            xact::next_command();
        }
    }

    /// Makes it equal to the stored rows, whatever it held, and reports each row that comes or goes.
    pub fn rebuild(&mut self, store: &Store, mut changed: impl FnMut(Option<&[Value]>, Option<&[Value]>)) {
        let (mut stored, mut seen, mut memory) =
            (store.cursor(Snapshot::own_and_committed()), RowSet::default(), Memory::scratch());
        let may_exist = !self.cursor.table_has_no_pages();
        stored.scan_all();
        while stored.advance() {
            memory.turn(|| {
                let row = stored.row();
                let id = may_exist.then(|| self.find(row, &seen)).flatten().unwrap_or_else(|| {
                    changed(None, Some(row));
                    self.put(None, row)
                });
                seen.insert(id);
            });
        }
        self.cursor.scan_all();
        while self.cursor.advance() {
            if !seen.contains(self.cursor.row_id()) {
                memory.turn(|| changed(Some(self.cursor.row()), None));
                self.writer.delete(self.cursor.row_id());
            }
        }
    }
}
