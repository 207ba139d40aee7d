//! Queries that are planned once and run many times, without SPI.

use super::error::{Error, amend, check_for_interrupts};
use super::eval::parameters;
use super::expr::Expr;
use super::inval::{Recording, Watch};
use super::memory::{Memory, aborting, within};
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
    /// Each with the lock that it needs.
    relations: Vec<(Oid, i32)>,
    watch: Watch,
    _memory: Memory,
}

impl Plan {
    /// `build` makes a query that the planner may scribble on.
    pub fn new(owner: &RunAs, build: impl FnOnce() -> Query) -> Rc<Self> {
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
            let relations = list::pointers::<pg_sys::RangeTblEntry>((*statement).rtable)
                .map(|entry| &*entry)
                .filter(|entry| entry.rtekind == pg_sys::RTEKind::RTE_RELATION)
                .filter(|entry| entry.inFromCl || entry.rellockmode != pg_sys::AccessShareLock as i32)
                .map(|entry| (entry.relid, entry.rellockmode))
                .collect();
            let watch = recording.watch(list::oids((*statement).relationOids));
            Rc::new(Self { statement, relations, watch, _memory: memory })
        }
    }

    pub fn cost(&self) -> f64 {
        // SAFETY: a plan has a tree.
        unsafe { (*(*self.statement).planTree).total_cost }
    }

    /// Runs under the active snapshot. The parameters and the inputs must outlast the rows.
    pub fn start(self: Rc<Self>, params: &[(Type, Value)], inputs: &[(usize, &RowStore)]) -> Rows {
        let memory = Memory::scratch();
        // SAFETY: the plan's relations are locked.
        let query = memory.run(|| unsafe {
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
        Rows { query, row: Vec::new(), _memory: memory, plan: self }
    }
}

/// A running plan.
pub struct Rows {
    query: *mut pg_sys::QueryDesc,
    row: Vec<Value>,
    _memory: Memory,
    plan: Rc<Plan>,
}

impl Rows {
    /// A row may go on past them.
    pub fn types(&self) -> Vec<Type> {
        // SAFETY: a plan has a tree, whose targets are entries.
        unsafe {
            let targets = list::pointers::<pg_sys::TargetEntry>((*(*self.plan.statement).planTree).targetlist);
            targets.filter(|&target| !(*target).resjunk).map(|target| Expr::of((*target).expr).ty()).collect()
        }
    }

    /// The values last until the next call.
    pub fn next(&mut self) -> Option<&[Value]> {
        check_for_interrupts();
        // SAFETY: the plan has been started, and is driven as the executor's own loop would.
        unsafe {
            let (node, state) = ((*self.query).planstate, (*self.query).estate);
            let next = (*node).ExecProcNode.expect("a plan node can run");
            let slot = within((*state).es_query_cxt, || call(|| next(node)));
            (!slot.is_null() && u32::from((*slot).tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0).then(|| {
                slot::read(slot, &mut self.row);
                &self.row[..]
            })
        }
    }

    /// `blame` sees the query's errors, but not those of `each`. What `each` allocates is freed after each row, and
    /// it says whether to go on.
    pub fn each_while(mut self, blame: &dyn Fn(Error) -> Error, each: &mut dyn FnMut(&[Value]) -> bool) {
        let mut memory = Memory::scratch();
        while amend(|| self.next().is_some(), blame) && memory.turn(|| each(&self.row)) {}
    }

    pub fn each(self, blame: &dyn Fn(Error) -> Error, mut each: impl FnMut(&[Value])) {
        self.each_while(blame, &mut |row| (each(row), true).1);
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        if !aborting() {
            // SAFETY: the plan has been started, and is ended once.
            unsafe {
                pg_sys::standard_ExecutorFinish(self.query);
                pg_sys::standard_ExecutorEnd(self.query);
                pg_sys::FreeQueryDesc(self.query);
            }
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
            // SAFETY: takes plain integers.
            plan.relations.iter().for_each(|&(relation, mode)| unsafe { pg_sys::LockRelationOid(relation, mode) });
            if plan.watch.is_intact() {
                return plan;
            }
        }
        let plan = Plan::new(owner, build);
        self.0.replace(Some(plan.clone()));
        plan
    }
}
