//! Fixed SQL over asql's own tables: planned once, run as a superuser on the latest rows.

use super::local::Local;
use super::memory::within;
use super::ports::attributes;
use super::role::RunAs;
use super::snapshot::Pinned;
use super::text::to_server;
use super::value::{Type, Value};
use super::{HashMap, Oid};
use pgrx::pg_sys::{self, Datum};
use std::ptr::null_mut;
use std::rc::Rc;

/// A job table is often empty when it is analysed, and large when the plan runs.
const SETTINGS: [(&std::ffi::CStr, &str); 6] = [
    (c"search_path", "pg_catalog, pg_temp"),
    (c"enable_seqscan", "off"),
    (c"enable_bitmapscan", "off"),
    (c"enable_hashjoin", "off"),
    (c"enable_mergejoin", "off"),
    (c"jit", "off"),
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

#[derive(Default)]
struct Cache {
    plans: HashMap<(usize, &'static str), pg_sys::SPIPlanPtr>,
    superuser: Option<Rc<RunAs>>,
}

static CACHE: Local<Cache> = Local::new();

impl Statements {
    pub fn text(&self, name: &str) -> &'static str {
        let section = self.0.split("-- name: ").find_map(|section| section.strip_prefix(name)?.strip_prefix('\n'));
        section.expect("the file has this statement")
    }

    /// The rows are in the current memory context. A statement must always get the same types.
    pub fn run(&self, name: &'static str, args: &[(Type, Value)]) -> Vec<Vec<Value>> {
        let superuser = CACHE.with(|cache| cache.superuser.clone()).unwrap_or_else(|| {
            let superuser = Rc::new(RunAs::new(Oid::from_u32(pg_sys::BOOTSTRAP_SUPERUSERID), SETTINGS));
            CACHE.with(|cache| cache.superuser.insert(superuser).clone())
        });
        superuser.run(|| self.execute(name, args))
    }

    /// The first column of the first row.
    pub fn one(&self, name: &'static str, args: &[(Type, Value)]) -> Option<Value> {
        self.run(name, args).first()?.first()?.present()
    }

    fn execute(&self, name: &'static str, args: &[(Type, Value)]) -> Vec<Vec<Value>> {
        let mut datums: Vec<Datum> = args.iter().map(|(_, value)| value.datum()).collect();
        let nulls: Vec<u8> = args.iter().map(|(_, value)| if value.null { b'n' } else { b' ' }).collect();
        let key = (self.0.as_ptr() as usize, name);
        // SAFETY: the arrays have one item per argument, and the rows are copied before `SPI_finish`.
        unsafe {
            let caller = pg_sys::CurrentMemoryContext;
            pg_sys::SPI_connect();
            let plan = CACHE.with(|cache| cache.plans.get(&key).copied()).unwrap_or_else(|| {
                let mut types: Vec<Oid> = args.iter().map(|(ty, _)| ty.oid).collect();
                let plan = pg_sys::SPI_prepare_cursor(
                    to_server(self.text(name)),
                    args.len() as i32,
                    types.as_mut_ptr(),
                    pg_sys::CURSOR_OPT_GENERIC_PLAN as i32,
                );
                pg_sys::SPI_keepplan(plan);
                CACHE.with(|cache| *cache.plans.entry(key).or_insert(plan))
            });
            // It is kept while the rows are copied, since fetching a toasted value needs one.
            let snapshot = Pinned::latest();
            pg_sys::SPI_execute_snapshot(
                plan,
                datums.as_mut_ptr(),
                nulls.as_ptr().cast(),
                snapshot.get().0,
                null_mut(),
                false,
                true,
                0,
            );
            let copy = |table: &pg_sys::SPITupleTable, at: usize| {
                let value = |(number, attribute): (i32, &pg_sys::FormData_pg_attribute)| {
                    let mut null = false;
                    Type::of(attribute).copy(Value::new(
                        pg_sys::SPI_getbinval(*table.vals.add(at), table.tupdesc, number, &mut null),
                        null,
                    ))
                };
                (1..).zip(attributes(table.tupdesc)).map(value).collect()
            };
            let rows = pg_sys::SPI_tuptable
                .as_ref()
                .map(|table| within(caller, || (0..table.numvals as usize).map(|at| copy(table, at)).collect()));
            pg_sys::SPI_finish();
            rows.unwrap_or_default()
        }
    }
}
