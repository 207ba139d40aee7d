//! Taking Things up again after `pg_upgrade`, an update of the extension, or a time without the library.

use super::ddl::own_ddl;
use super::reconcile::{Occasion, reconcile};
use crate::catalog::{Links, registry};
use crate::jobs::board::{self, Work};
use crate::pg::lock::{self, Mode};
use crate::pg::snapshot::with_any_snapshot;
use crate::pg::{inval, xact};
use crate::things::compile::compiled;

/// For the worker. Another version of PostgreSQL may compute other values, so the rows are computed again.
pub fn adopt_if_upgraded(links: Links) {
    if links.came_through_pg_upgrade() {
        lock::lock(links.thing, Mode::AccessShare);
        if registry().entry(links.view).is_some() {
            with_any_snapshot(|| reconcile(links, Occasion::Restored { builds: true }));
        }
    }
}

/// For the worker. Puts back the triggers that were changed unseen, and computes the rows again.
pub fn mend_triggers(links: Links) {
    lock::lock(links.thing, Mode::AccessShare);
    let misses_writes = compiled(links.view).is_some_and(|thing| thing.misses_writes);
    // Compiling may have waited for a PAUSE. The worker refreshes a stale one anyway.
    if misses_writes && registry().entry(links.view).is_some_and(|entry| entry.stale.is_none()) {
        with_any_snapshot(|| reconcile(links, Occasion::Refresh));
    }
}

/// Rebuilds, before any write is let through again, each Thing that this version compiles differently.
pub fn follow_update() {
    own_ddl(|| {
        registry().entries().for_each(|entry| inval::invalidate(entry.links.thing));
        xact::end_command();
    });
    board::post_at_commit(Work::Upkeep, 0);
}
