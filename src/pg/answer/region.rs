//! A large structure that all backends share. The system backs only the pages that have been used.

use crate::pg::local::Local;
use crate::pg::shared::{Locked, Plain, Shared};
use std::ffi::{CStr, c_void};
use std::marker::PhantomData;

#[repr(C)]
pub struct Headed<H, T: ?Sized> {
    pub head: H,
    pub items: T,
}

struct Nothing;
crate::plain_data!(Nothing);

/// For a static. It starts as zeroes.
pub struct Region<H, T> {
    lock: Shared<Locked<Nothing>>,
    /// The address, and how many items lie there.
    mapping: Local<Option<(usize, usize)>>,
    _content: PhantomData<fn() -> (H, T)>,
}

impl<H: Plain, T: Plain> Region<H, T> {
    pub const fn new(name: &'static CStr) -> Self {
        Self { lock: Shared::new(name, || 1), mapping: Local::new(), _content: PhantomData }
    }

    /// Must be called at preload.
    pub fn request(&'static self) {
        self.lock.request();
    }

    fn bytes(count: usize) -> usize {
        size_of::<Headed<H, [T; 0]>>() + count * size_of::<T>()
    }

    /// Must be called in the postmaster, each time that shared memory is made.
    pub fn map(&self, count: usize) -> std::io::Result<()> {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: no process that used the old mapping is left.
        let address = unsafe {
            if let Some((old, count)) = self.mapping.with(Option::take) {
                libc::munmap(old as *mut c_void, Self::bytes(count));
            }
            libc::mmap(std::ptr::null_mut(), Self::bytes(count), access, kind, -1, 0)
        };
        if address == libc::MAP_FAILED {
            return Err(std::io::Error::last_os_error());
        }
        self.mapping.with(|mapping| *mapping = Some((address as usize, count)));
        Ok(())
    }

    /// 0 unless it is mapped.
    pub fn count(&self) -> usize {
        self.mapping.with(|mapping| mapping.map_or(0, |(_, count)| count))
    }

    fn content(&self) -> *mut Headed<H, [T]> {
        let (address, count) = self.mapping.with(|mapping| *mapping).expect("the region is mapped");
        std::ptr::slice_from_raw_parts_mut(address as *mut T, count) as *mut Headed<H, [T]>
    }

    pub fn read<R>(&self, work: impl FnOnce(&Headed<H, [T]>) -> R) -> R {
        let _lock = self.lock.get()[0].read();
        // SAFETY: the mapping has this size, zeroes are valid, and the lock keeps writers out.
        work(unsafe { &*self.content() })
    }

    pub fn write<R>(&self, work: impl FnOnce(&mut Headed<H, [T]>) -> R) -> R {
        let _lock = self.lock.get()[0].write();
        // SAFETY: as for `read`, and the lock keeps everyone else out.
        work(unsafe { &mut *self.content() })
    }
}
