//! The analysis, utility and executor hooks. Statements that are none of asql's business pass
//! through outside any guard, so that they cost nothing and their errors are untouched.

use super::error::{Error, amend, guard};
use super::expr::Expr;
use super::lock::Mode;
use super::parse::Parsed;
use super::ports::{bare, call, copy_node};
use super::snapshot::{Pinned, Snapshot};
use super::text::from_server;
use super::{catalog, list, redirect};
use pgrx::pg_sys::{self, NodeTag, Oid, ProcessUtilityContext as Context};
use std::ffi::c_char;
use std::ptr::null_mut;

/// The tag that the client sees. An extension cannot add its own.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Tag {
    Create = pg_sys::CommandTag::CMDTAG_CREATE_FOREIGN_TABLE,
    Drop = pg_sys::CommandTag::CMDTAG_DROP_FOREIGN_TABLE,
    Refresh = pg_sys::CommandTag::CMDTAG_REFRESH_MATERIALIZED_VIEW,
}

/// A SELECT that answers an ASQL statement.
pub struct Translation {
    pub sql: String,
    /// Says where in the statement an error of that SELECT belongs.
    pub locate: Box<dyn Fn(Error) -> Error>,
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
}

/// DDL, `TRUNCATE` or `COPY table TO`.
pub struct Utility {
    statement: *mut pg_sys::PlannedStmt,
    pub is_top_level: bool,
}

impl Utility {
    fn node(&self) -> Expr {
        // SAFETY: a utility statement has its node.
        Expr(unsafe { (*self.statement).utilityStmt })
    }

    /// The tree may belong to a cached plan, so it is copied before it is changed.
    unsafe fn edit<'a, T>(&mut self, tag: NodeTag) -> Option<&'a mut T> {
        // SAFETY: the caller names the type that goes with the tag.
        unsafe {
            self.node().cast::<T>(tag)?;
            self.statement = copy_node(self.statement);
            self.node().cast(tag)
        }
    }

    /// For `TRUNCATE`, takes out the tables that `skip` picks. It is told whether the table is all
    /// that the statement would empty.
    pub fn skip_truncating(&mut self, mut skip: impl FnMut(Oid, bool) -> bool) {
        // SAFETY: the type goes with the tag, and the list holds names.
        unsafe {
            let Some(truncate) = self.edit::<pg_sys::TruncateStmt>(NodeTag::T_TruncateStmt) else { return };
            let names = list::pointers::<pg_sys::RangeVar>(truncate.relations);
            let alone = names.len() == 1 && truncate.behavior == pg_sys::DropBehavior::DROP_RESTRICT;
            truncate.relations =
                list::of(names.filter(|&name| {
                    !catalog::resolve_range_var(name, Mode::None).is_some_and(|table| skip(table, alone))
                }));
        }
    }

    /// Makes `CREATE TRIGGER` replace a trigger of the same name, if its function is in this schema.
    pub fn replace_trigger_from(&mut self, schema: &str) {
        // SAFETY: the type goes with the tag, and a function's name is a list of strings.
        unsafe {
            let Some(create) = self.edit::<pg_sys::CreateTrigStmt>(NodeTag::T_CreateTrigStmt) else { return };
            create.replace |=
                !create.isconstraint && from_server((*list::nth::<pg_sys::String>(create.funcname, 0)).sval) == schema;
        }
    }

    /// Whether it can change neither what a query gives nor who may run it.
    pub fn keeps_results(&self) -> bool {
        use pg_sys::AlterTableType::*;
        const HARMLESS: [Type; 15] = [
            AT_AddConstraint,
            AT_ValidateConstraint,
            AT_ColumnDefault,
            AT_SetStatistics,
            AT_SetRelOptions,
            AT_ClusterOn,
            AT_ReplicaIdentity,
            AT_EnableTrig,
            AT_EnableAlwaysTrig,
            AT_EnableReplicaTrig,
            AT_EnableTrigAll,
            AT_EnableTrigUser,
            AT_DisableTrig,
            AT_DisableTrigAll,
            AT_DisableTrigUser,
        ];
        // SAFETY: the type goes with the tag, and the list holds commands.
        unsafe {
            match self.node().cast::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt) {
                Some(alter) => {
                    alter.objtype != pg_sys::ObjectType::OBJECT_VIEW
                        && list::pointers::<pg_sys::AlterTableCmd>(alter.cmds)
                            .all(|command| HARMLESS.contains(&(*command).subtype))
                }
                None => [NodeTag::T_IndexStmt, NodeTag::T_TruncateStmt].contains(&(*self.node().0).type_),
            }
        }
    }

    /// Whether it makes a trigger, an index, a view or a grant.
    pub fn may_complete_a_restore(&self) -> bool {
        // SAFETY: a utility statement has its node.
        [NodeTag::T_CreateTrigStmt, NodeTag::T_IndexStmt, NodeTag::T_ViewStmt, NodeTag::T_GrantStmt]
            .contains(unsafe { &(*self.node().0).type_ })
    }

    /// The table of `COPY table TO`.
    pub fn copied_table(&self) -> Option<Oid> {
        // SAFETY: the type goes with the tag.
        unsafe {
            catalog::resolve_range_var(self.node().cast::<pg_sys::CopyStmt>(NodeTag::T_CopyStmt)?.relation, Mode::None)
        }
    }
}

unsafe fn concerns_us(node: Expr) -> bool {
    // SAFETY: the caller passes a utility statement, and each type goes with its tag.
    unsafe {
        match (*node.0).type_ {
            NodeTag::T_CopyStmt => node
                .cast::<pg_sys::CopyStmt>(NodeTag::T_CopyStmt)
                .is_some_and(|copy| !copy.is_from && !copy.relation.is_null()),
            NodeTag::T_TruncateStmt => true,
            // These ask about the statement that they wrap.
            NodeTag::T_ExplainStmt | NodeTag::T_PrepareStmt | NodeTag::T_ExecuteStmt => false,
            _ => pg_sys::GetCommandLogLevel(node.0) == pg_sys::LogStmtLevel::LOGSTMT_DDL,
        }
    }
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
            located((*state).p_sourcetext, (*query).stmt_location, || {
                let Translation { sql, locate } = H::report(&statement);
                let analyse = || {
                    let parsed = Parsed::one(&sql);
                    let inner = pg_sys::make_parsestate(state);
                    ((*inner).parentParseState, (*inner).p_sourcetext) = (null_mut(), parsed.text);
                    *pg_sys::transformTopLevelStmt(inner, parsed.statement)
                };
                let (id, stmt_location, stmt_len) = ((*query).queryId, (*query).stmt_location, (*query).stmt_len);
                *query = pg_sys::Query { queryId: id, stmt_location, stmt_len, ..amend(analyse, locate) };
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
                let tag = located(text, (*statement).stmt_location, || H::command(&from_server(command)));
                if let Some(completion) = completion.as_mut() {
                    completion.commandTag = tag as u32;
                }
                return true;
            }
            let ours = context != Context::PROCESS_UTILITY_SUBCOMMAND && concerns_us(node) && H::is_active();
            if ours {
                let mut utility = Utility { statement, is_top_level: context == Context::PROCESS_UTILITY_TOPLEVEL };
                H::utility(&mut utility, &|utility| call(|| run(utility.statement)));
            }
            ours
        });
        if !handled {
            run(statement);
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
        });
        NEXT_START.unwrap_or(bare::standard_ExecutorStart)(query, flags);
    }
}
