//! `DROP THING` and `REFRESH THING`.

use super::define::resolve;
use super::reconcile::{Occasion, reconcile};
use crate::catalog::{Entry, Face, Links, Options, Parts, registry};
use crate::pg::error::{Code, Error, OrRaise, amend, found_or_skipped, pointing_at};
use crate::pg::lock::{self, Claim, Mode};
use crate::pg::snapshot::with_any_snapshot;
use crate::pg::xact::Committer;
use crate::pg::{Oid, acl, catalog, routine};
use crate::syntax::{Kind, Name};
use crate::things::compile::{Thing, load, title};
use crate::things::engine::{build, has_expired, move_clock, stop_computing, upkeep};
use crate::things::reading::{kind_of, view_of};
use std::rc::Rc;

/// Takes no lock. The error points at the name in `text`.
pub fn find(kind: Kind, text: &str, name: &Name) -> Result<Oid, Error> {
    find_as(kind.noun(), text, name, Mode::None, |relation| view_of(relation).is_some() && kind_of(relation) == kind)
        .map_err(|error| error.with_hint("SHOW THINGS and SHOW CELLS list those that you can see."))
}

/// Finds a relation that must be what `noun` says. The error points at the name in `text`.
pub fn find_as(noun: &str, text: &str, name: &Name, mode: Mode, is_one: impl Fn(Oid) -> bool) -> Result<Oid, Error> {
    let error = match pointing_at(text, name.offset, || resolve(name, mode)) {
        Some(relation) if is_one(relation) => return Ok(relation),
        Some(_) => Error::new(Code::ERRCODE_WRONG_OBJECT_TYPE, format!("\"{name}\" is not a {noun}")),
        None => Error::new(Code::ERRCODE_UNDEFINED_TABLE, format!("{noun} \"{name}\" does not exist")),
    };
    Err(error.at(text, name.offset))
}

pub fn check_owner(thing: Oid) -> Result<Oid, Error> {
    if acl::owns(thing) { Ok(thing) } else { Err(acl::not_owner(kind_of(thing).noun(), catalog::name(thing))) }
}

fn owned(kind: Kind, text: &str, name: &Name) -> Result<Oid, Error> {
    check_owner(find(kind, text, name)?).map_err(|error| error.at(text, name.offset))
}

pub fn links_of(thing: Oid) -> Links {
    let gone = || Error::new(Code::ERRCODE_UNDEFINED_TABLE, "the thing was dropped by another transaction").raise();
    let view = view_of(thing).unwrap_or_else(gone);
    registry().entry(view).map(|entry| entry.links).unwrap_or_else(|| {
        let is_table =
            crate::pg::relation::Relation::open(thing, Mode::AccessShare).kind() == crate::pg::relation::Kind::Table;
        Links { view, thing, into: if is_table { Some(thing) } else { Parts::of_view(view).find_face(Face::Into) } }
    })
}

/// Waits for the Thing's writers before its own lock, which they will want when they commit.
pub fn lock_for_removal(thing: Oid, sources: Mode) -> Links {
    let registry = registry();
    let (upstream, tables): (Vec<Oid>, Vec<Oid>) = registry
        .behind(thing)
        .iter()
        .flat_map(|entry| &entry.sources)
        .partition(|&&source| registry.behind(source).is_some());
    registry.behind(thing).into_iter().for_each(|entry| stop_computing(entry.links.view));
    lock::lock_together(&tables, sources);
    super::reconcile::lock_upstream(&upstream);
    lock::lock(thing, Mode::AccessExclusive);
    links_of(thing)
}

pub fn drop_things(kind: Kind, text: &str, names: &[Name], if_exists: bool, cascade: bool) {
    let things = Vec::from_iter(names.iter().filter_map(|name| found_or_skipped(owned(kind, text, name), if_exists)));
    things.iter().for_each(|&thing| remove_parts_with(lock_for_removal(thing, Mode::AccessExclusive)));
    let reword = |error: Error| {
        let message = error.message().replacen("foreign table", kind.noun(), 1);
        error.with_message(message).at(text, names[0].offset)
    };
    amend(|| catalog::drop_relations(&things, cascade), reword);
}

/// A Thing that was restored but never built has parts that PostgreSQL does not know to be its own.
fn remove_parts_with(links: Links) {
    if registry().entry(links.view).is_none() {
        let parts = Parts::of_view(links.view);
        super::reconcile::bind_parts(links);
        super::triggers::remove_unwanted(
            &routine::own("capture").map(catalog::tables_with_trigger_of).unwrap_or_default(),
            &parts,
            &[],
        );
    }
}

/// A Thing that the caller may manage, locked against being dropped.
pub fn find_owned(text: &str, name: &Name) -> Oid {
    let thing = owned(Kind::Thing, text, name).or_raise();
    lock::lock(thing, Mode::AccessShare);
    thing
}

pub fn refresh(text: &str, name: &Name) {
    let links = links_of(find_owned(text, name));
    let is_building = registry().entry(links.view).is_some_and(|entry| entry.is_building());
    if is_building || Options::of(links.view).is_some_and(|options| options.paused) {
        let state = if is_building { "waiting to be built" } else { "paused" };
        let error =
            Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, format!("{} is {state}", title(links.view)));
        error.at(text, name.offset).with_hint("RESUME THING returns once it is built.").raise();
    }
    reconcile(links, Occasion::Refresh);
}

/// The entry of a Thing that could be computed now. If another session is at it, the worker must look again, in
/// case that fails.
fn ready(links: Links) -> Option<(Rc<Entry>, Rc<Thing>)> {
    lock::lock(links.thing, Mode::AccessShare);
    if Claim::exists(links.view) {
        Error::new(Code::ERRCODE_LOCK_NOT_AVAILABLE, "another session is computing the thing").raise();
    }
    let thing = load(links.view)?.thing.as_ref().ok().filter(|thing| thing.obstacle.is_none())?.clone();
    Some((registry().entry(links.view)?.clone(), thing))
}

/// For the worker: a Thing that has been resumed.
pub fn build_if_due(links: Links, committer: &Committer) {
    if ready(links).is_some_and(|(entry, _)| entry.is_building()) {
        with_any_snapshot(|| reconcile(links, Occasion::Altered));
        build(links.view, committer);
    }
}

/// For the worker: a Thing whose clock has moved on, or anything stale that can be built again.
pub fn refresh_if_due(links: Links) {
    let Some((entry, thing)) = ready(links).filter(|(entry, _)| !entry.is_held()) else { return };
    if has_expired(&entry) && upkeep(&entry, &thing).is_ok() {
        move_clock(links.view);
    } else if has_expired(&entry) || entry.stale.is_some() {
        with_any_snapshot(|| reconcile(links, Occasion::Refresh));
    }
}
