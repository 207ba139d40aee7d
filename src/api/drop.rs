//! Dropping a secret, a mailer, a queue or a cron, and whatever uses it.

use crate::catalog::{Face, Options, Parts, Queue};
use crate::pg::error::{Code, Error, found_or_skipped, remark};
use crate::pg::lock::ValueLock;
use crate::pg::{Oid, catalog, role};
use crate::secrets::{self, Mailer};
use crate::syntax::{Kind, Name, Object};
use crate::{actions, crons, queues, things};

/// What it is, and its name.
struct User(Result<Object, Kind>, Name);

fn users(object: Object, name: &str) -> Vec<User> {
    let named = |schema, name| Name { schema, name, offset: 0 };
    let of_relation = |relation: Oid| named(Some(catalog::relation_schema(relation)), catalog::name(relation));
    let uses = |action: &_| actions::uses(action, object, name);
    let set_uses = |&set: &Oid| {
        Parts::behind(set)
            .and_then(|(_, view)| Options::of(view))
            .is_some_and(|options| options.edges.iter().any(|edge| uses(&edge.action)))
    };
    let sets =
        catalog::labelled(|label| Face::Cells.is_in(label) || Face::Thing.is_in(label)).into_iter().filter(set_uses);
    let queues = Queue::all()
        .into_iter()
        .filter(|&queue| Queue::of(queue).and_then(|queue| queue.action).is_some_and(|(action, _)| uses(&action)));
    let crons = crons::actions().into_iter().filter(|(_, action)| uses(action));
    let mailers = Mailer::all()
        .into_iter()
        .filter(|(_, mailer)| object == Object::Secret && mailer.secret().as_deref() == Some(name));
    sets.map(|set| User(Err(things::kind_of(set)), of_relation(set)))
        .chain(queues.map(|queue| User(Ok(Object::Queue), of_relation(queue))))
        .chain(crons.map(|(name, _)| User(Ok(Object::Cron), named(None, name))))
        .chain(mailers.map(|(name, _)| User(Ok(Object::Mailer), named(None, name))))
        .collect()
}

pub fn drop_object(object: Object, text: &str, name: &Name, if_exists: bool, cascade: bool) {
    let found = if object == Object::Queue {
        queues::owned(text, name).map(Some)
    } else {
        ValueLock::of_name(object.noun(), &name.name).acquire();
        secrets::check_owner(object, &name.name, role::current()).map(|()| None)
    };
    match found_or_skipped(found.map_err(|error| error.at(text, name.offset)), if_exists) {
        None => {}
        Some(Some(queue)) => catalog::drop_relations(&[queue], cascade),
        Some(None) => {
            drop_users(object, text, name, cascade);
            secrets::remove(object, &name.name);
        }
    }
}

fn drop_users(object: Object, text: &str, name: &Name, cascade: bool) {
    for User(kind, user) in users(object, &name.name) {
        let (title, user) =
            (format!("{} {user}", kind.map_or_else(Kind::noun, Object::noun)), Name { offset: name.offset, ..user });
        if !cascade {
            let error = Error::new(
                Code::ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
                format!("cannot drop {} {name} because {title} uses it", object.noun()),
            );
            error.at(text, name.offset).with_hint("Drop or replace that first, or add CASCADE.").raise();
        }
        remark(format!("drop cascades to {title}")).notice();
        match kind {
            Ok(kind) => drop_object(kind, text, &user, true, true),
            Err(kind) => things::drop_things(kind, text, &[user], true, true),
        }
    }
}
