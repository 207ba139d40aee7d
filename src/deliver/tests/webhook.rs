use std::time::Duration;

use asql_peers::{Answer, Authority, HttpServer};

use super::Rig;
use crate::crypto::webhook_signature;
use crate::deliver::{Outcome, PER_DESTINATION, Parcel, Webhook};

fn webhook(url: &str) -> Webhook {
    Webhook { id: 42, url: url.into(), headers: Vec::new(), body: "{}".into(), signing_secret: None }
}

pub fn to(url: &str) -> Parcel {
    Parcel::Webhook(webhook(url))
}

fn ok() -> Outcome {
    Outcome::Delivered("200".into())
}

#[test]
fn posts_json_with_its_id_over_one_connection() {
    let (rig, server) = (Rig::new(), HttpServer::start());
    server.answer_always(Answer::status(200).body("thanks"));
    for _ in 0..20 {
        assert_eq!(rig.deliver(to(&server.url("/a?b=c"))), ok());
    }
    let request = &server.requests()[0];
    assert_eq!([&request.method, &request.path, &request.body], ["POST", "/a?b=c", "{}"]);
    assert_eq!(request.header("content-type"), Some("application/json"));
    assert_eq!((request.header("webhook-id"), request.header("webhook-signature")), (Some("42"), None));
    // A request may start just before the last one's connection is back in the pool.
    assert!(server.connections() < 5);
}

#[test]
fn sends_headers_and_a_signature() {
    let (rig, server) = (Rig::new(), HttpServer::start());
    let headers = vec!["Content-Type: text/plain".into(), "X-Name: Zoë: 1".into()];
    rig.deliver(Parcel::Webhook(Webhook { headers, signing_secret: Some("s".into()), ..webhook(&server.url("/")) }));
    let request = &server.requests()[0];
    assert_eq!((request.header("content-type"), request.header("x-name")), (Some("text/plain"), Some("Zoë: 1")));
    let timestamp = request.header("webhook-timestamp").unwrap().parse().unwrap();
    assert_eq!(request.header("webhook-signature").unwrap(), webhook_signature("s", "42", timestamp, b"{}"));

    for header in ["A: b\r\nC: d", "no colon", "Content-Length: 1"] {
        let parcel = Parcel::Webhook(Webhook { headers: vec![header.into()], ..webhook(&server.url("/")) });
        assert_eq!(rig.deliver(parcel), Outcome::failed("header 1 is not valid"));
    }
}

#[test]
fn only_2xx_is_success() {
    let (rig, server) = (Rig::new(), HttpServer::start());
    server.answer_next([
        Answer::status(429).header("Retry-After", "7").body("private"),
        Answer::status(307).header("Location", "/elsewhere"),
        Answer::status(202).endless_body(),
    ]);
    let deliver = || rig.deliver(to(&server.url("/")));
    let retry_after = Some(Duration::from_secs(7));
    assert_eq!(deliver(), Outcome::Failed { reason: "HTTP 429 Too Many Requests".into(), retry_after });
    assert_eq!(deliver(), Outcome::failed("HTTP 307 Temporary Redirect"));
    assert_eq!(deliver(), Outcome::Delivered("202".into()));
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_receiver_goes_down_and_comes_back() {
    let (rig, server) = (Rig::new(), HttpServer::start());
    server.go_down();
    let refused = format!("connection refused (os error {})", libc::ECONNREFUSED);
    assert_eq!(rig.deliver(to(&server.url("/private"))), Outcome::failed(refused));
    server.come_back();
    assert_eq!(rig.deliver(to(&server.url("/"))), ok());
}

#[test]
fn certificates_are_verified() {
    let rig = Rig::trusting(Authority::for_names(&["localhost"]));
    let (known, unknown) = (HttpServer::start_tls(&rig.authority), HttpServer::start_tls(&Authority::generate()));
    assert_eq!(rig.deliver(to(&format!("https://localhost:{}/", known.port()))), ok());
    rig.assert_fails(to(&known.url("/")), "certificate is for another name");
    rig.assert_fails(to(&unknown.url("/")), "the server's certificate is not");
}

#[test]
fn a_hanging_receiver_holds_up_only_its_own_and_the_wait_does_not_count() {
    let (rig, slow, quick) = (Rig::new(), HttpServer::start(), HttpServer::start());
    slow.answer_next(vec![Answer::hang(); PER_DESTINATION]);
    (0..PER_DESTINATION + 10).for_each(|_| rig.courier.send(1, to(&slow.url("/"))));
    slow.wait_for(PER_DESTINATION);
    assert_eq!(rig.deliver(to(&quick.url("/"))), ok());
    assert_eq!(slow.requests().len(), PER_DESTINATION);

    let outcomes = rig.outcomes(PER_DESTINATION + 10);
    let count = |expected: Outcome| outcomes.iter().filter(|(_, outcome)| *outcome == expected).count();
    assert_eq!((count(Outcome::failed("timed out after 5 seconds")), count(ok())), (PER_DESTINATION, 10));
}

#[test]
fn a_burst_is_delivered_with_one_outcome_each() {
    let (rig, server) = (Rig::new(), HttpServer::start());
    (0..10_000).for_each(|ticket| rig.courier.send(ticket, to(&server.url("/"))));
    let mut outcomes = rig.outcomes(10_000);
    outcomes.sort_by_key(|(ticket, _)| *ticket);
    assert!(outcomes.into_iter().eq((0..10_000).map(|ticket| (ticket, ok()))));
}
