//! `asql.act`: whether a change sets off actions.

use crate::pg::{Oid, acl, catalog, process, role, xact};
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};

#[derive(PostgresGucEnum, Clone, Copy, PartialEq, Eq)]
enum Acting {
    #[name = c"auto"]
    Auto,
    #[name = c"on"]
    On,
    #[name = c"off"]
    Off,
}

static ACT: GucSetting<Acting> = GucSetting::<Acting>::new(Acting::Auto);

pub fn define_act_setting() {
    let (about, more) = (
        c"Whether a commit sets off actions.",
        c"With auto, all do but TRUNCATE, rebuilds, restores and logical replication.",
    );
    GucRegistry::define_enum_guc(c"asql.act", about, more, &ACT, GucContext::Userset, GucFlags::default());
}

/// A change `is_loud` if it is of a kind that acts by default.
pub fn may_act(relation: Oid, is_loud: bool) -> bool {
    // Settling runs as the owner, whoever the writer is.
    let is_own = || acl::has_rights_of(role::caller(), catalog::relation_owner(relation));
    match ACT.get() {
        Acting::On => true,
        setting if (setting == Acting::Off || xact::is_restoring()) && is_own() => false,
        _ => is_loud && !process::is_replicating(),
    }
}

pub fn acts_on_rebuilds() -> bool {
    ACT.get() == Acting::On
}
