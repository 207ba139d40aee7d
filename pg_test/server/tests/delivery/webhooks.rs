//! `NOTIFY`.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use asql_peers::{Answer, Authority, HttpServer, Request};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use super::{
    AWKWARD, add_fault, body, create_alarms, push, trusting, wait_for_failure, wait_until_drained, webhook_id,
};
use crate::harness::shop::PICKING;
use crate::harness::{Db, sqlstate, wait_until};

/// Each rise of `alarms` calls the path named by its key.
fn alarms_calling(receiver: &HttpServer) -> Db {
    let db = Db::empty();
    create_alarms(&db, &format!("ON RISE raised NOTIFY '{}'", receiver.url("/{{key}}")));
    db
}

fn paths(requests: &[Request]) -> Vec<&str> {
    requests.iter().map(|request| request.path.as_str()).collect()
}

#[test]
fn a_set_posts_the_default_body() {
    let receiver = HttpServer::start();
    let db = Db::shop();
    let (cells, url) = (PICKING.join(", "), receiver.url("/hook"));
    db.run(&format!("CREATE CELLS picking ON lines KEY orderno ({cells}) ON RISE ready NOTIFY '{url}'"));
    db.run("UPDATE lines SET picked = qty WHERE orderno = 1");
    wait_until_drained(&db);

    let [request] = &receiver.requests()[..] else { panic!("{:?}", receiver.requests()) };
    assert_eq!((&*request.method, &*request.path), ("POST", "/hook"));
    assert_eq!(request.header("content-type"), Some("application/json"));
    let (id, values) = (webhook_id(request), json!({"lines": 2, "done": 2, "ready": true}));
    let expected = json!({"set": "picking", "key": "1", "bit": "ready", "edge": "rise", "id": id, "values": values});
    assert_eq!(body(request), expected);
    assert_eq!(db.pick(&["id", "key", "tries"], "SHOW CELLS picking ACTS"), [format!("{id}|1|1")]);
    assert!(db.pick(&["result"], "SHOW CELLS picking ACTS")[0].contains("200"));
}

#[test]
fn queues_and_crons_post_their_default_bodies() {
    let receiver = HttpServer::start();
    let db = Db::with(&format!("CREATE QUEUE calls NOTIFY '{}'", receiver.url("/queue")));
    let id = push(&db, "calls", json!({"n": [1, null]}));
    let request = &receiver.wait_for(1)[0];
    assert_eq!(body(request), json!({"queue": "calls", "id": id, "payload": {"n": [1, null]}}));
    assert_eq!(webhook_id(request), id);

    db.run(&format!("CREATE CRON leap '0 0 29 2 *' NOTIFY '{}'", receiver.url("/cron")));
    db.run("RUN CRON leap");
    let requests = receiver.wait_for(2);
    assert_eq!(paths(&requests), ["/queue", "/cron"]);
    assert_eq!(body(&requests[1]), json!({"cron": "leap", "id": webhook_id(&requests[1])}));
}

#[test]
fn templates_hold_the_values_as_they_were_at_the_edge() {
    let receiver = HttpServer::start();
    let db = Db::with("SELECT asql.hold()");
    let url = receiver.url("/{{set}}/{{key}}?edge={{edge}}");
    let clauses = r#"HEADER 'X-Bit: {{bit}}' HEADER 'X-Total: {{total}}' BODY '{"total": {{total}}, "id": "{{id}}"}'"#;
    create_alarms(&db, &format!("ON RISE raised NOTIFY '{url}' {clauses}"));
    add_fault(&db, "a");
    add_fault(&db, "a");
    db.run("SELECT asql.resume()");

    let request = &receiver.wait_for(1)[0];
    assert_eq!(request.path, "/alarms/a?edge=rise");
    assert_eq!((request.header("x-bit"), request.header("x-total")), (Some("raised"), Some("1")));
    assert_eq!(body(request), json!({"total": 1, "id": webhook_id(request).to_string()}));
}

#[test]
fn an_awkward_value_stays_text() {
    let receiver = HttpServer::start();
    let db = Db::with("CREATE SECRET x AS 'hidden'");
    let url = receiver.url("/in/{{key}}/out");
    let clauses = r#"HEADER 'X-Key: {{key}}' BODY '[{{key}}, "({{key}})", "{{secret:x}}"]'"#;
    create_alarms(&db, &format!("ON RISE raised NOTIFY '{url}' {clauses}"));
    add_fault(&db, AWKWARD);
    let request = &receiver.wait_for(1)[0];
    assert_eq!(request.path, "/in/%22a%27%0D%0A..%2F%40%2C%3Cb%3E%7B%7Bsecret%3Ax%7D%7D/out");
    assert_eq!(request.header("x-key"), Some(&*AWKWARD.replace("\r\n", "  ")));
    assert_eq!(body(request), json!([AWKWARD, format!("({AWKWARD})"), "hidden"]));

    add_fault(&db, "..");
    wait_for_failure(&db, "alarms", "another path");
    assert_eq!(receiver.requests().len(), 1);
}

#[test]
fn a_signature_follows_standard_webhooks() {
    let (receiver, key) = (HttpServer::start(), b"twenty-four bytes of key");
    let db = Db::with(&format!("CREATE SECRET signing AS 'whsec_{}'", BASE64_STANDARD.encode(key)));
    db.run(&format!("CREATE QUEUE calls NOTIFY '{}' SIGNED WITH signing", receiver.url("/")));
    let id = push(&db, "calls", json!("é"));

    let request = &receiver.wait_for(1)[0];
    let timestamp: u64 = request.header("webhook-timestamp").unwrap().parse().unwrap();
    assert!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().abs_diff(timestamp) < 60);
    let mut mac = Hmac::<Sha256>::new_from_slice(key).unwrap();
    mac.update(format!("{id}.{timestamp}.{}", request.body).as_bytes());
    let expected = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
    assert_eq!(request.header("webhook-signature"), Some(&*expected));
}

#[test]
fn https_needs_a_certificate_from_a_trusted_authority() {
    let authority = Authority::generate();
    let (known, unknown) = (HttpServer::start_tls(&authority), HttpServer::start_tls(&Authority::generate()));
    let db = trusting(&authority).database();
    for (queue, receiver) in [("known", &known), ("stranger", &unknown)] {
        db.run(&format!("CREATE QUEUE {queue} NOTIFY '{}'", receiver.url("/")));
        push(&db, queue, json!(1));
    }
    known.wait_for(1);
    wait_for_failure(&db, "stranger", "certificate");
    assert!(unknown.requests().is_empty());
}

#[test]
fn https_needs_a_certificate_for_the_host() {
    let authority = Authority::for_names(&["other.invalid"]);
    let receiver = HttpServer::start_tls(&authority);
    let db = trusting(&authority).database();
    db.run(&format!("CREATE QUEUE calls NOTIFY '{}'", receiver.url("/")));
    push(&db, "calls", json!(1));
    wait_for_failure(&db, "calls", "for another name");
    assert!(receiver.requests().is_empty());
}

#[test]
fn a_redirect_is_not_followed() {
    let receiver = HttpServer::start();
    receiver.answer_next([Answer::status(307).header("Location", &receiver.url("/moved"))]);
    let db = Db::with(&format!("CREATE QUEUE calls TRIES 1 NOTIFY '{}'", receiver.url("/hook")));
    push(&db, "calls", json!(1));
    wait_for_failure(&db, "calls", "HTTP 307");
    assert_eq!(paths(&receiver.requests()), ["/hook"]);
}

#[test]
fn one_keys_edges_arrive_in_order_and_hold_up_no_other_key() {
    let receiver = HttpServer::start();
    receiver.answer_with(|request| match &*request.path {
        "/b/rise" => Answer::status(200),
        _ => Answer::status(503).header("Retry-After", "1"),
    });
    let db = Db::empty();
    let url = receiver.url("/{{key}}/{{edge}}");
    create_alarms(&db, &format!("ON RISE raised NOTIFY '{url}' ON FALL raised NOTIFY '{url}'"));
    add_fault(&db, "a");
    db.run("DELETE FROM faults");
    add_fault(&db, "a");
    add_fault(&db, "b");
    wait_for_failure(&db, "alarms", "HTTP 503");
    wait_until("b is delivered", || db.holds("NOT EXISTS (SELECT FROM asql.jobs WHERE key = 'b')"));
    assert!(!paths(&receiver.requests()).contains(&"/a/fall"));

    receiver.answer_always(Answer::status(200));
    wait_until_drained(&db);
    let mut requests = receiver.requests();
    requests.retain(|request| request.path != "/b/rise");
    requests.dedup_by_key(|request| webhook_id(request));
    assert_eq!(paths(&requests), ["/a/rise", "/a/fall", "/a/rise"]);
}

#[test]
fn a_429_is_tried_again_after_retry_after_with_the_same_id() {
    let receiver = HttpServer::start();
    // Longer than the first back-off.
    receiver.answer_next([Answer::status(429).header("Retry-After", "5")]);
    let db = alarms_calling(&receiver);
    add_fault(&db, "a");
    let tries = receiver.wait_for(2);
    assert!(tries[1].received_at - tries[0].received_at >= Duration::from_secs(5));
    assert_eq!((webhook_id(&tries[0]), &tries[0].body), (webhook_id(&tries[1]), &tries[1].body));
    wait_until_drained(&db);
    assert_eq!(db.pick(&["key", "tries"], "SHOW CELLS alarms ACTS"), ["a|2"]);
}

#[test]
fn a_failure_is_tried_again_on_its_keys_next_change() {
    let receiver = HttpServer::start();
    receiver.answer_next(vec![Answer::status(503).header("Retry-After", "3600"); 2]);
    let db = alarms_calling(&receiver);
    db.run("INSERT INTO faults VALUES ('a'), ('b')");
    wait_until("both have failed", || db.number("SELECT failed FROM asql.cells") == 2);

    add_fault(&db, "a");
    wait_until("only b is left", || db.rows("SELECT key FROM asql.jobs") == ["b"]);
    assert_eq!(paths(&receiver.requests()[2..]), ["/a"]);
}

#[test]
fn nothing_is_lost_while_a_receiver_is_down() {
    let receiver = HttpServer::start();
    receiver.go_down();
    let db = alarms_calling(&receiver);
    db.run("INSERT INTO faults SELECT generate_series(1, 20)");
    wait_until("all have failed", || db.number("SELECT failed FROM asql.cells") == 20);
    receiver.come_back();
    wait_until_drained(&db);
    assert_eq!(HashSet::<_>::from_iter(paths(&receiver.requests())).len(), 20);
}

#[test]
fn a_hanging_receiver_times_out_and_slows_no_other() {
    let (hanging, healthy) = (HttpServer::start(), HttpServer::start());
    hanging.answer_always(Answer::hang());
    let db = Db::empty();
    let actions = [&hanging, &healthy].map(|receiver| format!("ON RISE raised NOTIFY '{}'", receiver.url("/")));
    create_alarms(&db, &actions.join(" "));
    db.run("INSERT INTO faults SELECT generate_series(1, 300)");
    healthy.wait_for(300);
    // It gets 32 at a time, and each turn lasts five seconds.
    assert!(hanging.requests().len() <= 64);
    wait_for_failure(&db, "alarms", "timed out after 5 seconds");
}

#[test]
fn an_endless_body_is_cut_off() {
    let receiver = HttpServer::start();
    receiver.answer_always(Answer::status(200).endless_body());
    let db = alarms_calling(&receiver);
    db.run("INSERT INTO faults SELECT generate_series(1, 100)");
    wait_until_drained(&db);
    assert_eq!(receiver.requests().len(), 100);
}

#[test]
fn ten_thousand_keys_rise_in_one_statement() {
    let (receiver, arrived) = (HttpServer::start(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&arrived);
    receiver.answer_with(move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
        Answer::status(200)
    });
    let db = alarms_calling(&receiver);
    db.run("INSERT INTO faults SELECT generate_series(1, 10000)");
    wait_until("all have arrived", || arrived.load(Ordering::Relaxed) >= 10_000);
    wait_until_drained(&db);

    let requests = receiver.requests();
    assert_eq!((requests.len(), HashSet::<_>::from_iter(paths(&requests)).len()), (10_000, 10_000));
    assert!(receiver.connections() < 1000, "{} connections", receiver.connections());
    assert_eq!(db.pick(&["tries"], "SHOW CELLS alarms ACTS"), ["1"; 64]);
}

#[test]
fn asql_outbound_is_needed_at_create_and_at_each_run() {
    let receiver = HttpServer::start();
    let db = Db::with("GRANT CREATE ON SCHEMA public TO alice");
    let alice = db.connect_as("alice");
    let create = format!("CREATE QUEUE calls NOTIFY '{}'", receiver.url("/"));
    alice.fails(&create).with_code(sqlstate::INSUFFICIENT_PRIVILEGE).naming("asql.outbound").with_hint().at("NOTIFY");
    let alter = format!("ALTER ROLE alice IN DATABASE {}", db.name);
    alice.assert_denied(&format!("{alter} SET asql.outbound = on"));

    db.run(&format!("{alter} SET asql.outbound = on"));
    alice.run(&create);
    push(&alice, "calls", json!(1));
    wait_until_drained(&db);

    db.run(&format!("{alter} RESET asql.outbound"));
    push(&alice, "calls", json!(2));
    wait_for_failure(&db, "calls", "asql.outbound");
    assert_eq!(receiver.requests().len(), 1);
}

#[test]
fn a_bad_url_header_or_body_is_pointed_at() {
    let db = Db::empty();
    for (action, fragment, message) in [
        ("'ftp://127.0.0.1/'", "'ftp", "must start with"),
        ("'http://{{key}}/'", "{{key}}", "host or port"),
        ("'http://127.0.0.1:99999/'", "99999", "invalid URL"),
        ("'http://127.0.0.1/a b'", " b", "space"),
        ("'http://127.0.0.1/é/{{nope}}'", "{{nope}}", "no field"),
        ("'http://127.0.0.1/{{secret:missing}}'", "{{secret:missing}}", "does not exist"),
        ("'http://127.0.0.1/' HEADER 'Host: x'", "'Host", "cannot be set"),
        ("'http://127.0.0.1/' HEADER 'Name value'", " value", "colon"),
        ("'http://127.0.0.1/' BODY '[1, {{id]'", "{{id", "not closed"),
        ("'http://127.0.0.1/' BODY '[1, oops]'", "oops", "not valid JSON"),
        ("'http://127.0.0.1/' SIGNED WITH missing", "missing", "does not exist"),
    ] {
        db.fails(&format!("CREATE QUEUE calls NOTIFY {action}")).naming(message).with_hint().at(fragment);
    }

    db.run("CREATE TABLE t (id int)");
    let ambiguous = "CREATE CELLS s ON t KEY id (b BIT ANY id > 0) ON RISE b NOTIFY 'http://127.0.0.1/{{id}}'";
    db.fails(ambiguous).naming("{{values.id}}").at("{{id}}");
}

#[test]
fn a_transaction_that_holds_one_crons_row_delays_no_other_delivery() {
    let receiver = HttpServer::start();
    let db = Db::with(&format!(
        "CREATE CRON leap '0 0 29 2 *' NOTIFY '{}'; CREATE QUEUE calls NOTIFY '{}'",
        receiver.url("/cron"),
        receiver.url("/queue")
    ));
    db.run("SELECT asql.hold(); RUN CRON leap");
    let holder = db.connect();
    holder.run("BEGIN; PAUSE CRON leap");
    db.run("SELECT asql.resume()");
    receiver.wait_for(1);
    for sent in [2, 3] {
        push(&db, "calls", json!(1));
        receiver.wait_for(sent);
    }
    holder.run("COMMIT");
    wait_until_drained(&db);
    assert_eq!(paths(&receiver.requests()), ["/cron", "/queue", "/queue"]);
}

#[test]
fn nothing_is_sent_before_its_transaction_is_on_disk() {
    let receiver = HttpServer::start();
    let db = crate::harness::Server::private(&[("synchronous_commit", "off"), ("wal_writer_delay", "10s")]).database();
    db.run(&format!("CREATE QUEUE calls NOTIFY '{}'", receiver.url("/")));
    for sent in 1..=3 {
        let written = db.row("SELECT pg_current_wal_insert_lsn() FROM asql.push('calls', '1')");
        receiver.wait_for(sent);
        assert!(db.holds(&format!("pg_current_wal_flush_lsn() > '{written}'")));
    }
}

#[test]
fn an_edge_is_tried_for_a_day() {
    let receiver = HttpServer::start();
    receiver.answer_always(Answer::status(503));
    let db = alarms_calling(&receiver);
    db.run("SELECT asql.hold(); INSERT INTO faults VALUES ('1'), ('25')");
    db.run("UPDATE asql.job SET created_at = created_at - key::int * interval '1 hour'; SELECT asql.resume()");
    db.until("EXISTS (SELECT FROM asql.jobs WHERE key = '1' AND tries > 1 AND state = 'waiting')");
    db.until("EXISTS (SELECT FROM asql.jobs WHERE key = '25' AND tries = 1 AND state = 'dead')");
}
