//! Acting on a Thing, previews, history, waiting, and pausing.

mod building;
mod examples;
mod history;
mod pause;
mod restore;
mod rights;
mod shadow;
mod wait;
mod what_if;
mod when;

use serde_json::Value;

use crate::harness::shop::{self, SALES, SHARES, TOTALS, VARIETY};
use crate::harness::{Conn, Db, Server, Thing, acts};

/// The key and the query of a Thing for each way in which one is kept.
const STRATEGIES: [(&str, &str); 4] =
    [("orderno", TOTALS), ("salesman", SALES), ("orderno", VARIETY), ("orderno", SHARES)];

/// Takes order 1 from 5 to 10, which is big. Order 2 has 5 as well, and order 3 is big already.
const RAISE: &str = "UPDATE lines SET qty = 7 WHERE id = 1";

const LOWER: &str = "UPDATE lines SET qty = 2 WHERE id = 1";

fn shop() -> Db {
    shop_on(Server::shared())
}

fn shop_on(server: &Server) -> Db {
    server.database_with(&format!("{}; {}", shop::TABLES, acts::TABLE))
}

/// A clause that notes the key and the quantity, like `big 1 10`.
fn when_big() -> String {
    format!("WHEN qty >= 10 AS big {}", acts::note("'big', KEY, THING.qty"))
}

/// Makes `totals`, with clauses before its query and after it.
#[track_caller]
fn totals(conn: &Conn, before: &str, after: &str) -> Thing {
    conn.run(&format!("CREATE OR REPLACE THING totals KEY orderno {before} AS {TOTALS} {after}"));
    Thing::new("totals", TOTALS)
}

/// A row of `totals` as `jsonb` prints it.
fn total(orderno: i32, line_count: i32, qty: i32) -> String {
    format!(r#"{{"qty": {qty}, "orderno": {orderno}, "line_count": {line_count}}}"#)
}

/// The quantities of a key's history, like `5>10`, with `-` where there was no row.
#[track_caller]
fn history(conn: &Conn, thing: &str, key: &str) -> Vec<String> {
    let qty = |row: &str| if row == "NULL" { "-".to_owned() } else { json(row)["qty"].to_string() };
    let records = conn.pick(&["before", "after"], &format!("SHOW THING {thing} HISTORY '{key}'"));
    records.iter().map(|record| record.split('|').map(qty).collect::<Vec<_>>().join(">")).collect()
}

/// The rows of `totals` at some time, like the rows of its query.
#[track_caller]
fn totals_as_of(conn: &Conn, time: &str) -> Vec<String> {
    conn.pick(&["orderno", "line_count", "qty"], &format!("SHOW THING totals AS OF '{time}'"))
}

#[track_caller]
fn cursor(conn: &Conn, thing: &str) -> String {
    conn.pick(&["cursor"], &format!("WAIT THING {thing} TIMEOUT 0")).remove(0)
}

#[track_caller]
fn has_changed(conn: &Conn, thing: &str, cursor: &str) -> bool {
    conn.row(&format!("WAIT THING {thing} SINCE '{cursor}' TIMEOUT 0")).ends_with("|t")
}

#[track_caller]
fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}
