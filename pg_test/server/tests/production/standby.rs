//! A streaming standby is read, and then promoted.

use super::every_kind::{EveryKind, drain};
use super::recipes::Recipe;
use super::servers;
use crate::harness::{Conn, NO_ROWS, Standby, Thing, shop, sqlstate};

const REPORTS: &str =
    "SHOW THING watched; SHOW THING watched HISTORY '1'; SHOW THING watched ACTS; EXPLAIN THING sales;
    SHOW CELLS picking; SHOW CELLS picking ACTS; SHOW QUEUES; SHOW QUEUE by_hand; SHOW CRON leap_day ACTS; SHOW CRONS;
    SHOW SECRETS; SHOW MAILERS; SHOW RULES; SHOW MIGRATIONS; SELECT key, row FROM asql.changes('lines') ORDER BY 1";

fn assert_reads_like_the_primary(all: &EveryKind, standby: &Standby, reader: &Conn) {
    standby.catch_up(&all.db);
    reader.assert_current(&all.things);
    reader.assert_exact(&[all.set.clone(), Thing::new("kept", shop::TOTALS)]);
    assert_eq!(reader.rows_and_scans("TABLE totals; TABLE sales").1, 0, "the standby ran a query");
    assert_eq!(reader.rows(REPORTS), all.db.rows(REPORTS));
    reader.run("SHOW THINGS; SHOW CELLS; VERIFY CELLS picking; SHOW THING watched AS OF now()");
}

#[test]
fn it_gives_right_values_and_acts_only_once_it_is_promoted() {
    let all = EveryKind::on(&servers::private(&[]));
    let (primary, standby) = (&all.db, Standby::of(&all.db));
    let reader = standby.connect();
    all.assert_works();
    let changes = [
        "UPDATE lines SET qty = qty + 1",
        "REFRESH THING watched",
        "ALTER TABLE lines ADD note text; TRUNCATE orders",
        "PAUSE THING sales",
    ];
    for change in changes {
        println!("{change}");
        assert_reads_like_the_primary(&all, &standby, &reader);
        primary.run(change);
        assert_eq!(drain(primary), NO_ROWS);
    }
    primary.run("INSERT INTO orders VALUES (1, 1, 'ann')");
    standby.catch_up(primary);
    reader.assert_exact(&all.things);
    primary.run("RESUME THING sales");
    for write in [
        "SELECT asql.push('chores', '1')",
        "SELECT asql.claim('by_hand')",
        "RUN CRON leap_day",
        "SELECT asql.hold()",
        "WHAT IF (DELETE FROM lines)",
    ] {
        reader.fails(write).with_code(sqlstate::READ_ONLY_TRANSACTION);
    }
    reader.fails("WAIT THING watched TIMEOUT 0").as_refusal().naming("standby");

    // The primary fails with work undone.
    primary.run("ALTER SYSTEM SET asql.workers = off");
    primary.run("SELECT pg_reload_conf()");
    primary.until("asql.is_held()");
    primary.run("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type LIKE 'asql%' AND datname = current_database()");
    let cursor = reader.row("SELECT min(cursor) FROM asql.changes('lines')");
    let order = all.start_work(primary);
    standby.catch_up(primary);
    assert_eq!(reader.row(&format!("SELECT key ->> 'id' FROM asql.changes('lines', '{cursor}')")), order.to_string());
    assert_eq!(reader.rows("SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'asql%'; TABLE ran"), NO_ROWS);
    assert_eq!(all.receiver.requests().len(), 1);

    standby.promote();
    assert!(!reader.holds("asql.is_held()"));
    all.assert_work_done(&reader, order);
    all.assert_works_in(&reader);
    assert!(!standby.log().contains("asql could not"), "{}", standby.log());
}

#[test]
fn the_recipe_runs_as_printed() {
    let primary = servers::private(&[]).database();
    let standby = Standby::of(&primary);
    Recipe::under("Reading from a standby")
        .run(&[("primary", &primary), ("standby", &standby.connect())], &[], || standby.catch_up(&primary));
}
