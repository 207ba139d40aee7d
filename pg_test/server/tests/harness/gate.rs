//! Stops a transaction in the middle of its commit.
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
