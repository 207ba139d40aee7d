//! However a relation is dropped, its rows in asql's tables go too: a set's or a queue's jobs, and the
//! secret, mailer or cron of a deed. That waits for the commit, when it is known to be gone.

use crate::catalog::registry;
use crate::pg::local::Local;
use crate::pg::process::Dropped;
use crate::pg::xact::Event;
use crate::pg::{Oid, catalog, extension};
use crate::{jobs, resident, secrets, tables, things};

static SOURCES: Local<Vec<Oid>> = Local::new();
static DEEDS: Local<Vec<String>> = Local::new();

pub fn note(dropped: Dropped) {
    match dropped {
        Dropped::Constraint(constraint) => tables::note_dropped(constraint),
        Dropped::Database(database) => resident::forget_database_at_commit(database),
        Dropped::Rows(table) => things::before_truncate(table),
        Dropped::ForeignTable(relation) => SOURCES.with(|all| all.push(relation)),
        Dropped::View(view) => {
            let deed = Some(catalog::name(view)).filter(|name| secrets::is_deed(&catalog::relation_schema(view), name));
            DEEDS.with(|all| all.extend(deed));
        }
    }
}

pub fn on_transaction_event(event: Event) {
    if matches!(event, Event::Committing | Event::Preparing | Event::Ended) {
        let (sources, deeds) = (SOURCES.with(std::mem::take), DEEDS.with(std::mem::take));
        if !matches!(event, Event::Ended) && sources.len() + deeds.len() > 0 && registry().job_tables.is_some() {
            sources
                .into_iter()
                .filter(|&source| catalog::relation_name(source).is_none())
                .for_each(|source| jobs::forget(source, None));
            deeds.iter().for_each(|deed| secrets::remove_deeded(deed));
        } else if matches!(event, Event::Committing) && !deeds.is_empty() && extension::check_version().is_ok() {
            // They went with the extension.
            secrets::set_witness(false);
        }
    }
}
