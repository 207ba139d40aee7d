//! Black-box tests of the installed extension, against a real server.
//!
//! The oracle for a Thing or a set is its own query. One that is not active answers by running that
//! query, and so is always right: tests also show that the stored result gave the answer.
//!
//! A race names its interleaving and waits on the server's own view of who is blocked.
//!
//! ```text
//! cargo test -p asql-server-tests -- --skip wide::      all that needs only this server
//! cargo test -p asql-server-tests races::               one topic
//! cargo test -p asql-server-tests -- --ignored          the full-size tests
//! ASQL_SEED=17 cargo test -p asql-server-tests property::one_writer
//! ASQL_CASES=1000 cargo test -p asql-server-tests property::
//! ```

mod harness;

mod bulk;
mod cache;
mod cells;
mod chains;
mod clock;
mod crash;
mod ddl;
mod delivery;
mod docs;
mod hints;
mod hot;
mod inspect;
mod into;
mod jobs;
mod lifecycle;
mod limits;
mod live;
mod lookups;
mod managing;
mod mismatch;
mod own_writes;
mod partitions;
mod pgbench;
mod production;
mod property;
mod races;
mod restore;
mod rights;
mod rules;
mod settings;
mod shapes;
mod spec;
mod syntax;
mod tables;
mod unnoticed;
mod values;
mod versions;
mod wide;
mod writes;
