//! Seeing what a query uses, also inside views and functions, at the places where PostgreSQL checks rights.

use super::ground::{Ground, Kind};
use crate::pg::error::guard;
use crate::pg::local::{Flag, Local};
use crate::pg::query::{Query, TableRef};
use crate::pg::routine::{Routine, Volatility, is_builtin};
use crate::pg::{acl, role, versions, xact};
use pgrx::pg_sys::{self, ObjectAccessType, Oid};
use std::collections::BTreeSet;
use std::ffi::c_void;

static WATCHING: Flag = Flag::new();
/// For each query that is being watched, the outermost first. `None` once its answer is this session's alone.
static SEEN: Local<Vec<Option<BTreeSet<Ground>>>> = Local::new();
/// The setting's value, while it is overridden.
static MOST_WORKERS: Local<Option<i32>> = Local::new();

/// Also gives what `work` used, unless that was a temporary table or a row security policy.
pub fn watched<T>(work: impl FnOnce() -> T) -> (T, Option<BTreeSet<Ground>>) {
    struct Finish;
    impl Drop for Finish {
        fn drop(&mut self) {
            SEEN.with(Vec::pop);
            if !WATCHING.is_raised()
                && let Some(most) = MOST_WORKERS.with(Option::take)
            {
                // SAFETY: puts back the setting's own value.
                unsafe { pg_sys::max_parallel_workers = most };
            }
        }
    }
    let home = Ground::new(Kind::Database, xact::database(), 0, role::current());
    SEEN.with(|seen| seen.push(Some([home].into())));
    let _finish = Finish;
    (WATCHING.raised(work), SEEN.with(|seen| seen.last_mut()?.take()))
}

/// Counts these as used by every query that is being watched.
pub fn adopt(grounds: impl Iterator<Item = Ground> + Clone) {
    SEEN.with(|seen| seen.iter_mut().flatten().for_each(|used| used.extend(grounds.clone())));
}

fn note(kind: Kind, object: Oid, column: i16, role: Oid) {
    adopt(std::iter::once(Ground::new(kind, object, column, role)));
}

fn share_nothing() {
    SEEN.with(|seen| seen.fill(None));
}

/// asql's own functions, such as the one behind `SHOW THING`, check rights where no hook sees it.
fn checks_rights_itself(function: Oid) -> bool {
    !is_builtin(function) && {
        let routine = Routine::of(function);
        routine.is_own(&routine.name)
            && routine.name != "cache"
            && routine.source.is_none()
            && routine.volatility != Volatility::Immutable
    }
}

fn note_function(function: Oid) {
    note(Kind::Function, function, 0, role::current());
    if !is_builtin(function) {
        // What it read in a parallel worker would go unseen. The leader sets up a plan before it starts any.
        // SAFETY: only this backend's copy of the setting changes, until `watched` puts it back.
        let most = unsafe { std::ptr::replace(&raw mut pg_sys::max_parallel_workers, 0) };
        MOST_WORKERS.with(|saved| _ = saved.get_or_insert(most));
    }
}

fn note_table(table: TableRef) {
    let role = table.reader.unwrap_or_else(role::current);
    // SAFETY: the query has locked the relation.
    let is_temporary = unsafe { pg_sys::get_rel_persistence(table.oid) } as u8 == pg_sys::RELPERSISTENCE_TEMP;
    // A partition that is read through its parent needs no rights, and its policies do not apply.
    if is_temporary || table.is_read && acl::row_security_applies(role, table.oid) {
        share_nothing();
    } else if table.is_read {
        note(Kind::Relation, table.oid, 0, role);
        table.columns.iter().for_each(|&column| note(Kind::Column, table.oid, column, role));
    }
}

static mut NEXT_ACCESS: pg_sys::object_access_hook_type = None;
static mut NEXT_LOOKUP: pg_sys::needs_fmgr_hook_type = None;

fn tables(query: Query) {
    if WATCHING.is_raised() {
        guard(|| query.relations().for_each(note_table));
    }
}

unsafe extern "C-unwind" fn access(
    kind: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: i32,
    more: *mut c_void,
) {
    if WATCHING.is_raised() {
        guard(|| match kind {
            ObjectAccessType::OAT_FUNCTION_EXECUTE if checks_rights_itself(object) => share_nothing(),
            ObjectAccessType::OAT_FUNCTION_EXECUTE => note_function(object),
            ObjectAccessType::OAT_NAMESPACE_SEARCH => note(Kind::Schema, object, 0, role::current()),
            _ => {}
        });
    }
    // SAFETY: hands its arguments on.
    unsafe { { NEXT_ACCESS }.into_iter().for_each(|next| next(kind, class, object, part, more)) }
}

/// The only hook that hears of a function that the planner inlines. It also hears of some that need no right.
unsafe extern "C-unwind" fn lookup(function: Oid) -> bool {
    if WATCHING.is_raised() {
        guard(|| acl::may_execute(role::current(), function).then(|| note_function(function)));
    }
    // SAFETY: hands its argument on.
    unsafe { { NEXT_LOOKUP }.is_some_and(|next| next(function)) }
}

pub(super) fn init() {
    use std::ptr::replace;
    versions::on_privilege_check(tables);
    // SAFETY: runs once, in the postmaster.
    unsafe {
        NEXT_ACCESS = replace(&raw mut pg_sys::object_access_hook, Some(access));
        NEXT_LOOKUP = replace(&raw mut pg_sys::needs_fmgr_hook, Some(lookup));
    }
}
