//! A call of `asql.check_rules`, as a constraint stores it and as it runs.

use crate::pg::expr::Expr;
use crate::pg::function::Call;
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, memory};
use pgrx::pg_sys::{self, NodeTag};

/// The arguments: `tableoid`, a text constant, columns of the same row, and `regprocedure` constants.
#[derive(Clone, PartialEq)]
pub struct CheckCall {
    pub rules: String,
    pub columns: Vec<i16>,
    pub functions: Vec<Oid>,
}

impl CheckCall {
    /// The table and the rules take the other two.
    pub const MAX_COLUMNS_AND_FUNCTIONS: usize = pg_sys::FUNC_MAX_ARGS as usize - 2;

    /// Also gives the arguments that are columns. Anyone can write such a call, so any other shape is `None`.
    pub(super) fn of(call: Expr) -> Option<(Self, Vec<Expr>)> {
        // SAFETY: each type goes with its tag, and a call's arguments are nodes.
        unsafe {
            let variable = |arg: &Expr| arg.cast::<pg_sys::Var>(NodeTag::T_Var).filter(|var| var.varlevelsup == 0);
            let constant = |arg: &Expr, ty: Oid| {
                let constant = arg.cast::<pg_sys::Const>(NodeTag::T_Const).filter(|found| found.consttype == ty)?;
                Value::new(constant.constvalue, constant.constisnull).present()
            };
            let args = Expr::each_of(call.cast::<pg_sys::FuncExpr>(NodeTag::T_FuncExpr)?.args);
            let [table, rules, rest @ ..] = &args[..] else { return None };
            let row = variable(table).filter(|var| i32::from(var.varattno) == pg_sys::TableOidAttributeNumber)?.varno;
            let column = |arg| variable(arg).filter(|var| var.varno == row && var.varattno > 0).map(|var| var.varattno);
            let columns: Vec<_> = rest.iter().map_while(column).collect();
            let (values, functions) = rest.split_at(columns.len());
            let functions = functions.iter().map(|arg| constant(arg, pg_sys::REGPROCEDUREOID).map(Value::oid));
            let functions = functions.collect::<Option<_>>()?;
            Some((Self { rules: constant(rules, pg_sys::TEXTOID)?.text(), columns, functions }, values.to_vec()))
        }
    }
}

/// The place in a statement that calls the function, and what is worked out once for it.
pub struct Site<T>(*mut pg_sys::FmgrInfo, std::marker::PhantomData<T>);

impl<T> Site<T> {
    /// # Safety
    /// As for [`Call::answer`].
    #[inline]
    pub unsafe fn answer(info: pg_sys::FunctionCallInfo, body: fn(&Call, &Self) -> Value) -> pg_sys::Datum {
        // SAFETY: the caller's promise.
        unsafe { Call::answer(info, |call| body(call, &Self((*info).flinfo, std::marker::PhantomData))) }
    }

    /// `prepare` runs once, in memory that lasts as long as the statement. It gets the columns' types too.
    #[inline]
    pub fn prepared(&self, prepare: impl FnOnce(Option<(CheckCall, Vec<Type>)>) -> T) -> &T {
        // SAFETY: `fn_extra` is ours, always holds a `T`, and lives as long as `fn_mcxt`.
        unsafe {
            if (*self.0).fn_extra.is_null() {
                (*self.0).fn_extra = memory::within((*self.0).fn_mcxt, || {
                    let call = Expr::optional((*self.0).fn_expr).and_then(CheckCall::of);
                    let typed = call.map(|(call, columns)| (call, columns.into_iter().map(Expr::ty).collect()));
                    memory::attach(prepare(typed)).cast()
                });
            }
            (*(*self.0).fn_extra.cast::<Option<T>>()).as_ref().expect("it is never taken")
        }
    }
}
