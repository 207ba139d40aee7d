//! A set's or a queue's jobs go with it, however it is dropped.

use crate::catalog::registry;
use crate::pg::local::Local;
use crate::pg::xact::Event;
use crate::pg::{Oid, catalog};

static DROPPED: Local<Vec<Oid>> = Local::new();

/// If the relation is still gone by then.
pub fn forget_at_commit(relation: Oid) {
    DROPPED.with(|all| all.push(relation));
}

pub(super) fn on_transaction_event(event: Event) {
    match event {
        Event::Committing | Event::Preparing => {
            let is_gone =
                |&relation: &Oid| registry().job_tables.is_some() && catalog::relation_name(relation).is_none();
            DROPPED.with(std::mem::take).into_iter().filter(is_gone).for_each(|relation| super::forget(relation, None));
        }
        Event::Ended => DROPPED.with(Vec::clear),
        _ => {}
    }
}
