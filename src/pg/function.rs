//! Functions that SQL calls.

use super::error::{Code, Error, OrRaise};
use super::ports::attributes;
use super::trigger::Firing;
use super::value::{Type, Value};
use super::{expr::Expr, rows};
use pgrx::pg_sys::{self, Datum, NodeTag};

/// Exports a C function of the given name, which hands its call and `$body` to `$answer`.
#[macro_export]
macro_rules! export_sql_function {
    ($symbol:ident, $answer:path, $body:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($symbol)))]
            extern "C" fn info() -> &'static pgrx::pg_sys::Pg_finfo_record {
                &pgrx::pg_sys::Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $symbol(info: pgrx::pg_sys::FunctionCallInfo) -> pgrx::pg_sys::Datum {
                let body = $body;
                // SAFETY: PostgreSQL is calling, as the record above asks.
                unsafe { $answer(info, body) }
            }
        };
    };
}

/// Exports each `fn(&Call) -> Value` as a C function of the given name. It fails while the database has another
/// version of asql, unless the list begins with `answer_in_any_version:`.
#[macro_export]
macro_rules! sql_functions {
    ($($symbol:ident => $body:expr),* $(,)?) => { $crate::sql_functions!(answer: $($symbol => $body),*); };
    ($answer:ident: $($symbol:ident => $body:expr),* $(,)?) => {$(
        $crate::export_sql_function!($symbol, $crate::pg::function::Call::$answer, {
            let body: fn(&$crate::pg::function::Call) -> $crate::pg::value::Value = $body;
            body
        });
    )*};
}

pub struct Call(pg_sys::FunctionCallInfo);

impl Call {
    /// # Safety
    /// `info` must be that of a call in progress, and the calling frame must own nothing.
    #[inline]
    pub unsafe fn answer(info: pg_sys::FunctionCallInfo, body: impl FnOnce(&Call) -> Value) -> Datum {
        let checked = |call: &Call| {
            super::extension::check_version().or_raise();
            body(call)
        };
        // SAFETY: the caller promises the same.
        unsafe { Self::answer_in_any_version(info, checked) }
    }

    /// # Safety
    /// As for `answer`.
    #[inline]
    pub unsafe fn answer_in_any_version(info: pg_sys::FunctionCallInfo, body: impl FnOnce(&Call) -> Value) -> Datum {
        let result = super::error::guard(|| body(&Call(info)));
        // SAFETY: the call is in progress.
        unsafe { (*info).isnull = result.null };
        result.datum()
    }

    pub fn args(&self) -> impl ExactSizeIterator<Item = Value> + '_ {
        // SAFETY: a call has `nargs` arguments.
        unsafe { (*self.0).args.as_slice((*self.0).nargs as usize) }.iter().map(|arg| Value::new(arg.value, arg.isnull))
    }

    pub fn arg(&self, at: usize) -> Value {
        self.args().nth(at).expect("the SQL declaration has this argument")
    }

    pub fn required(&self, at: usize, what: &str) -> Value {
        self.arg(at).present().unwrap_or_else(|| {
            Error::new(Code::ERRCODE_NULL_VALUE_NOT_ALLOWED, format!("{what} cannot be NULL")).raise()
        })
    }

    /// For a function that takes any type there.
    pub fn arg_type(&self, at: i32) -> Option<Type> {
        // SAFETY: gives no type for a call that has no expression.
        let oid = unsafe { pg_sys::get_fn_expr_argtype((*self.0).flinfo, at) };
        (oid != pg_sys::Oid::INVALID).then(|| Type::new(oid, -1, pg_sys::Oid::INVALID))
    }

    /// Worked out once for each place that calls the function.
    pub fn arg_equalities(&self) -> &[super::equality::Equality] {
        type Equalities = Option<Vec<super::equality::Equality>>;
        // SAFETY: `fn_extra` is ours, and lives as long as `fn_mcxt`.
        unsafe {
            let info = &mut *(*self.0).flinfo;
            if info.fn_extra.is_null() {
                let args = match Expr::optional(info.fn_expr).map(Expr::kind) {
                    Some(super::expr::Kind::Call { args, .. }) => args,
                    _ => Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "the function must be called by name").raise(),
                };
                let equalities: Vec<_> = args.into_iter().map(|arg| super::equality::Equality::of(arg.ty())).collect();
                info.fn_extra = super::memory::within(info.fn_mcxt, || super::memory::attach(equalities)).cast();
            }
            (*info.fn_extra.cast::<Equalities>()).as_deref().unwrap_or_default()
        }
    }

    #[inline]
    pub fn firing(&self) -> Firing<'_> {
        // SAFETY: the type goes with the tag.
        let data = unsafe {
            Expr::optional((*self.0).context)
                .and_then(|context| context.cast::<pg_sys::TriggerData>(NodeTag::T_TriggerData))
        };
        let not_a_trigger = || {
            Error::new(Code::ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED, "the function must be called as a trigger")
                .raise()
        };
        Firing::of(data.unwrap_or_else(not_a_trigger))
    }

    /// Starts a set of rows. Fails unless the caller expects these types.
    pub fn rows(&self, types: &[Type]) -> RowSet {
        // SAFETY: this sets up, and checks, the store and descriptor of a set-returning call.
        unsafe {
            pg_sys::InitMaterializedSRF(self.0, pg_sys::MAT_SRF_USE_EXPECTED_DESC);
            let result = &*(*self.0).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            if !attributes(result.setDesc).iter().map(|attribute| attribute.atttypid).eq(types.iter().map(|ty| ty.oid))
            {
                Error::new(Code::ERRCODE_DATATYPE_MISMATCH, "the column list does not match the function's rows")
                    .raise();
            }
            RowSet(result.setResult, result.setDesc)
        }
    }
}

/// What a trigger function, or one that returns rows or nothing, answers. Before a row, it skips the row.
pub const NOTHING: Value = Value { bits: 0, null: false };

pub struct RowSet(*mut pg_sys::Tuplestorestate, pg_sys::TupleDesc);

impl RowSet {
    pub fn push(&self, row: &[Value]) {
        // SAFETY: the store and its descriptor last until the call has been answered.
        unsafe { rows::put(self.0, self.1, row) }
    }
}
