//! `SHADOW` records what an action would have done, and does nothing.

use asql_peers::{HttpServer, SmtpOptions, SmtpServer};
use serde_json::{Value, json};

use super::{LOWER, RAISE, json, shop, totals, when_big};
use crate::harness::acts::note;
use crate::harness::{Db, NO_ROWS};

/// The key and the act of each edge that was held back so far.
#[track_caller]
fn held_back(db: &Db) -> Vec<String> {
    db.until("NOT EXISTS (TABLE asql.jobs)");
    db.rows("SELECT key, act FROM asql.acts WHERE result = 'shadow' ORDER BY id")
}

/// What the only action would have done.
#[track_caller]
fn would(db: &Db) -> Value {
    assert_eq!(held_back(db).len(), 1);
    let would = db.row("SELECT would FROM asql.acts");
    assert_eq!(db.pick(&["result", "would"], "SHOW THING totals ACTS"), [format!("shadow|{would}")]);
    json(&would)
}

#[test]
fn a_webhook_is_rendered_with_its_secrets_hidden_and_not_sent() {
    let receiver = HttpServer::start();
    let db = shop();
    db.run("CREATE SECRET token AS 'opensesame'");
    let url = receiver.url("/{{secret:token}}/{{key}}");
    let rest = r#"HEADER 'X-Token: a {{secret:token}}' BODY '{"qty": {{qty}}, "token": "{{secret:token}}"}'"#;
    totals(&db, "", &format!("WHEN qty >= 10 NOTIFY '{url}' {rest} SIGNED WITH token SHADOW"));
    db.run(RAISE);

    let would = would(&db);
    assert_eq!(would["url"], receiver.url("/***/1"));
    assert!(would["headers"].to_string().contains("a ***"), "{would}");
    assert_eq!(would["body"].as_str().map_or(would["body"].clone(), json), json!({"qty": 10, "token": "***"}));
    assert!(!would.to_string().contains("opensesame") && !would.to_string().contains("v1,"), "{would}");
    assert_eq!(receiver.connections(), 0);
}

#[test]
fn a_mail_is_rendered_and_not_sent() {
    let server = SmtpServer::start(SmtpOptions::default());
    let db = shop();
    let port = server.port();
    db.run(&format!("CREATE MAILER office HOST '127.0.0.1' PORT {port} FROM 'shop@example.com' SECURITY 'none'"));
    let mail = "MAIL office TO 'order{{key}}@example.com' SUBJECT '{{set}} is {{bit}}' BODY '{{qty}} pieces'";
    totals(&db, "", &format!("WHEN qty >= 10 AS big {mail} SHADOW"));
    db.run(RAISE);

    let would = would(&db);
    assert!(would["to"].to_string().contains("\"order1@example.com\""), "{would}");
    assert_eq!((&would["subject"], &would["body"]), (&json!("totals is big"), &json!("10 pieces")));
    assert!(server.envelopes().is_empty());
}

#[test]
fn sql_is_shown_with_its_parameters_and_not_run() {
    let db = shop();
    totals(&db, "", &format!("{} SHADOW", when_big()));
    db.run("INSERT INTO lines (orderno, qty) VALUES (4711, 815)");
    let would = would(&db);
    assert!(would["statements"].to_string().contains("INSERT INTO notes"), "{would}");
    assert!(["4711", "815"].iter().all(|value| would["parameters"].to_string().contains(value)), "{would}");
    assert_eq!(db.take_notes(), NO_ROWS);
}

#[test]
fn set_switches_every_clause_and_live_replays_nothing() {
    let db = shop();
    let thing = totals(&db, "", &format!("{} SHADOW WHEN qty > 9 AS other {}", when_big(), note("'other'")));
    db.assert_notes(&[(RAISE, &["other"])]);
    assert_eq!(held_back(&db), ["1|big"]);
    db.assert_notes(&[
        ("SET THING totals LIVE", &[]),
        (LOWER, &[]),
        ("BEGIN; SET THING totals SHADOW; ROLLBACK", &[]),
        (RAISE, &["big 1 10", "other"]),
    ]);
    assert!(!db.status(&thing, "definition").contains("SHADOW"));

    db.connect().run("SET THING totals SHADOW");
    assert_eq!(db.status(&thing, "definition").matches("SHADOW").count(), 2);
    db.assert_notes(&[(LOWER, &[]), (RAISE, &[])]);
    assert_eq!(held_back(&db), ["1|big", "1|big", "1|other"]);
    assert_eq!(db.counter(&thing, "full_recomputes"), 0);
}

#[test]
fn an_edge_stays_what_it_was_when_it_happened() {
    let db = shop();
    totals(&db, "", &format!("{} SHADOW ACT EXISTING", when_big()));
    assert_eq!(held_back(&db), ["3|big"]);
    db.run("SELECT asql.hold()");
    for step in [RAISE, "SET THING totals LIVE"] {
        db.run(step);
    }
    db.assert_notes(&[("SELECT asql.resume()", &[])]);
    assert_eq!(held_back(&db), ["3|big", "1|big"]);

    for step in ["SELECT asql.hold()", LOWER, RAISE, "SET THING totals SHADOW"] {
        db.run(step);
    }
    db.assert_notes(&[("SELECT asql.resume()", &["big 1 10"])]);
}

#[test]
fn set_thing_does_not_take_over_a_setting_of_that_name() {
    let db = Db::empty();
    db.run("SET thing.shadow = 'on'");
    assert_eq!(db.row("SHOW thing.shadow"), "on");
}
