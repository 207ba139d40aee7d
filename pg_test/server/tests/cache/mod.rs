//! `asql.cache` and `asql.uncache`.
//!
//! Every query here also returns `random()`. Two equal answers are therefore one computation, and two
//! different ones are two.

mod answers;
mod memory;
mod races;
mod rights;
mod standby;

use crate::harness::{Conn, Db};

const POSTS: &str = "CREATE TABLE posts (id int PRIMARY KEY, score int);
                     INSERT INTO posts VALUES (1, 10), (2, 20);
                     GRANT ALL ON posts TO alice, bob";
const TOTAL: &str = "SELECT sum(score) AS total FROM posts";

fn blog() -> Db {
    Db::with(POSTS)
}

fn call_for(seconds: &str, key: &str, query: &str) -> String {
    format!("SELECT asql.cache('{key}', {seconds}, $q$ SELECT *, random() AS run FROM ({query}) AS q $q$)")
}

fn call(key: &str, query: &str) -> String {
    call_for("600", key, query)
}

#[track_caller]
fn ask(conn: &Conn, key: &str, query: &str) -> String {
    conn.row(&call(key, query))
}

#[track_caller]
fn is_kept(conn: &Conn, key: &str, query: &str) -> bool {
    ask(conn, key, query) == ask(conn, key, query)
}

#[track_caller]
fn uncache(conn: &Conn, prefix: &str) -> i64 {
    conn.number(&format!("SELECT asql.uncache('{prefix}')"))
}

#[track_caller]
fn total(answer: &str) -> i64 {
    let rows: serde_json::Value = serde_json::from_str(answer).unwrap();
    rows[0]["total"].as_i64().unwrap_or_else(|| panic!("no total in {answer}"))
}
