//! Memory contexts, and when `Drop` must leave PostgreSQL's resources alone.

use super::local::Flag;
use super::ports::bare;
use pgrx::pg_sys::{self, MemoryContext};
use std::ffi::{CStr, c_void};

static ABANDONING: Flag = Flag::new();

/// Whether an abort releases, or has released, the transaction's resources.
pub(super) fn aborting() -> bool {
    std::thread::panicking() || ABANDONING.is_raised()
}

/// Of what `work` drops, only the Rust side is freed.
pub fn abandoning(work: impl FnOnce()) {
    ABANDONING.raised(work);
}

pub(super) unsafe fn create(parent: MemoryContext, name: &'static CStr) -> MemoryContext {
    // These sizes are among those that PostgreSQL keeps a free list for.
    let (first, most) = (pg_sys::ALLOCSET_DEFAULT_INITSIZE, pg_sys::ALLOCSET_DEFAULT_MAXSIZE);
    // SAFETY: the caller passes a live parent, and the name outlives the context.
    unsafe { pg_sys::AllocSetContextCreateInternal(parent, name.as_ptr(), 0, first as usize, most as usize) }
}

#[inline]
pub(super) fn within<T>(context: MemoryContext, work: impl FnOnce() -> T) -> T {
    struct Restore(MemoryContext);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the context was current when `within` began, and `work` did not own it.
            unsafe { pg_sys::CurrentMemoryContext = self.0 }
        }
    }
    // SAFETY: only a pointer is swapped.
    let _restore = Restore(unsafe { pg_sys::MemoryContextSwitchTo(context) });
    work()
}

/// Keeps `value` until the current memory context goes, for state that C code holds for us.
pub(super) fn attach<T>(value: T) -> *mut Option<T> {
    unsafe extern "C-unwind" fn release<T>(value: *mut c_void) {
        // SAFETY: made by `Box::into_raw` below, and released once.
        abandoning(|| drop(unsafe { Box::from_raw(value.cast::<Option<T>>()) }));
    }
    // SAFETY: the callback lives in the context that it is registered with.
    unsafe {
        let callback = pg_sys::palloc0(size_of::<pg_sys::MemoryContextCallback>());
        let callback = callback.cast::<pg_sys::MemoryContextCallback>();
        let value = Box::into_raw(Box::new(Some(value)));
        (*callback).func = Some(release::<T>);
        (*callback).arg = value.cast();
        pg_sys::MemoryContextRegisterResetCallback(pg_sys::CurrentMemoryContext, callback);
        value
    }
}

pub struct Memory {
    context: MemoryContext,
    kind: Kind,
}

#[derive(PartialEq, Eq)]
enum Kind {
    Scratch,
    Lasting,
    Borrowed,
}

impl Memory {
    /// A context that goes at the latest with the current one.
    pub fn scratch() -> Self {
        // SAFETY: the current context is live.
        let context = unsafe { create(pg_sys::CurrentMemoryContext, c"asql scratch") };
        Self { context, kind: Kind::Scratch }
    }

    /// The current context, to come back to.
    pub fn current() -> Self {
        // SAFETY: only a pointer is read.
        Self { context: unsafe { pg_sys::CurrentMemoryContext }, kind: Kind::Borrowed }
    }

    /// The context that lasts until the transaction has ended.
    pub fn transaction() -> Self {
        // SAFETY: only a pointer is read.
        Self { context: unsafe { pg_sys::TopTransactionContext }, kind: Kind::Borrowed }
    }

    /// Another handle, through which the context can be entered but not freed.
    pub fn alias(&self) -> Self {
        Self { context: self.context, kind: Kind::Borrowed }
    }

    /// A context that outlives transactions.
    pub fn lasting(name: &'static CStr) -> Self {
        // SAFETY: the top context is always live.
        let context = unsafe { create(pg_sys::TopMemoryContext, name) };
        Self { context, kind: Kind::Lasting }
    }

    #[inline]
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        within(self.context, work)
    }

    /// Frees what the previous turn allocated, then runs `work` here.
    #[inline]
    pub fn turn<T>(&mut self, work: impl FnOnce() -> T) -> T {
        debug_assert!(self.kind != Kind::Borrowed);
        // SAFETY: the context is ours, and `&mut` shows that it is not current.
        unsafe { bare::MemoryContextReset(self.context) };
        self.run(work)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.kind == Kind::Lasting || self.kind == Kind::Scratch && !aborting() {
            // SAFETY: the context is ours and its parent still exists.
            unsafe { pg_sys::MemoryContextDelete(self.context) }
        }
    }
}
