//! Fixed SQL over asql's own tables: planned once, run as a superuser on the latest rows.

use super::local::Local;
use super::parse::Parsed;
use super::plan::{CachedPlan, Rows};
use super::role::RunAs;
use super::snapshot::Pinned;
use super::value::{Type, Value};
use super::{HashMap, Oid, xact};
use pgrx::pg_sys;
use std::ffi::CStr;
use std::rc::Rc;

/// A job table is often empty when it is analysed, and large when the plan runs.
const PLANNING: [(&CStr, &str); 5] = [
    (c"search_path", "pg_catalog, pg_temp"),
    (c"enable_seqscan", "off"),
    (c"enable_bitmapscan", "off"),
    (c"enable_hashjoin", "off"),
    (c"enable_mergejoin", "off"),
];

pub trait Parameter: Into<Value> {
    const TYPE: Type;

    fn typed(self) -> (Type, Value) {
        (Self::TYPE, self.into())
    }
}

impl Parameter for i64 {
    const TYPE: Type = Type::INT8;
}

impl Parameter for bool {
    const TYPE: Type = Type::BOOL;
}

impl Parameter for Oid {
    const TYPE: Type = Type::OID;
}

impl Parameter for &str {
    const TYPE: Type = Type::TEXT;
}

impl<T: Parameter> Parameter for Option<T> {
    const TYPE: Type = T::TYPE;
}

/// A file of statements, each after a line `-- name: its_name`.
pub struct Statements(pub &'static str);

struct Prepared {
    plan: CachedPlan,
    superuser: RunAs,
}

static PREPARED: Local<HashMap<(usize, &'static str), Rc<Prepared>>> = Local::new();

impl Statements {
    pub fn text(&self, name: &str) -> &'static str {
        let section = self.0.split("-- name: ").find_map(|section| section.strip_prefix(name)?.strip_prefix('\n'));
        section.expect("the file has this statement")
    }

    fn prepared(&self, name: &'static str) -> Rc<Prepared> {
        let key = (self.0.as_ptr() as usize, name);
        PREPARED.with(|all| all.get(&key).cloned()).unwrap_or_else(|| {
            let superuser = RunAs::new(Oid::from_u32(pg_sys::BOOTSTRAP_SUPERUSERID), PLANNING);
            let prepared = Rc::new(Prepared { plan: CachedPlan::default(), superuser });
            PREPARED.with(|all| all.insert(key, prepared.clone()));
            prepared
        })
    }

    /// Under the active snapshot. Its rows are computed as whoever takes them. A statement must always get the same types.
    pub fn start(&self, name: &'static str, args: &[(Type, Value)]) -> Rows {
        let prepared = self.prepared(name);
        let plan = prepared.plan.get(&prepared.superuser, || {
            let types: Vec<Type> = args.iter().map(|&(ty, _)| ty).collect();
            Parsed::one(self.text(name)).analyse_with(&types, None).expand()
        });
        prepared.superuser.run_with_any_settings(|| plan.start(args, &[]))
    }

    /// The rows are in the current memory context. Names in the statement were looked up when it was planned.
    pub fn run(&self, name: &'static str, args: &[(Type, Value)]) -> Vec<Vec<Value>> {
        let run = || {
            let mut rows = self.start(name, args);
            let types = rows.types();
            let copy = |row: &[Value]| types.iter().zip(row).map(|(ty, &value)| ty.copy(value)).collect();
            std::iter::from_fn(|| rows.next().map(copy)).collect()
        };
        xact::next_command();
        let rows = self.prepared(name).superuser.run_with_any_settings(|| Pinned::latest().get().run(run));
        xact::next_command();
        rows
    }

    /// For a statement that prints or reads names as it runs, which the caller's search path must not bend.
    pub fn run_naming(&self, name: &'static str, args: &[(Type, Value)]) -> Vec<Vec<Value>> {
        RunAs::superuser().run(|| self.run(name, args))
    }

    /// The first column of the first row.
    pub fn one(&self, name: &'static str, args: &[(Type, Value)]) -> Option<Value> {
        self.run(name, args).first()?.first()?.present()
    }
}
