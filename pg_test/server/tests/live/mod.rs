//! `CREATE LIVE`, its notifications, and `asql.changes`. The oracle for a follower is the relation itself.

mod cost;
mod ddl;
mod follower;
mod notifications;
mod property;
mod pruning;
mod races;
mod restore;
mod rights;
mod servers;
mod statements;
mod tables;
mod things;

use crate::harness::{Db, Server};
use follower::Follower;

/// The cursor is of no use any more.
const INVALID_CURSOR: &str = "22023";
/// The relation cannot be followed as it is now.
const NOT_READY: &str = "55000";

const TABLE: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v text);
    INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
    CREATE LIVE ON t";

/// `p`, with `p_low` below 10, and `p_high`, whose columns lie in another order, below 20.
const PARTITIONED: &str = "
    CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE p_low PARTITION OF p FOR VALUES FROM (0) TO (10);
    CREATE TABLE p_high (dropped int, v text, id int NOT NULL);
    ALTER TABLE p_high DROP dropped;
    ALTER TABLE p ATTACH PARTITION p_high FOR VALUES FROM (10) TO (20);
    INSERT INTO p VALUES (1, 'a'), (2, 'b'), (11, 'c');
    CREATE LIVE ON p";

fn private_database(settings: &[(&str, &str)]) -> Db {
    Server::private(settings).database_with(TABLE)
}
