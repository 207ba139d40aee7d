//! Following DDL. Whatever a statement alters, PostgreSQL announces to its own caches; listening to
//! that finds the Things concerned without knowing every kind of statement.

use super::drop::links_of;
use super::guard::{check_into, refuse_reshaping, skips_truncate};
use super::reconcile::{Occasion, reconcile};
use super::triggers;
use crate::catalog::{Entry, Face, Parts, STORE_SCHEMA, registry};
use crate::pg::error::{Code, Error, amend, attempt};
use crate::pg::inval::{self, Changed, Recording};
use crate::pg::lock::{Mode, ValueLock};
use crate::pg::snapshot::{Snapshot, with_any_snapshot};
use crate::pg::utility::Utility;
use crate::pg::{catalog, xact};
use crate::resident;
use crate::things::compile::{Feed, Thing, compiled, load, title};
use crate::things::engine::{before_reading, remove_entry, request_rebuild};
use std::rc::Rc;

const RESTORE_LOCK: ValueLock = ValueLock { object: 0, space: 0, value: 0, mode: Mode::Exclusive };

/// How far a statement can have changed what it touched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    KeepsResults,
    Any,
    RewritesRows,
    Regenerates,
}

/// Runs one of ASQL's own statements, which may concern other Things as well.
pub fn own_ddl(work: impl FnOnce()) {
    let recording = Recording::start();
    work();
    xact::next_command();
    follow(&recording.finish(), Effect::Any);
}

pub fn around_ddl(statement: &mut Utility, run: &dyn Fn(&Utility)) {
    if xact::is_binary_upgrade() {
        return run(statement);
    }
    if let Some(table) = statement.copied_table() {
        // COPY reads under the active snapshot, so it needs a new one to see an early settle.
        let settled = before_reading(&mut [table].into_iter(), Snapshot::active());
        return if settled {
            crate::pg::snapshot::Pinned::statement().get().run(|| run(statement))
        } else {
            run(statement)
        };
    }
    let is_top_level = statement.is_top_level;
    statement.skip_truncating(|table, alone| skips_truncate(table, alone && is_top_level));
    if xact::is_restoring() {
        statement.replace_trigger_from("asql");
    }
    statement.reshaped_table().into_iter().for_each(refuse_reshaping);
    let effect = match (statement.keeps_results(), statement.retypes_column()) {
        (true, _) => Effect::KeepsResults,
        _ if statement.regenerates_column() => Effect::Regenerates,
        (_, true) => Effect::RewritesRows,
        _ => Effect::Any,
    };
    let may_complete = statement.may_complete_a_restore();
    let (recording, before) = (Recording::start(), registry());
    amend(|| run(statement), name_things);
    if registry().table.is_none() {
        // The extension was dropped.
        before.entries().filter(|entry| entry.is_set).for_each(|entry| resident::forget_at_commit(entry.links.view));
    }
    if xact::has_written() && registry().table.is_some() {
        xact::next_command();
        let changed = recording.finish();
        if may_complete && xact::is_restoring() {
            // The connections of a parallel restore take turns, so each sees what the others brought.
            RESTORE_LOCK.acquire();
            inval::catch_up();
        }
        follow(&changed, effect);
        if may_complete {
            with_any_snapshot(|| adopt_restored(changed));
        }
    }
}

/// PostgreSQL's refusals name the hidden view, which says little after a rename.
fn name_things(error: Error) -> Error {
    if !error.is(Code::ERRCODE_FEATURE_NOT_SUPPORTED) && !error.is(Code::ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST)
        || !error.detail().contains(STORE_SCHEMA)
    {
        return error;
    }
    let mut detail = error.detail();
    for entry in registry().entries() {
        let (parts, thing) = (
            Parts::of_view(entry.links.view),
            format!("{} {}", if entry.is_set { "set" } else { "thing" }, catalog::shortest_name(entry.links.thing)),
        );
        for suffix in [Parts::READS, Parts::WHEN, Parts::VIEW] {
            let view = format!("view {STORE_SCHEMA}.{}", catalog::shortest_identifier(&parts.name(suffix)));
            detail = detail.replace(&format!("rule _RETURN on {view}"), &thing).replace(&view, &thing);
        }
    }
    error.with_detail(detail)
}

fn follow(changed: &Changed, effect: Effect) {
    let registry = registry();
    let touches = |entry: &Entry| {
        entry
            .watched
            .iter()
            .chain(&entry.links.into)
            .chain([&entry.links.thing])
            .any(|relation| changed.relations.contains(relation))
    };
    let concerned = |entry: &&Rc<Entry>| {
        touches(entry)
            || changed.code && (entry.uses_code || entry.stale.is_some())
            || changed.roles && entry.stale.is_some()
    };
    let entries = registry.by_rank(registry.entries().filter(concerned));
    if !entries.is_empty() {
        with_any_snapshot(|| entries.into_iter().for_each(|entry| follow_one(entry, changed, effect)));
    }
}

fn follow_one(entry: &Entry, changed: &Changed, effect: Effect) {
    let links = entry.links;
    if catalog::relation_name(links.view).is_none() {
        // The jobs of a foreign table are removed at the commit.
        if links.into == Some(links.thing) {
            crate::jobs::forget(links.thing, None);
        }
        return remove_entry(entry);
    }
    let parts = Parts::of_view(links.view);
    let with_triggers = entry.tables.iter().copied().chain(links.into).chain(parts.find(Parts::ROWS));
    with_triggers
        .filter(|table| changed.relations.contains(table))
        .for_each(|table| triggers::keep_firing(table, &parts));
    if links.into.is_some_and(|table| changed.relations.contains(&table)) {
        check_into(links);
    }
    if effect == Effect::KeepsResults {
        return;
    }
    // PostgreSQL refuses to retype a column that the query names, but not one that it reads unnamed.
    let reads_unnamed = |thing: &Rc<Thing>| {
        thing
            .sources
            .iter()
            .any(|source| (source.any_column || source.whole) && changed.relations.contains(&source.oid))
    };
    if effect == Effect::RewritesRows
        && load(links.view).is_some_and(|loaded| loaded.thing.as_ref().is_ok_and(reads_unnamed))
    {
        request_rebuild(links.view, "column retyped");
    }
    if effect == Effect::Regenerates && entry.tables.iter().any(|table| changed.relations.contains(table)) {
        request_rebuild(links.view, "column generated anew");
    }
    if entry.stale.is_none() {
        return reconcile(links, Occasion::Altered);
    }
    // The statement is not to blame if a Thing that was already stale cannot be built.
    if let Err(error) = attempt(|| reconcile(links, Occasion::Altered)) {
        Error::new(Code::ERRCODE_WARNING, format!("{} stays stale: {}", title(links.view), error.message())).warn();
    }
}

/// A dump brings triggers after rows, so a Thing that has all its triggers can be built. What it lacked
/// when the restore ended, such as a grant, may come at any time.
fn adopt_restored(mut changed: Changed) {
    let mut waiting = catalog::labelled(|label| Face::Thing.is_in(label) || Face::Cells.is_in(label));
    waiting.retain(|&thing| registry().behind(thing).is_none() && Parts::behind(thing).is_some());
    while let Some(at) = waiting.iter().position(|&thing| is_complete(thing, &changed)) {
        let links = links_of(waiting.swap_remove(at));
        if let Err(error) = attempt(|| reconcile(links, Occasion::Restored { builds: true })) {
            Error::new(Code::ERRCODE_WARNING, format!("{} is restored stale: {}", title(links.view), error.message()))
                .warn();
            _ = attempt(|| reconcile(links, Occasion::Restored { builds: false }));
        }
        changed.relations.extend(links.into.into_iter().chain([links.thing]));
    }
}

fn is_complete(relation: crate::pg::Oid, changed: &Changed) -> bool {
    let Some((_, view)) = Parts::behind(relation) else { return false };
    let is_near = |loaded: &Rc<crate::things::compile::Loaded>| {
        loaded.watched.iter().any(|watched| changed.relations.contains(watched))
    };
    let by_label = changed.relations.iter().any(|&table| Parts::behind(table).is_some_and(|(_, other)| other == view));
    if load(view).filter(|loaded| by_label || is_near(loaded)).is_none() {
        return false;
    }
    let Some(thing) = compiled(view).filter(|_| registry().entry(view).is_none()) else {
        return false;
    };
    let links = links_of(relation);
    let upstream_built =
        thing.sources.iter().all(|source| source.feed == Feed::Triggers || registry().behind(source.oid).is_some());
    let has_indexes = thing.obstacle.is_none()
        && links.into.is_none_or(|table| super::hidden::missing_into_indexes(&thing, table).is_empty());
    upstream_built && has_indexes && triggers::wanted(&thing, links).iter().all(|trigger| trigger.exists(&thing.parts))
}
