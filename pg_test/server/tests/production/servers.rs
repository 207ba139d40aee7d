//! Servers that follow one another.

use std::sync::LazyLock;

use crate::harness::{Conn, Db, Server};

/// Besides `alice` and `bob`, it has `keeper` and `heir`, who may send webhooks and mail.
pub fn private(settings: &[(&str, &str)]) -> Server {
    let server = Server::private(settings);
    let admin = Conn::open(server.config("postgres"));
    for role in ["keeper", "heir"] {
        admin.run(&format!("CREATE ROLE {role} LOGIN; ALTER ROLE {role} SET asql.outbound = on"));
    }
    server
}

pub fn shared() -> &'static Server {
    static SHARED: LazyLock<Server> = LazyLock::new(|| private(&[]));
    &SHARED
}

/// Returns once each subscription has its first copy, and all that `publishers` have committed.
#[track_caller]
pub fn catch_up(subscriber: &Conn, publishers: &[&Db]) {
    subscriber.until("NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r')");
    for publisher in publishers {
        publisher.run("SELECT pg_logical_emit_message(true, 'flush', '')");
        let position = publisher.row("SELECT pg_current_wal_flush_lsn()");
        let senders = "pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE datname = current_database()";
        publisher.until(&format!("bool_and(replay_lsn >= '{position}') FROM {senders}"));
    }
}

/// A database that has subscriptions, or their slots, cannot be dropped.
pub fn unsubscribe(subscriber: &Conn) {
    let ours =
        "SELECT subname FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE datname = current_database()";
    subscriber.rows(ours).iter().for_each(|name| subscriber.run(&format!("DROP SUBSCRIPTION {name}")));
}

/// For both ends of logical replication. A subscriber otherwise takes seconds to start a worker or to report.
pub const LOGICAL: &[(&str, &str)] = &[
    ("wal_level", "logical"),
    ("max_prepared_transactions", "4"),
    ("wal_retrieve_retry_interval", "20ms"),
    ("wal_receiver_status_interval", "1s"),
];
