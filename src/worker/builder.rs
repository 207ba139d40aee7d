//! The worker that builds a database's resumed Things. A build can take long, so it has a worker to itself.

use super::shift::Shift;
use super::upkeep::put_off;
use crate::catalog::registry;
use crate::jobs::board::Work;
use crate::pg::xact::Committer;
use crate::pg::{Oid, process};
use crate::things;

pub fn main(database: Oid) {
    let Some(shift) = Shift::begin(database, Work::Build) else { return };
    // There is one on the whole server.
    process::set_default(c"lock_timeout", c"5s");
    shift.sitting.take_over();
    let waiting = process::transaction(|| {
        registry().ranked().into_iter().filter(|entry| entry.is_building()).cloned().collect::<Vec<_>>()
    });
    for entry in waiting.map_err(|error| put_off(&shift, error, "look for its work")).unwrap_or_default() {
        _ = process::transaction(|| things::build_if_due(entry.links, &Committer::of_worker()))
            .map_err(|error| put_off(&shift, error, "build a thing"));
    }
    shift.sitting.leave();
}
