//! The days on which a database is migrated, restored, replicated or failed over, for every kind of object at once.

mod clutter;
mod dumps;
mod every_kind;
mod logical;
mod migrations;
mod neighbours;
mod outages;
mod recipes;
mod rights;
mod servers;
mod shards;
mod standby;
mod statements;
