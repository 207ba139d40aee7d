//! `CREATE LIVE` and `DROP LIVE`. They only make or drop the trigger; the rest follows from that.

use super::follow::{check, key_of};
use super::notify::check_channel;
use super::{ROWS, TRUNCATE};
use crate::pg::error::{Code, Error, OrRaise, found_or_skipped, remark};
use crate::pg::lock::{self, Mode};
use crate::pg::parse::literal_at;
use crate::pg::relation::Relation;
use crate::pg::{Oid, acl, catalog};
use crate::syntax::{Fragment, IfExists, Name};
use crate::things;

fn owned(text: &str, name: &Name, mode: Mode) -> Result<Oid, Error> {
    let relation = things::find_as("relation", text, name, Mode::AccessShare, |_| true)?;
    if !acl::owns(relation) {
        let error =
            acl::denied(format!("must be owner of \"{name}\"")).with_hint("Only its owner says whether it is live.");
        return Err(error.at(text, name.offset));
    }
    lock::lock(relation, mode);
    Ok(relation)
}

pub fn create(text: &str, name: &Name, channel: Option<&Fragment>, if_exists: IfExists) {
    let oid = owned(text, name, Mode::ShareRowExclusive).or_raise();
    let refuse =
        |code, message: String, hint: &str, offset| Error::new(code, message).with_hint(hint).at(text, offset).raise();
    let relation = Relation::open(oid, Mode::None);
    match (ROWS.find(oid), if_exists) {
        (Some(trigger), _) if trigger.inherited => refuse(
            Code::ERRCODE_DUPLICATE_OBJECT,
            format!("\"{name}\" is a partition of a live table"),
            "Follow that table.",
            name.offset,
        ),
        (Some(_), IfExists::Skip) => return remark(format!("\"{name}\" is already live")).skip(),
        (Some(_), IfExists::Fail) => refuse(
            Code::ERRCODE_DUPLICATE_OBJECT,
            format!("\"{name}\" is already live"),
            "CREATE OR REPLACE LIVE changes its channel.",
            name.offset,
        ),
        _ => {}
    }
    check(&relation).map_err(|error| error.at(text, name.offset)).or_raise();
    if let Some(&part) =
        relation.tree()[1..].iter().find(|&&part| ROWS.find(part).is_some_and(|trigger| !trigger.inherited))
    {
        refuse(
            Code::ERRCODE_DUPLICATE_OBJECT,
            format!("its partition \"{}\" is already live", catalog::name(part)),
            "Drop that first.",
            name.offset,
        );
    }
    if key_of(&relation).is_empty() {
        let (reason, hint) = match things::is_face(oid) {
            true => (
                "its columns do not tell its rows apart",
                "Select every GROUP BY column, without DISTINCT or a set-returning function.",
            ),
            false => ("it has no primary key", "Followers tell rows apart by it, so add one."),
        };
        refuse(
            Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            format!("\"{name}\" cannot be live, because {reason}"),
            hint,
            name.offset,
        );
    }
    let given = channel.map_or_else(|| relation.name(), |channel| literal_at(text, channel));
    let offset = channel.map_or(name.offset, |channel| channel.offset);
    check_channel(&given).map_err(|error| error.at(text, offset)).or_raise();
    ROWS.install(oid, &given);
}

pub fn drop(text: &str, names: &[Name], if_exists: bool) {
    for name in names {
        let is_live = |&relation: &Oid| ROWS.find(relation).is_some_and(|trigger| !trigger.inherited);
        let missing = || {
            Error::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("\"{name}\" is not live"))
                .with_hint("asql.lives lists what is.")
                .at(text, name.offset)
        };
        let found =
            owned(text, name, Mode::AccessExclusive).and_then(|oid| Some(oid).filter(is_live).ok_or_else(missing));
        if let Some(relation) = found_or_skipped(found, if_exists) {
            [ROWS, TRUNCATE].into_iter().for_each(|spec| spec.remove(relation));
        }
    }
}
