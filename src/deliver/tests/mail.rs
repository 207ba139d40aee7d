use asql_peers::{Authority, Login, OAuthServer, SmtpOptions, SmtpSecurity, SmtpServer};

use super::Rig;
use crate::deliver::{Account, Mail, Outcome, Parcel, Security, check_smtp};

fn mail(account: Account) -> Mail {
    Mail {
        id: 42,
        account,
        from: "alerts@example.com".into(),
        from_name: None,
        to: "a@example.com".into(),
        cc: None,
        reply_to: None,
        subject: "Low stock".into(),
        text: "Order more.".into(),
        html: None,
    }
}

fn by_smtp(host: &str, server: &SmtpServer, security: Security, password: Option<&str>) -> Mail {
    let login = password.map(|password| ("ann".into(), password.into()));
    mail(Account::Smtp { host: host.into(), port: server.port(), security, login })
}

fn by_google(credentials: &str) -> Parcel {
    Parcel::Mail(mail(Account::Google { credentials: credentials.into() }))
}

fn sent() -> Outcome {
    Outcome::Delivered("sent".into())
}

#[test]
fn signs_in_under_each_kind_of_security() {
    let rig = Rig::new();
    for (host, security, offered, mechanism) in [
        ("127.0.0.1", Security::None, SmtpSecurity::None, "PLAIN"),
        ("localhost", Security::StartTls, SmtpSecurity::StartTls(rig.authority.clone()), "LOGIN"),
        ("localhost", Security::Tls, SmtpSecurity::Tls(rig.authority.clone()), "PLAIN"),
    ] {
        let server =
            SmtpServer::start(SmtpOptions { security: offered, mechanisms: mechanism, secret: Some("pw".into()) });
        rig.assert_fails(Parcel::Mail(by_smtp(host, &server, security, Some("wrong"))), "the sign-in (SMTP 535)");
        assert_eq!(rig.deliver(Parcel::Mail(by_smtp(host, &server, security, Some("pw")))), sent());
        let envelope = server.envelopes().remove(0);
        assert_eq!(envelope.encrypted, security != Security::None);
        assert_eq!(
            envelope.login,
            Some(Login { mechanism: mechanism.into(), user: "ann".into(), secret: "pw".into() })
        );
    }
}

#[test]
fn a_password_goes_only_over_verified_tls() {
    assert!(check_smtp("smtp.example.com", Security::None, true).is_err());
    assert!(check_smtp("smtp.example.com", Security::None, false).is_ok());

    let (rig, plain) = (Rig::new(), SmtpServer::start(SmtpOptions::default()));
    let security = SmtpSecurity::StartTls(Authority::generate());
    let stranger = SmtpServer::start(SmtpOptions { security, ..SmtpOptions::default() });
    for (server, security, reason) in [
        (&plain, Security::None, "never sent without encryption"),
        (&plain, Security::StartTls, "STARTTLS is not supported"),
        (&plain, Security::Tls, "the TLS handshake failed"),
        (&stranger, Security::StartTls, "the server's certificate is not"),
    ] {
        rig.assert_fails(Parcel::Mail(by_smtp("localhost", server, security, Some("pw"))), reason);
    }
}

#[test]
fn names_and_subjects_are_encoded_and_add_no_header() {
    let (rig, server) = (Rig::new(), SmtpServer::start(SmtpOptions::default()));
    let mail = Mail {
        from_name: Some("Zoë \"Z\",\r\nBcc: x@example.com".into()),
        to: "\"Müller, A\" <a@example.com>, b@example.com".into(),
        cc: Some("c@example.com".into()),
        reply_to: Some("r@example.com".into()),
        subject: "Größe\r\nBcc: x@example.com".into(),
        text: "one\n.\ntwo".into(),
        html: Some("<b>é</b>".into()),
        ..by_smtp("127.0.0.1", &server, Security::None, None)
    };
    assert_eq!(rig.deliver(Parcel::Mail(mail)), sent());
    let envelope = server.envelopes().remove(0);
    assert_eq!(envelope.to, ["a@example.com", "b@example.com", "c@example.com"]);
    assert_eq!((envelope.header("bcc"), envelope.header("reply-to")), (None, Some("r@example.com".into())));
    assert!(["from", "to", "subject"].iter().all(|name| envelope.header(name).unwrap().starts_with("=?utf-8?")));
    assert!(envelope.header("content-type").unwrap().starts_with("multipart/alternative"));
    assert!(envelope.data.is_ascii() && envelope.data.contains("one\r\n.\r\ntwo"), "{}", envelope.data);
}

#[test]
fn tries_share_a_message_id() {
    let (rig, server) = (Rig::new(), SmtpServer::start(SmtpOptions::default()));
    let deliver = |id| rig.deliver(Parcel::Mail(Mail { id, ..by_smtp("127.0.0.1", &server, Security::None, None) }));
    server.refuse_next(451);
    assert_eq!(deliver(1), Outcome::failed("the server refused the mail (SMTP 451)"));
    assert_eq!([1, 1, 2].map(deliver), [sent(), sent(), sent()]);
    let ids: Vec<_> = server.envelopes().iter().map(|envelope| envelope.header("message-id").unwrap()).collect();
    assert!(ids[0] == ids[1] && ids[1] != ids[2]);
}

#[test]
fn a_google_token_is_shared_until_it_is_refused() {
    let (rig, google) = (Rig::new(), OAuthServer::start());
    let server = SmtpServer::start(SmtpOptions { secret: Some("access-2".into()), ..SmtpOptions::default() });
    let credentials = google.credentials(server.port());
    rig.assert_fails(by_google(&credentials), "the server refused the sign-in");
    (0..10).for_each(|ticket| rig.courier.send(ticket, by_google(&credentials)));
    assert!(rig.outcomes(10).iter().all(|(_, outcome)| *outcome == sent()));
    assert_eq!(google.tokens_issued(), 2);
    assert_eq!(server.envelopes()[0].login.as_ref().unwrap().user, "alerts@example.com");
}

#[test]
fn a_google_token_is_refreshed_until_the_sign_in_is_revoked() {
    let (rig, google, server) = (Rig::new(), OAuthServer::start(), SmtpServer::start(SmtpOptions::default()));
    let credentials = google.credentials(server.port());
    google.set_token_lifetime(30);
    for issued in 1..=2 {
        assert_eq!((rig.deliver(by_google(&credentials)), google.tokens_issued()), (sent(), issued));
    }
    google.revoke();
    rig.assert_fails(by_google(&credentials), "sign in again");
    rig.assert_fails(by_google(&credentials.replace("//127.0.0.1", "//localhost")), "never sent without encryption");
}
