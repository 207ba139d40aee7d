//! State that belongs to one backend. Unlike a thread-local, it is never dropped: a destructor would
//! call into a server that has already shut down.

use std::cell::{Cell, LazyCell, RefCell};

pub struct Local<T>(LazyCell<RefCell<T>>);

// SAFETY: only a backend's main thread runs code that calls PostgreSQL, and only such code has one.
unsafe impl<T> Sync for Local<T> {}

impl<T: Default> Local<T> {
    pub const fn new() -> Self {
        Self(LazyCell::new(RefCell::default))
    }

    /// `work` must not come back here. Any call into PostgreSQL may run invalidation callbacks.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.0.borrow_mut())
    }
}

/// Says that the backend is inside some piece of work.
#[derive(Default)]
pub struct Flag(Cell<bool>);

// SAFETY: as for `Local`.
unsafe impl Sync for Flag {}

impl Flag {
    pub const fn new() -> Self {
        Self(Cell::new(false))
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.get()
    }

    pub fn raised<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a Cell<bool>, bool);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.set(self.1);
            }
        }
        let _restore = Restore(&self.0, self.0.replace(true));
        work()
    }
}
