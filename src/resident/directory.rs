//! Which sets the server holds, and the phase that each is in. A set that waits here is the launcher's
//! cue to have it loaded.

use super::{arena, budget};
use crate::packed::{PAGE_BYTES, Table};
use crate::pg::arena::bytes_in_use;
use crate::pg::builtin::Timestamp;
use crate::pg::local::Local;
use crate::pg::shared::{Locked, Reading, Shared, Writing};
use crate::pg::{HashMap, Oid, process, xact};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

const MOST_SETS: usize = 2048;
const SECOND: Timestamp = 1_000_000;
/// A load that fails is tried again after this long, doubling each time up to an hour.
const FIRST_PAUSE: Timestamp = 4 * SECOND;
const LONGEST_PAUSE: Timestamp = 3600 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Phase {
    Waiting,
    /// The table holds differences, to which the loader is adding the rows of its snapshot.
    Loading,
    Loaded,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Wait {
    Loader,
    /// DDL holds its table.
    Lock,
    Prepared,
    Memory,
    Crowded,
    Failure,
}

pub(super) struct State {
    /// 0 while the slot is free.
    id: u64,
    pub phase: Phase,
    pub wait: Wait,
    due: Timestamp,
    /// How long the last failure made it wait.
    pub pause: Timestamp,
    /// Changes at each unload, so that slow work can tell that it is no longer wanted.
    pub generation: u64,
    /// Of the definition that the entries are for.
    pub fingerprint: i64,
    /// The rows whose key is too long to keep.
    pub unkept_rows: i64,
    /// Counts the changes to keys, by hash.
    pub changes: [u32; 64],
    pub table: Table,
}

crate::plain_data!(State);

static STATES: Shared<Locked<State>> = Shared::new(c"asql sets", || MOST_SETS);
/// A copy of each slot's id, to search without locks.
static IDS: Shared<AtomicU64> = Shared::new(c"asql set ids", || MOST_SETS);
static CLAIMING: Shared<Locked<AtomicU32>> = Shared::new(c"asql set claims", || 1);
/// The launcher's number, plus one.
static LAUNCHER: Shared<AtomicU32> = Shared::new(c"asql launcher", || 1);
static KNOWN_SLOTS: Local<HashMap<Oid, usize>> = Local::new();

pub fn init() {
    STATES.request();
    IDS.request();
    CLAIMING.request();
    LAUNCHER.request();
}

/// The calling process is woken whenever a set starts to wait.
pub fn start_launching() {
    LAUNCHER.get()[0].store(process::own_number() as u32 + 1, SeqCst);
}

pub fn wake_launcher() {
    LAUNCHER.get()[0].load(SeqCst).checked_sub(1).into_iter().for_each(|launcher| process::wake(launcher as usize));
}

impl State {
    pub fn unload(&mut self, wait: Wait) {
        // Without a mapping the pages cannot be freed here; the next load does it.
        arena().iter_mut().for_each(|arena| self.table.clear(arena));
        let pause = match wait {
            Wait::Loader => 0,
            Wait::Lock | Wait::Prepared => (2 * self.pause).clamp(SECOND / 8, 2 * SECOND),
            Wait::Memory | Wait::Crowded | Wait::Failure => (2 * self.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE),
        };
        self.pause = if pause > 0 { pause } else { self.pause };
        (self.phase, self.wait, self.due) = (Phase::Waiting, wait, xact::wall_clock() + pause);
        (self.generation, self.unkept_rows) = (self.generation + 1, 0);
        wake_launcher();
    }

    fn bytes(&self) -> usize {
        self.table.pages() * PAGE_BYTES + size_of::<Locked<Self>>() + size_of::<u64>()
    }
}

/// A slot, for as long as it holds this set.
#[derive(Clone, Copy)]
pub struct Set {
    slot: usize,
    id: u64,
}

fn id_of(view: Oid) -> u64 {
    u64::from(xact::database().to_u32()) << 32 | u64::from(view.to_u32())
}

fn all() -> impl Iterator<Item = Set> {
    IDS.get().iter().enumerate().map(|(slot, id)| Set { slot, id: id.load(SeqCst) }).filter(|set| set.id != 0)
}

impl Set {
    #[inline]
    pub fn find(view: Oid) -> Option<Self> {
        let id = id_of(view);
        let known =
            KNOWN_SLOTS.with(|known| known.get(&view).copied()).filter(|&slot| IDS.get()[slot].load(SeqCst) == id);
        known.map(|slot| Self { slot, id }).or_else(|| {
            all().find(|set| set.id == id).inspect(|set| _ = KNOWN_SLOTS.with(|known| known.insert(view, set.slot)))
        })
    }

    /// A set that was not there starts to wait for the loader. `None` if every slot is taken.
    #[inline]
    pub fn want(view: Oid) -> Option<Self> {
        Self::find(view).or_else(|| {
            let _alone = CLAIMING.get()[0].write();
            Self::find(view).or_else(|| {
                let set = Self { slot: IDS.get().iter().position(|id| id.load(SeqCst) == 0)?, id: id_of(view) };
                let mut state = STATES.get()[set.slot].write();
                state.id = set.id;
                IDS.get()[set.slot].store(set.id, SeqCst);
                state.unload(Wait::Loader);
                Some(set)
            })
        })
    }

    pub(super) fn read(self) -> Option<Reading<'static, State>> {
        Some(STATES.get()[self.slot].read()).filter(|state| state.id == self.id)
    }

    pub(super) fn write(self) -> Option<Writing<'static, State>> {
        Some(STATES.get()[self.slot].write()).filter(|state| state.id == self.id)
    }

    fn database(self) -> Oid {
        Oid::from_u32((self.id >> 32) as u32)
    }

    pub(super) fn view(self) -> Oid {
        Oid::from_u32(self.id as u32)
    }

    /// Its phase, what it waits for, and the bytes that it holds.
    pub fn status(self) -> Option<(Phase, Wait, usize)> {
        self.read().map(|state| (state.phase, state.wait, state.bytes()))
    }

    fn due(self) -> Option<Timestamp> {
        self.read().filter(|state| state.phase == Phase::Waiting).map(|state| state.due)
    }

    pub fn is_due(self) -> bool {
        self.due().is_some_and(|due| due <= xact::wall_clock())
    }

    pub fn unload(self, wait: Wait) {
        self.write().iter_mut().for_each(|state| state.unload(wait));
    }

    /// Unloads it, unless someone has loaded it meanwhile.
    pub fn postpone(self, wait: Wait) {
        self.write().iter_mut().filter(|state| state.phase == Phase::Waiting).for_each(|state| state.unload(wait));
    }

    pub fn forget(self) {
        if let Some(mut state) = self.write() {
            state.unload(Wait::Loader);
            state.id = 0;
            IDS.get()[self.slot].store(0, SeqCst);
        }
        retry_spent();
    }
}

fn retry_spent() {
    for mut state in
        all().filter_map(Set::write).filter(|state| state.phase == Phase::Waiting && state.wait == Wait::Memory)
    {
        (state.due, state.pause) = (0, 0);
    }
    wake_launcher();
}

pub fn forget_database(database: Oid) {
    all().filter(|set| set.database() == database).for_each(Set::forget);
}

/// Of this database's sets that are due, forgets those that `exists` does not know.
pub fn forget_others(exists: impl Fn(Oid) -> bool) {
    all().filter(|set| set.database() == xact::database() && set.is_due() && !exists(set.view())).for_each(Set::forget);
}

/// The databases that have a waiting set, each with the time at which one is due.
pub fn due_databases() -> Vec<(Oid, Timestamp)> {
    all().filter_map(|set| Some((set.database(), set.due()?))).collect()
}

/// After `asql.cells_memory` has changed. The largest sets go first.
pub fn keep_within_budget() {
    let mut sets: Vec<_> = all().filter_map(|set| Some((set.read()?.table.pages(), set))).collect();
    sets.sort_by_key(|&(pages, _)| std::cmp::Reverse(pages));
    retry_spent();
    sets.into_iter().take_while(|_| bytes_in_use() > budget()).for_each(|(_, set)| set.unload(Wait::Memory));
}
