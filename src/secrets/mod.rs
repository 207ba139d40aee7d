//! Secrets, and the mailers that use them.

mod mailers;
mod vault;

pub use mailers::{Mailer, create_mailer};
pub use vault::{check_use, create_secret, init, reveal};

use crate::pg::error::{Code, Error};
use crate::pg::prepared::{Parameter, Statements};
use crate::pg::{Oid, acl, catalog, role};
use crate::syntax::{IfExists, Object};

const SQL: Statements = Statements(include_str!("owned.sql"));

/// The name of the role that owns a secret, a mailer or a cron.
fn owner_of(object: Object, name: &str) -> Option<String> {
    SQL.one("owner", &[object.noun().typed(), name.typed()]).map(|owner| owner.text())
}

/// Whether `user` has the rights of the object's owner. Only a superuser has those of a missing role.
pub fn check_owner(object: Object, name: &str, user: Oid) -> Result<(), Error> {
    let noun = object.noun();
    let Some(owner) = owner_of(object, name) else {
        let hint = format!("Make it with CREATE {}.", object.keyword());
        return Err(
            Error::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("{noun} \"{name}\" does not exist")).with_hint(hint)
        );
    };
    if acl::has_rights_of(user, catalog::find_role(&owner)) {
        return Ok(());
    }
    Err(acl::denied(format!("permission denied for {noun} {name}"))
        .with_hint("Only its owner, and that role's members, may use or manage it."))
}

/// For a `CREATE`: the owner to store, or `None` when there is nothing to do. It holds off a racing one.
pub fn claim_name(object: Object, name: &str, if_exists: IfExists) -> Option<String> {
    let noun = object.noun();
    crate::pg::lock::ValueLock::of_name(noun, name).acquire();
    let exists = format!("{noun} \"{name}\" already exists");
    match (owner_of(object, name), if_exists) {
        (None, _) => Some(catalog::role_name(role::current())),
        (Some(owner), IfExists::Replace) => {
            check_owner(object, name, role::current()).map_or_else(|error| error.raise(), |()| Some(owner))
        }
        (Some(_), IfExists::Skip) => {
            Error::new(Code::ERRCODE_DUPLICATE_OBJECT, exists + ", skipping").notice();
            None
        }
        (Some(_), IfExists::Fail) => Error::new(Code::ERRCODE_DUPLICATE_OBJECT, exists)
            .with_hint(format!("CREATE OR REPLACE {} replaces it.", object.keyword()))
            .raise(),
    }
}

/// Checks nothing.
pub fn remove(object: Object, name: &str) {
    SQL.run("remove", &[object.noun().typed(), name.typed()]);
}
