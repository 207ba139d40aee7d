//! Background processes: one launcher, and short-lived workers in the databases that have work due.

mod database;
mod launcher;

use crate::pg::process;

crate::worker_main!(asql_launcher_main => launcher::main);
crate::worker_main!(asql_worker_main => database::main);

pub fn init() {
    process::register_lasting_worker("asql launcher", "asql_launcher_main");
}
