//! What the tests are written in: databases, connections, errors, Things, sets and their oracle.

pub mod acts;
mod conn;
mod db;
mod failure;
mod gate;
mod set;
pub mod shop;
mod standby;
mod thing;

use std::time::{Duration, Instant};

pub use conn::{Conn, Pending};
pub use db::{Db, Server, output_of};
pub use failure::{Failure, sqlstate};
pub use gate::{Gate, Stall};
pub use standby::Standby;
pub use thing::Thing;

pub const ISOLATION_LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];

/// Has a parallel worker run every query that one can. PostgreSQL 16 renamed the setting.
pub const FORCE_PARALLEL: &str = "DO $$ BEGIN PERFORM set_config(name, 'on', false) FROM pg_settings
    WHERE name IN ('force_parallel_mode', 'debug_parallel_query'); ASSERT FOUND; END $$";

pub const NO_ROWS: [&str; 0] = [];

/// Polls until `condition` holds. The deadline only turns a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Rust's heap and PostgreSQL's alike, without shared buffers and mapped files. `None` if the process has left.
pub fn private_kibibytes(pid: impl std::fmt::Display) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse().ok())
}
