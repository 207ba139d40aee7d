//! A user's SQL in which names such as `KEY` and `JOB.payload` are typed parameters.

use super::error::{Code, Error, guard};
use super::expr::Expr;
use super::parse::Parsed;
use super::text::{from_server, to_server};
use super::value::{Type, Value};
use super::{eval, list, versions};
use pgrx::pg_sys::{self, NodeTag};
use std::ffi::c_void;
use std::ptr::{null, null_mut};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Named {
    /// One word, or a qualifier and a name.
    pub words: Vec<String>,
    pub ty: Type,
}

/// One statement. Its plan is kept, and made again when PostgreSQL sees the need.
pub struct Script {
    plan: pg_sys::SPIPlanPtr,
    /// The plan refers to this for as long as it lives.
    #[expect(clippy::box_collection, reason = "its address must not change")]
    names: Box<Vec<Named>>,
}

unsafe extern "C-unwind" fn set_up(state: *mut pg_sys::ParseState, names: *mut c_void) {
    // SAFETY: the parser passes its live state.
    let state = unsafe { &mut *state };
    state.p_post_columnref_hook = Some(resolve);
    state.p_ref_hook_state = names;
}

unsafe extern "C-unwind" fn resolve(
    state: *mut pg_sys::ParseState,
    reference: *mut pg_sys::ColumnRef,
    column: *mut pg_sys::Node,
) -> *mut pg_sys::Node {
    // SAFETY: `set_up` stored the names; a reference's fields are strings or a star, and it lies in the text.
    guard(|| unsafe {
        let (names, location) = (&*(*state).p_ref_hook_state.cast::<Vec<Named>>(), (*reference).location);
        let word = |field: Expr| field.cast::<pg_sys::String>(NodeTag::T_String).map(|word| from_server(word.sval));
        let words: Option<Vec<String>> = Expr::each_of((*reference).fields).into_iter().map(word).collect();
        let is_bare = |named: &Named| named.words.len() == 1;
        let is_quoted = location >= 0 && *(*state).p_sourcetext.add(location as usize) as u8 == b'"';
        let Some(at) =
            names.iter().position(|named| Some(&named.words) == words.as_ref() && !(is_bare(named) && is_quoted))
        else {
            return null_mut();
        };
        if is_bare(&names[at]) && !column.is_null() {
            let before = pg_sys::pg_mbstrlen_with_len((*state).p_sourcetext, location);
            let error = Error::new(Code::ERRCODE_AMBIGUOUS_COLUMN, "KEY could mean the edge's key or a column");
            error
                .with_hint("Write CELLS.key or THING.key for the key, and table.key for the column.")
                .at("", 0)
                .shifted(before as usize)
                .raise();
        }
        Expr::parameter(at as i32 + 1, names[at].ty).0
    })
}

impl Script {
    pub fn prepare(sql: &str, names: Vec<Named>) -> Self {
        let mut names = Box::new(names);
        // SAFETY: the names outlive the plan.
        unsafe {
            pg_sys::SPI_connect();
            let plan = pg_sys::SPI_prepare_params(to_server(sql), Some(set_up), (&raw mut *names).cast(), 0);
            pg_sys::SPI_keepplan(plan);
            pg_sys::SPI_finish();
            Self { plan, names }
        }
    }

    /// Raises the error that running it would, where the current role lacks a privilege on a table.
    pub fn check_privileges(&self) {
        // SAFETY: the plan is of one statement, whose queries are read while it is pinned by SPI.
        unsafe {
            for source in list::pointers::<pg_sys::CachedPlanSource>(pg_sys::SPI_plan_get_plan_sources(self.plan)) {
                for query in list::pointers::<pg_sys::Query>((*source).query_list)
                    .filter(|&query| (*query).commandType != pg_sys::CmdType::CMD_UTILITY)
                {
                    super::query::Query(query).levels().into_iter().for_each(versions::check_privileges);
                }
            }
        }
    }

    /// `texts` has the text of each name's value. Any rows are thrown away.
    pub fn run(&self, texts: &[Option<String>]) {
        let value = |(named, text): (&Named, &Option<String>)| {
            (named.ty, text.as_ref().map_or(Value::NULL, |text| Type::input(named.ty.oid, text)))
        };
        let values: Vec<_> = self.names.iter().zip(texts).map(value).collect();
        // SAFETY: the parameters have the types that the plan was made for.
        let status = unsafe {
            let options = pg_sys::SPIExecuteOptions {
                params: eval::parameters(&values),
                dest: pg_sys::None_Receiver,
                ..Default::default()
            };
            pg_sys::SPI_connect();
            let status = pg_sys::SPI_execute_plan_extended(self.plan, &options);
            pg_sys::SPI_finish();
            status
        };
        if status < 0 {
            Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "this statement cannot run in an action").raise();
        }
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        // SAFETY: the plan was kept, and is not running.
        unsafe { pg_sys::SPI_freeplan(self.plan) };
    }
}

impl Parsed {
    fn node(&self) -> Expr {
        // SAFETY: a parsed statement has its node.
        Expr(unsafe { (*self.statement).stmt })
    }

    /// Transaction control, or a `COPY` that needs a client.
    pub fn needs_a_client(&self) -> bool {
        // SAFETY: each type goes with its tag.
        unsafe {
            (*self.node().0).type_ == NodeTag::T_TransactionStmt
                || self.node().cast::<pg_sys::CopyStmt>(NodeTag::T_CopyStmt).is_some_and(|copy| copy.filename.is_null())
        }
    }

    /// `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
    pub fn changes_rows(&self) -> bool {
        use NodeTag::{T_DeleteStmt, T_InsertStmt, T_MergeStmt, T_UpdateStmt};
        // SAFETY: a node has its tag.
        matches!(unsafe { (*self.node().0).type_ }, T_InsertStmt | T_UpdateStmt | T_DeleteStmt | T_MergeStmt)
    }

    pub fn is_call(&self) -> bool {
        // SAFETY: a node has its tag.
        unsafe { (*self.node().0).type_ == NodeTag::T_CallStmt }
    }

    /// Whether PostgreSQL refuses it, or may, inside a transaction block.
    pub fn needs_own_transactions(&self) -> bool {
        let node = self.node();
        // SAFETY: each type goes with its tag.
        unsafe {
            [NodeTag::T_VacuumStmt, NodeTag::T_ReindexStmt, NodeTag::T_ClusterStmt].contains(&(*node.0).type_)
                || node.cast::<pg_sys::IndexStmt>(NodeTag::T_IndexStmt).is_some_and(|index| index.concurrent)
                || node.cast::<pg_sys::DropStmt>(NodeTag::T_DropStmt).is_some_and(|drop| drop.concurrent)
                || node.cast::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt).is_some_and(|alter| {
                    list::pointers::<pg_sys::AlterTableCmd>(alter.cmds)
                        .any(|command| (*command).subtype == pg_sys::AlterTableType::AT_DetachPartition)
                })
        }
    }

    /// Runs a utility statement as if a client had sent it alone. It may commit, so it and all that is
    /// needed afterwards must lie in memory that outlasts the transaction.
    pub fn run_at_top_level(&self) {
        // SAFETY: the steps of the server's own loop for a simple query.
        unsafe {
            pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
            let queries = pg_sys::pg_analyze_and_rewrite_fixedparams(self.statement, self.text, null(), 0, null_mut());
            let plans = pg_sys::pg_plan_queries(queries, self.text, 0, null_mut());
            pg_sys::PopActiveSnapshot();
            let portal = pg_sys::CreatePortal(c"".as_ptr(), true, true);
            (*portal).visible = false;
            pg_sys::PortalDefineQuery(
                portal,
                null(),
                self.text,
                pg_sys::CreateCommandTag(self.node().0),
                plans,
                null_mut(),
            );
            pg_sys::PortalStart(portal, null_mut(), 0, null_mut());
            versions::run_portal(portal);
            pg_sys::PortalDrop(portal, false);
        }
    }
}
