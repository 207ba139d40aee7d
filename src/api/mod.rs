//! The ways in: statements, SQL functions and hooks.

mod drop;
mod dropped;
mod functions;
mod hooks;
mod rearm;
mod run;
mod statements;

pub use hooks::install;
