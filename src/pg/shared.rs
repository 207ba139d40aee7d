//! Fixed structures in PostgreSQL's shared memory. They start as zeroes, also after a crash.

use super::error::guard;
use super::local::Local;
use super::ports::{bare, call};
use pgrx::pg_sys::{self, LWLockMode};
use std::cell::UnsafeCell;
use std::ffi::CStr;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering::Relaxed};

/// # Safety
/// All zeroes must be a valid value, and no value may point into one process's memory.
pub unsafe trait Plain {
    /// Sets up the locks in it.
    fn start(&mut self, _tranche: i32) {}
}

// SAFETY: an integer.
unsafe impl Plain for AtomicU32 {}
// SAFETY: an integer.
unsafe impl Plain for AtomicU64 {}

/// Declares that a type holds only integers, booleans, and enums whose first variant is 0.
#[macro_export]
macro_rules! plain_data {
    ($ty:ty) => {
        // SAFETY: as the macro's user declares.
        unsafe impl $crate::pg::shared::Plain for $ty {}
    };
}

/// Data under a lightweight lock. Waiting for one cannot be cancelled, so hold it briefly.
#[repr(C)]
pub struct Locked<T> {
    lock: UnsafeCell<pg_sys::LWLock>,
    data: UnsafeCell<T>,
}

// SAFETY: `start` makes the lock valid before any use.
unsafe impl<T: Plain> Plain for Locked<T> {
    fn start(&mut self, tranche: i32) {
        // SAFETY: no one else uses the lock yet.
        unsafe { pg_sys::LWLockInitialize(self.lock.get(), tranche) }
    }
}

pub struct Reading<'a, T>(&'a Locked<T>);
pub struct Writing<'a, T>(Reading<'a, T>);

impl<T> Locked<T> {
    fn acquire(&self, mode: LWLockMode::Type) -> Reading<'_, T> {
        // SAFETY: the lock was set up at start.
        unsafe { pg_sys::LWLockAcquire(self.lock.get(), mode) };
        Reading(self)
    }

    pub fn read(&self) -> Reading<'_, T> {
        self.acquire(LWLockMode::LW_SHARED)
    }

    pub fn write(&self) -> Writing<'_, T> {
        Writing(self.acquire(LWLockMode::LW_EXCLUSIVE))
    }
}

impl<T> Deref for Reading<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        unsafe { &*self.0.data.get() }
    }
}

impl<T> Deref for Writing<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Writing<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held exclusively.
        unsafe { &mut *self.0.0.data.get() }
    }
}

impl<T> Drop for Reading<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the lock is held. Releasing undoes a hold on interrupts, which an error has reset.
        unsafe {
            pg_sys::InterruptHoldoffCount = { pg_sys::InterruptHoldoffCount }.max(1);
            bare::LWLockRelease(self.0.lock.get());
        }
    }
}

/// An array in shared memory, for a static.
pub struct Shared<T> {
    name: &'static CStr,
    /// Asked once the server's settings are final.
    count: fn() -> usize,
    items: AtomicPtr<T>,
}

trait Region {
    fn bytes(&self) -> usize;
    fn start(&self, tranche: i32);
}

impl<T: Plain> Region for Shared<T> {
    fn bytes(&self) -> usize {
        size_of::<T>() * (self.count)()
    }

    fn start(&self, tranche: i32) {
        // SAFETY: the postmaster is alone, the region has this size, and zeroes are valid items.
        unsafe {
            let items = pg_sys::ShmemInitStruct(self.name.as_ptr(), self.bytes(), &mut false).cast::<T>();
            items.write_bytes(0, (self.count)());
            std::slice::from_raw_parts_mut(items, (self.count)()).iter_mut().for_each(|item| item.start(tranche));
            self.items.store(items, Relaxed);
        }
    }
}

static REGIONS: Local<Vec<&'static dyn Region>> = Local::new();
static AT_START: Local<Vec<fn()>> = Local::new();

impl<T: Plain> Shared<T> {
    pub const fn new(name: &'static CStr, count: fn() -> usize) -> Self {
        Self { name, count, items: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// Must be called at preload.
    pub fn request(&'static self) {
        REGIONS.with(|regions| regions.push(self));
    }

    #[inline]
    pub fn get(&self) -> &[T] {
        let items = self.items.load(Relaxed);
        assert!(!items.is_null(), "shared memory is not set up");
        // SAFETY: `start` made this many, and they last as long as any backend.
        unsafe { std::slice::from_raw_parts(items, (self.count)()) }
    }
}

/// Runs in the postmaster each time that shared memory is made.
pub fn at_start(work: fn()) {
    AT_START.with(|all| all.push(work));
}

static mut NEXT_REQUEST: pg_sys::shmem_request_hook_type = None;
static mut NEXT_STARTUP: pg_sys::shmem_startup_hook_type = None;

pub fn init() {
    unsafe extern "C-unwind" fn request() {
        // SAFETY: this is the hook in which space may be asked for.
        guard(|| unsafe {
            { NEXT_REQUEST }.into_iter().for_each(|next| call(|| next()));
            REGIONS.with(|regions| regions.iter().for_each(|region| pg_sys::RequestAddinShmemSpace(region.bytes())));
        });
    }
    unsafe extern "C-unwind" fn startup() {
        // SAFETY: shared memory now exists; backends inherit the tranche's name.
        guard(|| unsafe {
            { NEXT_STARTUP }.into_iter().for_each(|next| call(|| next()));
            let tranche = pg_sys::LWLockNewTrancheId();
            pg_sys::LWLockRegisterTranche(tranche, c"asql".as_ptr());
            REGIONS.with(|regions| regions.iter().for_each(|region| region.start(tranche)));
            AT_START.with(|all| all.iter().for_each(|work| work()));
        });
    }
    // SAFETY: runs once, in the postmaster.
    unsafe {
        NEXT_REQUEST = std::ptr::replace(&raw mut pg_sys::shmem_request_hook, Some(request));
        NEXT_STARTUP = std::ptr::replace(&raw mut pg_sys::shmem_startup_hook, Some(startup));
    }
}
