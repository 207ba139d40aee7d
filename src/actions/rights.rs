//! Who may act, and as whom. It is checked at `CREATE`, and again whenever jobs run.

use crate::pg::error::{Code, Error};
use crate::pg::prepared::{Parameter, Statements};
use crate::pg::{Oid, acl, catalog, xact};
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};

const SQL: Statements = Statements(include_str!("rights.sql"));

/// These are marks on roles, read from the catalog. They are settings only so that `ALTER ROLE` takes
/// them, from a superuser alone.
static THINGS_WRITE: GucSetting<bool> = GucSetting::<bool>::new(false);
static OUTBOUND: GucSetting<bool> = GucSetting::<bool>::new(false);

pub fn init() {
    let marks = [
        (c"asql.things_write", c"Marks a role as a profile that actions may run as.", &THINGS_WRITE),
        (c"asql.outbound", c"Lets a role's objects send webhooks and mail.", &OUTBOUND),
    ];
    for (name, about, setting) in marks {
        GucRegistry::define_bool_guc(
            name,
            about,
            c"Set it with ALTER ROLE.",
            setting,
            GucContext::Suset,
            GucFlags::default(),
        );
    }
}

/// What `ALTER ROLE ... SET` has stored.
pub fn role_setting(role: Oid, name: &str) -> Option<String> {
    SQL.one("role_setting", &[role.typed(), name.typed(), xact::database().typed()]).map(|value| value.text())
}

fn is_marked(role: Oid, mark: &str) -> bool {
    role_setting(role, mark)
        .and_then(|value| SQL.one("is_on", &[value.as_str().typed()]))
        .is_some_and(|on| on.is_true())
}

fn mark_hint(role: Oid, mark: &str) -> String {
    format!(
        "A superuser can run ALTER ROLE {} SET {mark} = on.",
        catalog::shortest_identifier(&catalog::role_name(role))
    )
}

/// The role that a `DO` runs as.
pub fn profile(name: Option<&str>, owner: Oid) -> Result<Oid, Error> {
    let Some(name) = name else { return Ok(owner) };
    let missing = || {
        Error::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("role \"{name}\" does not exist"))
            .with_hint("Write a role after TO, or CURRENT_USER.")
    };
    let role = catalog::find_role(name).ok_or_else(missing)?;
    if !is_marked(role, "asql.things_write") {
        return Err(acl::denied(format!("role \"{name}\" is not marked with asql.things_write"))
            .with_hint(mark_hint(role, "asql.things_write")));
    }
    if !acl::may_become(owner, role) {
        let message = format!("role \"{}\" may not act as \"{name}\"", catalog::role_name(owner));
        return Err(acl::denied(message).with_hint("The owner must be able to SET ROLE to the profile."));
    }
    Ok(role)
}

pub fn check_outbound(owner: Oid) -> Result<(), Error> {
    if acl::has_rights_of(owner, None) || is_marked(owner, "asql.outbound") {
        return Ok(());
    }
    let message = format!("role \"{}\" may not send webhooks or mail without asql.outbound", catalog::role_name(owner));
    Err(acl::denied(message).with_hint(mark_hint(owner, "asql.outbound")))
}
