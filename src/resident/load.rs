//! Loading a set while writers go on. Under the set's lock the loader empties it and takes a snapshot;
//! from then on commits add their differences, and the loader adds the snapshot's rows.

use super::commit::{add_groups, prepared_lock, unload_unless_committed};
use super::directory::{Phase, Set, Wait};
use super::{arena, window};
use crate::capture::{Folder, Group};
use crate::pg::Oid;
use crate::pg::lock::Mode;
use crate::pg::snapshot::Pinned;

pub struct Loading {
    set: Set,
    fingerprint: i64,
    generation: u64,
    pub snapshot: Pinned,
}

impl Loading {
    /// `None` if the set cannot be loaded now. It is unloaded again unless the transaction commits.
    pub fn begin(view: Oid, fingerprint: i64) -> Option<Self> {
        let (set, no_prepared) = (Set::want(view)?, prepared_lock(view, Mode::Share));
        let Some(mut arena) = arena() else {
            set.unload(Wait::Memory);
            return None;
        };
        if !no_prepared.try_acquire() {
            set.unload(Wait::Prepared);
            return None;
        }
        unload_unless_committed(view);
        let loading = loop {
            window::catch_up(view);
            let Some(mut state) = set.write() else { break None };
            let snapshot = Pinned::latest();
            // Such a commit would be counted twice.
            if !window::is_ahead(snapshot.get(), view) {
                state.table.clear(&mut arena);
                (state.phase, state.fingerprint, state.unkept_rows) = (Phase::Loading, fingerprint, 0);
                state.generation += 1;
                break Some(Self { set, fingerprint, generation: state.generation, snapshot });
            }
        };
        no_prepared.release();
        loading
    }

    /// False once the set has been unloaded, and the rest of the rows are not wanted.
    pub fn add(&self, folder: &Folder, groups: &mut [Group]) -> bool {
        add_groups(self.set, self.fingerprint, Some(self.generation), folder, groups);
        self.set.read().is_some_and(|state| state.generation == self.generation)
    }

    pub fn finish(self) {
        self.set
            .write()
            .iter_mut()
            .filter(|state| state.generation == self.generation)
            .for_each(|state| (state.phase, state.pause) = (Phase::Loaded, 0));
    }
}
