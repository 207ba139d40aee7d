//! The utility statements that can concern asql.

use super::expr::Expr;
use super::lock::Mode;
use super::ports::copy_node;
use super::text::from_server;
use super::{catalog, list};
use pgrx::pg_sys::{self, NodeTag, Oid};

/// DDL, `TRUNCATE` or `COPY table TO`.
pub struct Utility {
    pub(super) statement: *mut pg_sys::PlannedStmt,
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

    fn alters(&self, kinds: &[pg_sys::AlterTableType::Type]) -> Option<*mut pg_sys::RangeVar> {
        // SAFETY: the type goes with the tag, and the list holds commands.
        unsafe {
            let alter = self.node().cast::<pg_sys::AlterTableStmt>(NodeTag::T_AlterTableStmt)?;
            list::pointers::<pg_sys::AlterTableCmd>(alter.cmds)
                .any(|command| kinds.contains(&(*command).subtype))
                .then_some(alter.relation)
        }
    }

    /// Whether it may change rows without firing a trigger, through `USING` or a new expression.
    pub fn retypes_column(&self) -> bool {
        self.alters(&[pg_sys::AlterTableType::AT_AlterColumnType]).is_some() || self.regenerates_column()
    }

    /// Whether it gives a generated column new values, which fires no trigger.
    pub fn regenerates_column(&self) -> bool {
        self.alters(super::versions::SET_EXPRESSION).is_some()
    }

    /// The table whose columns it adds, drops or retypes, or to which it adds a unique index.
    pub fn reshaped_table(&self) -> Option<Oid> {
        use pg_sys::AlterTableType::{AT_AddColumn, AT_AddOf, AT_AlterColumnType, AT_DropColumn};
        // SAFETY: the type goes with the tag, and either statement names its table.
        unsafe {
            let index = self.node().cast::<pg_sys::IndexStmt>(NodeTag::T_IndexStmt).filter(|index| index.unique);
            let name = index.map(|index| index.relation).or(self.alters(&[
                AT_AddColumn,
                AT_DropColumn,
                AT_AlterColumnType,
                AT_AddOf,
            ]))?;
            catalog::resolve_range_var(name, Mode::None)
        }
    }

    /// Whether it makes a trigger, an index, a view or a grant.
    pub fn may_complete_a_restore(&self) -> bool {
        // SAFETY: a utility statement has its node.
        [NodeTag::T_CreateTrigStmt, NodeTag::T_IndexStmt, NodeTag::T_ViewStmt, NodeTag::T_GrantStmt]
            .contains(unsafe { &(*self.node().0).type_ })
    }

    /// Whether it is `CREATE EXTENSION asql`, which may have been there already.
    pub fn creates_asql(&self) -> bool {
        // SAFETY: the type goes with the tag, and the name is terminated.
        unsafe {
            let create = self.node().cast::<pg_sys::CreateExtensionStmt>(NodeTag::T_CreateExtensionStmt);
            create.is_some_and(|create| from_server(create.extname) == "asql")
        }
    }

    /// The table of `COPY table TO`.
    pub fn copied_table(&self) -> Option<Oid> {
        // SAFETY: the type goes with the tag.
        unsafe {
            catalog::resolve_range_var(self.node().cast::<pg_sys::CopyStmt>(NodeTag::T_CopyStmt)?.relation, Mode::None)
        }
    }
}

pub(super) unsafe fn concerns_us(node: Expr) -> bool {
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
