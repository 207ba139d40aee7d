//! Whether a Thing's stored rows can be trusted.

use crate::catalog::{Entry, now, registry};
use crate::pg::relation::Relation;
use crate::pg::{Oid, xact};
use crate::things::compile::{Feed, Store, Thing, load, title};

/// Whether writers keep it current; else the reason why not.
#[inline]
pub fn upkeep<'a>(entry: &'a Entry, thing: &'a Thing) -> Result<(), &'a str> {
    match entry.stale.as_ref().or(thing.obstacle.as_ref()) {
        Some(reason) => Err(reason),
        None if !matches_entry(entry, thing) => Err("its definition changed"),
        None if thing.misses_writes => Err("its triggers were disabled or dropped"),
        None => Ok(()),
    }
}

#[inline]
pub fn matches_entry(entry: &Entry, thing: &Thing) -> bool {
    entry.fingerprint == thing.fingerprint && entry.tables == thing.tables
}

/// The stored rows, if writers keep them.
#[inline]
pub fn kept_store<'a>(entry: &Entry, thing: &'a Thing) -> Option<&'a Store> {
    thing.store.as_ref().filter(|_| upkeep(entry, thing).is_ok())
}

#[inline]
pub fn has_expired(entry: &Entry) -> bool {
    entry.expires.is_some_and(|expires| now() >= expires)
}

/// Whether a statement still running has changed source rows that have not been captured yet. A
/// parallel worker knows none of its leader's changes.
#[inline]
pub fn has_unseen_rows(entry: &Entry) -> bool {
    xact::has_written()
        && (xact::is_parallel_worker() || entry.tables.iter().copied().any(Relation::has_unfired_triggers))
}

/// Why reads run the query, whatever their snapshot.
pub fn staleness(view: Oid) -> Option<String> {
    staleness_besides(view, &mut Vec::new())
}

/// Each Thing is looked at once, however many paths lead to it.
fn staleness_besides(view: Oid, seen: &mut Vec<Oid>) -> Option<String> {
    if seen.contains(&view) {
        return None;
    }
    seen.push(view);
    let loaded = load(view)?;
    let thing = match &loaded.thing {
        Ok(thing) => thing,
        Err(error) => return Some(error.message()),
    };
    let Some(entry) = registry().entry(view).cloned() else {
        return Some("it has not been built in this database".into());
    };
    if let Some(held) = registry().held_source(&entry.sources).filter(|_| !entry.is_paused()) {
        return Some(format!("it reads {}, which is stale", title(held.links.view)));
    }
    if let Err(reason) = upkeep(&entry, thing) {
        return Some(reason.into());
    }
    if has_expired(&entry) {
        return Some(
            if thing.tick.is_some_and(|tick| !tick.always) { "new day" } else { "its clock has moved on" }.into(),
        );
    }
    thing.sources.iter().find_map(|source| match source.feed {
        Feed::Thing(upstream) => {
            staleness_besides(upstream, seen).map(|_| format!("it reads {}, which is stale", title(upstream)))
        }
        _ => None,
    })
}

/// What a stale Thing is waiting for.
pub fn remedy(view: Oid) -> &'static str {
    let registry = registry();
    let chain = registry.entry(view).map_or_else(Vec::new, |entry| registry.upstream(&[entry.links.thing]));
    if chain.iter().any(|entry| entry.is_paused()) {
        "RESUME THING"
    } else if chain.iter().any(|entry| entry.is_building()) {
        "the end of the build"
    } else {
        "REFRESH THING"
    }
}
