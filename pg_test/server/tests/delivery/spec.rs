//! The specification's statements about actions, secrets and mailers, as it prints them.

use asql_peers::HttpServer;

use crate::harness::{Db, NO_ROWS, Server, wait_until};

#[test]
fn the_picking_example_updates_its_order() {
    let db = Server::private(&[]).database();
    db.run(
        "CREATE TABLE lines (orderno int, qty int, qtypicked int);
         INSERT INTO lines VALUES (1001, 2, 2), (1001, 3, 0), (1002, 1, 0), (1003, 4, 4);
         CREATE TABLE salesorders AS SELECT DISTINCT orderno, 20 AS orderstatusid FROM lines;
         CREATE ROLE orders;
         ALTER ROLE orders SET asql.things_write = 1;
         GRANT SELECT, UPDATE ON salesorders TO orders",
    );
    db.psql(
        "CREATE CELLS picking ON lines KEY orderno (
  lines COUNT,
  done  COUNT WHEN qtypicked >= qty,
  ready BIT ALL qtypicked >= qty
)
  ON RISE ready DO UPDATE salesorders SET orderstatusid = 21 WHERE orderno = KEY TO orders;",
    );
    db.run("UPDATE lines SET qtypicked = qty WHERE orderno = 1001");
    wait_until("an order is updated", || db.holds("max(orderstatusid) = 21 FROM salesorders"));
    assert_eq!(db.rows("TABLE salesorders ORDER BY 1"), ["1001|21", "1002|20", "1003|20"]);
    assert_eq!(db.psql("SHOW CELLS picking ACTS;          -- the last 64 actions and their result").len(), 1);
}

/// `send` runs one statement, and says how many rows it returned. The database is held, and no bit ever changes.
fn follow_the_page(send: impl Fn(&Db, &str) -> usize) {
    let receiver = HttpServer::start();
    let db = Db::with("SELECT asql.hold(); CREATE TABLE lines (orderno int, qty int, qtypicked int)");
    db.run("CREATE SECRET smtp_pw AS 'password'");
    let every_form = r#"CREATE CELLS picking ON lines KEY orderno (lines COUNT, ready BIT ALL qtypicked >= qty)
  ON RISE ready NOTIFY '<url>{{secret:slack_path}}'
  ON FALL ready NOTIFY '<url>{{key}}' HEADER 'A: {{bit}}' HEADER 'B: {{edge}}' BODY '{"text": "{{set}} {{id}}"}'
  ON RISE ready MAIL alerts TO 'a@example.com, b@example.com' SUBJECT '{{key}}' BODY '{{lines}}'
  ON FALL ready MAIL office TO 'a@example.com' CC 'b@example.com' REPLY_TO 'c@example.com'
    SUBJECT '{{key}}' BODY '{{lines}}' HTML '<b>{{lines}}</b>'
  ACT EXISTING;"#
        .replace("<url>", &receiver.url("/"));
    for (statement, rows) in [
        ("CREATE SECRET slack_path AS 'T000/B000/XXXX';     -- encrypted with AES-256-GCM", 0),
        ("SHOW SECRETS;                                      -- names and dates, never values", 2),
        ("CREATE MAILER alerts OAUTH 'google' ACCOUNT 'alerts@example.com' FROM_NAME 'Stock alerts';", 0),
        (
            "CREATE MAILER office USER 'alerts' PASSWORD SECRET smtp_pw HOST 'smtp.example.com' \
             FROM 'alerts@example.com';",
            0,
        ),
        ("SHOW MAILERS;", 2),
        (&every_form, 0),
        ("SELECT 1 FROM asql.cells WHERE actions = 4;", 1),
        ("DROP CELLS picking;", 0),
        ("DROP SECRET slack_path;", 0),
        ("DROP MAILER office;", 0),
        ("SHOW SECRETS;", 1),
        ("SHOW MAILERS;", 1),
    ] {
        assert_eq!(send(&db, statement), rows, "{statement}");
    }
    assert_eq!(db.rows("TABLE asql.jobs"), NO_ROWS);
}

#[test]
fn from_psql() {
    follow_the_page(|db, statement| db.psql(statement).len());
}

#[test]
fn over_the_extended_protocol() {
    follow_the_page(|db, statement| db.client().query(statement, &[]).unwrap().len());
}
