//! Types over PostgreSQL's C API, and the home of `unsafe`.
//!
//! `Value`, `Expr` and `Query` are plain handles to memory that PostgreSQL owns: each lives as long
//! as the memory context that was current when it was made. Everything else here owns its resource.
//! Every call into PostgreSQL can raise an error, which unwinds as a panic to the nearest
//! [`error::guard`].

pub mod acl;
pub mod answer;
pub mod arena;
pub mod builtin;
pub mod catalog;
pub mod constraint;
pub mod cursor;
pub mod equality;
pub mod error;
pub mod eval;
pub mod expr;
pub mod extension;
pub mod fdw;
pub mod function;
mod generated;
pub mod hooks;
pub mod inval;
pub mod keys;
mod list;
pub mod local;
pub mod lock;
pub mod log;
pub mod memory;
pub mod parse;
pub mod plan;
mod ports;
pub mod prepared;
pub mod process;
pub mod query;
pub mod redirect;
pub mod relation;
pub mod role;
pub mod routine;
pub mod rows;
pub mod script;
pub mod select;
pub mod session;
pub mod settings;
pub mod shared;
mod slot;
pub mod snapshot;
pub mod spi;
mod text;
pub mod trigger;
pub mod utility;
pub mod value;
mod versions;
pub mod watched;
pub mod writer;
pub mod xact;

pub use pgrx::pg_sys::Oid;

/// Hash containers for keys that need no defence against collisions by design.
pub type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
pub type HashSet<K> = std::collections::HashSet<K, foldhash::fast::RandomState>;
