//! Privileges.

use super::error::{Code, Error};
use super::{role, versions};
use pgrx::pg_sys::{self, AclMode, AclResult::ACLCHECK_OK, Oid};

const SELECT: AclMode = pg_sys::ACL_SELECT as _;

fn has(role: Oid, relation: Oid, privilege: u32) -> bool {
    // SAFETY: takes plain integers.
    unsafe { pg_sys::pg_class_aclcheck(relation, role, privilege as AclMode) == ACLCHECK_OK }
}

pub fn may_select(role: Oid, relation: Oid) -> bool {
    has(role, relation, pg_sys::ACL_SELECT)
}

/// With no columns, any one will do, as for `count(*)`.
pub fn may_select_columns(role: Oid, relation: Oid, columns: &[i16]) -> bool {
    // SAFETY: all take plain integers.
    let by_column = || unsafe {
        let allowed = |&column: &i16| pg_sys::pg_attribute_aclcheck(relation, column, role, SELECT) == ACLCHECK_OK;
        let any = pg_sys::AclMaskHow::ACLMASK_ANY;
        columns.iter().all(allowed) && pg_sys::pg_attribute_aclcheck_all(relation, role, SELECT, any) == ACLCHECK_OK
    };
    may_select(role, relation) || by_column()
}

pub fn may_add_trigger(role: Oid, relation: Oid) -> bool {
    has(role, relation, pg_sys::ACL_TRIGGER)
}

pub fn may_execute(role: Oid, function: Oid) -> bool {
    versions::check_function_privilege(role, function, pg_sys::ACL_EXECUTE as _) == ACLCHECK_OK
}

pub fn row_security_applies(role: Oid, relation: Oid) -> bool {
    // SAFETY: takes plain integers.
    unsafe { pg_sys::check_enable_rls(relation, role, true) == pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32 }
}

pub fn owns(relation: Oid) -> bool {
    versions::owns_relation(role::current(), relation)
}

pub fn is_monitor() -> bool {
    // SAFETY: takes plain integers.
    unsafe { pg_sys::has_privs_of_role(role::current(), Oid::from_u32(pg_sys::ROLE_PG_MONITOR)) }
}

#[track_caller]
pub fn denied(message: impl AsRef<str>) -> Error {
    Error::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message)
}

#[track_caller]
pub fn not_owner(noun: &str, name: impl std::fmt::Display) -> Error {
    denied(format!("must be owner of {noun} {name}")).with_hint("Only its owner manages it.")
}

pub fn may_insert(relation: Oid) -> bool {
    has(role::current(), relation, pg_sys::ACL_INSERT)
}

pub fn may_truncate(relation: Oid) -> bool {
    has(role::current(), relation, pg_sys::ACL_TRUNCATE)
}

pub fn may_update(relation: Oid) -> bool {
    has(role::current(), relation, pg_sys::ACL_UPDATE)
}

/// Only a superuser has the rights of a role that is missing.
pub fn has_rights_of(user: Oid, role: Option<Oid>) -> bool {
    // SAFETY: both take plain integers.
    unsafe { role.map_or_else(|| pg_sys::superuser_arg(user), |role| pg_sys::has_privs_of_role(user, role)) }
}

/// Whether `SET ROLE` would work.
pub fn may_become(user: Oid, role: Oid) -> bool {
    versions::may_set_role(user, role)
}

pub fn owns_database() -> bool {
    versions::owns_database(role::current(), super::xact::database())
}
