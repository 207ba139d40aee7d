//! A key's entry: the image of the key, then its group's state as a Thing would store it. An entry
//! without a state stands for a group that was too large to keep.

use super::directory::{Phase, State, Wait};
use crate::aggregate::codec;
use crate::capture::{Folder, Group, Totals};
use crate::packed::{Full, LARGEST_RECORD};
use crate::pg::arena::Arena;
use crate::pg::equality::Equality;
use crate::pg::value::Value;

/// With fewer entries to a page, more than a page of them would soon share their place in the table.
const LONGEST_KEY: usize = 400;

/// Keys and extremes are compared under a lock and after the commit, where no catalog may be read.
pub fn can_reside(folder: &Folder) -> bool {
    let (key, orders) = (&folder.grouping[0], || folder.measures.iter().filter_map(|measure| measure.order()));
    orders().chain([key]).for_each(Equality::load_collation);
    folder.key_types.len() == 1
        && (key.is_bytewise() || key.is_hashable() && key.is_self_contained())
        && orders().all(Equality::is_self_contained)
}

pub struct Key<'a> {
    equality: &'a Equality,
    pub value: Value,
    pub hash: u32,
}

impl<'a> Key<'a> {
    #[inline]
    pub fn new(folder: &'a Folder, value: Value) -> Self {
        let equality = &folder.grouping[0];
        // The table needs every bit to count, which an integer's own do not.
        let mixed = (equality.hash(value) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = ((mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32;
        Self { equality, value, hash }
    }

    #[inline]
    pub fn is_in(&self, entry: &[u8]) -> bool {
        let (image, ty) = (parts(entry).0, &self.equality.ty);
        ty.image(&self.value) == image
            || !self.equality.is_bytewise() && self.equality.equal(self.value, ty.value(image))
    }

    pub fn is_too_long(&self) -> bool {
        self.equality.ty.image(&self.value).len() > LONGEST_KEY
    }

    /// Its place among `State::changes`.
    pub fn stripe(&self) -> usize {
        (self.hash >> 6) as usize % 64
    }
}

/// The key's image, and the state.
#[inline]
pub fn parts(mut entry: &[u8]) -> (&[u8], &[u8]) {
    (codec::take_bytes(&mut entry).expect("an entry starts with its key"), entry)
}

/// Adds what the entry holds to `group`. `None` if it holds no state.
#[inline]
pub fn add_to(folder: &Folder, group: &mut Group, entry: Option<&[u8]>) -> Option<Totals> {
    let stored = entry.map(parts).map(|(image, state)| ([folder.key_types[0].value(image)], state));
    folder.add_stored(group, stored.as_ref().map(|(keys, state)| (&keys[..], *state)))
}

/// Adds a difference to its key's entry or, without `to_old`, makes it the entry. False if the set had
/// to be unloaded.
#[inline]
pub fn store(
    state: &mut State,
    arena: &mut Arena,
    folder: &Folder,
    group: &mut Group,
    to_old: bool,
    scratch: &mut Vec<u8>,
) -> bool {
    let (key, is_whole) = (Key::new(folder, group.keys[0]), state.phase == Phase::Loaded);
    let changes = &mut state.changes[key.stripe()];
    *changes = changes.wrapping_add(1);
    if key.is_too_long() {
        state.unkept_rows += if to_old { group.rows } else { 0 };
        return true;
    }
    let change = |old: Option<&[u8]>, new: &mut Vec<u8>| {
        let totals = add_to(folder, group, old.filter(|_| to_old));
        // While the set loads, an entry may count rows that went before those that came.
        if totals.is_some_and(|totals| {
            totals.rows == 0 && (is_whole || totals.shown == 0 && group.states.iter().all(|state| state.is_zero()))
        }) {
            return;
        }
        codec::put_bytes(new, folder.key_types[0].image(&group.keys[0]));
        let key_bytes = new.len();
        if let Some(totals) = totals {
            if is_whole {
                totals.resolve(group);
            }
            totals.encode(group, new);
        }
        if new.len() > LARGEST_RECORD {
            new.truncate(key_bytes);
        }
    };
    let stored = state.table.update(arena, key.hash, |entry| key.is_in(entry), scratch, change);
    stored.map_err(|full| state.unload(if full == Full::NoPages { Wait::Memory } else { Wait::Crowded })).is_ok()
}
