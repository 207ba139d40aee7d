//! A client that keeps a copy of a live relation.

use std::collections::{BTreeMap, BTreeSet};

use super::INVALID_CURSOR;
use crate::harness::{Conn, Failure};

#[derive(Clone)]
pub struct Follower {
    pub conn: Conn,
    relation: String,
    pub cursor: Option<String>,
    /// Rows by their keys, both as the text of their JSON.
    copy: BTreeMap<String, String>,
}

impl Follower {
    /// Has read everything once.
    #[track_caller]
    pub fn new(conn: &Conn, relation: &str) -> Follower {
        let mut follower =
            Follower { conn: conn.clone(), relation: relation.to_owned(), cursor: None, copy: BTreeMap::new() };
        follower.catch_up();
        follower
    }

    pub fn query(&self) -> String {
        let since = self.cursor.as_ref().map_or("NULL".into(), |cursor| format!("'{cursor}'"));
        format!("SELECT * FROM asql.changes('{}', {since})", self.relation)
    }

    /// Applies what has changed, and gives it like `+{"id": 1}` and `-{"id": 2}`.
    pub fn try_poll(&mut self) -> Result<Vec<String>, Failure> {
        let (mut heard, mut cursors) = (Vec::new(), BTreeSet::new());
        for line in self.conn.try_rows(&self.query())? {
            let [cursor, key, row] = line.splitn(3, '|').collect::<Vec<_>>()[..] else { panic!("{line}") };
            cursors.insert(cursor.to_owned());
            match row {
                "NULL" => self.copy.remove(key),
                _ => self.copy.insert(key.to_owned(), row.to_owned()),
            };
            heard.push(format!("{}{key}", if row == "NULL" { '-' } else { '+' }));
        }
        assert!(cursors.len() <= 1, "one answer has several cursors: {cursors:?}");
        assert_eq!(BTreeSet::from_iter(&heard).len(), heard.len(), "a key came twice: {heard:?}");
        self.cursor = cursors.pop_first().or(self.cursor.take());
        Ok(heard)
    }

    #[track_caller]
    pub fn poll(&mut self) -> Vec<String> {
        self.try_poll().unwrap()
    }

    #[track_caller]
    pub fn assert_equal(&self) {
        let mut rows = self.conn.rows(&format!("SELECT to_jsonb(_row.*) FROM {} _row", self.relation));
        let mut copy = Vec::from_iter(self.copy.values().cloned());
        rows.sort();
        copy.sort();
        assert_eq!(copy, rows, "the copy (left) differs from {}", self.relation);
    }

    /// Polls, and must then equal the relation.
    #[track_caller]
    pub fn catch_up(&mut self) -> Vec<String> {
        let heard = self.poll();
        self.assert_equal();
        heard
    }

    /// Catches up after each write, which must give it something to hear.
    #[track_caller]
    pub fn follow(&mut self, writer: &Conn, writes: &[&str]) {
        for write in writes {
            println!("{write}");
            assert!(self.cursor.is_some(), "without a cursor it would read everything");
            writer.run(write);
            assert!(!self.catch_up().is_empty(), "nothing was heard of {write}");
        }
    }

    /// Its cursor must be refused. It starts again.
    #[track_caller]
    pub fn assert_must_restart(&mut self) {
        self.conn.fails(&self.query()).with_code(INVALID_CURSOR).naming("from NULL").with_hint();
        *self = Follower::new(&self.conn, &self.relation);
    }
}
