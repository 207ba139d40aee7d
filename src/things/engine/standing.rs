//! Whether a Thing's stored rows can be trusted.

use crate::catalog::{Entry, registry};
use crate::pg::relation::Relation;
use crate::pg::{Oid, xact};
use crate::things::compile::{Feed, Store, Thing, load, now, title};

/// The stored rows, if writers keep them; else the reason why not.
#[inline]
pub fn kept_store<'a>(entry: &'a Entry, thing: &'a Thing) -> Result<&'a Store, &'a str> {
    match (&entry.stale, &thing.store) {
        (Some(reason), _) | (_, Err(reason)) => Err(reason),
        _ if entry.fingerprint != thing.fingerprint || entry.tables != thing.tables => Err("its definition changed"),
        (_, Ok(store)) => Ok(store),
    }
}

#[inline]
pub fn has_expired(entry: &Entry) -> bool {
    entry.expires.is_some_and(|expires| now() >= expires)
}

/// Whether a statement still running has changed source rows that have not been captured yet.
#[inline]
pub fn has_unseen_rows(entry: &Entry) -> bool {
    xact::has_written() && entry.tables.iter().copied().any(Relation::has_unfired_triggers)
}

/// Why reads run the query, whatever their snapshot.
pub fn staleness(view: Oid) -> Option<String> {
    let loaded = load(view)?;
    let thing = match &loaded.thing {
        Ok(thing) => thing,
        Err(error) => return Some(error.message()),
    };
    let Some(entry) = registry().entry(view).cloned() else {
        return Some("it has not been built in this database".into());
    };
    if let Err(reason) = kept_store(&entry, thing) {
        return Some(reason.into());
    }
    if has_expired(&entry) {
        return Some(
            if thing.tick.is_some_and(|tick| !tick.always) { "new day" } else { "its clock has moved on" }.into(),
        );
    }
    thing.sources.iter().find_map(|source| match source.feed {
        Feed::Thing(upstream) => staleness(upstream).map(|_| format!("it reads {}, which is stale", title(upstream))),
        _ => None,
    })
}
