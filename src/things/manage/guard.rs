//! Keeping everyone else from writing to, or constraining, the tables that asql writes.

use crate::catalog::{Links, Parts, registry};
use crate::pg::error::{Code, Error};
use crate::pg::lock::Mode;
use crate::pg::relation::{Persistence, Relation};
use crate::pg::trigger::{Firing, Timing};
use crate::pg::{Oid, catalog, xact};
use crate::things::compile::title;
use crate::things::engine::TriggerSpec;

pub const GUARD: TriggerSpec = TriggerSpec { suffix: "_guard", timing: Timing::BeforeEachRow, function: "guard" };

fn refusal(table: Oid, view: Option<Oid>) -> Error {
    let writer = view.map_or_else(|| "asql".into(), title);
    let error = Error::new(
        Code::ERRCODE_WRONG_OBJECT_TYPE,
        format!("cannot change table \"{}\", which only {writer} writes", catalog::name(table)),
    );
    error.with_hint("Change the tables that the thing reads.")
}

/// Returns only if the write is to be skipped: this database computes those rows itself.
pub fn refuse_write(firing: &Firing) {
    if !xact::is_logical_replication() && !xact::is_restoring() {
        refusal(firing.relation(), firing.trigger().argument.and_then(|id| Parts(id).view())).raise();
    }
}

/// Whether `TRUNCATE` should pass over this table. Tools that empty every table need that, and the
/// table follows its sources anyway. Only a statement that aims at it `alone` is refused.
pub fn skips_truncate(table: Oid, alone: bool) -> bool {
    let registry = registry();
    let face = registry.behind(table).map(|entry| entry.links.view);
    if alone && face.is_some() {
        refusal(table, face).raise();
    }
    face.is_some()
        || registry.table == Some(table)
        || registry.entries().any(|entry| {
            entry.watched.contains(&table) && Parts::of_view(entry.links.view).find(Parts::ROWS) == Some(table)
        })
}

/// Settling bypasses all of these, and could not undo a commit for them.
pub fn check_into(links: Links) {
    let Some(table) = links.into.and_then(|table| Relation::try_open(table, Mode::AccessShare)) else { return };
    let parts = Parts::of_view(links.view);
    let offence = if table.triggers().iter().any(|trigger| !GUARD.matches(trigger, &parts)) {
        "triggers or foreign keys"
    } else if table.has_constraints_or_rules() || table.indexes().iter().any(|index| index.constrains) {
        "constraints, unique indexes or rules"
    } else if table.persistence() != Persistence::Logged || table.uses_inheritance() || table.is_partition() {
        "a parent, a child or unlogged storage"
    } else {
        return;
    };
    let message = format!(
        "table \"{}\" cannot have {offence}, because thing \"{}\" writes it",
        table.name(),
        catalog::name(links.thing)
    );
    Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message)
        .with_hint("An INTO table takes plain indexes, grants, policies and publications.")
        .raise();
}
