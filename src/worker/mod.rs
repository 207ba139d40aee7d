//! Background processes: one launcher, and short-lived workers in the databases that have work due.

mod builder;
mod delivery;
mod launcher;
mod marker;
mod shift;
mod sql;
mod upkeep;

use crate::pg::process;

crate::worker_main!(asql_launcher_main => launcher::main);
crate::worker_main!(asql_upkeep_main => upkeep::main);
crate::worker_main!(asql_builder_main => builder::main);
crate::worker_main!(asql_delivery_main => delivery::main);
crate::worker_main!(asql_sql_main => sql::main);

pub fn init() {
    process::register_lasting_worker("asql launcher", "asql_launcher_main");
}
