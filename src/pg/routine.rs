//! What the catalog says about functions.

use super::catalog::{self, CatalogRow};
use super::ports;
use super::text::{from_server, to_server};
use super::value::{Type, Value};
use pgrx::pg_sys::{self, Oid, SysCacheIdentifier as Cache};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Volatility {
    Immutable,
    Stable,
    Volatile,
}

pub struct Routine {
    pub oid: Oid,
    pub name: String,
    pub schema: Oid,
    pub volatility: Volatility,
    /// The body, unless it is compiled code.
    pub source: Option<String>,
    /// Changes when its behaviour may, but not when it is renamed.
    pub behaviour: Vec<u8>,
}

pub fn is_builtin(object: Oid) -> bool {
    object.to_u32() < pg_sys::FirstNormalObjectId
}

impl Routine {
    pub fn of(oid: Oid) -> Self {
        let row = CatalogRow::find(Cache::PROCOID, oid).expect("a function in use exists");
        // SAFETY: the row is from pg_proc.
        let form = unsafe { row.form::<pg_sys::FormData_pg_proc>() };
        let mut behaviour = vec![form.provolatile as u8, form.proisstrict.into(), form.prosecdef.into()];
        if !is_builtin(oid) {
            let parts = [
                pg_sys::Anum_pg_proc_prosrc,
                pg_sys::Anum_pg_proc_probin,
                pg_sys::Anum_pg_proc_prosqlbody,
                pg_sys::Anum_pg_proc_proconfig,
                pg_sys::Anum_pg_proc_proargdefaults,
            ];
            parts.into_iter().for_each(|part| Type::BYTEA.put(&mut behaviour, row.get(part)));
            behaviour.extend(CatalogRow::find(Cache::AGGFNOID, oid).iter().flat_map(CatalogRow::bytes));
        }
        let compiled = ports::COMPILED_LANGUAGES.contains(&form.prolang);
        let source =
            (!compiled && !is_builtin(oid)).then(|| match row.get(pg_sys::Anum_pg_proc_prosqlbody).present() {
                Some(_) => {
                    let print = pg_sys::F_PG_GET_FUNCTION_SQLBODY.into();
                    // SAFETY: the function has a parsed body to print.
                    Value::of(unsafe { pg_sys::OidFunctionCall1Coll(print, Oid::INVALID, oid.into()) }).text()
                }
                None => row.get(pg_sys::Anum_pg_proc_prosrc).text(),
            });
        let volatility = match form.provolatile as u8 {
            pg_sys::PROVOLATILE_IMMUTABLE => Volatility::Immutable,
            pg_sys::PROVOLATILE_STABLE => Volatility::Stable,
            _ => Volatility::Volatile,
        };
        // SAFETY: a name is terminated.
        let name = unsafe { from_server(form.proname.data.as_ptr()) };
        Self { oid, name, schema: form.pronamespace, volatility, source, behaviour }
    }

    /// Whether it is the extension's function of this name.
    pub fn is_own(&self, name: &str) -> bool {
        self.name == name && catalog::schema_name(self.schema) == "asql"
    }

    /// The functions that PostgreSQL knows it to use: an aggregate's parts, or those in a parsed body.
    pub fn parts(&self) -> Vec<Oid> {
        let mut parts = Vec::new();
        let keys = [pg_sys::ProcedureRelationId, self.oid];
        catalog::scan(ports::DEPEND_RELATION, Some((ports::DEPEND_DEPENDER_INDEX, &keys)), |row| {
            if let [_, _, _, class, object, ..] = row.values[..]
                && class.oid() == pg_sys::ProcedureRelationId
            {
                parts.push(object.oid());
            }
        });
        parts
    }

    /// The users' functions with this name, in the schemas that `may_be_meant` takes.
    pub fn named(name: &str, may_be_meant: impl Fn(Oid) -> bool) -> Vec<Oid> {
        let none = pg_sys::Datum::null();
        // SAFETY: the list holds rows of pg_proc, read before it is released.
        let mut found: Vec<Oid> = unsafe {
            let name = to_server(name);
            pg_sys::truncate_identifier(name, std::ffi::CStr::from_ptr(name).count_bytes() as i32, false);
            let list = pg_sys::SearchSysCacheList(Cache::PROCNAMEARGSNSP as i32, 1, name.into(), none, none);
            let members = (*list).members.as_slice((*list).n_members as usize);
            let forms = members
                .iter()
                .map(|&member| &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_proc>(&raw mut (*member).tuple));
            let found = forms
                .filter(|form| {
                    !is_builtin(form.oid)
                        && !catalog::is_temporary_schema(form.pronamespace)
                        && may_be_meant(form.pronamespace)
                })
                .map(|form| form.oid)
                .collect();
            pg_sys::ReleaseCatCacheList(list);
            found
        };
        found.sort_by_key(|oid| oid.to_u32());
        found
    }
}

/// One of the extension's functions that has no namesake. Checks no privilege.
pub fn own(name: &str) -> Option<Oid> {
    Routine::named(name, |schema| catalog::schema_name(schema) == "asql").pop()
}
