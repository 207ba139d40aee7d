//! The objects that a query used, and whether it still could.

use crate::pg::routine::is_builtin;
use crate::pg::{acl, catalog, versions};
use pgrx::pg_sys::{self, AclMaskHow, AclResult::ACLCHECK_OK, Datum, Oid, SysCacheIdentifier as Cache};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// With the role itself. Either may be dropped, and its OID given again.
    Database,
    Schema,
    Function,
    Relation,
    /// Number 0 is the whole row.
    Column,
}

/// One object, and the role whose rights let the query use it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ground {
    kind: Kind,
    object: u32,
    column: i16,
    role: u32,
}

/// Which version of a catalog row is current. `VACUUM` and `ANALYZE` update in place, and so keep it.
fn row_version(cache: Cache::Type, object: Oid, second_key: Datum) -> Option<u64> {
    // SAFETY: each caller gives the keys of its cache, and the row is read before it is released.
    unsafe {
        let row = pg_sys::SearchSysCache(cache as i32, object.into(), second_key, Datum::null(), Datum::null());
        let (header, place) = row.as_ref().map(|row| (row.t_data, row.t_self))?;
        let writer = (*header).t_choice.t_heap.t_xmin.into_inner();
        pg_sys::ReleaseSysCache(row);
        Some(u64::from(writer) << 32 | u64::from(place.ip_blkid.bi_lo) << 16 | u64::from(place.ip_posid))
    }
}

impl Ground {
    pub const BYTES: usize = 11;

    pub(super) fn new(kind: Kind, object: Oid, column: i16, role: Oid) -> Self {
        Self { kind, object: object.to_u32(), column, role: role.to_u32() }
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        out.push(self.kind as u8);
        out.extend(self.column.to_ne_bytes());
        out.extend([self.object, self.role].map(u32::to_ne_bytes).as_flattened());
    }

    pub fn from_bytes(&[kind, c0, c1, o0, o1, o2, o3, r0, r1, r2, r3]: &[u8; Self::BYTES]) -> Self {
        Self {
            kind: [Kind::Database, Kind::Schema, Kind::Function, Kind::Relation, Kind::Column][usize::from(kind)],
            column: i16::from_ne_bytes([c0, c1]),
            object: u32::from_ne_bytes([o0, o1, o2, o3]),
            role: u32::from_ne_bytes([r0, r1, r2, r3]),
        }
    }

    /// Changes with the object's definition. `None` if it is gone, or an answer that used it cannot be shared now.
    pub fn version(&self) -> Option<[u64; 3]> {
        let (object, role) = (Oid::from_u32(self.object), Oid::from_u32(self.role));
        let of = |cache, object| row_version(cache, object, Datum::null());
        let version = match self.kind {
            Kind::Database => [of(Cache::DATABASEOID, object)?, of(Cache::AUTHOID, role)?, 0],
            Kind::Schema => [of(Cache::NAMESPACEOID, object)?, 0, 0],
            Kind::Function => [of(Cache::PROCOID, object)?, 0, 0],
            Kind::Relation => [
                of(Cache::RELOID, object)?,
                row_version(Cache::RULERELNAME, object, c"_RETURN".as_ptr().into()).unwrap_or(0),
                // Another relation, perhaps a temporary one, may have come to hide it.
                // SAFETY: the relation exists.
                unsafe { pg_sys::RelationIsVisible(object) }.into(),
            ],
            Kind::Column if self.column == 0 => [of(Cache::RELOID, object)?, 0, 0],
            Kind::Column => [row_version(Cache::ATTNUM, object, self.column.into())?, 0, 0],
        };
        self.is_allowed(object, role).then_some(version)
    }

    fn is_allowed(&self, object: Oid, role: Oid) -> bool {
        let select = pg_sys::ACL_SELECT as pg_sys::AclMode;
        // SAFETY: all take plain integers, and `missing` keeps a dropped column from raising an error.
        unsafe {
            let table = || pg_sys::pg_class_aclcheck(object, role, select) == ACLCHECK_OK;
            let columns = |how| pg_sys::pg_attribute_aclcheck_all(object, role, select, how) == ACLCHECK_OK;
            match self.kind {
                Kind::Database => true,
                Kind::Schema => versions::check_schema_privilege(role, object, pg_sys::ACL_USAGE as _) == ACLCHECK_OK,
                Kind::Function => {
                    acl::may_execute(role, object)
                        && (is_builtin(object) || !catalog::is_temporary_schema(pg_sys::get_func_namespace(object)))
                }
                Kind::Relation => {
                    (table() || columns(AclMaskHow::ACLMASK_ANY)) && !acl::row_security_applies(role, object)
                }
                Kind::Column if self.column == 0 => table() || columns(AclMaskHow::ACLMASK_ALL),
                Kind::Column => {
                    let missing = &mut false;
                    table()
                        || pg_sys::pg_attribute_aclcheck_ext(object, self.column, role, select, missing) == ACLCHECK_OK
                }
            }
        }
    }
}

static CATALOG_CHANGES: AtomicU64 = AtomicU64::new(0);

/// While this stays the same, so does the version of every ground.
pub fn catalog_changes() -> u64 {
    CATALOG_CHANGES.load(Relaxed)
}

pub(super) fn init() {
    unsafe extern "C-unwind" fn relation(_: Datum, _: Oid) {
        CATALOG_CHANGES.fetch_add(1, Relaxed);
    }
    unsafe extern "C-unwind" fn row(_: Datum, _: i32, _: u32) {
        CATALOG_CHANGES.fetch_add(1, Relaxed);
    }
    // SAFETY: the callbacks only count.
    unsafe {
        pg_sys::CacheRegisterRelcacheCallback(Some(relation), Datum::null());
        for cache in [Cache::DATABASEOID, Cache::AUTHOID, Cache::AUTHMEMROLEMEM, Cache::NAMESPACEOID, Cache::PROCOID] {
            pg_sys::CacheRegisterSyscacheCallback(cache as i32, Some(row), Datum::null());
        }
    }
}
