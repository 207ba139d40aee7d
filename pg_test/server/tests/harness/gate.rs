//! Stops a transaction in the middle of its commit, or a build in the middle of its query.
//!
//! Things settle in the order of their creation, and users' functions are evaluated as they do.
//! The gate is one more Thing, whose function waits for an advisory lock: a transaction that stands
//! there has settled the earlier Things and holds their locks, but is not yet visible.

use super::conn::Pending;
use super::{Conn, Db};

pub struct Gate {
    keeper: Conn,
}

impl Gate {
    /// Call this after creating the Things under test.
    pub fn new(db: &Db) -> Gate {
        db.run(
            "CREATE TABLE gate (pid int);
             CREATE FUNCTION pass_gate(pid int) RETURNS int IMMUTABLE LANGUAGE plpgsql
               AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(pid); RETURN 1; END $$",
        );
        let query = "SELECT pid, sum(pass_gate(pid)) FROM gate GROUP BY pid";
        db.thing("gate_passes", "KEY pid", query);
        Gate { keeper: db.connect() }
    }

    /// Starts to commit `conn`'s open transaction, and returns once it stands at the gate.
    #[track_caller]
    pub fn hold_commit(&self, conn: &Conn) -> Pending {
        let pid = conn.pid;
        self.keeper.run(&format!("SELECT pg_advisory_lock({pid})"));
        conn.run(&format!("INSERT INTO gate VALUES ({pid})"));
        conn.start("COMMIT").blocked()
    }

    /// Runs `meanwhile` while `conn`'s commit stands at the gate, and then lets it finish.
    #[track_caller]
    pub fn during_commit<T>(&self, conn: &Conn, meanwhile: impl FnOnce() -> T) -> T {
        let commit = self.hold_commit(conn);
        let result = meanwhile();
        self.keeper.run("SELECT pg_advisory_unlock_all()");
        commit.finish();
        result
    }

    /// `second` goes as far into its commit as it can while `first` is inside its own.
    #[track_caller]
    pub fn commit_together(&self, first: &Conn, second: &Conn) -> Pending {
        self.during_commit(first, || second.start("COMMIT").blocked_or_done())
    }
}

/// Stops the first backend or worker that runs a stalling query, after it has taken its snapshot. Others pass.
pub struct Stall {
    keeper: Conn,
}

impl Stall {
    const STALLED: &str = "FROM pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()
        WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (0, 2, 2) AND NOT granted";

    pub fn new(db: &Db) -> Stall {
        // A worker would soon give up waiting.
        db.run(
            "CREATE FUNCTION stall(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql SET lock_timeout = '60s' AS $$ BEGIN
               IF pg_try_advisory_lock(0, 1) THEN
                 PERFORM pg_advisory_lock_shared(0, 2);
                 PERFORM pg_advisory_unlock_shared(0, 2), pg_advisory_unlock(0, 1);
               END IF;
               RETURN true;
             END $$",
        );
        Stall { keeper: db.connect() }
    }

    /// Makes a query over the shop's lines, without a `WHERE` of its own, into one that stalls.
    pub fn query(query: &str) -> String {
        query.replace(" GROUP BY", " WHERE stall(qty) GROUP BY")
    }

    /// Runs `start`, and returns once someone has stalled.
    #[track_caller]
    pub fn catch<T>(&self, start: impl FnOnce() -> T) -> T {
        self.keeper.run("SELECT pg_advisory_lock(0, 2)");
        let started = start();
        self.keeper.until(&format!("EXISTS (SELECT {})", Stall::STALLED));
        started
    }

    /// The process that has stalled.
    #[track_caller]
    pub fn pid(&self) -> i32 {
        self.keeper.row(&format!("SELECT pid {}", Stall::STALLED)).parse().expect("not an integer")
    }

    /// By the time this returns, the one that stalled has been given its lock.
    pub fn release(&self) {
        self.keeper.run("SELECT pg_advisory_unlock_all()");
    }
}
