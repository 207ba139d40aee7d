//! Analysed SELECT statements.

use super::expr::{self, Expr, Kind};
use super::ports::{self, copy_node};
use super::text::{from_server, from_server_or_null};
use super::value::Column;
use super::{generated, list, relation, versions};
use pgrx::pg_sys::{self, JoinType, NodeTag, Oid, RTEKind};
use std::ffi::CStr;

#[derive(Clone, Copy)]
pub struct Query(pub(super) *mut pg_sys::Query);

pub struct TableRef {
    pub oid: Oid,
    pub kind: relation::Kind,
    /// False under `ONLY`.
    pub with_partitions: bool,
    pub sampled: bool,
    /// 0 stands for the whole row.
    pub columns: Vec<i16>,
    /// The owner of the view through which it is reached.
    pub reader: Option<Oid>,
    /// False for the placeholders in a stored view.
    pub is_read: bool,
}

/// An item of the range table.
pub enum Range {
    Table(TableRef),
    Subquery(Query),
    With {
        name: String,
        levels_up: usize,
    },
    /// What each of the join's columns stands for.
    Join(Vec<Option<Expr>>),
    Other,
}

pub enum Tree {
    Range(usize),
    Inner(Vec<Tree>, Option<Expr>),
    /// A side is optional when its rows may be replaced by NULLs.
    Outer {
        sides: Box<[Tree; 2]>,
        optional: [bool; 2],
        on: Option<Expr>,
    },
}

/// Clauses that make a query more than a filter over a join.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clause {
    Grouping,
    GroupingSets,
    Having,
    OrderBy,
    Limit,
    Distinct,
    DistinctOn,
    Window,
    SetOperation,
    SetReturning,
    Recursion,
    Locking,
    Writing,
}

#[derive(Clone, Copy)]
pub struct GroupItem {
    pub expr: Expr,
    /// Its place among the outputs, if it is selected.
    pub output: Option<usize>,
}

impl Query {
    fn data<'a>(self) -> &'a mut pg_sys::Query {
        // SAFETY: the handle points to a query.
        unsafe { &mut *self.0 }
    }

    pub fn node(self) -> Expr {
        Expr::of(self.0)
    }

    pub fn copy(self) -> Self {
        // SAFETY: a query is a node.
        Self(unsafe { copy_node(self.0) })
    }

    pub fn has(self, clause: Clause) -> bool {
        let query = self.data();
        match clause {
            Clause::Grouping => {
                query.hasAggs
                    || !query.groupClause.is_null()
                    || !query.groupingSets.is_null()
                    || !query.havingQual.is_null()
            }
            Clause::GroupingSets => !query.groupingSets.is_null(),
            Clause::Having => !query.havingQual.is_null(),
            Clause::OrderBy => !query.sortClause.is_null(),
            Clause::Limit => !query.limitCount.is_null() || !query.limitOffset.is_null(),
            Clause::Distinct => !query.distinctClause.is_null(),
            Clause::DistinctOn => query.hasDistinctOn,
            Clause::Window => query.hasWindowFuncs,
            Clause::SetOperation => !query.setOperations.is_null(),
            Clause::SetReturning => query.hasTargetSRFs,
            Clause::Recursion => query.hasRecursive,
            Clause::Locking => !query.rowMarks.is_null(),
            Clause::Writing => query.hasModifyingCTE || query.commandType != pg_sys::CmdType::CMD_SELECT,
        }
    }

    pub fn has_any(self, clauses: &[Clause]) -> bool {
        clauses.iter().any(|&clause| self.has(clause))
    }

    fn targets<'a>(self) -> impl Iterator<Item = &'a mut pg_sys::TargetEntry> {
        // SAFETY: the list holds target entries.
        unsafe { list::pointers::<pg_sys::TargetEntry>(self.data().targetList).map(|target| &mut *target) }
    }

    pub fn outputs(self) -> Vec<Expr> {
        self.targets().filter(|target| !target.resjunk).map(|target| Expr::of(target.expr)).collect()
    }

    pub fn columns(self) -> Vec<Column> {
        // SAFETY: a name is terminated or null.
        let name = |target: &pg_sys::TargetEntry| unsafe { from_server_or_null(target.resname) }.unwrap_or_default();
        self.targets()
            .filter(|target| !target.resjunk)
            .map(|target| Column::new(name(target), Expr::of(target.expr).ty()))
            .collect()
    }

    /// The table column that the first output shows unchanged.
    pub fn key_origin(self) -> Option<(Oid, i16)> {
        self.targets().next().map(|target| (target.resorigtbl, target.resorigcol)).filter(|&(_, column)| column > 0)
    }

    pub fn groups(self) -> Vec<GroupItem> {
        let item = |clause: *mut pg_sys::SortGroupClause| {
            // SAFETY: the list holds these clauses, each of which refers to a target.
            let target = unsafe { &*pg_sys::get_sortgroupclause_tle(clause, self.data().targetList) };
            GroupItem { expr: Expr::of(target.expr), output: (!target.resjunk).then_some(target.resno as usize - 1) }
        };
        // SAFETY: as above.
        unsafe { list::pointers(self.data().groupClause) }.map(item).collect()
    }

    /// Selects these too, after the outputs that it has. They must be valid in the select list.
    pub fn add_outputs(self, exprs: &[Expr]) {
        let (shown, hidden): (Vec<_>, Vec<_>) = self.targets().partition(|target| !target.resjunk);
        // SAFETY: only stores its arguments.
        let added = exprs.iter().map(|expr| unsafe {
            &mut *pg_sys::makeTargetEntry(expr.copy().0.cast(), 0, c"hidden".as_ptr().cast_mut(), false)
        });
        let numbered = (1..).zip(shown.into_iter().chain(added).chain(hidden)).map(|(number, target)| {
            target.resno = number;
            &raw mut *target
        });
        self.data().targetList = list::of(numbered);
    }

    fn entries<'a>(self) -> impl Iterator<Item = &'a mut pg_sys::RangeTblEntry> {
        // SAFETY: the list holds range table entries.
        unsafe { list::pointers::<pg_sys::RangeTblEntry>(self.data().rtable).map(|entry| &mut *entry) }
    }

    /// `None` unless the entry names a relation, or stands for a view.
    fn table(self, entry: &mut pg_sys::RangeTblEntry) -> Option<TableRef> {
        // SAFETY: the entry is one of this query's.
        let privileges = unsafe { versions::privileges(self, entry) }.map(|privileges| *privileges);
        let privileges = privileges.or((entry.rtekind == RTEKind::RTE_RELATION).then(Default::default))?;
        // SAFETY: the set belongs to the query.
        let next =
            |&bit: &i32| Some(unsafe { pg_sys::bms_next_member(privileges.selectedCols, bit) }).filter(|&bit| bit >= 0);
        let bits = std::iter::successors(next(&-1), next);
        Some(TableRef {
            oid: entry.relid,
            kind: relation::Kind::from_code(entry.relkind as _),
            with_partitions: entry.inh,
            sampled: !entry.tablesample.is_null(),
            columns: bits.map(|bit| (bit + pg_sys::FirstLowInvalidHeapAttributeNumber) as i16).collect(),
            reader: Some(privileges.checkAsUser).filter(|&role| role != Oid::INVALID),
            is_read: privileges.requiredPerms != 0,
        })
    }

    /// The tables and views of this level.
    pub(super) fn relations(self) -> impl Iterator<Item = TableRef> {
        self.entries().filter_map(move |entry| self.table(entry))
    }

    /// The range table. After it may come views that this level has expanded, to which no column refers.
    pub fn ranges(self) -> Vec<Range> {
        // SAFETY: each arm reads the fields that go with its kind.
        let range = |entry: &mut pg_sys::RangeTblEntry| unsafe {
            match entry.rtekind {
                RTEKind::RTE_RELATION => self.table(entry).map_or(Range::Other, Range::Table),
                RTEKind::RTE_SUBQUERY => Range::Subquery(Self(entry.subquery)),
                RTEKind::RTE_CTE => {
                    Range::With { name: from_server(entry.ctename), levels_up: entry.ctelevelsup as usize }
                }
                RTEKind::RTE_JOIN => {
                    Range::Join(list::pointers::<pg_sys::Node>(entry.joinaliasvars).map(Expr::optional).collect())
                }
                _ => Range::Other,
            }
        };
        let views = self.entries().filter(|entry| entry.rtekind == RTEKind::RTE_SUBQUERY);
        self.entries().map(range).chain(views.filter_map(|entry| self.table(entry)).map(Range::Table)).collect()
    }

    /// The query of a WITH item at this level.
    pub fn with_item(self, name: &str) -> Option<Self> {
        // SAFETY: the list holds WITH items, whose names are terminated.
        unsafe {
            let mut items = list::pointers::<pg_sys::CommonTableExpr>(self.data().cteList);
            items.find(|&item| from_server((*item).ctename) == name).map(|item| Self((*item).ctequery.cast()))
        }
    }

    /// FROM and WHERE.
    pub fn tree(self) -> Tree {
        fn convert(node: Expr) -> Tree {
            super::error::check_stack_depth();
            // SAFETY: a join tree has these three kinds of node.
            unsafe {
                if let Some(from) = node.cast::<pg_sys::FromExpr>(NodeTag::T_FromExpr) {
                    return Tree::Inner(
                        Expr::each_of(from.fromlist).into_iter().map(convert).collect(),
                        Expr::optional(from.quals),
                    );
                }
                let Some(join) = node.cast::<pg_sys::JoinExpr>(NodeTag::T_JoinExpr) else {
                    return Tree::Range((*node.0.cast::<pg_sys::RangeTblRef>()).rtindex as usize - 1);
                };
                let (sides, on) = ([join.larg, join.rarg].map(|side| convert(Expr(side))), Expr::optional(join.quals));
                match join.jointype {
                    JoinType::JOIN_INNER => Tree::Inner(sides.into(), on),
                    kind => Tree::Outer {
                        sides: Box::new(sides),
                        optional: [kind != JoinType::JOIN_LEFT, kind != JoinType::JOIN_RIGHT],
                        on,
                    },
                }
            }
        }
        convert(Expr::of(self.data().jointree))
    }

    /// The subqueries in this level's own expressions.
    pub fn subqueries(self) -> Vec<Expr> {
        let mut found = Vec::new();
        let mut visit = |node: Expr| match node.kind() {
            Kind::Subquery { .. } => {
                found.push(node);
                true
            }
            kind => !matches!(kind, Kind::Query(_)),
        };
        expr::walk_with(&mut visit, |walker, context| {
            // SAFETY: the walker gets its own context.
            unsafe { pg_sys::query_tree_walker(self.0, Some(walker), context, 0) };
        });
        found
    }

    /// This query and every query inside it.
    pub fn levels(self) -> Vec<Self> {
        let mut levels = Vec::new();
        self.node().walk(|node| {
            if let Kind::Query(query) = node.kind() {
                levels.push(query);
            }
            true
        });
        levels
    }

    /// A copy with views replaced by their queries, and all its relations locked for reading.
    pub fn expand(self) -> Self {
        let copy = self.copy();
        // SAFETY: rewriting a SELECT gives exactly one query.
        unsafe {
            pg_sys::AcquireRewriteLocks(copy.0, true, false);
            versions::spell_out_groups(Self(list::nth(pg_sys::QueryRewrite(copy.0), 0)))
        }
    }

    /// Makes an expanded query read only columns that rows hold. It must not be run if row security applies to it.
    pub fn computing_virtual_columns(self) -> Self {
        for level in self.levels() {
            for table in level.entries().filter(|entry| entry.rtekind == RTEKind::RTE_RELATION) {
                // SAFETY: the entry is one of its level's, and expanding has locked its relation.
                unsafe { generated::compute_virtual_columns(level, table) };
            }
        }
        self
    }

    /// The executor will not check privileges, so the caller must have.
    pub fn waive_privileges(self) {
        for level in self.levels() {
            // SAFETY: each entry is one of its level's.
            level.entries().for_each(|entry| unsafe { versions::waive_privileges(level, entry) });
        }
    }

    /// The whole tree as bytes, in which renaming a table or column changes nothing.
    pub fn serialized(self) -> Vec<u8> {
        // SAFETY: returns a terminated string.
        unsafe { CStr::from_ptr(pg_sys::nodeToString(self.0.cast())) }.to_bytes().to_vec()
    }

    /// Makes it the query of a view that has its columns.
    pub fn store_as(self, view: Oid) {
        // SAFETY: PostgreSQL checks that the columns match.
        unsafe { ports::StoreViewQuery(view, self.0, true) };
        super::xact::next_command();
    }
}
