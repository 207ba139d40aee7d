//! Queries that are planned once and run many times, without SPI.

use super::error::{Error, amend, check_for_interrupts};
use super::eval::parameters;
use super::inval::{Recording, Watch};
use super::lock::{self, Mode};
use super::memory::{Memory, within};
use super::ports::call;
use super::query::Query;
use super::role::RunAs;
use super::rows::RowStore;
use super::snapshot::Snapshot;
use super::value::{Type, Value};
use super::{list, select, slot, versions};
use pgrx::pg_sys::{self, Oid};
use std::cell::RefCell;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::rc::Rc;

const SOURCE_TEXT: &CStr = c"asql";

pub struct Plan {
    statement: *mut pg_sys::PlannedStmt,
    relations: Vec<Oid>,
    watch: Watch,
    _memory: Memory,
}

impl Plan {
    /// `build` makes a query that the planner may scribble on.
    pub fn new(owner: &RunAs, build: impl FnOnce() -> Query) -> Self {
        let (recording, memory, scratch) = (Recording::start(), Memory::lasting(c"asql plan"), Memory::scratch());
        let plan = || {
            let query = build();
            // SAFETY: the query is analysed and rewritten; this locks its relations, as the planner expects.
            unsafe {
                pg_sys::AcquireRewriteLocks(query.0, true, false);
                pg_sys::standard_planner(query.0, SOURCE_TEXT.as_ptr(), 0, null_mut())
            }
        };
        let planned = scratch.run(|| owner.run(plan));
        // SAFETY: a plan is a node, and its range table says which relations it opens.
        unsafe {
            let statement = memory.run(|| super::ports::copy_node(planned));
            // Compiling again at each run would cost more than it saves.
            (*statement).jitFlags = 0;
            versions::forget_waived_privileges(&mut *statement);
            let tables = list::pointers::<pg_sys::RangeTblEntry>((*statement).rtable)
                .filter(|&entry| (*entry).rtekind == pg_sys::RTEKind::RTE_RELATION && (*entry).inFromCl);
            let relations = tables.map(|entry| (*entry).relid).collect();
            Self {
                statement,
                relations,
                watch: recording.watch(list::oids((*statement).relationOids)),
                _memory: memory,
            }
        }
    }

    pub fn cost(&self) -> f64 {
        // SAFETY: a plan has a tree.
        unsafe { (*(*self.statement).planTree).total_cost }
    }

    /// Runs under the active snapshot. `blame` sees the query's errors, but not those of `each`. What
    /// `each` allocates is freed after each row, and it says whether to go on.
    pub fn run(
        &self,
        params: &[(Type, Value)],
        inputs: &[(usize, &RowStore)],
        blame: &dyn Fn(Error) -> Error,
        each: &mut dyn FnMut(&[Value]) -> bool,
    ) {
        let (mut row, mut memory) = (Vec::new(), Memory::scratch());
        let setup = Memory::scratch();
        // SAFETY: the plan's relations are locked and it is driven as the executor's own loop would.
        unsafe {
            let query = setup.run(|| {
                let environment = pg_sys::create_queryEnv();
                for &(input, rows) in inputs {
                    (*select::register(environment, input, rows.desc)).reldata = rows.store.cast();
                }
                let (snapshot, nowhere) = (Snapshot::active().0, pg_sys::None_Receiver);
                let query = pg_sys::CreateQueryDesc(
                    self.statement,
                    SOURCE_TEXT.as_ptr(),
                    snapshot,
                    null_mut(),
                    nowhere,
                    parameters(params),
                    environment,
                    0,
                );
                pg_sys::standard_ExecutorStart(query, 0);
                query
            });
            let (node, state) = ((*query).planstate, (*query).estate);
            loop {
                check_for_interrupts();
                let next = (*node).ExecProcNode.expect("a plan node can run");
                let slot = amend(|| within((*state).es_query_cxt, || call(|| next(node))), blame);
                if slot.is_null() || u32::from((*slot).tts_flags) & pg_sys::TTS_FLAG_EMPTY != 0 {
                    break;
                }
                slot::read(slot, &mut row);
                if !memory.turn(|| each(&row)) {
                    break;
                }
            }
            pg_sys::standard_ExecutorFinish(query);
            pg_sys::standard_ExecutorEnd(query);
            pg_sys::FreeQueryDesc(query);
        }
    }
}

/// A plan that is made on first use, and again when its relations change.
#[derive(Default)]
pub struct CachedPlan(RefCell<Option<Rc<Plan>>>);

impl CachedPlan {
    /// The plan's relations are locked.
    pub fn get(&self, owner: &RunAs, build: impl FnOnce() -> Query) -> Rc<Plan> {
        let cached = self.0.borrow().clone().filter(|plan| plan.watch.is_intact());
        if let Some(plan) = cached {
            plan.relations.iter().for_each(|&relation| lock::lock(relation, Mode::AccessShare));
            if plan.watch.is_intact() {
                return plan;
            }
        }
        let plan = Rc::new(Plan::new(owner, build));
        self.0.replace(Some(plan.clone()));
        plan
    }
}
