//! A shop with one object of every kind, all of them `keeper`'s, and proof that each still does its work.

use std::cell::Cell;

use asql_peers::{HttpServer, SmtpOptions, SmtpServer};

use super::servers;
use crate::harness::{Conn, Db, NO_ROWS, Server, Thing, shop, wait_until};

const LIVE: [&str; 3] = ["lines", "watched", "picking"];

pub struct EveryKind {
    /// Dropped before the receivers, so that no retry meets another test's port.
    pub db: Db,
    pub things: Vec<Thing>,
    pub set: Thing,
    pub receiver: HttpServer,
    post_office: SmtpServer,
    last_order: Cell<i32>,
}

impl EveryKind {
    pub fn new() -> EveryKind {
        EveryKind::on(servers::shared())
    }

    pub fn on(server: &Server) -> EveryKind {
        EveryKind::within(server.database())
    }

    pub fn within(db: Db) -> EveryKind {
        let (receiver, post_office) = (HttpServer::start(), SmtpServer::start(SmtpOptions::default()));
        db.run("GRANT CREATE ON SCHEMA public TO keeper, heir");
        let keeper = db.connect_as("keeper");
        keeper.run(shop::TABLES);
        let objects = include_str!("every_kind.sql");
        keeper.run(&objects.replace("$SMTP_PORT", &post_office.port().to_string()).replace("$URL", &receiver.url("/")));
        let things = [keeper.one_of_each().as_slice(), &[Thing::new("watched", shop::TOTALS)]].concat();
        let set = Thing::set("picking", "lines", "orderno", shop::PICKING);
        EveryKind { db, things, set, receiver, post_office, last_order: Cell::new(1000) }
    }

    /// Each Thing, `INTO` table and set equals its query, because what is stored does.
    #[track_caller]
    pub fn assert_current_in(&self, conn: &Conn) {
        conn.assert_current(&self.things);
        conn.assert_exact(&Thing::new("kept", shop::TOTALS));
        conn.assert_loads(&self.set);
    }

    /// Gives every object something to do, and returns the number of the order that it is about.
    #[track_caller]
    pub fn start_work(&self, conn: &Conn) -> i32 {
        let order = self.last_order.replace(self.last_order.get() + 1);
        conn.run(&format!(
            "{};
             SELECT asql.push(queue, '{order}') FROM unnest('{{chores,by_hand,hooks,letters}}'::regclass[]) queue;
             RUN CRON leap_day",
            big_line(order)
        ));
        order
    }

    /// All of that work gets done exactly once, and no other.
    #[track_caller]
    pub fn assert_work_done(&self, conn: &Conn, order: i32) {
        assert_eq!(conn.rows("SELECT payload, asql.done(lease) FROM asql.claim('by_hand')"), [format!("{order}|t")]);
        let notes = ["big", "chore", "rise"].map(|what| format!("{what} {order}"));
        assert_eq!(drain(conn), [&notes[..], &["tick".to_owned()]].concat());
        let (text, mut requests, mails) = (order.to_string(), self.receiver.requests(), self.post_office.envelopes());
        requests.retain(|request| request.body == text);
        assert_eq!(
            requests.iter().map(|it| it.header("authorization")).collect::<Vec<_>>(),
            [Some("classified-token")]
        );
        assert_eq!(mails.iter().filter(|mail| mail.header("subject").as_ref() == Some(&text)).count(), 1);
        self.assert_current_in(conn);
    }

    /// Nothing has acted since the last check, and every object still works.
    #[track_caller]
    pub fn assert_works_in(&self, conn: &Conn) {
        assert_eq!(drain(conn), NO_ROWS);
        self.assert_current_in(conn);
        let order = self.start_work(conn);
        self.assert_work_done(conn, order);
        let cursors = LIVE.map(|name| conn.row(&format!("SELECT min(cursor) FROM asql.changes('{name}')")));
        conn.run(&format!("DELETE FROM lines WHERE orderno = {order}"));
        assert_eq!(drain(conn), [format!("fall {order}")]);
        for (name, cursor) in LIVE.iter().zip(cursors) {
            let changes =
                format!("SELECT key ->> (SELECT jsonb_object_keys(key)), row FROM asql.changes('{name}', '{cursor}')");
            // Another database's open transaction may make a cursor repeat an earlier change.
            assert!(conn.rows(&changes).contains(&format!("{order}|NULL")), "{name} is not followed");
        }
        assert_eq!(history(conn, order).len(), 2);
        self.assert_current_in(conn);
        assert_rules_migration_and_cache_work(conn);
    }

    #[track_caller]
    pub fn assert_works(&self) {
        self.assert_works_in(&self.db);
    }
}

#[track_caller]
fn assert_rules_migration_and_cache_work(conn: &Conn) {
    conn.fails("INSERT INTO members VALUES (1, 'ann')").naming("email: must be an email address");
    let add =
        r#"SELECT asql.try_add('members', '{"id": 1, "email": "ann@example.com", "doc": {"tier": 2}}') -> 'status'"#;
    assert_eq!([conn.row(add), conn.row(add)], ["200", "422"]);
    let cached = "SELECT asql.cache('/members', 600, 'SELECT doc FROM members_now')";
    let answer = r#"[{"doc": {"plan": 2, "seats": 1}}]"#;
    assert_eq!(conn.row(cached), answer);
    conn.run("DELETE FROM members");
    assert_eq!(conn.row(cached), answer);
    assert_eq!(conn.number("SELECT asql.uncache('/')"), 1);
}

/// What `watched` has recorded of an order.
#[track_caller]
pub fn history(conn: &Conn, order: i32) -> Vec<String> {
    conn.rows(&format!("SHOW THING watched HISTORY '{order}'"))
}

/// Turns on both `watched`'s condition and `picking`'s bit for a new order.
pub fn big_line(order: i32) -> String {
    format!("INSERT INTO lines (id, orderno, qty, picked) VALUES ({order}, {order}, 100, 100)")
}

/// Waits until no job is left, and gives what the SQL actions have noted since the last call, sorted.
#[track_caller]
pub fn drain(conn: &Conn) -> Vec<String> {
    let mut last_seen = Vec::new();
    wait_until("no job is left", || {
        let jobs = conn.rows("SELECT DISTINCT source, last_error FROM asql.jobs ORDER BY 1, 2");
        if jobs != last_seen {
            // The test runner shows this only on failure.
            println!("jobs: {jobs:?}");
            last_seen = jobs;
        }
        last_seen.is_empty()
    });
    conn.rows("WITH taken AS (DELETE FROM ran RETURNING what) SELECT what FROM taken ORDER BY 1")
}
