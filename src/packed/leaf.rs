//! A page of records: its depth, the end of each of its runs, then the runs. A record is its length
//! in two bytes, its hash in four, and its bytes.

use super::{PAGE_BYTES, Page};

const RUNS: usize = 64;
const HEADER: usize = 2 + 2 * RUNS;
const RECORD_HEADER: usize = 6;
/// At least three fit a page.
pub const LARGEST_RECORD: usize = 1200;

pub fn depth(page: &Page) -> u8 {
    page[0]
}

fn run_of(hash: u32) -> usize {
    hash as usize % RUNS
}

/// Counted from the end of the header.
fn end_of(page: &Page, run: usize) -> usize {
    u16::from_ne_bytes(page.as_chunks().0[1 + run]).into()
}

pub fn used(page: &Page) -> usize {
    end_of(page, RUNS - 1)
}

pub fn record(page: &Page, place: usize) -> &[u8] {
    let length = u16::from_ne_bytes([page[place], page[place + 1]]);
    &page[place + RECORD_HEADER..][..length.into()]
}

/// The place, hash and bytes of each record between two offsets.
fn between(page: &Page, start: usize, end: usize) -> impl Iterator<Item = (usize, u32, &[u8])> {
    let mut next = HEADER + start;
    std::iter::from_fn(move || {
        let place = Some(next).filter(|&place| place < HEADER + end)?;
        let (hash, bytes) = (u32::from_ne_bytes(*page[place + 2..].first_chunk()?), record(page, place));
        next += RECORD_HEADER + bytes.len();
        Some((place, hash, bytes))
    })
}

pub fn records(page: &Page) -> impl Iterator<Item = (u32, &[u8])> {
    between(page, 0, used(page)).map(|(_, hash, bytes)| (hash, bytes))
}

pub fn find(page: &Page, hash: u32, mut matches: impl FnMut(&[u8]) -> bool) -> Option<usize> {
    let run = run_of(hash);
    let start = run.checked_sub(1).map_or(0, |before| end_of(page, before));
    between(page, start, end_of(page, run))
        .find(|&(_, other, bytes)| other == hash && matches(bytes))
        .map(|(place, ..)| place)
}

fn write(page: &mut Page, place: usize, hash: u32, bytes: &[u8]) {
    assert!(bytes.len() <= LARGEST_RECORD, "a record is too large");
    page[place..][..2].copy_from_slice(&(bytes.len() as u16).to_ne_bytes());
    page[place + 2..][..4].copy_from_slice(&hash.to_ne_bytes());
    page[place + RECORD_HEADER..][..bytes.len()].copy_from_slice(bytes);
}

/// Moves the end of this run and of all after it.
fn shift_ends(page: &mut Page, run: usize, by: i16) {
    for end in &mut page[..HEADER].as_chunks_mut().0[1 + run..] {
        *end = u16::from_ne_bytes(*end).wrapping_add_signed(by).to_ne_bytes();
    }
}

/// Puts `bytes`, unless empty, where the record at `old` is, if any. False if they do not fit.
pub fn replace(page: &mut Page, hash: u32, old: Option<usize>, bytes: &[u8]) -> bool {
    let (run, end) = (run_of(hash), HEADER + used(page));
    let place = old.unwrap_or_else(|| HEADER + end_of(page, run));
    let before = old.map_or(0, |place| RECORD_HEADER + record(page, place).len());
    let after = if bytes.is_empty() { 0 } else { RECORD_HEADER + bytes.len() };
    if end - before + after > PAGE_BYTES {
        return false;
    }
    if before != after {
        page.copy_within(place + before..end, place + after);
        shift_ends(page, run, after as i16 - before as i16);
    }
    if after > 0 {
        write(page, place, hash, bytes);
    }
    true
}

/// Makes the page hold just these records, which must fit.
pub fn fill<'a>(page: &mut Page, depth: u8, records: impl Iterator<Item = (u32, &'a [u8])>) {
    page[..HEADER].fill(0);
    page[0] = depth;
    for (hash, bytes) in records {
        assert!(replace(page, hash, None, bytes), "the records overflow a page");
    }
}
