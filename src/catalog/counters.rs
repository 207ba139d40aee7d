//! A Thing's version and statistics, kept where no commit has to write a shared row.
//!
//! The version counts in shared memory. Its sequence only holds a bound that stays ahead of it, from
//! which counting goes on after a restart: `nextval` would change the writer's `lastval()`.

use crate::pg::lock::ValueLock;
use crate::pg::role::RunAs;
use crate::pg::shared::{Locked, Shared};
use crate::pg::{Oid, catalog, xact};

const AHEAD: i64 = 1024;
const BUCKETS: usize = 2048;

#[derive(Clone, Copy, Default)]
pub struct Counters {
    /// 0 until it has been taken up from its sequence.
    pub version: i64,
    pub recomputes: i64,
    pub full_recomputes: i64,
    /// Moves on after each commit that changed the relation. 0 until someone asks for it.
    pub(super) commits: i64,
    /// For a live relation: the count that its listeners have heard of, and when.
    pub notified: i64,
    pub notified_at: i64,
    /// How far a build has come.
    pub rows_read: i64,
    pub rows_written: i64,
    pub has_failed: bool,
    pub is_unwanted: bool,
    /// Since the server started, the worker has looked for what an upgrade, or a time without the library, has undone.
    pub is_inspected: bool,
    /// How many commits have waited for one group, and since when.
    pub awaited_group: i64,
    pub waits: i64,
    pub waits_since: i64,
    /// One that the worker is to make hot.
    pub hot_group: Option<std::num::NonZeroI64>,
    /// How many commits have gone to stripes, and since when.
    pub striped: i64,
    pub striped_since: i64,
    /// For `next_number`: how far its sequence has been moved.
    bound: i64,
}

/// By database and relation. When it is full, its oldest entry gives way.
struct Bucket([((u32, u32), Counters); 8]);

crate::plain_data!(Bucket);

static TABLE: Shared<Locked<Bucket>> = Shared::new(c"asql counters", || BUCKETS);

pub(super) fn init() {
    TABLE.request();
}

pub(super) fn each_in_database(mut work: impl FnMut(&mut Counters)) {
    let database = xact::database().to_u32();
    for bucket in TABLE.get() {
        bucket.write().0.iter_mut().filter(|entry| entry.0.0 == database).for_each(|entry| work(&mut entry.1));
    }
}

pub fn with_counters<T>(thing: Oid, work: impl FnOnce(&mut Counters) -> T) -> T {
    let key = (xact::database().to_u32(), thing.to_u32());
    let hash = (u64::from(key.0) << 32 | u64::from(key.1)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    let mut locked = TABLE.get()[hash as usize % BUCKETS].write();
    let Bucket(bucket) = &mut *locked;
    let at = bucket.iter().position(|entry| entry.0 == key).unwrap_or_else(|| {
        bucket.rotate_right(1);
        bucket[0] = (key, Counters::default());
        0
    });
    work(&mut bucket[at].1)
}

pub fn counters(thing: Oid, sequence: Oid) -> Counters {
    let mut counters = with_counters(thing, |counters| *counters);
    if counters.version == 0 {
        counters.version = RunAs::superuser().run_with_any_settings(|| catalog::sequence_value(sequence));
    }
    counters
}

pub fn reset_counters(thing: Oid) {
    with_counters(thing, |counters| *counters = Counters::default());
}

pub fn next_version(thing: Oid, sequence: Oid) -> i64 {
    let advance = |counters: &mut Counters, least: i64| {
        counters.version = counters.version.max(least) + 1;
        counters.version
    };
    let counted = with_counters(thing, |counters| (counters.version > 0).then(|| advance(counters, 0)));
    let version = counted.unwrap_or_else(|| {
        let bound = counters(thing, sequence).version;
        with_counters(thing, |counters| advance(counters, bound))
    });
    if counted.is_none() || version % (AHEAD / 2) == 0 {
        RunAs::superuser().run_with_any_settings(|| catalog::set_sequence(sequence, version + AHEAD));
    }
    version
}

/// Like `nextval`: each number is higher than all before it, through restarts too.
pub fn next_number(sequence: Oid) -> i64 {
    let take = || {
        with_counters(sequence, |counters| {
            (counters.version < counters.bound).then(|| {
                counters.version += 1;
                counters.version
            })
        })
    };
    take().unwrap_or_else(|| {
        let turn = ValueLock::of_relation(sequence);
        turn.acquire();
        let number = take().unwrap_or_else(|| {
            RunAs::superuser().run_with_any_settings(|| {
                let version = catalog::sequence_value(sequence) + 1;
                catalog::set_sequence(sequence, version + AHEAD);
                with_counters(sequence, |counters| (counters.version, counters.bound) = (version, version + AHEAD));
                version
            })
        });
        turn.release();
        number
    })
}

pub fn add_recomputes(thing: Oid, groups: i64, whole: bool) {
    if crate::pg::error::is_rehearsing() {
        return;
    }
    with_counters(thing, |counters| {
        counters.recomputes += groups;
        counters.full_recomputes += i64::from(whole);
    });
}
