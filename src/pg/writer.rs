//! Writing a table and its indexes directly: no triggers, constraints or privileges apply.

use super::cursor::RowId;
use super::lock::Mode;
use super::memory::{Memory, aborting, within};
use super::ports::{bare, make_node};
use super::relation::Relation;
use super::slot::{self, Slot};
use super::snapshot::Snapshot;
use super::value::Value;
use super::versions::{self, Entries};
use super::watched::Watched;
use pgrx::pg_sys::{self, Oid};
use std::ptr::null_mut;
use std::rc::Rc;

/// A partial index's condition. Compiling it anew for each statement would cost more than writing a row.
struct Predicate(*mut pg_sys::ExprState, #[expect(dead_code, reason = "it holds the state")] Memory);

static PREDICATES: Watched<Rc<Predicate>> = Watched::new();

/// `lent` must outlast the target's open indexes.
unsafe fn lend_predicates(target: &pg_sys::ResultRelInfo, lent: &mut Vec<Rc<Predicate>>) {
    for at in 0..target.ri_NumIndices as usize {
        // SAFETY: the caller has opened that many indexes. The relation cache has simplified their conditions.
        unsafe {
            let (index, info) =
                ((**target.ri_IndexRelationDescs.add(at)).rd_id, &mut **target.ri_IndexRelationInfo.add(at));
            let compile = || {
                let memory = Memory::lasting(c"asql index condition");
                let state = memory.run(|| {
                    pg_sys::ExecInitQual(
                        pg_sys::RelationGetIndexPredicate(*target.ri_IndexRelationDescs.add(at)),
                        null_mut(),
                    )
                });
                Some(Rc::new(Predicate(state, memory)))
            };
            if let Some(predicate) =
                (!info.ii_Predicate.is_null()).then(|| PREDICATES.get(index, &[], compile)).flatten()
            {
                info.ii_PredicateState = predicate.0;
                lent.push(predicate);
            }
        }
    }
}

pub struct Written {
    pub id: RowId,
    /// Otherwise the index entries of its old version lead to it.
    pub has_entries: bool,
}

/// Rows hold the columns that have not been dropped. The caller's locks must keep others from
/// changing the same rows.
pub struct TableWriter {
    /// Set up on first use, since most updates touch no index.
    indexes: Option<(*mut pg_sys::EState, *mut pg_sys::ResultRelInfo)>,
    predicates: Option<Vec<Rc<Predicate>>>,
    slot: Slot,
    table: Relation,
}

impl TableWriter {
    pub fn open(table: Oid) -> Self {
        let table = Relation::open(table, Mode::RowExclusive);
        // SAFETY: the table is open, and outlives the slot.
        Self { indexes: None, predicates: None, slot: unsafe { Slot::for_values(table.data().rd_att) }, table }
    }

    /// For a table of asql's own, whose partial indexes only compare columns. Other conditions can point into the
    /// memory of the statement that first ran them.
    pub fn with_simple_indexes(mut self) -> Self {
        self.predicates = Some(Vec::new());
        self
    }

    pub fn insert(&mut self, row: &[Value]) -> RowId {
        self.put(None, row).id
    }

    /// Inserts, or updates `old`, as if the table had this fill factor, unless it has no storage parameters. A lower
    /// one than its own leaves room for updates, without the pruning at every visit that a page gets once it is fuller
    /// than its table's factor. A row that leaves its page must not take another page's room either.
    pub fn put_sparsely(&mut self, old: Option<RowId>, row: &[Value], fill_factor: i32) -> Written {
        struct Swapped(pg_sys::Relation, i32);
        impl Swapped {
            fn swap(&mut self) {
                // SAFETY: a table's parameters, if it has any, are these; only this backend sees them.
                if let Some(options) = unsafe { (*self.0).rd_options.cast::<pg_sys::StdRdOptions>().as_mut() } {
                    std::mem::swap(&mut options.fillfactor, &mut self.1);
                }
            }
        }
        impl Drop for Swapped {
            fn drop(&mut self) {
                self.swap();
            }
        }
        let mut swapped = Swapped(self.table.0, fill_factor);
        swapped.swap();
        self.put(old, row)
    }

    pub fn put(&mut self, old: Option<RowId>, row: &[Value]) -> Written {
        // SAFETY: the slot has the table's own descriptor.
        let entries = unsafe {
            slot::fill(self.slot.0, row);
            match old {
                Some(old) => versions::update_row(self.table.0, &mut old.pointer(), self.slot.0, Snapshot::active().0),
                None => {
                    pg_sys::simple_table_tuple_insert(self.table.0, self.slot.0);
                    Some(Entries::AllNew)
                }
            }
        };
        Written {
            id: self.finish_row(entries),
            has_entries: matches!(entries, Some(Entries::AllNew | Entries::AllUpdated)),
        }
    }

    pub fn delete(&mut self, old: RowId) {
        // SAFETY: the table is open.
        unsafe { pg_sys::simple_table_tuple_delete(self.table.0, &mut old.pointer(), Snapshot::active().0) }
    }

    fn finish_row(&mut self, entries: Option<Entries>) -> RowId {
        // SAFETY: the slot holds the row just written; the executor state lives beside the slot.
        unsafe {
            if let Some(entries) = entries {
                let (state, target) = *self.indexes.get_or_insert_with(|| {
                    within((*self.slot.0).tts_mcxt, || {
                        let target = make_node::<pg_sys::ResultRelInfo>(pg_sys::NodeTag::T_ResultRelInfo);
                        pg_sys::InitResultRelInfo(target, self.table.0, 0, null_mut(), 0);
                        pg_sys::ExecOpenIndices(target, false);
                        self.predicates.iter_mut().for_each(|lent| lend_predicates(&*target, lent));
                        (pg_sys::CreateExecutorState(), target)
                    })
                });
                versions::insert_index_entries(target, self.slot.0, state, entries);
                if let Some(context) = (*state).es_per_tuple_exprcontext.as_ref() {
                    bare::MemoryContextReset(context.ecxt_per_tuple_memory);
                }
            }
            RowId::from_pointer((*self.slot.0).tts_tid)
        }
    }
}

impl Drop for TableWriter {
    fn drop(&mut self) {
        if let Some((state, target)) = self.indexes.filter(|_| !aborting()) {
            // SAFETY: both are ours.
            unsafe {
                pg_sys::ExecCloseIndices(target);
                pg_sys::FreeExecutorState(state);
            }
        }
    }
}
