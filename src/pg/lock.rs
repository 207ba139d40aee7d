//! Heavyweight locks, held until the transaction ends unless released.

use super::error::{Code, Error, check_for_interrupts, subtransaction};
use super::{process, role, versions, xact};
use pgrx::pg_sys::{self, LOCKTAG, Oid};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
#[repr(i32)]
pub enum Mode {
    None = pg_sys::NoLock as i32,
    AccessShare = pg_sys::AccessShareLock as i32,
    RowExclusive = pg_sys::RowExclusiveLock as i32,
    ShareUpdateExclusive = pg_sys::ShareUpdateExclusiveLock as i32,
    Share = pg_sys::ShareLock as i32,
    ShareRowExclusive = pg_sys::ShareRowExclusiveLock as i32,
    Exclusive = pg_sys::ExclusiveLock as i32,
    AccessExclusive = pg_sys::AccessExclusiveLock as i32,
}

/// Also takes in the invalidations that arrived while waiting.
pub fn lock(relation: Oid, mode: Mode) {
    // SAFETY: takes plain integers.
    unsafe { pg_sys::LockRelationOid(relation, mode as i32) }
}

pub fn try_lock(relation: Oid, mode: Mode) -> bool {
    // SAFETY: takes plain integers.
    unsafe { pg_sys::ConditionalLockRelationOid(relation, mode as i32) }
}

pub fn unlock(relation: Oid, mode: Mode) {
    // SAFETY: takes plain integers.
    unsafe { pg_sys::UnlockRelationOid(relation, mode as i32) }
}

/// Never waits long for one relation while holding another, so writers that reach them in any order
/// are not caught in a deadlock.
pub fn lock_together(relations: &[Oid], mode: Mode) {
    const TRIES: usize = 100;
    let soon = |relation: Oid| {
        (0..TRIES).any(|_| {
            check_for_interrupts();
            let locked = try_lock(relation, mode);
            if !locked {
                std::thread::sleep(Duration::from_millis(1));
            }
            locked
        })
    };
    let mut order = relations.to_vec();
    while let Some(&first) = order.first() {
        lock(first, mode);
        let Some(busy) = (1..order.len()).find(|&at| !soon(order[at])) else { return };
        order[..busy].iter().for_each(|&held| unlock(held, mode));
        order.swap(0, busy);
    }
}

/// Others queue behind a request that waits, so this never waits for long: it lets go, and tries again
/// later. `lock_timeout` limits the whole.
pub fn lock_politely(relations: &[Oid], mode: Mode) {
    const LONGEST_PAUSE: Duration = Duration::from_millis(500);
    const ONE_WAIT: Duration = Duration::from_millis(20);
    // A deadlock must be found within one try, or it never would be.
    const ONE_TRY: [(&std::ffi::CStr, &std::ffi::CStr); 2] = [(c"lock_timeout", c"40"), (c"deadlock_timeout", c"20")];
    // SAFETY: reads a setting.
    let limit = Some(unsafe { pg_sys::LockTimeout } as u64).filter(|&limit| limit > 0).map(Duration::from_millis);
    let (began, mut pause) = (Instant::now(), Duration::from_millis(10));
    let mut order = relations.to_vec();
    loop {
        let (try_began, mut held) = (Instant::now(), 0);
        let lock_all = || {
            for &relation in &order {
                // Once the try is over, it takes only what is free.
                if try_began.elapsed() < ONE_WAIT {
                    lock(relation, mode);
                } else if !try_lock(relation, mode) {
                    Error::new(Code::ERRCODE_LOCK_NOT_AVAILABLE, "canceling statement due to lock timeout").raise();
                }
                held += 1;
            }
        };
        let one_try = || role::with_settings_as(pg_sys::GucContext::PGC_SUSET, &ONE_TRY, lock_all);
        let Err(error) = subtransaction(one_try) else { return };
        // Letting go of this try's own locks has ended such a deadlock.
        let is_busy =
            error.is(Code::ERRCODE_LOCK_NOT_AVAILABLE) || held > 0 && error.is(Code::ERRCODE_T_R_DEADLOCK_DETECTED);
        if !is_busy || limit.is_some_and(|limit| began.elapsed() >= limit) {
            error.raise();
        }
        // Writers reach that one first.
        order[..=held].rotate_right(1);
        process::nap(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

/// Says that this session is at work on a relation. It lasts through commits, and keeps out only its like.
pub struct Claim(LOCKTAG);

impl Claim {
    fn tag(relation: Oid) -> LOCKTAG {
        tag(pg_sys::LockTagType::LOCKTAG_ADVISORY, pg_sys::DEFAULT_LOCKMETHOD, relation, 0, ValueLock::SPACES)
    }

    pub fn on(relation: Oid) -> Self {
        let tag = Self::tag(relation);
        // SAFETY: only reads the tag.
        unsafe { pg_sys::LockAcquire(&tag, Mode::Exclusive as i32, true, false) };
        Self(tag)
    }

    /// Whether another session has one, or waits for one.
    pub fn exists(relation: Oid) -> bool {
        let (tag, mode) = (Self::tag(relation), Mode::Share as i32);
        // SAFETY: only reads the tag.
        unsafe {
            pg_sys::LockAcquire(&tag, mode, false, true) == pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
                || !pg_sys::LockRelease(&tag, mode, false)
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // An abort lets go of the lock, but that of a subtransaction does not.
        if versions::holds_lock(&self.0, Mode::Exclusive as i32) {
            // SAFETY: only reads the tag.
            unsafe { pg_sys::LockRelease(&self.0, Mode::Exclusive as i32, true) };
        }
    }
}

fn tag(kind: pg_sys::LockTagType::Type, method: u32, object: Oid, value: u32, space: u16) -> LOCKTAG {
    LOCKTAG {
        locktag_field1: xact::database().to_u32(),
        locktag_field2: object.to_u32(),
        locktag_field3: value,
        locktag_field4: space,
        locktag_type: kind as u8,
        locktag_lockmethodid: method as u8,
    }
}

pub fn is_held(relation: Oid, mode: Mode) -> bool {
    let tag = tag(pg_sys::LockTagType::LOCKTAG_RELATION, pg_sys::DEFAULT_LOCKMETHOD, relation, 0, 0);
    versions::holds_lock(&tag, mode as i32)
}

/// A lock on a hashed value within an object. The derived order is the order to take them in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValueLock {
    pub object: u32,
    pub space: u8,
    pub value: u32,
    pub mode: Mode,
}

impl ValueLock {
    /// SQL's advisory lock functions use only 1 and 2 in this field.
    const SPACES: u16 = 0xa500;

    /// For something that has no OID.
    pub fn of_name(kind: &str, name: &str) -> Self {
        let value = super::value::stable_hash(format!("{kind} {name}").as_bytes()) as u32;
        Self { object: 0, space: 1, value, mode: Mode::Exclusive }
    }

    /// For a whole relation, without holding up anything that PostgreSQL does with it.
    pub fn of_relation(relation: Oid) -> Self {
        Self { object: relation.to_u32(), space: 0, value: 0, mode: Mode::Exclusive }
    }

    fn tag(&self) -> LOCKTAG {
        let space = Self::SPACES | u16::from(self.space);
        tag(pg_sys::LockTagType::LOCKTAG_ADVISORY, pg_sys::USER_LOCKMETHOD, self.object.into(), self.value, space)
    }

    pub fn acquire(&self) {
        // SAFETY: only reads the tag.
        unsafe { pg_sys::LockAcquire(&self.tag(), self.mode as i32, false, false) };
    }

    pub fn try_acquire(&self) -> bool {
        // SAFETY: only reads the tag.
        unsafe {
            pg_sys::LockAcquire(&self.tag(), self.mode as i32, false, true)
                != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
        }
    }

    pub fn release(&self) {
        // SAFETY: only reads the tag.
        unsafe { pg_sys::LockRelease(&self.tag(), self.mode as i32, false) };
    }
}
