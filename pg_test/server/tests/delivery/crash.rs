//! Actions across crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use asql_peers::{Answer, HttpServer};

use super::{create_alarms, wait_until_drained, webhook_id};
use crate::harness::{Conn, Server};

/// Each key is new, so each row that is committed is one edge.
fn write_until_the_server_goes(conn: Conn, prefix: String) {
    for n in 0.. {
        let write = format!(
            "BEGIN; INSERT INTO faults VALUES ('undone-{prefix}-{n}'); ROLLBACK;
             BEGIN; INSERT INTO faults VALUES ('kept-{prefix}-{n}');
             SAVEPOINT s; INSERT INTO faults VALUES ('partly-undone-{prefix}-{n}'); ROLLBACK TO s; COMMIT"
        );
        if let Err(failure) = conn.try_rows(&write) {
            assert!(failure.is_disconnection(), "{failure}");
            return;
        }
    }
}

#[test]
fn each_committed_edge_acts_despite_kill_9_under_load_again_and_again() {
    let receiver = HttpServer::start();
    let mut db = Server::private(&[]).database();
    db.run("CREATE TABLE effects (k text)");
    let (sql, url) = ("DO INSERT INTO effects VALUES (KEY) TO CURRENT_USER", receiver.url("/{{key}}"));
    create_alarms(&db, &format!("ON RISE raised {sql} ON RISE raised NOTIFY '{url}'"));

    for round in 0..4 {
        let conns = [db.connect(), db.connect()];
        let victim = conns[0].pid;
        let writers = conns.map(|conn| {
            let prefix = format!("{round}-{}", conn.pid);
            thread::spawn(move || write_until_the_server_goes(conn, prefix))
        });
        receiver.wait_for(receiver.requests().len() + 50);
        // So that the crash finds a call that has arrived but is not answered.
        receiver.answer_next([Answer::hang()]);
        receiver.wait_for(receiver.requests().len() + 20);
        db.kill_and_recover(victim);
        writers.into_iter().for_each(|writer| writer.join().unwrap());
    }
    wait_until_drained(&db);

    let committed = db.rows("SELECT k FROM faults ORDER BY 1");
    assert_eq!(db.rows("SELECT k FROM effects ORDER BY 1"), committed);
    let requests = receiver.requests();
    let mut ids = BTreeMap::<&str, BTreeSet<i64>>::new();
    for request in &requests {
        ids.entry(&request.path[1..]).or_default().insert(webhook_id(request));
    }
    assert_eq!(Vec::from_iter(ids.keys().copied()), committed);
    assert!(ids.values().all(|ids| ids.len() == 1), "a key arrived with two ids");
    assert_eq!(BTreeSet::from_iter(ids.values()).len(), committed.len(), "two keys share an id");
    assert!(requests.len() > committed.len(), "no unanswered call was made again");
}
