//! Keeping everyone else from writing to, or constraining, the tables that asql writes.

use crate::catalog::{Entry, Links, Parts, registry};
use crate::feed;
use crate::pg::error::{Code, Error};
use crate::pg::lock::Mode;
use crate::pg::relation::{Persistence, Relation};
use crate::pg::trigger::{Firing, Timing, Trigger};
use crate::pg::{Oid, acl, catalog, routine, xact};
use crate::things::compile::title;
use crate::things::engine::TriggerSpec;
use std::rc::Rc;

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
    let face = registry().behind(table).map(|entry| entry.links.view);
    if alone && face.is_some() {
        refusal(table, face).raise();
    }
    holds_definitions(table) || writer_of(table).is_some()
}

/// All of the extension's tables do, but for those of its jobs.
fn holds_definitions(table: Oid) -> bool {
    catalog::relation_schema(table) == "asql" && !["job", "act_log"].contains(&&*catalog::name(table))
}

/// The view of the Thing that this relation shows or stores.
fn writer_of(table: Oid) -> Option<Oid> {
    let registry = registry();
    let stores = |entry: &&Rc<Entry>| {
        entry.watched.contains(&table)
            && [Parts::ROWS, Parts::HISTORY]
                .into_iter()
                .any(|part| Parts::of_view(entry.links.view).find(part) == Some(table))
    };
    registry.behind(table).or_else(|| registry.entries().find(stores)).map(|entry| entry.links.view)
}

/// Before the statement runs: `USING` would write rows past the guard, and an index that is built
/// concurrently would outlive a later refusal.
pub fn refuse_reshaping(table: Oid) {
    if let Some(view) = writer_of(table).filter(|_| acl::owns(table)) {
        let message = format!(
            "cannot change the columns of \"{}\" or make them unique, because {} writes it",
            catalog::name(table),
            title(view)
        );
        Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message)
            .with_hint("Change its query with CREATE OR REPLACE.")
            .raise();
    }
}

/// Settling bypasses all of these, and could not undo a commit for them.
pub fn check_into(links: Links) {
    let Some(table) = links.into.and_then(|table| Relation::try_open(table, Mode::AccessShare)) else { return };
    let parts = Parts::of_view(links.view);
    let is_live = |trigger: &Trigger| trigger.name == feed::TRIGGER && Some(trigger.function) == routine::own("live");
    let offence = if table.triggers().iter().any(|trigger| !GUARD.matches(trigger, &parts) && !is_live(trigger)) {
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
