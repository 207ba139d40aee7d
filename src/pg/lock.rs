//! Heavyweight locks, held until the transaction ends unless released.

use super::error::check_for_interrupts;
use pgrx::pg_sys::{self, LOCKTAG, Oid};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
#[repr(i32)]
pub enum Mode {
    None = pg_sys::NoLock as i32,
    AccessShare = pg_sys::AccessShareLock as i32,
    RowExclusive = pg_sys::RowExclusiveLock as i32,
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
                std::thread::sleep(std::time::Duration::from_millis(1));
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

fn tag(kind: pg_sys::LockTagType::Type, method: u32, object: Oid, value: u32, space: u16) -> LOCKTAG {
    LOCKTAG {
        locktag_field1: super::xact::database().to_u32(),
        locktag_field2: object.to_u32(),
        locktag_field3: value,
        locktag_field4: space,
        locktag_type: kind as u8,
        locktag_lockmethodid: method as u8,
    }
}

pub fn is_held(relation: Oid, mode: Mode) -> bool {
    let tag = tag(pg_sys::LockTagType::LOCKTAG_RELATION, pg_sys::DEFAULT_LOCKMETHOD, relation, 0, 0);
    // SAFETY: only reads the tag.
    unsafe { pg_sys::LockHeldByMe(&tag, mode as i32) }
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
