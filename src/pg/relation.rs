//! Open relations and what the relation cache knows of them.

use super::cursor::Comparison;
use super::expr::{Expr, Operator};
use super::lock::Mode;
use super::memory::aborting;
use super::ports::{self, attributes, copy_node};
use super::query::Query;
use super::routine::is_builtin;
use super::text::from_server;
use super::value::{Column, Type};
use super::{list, slot, versions};
use pgrx::pg_sys::{self, Oid};
use std::ptr::null_mut;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Table,
    Partitioned,
    View,
    MaterializedView,
    Foreign,
    Other,
}

impl Kind {
    pub(super) fn from_code(code: i8) -> Self {
        match code as u8 {
            pg_sys::RELKIND_RELATION => Self::Table,
            pg_sys::RELKIND_PARTITIONED_TABLE => Self::Partitioned,
            pg_sys::RELKIND_VIEW => Self::View,
            pg_sys::RELKIND_MATVIEW => Self::MaterializedView,
            pg_sys::RELKIND_FOREIGN_TABLE => Self::Foreign,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Persistence {
    Logged,
    Unlogged,
    Temporary,
}

pub struct Index {
    pub oid: Oid,
    /// Zero stands for an expression.
    pub columns: Vec<i16>,
    pub expressions: Vec<Expr>,
    /// Of each key column: its operator family and its collation.
    orders: Vec<(Oid, Oid)>,
    pub unique: bool,
    /// It has the latest version of every row.
    pub covers_latest: bool,
    /// It is valid for older snapshots too.
    pub complete: bool,
    pub btree: bool,
    hash: bool,
    /// Unique or exclusion.
    pub constrains: bool,
}

impl Index {
    /// How to search a B-tree's column by an equality that has the column on its left.
    pub fn comparison(&self, column: usize, test: &Operator) -> Option<Comparison> {
        let (family, collation) = self.orders[column];
        Comparison::of(test.oid, family).filter(|comparison| comparison.is_equal() && collation == test.collation)
    }

    /// Other methods call more of a type's functions, such as a range's `subtype_diff`, which any role can supply.
    pub fn only_compares_columns(&self) -> bool {
        (self.btree || self.hash)
            && self.covers_latest
            && !self.columns.contains(&0)
            && self.orders.iter().all(|&(family, _)| is_builtin(family))
    }

    fn of(index: Relation) -> Self {
        // SAFETY: an open index has its pg_index row, with a number for each key column.
        unsafe {
            let form = &*index.data().rd_index;
            let covers_latest = form.indisvalid
                && pg_sys::heap_attisnull(index.data().rd_indextuple, pg_sys::Anum_pg_index_indpred as i32, null_mut());
            Self {
                oid: index.oid(),
                columns: form.indkey.values.as_slice(form.indnkeyatts as usize).to_vec(),
                expressions: Expr::each_of(pg_sys::RelationGetIndexExpressions(index.0)),
                orders: (0..form.indnkeyatts as usize)
                    .map(|at| (*index.data().rd_opfamily.add(at), *index.data().rd_indcollation.add(at)))
                    .collect(),
                unique: form.indisunique && form.indimmediate,
                covers_latest,
                complete: covers_latest && !form.indcheckxmin,
                btree: index.class().relam == pg_sys::BTREE_AM_OID,
                hash: index.class().relam == pg_sys::HASH_AM_OID,
                constrains: form.indisunique || form.indisexclusion,
            }
        }
    }
}

/// Its lock stays until the transaction ends.
pub struct Relation(pub(super) pg_sys::Relation);

impl Relation {
    pub fn open(oid: Oid, mode: Mode) -> Self {
        // SAFETY: takes plain integers.
        Self(unsafe { pg_sys::relation_open(oid, mode as i32) })
    }

    pub fn try_open(oid: Oid, mode: Mode) -> Option<Self> {
        // SAFETY: takes plain integers.
        let relation = unsafe { pg_sys::try_relation_open(oid, mode as i32) };
        (!relation.is_null()).then(|| Self(relation))
    }

    pub(super) fn data(&self) -> &pg_sys::RelationData {
        // SAFETY: the relation is open.
        unsafe { &*self.0 }
    }

    fn class(&self) -> &pg_sys::FormData_pg_class {
        // SAFETY: an open relation has its catalog row.
        unsafe { &*self.data().rd_rel }
    }

    pub fn oid(&self) -> Oid {
        self.data().rd_id
    }

    pub fn name(&self) -> String {
        // SAFETY: a name is terminated.
        unsafe { from_server(self.class().relname.data.as_ptr()) }
    }

    pub fn kind(&self) -> Kind {
        Kind::from_code(self.class().relkind as _)
    }

    pub fn owner(&self) -> Oid {
        self.class().relowner
    }

    pub fn persistence(&self) -> Persistence {
        match self.class().relpersistence as u8 {
            pg_sys::RELPERSISTENCE_PERMANENT => Persistence::Logged,
            pg_sys::RELPERSISTENCE_UNLOGGED => Persistence::Unlogged,
            _ => Persistence::Temporary,
        }
    }

    pub fn is_partition(&self) -> bool {
        self.class().relispartition
    }

    /// Whether it is a parent or a child, other than by partitioning.
    pub fn uses_inheritance(&self) -> bool {
        // SAFETY: takes a plain integer.
        let has_parent = || unsafe { ports::has_superclass(self.oid()) };
        self.kind() != Kind::Partitioned
            && !self.is_partition()
            && (has_parent() || self.children(Mode::None).next().is_some())
    }

    pub fn is_being_detached(&self) -> bool {
        // SAFETY: a partition has a row in pg_inherits.
        self.is_partition() && unsafe { ports::PartitionHasPendingDetach(self.oid()) }
    }

    /// Itself and its partitions at every level, locked for reading.
    pub fn tree(&self) -> Vec<Oid> {
        let mut tree = vec![self.oid()];
        if self.kind() == Kind::Partitioned {
            tree.extend(self.children(Mode::AccessShare).flat_map(|child| Self::open(child, Mode::None).tree()));
        }
        tree
    }

    /// Those that are being detached too.
    fn children(&self, mode: Mode) -> impl Iterator<Item = Oid> + use<> {
        // SAFETY: returns a list of OIDs.
        unsafe {
            list::oids(ports::find_inheritance_children_extended(
                self.oid(),
                false,
                mode as i32,
                null_mut(),
                null_mut(),
            ))
        }
    }

    /// The columns that have not been dropped, with their numbers.
    pub fn columns(&self) -> Vec<(i16, Column)> {
        // SAFETY: an open relation has a descriptor.
        unsafe { slot::live_columns(self.data().rd_att) }
    }

    fn live_attributes(&self) -> impl Iterator<Item = &pg_sys::FormData_pg_attribute> {
        // SAFETY: an open relation has a descriptor.
        unsafe { attributes(self.data().rd_att) }.iter().filter(|attribute| !attribute.attisdropped)
    }

    pub fn first_column(&self) -> Option<(i16, Type)> {
        self.live_attributes().next().map(|first| (first.attnum, Type::of(first)))
    }

    /// Of the columns that have not been dropped.
    pub fn column_numbers(&self) -> Vec<i16> {
        self.live_attributes().map(|attribute| attribute.attnum).collect()
    }

    /// Of the columns that have not been dropped.
    pub fn types(&self) -> impl Iterator<Item = Type> + '_ {
        self.live_attributes().map(Type::of)
    }

    /// Check, not-null, generated or identity columns, or rules.
    pub fn has_constraints_or_rules(&self) -> bool {
        // SAFETY: an open relation has a descriptor.
        let constraints = unsafe { (*self.data().rd_att).constr.as_ref() };
        constraints.is_some_and(|c| c.num_check > 0 || c.has_not_null || c.has_generated_stored)
            || !self.data().rd_rules.is_null()
    }

    pub fn indexes(&self) -> Vec<Index> {
        // SAFETY: returns a list of OIDs.
        unsafe { list::oids(pg_sys::RelationGetIndexList(self.0)) }
            .map(|oid| Index::of(Relation::open(oid, Mode::AccessShare)))
            .collect()
    }

    /// Whether a table has never held a row since it was made or truncated.
    pub fn has_no_pages(&self) -> bool {
        self.kind() == Kind::Table && !self.has_page(0)
    }

    /// For a locked table. A remembered size is never too high, since truncating invalidates it under its own lock.
    #[inline]
    pub(super) fn has_page(&self, page: u32) -> bool {
        const MAIN: pg_sys::ForkNumber::Type = pg_sys::ForkNumber::MAIN_FORKNUM;
        // SAFETY: a table has storage, whose handle is null or live.
        unsafe {
            let known = self.data().rd_smgr.as_ref().map(|storage| storage.smgr_cached_nblocks[MAIN as usize]);
            known.is_some_and(|pages| pages != pg_sys::InvalidBlockNumber && page < pages)
                || page < pg_sys::RelationGetNumberOfBlocksInFork(self.0, MAIN)
        }
    }

    pub(super) fn is_heap(&self) -> bool {
        self.class().relam == pg_sys::HEAP_TABLE_AM_OID
    }

    /// Whether this transaction has truncated or rewritten it.
    pub fn has_new_storage(&self) -> bool {
        versions::new_storage_since(self.data()) != 0
    }

    /// The planner's guess.
    pub fn estimated_rows(&self) -> f64 {
        let (mut pages, mut rows, mut visible) = (0, 0.0, 0.0);
        // SAFETY: only writes the three results.
        unsafe { pg_sys::estimate_rel_size(self.0, null_mut(), &mut pages, &mut rows, &mut visible) };
        rows
    }

    /// A copy of a view's query.
    pub fn view_query(&self) -> Query {
        assert_eq!(self.kind(), Kind::View);
        // SAFETY: a view has a query.
        versions::spell_out_groups(Query(unsafe { copy_node(pg_sys::get_view_query(self.0)) }))
    }

    /// Whether a running statement has changed rows whose AFTER triggers have not fired yet.
    pub fn has_unfired_triggers(oid: Oid) -> bool {
        // Deferred triggers wait between statements too. Only a running statement keeps the relation
        // open, or runs a trigger after a foreign key has cascaded to it.
        let running = || {
            super::xact::is_in_trigger()
                || Self::try_open(oid, Mode::None).is_some_and(|relation| relation.data().rd_refcnt > 1)
        };
        // SAFETY: takes a plain integer.
        super::lock::is_held(oid, Mode::RowExclusive) && running() && unsafe { pg_sys::AfterTriggerPendingOnRel(oid) }
    }
}

impl Drop for Relation {
    fn drop(&mut self) {
        if !aborting() {
            // SAFETY: opened when this was made.
            unsafe { pg_sys::relation_close(self.0, Mode::None as i32) }
        }
    }
}
