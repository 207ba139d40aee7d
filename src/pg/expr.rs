//! Analysed expressions.

use super::error::guard;
use super::ports::{copy_node, make_node};
use super::query::Query;
use super::value::{Type, Value};
use super::{list, versions};
use pgrx::pg_sys::{self, Node, NodeTag, Oid, SQLValueFunctionOp as Special};
use std::ffi::c_void;

/// Any node of a query tree.
#[derive(Clone, Copy)]
pub struct Expr(pub(super) *mut Node);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ColumnRef {
    /// Counted from 0 in the range table.
    pub relation: usize,
    /// 0 for the whole row, negative for a system column.
    pub column: i16,
    pub levels_up: usize,
}

#[derive(Clone, Copy)]
pub struct Operator {
    pub oid: Oid,
    pub collation: Oid,
    pub left: Expr,
    pub right: Expr,
}

pub struct Aggregate {
    pub function: Oid,
    pub args: Vec<Expr>,
    pub filter: Option<Expr>,
    pub collation: Oid,
    /// Neither DISTINCT nor ordered.
    pub plain: bool,
}

/// `current_date`, `current_user` and their kin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keyword {
    Date,
    Time,
    Session,
}

pub enum Kind {
    Column(ColumnRef),
    Constant(Value),
    Operator(Operator),
    Call {
        function: Oid,
        args: Vec<Expr>,
    },
    Aggregate(Aggregate),
    /// For `x IN (subquery)`, the comparison, whose right side stands for the subquery's first column.
    Subquery {
        query: Query,
        membership: Option<Operator>,
    },
    Keyword(Keyword),
    /// A window function or `GROUPING()`.
    AcrossRows,
    /// A cast through text, XML or SQL/JSON: immutable in name, but shaped by settings.
    Formatting,
    DomainCheck,
    Query(Query),
    Other,
}

impl Expr {
    pub(super) fn of<T>(node: *mut T) -> Self {
        Self(node.cast())
    }

    pub(super) fn optional<T>(node: *mut T) -> Option<Self> {
        (!node.is_null()).then(|| Self::of(node))
    }

    pub(super) unsafe fn each_of(list: *mut pg_sys::List) -> Vec<Self> {
        // SAFETY: the caller passes a list of nodes.
        unsafe { list::pointers(list) }.map(Self).collect()
    }

    /// The node as a `T`, if it has this tag.
    pub(super) unsafe fn cast<'a, T>(self, tag: NodeTag) -> Option<&'a mut T> {
        // SAFETY: the caller names the type that goes with the tag.
        unsafe { ((*self.0).type_ == tag).then(|| &mut *self.0.cast()) }
    }

    pub fn kind(self) -> Kind {
        // SAFETY: each arm casts to the type that goes with the tag.
        unsafe {
            match (*self.0).type_ {
                NodeTag::T_Var => {
                    let var = &*self.0.cast::<pg_sys::Var>();
                    Kind::Column(ColumnRef {
                        relation: var.varno as usize - 1,
                        column: var.varattno,
                        levels_up: var.varlevelsup as usize,
                    })
                }
                NodeTag::T_Const => {
                    let constant = &*self.0.cast::<pg_sys::Const>();
                    Kind::Constant(Value::new(constant.constvalue, constant.constisnull))
                }
                NodeTag::T_OpExpr => {
                    let operator = &*self.0.cast::<pg_sys::OpExpr>();
                    let [left, right] = Self::each_of(operator.args)[..] else { return Kind::Other };
                    Kind::Operator(Operator { oid: operator.opno, collation: operator.inputcollid, left, right })
                }
                NodeTag::T_FuncExpr => {
                    let call = &*self.0.cast::<pg_sys::FuncExpr>();
                    Kind::Call { function: call.funcid, args: Self::each_of(call.args) }
                }
                NodeTag::T_Aggref => {
                    let aggregate = &*self.0.cast::<pg_sys::Aggref>();
                    Kind::Aggregate(Aggregate {
                        function: aggregate.aggfnoid,
                        args: list::pointers::<pg_sys::TargetEntry>(aggregate.args)
                            .map(|arg| Self::of((*arg).expr))
                            .collect(),
                        filter: Self::optional(aggregate.aggfilter),
                        collation: aggregate.inputcollid,
                        plain: aggregate.aggdistinct.is_null() && aggregate.aggorder.is_null(),
                    })
                }
                NodeTag::T_SubLink => {
                    let link = &*self.0.cast::<pg_sys::SubLink>();
                    let test =
                        Self::optional(link.testexpr).filter(|_| link.subLinkType == pg_sys::SubLinkType::ANY_SUBLINK);
                    let membership = test
                        .and_then(Self::as_operator)
                        .filter(|test| (*test.right.without_relabel().0).type_ == NodeTag::T_Param);
                    Kind::Subquery { query: Query(link.subselect.cast()), membership }
                }
                NodeTag::T_SQLValueFunction => Kind::Keyword(match (*self.0.cast::<pg_sys::SQLValueFunction>()).op {
                    Special::SVFOP_CURRENT_DATE => Keyword::Date,
                    op if op <= Special::SVFOP_LOCALTIMESTAMP_N => Keyword::Time,
                    _ => Keyword::Session,
                }),
                NodeTag::T_WindowFunc | NodeTag::T_GroupingFunc => Kind::AcrossRows,
                NodeTag::T_CoerceViaIO | NodeTag::T_XmlExpr | NodeTag::T_TableFunc => Kind::Formatting,
                tag if versions::formats_json(tag) => Kind::Formatting,
                NodeTag::T_CoerceToDomain => Kind::DomainCheck,
                NodeTag::T_Query => Kind::Query(Query(self.0.cast())),
                _ => Kind::Other,
            }
        }
    }

    pub fn as_operator(self) -> Option<Operator> {
        if let Kind::Operator(operator) = self.kind() { Some(operator) } else { None }
    }

    /// A column, under any cast that changes no bytes.
    pub fn as_column(self) -> Option<ColumnRef> {
        if let Kind::Column(column) = self.without_relabel().kind() { Some(column) } else { None }
    }

    /// The argument of `IS TRUE`, with true, or of `IS NOT TRUE`, with false.
    pub fn as_truth_test(self) -> Option<(Self, bool)> {
        // SAFETY: the type goes with the tag.
        let test = unsafe { self.cast::<pg_sys::BooleanTest>(NodeTag::T_BooleanTest) }?;
        let (yes, no) = (pg_sys::BoolTestType::IS_TRUE, pg_sys::BoolTestType::IS_NOT_TRUE);
        [yes, no].contains(&test.booltesttype).then_some((Self::of(test.arg), test.booltesttype == yes))
    }

    /// The argument of `IS NOT NULL`, unless that tests a row's fields.
    pub(super) fn as_presence_test(self) -> Option<Self> {
        // SAFETY: the type goes with the tag.
        let test = unsafe { self.cast::<pg_sys::NullTest>(NodeTag::T_NullTest) }?;
        (test.nulltesttype == pg_sys::NullTestType::IS_NOT_NULL && !test.argisrow).then_some(Self::of(test.arg))
    }

    /// As SQL, where all its columns are of this table.
    pub fn sql_over(self, table: Oid) -> String {
        let expr = self.map_columns(|column, ty| Self::column(0, column.column, ty));
        // SAFETY: the context describes the one relation that the columns now refer to.
        unsafe {
            let context = pg_sys::deparse_context_for(pg_sys::get_rel_name(table), table);
            super::text::from_server(pg_sys::deparse_expression(expr.0, context, false, false))
        }
    }

    pub fn without_relabel(self) -> Self {
        // SAFETY: the type goes with the tag.
        match unsafe { self.cast::<pg_sys::RelabelType>(NodeTag::T_RelabelType) } {
            Some(relabel) => Self::of(relabel.arg).without_relabel(),
            None => self,
        }
    }

    pub fn without_implicit_casts(self) -> Self {
        // SAFETY: takes any node.
        Self(unsafe { pg_sys::strip_implicit_coercions(self.0) })
    }

    pub fn ty(self) -> Type {
        // SAFETY: the node is an expression, or `XMLTABLE` or `JSON_TABLE`, which give rows.
        unsafe {
            if (*self.0).type_ == NodeTag::T_TableFunc {
                return Type::new(pg_sys::RECORDOID, -1, Oid::INVALID);
            }
            Type::new(pg_sys::exprType(self.0), pg_sys::exprTypmod(self.0), pg_sys::exprCollation(self.0))
        }
    }

    /// The byte offset in the text that was parsed. Nodes of a view have none.
    pub fn location(self) -> Option<usize> {
        // SAFETY: takes any node.
        unsafe { pg_sys::exprLocation(self.0) }.try_into().ok()
    }

    pub fn equals(self, other: Self) -> bool {
        // SAFETY: takes any two nodes.
        unsafe { pg_sys::equal(self.0.cast(), other.0.cast()) }
    }

    pub fn is(self, other: Self) -> bool {
        self.0 == other.0
    }

    pub fn copy(self) -> Self {
        // SAFETY: takes any node.
        Self(unsafe { copy_node(self.0) })
    }

    /// Whether it is NULL whenever one of its columns is.
    pub fn is_strict(self) -> bool {
        // SAFETY: the node is an expression.
        unsafe { !pg_sys::contain_nonstrict_functions(self.0) }
    }

    /// Whether no value of its columns can make it fail.
    pub fn is_leakproof(self) -> bool {
        // SAFETY: the node is an expression.
        unsafe { !pg_sys::contain_leaked_vars(self.0) }
    }

    pub fn returns_set(self) -> bool {
        // SAFETY: the node is an expression.
        unsafe { pg_sys::expression_returns_set(self.0) }
    }

    /// The planner's price for one evaluation.
    pub fn cost(self) -> f64 {
        let mut cost = pg_sys::QualCost::default();
        // SAFETY: the node is an expression without subqueries, which needs no planner state.
        unsafe { pg_sys::cost_qual_eval_node(&mut cost, self.copy().0, std::ptr::null_mut()) };
        cost.per_tuple
    }

    /// The terms that AND joins.
    pub fn conjuncts(self) -> Vec<Self> {
        // SAFETY: the type goes with the tag.
        match unsafe { self.cast::<pg_sys::BoolExpr>(NodeTag::T_BoolExpr) } {
            Some(and) if and.boolop == pg_sys::BoolExprType::AND_EXPR => {
                // SAFETY: the arguments are expressions.
                unsafe { Self::each_of(and.args) }.into_iter().flat_map(Self::conjuncts).collect()
            }
            _ => vec![self],
        }
    }

    /// The functions that this node itself calls.
    pub fn functions(self) -> Vec<Oid> {
        unsafe extern "C-unwind" fn collect(function: Oid, found: *mut c_void) -> bool {
            // SAFETY: the context is the vector below.
            unsafe { (*found.cast::<Vec<Oid>>()).push(function) };
            false
        }
        let mut found = Vec::new();
        // SAFETY: takes any node.
        unsafe { pg_sys::check_functions_in_node(self.0, Some(collect), (&raw mut found).cast()) };
        found
    }

    /// Visits this node and, where `visit` says so, those below it, subqueries included.
    pub fn walk(self, mut visit: impl FnMut(Expr) -> bool) {
        walk_with(&mut visit, |walker, context| {
            // SAFETY: the walker gets its own context.
            unsafe { super::ports::call(|| walker(self.0, context)) };
        });
    }

    /// The columns in an expression without subqueries.
    pub fn columns(self) -> Vec<(ColumnRef, Type)> {
        let mut columns = Vec::new();
        self.walk(|node| {
            if let Kind::Column(column) = node.kind() {
                columns.push((column, node.ty()));
            }
            true
        });
        columns
    }

    /// A copy in which each node that `replace` answers for is its answer.
    pub fn map(self, mut replace: impl FnMut(Expr) -> Option<Expr>) -> Self {
        type Replace<'a> = &'a mut dyn FnMut(Expr) -> Option<Expr>;
        unsafe extern "C-unwind" fn mutator(node: *mut Node, context: *mut c_void) -> *mut Node {
            // SAFETY: the context is the closure below.
            guard(|| unsafe {
                let Some(expr) = Expr::optional(node) else { return node };
                if let Some(replacement) = (*context.cast::<Replace>())(expr) {
                    return replacement.0;
                }
                versions::mutate_below(node, mutator, context)
            })
        }
        let mut replace: Replace = &mut replace;
        let context = (&raw mut replace).cast();
        // SAFETY: the mutator gets its own context.
        Self(unsafe { super::ports::call(|| mutator(self.0, context)) })
    }

    /// A copy with each column replaced.
    pub fn map_columns(self, mut replace: impl FnMut(ColumnRef, Type) -> Expr) -> Self {
        self.map(|node| if let Kind::Column(column) = node.kind() { Some(replace(column, node.ty())) } else { None })
    }

    pub fn column(relation: usize, column: i16, ty: Type) -> Self {
        // SAFETY: takes plain integers.
        Self::of(unsafe { pg_sys::makeVar(relation as i32 + 1, column, ty.oid, ty.typmod, ty.collation, 0) })
    }

    pub fn null(ty: Type) -> Self {
        // SAFETY: takes plain integers.
        Self::of(unsafe { pg_sys::makeNullConst(ty.oid, ty.typmod, ty.collation) })
    }

    /// `$number`.
    pub fn parameter(number: i32, ty: Type) -> Self {
        let node = make_node::<pg_sys::Param>(NodeTag::T_Param);
        // SAFETY: the node is new.
        let param = unsafe { &mut *node };
        (param.paramkind, param.paramid, param.location) = (pg_sys::ParamKind::PARAM_EXTERN, number, -1);
        (param.paramtype, param.paramtypmod, param.paramcollid) = (ty.oid, ty.typmod, ty.collation);
        Self::of(node)
    }

    /// As an explicit cast would. The cast must exist.
    pub fn cast_to(self, ty: Type) -> Self {
        let (explicit, form) = (pg_sys::CoercionContext::COERCION_EXPLICIT, pg_sys::CoercionForm::COERCE_EXPLICIT_CAST);
        // SAFETY: the node is an expression, of the type given.
        let cast = unsafe {
            pg_sys::coerce_to_target_type(
                std::ptr::null_mut(),
                self.0,
                self.ty().oid,
                ty.oid,
                ty.typmod,
                explicit,
                form,
                -1,
            )
        };
        Self::optional(cast).expect("a built-in cast is missing")
    }

    /// A call of a function with this result, and no collation.
    pub fn call(function: u32, result: Type, args: &[Expr]) -> Self {
        let (args, form) = (list::of(args.iter().map(|arg| arg.0)), pg_sys::CoercionForm::COERCE_EXPLICIT_CALL);
        // SAFETY: only stores its arguments.
        Self::of(unsafe { pg_sys::makeFuncExpr(function.into(), result.oid, args, Oid::INVALID, Oid::INVALID, form) })
    }

    /// A comparison.
    pub fn compare(operator: Operator) -> Self {
        let Operator { oid, collation, left, right } = operator;
        // SAFETY: only stores its arguments.
        Self::of(unsafe {
            pg_sys::make_opclause(oid, pg_sys::BOOLOID, false, left.0.cast(), right.0.cast(), Oid::INVALID, collation)
        })
    }

    /// Of the value itself, also when it is a row.
    pub fn is_null_test(self) -> Self {
        let node = make_node::<pg_sys::NullTest>(NodeTag::T_NullTest);
        // SAFETY: the node is new.
        let test = unsafe { &mut *node };
        (test.arg, test.nulltesttype, test.location) = (self.0.cast(), pg_sys::NullTestType::IS_NULL, -1);
        Self::of(node)
    }
}

impl Operator {
    /// The same test with its sides swapped.
    pub fn commuted(&self) -> Option<Self> {
        // SAFETY: a catalog lookup by OID.
        let oid = unsafe { pg_sys::get_commutator(self.oid) };
        (oid != Oid::INVALID).then_some(Self { oid, collation: self.collation, left: self.right, right: self.left })
    }

    pub fn name(&self) -> String {
        // SAFETY: an operator in use has a name.
        unsafe { super::text::from_server(pg_sys::get_opname(self.oid)) }
    }

    /// Whether it is an equality, which is never true for NULL.
    pub fn is_equality(&self) -> bool {
        let left = self.left.ty().oid;
        // SAFETY: catalog lookups by OID.
        unsafe {
            pg_sys::op_strict(self.oid)
                && (pg_sys::op_mergejoinable(self.oid, left) || pg_sys::op_hashjoinable(self.oid, left))
        }
    }
}

pub(super) type Walker = unsafe extern "C-unwind" fn(*mut Node, *mut c_void) -> bool;

/// Gives `start` a C walker, and its context, that call `visit`.
pub(super) fn walk_with(mut visit: &mut dyn FnMut(Expr) -> bool, start: impl FnOnce(Walker, *mut c_void)) {
    unsafe extern "C-unwind" fn walker(node: *mut Node, context: *mut c_void) -> bool {
        // SAFETY: the context is the closure above.
        guard(|| unsafe {
            !node.is_null()
                && (*context.cast::<&mut dyn FnMut(Expr) -> bool>())(Expr(node))
                && match (*node).type_ {
                    NodeTag::T_Query => pg_sys::query_tree_walker(node.cast(), Some(walker), context, 0),
                    _ => pg_sys::expression_tree_walker(node, Some(walker), context),
                }
        })
    }
    start(walker, (&raw mut visit).cast());
}
