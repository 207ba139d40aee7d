//! Keeping `asql.live_state`, and the triggers, in line with DDL. Creating, dropping and restoring all end here.

use super::{ROWS, Spec, TRUNCATE, notify};
use crate::catalog::registry;
use crate::feed::{self, Live, SQL, lives};
use crate::pg::catalog::{self, Object};
use crate::pg::error::{Code, Error, OrRaise};
use crate::pg::inval::{self, Recording};
use crate::pg::lock::{Mode, ValueLock};
use crate::pg::prepared::Parameter;
use crate::pg::relation::{Kind, Persistence, Relation};
use crate::pg::role::RunAs;
use crate::pg::snapshot::with_any_snapshot;
use crate::pg::value::{Value, stable_hash};
use crate::pg::{HashSet, Oid, acl, spi, xact};
use crate::syntax::{quote_ident, quote_literal};
use crate::things;
use std::rc::Rc;

/// Runs DDL. One that `rewrites_rows` may change them without firing a trigger.
pub fn following(rewrites_rows: bool, ddl: impl FnOnce()) {
    let recording = Recording::start();
    ddl();
    if !xact::has_written() || xact::is_binary_upgrade() || registry().table.is_none() {
        return;
    }
    xact::next_command();
    let (mut changed, lives) = (recording.finish().relations, lives());
    // Others' changes are heard too.
    changed.retain(|&relation| Relation::is_being_altered(relation));
    // A restore may bring a Thing's query after its trigger.
    changed.extend(lives.all().filter(|live| live.key.is_empty() && xact::is_restoring()).map(|live| live.relation));
    let concerned: HashSet<Oid> =
        changed.into_iter().map(|table| lives.of(table).map_or(table, |live| live.relation)).collect();
    with_any_snapshot(|| concerned.into_iter().for_each(|relation| follow(relation, rewrites_rows)));
}

/// Why its changes could go unseen.
fn obstacle(table: &Relation) -> Option<&'static str> {
    Some(match (table.kind(), table.persistence()) {
        _ if things::is_face(table.oid()) => return None,
        (Kind::Foreign, _) => "a foreign table",
        (Kind::View | Kind::MaterializedView | Kind::Other, _) => "not a table, a thing or a set",
        (_, Persistence::Temporary) => "temporary",
        (_, Persistence::Unlogged) => "unlogged, so a crash would empty it",
        _ => return None,
    })
}

pub(super) fn check(relation: &Relation) -> Result<(), Error> {
    let offender = |table| Some((table, obstacle(&Relation::open(table, Mode::AccessShare))?));
    let Some((table, what)) = relation.tree().into_iter().find_map(offender) else { return Ok(()) };
    let message = format!("\"{}\" cannot be live, because \"{}\" is {what}", relation.name(), catalog::name(table));
    Err(Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message)
        .with_hint("Only the changes of ordinary tables can be followed."))
}

pub(super) fn key_of(relation: &Relation) -> Vec<i16> {
    if things::is_face(relation.oid()) { things::identifying_columns(relation.oid()) } else { relation.primary_key() }
}

impl Spec {
    pub(super) fn install(self, table: Oid, argument: &str) {
        let (name, timing) = (quote_ident(self.0), self.1.sql().replace("{}", &catalog::qualified(table)));
        let statement = format!(
            "CREATE OR REPLACE TRIGGER {name} {timing} EXECUTE FUNCTION asql.live({})",
            quote_literal(argument)
        );
        RunAs::superuser().run(|| spi::execute(&statement));
    }

    fn keep_firing(self, table: Oid) {
        if self.find(table).is_some_and(|trigger| !trigger.always_fires) {
            RunAs::superuser().run_with_any_settings(|| Relation::open(table, Mode::AccessShare).always_fire(self.0));
        }
    }

    pub(super) fn remove(self, table: Oid) {
        self.find(table).into_iter().for_each(|trigger| Object::Trigger(trigger.oid).remove());
    }
}

fn follow(oid: Oid, rewrites_rows: bool) {
    let is_reshaped = |live: &Rc<Live>| {
        Relation::try_open(oid, Mode::AccessShare).is_some_and(|relation| relation.tree() != live.tables)
    };
    if lives().of(oid).is_some_and(is_reshaped) {
        // Partitions can be attached to two branches at once. They take turns, so that the second lists both.
        ValueLock::of_relation(oid).acquire();
        inval::catch_up();
    }
    let before = lives().of(oid).filter(|live| live.relation == oid).cloned();
    let channel = ROWS.find(oid).filter(|trigger| !trigger.inherited).and_then(|trigger| trigger.argument);
    // The TRIGGER privilege is enough to make or replace the trigger by hand.
    let is_redefined = channel.as_ref() != before.as_ref().map(|before| &before.channel);
    if let Some(name) = catalog::relation_name(oid).filter(|_| is_redefined && !acl::owns(oid)) {
        acl::denied(format!("must be owner of \"{name}\""))
            .with_hint("Only its owner says whether it is live.")
            .raise();
    }
    let tables = channel.as_ref().map_or_else(Vec::new, |_| Relation::open(oid, Mode::AccessShare).tree());
    // A restore with --clean drops each trigger itself.
    let left = before
        .iter()
        .flat_map(|before| &before.tables)
        .filter(|table| !tables.contains(table) && !xact::is_restoring());
    left.for_each(|&table| TRUNCATE.remove(table));
    let Some(channel) = channel else { return before.into_iter().for_each(|before| before.remove()) };
    let relation = Relation::open(oid, Mode::AccessShare);
    check(&relation).and_then(|()| notify::check_channel(&channel)).or_raise();
    if before.is_none() {
        things::see_out_commits(oid);
    }
    for &table in &tables {
        if TRUNCATE.find(table).is_none()
            && Relation::open(table, Mode::AccessShare).kind() == Kind::Table
            && !things::is_face(table)
        {
            TRUNCATE.install(table, "");
        }
        [ROWS, TRUNCATE].into_iter().for_each(|spec| spec.keep_firing(table));
    }
    let key = key_of(&relation);
    let access = SQL.one("access", &[oid.typed()]).map(Value::text);
    let fingerprint = stable_hash(format!("{:?}", (relation.columns(), &key, access)).as_bytes());
    let only_empty_partitions_came = |before: &Live| {
        let is_empty = |&table: &Oid| {
            let table = Relation::open(table, Mode::AccessShare);
            table.kind() == Kind::Partitioned || table.has_no_pages()
        };
        before.tables.iter().all(|table| tables.contains(table))
            && tables.iter().filter(|table| !before.tables.contains(table)).all(is_empty)
    };
    let goes_on = before.as_deref().is_some_and(|before| {
        before.fingerprint == fingerprint && !rewrites_rows && only_empty_partitions_came(before)
    });
    let epoch = before.as_ref().map_or_else(xact::wall_clock, |before| before.epoch);
    let live = Live { relation: oid, epoch, fingerprint, channel, key, tables };
    if before.as_deref() != Some(&live) {
        live.save();
    }
    match before {
        None => notify::start(oid),
        Some(_) if !goes_on => feed::restart(oid),
        Some(_) => {}
    }
}
