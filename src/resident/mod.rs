//! Groups that reside in shared memory: the fast path of Cells.
//!
//! The memory is only a cache of a query that can always be run. So whenever anything goes wrong, a
//! set is simply unloaded, and no write ever fails or waits for want of memory.

mod commit;
mod directory;
mod entry;
mod load;
mod read;
mod window;

pub use commit::{
    apply_at_commit, forget_at_commit, forget_database_at_commit, on_transaction_event, unload_at_commit,
};
pub use directory::{
    Phase, Set, Wait, due_databases, forget_database, forget_others, keep_within_budget, start_launching, wake_launcher,
};
pub use entry::can_reside;
pub use load::Loading;
pub use read::{Found, Resident};

use crate::pg::arena::{self, Arena};
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};

static BUDGET_KILOBYTES: GucSetting<i32> = GucSetting::<i32>::new(256 * 1024);

fn budget() -> usize {
    BUDGET_KILOBYTES.get() as usize * 1024
}

fn arena() -> Option<Arena> {
    Arena::open(budget())
}

/// A set that is loading stops a little short, so that one that will not fit cannot push others out.
fn arena_for_loading() -> Option<Arena> {
    Arena::open(budget() - (budget() / 32).min(4 << 20))
}

pub fn init() {
    let (about, more) = (
        c"The most memory that all sets of cells may hold together.",
        c"A set that does not fit is read by running its query.",
    );
    GucRegistry::define_int_guc(
        c"asql.cells_memory",
        about,
        more,
        &BUDGET_KILOBYTES,
        0,
        (arena::MOST_BYTES / 1024) as i32,
        GucContext::Sighup,
        GucFlags::UNIT_KB,
    );
    arena::init();
    directory::init();
    window::init();
}
