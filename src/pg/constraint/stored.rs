//! Rules constraints in `pg_constraint`: finding and adding them.

use super::site::CheckCall;
use crate::pg::catalog::{self, CatalogRow};
use crate::pg::expr::{Expr, Kind};
use crate::pg::lock::{self, Mode};
use crate::pg::parse::Parsed;
use crate::pg::relation::Relation;
use crate::pg::text::{from_server, to_server};
use crate::pg::{Oid, acl, list, ports, routine, xact};
use pgrx::pg_sys::{self, NodeTag};
use std::ptr::null_mut;

pub(in crate::pg) const CONSTRAINT_RELATION: Oid = Oid::from_u32(2606);
const CONSTRAINT_TABLE_INDEX: Oid = Oid::from_u32(2665);
const DEPEND_REFERENCE_INDEX: Oid = Oid::from_u32(2674);
const INHERITS_RELATION: Oid = Oid::from_u32(2611);
const INHERITS_CHILD_INDEX: Oid = Oid::from_u32(2680);
const CHECK_FUNCTION: &str = "check_rules";

#[derive(Clone)]
pub struct StoredCheck {
    pub table: Oid,
    pub name: String,
    pub call: CheckCall,
    pub is_inherited: bool,
    pub is_validated: bool,
}

impl StoredCheck {
    /// `None` for any other constraint. It opens no table, so it can run while one is being dropped.
    pub fn of(constraint: Oid) -> Option<Self> {
        let row = CatalogRow::find(pg_sys::SysCacheIdentifier::CONSTROID, constraint)?;
        let get = |name| row.get(catalog::column_number(CONSTRAINT_RELATION, name).expect("a catalog column") as u32);
        // SAFETY: the column holds a node as text.
        let expr = Expr::of(unsafe { pg_sys::stringToNode(to_server(&get("conbin").present()?.text())) });
        let Kind::Call { function, .. } = expr.kind() else { return None };
        (Some(function) == routine::own(CHECK_FUNCTION)).then_some(())?;
        Some(Self {
            call: CheckCall::of(expr)?.0,
            table: get("conrelid").oid(),
            // SAFETY: a name is terminated.
            name: unsafe { from_server(get("conname").datum().cast_mut_ptr()) },
            is_inherited: get("coninhcount").int() as i16 > 0,
            is_validated: get("convalidated").is_true(),
        })
    }

    /// A table has several only if someone wrote or renamed one by hand.
    pub fn on(table: Oid) -> Vec<Self> {
        let mut constraints = Vec::new();
        let index = Some((CONSTRAINT_TABLE_INDEX, &[table][..]));
        catalog::scan(CONSTRAINT_RELATION, index, |row| constraints.push(row.values[0].oid()));
        constraints.into_iter().filter_map(Self::of).collect()
    }

    /// The one that is running. Logical replication leaves `tableoid` zero, but has the table open for writing.
    pub fn running(table: Oid, call: &CheckCall) -> Option<Self> {
        if table != Oid::INVALID || !xact::is_logical_replication() {
            return Self::on(table).into_iter().find(|check| check.call == *call);
        }
        let (keys, mut users) = ([pg_sys::ProcedureRelationId, routine::own(CHECK_FUNCTION)?], Vec::new());
        catalog::scan(ports::DEPEND_RELATION, Some((DEPEND_REFERENCE_INDEX, &keys)), |row| {
            users.extend((row.values[0].oid() == CONSTRAINT_RELATION).then(|| row.values[1].oid()))
        });
        let is_being_written =
            |table| lock::is_held(table, Mode::RowExclusive) && Relation::open(table, Mode::None).data().rd_refcnt > 1;
        users.into_iter().filter_map(Self::of).find(|check| check.call == *call && is_being_written(check.table))
    }

    /// The topmost table that it is inherited from, or its own.
    pub fn origin(&self) -> Oid {
        let mut parents = Vec::new();
        if self.is_inherited {
            let index = Some((INHERITS_CHILD_INDEX, &[self.table][..]));
            catalog::scan(INHERITS_RELATION, index, |row| parents.push(row.values[1].oid()));
        }
        let above = parents.into_iter().flat_map(Self::on).find(|check| check.name == self.name);
        above.map_or(self.table, |check| check.origin())
    }

    pub fn lacks_column(&self, column: i16) -> bool {
        // SAFETY: takes plain integers; a dropped column has no type.
        unsafe { pg_sys::get_atttype(self.table, column) == Oid::INVALID }
    }
}

/// Runs an `ALTER TABLE` that adds one check constraint, without reading the rows.
pub fn add_unchecked(sql: &str, is_validated: bool) {
    let parsed = Parsed::one(sql);
    // SAFETY: each type goes with its tag, and the new statement wraps the parsed one as the planner would.
    unsafe {
        let node = Expr((*parsed.statement).stmt);
        let alter = node.cast::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt).expect("it alters a table");
        let added = Expr((*list::nth::<pg_sys::AlterTableCmd>(alter.cmds, 0)).def);
        let check = added.cast::<pg_sys::Constraint>(NodeTag::T_Constraint).expect("it adds a constraint");
        (check.skip_validation, check.initially_valid) = (true, is_validated);
        let statement = ports::make_node::<pg_sys::PlannedStmt>(NodeTag::T_PlannedStmt);
        ((*statement).commandType, (*statement).utilityStmt) = (pg_sys::CmdType::CMD_UTILITY, node.0);
        let (context, rows) = (pg_sys::ProcessUtilityContext::PROCESS_UTILITY_QUERY, pg_sys::None_Receiver);
        pg_sys::ProcessUtility(statement, parsed.text, false, context, null_mut(), null_mut(), rows, null_mut());
    }
    xact::next_command();
}

/// `table_column_suffix`, shortened and numbered as PostgreSQL does for its own indexes.
pub fn free_name(table: Oid, column: &str, suffix: &str) -> String {
    let [name, column, suffix] = [&catalog::name(table), column, suffix].map(to_server);
    // SAFETY: takes and returns terminated strings.
    unsafe { from_server(pg_sys::ChooseRelationName(name, column, suffix, pg_sys::get_rel_namespace(table), true)) }
}

/// Whether the table's owner is loading it from a dump.
pub fn is_copy_of_a_restore(table: Oid) -> bool {
    // SAFETY: the active portal is null or live.
    let tag = unsafe { pg_sys::ActivePortal.as_ref() }.map(|portal| portal.commandTag);
    xact::is_restoring() && tag == Some(pg_sys::CommandTag::CMDTAG_COPY) && acl::owns(table)
}
