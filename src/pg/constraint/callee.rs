//! A user's function of one value, as `WITH` names it.

use crate::pg::catalog::{self, CatalogRow};
use crate::pg::expr::{Expr, Kind};
use crate::pg::parse::Parsed;
use crate::pg::value::Type;
use crate::pg::{Oid, list};
use pgrx::pg_sys::{self, CoercionContext::COERCION_IMPLICIT, CoercionForm};

pub struct Callee {
    pub oid: Oid,
    pub owner: Oid,
    argument: Oid,
    result: Oid,
    pub is_immutable: bool,
    pub is_temporary: bool,
}

impl Callee {
    /// `None` unless it is a plain function of one argument and one result. Later arguments may have defaults, as
    /// PostgreSQL 18 gave `jsonb_strip_nulls`; planning a call fills them in.
    pub fn of(oid: Oid) -> Option<Self> {
        let row = CatalogRow::find(pg_sys::SysCacheIdentifier::PROCOID, oid)?;
        // SAFETY: the row is from pg_proc, and has a type for each argument.
        unsafe {
            let form = row.form::<pg_sys::FormData_pg_proc>();
            let is_plain = form.prokind as u8 == pg_sys::PROKIND_FUNCTION && !form.proretset;
            let takes_one = (form.pronargs - form.pronargdefaults..=form.pronargs).contains(&1);
            (is_plain && takes_one && form.provariadic == Oid::INVALID).then(|| Self {
                oid,
                owner: form.proowner,
                argument: form.proargtypes.values.as_slice(1)[0],
                result: form.prorettype,
                is_immutable: form.provolatile as u8 == pg_sys::PROVOLATILE_IMMUTABLE,
                is_temporary: catalog::is_temporary_schema(form.pronamespace),
            })
        }
    }

    /// The function that SQL would call by this name with a value of the type. Fails if there is none.
    pub fn resolve(name: &str, argument: Type) -> Option<Self> {
        match Parsed::one(&format!("SELECT {name}(NULL::{})", argument.name())).analyse().outputs()[0].kind() {
            Kind::Call { function, .. } => Self::of(function),
            _ => None,
        }
    }

    pub fn returns(&self, ty: Type) -> bool {
        self.result == ty.oid || ty.oid == pg_sys::TEXTOID && self.result == pg_sys::VARCHAROID
    }

    /// A call on the first input of an `Evaluator`. `None` if a value of the type cannot be passed.
    pub fn call_on(&self, ty: Type) -> Option<Expr> {
        let (no_state, input) = (std::ptr::null_mut(), Expr::column(0, 1, ty).0);
        let (cast, call) = (CoercionForm::COERCE_IMPLICIT_CAST, CoercionForm::COERCE_EXPLICIT_CALL);
        // SAFETY: the input is an expression of the type given, and the call gets the type that it declares.
        unsafe {
            let argument =
                pg_sys::coerce_to_target_type(no_state, input, ty.oid, self.argument, -1, COERCION_IMPLICIT, cast, -1);
            let args = list::of([Expr::optional(argument)?.0]);
            let call = Expr::of(pg_sys::makeFuncExpr(self.oid, self.result, args, Oid::INVALID, Oid::INVALID, call));
            pg_sys::assign_expr_collations(no_state, call.0);
            Some(call)
        }
    }
}

/// Quoted, and qualified, only where it must be.
pub fn function_name(function: Oid) -> String {
    Type { oid: pg_sys::REGPROCOID, ..Type::OID }.display(function.into())
}
