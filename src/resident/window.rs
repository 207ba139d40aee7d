//! The moment between a commit becoming visible and its changes reaching memory.
//!
//! A committer says beforehand, in a word of its own, which sets it will change. Anyone who could have
//! seen its rows waits for that word to clear, which takes as long as applying the changes.

use crate::pg::error::check_for_interrupts;
use crate::pg::shared::Shared;
use crate::pg::snapshot::Snapshot;
use crate::pg::{Oid, process};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

/// For each backend: its transaction, and a bit for each set, by hash.
static WORDS: Shared<AtomicU64> = Shared::new(c"asql commits", process::backend_count);
/// How many words are set, so that a quiet server looks at none.
static OPEN: Shared<AtomicU32> = Shared::new(c"asql commit count", || 1);

pub fn init() {
    WORDS.request();
    OPEN.request();
}

fn bit(view: Oid) -> u64 {
    1 << (view.to_u32().wrapping_mul(0x9e37_79b9) >> 27)
}

pub fn open(view: Oid) {
    let word = u64::from(process::own_transaction()) << 32 | bit(view);
    if WORDS.get()[process::own_number()].fetch_or(word, SeqCst) == 0 {
        OPEN.get()[0].fetch_add(1, SeqCst);
    }
}

pub fn close() {
    if WORDS.get()[process::own_number()].swap(0, SeqCst) != 0 {
        OPEN.get()[0].fetch_sub(1, SeqCst);
    }
}

/// The backends that may be about to change the set, each with its word.
fn committers(view: Oid) -> impl Iterator<Item = (usize, u64)> {
    let words = if OPEN.get()[0].load(SeqCst) == 0 { &[] } else { WORDS.get() };
    words.iter().map(|word| word.load(SeqCst)).enumerate().filter(move |(_, word)| word & bit(view) != 0)
}

fn transaction(word: u64) -> u32 {
    (word >> 32) as u32
}

/// Waits until memory holds every commit that is visible now.
pub fn catch_up(view: Oid) {
    const YIELDS: u32 = 50;
    for (backend, word) in
        committers(view).filter(|&(backend, word)| process::running_transaction(backend) != transaction(word))
    {
        for waited in (0..).take_while(|_| WORDS.get()[backend].load(SeqCst) == word) {
            check_for_interrupts();
            if waited < YIELDS {
                std::thread::yield_now()
            } else {
                std::thread::sleep(std::time::Duration::from_micros(200))
            }
        }
    }
}

/// Whether the snapshot sees a commit that memory may not hold yet.
pub fn is_ahead(snapshot: Snapshot, view: Oid) -> bool {
    committers(view).any(|(_, word)| process::has_ended_for(snapshot, transaction(word)))
}
