//! Making, finding and pausing queues.

use crate::actions::{self, Scope};
use crate::catalog::{Queue, Settings};
use crate::jobs::board::{self, Work};
use crate::pg::catalog::{self, Place};
use crate::pg::error::{Code, Error, OrRaise, pointing_at};
use crate::pg::lock::{self, Mode, ValueLock};
use crate::pg::{Oid, acl, inval, role, spi, xact};
use crate::syntax::{CreateQueue, IfExists, Name};
use crate::things::find_as;

const DEFAULT_TRIES: u32 = 5;
const COLUMNS: &str = "id bigint, state text, payload jsonb, tries bigint, run_at timestamptz, last_error text";

pub fn find(text: &str, name: &Name) -> Result<Oid, Error> {
    find_as("queue", text, name, Mode::AccessShare, |relation| Queue::of(relation).is_some())
        .map_err(|error| error.with_hint("SHOW QUEUES lists those that you can see."))
}

pub fn owned(text: &str, name: &Name) -> Result<Oid, Error> {
    let denied = || acl::not_owner("queue", name).at(text, name.offset);
    Some(find(text, name)?).filter(|&queue| acl::owns(queue)).ok_or_else(denied)
}

/// The definition, which no one else can now change.
fn for_change(text: &str, name: &Name) -> (Oid, Queue) {
    let relation = owned(text, name).or_raise();
    lock::lock(relation, Mode::ShareRowExclusive);
    inval::catch_up();
    (relation, Queue::of(relation).expect("it is locked"))
}

fn save(relation: Oid, queue: &Queue) {
    queue.save(relation);
    xact::next_command();
    queue.action.iter().for_each(|(action, _)| board::post_at_commit(Work::of(action), 0));
}

pub fn create(text: &str, statement: &CreateQueue) {
    let name = &statement.name;
    let refuse = |error: Error, hint: &str| -> ! { error.at(text, name.offset).with_hint(hint).raise() };
    let place = pointing_at(text, name.offset, || Place::of(name.schema.as_deref(), &name.name));
    let old = match (place.taken_by, statement.if_exists) {
        _ if place.temporary => refuse(
            Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "a queue cannot be temporary"),
            "Name another schema.",
        ),
        (None, _) => None,
        (Some(_), IfExists::Skip) => return place.already_exists().skip(),
        (Some(_), IfExists::Replace) => {
            Some(for_change(text, &Name { schema: Some(place.schema.clone()), ..name.clone() }))
        }
        (Some(_), IfExists::Fail) => refuse(
            place.already_exists(),
            "Choose another name. If it is a queue, CREATE OR REPLACE QUEUE replaces it.",
        ),
    };
    let relation = old.as_ref().map(|(relation, _)| *relation).unwrap_or_else(|| {
        spi::execute(&format!("CREATE FOREIGN TABLE {} ({COLUMNS}) SERVER asql_queue", place.sql()));
        catalog::find_relation(&place.schema, &place.name).expect("it was just made")
    });
    let owner = catalog::relation_owner(relation).unwrap_or_else(role::current);
    let queue = Queue {
        tries: statement.tries.unwrap_or(DEFAULT_TRIES),
        concurrency: statement.concurrency.unwrap_or(1),
        paused: old.is_some_and(|(_, old)| old.paused),
        action: statement
            .action
            .as_ref()
            .map(|action| (actions::define(text, action, &Scope::Queue, owner), action.source.text.clone())),
        settings: Settings::current(),
    };
    if queue.action.is_some() {
        // No application can claim from it any more, so no claim would ever notice a lapsed lease.
        ValueLock::of_relation(relation).acquire();
        crate::jobs::end_leases(relation);
    }
    save(relation, &queue);
}

pub fn set_paused(text: &str, name: &Name, paused: bool) {
    let (relation, queue) = for_change(text, name);
    save(relation, &Queue { paused, ..queue });
}
