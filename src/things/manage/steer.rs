//! `PAUSE THING`, `RESUME THING` and `SET THING`.

use super::drop::{find_owned, links_of};
use super::reconcile::{Occasion, hold_readers, may_watch, reconcile};
use super::triggers;
use crate::catalog::{Entry, Links, Options, Parts, registry};
use crate::jobs::board::{self, Work};
use crate::pg::error::{Code, Error, OrRaise};
use crate::pg::lock::{self, Mode};
use crate::pg::{Oid, catalog};
use crate::syntax::{Name, Steering};
use crate::things::compile::{load, title};
use crate::things::engine::{acts_on_rebuilds, cool, due, save_entry, settle_early, stop_computing};

/// Gives the view of a Thing that now waits to be built.
pub fn steer(text: &str, name: &Name, steering: Steering) -> Option<Oid> {
    let links = links_of(find_owned(text, name));
    match steering {
        Steering::Pause => pause(links),
        Steering::Resume => resume(links),
        Steering::Shadow(shadow) => change(links, |options| {
            if options.edges.is_empty() {
                let error = Error::new(
                    Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                    format!("{} has no WHEN", title(links.view)),
                );
                error.at(text, name.offset).with_hint("SHADOW and LIVE say whether its actions run.").raise();
            }
            options.edges.iter_mut().for_each(|edge| edge.shadow = shadow);
        }),
        Steering::Keep(days) => {
            // Before the Thing's lock, for which its writers would wait while this waited for readers.
            let obsolete = Parts::of_view(links.view).find(Parts::HISTORY).filter(|_| days == 0);
            lock::lock_politely(
                &obsolete.into_iter().chain([links.view]).collect::<Vec<_>>(),
                if days == 0 { Mode::AccessExclusive } else { Mode::Exclusive },
            );
            cool(links.view);
            change(links, |options| options.keep_days = days);
            reconcile(links, Occasion::Altered);
            // For the pruning.
            board::post_at_commit(Work::Upkeep, 0);
        }
    }
    let is_building = registry().entry(links.view).is_some_and(|entry| entry.is_building());
    (steering == Steering::Resume && is_building).then_some(links.view)
}

fn options(view: Oid) -> Options {
    let incomplete =
        || Error::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("the definition of {} is incomplete", title(view)));
    Options::of(view).unwrap_or_else(|| incomplete().with_hint("Create the thing again.").raise())
}

fn change(links: Links, change: impl FnOnce(&mut Options)) {
    lock::lock_politely(&[links.view], Mode::Exclusive);
    let mut options = options(links.view);
    change(&mut options);
    options.save(links.view);
}

/// It works on a Thing that cannot run its query, too.
fn pause(links: Links) {
    if options(links.view).paused {
        return;
    }
    let tables = || registry().entry(links.view).map_or_else(Vec::new, |entry| entry.tables.clone());
    stop_computing(links.view);
    lock::lock_politely(&tables(), Mode::AccessExclusive);
    // What this transaction has written still acts.
    if !due(links.view).is_empty() {
        settle_early(links.view, None);
    }
    change(links, |options| options.paused = true);
    hold_readers(links.view);
    triggers::remove_unwanted(&tables(), &Parts::of_view(links.view), &[]);
    if let Some(entry) = registry().entry(links.view) {
        save_entry(&Entry { stale: Some(Entry::PAUSED.into()), ..Entry::clone(entry) });
    }
}

fn resume(links: Links) {
    if !options(links.view).paused {
        return;
    }
    let thing = load(links.view).expect("it is locked").usable(links.view);
    let owner = catalog::relation_owner(links.thing).expect("it is locked");
    may_watch(owner, thing.sources.iter().map(|source| source.oid)).or_raise();
    // For the triggers, and so that no transaction has written without them.
    lock::lock_politely(&thing.tables, Mode::ShareRowExclusive);
    // Commits to the Things that it reads pass it over.
    let upstream = thing.sources.iter().filter_map(|source| Some(registry().behind(source.oid)?.links.view));
    lock::lock_politely(&upstream.collect::<Vec<_>>(), Mode::Exclusive);
    change(links, |options| {
        (options.paused, options.acts_on_resume) = (false, options.acts_on_resume || acts_on_rebuilds())
    });
    reconcile(links, Occasion::Altered);
}
