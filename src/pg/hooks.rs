//! The analysis, utility and executor hooks. Statements that are none of asql's business pass
//! through outside any guard, so that they cost nothing and their errors are untouched.

use super::error::{Error, OrRaise, amend, guard, rehearse};
use super::expr::Expr;
use super::lock::Mode;
use super::parse::Parsed;
use super::ports::{bare, call, make_node};
use super::snapshot::{Pinned, Snapshot};
use super::text::from_server;
use super::trigger::{self, Firing};
use super::utility::{Utility, concerns_us};
use super::{catalog, extension, list, redirect, spi, xact};
use pgrx::pg_sys::{self, NodeTag, Oid, ProcessUtilityContext as Context};
use std::ffi::c_char;
use std::ptr::null_mut;

/// The tag that the client sees. An extension cannot add its own.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Tag {
    Create = pg_sys::CommandTag::CMDTAG_CREATE_FOREIGN_TABLE,
    Drop = pg_sys::CommandTag::CMDTAG_DROP_FOREIGN_TABLE,
    /// For what is a row of asql's, and no relation.
    Call = pg_sys::CommandTag::CMDTAG_CALL,
    Refresh = pg_sys::CommandTag::CMDTAG_REFRESH_MATERIALIZED_VIEW,
}

/// A SELECT or a CALL that answers an ASQL statement.
pub struct Translation {
    pub sql: String,
    /// Says where in the statement an error of that SELECT belongs.
    pub locate: Box<dyn Fn(Error) -> Error>,
    /// Statements that it runs out of sight. Analysing them gives their parameters types.
    pub inner: Vec<Translation>,
}

impl Translation {
    /// The query shares the parameters of `state`.
    unsafe fn analyse(&self, state: *mut pg_sys::ParseState) -> pg_sys::Query {
        // SAFETY: the caller passes a live state.
        let analyse = || unsafe {
            let parsed = Parsed::one(&self.sql);
            let own = pg_sys::make_parsestate(state);
            ((*own).parentParseState, (*own).p_sourcetext) = (null_mut(), parsed.text);
            *pg_sys::transformTopLevelStmt(own, parsed.statement)
        };
        // SAFETY: as above. The rehearsal lets go of the locks.
        self.inner.iter().for_each(|inner| _ = rehearse(|_| unsafe { inner.analyse(state) }));
        amend(analyse, &self.locate)
    }
}

pub trait Hooks {
    /// Errors of this and of `command` have positions within `statement`.
    fn report(statement: &str) -> Translation;
    fn command(statement: &str) -> Tag;
    /// Whether `utility` and `before_reading` have anything to do in this database.
    fn is_active() -> bool;
    /// Must call `run` once.
    fn utility(statement: &mut Utility, run: &dyn Fn(&Utility));
    /// True when the statement needs a new snapshot to see what this did.
    fn before_reading(relations: &mut dyn Iterator<Item = Oid>, snapshot: Snapshot) -> bool;
    /// Whether parallel workers would miss something that only this backend knows.
    fn forbids_workers() -> bool;
    /// The trigger function that `capture` can be called in place of.
    fn capture_function() -> Option<Oid>;
    fn capture(firing: &Firing);
    /// No transaction callback tells of it.
    fn committed_prepared();
    /// A restore adds rows to this table, as it has the right to.
    fn restores_rows(table: Oid);
}

/// Runs `work` for the ASQL statement at byte `location` of `text`.
unsafe fn located<T>(text: *const c_char, location: i32, work: impl FnOnce() -> T) -> T {
    // SAFETY: the caller's location lies within the text.
    amend(work, |error| error.shifted(unsafe { pg_sys::pg_mbstrlen_with_len(text, location.max(0)) } as usize))
}

static mut NEXT_ANALYSIS: pg_sys::post_parse_analyze_hook_type = None;
static mut NEXT_UTILITY: pg_sys::ProcessUtility_hook_type = None;
static mut NEXT_START: pg_sys::ExecutorStart_hook_type = None;

pub fn install<H: Hooks>() {
    use std::ptr::replace;
    // SAFETY: runs once, in the postmaster.
    unsafe {
        NEXT_ANALYSIS = replace(&raw mut pg_sys::post_parse_analyze_hook, Some(analysis::<H>));
        NEXT_UTILITY = replace(&raw mut pg_sys::ProcessUtility_hook, Some(utility::<H>));
        NEXT_START = replace(&raw mut pg_sys::ExecutorStart_hook, Some(start::<H>));
    }
}

unsafe extern "C-unwind" fn analysis<H: Hooks>(
    state: *mut pg_sys::ParseState,
    query: *mut pg_sys::Query,
    jumble: *mut pg_sys::JumbleState,
) {
    // SAFETY: the hook gets a live state and query. The new query shares the state's parameters.
    unsafe {
        guard(|| {
            let Some(statement) = redirect::carried_by_query(&*query) else { return };
            extension::check_version().or_raise();
            located((*state).p_sourcetext, (*query).stmt_location, || {
                let analysed = H::report(&statement).analyse(state);
                let (id, stmt_location, stmt_len) = ((*query).queryId, (*query).stmt_location, (*query).stmt_len);
                *query = pg_sys::Query { queryId: id, stmt_location, stmt_len, ..analysed };
            });
        });
        if let Some(next) = NEXT_ANALYSIS {
            next(state, query, jumble);
        }
    }
}

unsafe extern "C-unwind" fn utility<H: Hooks>(
    statement: *mut pg_sys::PlannedStmt,
    text: *const c_char,
    read_only_tree: bool,
    context: Context::Type,
    params: pg_sys::ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
    destination: *mut pg_sys::DestReceiver,
    completion: *mut pg_sys::QueryCompletion,
) {
    // SAFETY: the hook gets a live statement, and hands its arguments on.
    unsafe {
        let next = NEXT_UTILITY.unwrap_or(bare::standard_ProcessUtility);
        let run =
            |statement| next(statement, text, read_only_tree, context, params, environment, destination, completion);
        let node = Expr((*statement).utilityStmt);
        let handled = guard(|| {
            if let Some(command) = redirect::carried_by_utility(node) {
                extension::check_version().or_raise();
                xact::note_statement(context == Context::PROCESS_UTILITY_TOPLEVEL);
                let tag = located(text, (*statement).stmt_location, || H::command(&from_server(command)));
                if let Some(completion) = completion.as_mut() {
                    completion.commandTag = tag as u32;
                }
                return true;
            }
            if context == Context::PROCESS_UTILITY_SUBCOMMAND || spi::is_own(text) || !concerns_us(node) {
                return false;
            }
            let creates_extension = (*node.0).type_ == NodeTag::T_CreateExtensionStmt;
            if extension::is_update(node) {
                extension::around_update(|| call(|| run(statement)));
            } else if extension::check_version().is_err() {
                extension::around_unfollowed_ddl(|| call(|| run(statement)));
            } else if H::is_active() || creates_extension {
                let mut utility = Utility { statement, is_top_level: context == Context::PROCESS_UTILITY_TOPLEVEL };
                H::utility(&mut utility, &|utility| call(|| run(utility.statement)));
                if creates_extension {
                    extension::refuse_other_version();
                }
            } else {
                return false;
            }
            true
        });
        if !handled {
            run(statement);
            if node
                .cast::<pg_sys::TransactionStmt>(NodeTag::T_TransactionStmt)
                .is_some_and(|control| control.kind == pg_sys::TransactionStmtKind::TRANS_STMT_COMMIT_PREPARED)
            {
                guard(H::committed_prepared);
            }
            if let Some(copy) = node.cast::<pg_sys::CopyStmt>(NodeTag::T_CopyStmt).filter(|copy| copy.is_from) {
                guard(|| {
                    if xact::is_restoring() {
                        catalog::resolve_range_var(copy.relation, Mode::None).into_iter().for_each(H::restores_rows);
                    }
                });
            }
        }
    }
}

unsafe extern "C-unwind" fn start<H: Hooks>(query: *mut pg_sys::QueryDesc, flags: i32) {
    // SAFETY: the hook gets a live query, which owns a registration of its snapshot.
    unsafe {
        guard(|| {
            let runs = flags as u32 & pg_sys::EXEC_FLAG_EXPLAIN_ONLY == 0
                && pg_sys::ParallelWorkerNumber < 0
                && !(*query).snapshot.is_null();
            let mut relations = list::oids((*(*query).plannedstmt).relationOids).peekable();
            if runs
                && relations.peek().is_some()
                && H::is_active()
                && H::before_reading(&mut relations, Snapshot((*query).snapshot))
            {
                let old =
                    std::mem::replace(&mut (*query).snapshot, pg_sys::RegisterSnapshot(Pinned::statement().get().0));
                pg_sys::UnregisterSnapshot(old);
            }
            if runs && (*(*query).plannedstmt).parallelModeNeeded && H::forbids_workers() {
                // The plan may be cached. Outside parallel mode its leader does all the work.
                let serial = make_node(NodeTag::T_PlannedStmt);
                *serial = pg_sys::PlannedStmt { parallelModeNeeded: false, ..*(*query).plannedstmt };
                (*query).plannedstmt = serial;
            }
        });
        NEXT_START.unwrap_or(bare::standard_ExecutorStart)(query, flags);
        let executor = &*(*query).estate;
        if !executor.es_opened_result_relations.is_null() {
            guard(|| {
                // asql's own statements are restricted operations.
                if (*query).operation == pg_sys::CmdType::CMD_INSERT
                    && xact::is_restoring()
                    && flags as u32 & pg_sys::EXEC_FLAG_EXPLAIN_ONLY == 0
                    && !pg_sys::InSecurityRestrictedOperation()
                {
                    list::pointers::<pg_sys::ResultRelInfo>(executor.es_opened_result_relations)
                        .for_each(|target| H::restores_rows((*(*target).ri_RelationDesc).rd_id));
                }
                H::capture_function()
                    .into_iter()
                    .for_each(|function| trigger::call_at_once(executor, function, H::capture))
            });
        }
    }
}
