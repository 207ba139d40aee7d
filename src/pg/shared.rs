//! A fixed table of counters in shared memory. They start again with the server, and when a bucket
//! is full its oldest entry gives way.

use pgrx::{PGRXSharedMemory, PgLwLock, pg_guard, pg_shmem_init, pg_sys};

const BUCKETS: usize = 2048;
const BUCKET_SIZE: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Counters {
    /// 0 until it has been taken up from its sequence.
    pub version: i64,
    pub recomputes: i64,
    pub full_recomputes: i64,
}

type Key = (u32, u32);

pub struct Table([[(Key, Counters); BUCKET_SIZE]; BUCKETS]);

// SAFETY: it holds only integers.
unsafe impl PGRXSharedMemory for Table {}

// SAFETY: no other lock has this name.
static TABLE: PgLwLock<Table> = unsafe { PgLwLock::new(c"asql counters") };

#[expect(unexpected_cfgs, reason = "pgrx's macro names every version that pgrx supports")]
pub fn init() {
    pg_shmem_init!(TABLE = Table([Default::default(); BUCKETS]));
}

/// `work` runs under a lightweight lock, so it must not call PostgreSQL.
pub fn with_counters<T>(relation: pg_sys::Oid, work: impl FnOnce(&mut Counters) -> T) -> T {
    let key = (super::xact::database().to_u32(), relation.to_u32());
    let mut table = TABLE.exclusive();
    let hash = (u64::from(key.0) << 32 | u64::from(key.1)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    let bucket = &mut table.0[hash as usize % BUCKETS];
    let at = bucket.iter().position(|entry| entry.0 == key).unwrap_or_else(|| {
        bucket.rotate_right(1);
        bucket[0] = (key, Counters::default());
        0
    });
    work(&mut bucket[at].1)
}
