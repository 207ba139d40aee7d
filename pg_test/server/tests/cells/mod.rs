//! Cells. Crashes, restores and generated sets are tested beside those of Things.

mod ddl;
mod definitions;
mod loading;
mod lookups;
mod memory;
mod races;
mod rights;
mod statements;
mod transactions;
mod values;

use crate::harness::{Db, Server, shop};

/// For a test that restarts or reconfigures its server, or measures its memory.
fn private_shop(settings: &[(&str, &str)]) -> Db {
    Server::private(settings).database_with(shop::TABLES)
}
