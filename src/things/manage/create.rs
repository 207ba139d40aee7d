//! `CREATE THING`.

use super::carry::Moves;
use super::define::{Definition, Written};
use super::drop::{check_owner, lock_for_removal};
use super::hidden;
use super::reconcile::{Occasion, reconcile};
use crate::actions;
use crate::catalog::{Entry, Face, Links, Options, Parts, registry, reset_counters};
use crate::pg::catalog::{self, Object, Place};
use crate::pg::error::{Code, Error, OrRaise, remark};
use crate::pg::lock::{self, Mode};
use crate::pg::relation::{Kind, Relation};
use crate::pg::value::Column;
use crate::pg::{Oid, role, spi};
use crate::syntax::{self, CreateThing, IfExists, Name, quote_ident};
use crate::things::compile::Tick;
use crate::things::engine::{CREATED, REPLACED, act_now, act_on_existing, hash_indexes, remove_entry};
use crate::things::reading::{kind_of, view_of, visible_columns};
use std::rc::Rc;

/// A Thing that is being replaced.
struct Old {
    links: Links,
    parts: Parts,
    entry: Option<Rc<Entry>>,
    columns: Vec<Column>,
    options: Option<Options>,
}

pub fn create(text: &str, statement: &CreateThing) {
    let written = Written { text, statement };
    let name = &statement.name;
    let place = place_for(written, name);
    let old = match (place.taken_by, &statement.if_exists) {
        (None, _) => None,
        (Some(_), IfExists::Skip) => return place.already_exists().skip(),
        (Some(taken), IfExists::Replace) if view_of(taken).is_some() && kind_of(taken) == statement.kind => {
            Some(written.at(name.offset, "Only its owner can replace it.", || Old::of(taken)))
        }
        (Some(_), _) => {
            let (noun, keyword) = (statement.kind.noun(), statement.kind.keyword());
            let hint = format!("Choose another name. If it is a {noun}, CREATE OR REPLACE {keyword} replaces it.");
            place.already_exists().at(text, name.offset).with_hint(hint).raise()
        }
    };
    let into = statement.into.as_ref().map(|into| place_for(written, into));
    let is_table = into.as_ref() == Some(&place);
    let mut definition = written.define(&[&place].into_iter().chain(&into).collect::<Vec<_>>());
    let owner = place.taken_by.and_then(catalog::relation_owner).unwrap_or_else(role::current);
    definition.options.edges = actions::define_edges(text, statement, definition.query.columns(), owner);
    if let (Some(name), Some(into)) = (&statement.into, &into)
        && !is_table
        && into.taken_by.is_some_and(|table| old.as_ref().is_none_or(|old| old.links.into != Some(table)))
    {
        let hint = "INTO makes a new table, so choose a name that is free.";
        into.already_exists().at(text, name.offset).with_hint(hint).raise();
    }
    if old.as_ref().is_some_and(|old| (old.links.into == Some(old.links.thing)) != is_table) {
        let error = Error::new(
            Code::ERRCODE_FEATURE_NOT_SUPPORTED,
            "replacing cannot change whether a thing is its own INTO table",
        );
        error.at(text, name.offset).with_hint("Drop the thing, then create it.").raise();
    }
    let columns = definition.query.columns();
    let earlier = old.as_ref().and_then(|old| Some((&old.columns[..], old.options.as_ref()?)));
    if let Some((old_columns, old)) = earlier.filter(|(_, old)| old.keep_days > 0) {
        definition.options.keep_days = statement.keep_days.unwrap_or(old.keep_days);
        if definition.options.keep_days > 0 && old_columns.first().map(|key| key.ty) != Some(columns[0].ty) {
            let error = Error::new(
                Code::ERRCODE_FEATURE_NOT_SUPPORTED,
                "replacing cannot change the type of a key that has history",
            );
            error
                .at(text, statement.key.offset)
                .with_hint("Drop the history first, with SET THING name KEEP 0 DAYS.")
                .raise();
        }
    }
    let moves = earlier.map(|earlier| Moves::between(earlier, (&columns, &definition.options)));
    let links = written.at(name.offset, "Drop what depends on the columns that change, or keep those columns.", || {
        make(&definition, &place, into.as_ref(), old.as_ref())
    });
    if let Some(conditions) = written.conditions(&mut definition, links.view) {
        let owner = catalog::relation_owner(links.view).expect("it was just made");
        hidden::create_view(&Parts::of_view(links.view), Parts::WHEN, conditions, owner);
    }
    let cause = if old.is_some() { REPLACED } else { CREATED };
    reconcile(
        links,
        Occasion::Defined {
            cause,
            before: old.as_ref().and_then(|old| old.entry.clone()),
            moves,
            acts: statement.act_existing,
        },
    );
    if statement.act_existing && statement.kind == syntax::Kind::Set {
        act_on_existing(links, earlier.map_or(&[], |(_, options)| &options.edges));
    }
    definition.tick.into_iter().for_each(|tick| announce_clock(&place, &definition, tick));
}

fn place_for(written: Written, name: &Name) -> Place {
    written.at(name.offset, "Name a schema that you can create tables in.", || {
        let place = Place::of(name.schema.as_deref(), &name.name);
        if place.temporary {
            Error::new(
                Code::ERRCODE_FEATURE_NOT_SUPPORTED,
                format!("a {} cannot be temporary", written.statement.kind.noun()),
            )
            .raise();
        }
        place
    })
}

impl Old {
    fn of(thing: Oid) -> Self {
        check_owner(thing).or_raise();
        let links = lock_for_removal(thing, Mode::ShareRowExclusive);
        let entry = registry().entry(links.view).cloned();
        entry.iter().for_each(|entry| act_now(entry));
        let columns = visible_columns(links.view);
        Self { links, parts: Parts::of_view(links.view), entry, columns, options: Options::of(links.view) }
    }
}

fn make(definition: &Definition, place: &Place, into: Option<&Place>, old: Option<&Old>) -> Links {
    if !definition.options.paused {
        lock::lock_together(&definition.tables, Mode::ShareRowExclusive);
    }
    let (columns, is_table) = (definition.query.columns(), into == Some(place));
    let parts = old.map_or_else(|| Parts::unused(&place.schema, &place.name), |old| old.parts.clone());
    if let Some(old) = old {
        old.entry.iter().for_each(|entry| remove_entry(entry));
        let kept = |table: &Oid| into.is_some_and(|into| into.taken_by == Some(*table));
        let indexes =
            old.links.into.filter(kept).map(|table| hash_indexes(&Relation::open(table, Mode::AccessExclusive)));
        let obsolete = [Parts::WHEN, Parts::VIEW, Parts::READS]
            .into_iter()
            .filter_map(|part| parts.find(part))
            .chain(old.links.into.filter(|table| !kept(table)))
            .chain(indexes.into_iter().flatten().map(|(index, _)| index));
        obsolete.collect::<Vec<_>>().into_iter().for_each(|relation| Object::Relation(relation).remove());
    }
    let thing = make_face(place, &columns, is_table, &parts.label(Face::of(definition.options.kind())));
    let into =
        into.map(|into| if is_table { thing } else { make_face(into, &columns, true, &parts.label(Face::Into)) });
    let owner = catalog::relation_owner(thing).unwrap_or_else(role::current);
    into.into_iter().for_each(|table| catalog::change_owner(table, owner));
    let view = hidden::create_view(&parts, Parts::VIEW, definition.query, owner);
    definition.options.save(view);
    definition.reads.into_iter().for_each(|reads| _ = hidden::create_view(&parts, Parts::READS, reads, owner));
    if old.is_none() {
        reset_counters(thing);
    }
    Links { view, thing, into }
}

/// Makes the relation as the caller, or alters the one that is there, which keeps its grants.
fn make_face(place: &Place, columns: &[Column], is_table: bool, label: &str) -> Oid {
    let (name, definitions) = (place.sql(), columns.iter().map(Column::sql).collect::<Vec<_>>().join(", "));
    match place
        .taken_by
        .map(|existing| Relation::open(existing, Mode::AccessExclusive))
        .map(|existing| (existing.kind(), existing.columns()))
    {
        None if is_table => spi::execute(&hidden::table_sql(&name, columns, hidden::FILL_FACTOR)),
        None => spi::execute(&format!("CREATE FOREIGN TABLE {name} ({definitions}) SERVER asql")),
        Some((kind, existing)) => {
            let kept = existing.iter().zip(columns).take_while(|((_, old), new)| old == *new).count();
            let dropped =
                existing[kept..].iter().map(|(_, column)| format!("DROP COLUMN {}", quote_ident(&column.name)));
            let changes: Vec<_> =
                dropped.chain(columns[kept..].iter().map(|column| format!("ADD COLUMN {}", column.sql()))).collect();
            if !changes.is_empty() {
                spi::execute(&format!(
                    "ALTER {} {name} {}",
                    if kind == Kind::Foreign { "FOREIGN TABLE" } else { "TABLE" },
                    changes.join(", ")
                ));
            }
        }
    }
    let relation = catalog::find_relation(&place.schema, &place.name).expect("it was just made");
    catalog::set_label(relation, label);
    relation
}

fn announce_clock(place: &Place, definition: &Definition, tick: Tick) {
    let when = tick.describe(definition.options.time_zone(), definition.options.every.as_deref());
    let notice = remark(format!("thing \"{}\" reads the clock, which moves on {when}", place.name));
    notice.with_detail("It is then computed again in the background.").notice();
}
