//! A fence keeps answers under a prefix from being stored, from an `uncache` to the end of its transaction.
//!
//! Forgetting again at the commit was rejected: the commit is visible before its callback runs, and in between
//! a reader could see the new rows and then an old answer.

use super::question::{DATABASE_BYTES, SCOPE_BYTES};
use crate::pg::answer::{self, OldSnapshot};
use crate::pg::error::{Code, Error};
use crate::pg::shared::Shared;
use crate::pg::xact::{self, Event};
use crate::pg::{HashSet, process};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

/// A transaction that has fenced this many prefixes goes on with whole roles, and at last with its database.
const MOST_PREFIXES: usize = 24;
const PER_BACKEND: usize = 32;
const FALLEN_BITS: u32 = 13;

/// For each backend, the marks of its fences and then zeroes.
static STANDING: Shared<AtomicU64> = Shared::new(c"asql cache fences", || process::backend_count() * PER_BACKEND);
/// By the top bits of a mark: the transaction horizon when such a fence last fell.
static FALLEN: Shared<AtomicU64> = Shared::new(c"asql cache past fences", || 1 << FALLEN_BITS);
static HAS_FENCES: AtomicBool = AtomicBool::new(false);

pub fn init() {
    STANDING.request();
    FALLEN.request();
    xact::on_event(|event| match event {
        _ if !HAS_FENCES.load(Relaxed) => {}
        Event::Preparing => {
            Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "cannot PREPARE a transaction that has called asql.uncache")
                .with_hint("Call asql.uncache after COMMIT PREPARED.")
                .raise()
        }
        Event::Committed | Event::Ended => lower_own(),
        _ => {}
    });
}

/// A hash of each beginning of `name`, from one byte up. None is 0.
fn marks(name: &[u8]) -> impl Iterator<Item = u64> {
    name.iter().scan(1_u64, |hash, &byte| {
        *hash = (hash.rotate_left(23) ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Some(*hash | 1)
    })
}

fn raised(fences: &[AtomicU64]) -> impl Iterator<Item = u64> {
    fences.iter().map(|fence| fence.load(SeqCst)).take_while(|&mark| mark != 0)
}

fn own() -> &'static [AtomicU64] {
    &STANDING.get()[process::own_number() * PER_BACKEND..][..PER_BACKEND]
}

fn fallen(mark: u64) -> &'static AtomicU64 {
    &FALLEN.get()[(mark >> (64 - FALLEN_BITS)) as usize]
}

pub fn raise(prefix: &[u8]) {
    if marks(prefix).any(|mark| raised(own()).any(|fence| fence == mark)) {
        return;
    }
    let count = raised(own()).count();
    let length = match count {
        ..MOST_PREFIXES => prefix.len(),
        _ if count < PER_BACKEND - 1 => SCOPE_BYTES,
        _ => DATABASE_BYTES,
    };
    HAS_FENCES.store(true, Relaxed);
    own()[count].store(marks(prefix).nth(length - 1).expect("a name has its scope"), SeqCst);
}

fn lower_own() {
    let horizon = answer::transaction_horizon();
    raised(own()).for_each(|mark| _ = fallen(mark).fetch_max(horizon, SeqCst));
    own().iter().for_each(|fence| fence.store(0, SeqCst));
    HAS_FENCES.store(false, Relaxed);
}

pub fn stands_over(name: &[u8]) -> bool {
    let standing: HashSet<u64> = STANDING.get().chunks(PER_BACKEND).flat_map(raised).collect();
    marks(name).any(|mark| standing.contains(&mark))
}

/// May say yes where there was none.
pub fn fell_since(snapshot: &OldSnapshot, name: &[u8]) -> bool {
    marks(name).skip(DATABASE_BYTES - 1).any(|mark| fallen(mark).load(SeqCst) >= snapshot.horizon)
}
