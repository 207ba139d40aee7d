//! The scripts in examples/ do what their comments say.

use asql_peers::HttpServer;

use super::json;
use crate::harness::{Db, NO_ROWS, Server};

const QUOTA: &str = include_str!("../../../../examples/quota/quota.sql");
const DASHBOARD: &str = include_str!("../../../../examples/dashboard/dashboard.sql");

#[test]
fn tenant_quota() {
    let receiver = HttpServer::start();
    // Roles belong to the whole server.
    let db = Server::private(&[]).database();
    assert!(db.psql(QUOTA)[0].contains("url"));
    assert_eq!(db.things(), NO_ROWS);

    let printed = db.psql(&format!("\\set url {}\n{QUOTA}", receiver.url("/quota")));
    assert!(printed[0].starts_with("storage|acme|changed|") && printed[0].ends_with("|at_100"), "{printed:?}");
    assert_eq!(printed[1..3], ["acme|1050|1000", "globex|300|5000"]);
    assert_eq!(printed.len(), 5, "two acts follow: {printed:?}");

    db.until("NOT EXISTS (TABLE asql.jobs)");
    let calls = receiver.requests().into_iter().map(|request| json(&request.body));
    let calls: Vec<_> =
        calls.map(|body| format!("{} {} {}", body["key"], body["bit"], body["values"]["used"])).collect();
    assert_eq!(calls, [r#""acme" "at_80" 850"#, r#""acme" "at_100" 1050"#]);
    assert_eq!(db.rows("SELECT state, strategy FROM asql.things; VERIFY THING storage"), ["active|delta"]);
}

#[test]
fn month_to_date_dashboard() {
    let db = Db::empty();
    let expected = [
        ["north|2|200.00", "south|1|50.00", "total|3|250.00"].as_slice(),
        &["t"],
        &["north|2|200.00", "south|2|125.00", "total|4|325.00"],
    ];
    let printed = db.psql(DASHBOARD);
    let (shown, explained) = printed.split_at(7);
    let without_cursor = |line: &String| if line.ends_with("|t") { "t".to_owned() } else { line.clone() };
    assert_eq!(shown.iter().map(without_cursor).collect::<Vec<_>>(), expected.concat());
    assert!(explained[0].contains("sales insert") && explained[0].contains("125.00"), "{explained:?}");
    assert!(explained[1].starts_with("south|1|50.00|"), "{explained:?}");
    assert_eq!(
        db.rows("SELECT state FROM asql.things; VERIFY THING month_to_date; VERIFY THING month_total"),
        ["active"; 2]
    );

    db.set_clock(&db.row("SELECT date_trunc('month', now()) + '1 month'"));
    assert_eq!(db.rows("TABLE dashboard"), NO_ROWS);
}
