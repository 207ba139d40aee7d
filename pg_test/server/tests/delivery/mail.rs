//! `MAIL` and mailers.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use asql_peers::{Authority, OAuthServer, SmtpOptions, SmtpSecurity, SmtpServer};
use serde_json::{Value, json};

use super::{AWKWARD, add_fault, create_alarms, push, trusting, wait_for_failure, wait_until_drained};
use crate::harness::Db;

const LOGIN: &str = "USER 'alerts' PASSWORD SECRET smtp_pw";

fn smtp(security: SmtpSecurity) -> SmtpServer {
    SmtpServer::start(SmtpOptions { security, ..SmtpOptions::default() })
}

fn create_mailer(db: &Db, name: &str, port: u16, clauses: &str) {
    db.run(&format!("CREATE MAILER {name} HOST '127.0.0.1' PORT {port} FROM 'alerts@example.com' {clauses}"));
}

/// Makes a queue with the mailer's name, and pushes one mail.
fn send_through(db: &Db, mailer: &str) {
    db.run(&format!("CREATE QUEUE {mailer} MAIL {mailer} TO 'ann@example.com' SUBJECT 'Hello' BODY 'Text'"));
    push(db, mailer, json!(1));
}

#[test]
fn a_set_sends_mail_without_signing_in() {
    let server = smtp(SmtpSecurity::None);
    let db = Db::empty();
    create_mailer(&db, "office", server.port(), "SECURITY 'none'");
    create_alarms(
        &db,
        "ON RISE raised MAIL office TO 'ann@example.com, {{key}}@example.com' CC 'cy@example.com'
         REPLY_TO 'desk@example.com' SUBJECT '{{set}}: {{key}}' BODY 'Faults: {{total}}'",
    );
    add_fault(&db, "bo");

    let mail = &server.wait_for(1)[0];
    assert_eq!((&*mail.from, &mail.login), ("alerts@example.com", &None));
    assert_eq!(mail.to, ["ann@example.com", "bo@example.com", "cy@example.com"]);
    assert_eq!(mail.header("Reply-To").unwrap(), "desk@example.com");
    assert_eq!(mail.header("Subject").unwrap(), "alarms: bo");
    assert!(mail.data.contains("\r\n\r\nFaults: 1"), "{}", mail.data);
}

#[test]
fn each_kind_of_security_signs_in_with_the_password() {
    let authority = Authority::generate();
    let kinds = [
        ("bare", "SECURITY 'none'", smtp(SmtpSecurity::None)),
        ("upgraded", "SECURITY 'starttls'", smtp(SmtpSecurity::StartTls(authority.clone()))),
        ("usual", "", smtp(SmtpSecurity::StartTls(authority.clone()))),
        ("wrapped", "SECURITY 'tls'", smtp(SmtpSecurity::Tls(authority.clone()))),
    ];
    let db = trusting(&authority).database();
    db.run("CREATE SECRET smtp_pw AS 'pässword'");
    for (name, security, server) in &kinds {
        create_mailer(&db, name, server.port(), &format!("{LOGIN} {security}"));
        send_through(&db, name);
        let mail = server.wait_for(1).remove(0);
        assert_eq!(mail.encrypted, *name != "bare", "{name}");
        let login = mail.login.expect(name);
        assert_eq!((&*login.user, &*login.secret), ("alerts", "pässword"), "{name}");
    }
}

#[test]
fn nothing_is_sent_when_encryption_cannot_be_had() {
    let kinds = [
        ("unoffered", "starttls", "STARTTLS", smtp(SmtpSecurity::None)),
        ("upgraded", "starttls", "certificate", smtp(SmtpSecurity::StartTls(Authority::generate()))),
        ("wrapped", "tls", "certificate", smtp(SmtpSecurity::Tls(Authority::generate()))),
    ];
    let db = Db::with("CREATE SECRET smtp_pw AS 'password'");
    for (name, security, reason, server) in &kinds {
        create_mailer(&db, name, server.port(), &format!("{LOGIN} SECURITY '{security}'"));
        send_through(&db, name);
        wait_for_failure(&db, name, reason);
        assert!(server.envelopes().is_empty(), "{name}");
    }
}

#[test]
fn a_value_adds_no_header_and_no_recipient() {
    let server = smtp(SmtpSecurity::None);
    let db = Db::empty();
    create_mailer(&db, "office", server.port(), "SECURITY 'none'");
    db.run("CREATE QUEUE letters MAIL office TO '{{payload.to}}' SUBJECT '{{payload.subject}}' BODY 'Text'");
    push(&db, "letters", json!({"to": "ann@example.com", "subject": "Hi\r\nCc: bo@example.com"}));
    let mail = &server.wait_for(1)[0];
    assert_eq!(mail.to, ["ann@example.com"]);
    assert_eq!(mail.header("Cc"), None);
    assert!(mail.header("Subject").unwrap().contains("bo@example.com"));

    push(&db, "letters", json!({"to": "ann@example.com, bo@example.com", "subject": "Hi"}));
    wait_for_failure(&db, "letters", "not one mail address");
    assert_eq!(server.envelopes().len(), 1);
}

/// A mail server and a MIME parser that we did not write.
struct Aiosmtpd {
    process: Child,
    lines: Receiver<String>,
}

impl Aiosmtpd {
    fn start() -> Aiosmtpd {
        let mut python = Command::new("/usr/bin/python3");
        python.args(["-c", include_str!("aiosmtpd_server.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = python.spawn().expect("could not start Python");
        let (output, (sender, lines)) = (BufReader::new(process.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Aiosmtpd { process, lines }
    }

    #[track_caller]
    fn next_line(&self) -> String {
        self.lines.recv_timeout(Duration::from_secs(60)).expect("aiosmtpd is missing, or got no mail")
    }
}

impl Drop for Aiosmtpd {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.process.wait();
    }
}

#[test]
fn aiosmtpd_reads_html_and_text_in_any_script() {
    let server = Aiosmtpd::start();
    let db = Db::empty();
    create_mailer(&db, "office", server.next_line().parse().unwrap(), "SECURITY 'none' FROM_NAME 'Entrepôt'");
    db.run(
        "CREATE QUEUE letters MAIL office TO 'Zoë <zoe@example.com>' SUBJECT 'Größe: {{payload.item}}'
         BODY '{{payload.item}} {{payload.note}}' HTML '<p>{{payload.item}} {{payload.note}}</p>'",
    );
    push(&db, "letters", json!({"item": "在庫", "note": AWKWARD.replace("\r\n", " ")}));
    let expected = json!({
        "recipients": ["zoe@example.com"],
        "from_name": "Entrepôt",
        "to_name": "Zoë",
        "subject": "Größe: 在庫",
        "parts": {
            "text/plain": "在庫 \"a' ../@,<b>{{secret:x}}",
            "text/html": "<p>在庫 &quot;a&#x27; ../@,&lt;b&gt;{{secret:x}}</p>",
        },
    });
    assert_eq!(server.next_line().parse::<Value>().unwrap(), expected);
    wait_until_drained(&db);
}

/// The stored sign-in names the mock's token endpoint and `server`, so Google is never reached.
fn signed_in(google: &OAuthServer, server: &SmtpServer) -> Db {
    let credentials = google.credentials(server.port());
    let db = Db::with(&format!("CREATE SECRET \"google:alerts@example.com\" AS '{credentials}'"));
    db.run("CREATE MAILER gmail OAUTH 'google' ACCOUNT 'alerts@example.com'");
    db
}

#[test]
fn a_google_token_is_used_until_it_expires() {
    let (google, server) = (OAuthServer::start(), smtp(SmtpSecurity::None));
    let db = signed_in(&google, &server);
    google.set_token_lifetime(1);
    send_through(&db, "gmail");
    server.wait_for(1);
    google.set_token_lifetime(3600);
    db.run("SELECT asql.push('gmail', '2'), asql.push('gmail', '3')");

    let logins = server.wait_for(3).into_iter().map(|mail| mail.login.unwrap());
    let logins: Vec<_> = logins.map(|login| format!("{} {} {}", login.mechanism, login.user, login.secret)).collect();
    assert_eq!(logins, [1, 2, 2].map(|token| format!("XOAUTH2 alerts@example.com access-{token}")));
}

#[test]
fn the_asql_program_signs_a_mailer_in() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    let (google, server) = (OAuthServer::start(), smtp(SmtpSecurity::None));
    let db = signed_in(&google, &server);
    db.run(r#"CREATE OR REPLACE SECRET "google:alerts@example.com" AS 'lost'"#);
    let client = db.server.dir().join(format!("{}.json", db.name));
    std::fs::write(&client, google.client_file(server.port())).unwrap();

    // Cargo puts programs one level above the tests.
    let program = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("asql");
    let mut command = std::process::Command::new(program);
    command.envs(db.command("psql").get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args(["google", "auth", "alerts@example.com", "--client"]).arg(&client);
    let mut running = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(running.stdout.take().unwrap()).lines().map(Result::unwrap);
    let page = printed.find(|line| line.starts_with("http")).unwrap();
    writeln!(running.stdin.as_ref().unwrap(), "{}", google.consent(&page)).unwrap();
    assert!(printed.any(|line| line.starts_with("Signed in")));
    assert!(running.wait().unwrap().success());

    send_through(&db, "gmail");
    assert_eq!(server.wait_for(1)[0].login.as_ref().unwrap().user, "alerts@example.com");
}

#[test]
fn a_revoked_google_sign_in_says_what_to_run() {
    let (google, server) = (OAuthServer::start(), smtp(SmtpSecurity::None));
    let db = signed_in(&google, &server);
    google.revoke();
    send_through(&db, "gmail");
    wait_for_failure(&db, "gmail", "asql google auth");
    assert!(server.envelopes().is_empty());
}

#[test]
fn a_bad_mailer_or_mail_is_pointed_at() {
    let db = Db::with("SELECT asql.hold()");
    db.run("CREATE SECRET smtp_pw AS 'password'");
    for (clauses, fragment, message) in [
        ("FROM 'a@b.invalid' USER 'a' PASSWORD SECRET smtp_pw SECURITY 'none'", "'none'", "without encryption"),
        ("FROM 'a@b.invalid' USER 'a' PASSWORD 'inline'", "'inline'", "must be a secret"),
        ("FROM 'a@b.invalid' USER 'a' PASSWORD SECRET missing", "missing", "does not exist"),
        ("FROM 'a@b.invalid' SECURITY 'ssl'", "'ssl'", "not known"),
        ("FROM 'nobody'", "'nobody'", "not a valid mail address"),
    ] {
        db.fails(&format!("CREATE MAILER office HOST 'localhost' {clauses}")).naming(message).with_hint().at(fragment);
    }

    db.run("CREATE MAILER office HOST 'localhost' FROM 'a@b.invalid'");
    for (action, fragment, message) in [
        ("missing TO 'a@b.invalid' SUBJECT 's' BODY 'b'", "missing", "does not exist"),
        ("office TO 'a@b.invalid, nobody' SUBJECT 's' BODY 'b'", "nobody", "invalid mail address"),
        ("office TO 'a@b.invalid' SUBJECT 'No. {{nope}}' BODY 'b'", "{{nope}}", "no field"),
        ("office TO 'a@b.invalid' SUBJECT 's' BODY 'It is {{secret:smtp_pw}}'", "{{secret:smtp_pw}}", "by mail"),
        ("office TO 'a@b.invalid' SUBJECT 's' BODY 'b' HTML '<a href={{id}}>'", "{{id}}", "quotes"),
    ] {
        db.fails(&format!("CREATE QUEUE letters MAIL {action}")).naming(message).with_hint().at(fragment);
    }
}
