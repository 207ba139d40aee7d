//! Compares what happened with what schema.sql expected.

use super::objects::Objects;
use crate::harness::{Db, NO_ROWS, wait_until};

const KINDS_OF_ACT: usize = 11;

/// Ships every order, which completes `expected`, and waits for the last job.
pub fn finish_all_work(db: &Db) {
    db.run("UPDATE lines SET picked = true");
    while db.holds("EXISTS (TABLE orders)") {
        db.run("CALL ship()");
    }
    let jobs = || db.number("SELECT count(*) FROM asql.jobs");
    // The deadline is for making progress, however long the backlog is.
    while let left @ 1.. = jobs() {
        wait_until(&format!("one of the last {left} jobs is done"), || {
            db.run("CALL do_chores()");
            // Only a long back-off is cut short: a job that was overlooked must stay so.
            let backing_off = "SELECT id FROM asql.jobs
                               WHERE state = 'waiting' AND last_error IS NOT NULL AND run_at > now() + '4 s'";
            db.rows(backing_off).iter().for_each(|id| _ = db.try_rows(&format!("RETRY JOB {id}")));
            jobs() < left
        });
    }
}

/// Each key had the same acts, with the same values, in the same order.
pub fn check(db: &Db, objects: &Objects) {
    db.assert_current(&objects.things);
    db.assert_current(&objects.sets);
    db.run(
        "INSERT INTO happened
         SELECT 'account: history', account, change #>> '{after,balance}'
         FROM seen, asql.run(format('SHOW THING balances HISTORY %L', account)) WITH ORDINALITY history (change, place)
         ORDER BY account, place",
    );
    let numbered =
        |table| format!("SELECT act, key, rank() OVER (PARTITION BY act, key ORDER BY n), value FROM {table}");
    let (expected, happened) = (numbered("expected"), numbered("happened"));
    let both = format!("({expected}) e FULL JOIN ({happened}) h USING (act, key, rank)");

    println!(" expected  happened");
    let totals = db.rows(&format!(
        "SELECT format('%9s %9s  %s', count(e.value), count(h.value), act) FROM {both} GROUP BY act ORDER BY act"
    ));
    totals.iter().for_each(|line| println!("{line}"));
    let differing = format!("SELECT * FROM {both} WHERE e.value IS DISTINCT FROM h.value ORDER BY rank, 1, 2 LIMIT 20");
    assert_eq!(db.rows(&differing), NO_ROWS, "act, key, place, expected, happened");
    assert_eq!(totals.len(), KINDS_OF_ACT, "a kind of act never came up");
}
