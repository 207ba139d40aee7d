//! What `CREATE LIVE` and `asql.changes` need to know of a Thing, a set or an `INTO` table.

use super::compile::{compiled, title};
use super::engine::{cool, maintaining, remedy};
use crate::catalog::{Parts, registry};
use crate::pg::Oid;
use crate::pg::error::{Code, Error};
use crate::pg::lock::Mode;
use crate::pg::relation::{Kind, Relation};

pub fn is_face(relation: Oid) -> bool {
    Parts::behind(relation).is_some()
}

/// The numbers of the columns that tell its rows apart, or none.
pub fn identifying_columns(relation: Oid) -> Vec<i16> {
    let numbers = Relation::open(relation, Mode::AccessShare).column_numbers();
    let thing = Parts::behind(relation).and_then(|(_, view)| compiled(view));
    let key = thing
        .filter(|thing| !thing.shape.repeats)
        .and_then(|thing| thing.shape.groups.iter().map(|(place, _)| numbers.get(*place).copied()).collect());
    key.unwrap_or_default()
}

/// Waits for the commits that would not know that it is live, and holds off the next.
pub fn see_out_commits(relation: Oid) {
    Parts::behind(relation).into_iter().for_each(|(_, view)| cool(view));
}

/// Reads a Thing as it is stored, which is what its logged keys are differences of.
pub fn as_stored(relation: Oid, read: impl FnOnce()) {
    let registry = registry();
    let is_foreign = || Relation::open(relation, Mode::AccessShare).kind() == Kind::Foreign;
    if registry.behind(relation).is_some_and(|entry| entry.is_set) || !is_face(relation) || !is_foreign() {
        return read();
    }
    let chain = registry.upstream(&[relation]);
    if chain.is_empty() || chain.iter().any(|entry| entry.stale.is_some()) {
        let view = Parts::behind(relation).map_or(relation, |(_, view)| view);
        let error = Error::new(
            Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            format!("{} cannot be followed while it is paused or stale", title(view)),
        );
        error.with_hint(format!("Keep your cursor, and go on after {}.", remedy(view))).raise();
    }
    maintaining(read);
}
