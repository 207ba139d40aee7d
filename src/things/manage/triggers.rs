//! The triggers that a Thing keeps: on its sources, and on the tables that only it may write.

use super::guard::GUARD;
use crate::catalog::{Links, Parts};
use crate::pg::catalog::{self, Object};
use crate::pg::lock::Mode;
use crate::pg::relation::{Kind, Relation};
use crate::pg::role::RunAs;
use crate::pg::trigger::Trigger;
use crate::pg::{Oid, spi};
use crate::syntax::{quote_ident, quote_literal};
use crate::things::compile::{Feed, Thing};
use crate::things::engine::{CAPTURE_ROWS, CAPTURE_TRUNCATE, TriggerSpec};

pub struct Wanted {
    pub table: Oid,
    spec: TriggerSpec,
}

pub fn wanted(thing: &Thing, links: Links) -> Vec<Wanted> {
    let sources = || thing.sources.iter().filter(|source| source.feed == Feed::Triggers && !thing.options.paused);
    // A partition gets its row trigger from its parent.
    let topmost = sources().filter(|source| !sources().any(|other| other.tree[1..].contains(&source.oid)));
    let leaves = thing
        .tables
        .iter()
        .filter(|&&table| !thing.options.paused && Relation::open(table, Mode::AccessShare).kind() == Kind::Table);
    let captures =
        topmost.map(|source| (source.oid, CAPTURE_ROWS)).chain(leaves.map(|&table| (table, CAPTURE_TRUNCATE)));
    let guards = thing.parts.find(Parts::ROWS).into_iter().chain(links.into).map(|table| (table, GUARD));
    captures.chain(guards).map(|(table, spec)| Wanted { table, spec }).collect()
}

impl Wanted {
    fn find(&self, parts: &Parts) -> Option<Trigger> {
        Relation::open(self.table, Mode::AccessShare)
            .triggers()
            .into_iter()
            .find(|trigger| self.spec.matches(trigger, parts))
    }

    pub fn exists(&self, parts: &Parts) -> bool {
        self.find(parts).is_some()
    }

    /// The caller has checked that the Thing's owner may add it.
    pub fn install(&self, parts: &Parts, thing: Oid) {
        if !self.exists(parts) {
            let (name, timing) = (
                quote_ident(&self.spec.name(parts)),
                self.spec.timing.sql().replace("{}", &catalog::qualified(self.table)),
            );
            let statement = format!(
                "CREATE OR REPLACE TRIGGER {name} {timing} EXECUTE FUNCTION asql.{}({})",
                self.spec.function,
                quote_literal(&parts.0)
            );
            RunAs::superuser().run(|| spi::execute(&statement));
        }
        Object::Trigger(self.find(parts).expect("it was just made").oid).make_go_with(thing);
    }
}

fn ours(table: &Relation, parts: &Parts) -> Vec<(Trigger, TriggerSpec)> {
    let spec = |trigger: &Trigger| {
        [CAPTURE_ROWS, CAPTURE_TRUNCATE, GUARD].into_iter().find(|spec| spec.matches(trigger, parts))
    };
    table.triggers().into_iter().filter_map(|trigger| spec(&trigger).map(|spec| (trigger, spec))).collect()
}

/// Undoes `DISABLE TRIGGER`, and the `ENABLE TRIGGER` that would skip replicated writes.
pub fn keep_firing(table: Oid, parts: &Parts) {
    let Some(table) = Relation::try_open(table, Mode::AccessShare) else { return };
    for (trigger, _) in ours(&table, parts).into_iter().filter(|(trigger, _)| !trigger.always_fires) {
        RunAs::superuser().run_with_any_settings(|| table.always_fire(&trigger.name));
    }
}

/// Drops the Thing's triggers on these tables, but for the wanted ones.
pub fn remove_unwanted(tables: &[Oid], parts: &Parts, wanted: &[Wanted]) {
    for &table in tables {
        let found = Relation::try_open(table, Mode::AccessShare).map(|table| ours(&table, parts)).unwrap_or_default();
        let is_wanted =
            |spec: &TriggerSpec| wanted.iter().any(|wanted| wanted.table == table && wanted.spec.suffix == spec.suffix);
        found
            .into_iter()
            .filter(|(trigger, spec)| !trigger.inherited && !is_wanted(spec))
            .for_each(|(trigger, _)| Object::Trigger(trigger.oid).remove());
    }
}
