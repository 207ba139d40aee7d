//! Pages of memory that all backends share, taken from the system and given back one by one.
//!
//! They lie in one sparse memory file. PostgreSQL's dynamic shared areas will not do: reaching or
//! growing one can raise an error, which must not happen after a commit, and they give memory back
//! only by whole segments. The file starts with a bitmap of the pages in use.

use super::local::Local;
use super::shared::{Locked, Shared, at_start};
use crate::packed::{PAGE_BYTES, Page, Pages};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// Address space only, and only in backends that use it.
pub const MOST_BYTES: usize = 64 << 30;
const BITMAP_PAGES: usize = MOST_BYTES / PAGE_BYTES / 8 / PAGE_BYTES;

struct Usage {
    pages: usize,
    /// No word of the bitmap before this one has a free page.
    first_free_word: usize,
}

crate::plain_data!(Usage);

static USAGE: Shared<Locked<Usage>> = Shared::new(c"asql pages", || 1);
static FILE: Local<Option<OwnedFd>> = Local::new();
static MAPPING: Local<Option<Arena>> = Local::new();

pub fn init() {
    USAGE.request();
    at_start(|| {
        // SAFETY: the descriptor is new, and so ours to close.
        let file = unsafe {
            let file = Some(libc::memfd_create(c"asql".as_ptr(), libc::MFD_CLOEXEC))
                .filter(|&file| file >= 0)
                .map(|file| OwnedFd::from_raw_fd(file));
            file.filter(|file| libc::ftruncate(file.as_raw_fd(), (MOST_BYTES + BITMAP_PAGES * PAGE_BYTES) as i64) == 0)
        };
        FILE.with(|old| *old = file);
    });
}

pub fn bytes_in_use() -> usize {
    USAGE.get()[0].read().pages * PAGE_BYTES
}

/// Whoever took a page decides which lock guards it.
#[derive(Clone, Copy)]
pub struct Arena {
    base: *mut Page,
    file: i32,
    budget: usize,
}

impl Arena {
    /// Allocating fails beyond `budget` bytes for the whole server. `None` if the system refuses.
    #[inline]
    pub fn open(budget: usize) -> Option<Self> {
        MAPPING.with(|mapping| {
            *mapping = mapping.or_else(Self::map);
            mapping.map(|arena| Self { budget, ..arena })
        })
    }

    #[cold]
    fn map() -> Option<Self> {
        let (file, bytes) =
            (FILE.with(|file| file.as_ref().map(AsRawFd::as_raw_fd))?, MOST_BYTES + BITMAP_PAGES * PAGE_BYTES);
        // SAFETY: maps the whole file, and never unmaps it.
        unsafe {
            let base = libc::mmap(
                std::ptr::null_mut(),
                bytes,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED | libc::MAP_NORESERVE,
                file,
                0,
            );
            // A core dump would read, and so allocate, all of it.
            (base != libc::MAP_FAILED && libc::madvise(base, bytes, libc::MADV_DONTDUMP) == 0).then_some(Self {
                base: base.cast(),
                file,
                budget: 0,
            })
        }
    }

    fn word(&mut self, _locked: &mut Usage, word: usize) -> &mut u64 {
        assert!(word < MOST_BYTES / PAGE_BYTES / 64);
        // SAFETY: the word is in the bitmap, whose lock the caller holds.
        unsafe { &mut *self.base.cast::<u64>().add(word) }
    }

    fn fallocate(&self, mode: i32, first: usize, count: usize) -> bool {
        loop {
            // SAFETY: takes plain integers.
            if unsafe { libc::fallocate(self.file, mode, (first * PAGE_BYTES) as i64, (count * PAGE_BYTES) as i64) }
                == 0
            {
                return true;
            }
            if std::io::Error::last_os_error().kind() != std::io::ErrorKind::Interrupted {
                return false;
            }
        }
    }
}

impl Pages for Arena {
    #[inline]
    fn get(&self, page: u32) -> &Page {
        // SAFETY: the number came from `allocate`, and the caller holds the page's lock.
        unsafe { &*self.base.add(page as usize) }
    }

    #[inline]
    fn get_mut(&mut self, page: u32) -> &mut Page {
        // SAFETY: the number came from `allocate`, and the caller holds the page's lock exclusively.
        unsafe { &mut *self.base.add(page as usize) }
    }

    fn allocate(&mut self) -> Option<u32> {
        let mut usage = USAGE.get()[0].write();
        if (usage.pages + 1) * PAGE_BYTES > self.budget.min(MOST_BYTES) {
            return None;
        }
        let word = (usage.first_free_word..).find(|&word| *self.word(&mut usage, word) != u64::MAX)?;
        let bit = self.word(&mut usage, word).trailing_ones() as usize;
        let page = BITMAP_PAGES + word * 64 + bit;
        // Asked for now, memory that the system lacks is a refusal here and not a signal later.
        self.fallocate(0, page, 1).then(|| {
            *self.word(&mut usage, word) |= 1 << bit;
            (usage.pages, usage.first_free_word) = (usage.pages + 1, word);
            page as u32
        })
    }

    fn release(&mut self, mut pages: Vec<u32>) {
        pages.sort_unstable();
        for run in pages.chunk_by(|a, b| a + 1 == *b) {
            if !self.fallocate(libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE, run[0] as usize, run.len()) {
                run.iter().for_each(|&page| self.get_mut(page).fill(0));
            }
        }
        let mut usage = USAGE.get()[0].write();
        for index in pages.iter().map(|&page| page as usize - BITMAP_PAGES) {
            *self.word(&mut usage, index / 64) &= !(1 << (index % 64));
            (usage.pages, usage.first_free_word) = (usage.pages - 1, usage.first_free_word.min(index / 64));
        }
    }
}
