//! Bringing all of a Thing's objects in line with its view. Creating, refreshing, restoring and other
//! people's DDL all end here.

use super::carry::Moves;
use super::define::cycle;
use super::guard::check_into;
use super::{hidden, triggers};
use crate::catalog::{Entry, Links, Parts, news, now, registry};
use crate::feed;
use crate::jobs::board::{self, Work};
use crate::pg::catalog::{self, Object};
use crate::pg::error::{Code, Error, OrRaise, remark};
use crate::pg::lock::{self, Mode};
use crate::pg::relation::Relation;
use crate::pg::{Oid, acl, inval, spi, xact};
use crate::syntax::Kind;
use crate::things::compile::{Feed, Loaded, Thing, load, title};
use crate::things::engine::{
    check_rows, cool, due, fits_into, load_new, make_loud, matches_entry, remove_entry, request_rebuild, save_entry,
    settle_early,
};
use std::rc::Rc;

pub enum Occasion {
    /// The view is new. `before` is the entry of the one that it replaces.
    Defined {
        cause: &'static str,
        before: Option<Rc<Entry>>,
        moves: Option<Moves>,
        /// `ACT EXISTING`.
        acts: bool,
    },
    Refresh,
    /// Every part has arrived, and the rows too. Unless it `builds` now, the worker does so later.
    Restored {
        builds: bool,
    },
    /// Something that it depends on was altered. Any rebuilding waits for the commit.
    Altered,
}

/// Waits for commits that do not know of a new reader of these Things, and holds off the next.
pub fn lock_upstream(sources: &[Oid]) {
    let registry = registry();
    let mut views: Vec<Oid> = sources.iter().filter_map(|&source| Some(registry.behind(source)?.links.view)).collect();
    views.sort_by_key(|&view| registry.rank(view));
    views.into_iter().for_each(cool);
}

pub fn reconcile(links: Links, occasion: Occasion) {
    let owner = follow_owner(links);
    let Some(loaded) = load(links.view) else { return };
    let is_alteration = matches!(occasion, Occasion::Altered);
    let before = match &occasion {
        Occasion::Defined { before, .. } => before.clone(),
        _ => registry().entry(links.view).cloned(),
    };
    let thing = match &loaded.thing {
        // Privileges come and go without the Thing's consent. It is stale for as long as they are gone.
        Err(error)
            if is_alteration
                && (error.is(Code::ERRCODE_INSUFFICIENT_PRIVILEGE)
                    || before.as_ref().is_some_and(|entry| entry.stale.is_some())) =>
        {
            return;
        }
        Err(error) if is_alteration => refuse(links, error.clone()),
        _ => loaded.usable(links.view),
    };
    check_faces(links, &thing);
    let wanted = triggers::wanted(&thing, links);
    let missing: Vec<Oid> =
        wanted.iter().filter(|trigger| !trigger.exists(&thing.parts)).map(|trigger| trigger.table).collect();
    let indexes = links.into.map(|table| hidden::missing_into_indexes(&thing, table)).unwrap_or_default();
    let held = held_back(&thing, &occasion, before.as_deref());
    let is_sound = |entry: &Entry| {
        let is_whole = thing.obstacle.is_none() && missing.is_empty() && indexes.is_empty();
        let has_spare_history = thing.history.is_none() && thing.parts.find(Parts::HISTORY).is_some();
        is_whole
            && !has_spare_history
            && entry.stale.as_deref() == held
            && matches_entry(entry, &thing)
            && entry.watched == loaded.watched
    };
    // Until now the triggers were there, and on the same tables.
    let lost_triggers = is_alteration
        && !missing.is_empty()
        && before
            .as_ref()
            .is_some_and(|entry| entry.tables == thing.tables && entry.is_paused() == thing.options.paused);
    if is_alteration && before.as_deref().is_some_and(is_sound) {
        return;
    }
    if lost_triggers && xact::is_restoring() {
        return take_apart(links);
    }
    let sources = thing.source_relations();
    let is_new = |source: &&Oid| before.as_ref().is_none_or(|entry| !entry.sources.contains(source));
    let newly_watched = sources.iter().filter(is_new).filter(|_| !matches!(occasion, Occasion::Restored { .. }));
    match may_watch(owner, newly_watched.copied()) {
        Err(error) if is_alteration => return mark_stale(links, error.message()),
        checked => checked.or_raise(),
    }
    let redefined = before.as_ref().is_none_or(|entry| entry.fingerprint != thing.fingerprint);
    if redefined && !matches!(occasion, Occasion::Restored { .. }) && !thing.options.paused {
        // A writer skips updates to columns that are not in use, so none may span a change of definition.
        lock::lock_together(
            &thing
                .sources
                .iter()
                .filter(|source| source.feed == Feed::Triggers)
                .map(|source| source.oid)
                .collect::<Vec<_>>(),
            Mode::ShareRowExclusive,
        );
    }
    lock::lock_together(&missing, Mode::ShareRowExclusive);
    if redefined {
        lock_upstream(&sources);
    }
    lock::lock(links.view, Mode::Exclusive);
    if !loaded.watch.is_intact() {
        // All of the above may be outdated, as by a PAUSE or a RESUME that it has waited for.
        lock::unlock(links.view, Mode::Exclusive);
        return reconcile(links, occasion);
    }
    if lost_triggers {
        remark(format!("{} needs its triggers, so they are put back", title(links.view))).notice();
    }
    let is_store_new = mend(links, &thing, owner, &occasion, before.as_deref(), &indexes);
    record(links, &occasion, before.as_deref(), is_store_new, held);
}

/// Why it is not to be built here and now.
fn held_back(thing: &Thing, occasion: &Occasion, before: Option<&Entry>) -> Option<&'static str> {
    let is_resumed = !matches!(occasion, Occasion::Defined { .. }) && before.is_some_and(Entry::is_held);
    let sources = thing.source_relations();
    let must_wait = is_resumed || registry().held_source(&sources).is_some();
    match occasion {
        _ if thing.options.paused => Some(Entry::PAUSED),
        _ if must_wait => Some(Entry::BUILDING),
        Occasion::Restored { builds: false } => Some("it could not be built when it was restored"),
        _ => None,
    }
}

/// The Things that read this one would work on rows that are no longer kept. Each is built again after it.
pub fn hold_readers(view: Oid) {
    let readers: Vec<Oid> =
        registry().downstream(view).iter().filter(|entry| !entry.is_held()).map(|entry| entry.links.view).collect();
    // What this transaction has written still acts.
    readers.iter().filter(|&&reader| !due(reader).is_empty()).for_each(|&reader| settle_early(reader, None));
    for reader in readers {
        lock::lock_politely(&[reader], Mode::Exclusive);
        let entry = registry().entry(reader).filter(|entry| !entry.is_held()).cloned();
        entry
            .into_iter()
            .for_each(|entry| save_entry(&Entry { stale: Some(Entry::BUILDING.into()), ..Entry::clone(&entry) }));
    }
}

pub fn may_watch(owner: Oid, mut sources: impl Iterator<Item = Oid>) -> Result<(), Error> {
    let Some(source) = sources.find(|&source| !acl::may_add_trigger(owner, source)) else { return Ok(()) };
    let reason = format!("\"{}\" lacks TRIGGER on {}", catalog::role_name(owner), catalog::name(source));
    Err(acl::denied(reason).with_hint("A thing watches its sources, so grant it."))
}

#[track_caller]
fn refuse(links: Links, error: Error) -> ! {
    let message = format!("this would break {}: {}", title(links.view), error.message());
    error.with_message(message).with_hint("Drop or replace it first.").raise()
}

/// Ties the parts to the Thing's own relation, which a dump does not.
pub fn bind_parts(links: Links) {
    let into = links.into.filter(|&table| table != links.thing);
    Parts::of_view(links.view).all().chain(into).for_each(|part| Object::Relation(part).make_part_of(links.thing));
}

/// A restore with `--clean` drops each part on its own, the triggers first.
fn take_apart(links: Links) {
    lock::lock(links.view, Mode::Exclusive);
    registry().entry(links.view).into_iter().for_each(|entry| remove_entry(entry));
    Parts::of_view(links.view).all().chain(links.into).for_each(|part| Object::Relation(part).set_free());
}

fn mark_stale(links: Links, reason: String) {
    lock::lock(links.view, Mode::Exclusive);
    registry()
        .entry(links.view)
        .filter(|entry| !entry.is_paused())
        .into_iter()
        .for_each(|entry| save_entry(&Entry { stale: Some(reason.clone()), ..Entry::clone(entry) }));
}

/// The Thing's own relation says who owns all of it.
fn follow_owner(links: Links) -> Oid {
    let owner = catalog::relation_owner(links.thing).expect("the thing exists");
    if links.into.is_some_and(|table| catalog::relation_owner(table) != Some(owner))
        && catalog::relation_owner(links.view) == Some(owner)
    {
        let error = Error::new(
            Code::ERRCODE_FEATURE_NOT_SUPPORTED,
            format!("the INTO table of thing \"{}\" must have the thing's owner", catalog::name(links.thing)),
        );
        error.with_hint("Change the owner of the thing itself, with ALTER FOREIGN TABLE.").raise();
    }
    Parts::of_view(links.view).all().chain(links.into).for_each(|part| catalog::change_owner(part, owner));
    owner
}

fn check_faces(links: Links, thing: &Thing) {
    check_into(links);
    for face in links.into.into_iter().chain([links.thing]) {
        let relation = Relation::open(face, Mode::AccessShare);
        if !fits_into(&relation, thing)
            || relation.uses_inheritance()
            || Parts::behind(face).is_none_or(|(_, view)| view != links.view)
        {
            refuse(
                links,
                Error::new(
                    Code::ERRCODE_FEATURE_NOT_SUPPORTED,
                    format!(
                        "\"{}\" must keep its columns and its label, and cannot inherit or be inherited",
                        relation.name()
                    ),
                ),
            );
        }
    }
}

/// Makes what is missing. True if the stored rows had to be replaced.
fn mend(
    links: Links,
    thing: &Thing,
    owner: Oid,
    occasion: &Occasion,
    before: Option<&Entry>,
    indexes: &[String],
) -> bool {
    let parts = &thing.parts;
    let unmoved = Moves::none(&thing.shape);
    let moves = if let Occasion::Defined { moves: Some(moves), .. } = occasion { moves } else { &unmoved };
    let is_store_new = hidden::mend_store(thing, owner, moves);
    hidden::mend_history(thing, owner, moves, before.is_none_or(|entry| entry.fingerprint != thing.fingerprint));
    // A row type that has gained a field hashes differently.
    let rehashed = before.is_some_and(|entry| entry.fingerprint != thing.fingerprint)
        && thing.shape.visible_groups().any(|(_, group)| !group.is_self_contained());
    for table in links.into.filter(|_| rehashed).into_iter() {
        thing.owner.run(|| spi::execute(&format!("REINDEX TABLE {}", catalog::qualified(table))));
    }
    indexes.iter().for_each(|statement| thing.owner.run(|| spi::execute(statement)));
    let wanted = triggers::wanted(thing, links);
    triggers::remove_unwanted(before.map_or(&[], |entry| &entry.tables), parts, &wanted);
    wanted.iter().for_each(|trigger| trigger.install(parts, links.thing));
    wanted
        .iter()
        .map(|trigger| trigger.table)
        .chain(thing.tables.iter().copied())
        .for_each(|table| triggers::keep_firing(table, parts));
    bind_parts(links);
    inval::invalidate(links.view);
    xact::next_command();
    is_store_new
}

/// Writes the entry, and rebuilds unless the stored rows still hold.
fn record(links: Links, occasion: &Occasion, before: Option<&Entry>, is_store_new: bool, held: Option<&str>) {
    let loaded: Rc<Loaded> = load(links.view).expect("the thing is locked");
    let thing = loaded.usable(links.view);
    let current = registry().entry(links.view).cloned();
    let entry = Entry {
        links,
        is_set: thing.options.kind() == Kind::Set,
        fingerprint: thing.fingerprint,
        sources: thing.source_relations(),
        tables: thing.tables.clone(),
        watched: loaded.watched.clone(),
        uses_code: thing.uses_code,
        stale: held.map(Into::into).or(thing.obstacle.clone()),
        clock: current.as_ref().map_or_else(now, |entry| entry.clock),
        expires: current.as_ref().and_then(|entry| entry.expires),
        hot: current.as_ref().map_or_else(Vec::new, |entry| entry.hot.clone()),
    };
    save_entry(&entry);
    if registry().upstream(&entry.sources).iter().any(|upstream| upstream.links.view == links.view) {
        let name = catalog::name(links.thing);
        cycle(&name, &name).raise();
    }
    if is_store_new {
        // They will be told only of rows that come.
        registry().readers(links.view).iter().for_each(|&(reader, _)| request_rebuild(reader, "definition changed"));
    }
    if is_store_new || entry.is_set && matches!(occasion, Occasion::Defined { .. }) {
        feed::restart(links.thing);
    }
    // For the pruning, and for the Things that have been waiting for this one.
    if thing.history.is_some() || before.is_some_and(Entry::is_held) {
        board::post_at_commit(Work::Upkeep, 0);
    }
    if held.is_some() {
        return hold_readers(links.view);
    }
    let was_stale = before.is_some_and(|before| before.stale.is_some());
    if was_stale {
        news::tell_at_commit(links.thing);
    }
    let is_empty = |table: &Oid| Relation::open(*table, Mode::AccessShare).has_no_pages();
    let only_empty_partitions_came = |before: &Entry| {
        before.tables.iter().all(|table| entry.tables.contains(table))
            && entry.tables.iter().filter(|table| !before.tables.contains(table)).all(is_empty)
    };
    let still_holds = |before: &Entry| {
        before.stale.is_none()
            && !is_store_new
            && before.fingerprint == entry.fingerprint
            && only_empty_partitions_came(before)
    };
    let cause = match occasion {
        Occasion::Defined { cause, .. } => cause,
        Occasion::Refresh => "refresh",
        Occasion::Restored { .. } => "restore",
        Occasion::Altered if current.as_deref().is_some_and(still_holds) => return,
        Occasion::Altered
            if before
                .is_some_and(|before| before.fingerprint == entry.fingerprint && before.tables != entry.tables) =>
        {
            "partitions changed"
        }
        Occasion::Altered => "definition changed",
    };
    request_rebuild(links.view, cause);
    match occasion {
        Occasion::Defined { acts: true, .. } if !entry.is_set => make_loud(links.view),
        // Only its clock can have changed it.
        Occasion::Refresh if thing.tick.is_some() && !was_stale && !is_store_new => make_loud(links.view),
        _ => {}
    }
    if entry.is_set {
        // Any other set is loaded by the worker, after the commit.
        if matches!(occasion, Occasion::Defined { .. }) {
            load_new(links.view);
        }
        if matches!(occasion, Occasion::Altered) || thing.resident().is_none() {
            check_rows(&thing);
        }
    } else if !matches!(occasion, Occasion::Altered) || was_stale {
        settle_early(links.view, None);
    }
}
