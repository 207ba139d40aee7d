//! Who owns a secret, a mailer or a cron. Each is a row, and has a deed: an empty view with its owner.

use super::SQL;
use crate::catalog::STORE_SCHEMA;
use crate::jobs;
use crate::jobs::board::{self, Work};
use crate::pg::error::{Code, Error};
use crate::pg::prepared::Parameter;
use crate::pg::role::RunAs;
use crate::pg::value::stable_hash;
use crate::pg::{Oid, acl, catalog, role, spi, xact};
use crate::syntax::{IfExists, Object, quote_ident};

const PREFIX: &str = "deed of ";

pub fn is_deed(schema: &str, relation: &str) -> bool {
    schema == STORE_SCHEMA && relation.starts_with(PREFIX)
}

pub fn owner_of(deed: &str) -> Option<Oid> {
    catalog::relation_owner(catalog::find_relation(STORE_SCHEMA, deed)?)
}

fn deed_of(object: Object, name: &str) -> Option<String> {
    SQL.one("deed", &[object.noun().typed(), name.typed()]).map(|deed| deed.text())
}

/// It shows the start of the name, for when PostgreSQL lists what a role owns.
fn make_deed(object: Object, name: &str) -> String {
    let start: String = name.chars().filter(char::is_ascii).take(28).collect();
    let (deed, owner) =
        (format!("{PREFIX}{} {start} {:x}", object.noun(), stable_hash(name.as_bytes())), role::current());
    RunAs::superuser().run(|| {
        spi::execute(&format!("CREATE VIEW {STORE_SCHEMA}.{} AS SELECT", quote_ident(&deed)));
        catalog::change_owner(catalog::find_relation(STORE_SCHEMA, &deed).expect("it was just made"), owner);
    });
    xact::next_command();
    deed
}

/// Whether `user` has the rights of the object's owner.
pub fn check_owner(object: Object, name: &str, user: Oid) -> Result<(), Error> {
    let noun = object.noun();
    let Some(deed) = deed_of(object, name) else {
        let hint = format!("Make it with CREATE {}.", object.keyword());
        return Err(
            Error::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("{noun} \"{name}\" does not exist")).with_hint(hint)
        );
    };
    if acl::has_rights_of(user, owner_of(&deed)) {
        return Ok(());
    }
    Err(acl::denied(format!("permission denied for {noun} {name}"))
        .with_hint("Only its owner, and that role's members, may use or manage it."))
}

/// For a `CREATE`: the deed to store, or `None` when there is nothing to do. It holds off a racing one.
pub fn claim_name(object: Object, name: &str, if_exists: IfExists) -> Option<String> {
    let noun = object.noun();
    crate::pg::lock::ValueLock::of_name(noun, name).acquire();
    let exists = || Error::new(Code::ERRCODE_DUPLICATE_OBJECT, format!("{noun} \"{name}\" already exists"));
    match (deed_of(object, name), if_exists) {
        (None, _) => Some(make_deed(object, name)),
        (Some(deed), IfExists::Replace) => {
            check_owner(object, name, role::current()).map_or_else(|error| error.raise(), |()| Some(deed))
        }
        (Some(_), IfExists::Skip) => {
            exists().skip();
            None
        }
        (Some(_), IfExists::Fail) => {
            exists().with_hint(format!("CREATE OR REPLACE {} replaces it.", object.keyword())).raise()
        }
    }
}

/// Checks nothing.
pub fn remove(object: Object, name: &str) {
    for deed in deed_of(object, name).into_iter() {
        catalog::find_relation(STORE_SCHEMA, &deed)
            .into_iter()
            .for_each(|view| catalog::Object::Relation(view).remove());
        xact::next_command();
        remove_deeded(&deed);
    }
}

/// Removes the row of a deed, unless that is still there.
pub fn remove_deeded(deed: &str) {
    if owner_of(deed).is_none() {
        // In the order in which a run that is ending locks them.
        SQL.one("cron_of", &[deed.typed()])
            .into_iter()
            .for_each(|cron| jobs::forget(jobs::cron_table(), Some(&cron.text())));
        SQL.run("remove", &[deed.typed()]);
        // The worker sees whether that was the last secret.
        board::post_at_commit(Work::Upkeep, 0);
    }
}
