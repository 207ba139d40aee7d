//! Reading a loaded set, and repairing the entries that have lost their minimum or maximum.

use super::directory::{Phase, Set, State};
use super::entry::{self, Key};
use super::{arena, window};
use crate::aggregate::codec;
use crate::capture::{Folder, Group, Totals};
use crate::pg::arena::Arena;
use crate::pg::error::check_for_interrupts;
use crate::pg::shared::Reading;
use crate::pg::snapshot::{Pinned, Snapshot};
use crate::pg::{Oid, process};

pub enum Found {
    Nothing,
    /// The group that was passed in now holds it.
    Group(Totals),
    /// The query must say.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Resident {
    set: Set,
    fingerprint: i64,
    arena: Arena,
}

impl Resident {
    /// Waits until memory holds every commit that the caller can have seen.
    #[inline]
    pub fn open(view: Oid, fingerprint: i64) -> Option<Self> {
        let resident = Self { set: (!process::is_standby()).then(|| Set::want(view))??, fingerprint, arena: arena()? };
        window::catch_up(view);
        Some(resident)
    }

    pub fn is_loaded(&self) -> bool {
        self.loaded().is_some()
    }

    #[inline]
    fn loaded(&self) -> Option<Reading<'static, State>> {
        self.set.read().filter(|state| state.phase == Phase::Loaded && state.fingerprint == self.fingerprint)
    }

    /// Adds the key's entry to `group`, which holds the transaction's own changes, if any.
    #[inline]
    pub fn look_up(&self, folder: &Folder, group: &mut Group) -> Found {
        let key = Key::new(folder, group.keys[0]);
        let lacks = |state: &State| state.unkept_rows != 0 && (key.is_too_long() || !folder.has_one_image_per_group());
        let Some(state) = self.loaded().filter(|state| !lacks(state)) else { return Found::Unknown };
        Self::add_entry(folder, group, state.table.find(&self.arena, key.hash, |entry| key.is_in(entry)))
    }

    #[inline]
    pub fn add_entry(folder: &Folder, group: &mut Group, entry: Option<&[u8]>) -> Found {
        match entry::add_to(folder, group, entry) {
            Some(totals) if totals.rows == 0 => Found::Nothing,
            Some(totals) if totals.resolve(group) => Found::Group(totals),
            _ => Found::Unknown,
        }
    }

    /// Otherwise its group was too large to keep.
    pub fn has_state(entry: &[u8]) -> bool {
        !entry::parts(entry).1.is_empty()
    }

    /// Gives each key's image and entry. False, perhaps after some, if memory does not have them all.
    pub fn scan(&self, mut each: impl FnMut(&[u8], &[u8])) -> bool {
        let (mut from, mut generation, mut copies) = (Some(0), None, Vec::new());
        while let Some(hash) = from {
            check_for_interrupts();
            let Some(state) = self.loaded().filter(|state| {
                state.unkept_rows == 0 && *generation.get_or_insert(state.generation) == state.generation
            }) else {
                return false;
            };
            copies.clear();
            from = state.table.scan(&self.arena, hash, |entry| codec::put_bytes(&mut copies, entry));
            drop(state);
            let mut rest = &copies[..];
            while let Some(entry) = codec::take_bytes(&mut rest) {
                each(entry::parts(entry).0, entry);
            }
        }
        true
    }

    /// Makes entries of the groups that `compute` finds under the snapshot that it is given, unless a
    /// commit has come between. The transaction must not have written.
    pub fn repair(&self, folder: &Folder, compute: impl FnOnce(Snapshot) -> Vec<Group>) {
        let Some((generation, changes)) = self.loaded().map(|state| (state.generation, state.changes)) else { return };
        let (snapshot, mut arena, mut scratch) = (Pinned::latest(), self.arena, Vec::new());
        window::catch_up(self.set.view());
        let mut groups = compute(snapshot.get());
        let Some(mut state) = self.set.write().filter(|state| state.generation == generation) else { return };
        let now = state.changes;
        let untouched = |group: &&mut Group| {
            Some(Key::new(folder, group.keys[0]).stripe()).is_some_and(|stripe| now[stripe] == changes[stripe])
        };
        groups
            .iter_mut()
            .filter(untouched)
            .all(|group| entry::store(&mut state, &mut arena, folder, group, false, &mut scratch));
    }
}
