//! All that differs between PostgreSQL 15, 16, 17 and 18, each behind one signature.
//!
//! A function that is `unsafe` here keeps the contract of the C function that it stands for.

use super::expr::Expr;
use super::lock::Mode;
use super::query::Query;
use pgrx::pg_sys::{self, List, Node, NodeTag, Oid, PlannerInfo, RangeTblEntry};
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

pub const MAJOR: u32 = pg_sys::PG_MAJORVERSION_NUM;

pub fn owns_relation(role: Oid, relation: Oid) -> bool {
    // SAFETY: takes plain integers.
    unsafe {
        cfg_select! {
            feature = "pg15" => pg_sys::pg_class_ownercheck(relation, role),
            _ => pg_sys::object_ownercheck(pg_sys::RelationRelationId, relation, role),
        }
    }
}

pub fn owns_database(role: Oid, database: Oid) -> bool {
    // SAFETY: takes plain integers.
    unsafe {
        cfg_select! {
            feature = "pg15" => pg_sys::pg_database_ownercheck(database, role),
            _ => pg_sys::object_ownercheck(pg_sys::DatabaseRelationId, database, role),
        }
    }
}

pub fn check_function_privilege(role: Oid, function: Oid, privilege: pg_sys::AclMode) -> pg_sys::AclResult::Type {
    // SAFETY: takes plain integers.
    unsafe {
        cfg_select! {
            feature = "pg15" => pg_sys::pg_proc_aclcheck(function, role, privilege),
            _ => pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, role, privilege),
        }
    }
}

pub fn check_schema_privilege(role: Oid, schema: Oid, privilege: pg_sys::AclMode) -> pg_sys::AclResult::Type {
    // SAFETY: takes plain integers.
    unsafe {
        cfg_select! {
            feature = "pg15" => pg_sys::pg_namespace_aclcheck(schema, role, privilege),
            _ => pg_sys::object_aclcheck(pg_sys::NamespaceRelationId, schema, role, privilege),
        }
    }
}

/// Since 16 a membership can withhold it, as that of a role's creator does.
pub fn may_set_role(user: Oid, role: Oid) -> bool {
    // SAFETY: takes plain integers.
    unsafe {
        cfg_select! {
            feature = "pg15" => pg_sys::is_member_of_role(user, role),
            _ => pg_sys::member_can_set_role(user, role),
        }
    }
}

/// Has `requiredPerms`, `checkAsUser` and `selectedCols`.
pub type Privileges = cfg_select! {
    feature = "pg15" => RangeTblEntry,
    _ => pg_sys::RTEPermissionInfo,
};

/// What a query asks of a relation in its range table. Since 16 that includes a view that has become a subquery;
/// before, such a view is a placeholder within that subquery.
pub unsafe fn privileges<'a>(query: Query, entry: *mut RangeTblEntry) -> Option<&'a mut Privileges> {
    // SAFETY: the caller passes an entry of this query.
    unsafe {
        cfg_select! {
            feature = "pg15" => { _ = query; ((*entry).rtekind == pg_sys::RTEKind::RTE_RELATION).then(|| &mut *entry) }
            _ => ((*entry).perminfoindex != 0).then(|| &mut *pg_sys::getRTEPermissionInfo((*query.0).rteperminfos, entry)),
        }
    }
}

pub unsafe fn waive_privileges(query: Query, entry: &mut RangeTblEntry) {
    // SAFETY: the caller passes an entry of this query.
    if let Some(privileges) = unsafe { privileges(query, entry) } {
        (privileges.requiredPerms, privileges.checkAsUser) = (0, Oid::INVALID);
    }
    // The planner checks a view's, and expects some to be asked for.
    #[cfg(not(feature = "pg15"))]
    if entry.rtekind == pg_sys::RTEKind::RTE_SUBQUERY {
        entry.perminfoindex = 0;
    }
}

/// Raises the error that the executor would, for this level of a query.
pub fn check_privileges(query: Query) {
    // SAFETY: the handle points to a query.
    unsafe {
        cfg_select! {
            feature = "pg15" => _ = pg_sys::ExecCheckRTPerms((*query.0).rtable, true),
            _ => _ = pg_sys::ExecCheckPermissions((*query.0).rtable, (*query.0).rteperminfos, true),
        }
    }
}

/// Since 16 the planner needs a table's privileges even if they are waived, and the executor asserts that none is.
pub fn forget_waived_privileges(plan: &mut pg_sys::PlannedStmt) {
    #[cfg(not(feature = "pg15"))]
    // SAFETY: the lists hold these types.
    unsafe {
        if super::list::pointers::<Privileges>(plan.permInfos).all(|privileges| (*privileges).requiredPerms == 0) {
            plan.permInfos = null_mut();
            super::list::pointers::<RangeTblEntry>(plan.rtable).for_each(|entry| (*entry).perminfoindex = 0);
        }
    }
    _ = plan;
}

/// Has `hear` called whenever the executor has checked privileges, with a query that has only that range table.
/// Must be called once, at preload. `hear` needs its own guard.
pub fn on_privilege_check(hear: fn(Query)) {
    static mut NEXT: pg_sys::ExecutorCheckPerms_hook_type = None;
    static mut HEAR: fn(Query) = drop;
    macro_rules! hook {
        ($($list:ident),*) => {
            unsafe extern "C-unwind" fn hook($($list: *mut List,)* raise: bool) -> bool {
                // SAFETY: both statics are set before any backend starts; the arguments are handed on.
                unsafe {
                    HEAR(Query(&mut pg_sys::Query { $($list,)* ..Default::default() }));
                    { NEXT }.is_none_or(|next| next($($list,)* raise))
                }
            }
        };
    }
    cfg_select! {
        feature = "pg15" => { hook!(rtable); }
        _ => { hook!(rtable, rteperminfos); }
    }
    // SAFETY: the postmaster has one thread.
    unsafe { (HEAR, NEXT) = (hear, std::ptr::replace(&raw mut pg_sys::ExecutorCheckPerms_hook, Some(hook))) }
}

pub unsafe fn take_range_table(query: Query, state: &pg_sys::ParseState) {
    // SAFETY: the handle points to a query.
    let query = unsafe { &mut *query.0 };
    query.rtable = state.p_rtable;
    #[cfg(not(feature = "pg15"))]
    (query.rteperminfos = state.p_rteperminfos);
}

/// Since 18 a query's outputs refer to its groups through a range table entry. This puts the expressions back at
/// every level, except under grouping sets, whose plan needs the entry and whose outputs no one looks into.
pub fn spell_out_groups(query: Query) -> Query {
    #[cfg(feature = "pg18")]
    query.node().walk(|node| {
        // SAFETY: the type goes with the tag. The parser adds the entry last, so no other is renumbered.
        unsafe {
            let level = node.cast::<pg_sys::Query>(NodeTag::T_Query);
            if let Some(level) = level.filter(|level| level.hasGroupRTE && level.groupingSets.is_null()) {
                let last = super::list::pointers::<RangeTblEntry>(level.rtable).last();
                assert!(last.is_some_and(|last| (*last).rtekind == pg_sys::RTEKind::RTE_GROUP));
                level.targetList = pg_sys::flatten_group_exprs(null_mut(), level, level.targetList.cast()).cast();
                level.havingQual = pg_sys::flatten_group_exprs(null_mut(), level, level.havingQual);
                (level.rtable, level.hasGroupRTE) = (pg_sys::list_delete_last(level.rtable), false);
            }
        }
        true
    });
    query
}

/// The expression of a virtual generated column, over relation 1.
pub unsafe fn virtual_column(table: pg_sys::Relation, column: &pg_sys::FormData_pg_attribute) -> Option<Expr> {
    cfg_select! {
        feature = "pg18" => {
            let is_virtual = column.attgenerated as u8 == pg_sys::ATTRIBUTE_GENERATED_VIRTUAL && !column.attisdropped;
            // SAFETY: the caller passes an open table, and one of its columns.
            is_virtual.then(|| Expr(unsafe { pg_sys::build_generation_expression(table, column.attnum.into()) }))
        }
        _ => { _ = (table, column); None }
    }
}

/// Turns a table's entry into one for a subquery, which gets the table as its only entry.
pub unsafe fn move_into_subquery(query: Query, entry: &mut RangeTblEntry, subquery: Query) {
    // SAFETY: the caller passes an entry of `query`, and a new subquery.
    unsafe {
        let table = super::ports::copy_node(entry);
        (*subquery.0).rtable = super::list::of([table]);
        #[cfg(not(feature = "pg15"))]
        {
            (*subquery.0).rteperminfos = super::list::of(privileges(query, entry).map(std::ptr::from_mut));
            (*table).perminfoindex = 1;
        }
        _ = query;
        let rtekind = pg_sys::RTEKind::RTE_SUBQUERY;
        *entry = RangeTblEntry { type_: entry.type_, rtekind, subquery: subquery.0, ..Default::default() };
    }
}

/// SQL/JSON's constructors and queries, which call input and output functions that no node names.
pub fn formats_json(tag: NodeTag) -> bool {
    cfg_select! {
        feature = "pg15" => { _ = tag; false }
        feature = "pg16" => tag == NodeTag::T_JsonConstructorExpr,
        _ => matches!(tag, NodeTag::T_JsonConstructorExpr | NodeTag::T_JsonExpr),
    }
}

/// `ALTER COLUMN ... SET EXPRESSION`.
pub const SET_EXPRESSION: &[pg_sys::AlterTableType::Type] = cfg_select! {
    any(feature = "pg15", feature = "pg16") => &[],
    _ => &[pg_sys::AlterTableType::AT_SetExpression],
};

pub type Mutator = unsafe extern "C-unwind" fn(*mut Node, *mut c_void) -> *mut Node;

/// A copy of an expression or a query, with `mutator` applied to what lies below it.
pub unsafe fn mutate_below(node: *mut Node, mutator: Mutator, context: *mut c_void) -> *mut Node {
    cfg_select! {
        feature = "pg15" => { use pg_sys::{expression_tree_mutator as of_expression, query_tree_mutator as of_query}; }
        _ => { use pg_sys::{expression_tree_mutator_impl as of_expression, query_tree_mutator_impl as of_query}; }
    }
    // SAFETY: the caller passes a node. 15 declares mutators without their arguments.
    unsafe {
        #[cfg(feature = "pg15")]
        let mutator = std::mem::transmute::<Mutator, unsafe extern "C-unwind" fn() -> *mut Node>(mutator);
        match (*node).type_ {
            NodeTag::T_Query => of_query(node.cast(), Some(mutator), context, 0).cast(),
            _ => of_expression(node, Some(mutator), context),
        }
    }
}

pub unsafe fn estimate_array_length(root: *mut PlannerInfo, array: Expr) -> f64 {
    // SAFETY: the caller passes an array of the query that is being planned.
    unsafe {
        cfg_select! {
            any(feature = "pg15", feature = "pg16") => { _ = root; pg_sys::estimate_array_length(array.0).into() }
            _ => pg_sys::estimate_array_length(root, array.0),
        }
    }
}

/// Null if nothing in the query wants this order.
pub unsafe fn pathkeys(root: *mut PlannerInfo, key: Expr, operator: Oid, relids: pg_sys::Relids) -> *mut List {
    // SAFETY: the caller passes a column of these relations.
    unsafe {
        cfg_select! {
            feature = "pg15" => pg_sys::build_expression_pathkey(root, key.0.cast(), null_mut(), operator, relids, false),
            _ => pg_sys::build_expression_pathkey(root, key.0.cast(), operator, relids, false),
        }
    }
}

pub unsafe fn foreign_path(
    root: *mut PlannerInfo,
    rel: *mut pg_sys::RelOptInfo,
    rows: f64,
    [startup, total]: [f64; 2],
    order: *mut List,
    outer: pg_sys::Relids,
    private: *mut List,
) -> *mut pg_sys::ForeignPath {
    use pg_sys::create_foreignscan_path as create;
    // SAFETY: the caller passes the planner's own structures.
    unsafe {
        cfg_select! {
            feature = "pg18" => create(root, rel, null_mut(), rows, 0, startup, total, order, outer, null_mut(), null_mut(), private),
            feature = "pg17" => create(root, rel, null_mut(), rows, startup, total, order, outer, null_mut(), null_mut(), private),
            _ => create(root, rel, null_mut(), rows, startup, total, order, outer, null_mut(), private),
        }
    }
}

/// Runs a portal to its end as a top-level statement, and throws its rows away.
pub unsafe fn run_portal(portal: pg_sys::Portal) {
    // SAFETY: the caller passes a started portal.
    unsafe {
        let (nowhere, completion) = (pg_sys::None_Receiver, &mut Default::default());
        cfg_select! {
            feature = "pg18" => _ = pg_sys::PortalRun(portal, i64::MAX, true, nowhere, nowhere, completion),
            _ => _ = pg_sys::PortalRun(portal, i64::MAX, true, true, nowhere, nowhere, completion),
        }
    }
}

#[inline]
pub unsafe fn first_attribute(desc: pg_sys::TupleDesc) -> *const pg_sys::FormData_pg_attribute {
    // SAFETY: the caller passes a live descriptor. Since 18 a compact form of each attribute comes first.
    unsafe {
        cfg_select! {
            feature = "pg18" => (*desc).compact_attrs.as_ptr().add((*desc).natts as usize).cast(),
            _ => (*desc).attrs.as_ptr(),
        }
    }
}

/// The subtransaction that first gave a relation new storage, or 0.
pub fn new_storage_since(relation: &pg_sys::RelationData) -> pg_sys::SubTransactionId {
    cfg_select! {
        feature = "pg15" => relation.rd_firstRelfilenodeSubid,
        _ => relation.rd_firstRelfilelocatorSubid,
    }
}

pub unsafe fn begin_index_scan(
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    snapshot: pg_sys::Snapshot,
    keys: c_int,
) -> pg_sys::IndexScanDesc {
    // SAFETY: the caller passes open relations and a live snapshot.
    unsafe {
        cfg_select! {
            feature = "pg18" => pg_sys::index_beginscan(table, index, snapshot, null_mut(), keys, 0),
            _ => pg_sys::index_beginscan(table, index, snapshot, keys, 0),
        }
    }
}

/// Which indexes need an entry for a row that has been written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entries {
    AllNew,
    AllUpdated,
    /// Since 16 a change to a column of a BRIN index leaves the other indexes alone.
    #[cfg_attr(feature = "pg15", expect(dead_code))]
    Summaries,
}

pub unsafe fn update_row(
    table: pg_sys::Relation,
    old: &mut pg_sys::ItemPointerData,
    slot: *mut pg_sys::TupleTableSlot,
    snapshot: pg_sys::Snapshot,
) -> Option<Entries> {
    let mut indexes = Default::default();
    // SAFETY: the caller passes an open table and a row of its own shape.
    unsafe { pg_sys::simple_table_tuple_update(table, old, slot, snapshot, &mut indexes) };
    cfg_select! {
        feature = "pg15" => indexes.then_some(Entries::AllUpdated),
        _ => match indexes {
            pg_sys::TU_UpdateIndexes::TU_None => None,
            pg_sys::TU_UpdateIndexes::TU_Summarizing => Some(Entries::Summaries),
            _ => Some(Entries::AllUpdated),
        },
    }
}

pub unsafe fn insert_index_entries(
    target: *mut pg_sys::ResultRelInfo,
    slot: *mut pg_sys::TupleTableSlot,
    state: *mut pg_sys::EState,
    entries: Entries,
) {
    use pg_sys::ExecInsertIndexTuples as insert;
    let is_update = entries != Entries::AllNew;
    // SAFETY: the caller passes a target with its indexes open, and the row just written.
    unsafe {
        cfg_select! {
            feature = "pg15" => _ = insert(target, slot, state, is_update, false, null_mut(), null_mut()),
            _ => _ = insert(target, slot, state, is_update, false, null_mut(), null_mut(), entries == Entries::Summaries),
        }
    }
}

/// On the table's partitions too.
pub unsafe fn set_trigger_firing(table: pg_sys::Relation, trigger: *const c_char, when: u8, mode: Mode) {
    // SAFETY: the caller passes an open, locked table and a terminated name.
    unsafe {
        cfg_select! {
            feature = "pg15" => pg_sys::EnableDisableTrigger(table, trigger, when as _, false, mode as i32),
            _ => pg_sys::EnableDisableTrigger(table, trigger, Oid::INVALID, when as _, false, true, mode as i32),
        }
    }
}

/// In exactly this mode.
pub fn holds_lock(tag: &pg_sys::LOCKTAG, mode: c_int) -> bool {
    // SAFETY: only reads the tag.
    unsafe {
        cfg_select! {
            any(feature = "pg15", feature = "pg16") => pg_sys::LockHeldByMe(tag, mode),
            _ => pg_sys::LockHeldByMe(tag, mode, false),
        }
    }
}

pub fn load_collation(collation: Oid) {
    super::ports::server_functions! {
        fn pg_newlocale_from_collation(collation: Oid) -> *mut c_void;
    }
    #[cfg(not(feature = "pg18"))]
    {
        super::ports::server_functions! {
            fn lc_collate_is_c(collation: Oid) -> bool;
        }
        // SAFETY: takes the OID of a collation.
        if unsafe { lc_collate_is_c(collation) } {
            return;
        }
    }
    // SAFETY: takes the OID of a collation.
    unsafe { pg_newlocale_from_collation(collation) };
}

/// This backend's place in `ProcGlobal.allProcs`.
pub fn own_process_number() -> c_int {
    // SAFETY: a backend has its entry.
    unsafe {
        cfg_select! {
            any(feature = "pg15", feature = "pg16") => (*pg_sys::MyProc).pgprocno,
            _ => pg_sys::MyProcNumber,
        }
    }
}

/// The newest transaction that has ended, with its epoch.
pub fn latest_completed_transaction() -> u64 {
    // SAFETY: an aligned word in shared memory is read whole.
    unsafe {
        let shared = cfg_select! {
            any(feature = "pg15", feature = "pg16") => pg_sys::ShmemVariableCache,
            _ => pg_sys::TransamVariables,
        };
        (&raw const (*shared).latestCompletedXid.value).read_volatile()
    }
}

pub unsafe fn handle_signal(signal: u32, handler: unsafe extern "C-unwind" fn(c_int)) {
    // SAFETY: the caller passes one of PostgreSQL's own handlers.
    unsafe {
        cfg_select! {
            feature = "pg18" => pg_sys::pqsignal_be(signal as c_int, Some(handler)),
            _ => _ = pg_sys::pqsignal(signal as c_int, Some(handler)),
        }
    }
}
