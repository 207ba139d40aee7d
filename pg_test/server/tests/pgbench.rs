//! Three Things stay exact in every snapshot while 16 pgbench clients write to their tables.

use std::thread;

use crate::harness::{Db, output_of};

/// Each pgbench transaction adds one amount to an account, a branch and the history.
const BOOKS_BALANCE: &str = "
    (SELECT sum(balance) FROM branch_balances) = ALL (VALUES
      ((SELECT coalesce(sum(moved), 0) FROM teller_history)),
      ((SELECT sum(balance) FROM branch_accounts)),
      ((SELECT sum(bbalance) FROM pgbench_branches)))";

#[test]
fn sixteen_clients() {
    let db = Db::empty();
    output_of(db.command("pgbench").args(["--initialize", "--scale=10", "--quiet"]), "");
    let things = [
        db.thing(
            "branch_balances",
            "KEY bid",
            "SELECT bid, count(*) AS accounts, sum(abalance) AS balance
             FROM pgbench_accounts GROUP BY bid",
        ),
        db.thing(
            "teller_history",
            "KEY tid",
            "SELECT tid, count(*) AS moves, sum(delta) AS moved, max(mtime) AS latest
             FROM pgbench_history GROUP BY tid",
        ),
        db.thing(
            "branch_accounts",
            "KEY bid",
            "SELECT b.bid, count(*) AS accounts, sum(a.abalance) AS balance
             FROM pgbench_accounts a JOIN pgbench_branches b ON b.bid = a.bid GROUP BY b.bid",
        ),
    ];

    db.assert_incremental(&things, || {
        let mut pgbench = db.command("pgbench");
        // Its vacuum step would also truncate the history.
        pgbench.args(["--client=16", "--jobs=2", "--time=10", "--no-vacuum"]);
        let load = thread::spawn(move || output_of(&mut pgbench, ""));

        // The queries take long under load, so a second reader checks the cheap invariant often.
        thread::scope(|scope| {
            scope.spawn(|| {
                let reader = db.connect();
                while !load.is_finished() {
                    reader.assert_exact(&things);
                }
            });
            let mut snapshots = 0;
            while !load.is_finished() {
                assert!(db.holds(BOOKS_BALANCE));
                snapshots += 1;
            }
            assert!(snapshots > 10, "only {snapshots} snapshots were checked");
        });

        let report = load.join().unwrap();
        assert!(report.contains("number of failed transactions: 0 "), "{report}");
    });
    for thing in &things {
        assert_eq!(db.status(thing, "strategy, full_recomputes"), "delta|0");
    }
}
