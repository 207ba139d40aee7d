//! Restarts, crashes and crowded servers.

use std::thread;

use super::every_kind::{EveryKind, big_line, drain};
use super::servers;
use crate::harness::{NO_ROWS, wait_until};

#[test]
fn a_prepared_transaction_acts_once_and_is_in_the_history_after_a_crash() {
    let mut all = EveryKind::on(&servers::private(&[("max_prepared_transactions", "2")]));
    for ending in ["ROLLBACK", "COMMIT"] {
        let cursor = all.db.row("SELECT min(cursor) FROM asql.changes('watched')");
        all.db.run("BEGIN");
        let order = all.start_work(&all.db);
        all.db.run("PREPARE TRANSACTION 'p'");
        all.db.server.crash_and_recover();
        all.db.reconnect();
        let traces =
            format!("SHOW THING watched HISTORY '{order}'; SELECT key FROM asql.changes('watched', '{cursor}')");
        all.db.assert_exact(&all.things);
        all.db.assert_exact(&all.set);
        assert_eq!(all.db.rows(&format!("{traces}; TABLE asql.jobs; TABLE ran")), NO_ROWS);
        all.db.connect().run(&format!("{ending} PREPARED 'p'"));
        if ending == "COMMIT" {
            all.assert_work_done(&all.db, order);
        }
        assert_eq!(all.db.rows(&traces).len(), if ending == "COMMIT" { 2 } else { 0 });
        all.assert_works();
    }
}

#[test]
fn each_committed_edge_runs_its_sql_once_despite_kill_9_of_workers_and_writers() {
    let mut all = EveryKind::on(&servers::private(&[]));
    let worker = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'asql SQL worker'";
    for round in 1..=4 {
        let (writer, first) = (all.db.connect(), round * 100_000);
        let writer_pid = writer.pid;
        let load = thread::spawn(move || (first..).find_map(|order| writer.try_rows(&big_line(order)).err()).unwrap());
        all.db.until(&format!("count(*) > 10 FROM ran WHERE split_part(what, ' ', 2)::int >= {first}"));
        let victim = if round % 2 == 0 { writer_pid } else { all.db.rows(worker)[0].parse().unwrap() };
        all.db.kill_and_recover(victim);
        let failure = load.join().unwrap();
        assert!(failure.is_disconnection(), "{failure}");
    }
    let edges =
        "SELECT edge || orderno FROM lines, unnest('{\"big \",\"rise \"}'::text[]) edge WHERE qty = 100 ORDER BY 1";
    assert_eq!(drain(&all.db), all.db.rows(edges));
    all.assert_works();
}

#[test]
fn a_fast_shutdown_is_prompt_while_a_build_a_delivery_and_sql_wait_for_a_synchronous_standby() {
    let settings = [("synchronous_standby_names", "absent"), ("synchronous_commit", "local")];
    let mut all = EveryKind::on(&servers::private(&settings));
    let workers = "FROM pg_stat_activity WHERE backend_type LIKE 'asql%' AND datname = current_database()";
    all.db.run("SELECT asql.hold()");
    let order = all.start_work(&all.db);
    all.db.run("PAUSE THING totals");
    // This reaches the workers that start from now on, but not the connection that is open already.
    all.db.run(&format!("ALTER DATABASE {} SET synchronous_commit = on", all.db.name));
    all.db.run(&format!("SELECT pg_terminate_backend(pid, 60000) {workers}"));
    all.db.run("SELECT asql.resume(); RESUME THING totals");
    all.db.until(&format!("count(DISTINCT backend_type) >= 3 {workers} AND wait_event = 'SyncRep'"));
    assert_eq!(all.receiver.requests().len(), 0, "a job that the standby lacks was sent");

    all.db.run("ALTER SYSTEM SET synchronous_standby_names = ''");
    all.db.restart_promptly();
    wait_until("the build is finished", || all.db.status(&all.things[0], "state") == "active");
    all.assert_work_done(&all.db, order);
}

#[test]
fn twenty_databases_get_every_kind_of_work_done_on_default_settings() {
    let server = servers::private(&[]);
    let mut twenty: Vec<_> = (0..20).map(|_| EveryKind::on(&server)).collect();
    // Every set must be loaded again, by the same few workers.
    server.restart();
    twenty.iter_mut().for_each(|all| all.db.reconnect());
    let orders: Vec<_> = twenty.iter().map(|all| all.start_work(&all.db)).collect();
    twenty.iter().zip(orders).for_each(|(all, order)| all.assert_work_done(&all.db, order));
}
