//! The triggers on asql's own tables outlast tools that disable and enable every trigger, as a data-only restore does.

use crate::catalog::STORE_SCHEMA;
use crate::pg::inval::Recording;
use crate::pg::relation::Relation;
use crate::pg::role::RunAs;
use crate::pg::{Oid, catalog, spi, xact};

pub fn after(ddl: impl FnOnce()) {
    let recording = Recording::start();
    ddl();
    if !xact::has_written() || xact::is_binary_upgrade() {
        return;
    }
    xact::next_command();
    let is_own = |&table: &Oid| {
        Relation::is_being_altered(table)
            && catalog::relation_name(table).is_some()
            && ["asql", STORE_SCHEMA].contains(&&*catalog::relation_schema(table))
    };
    if recording.finish().relations.iter().any(is_own) {
        RunAs::superuser().run(|| spi::texts(include_str!("rearm.sql"), &[]).iter().for_each(|sql| spi::execute(sql)));
    }
}
