//! `asql.cache` and `asql.uncache`: answers to queries, kept in shared memory.
//!
//! No answer from before an `uncache` is stored after it, because both sides go in a fixed order:
//!
//! - A computation *claims* its entry, looks for *fences*, and only then takes its snapshot. It stores its
//!   answer only if the entry that it claimed is still there.
//! - An `uncache` raises a fence, and only then removes entries, claimed or answered. The fence stands
//!   until its transaction has ended.
//!
//! So a computation either loses its entry, or meets the fence, or starts after the commit.

mod fences;
mod fetch;
mod forget;
mod grounds;
mod question;
mod store;

use crate::pg::answer::{self, Region};
use crate::pg::error::{Code, Error};
use crate::pg::shared;
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};
use store::{Block, Head};

const MOST_KILOBYTES: i32 = 16 << 20;

static KILOBYTES: GucSetting<i32> = GucSetting::<i32>::new(32 << 10);
static STORE: Region<Head, Block> = Region::new(c"asql cache");

crate::plain_data!(Head);
crate::plain_data!(Block);

crate::sql_functions! {
    asql_cache => fetch::cache,
    asql_uncache => forget::uncache,
}

/// The most that one entry may hold: it must not push out all the others, nor be long to copy under the lock.
fn largest_entry() -> usize {
    (STORE.count() * size_of::<Block>() / 8).min(16 << 20)
}

pub fn init() {
    GucRegistry::define_int_guc(
        c"asql.cache_memory",
        c"The most memory that the answers of asql.cache may hold together.",
        c"With 0, every call runs its query.",
        &KILOBYTES,
        0,
        MOST_KILOBYTES,
        GucContext::Postmaster,
        GucFlags::UNIT_KB,
    );
    STORE.request();
    shared::at_start(|| {
        if let Err(error) = STORE.map(KILOBYTES.get() as usize * 1024 / size_of::<Block>()) {
            Error::new(Code::ERRCODE_OUT_OF_MEMORY, format!("asql.cache will keep no answers: {error}"))
                .with_hint("Lower asql.cache_memory, and restart the server.")
                .warn();
        }
    });
    answer::init();
    fences::init();
    question::init();
}
