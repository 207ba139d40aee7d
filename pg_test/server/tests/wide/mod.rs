//! Tests that need other servers, languages or a browser. `make test-all` runs them, and so does
//! `make test-wide [FILTER=module]`, after `scripts/wide-setup` has installed what they need.

mod clients;
mod dashboard;
mod every_kind;
mod shipping;
mod soak;
mod upgrade;

use std::env;
use std::path::PathBuf;

/// Where `scripts/wide-setup` has put what a module needs.
pub fn dir(module: &str) -> PathBuf {
    PathBuf::from(env::var_os("ASQL_WIDE_DIR").expect("run this through make test-wide")).join(module)
}
