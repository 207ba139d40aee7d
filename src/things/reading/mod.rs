//! Reading a Thing, and reporting on it.

mod explain;
mod gauge;
mod overlay;
mod pairing;
mod past;
mod preview;
mod reader;
mod show;
mod status;
mod sweep;
mod verify;
mod wait;

pub use explain::{explain, explain_sql};
pub use past::{history_sql, show_as_of, show_history};
pub use preview::{what_if, what_if_sql};
pub use reader::Reader;
pub use show::{show, show_sql, visible_columns};
pub use status::{can_reside, count_rows, each_row, status, visible_view};
pub use verify::{verify, verify_sql};
pub use wait::{wait, wait_sql};

use crate::catalog::{Face, Parts, registry};
use crate::pg::error::{Code, Error};
use crate::pg::lock::{self, Mode};
use crate::pg::{Oid, acl, catalog, inval, role};
use crate::syntax::Kind;
use crate::things::compile::{Thing, load};
use std::rc::Rc;

/// The view behind a Thing's or a set's own relation.
pub fn view_of(relation: Oid) -> Option<Oid> {
    match registry().behind(relation) {
        Some(entry) => (entry.links.thing == relation).then_some(entry.links.view),
        None => Parts::behind(relation).filter(|&(face, _)| face != Face::Into).map(|(_, view)| view),
    }
}

pub fn kind_of(relation: Oid) -> Kind {
    if catalog::label(relation).is_some_and(|label| Face::Cells.is_in(&label)) { Kind::Set } else { Kind::Thing }
}

/// The Thing, with its stored rows locked against being replaced.
fn open(relation: Oid) -> Rc<Thing> {
    inval::catch_up();
    loop {
        let Some((view, loaded)) = view_of(relation).and_then(|view| Some((view, load(view)?))) else {
            let error =
                Error::new(Code::ERRCODE_WRONG_OBJECT_TYPE, format!("\"{}\" is not a thing", catalog::name(relation)));
            error.with_hint("A thing is made by CREATE THING, and restored together with schema asql_store.").raise()
        };
        let thing = loaded.usable(view);
        thing.store.iter().for_each(|store| lock::lock(store.table, Mode::AccessShare));
        if loaded.watch.is_intact() {
            return thing;
        }
    }
}

/// For the functions behind SHOW, VERIFY and EXPLAIN, which no executor checks privileges for.
fn open_for_caller(relation: Oid) -> Rc<Thing> {
    lock::lock(relation, Mode::AccessShare);
    check_may_read(relation);
    open(relation)
}

/// A policy on a table that is itself the Thing would be bypassed.
fn may_read(relation: Oid) -> bool {
    acl::may_select(role::current(), relation) && !acl::row_security_applies(role::current(), relation)
}

fn check_may_read(relation: Oid) {
    if !may_read(relation) {
        acl::denied(format!("permission denied for {} {}", kind_of(relation).noun(), catalog::name(relation)))
            .with_hint("It takes SELECT on all its rows.")
            .raise();
    }
}
