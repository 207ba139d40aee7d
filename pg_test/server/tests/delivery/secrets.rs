//! Secrets and their key file.

use std::fs;

use asql_peers::HttpServer;
use serde_json::json;

use super::{add_fault, body, create_alarms, push, wait_for_failure, wait_until_drained};
use crate::harness::{Db, NO_ROWS, Server, sqlstate};

const CONFIG_FILE_ERROR: &str = "F0000";

/// The queue `calls` sends the secret `token` in its path.
fn create_calls(db: &Db, receiver: &HttpServer) {
    db.run(&format!("CREATE QUEUE calls TRIES 1 NOTIFY '{}'", receiver.url("/{{secret:token}}")));
}

#[test]
fn a_secret_from_a_parameter_stands_in_a_url_a_header_and_a_body() {
    let (receiver, value) = (HttpServer::start(), "T0/B0/it's");
    let db = Db::empty();
    db.client().execute("CREATE SECRET token AS $1", &[&value]).unwrap();
    let url = receiver.url("/{{secret:token}}");
    db.run(&format!(
        "CREATE QUEUE calls NOTIFY '{url}' {}",
        "HEADER 'Authorization: Bearer {{secret:token}}' BODY '[{{secret:token}}]'"
    ));
    push(&db, "calls", json!(1));

    let request = &receiver.wait_for(1)[0];
    assert_eq!(request.path, format!("/{value}"));
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {value}")));
    assert_eq!(body(request), json!([value]));
}

#[test]
fn rotation_reaches_the_next_call() {
    let receiver = HttpServer::start();
    let db = Db::with("CREATE SECRET token AS 'old'");
    create_calls(&db, &receiver);
    push(&db, "calls", json!(1));
    assert_eq!(receiver.wait_for(1)[0].path, "/old");

    db.run("CREATE OR REPLACE SECRET token AS 'new'");
    db.run("CREATE SECRET IF NOT EXISTS token AS 'skipped'");
    db.run("BEGIN; CREATE OR REPLACE SECRET token AS 'undone'; ROLLBACK");
    push(&db, "calls", json!(2));
    assert_eq!(receiver.wait_for(2)[1].path, "/new");
    assert!(db.holds("updated_at > created_at FROM asql.secrets"));
}

#[test]
fn a_value_is_in_no_error_log_view_statistic_or_dump() {
    const VALUE: &str = "zq7hush";
    // The order decides whose hooks see a statement first.
    for libraries in ["asql, pg_stat_statements", "pg_stat_statements, asql"] {
        let receiver = HttpServer::start();
        receiver.go_down();
        let db = Server::private(&[
            ("shared_preload_libraries", libraries),
            ("pg_stat_statements.track", "all"),
            ("log_statement", "all"),
            ("log_min_duration_statement", "0"),
        ])
        .database();
        db.run("CREATE EXTENSION pg_stat_statements");
        db.run(&format!("CREATE SECRET token AS '{VALUE}'"));
        db.client().execute(&format!("CREATE OR REPLACE SECRET token AS $${VALUE}$$"), &[]).unwrap();
        db.client().execute("CREATE OR REPLACE SECRET token AS $1", &[&VALUE]).unwrap();
        db.run(&format!("SELECT asql.run($$CREATE OR REPLACE SECRET token AS '{VALUE}'$$)"));
        for mistake in [
            format!("SELECT asql.run($$CREATE SECRET token AS '{VALUE}'$$)"),
            format!("CREATE SECRET token AS '{VALUE}'"),
            format!("CREATE SECRET other AS {VALUE}"),
            format!("CREATE SECRET other '{VALUE}'"),
            format!("CREATE MAILER m HOST '127.0.0.1' FROM 'a@b.invalid' USER 'a' PASSWORD '{VALUE}'"),
        ] {
            let error = format!("{:?}", db.fails(&mistake).fields());
            assert!(!error.contains(VALUE), "{error}");
        }
        create_alarms(&db, &format!("ON RISE raised NOTIFY '{}'", receiver.url("/{{secret:token}}")));
        add_fault(&db, "a");
        wait_for_failure(&db, "alarms", "refused");

        let shown = |sql| db.rows(sql).join("\n");
        // Each place with a word that shows it to be the right one.
        for (text, landmark) in [
            (shown("SHOW SECRETS"), "token"),
            (shown("SHOW CELLS alarms ACTS"), "refused"),
            (shown("TABLE asql.cells; TABLE asql.jobs; TABLE asql.acts"), "{{secret:token}}"),
            (shown("SELECT name, encode(sealed, 'escape') FROM asql.secret"), "token"),
            (shown("SELECT query FROM pg_stat_statements"), "faults"),
            (db.dump(&[]), "asql.secret"),
            (db.server.log(), "CREATE SECRET token"),
        ] {
            assert!(text.contains(landmark), "no {landmark} in {text}");
            let leaks: Vec<_> = text.lines().filter(|line| line.contains(VALUE)).collect();
            assert_eq!(leaks, NO_ROWS, "with {libraries}");
        }
    }
}

#[test]
fn jobs_wait_for_a_missing_key_file_and_no_new_key_replaces_it() {
    let receiver = HttpServer::start();
    let mut db = Server::private(&[]).database();
    db.run("CREATE SECRET token AS 'kept'");
    create_calls(&db, &receiver);
    let (key, elsewhere) = (db.server.dir().join("data/asql.key"), db.server.dir().join("moved.key"));
    fs::rename(&key, &elsewhere).unwrap();
    db.server.restart();
    db.reconnect();

    db.fails("CREATE SECRET other AS 'value'").with_code(CONFIG_FILE_ERROR).naming("asql.key").with_hint();
    push(&db, "calls", json!(1));
    wait_for_failure(&db, "calls", "asql.key");
    assert_eq!(db.number("SELECT dead FROM asql.queues"), 0);
    assert!(!key.exists() && receiver.requests().is_empty());

    fs::rename(&elsewhere, &key).unwrap();
    assert_eq!(receiver.wait_for(1)[0].path, "/kept");
    wait_until_drained(&db);
}

#[test]
fn a_secret_or_mailer_in_use_cannot_be_dropped() {
    let receiver = HttpServer::start();
    let db = Db::with("SELECT asql.hold()");
    let (url, port) = (receiver.url("/"), receiver.port());
    db.run("CREATE SECRET token AS 'value'; CREATE TABLE t (k int)");
    let mailer = format!("HOST '127.0.0.1' PORT {port} FROM 'a@b.invalid' USER 'a' PASSWORD SECRET token");
    for (object, definition) in [
        ("QUEUE needy", format!("NOTIFY '{url}{}'", "{{secret:token}}")),
        ("CRON needy", format!("'0 0 29 2 *' NOTIFY '{url}' SIGNED WITH token")),
        ("CELLS needy", format!("ON t KEY k (b BIT ANY k > 0) ON FALL b NOTIFY '{url}' BODY '{}'", "{{secret:token}}")),
        ("MAILER needy", mailer.clone()),
    ] {
        db.run(&format!("CREATE {object} {definition}"));
        db.fails("DROP SECRET token").with_code(sqlstate::DEPENDENT_OBJECTS).naming("needy");
        db.run(&format!("DROP {object}"));
    }

    db.run(&format!("CREATE MAILER office {mailer}"));
    db.run("CREATE QUEUE letters MAIL office TO 'a@b.invalid' SUBJECT 's' BODY 'b'");
    db.fails("DROP MAILER office").with_code(sqlstate::DEPENDENT_OBJECTS).naming("letters");
    db.run("DROP QUEUE letters; DROP MAILER office; DROP SECRET token");
    assert_eq!(db.rows("SHOW SECRETS; SHOW MAILERS"), NO_ROWS);
}

#[test]
fn only_its_owner_sees_uses_or_manages_a_secret() {
    let db = Db::with("SELECT asql.hold(); GRANT CREATE ON SCHEMA public TO bob");
    db.run(&format!("ALTER ROLE bob IN DATABASE {} SET asql.outbound = on", db.name));
    let (alice, bob) = (db.connect_as("alice"), db.connect_as("bob"));
    alice.run("CREATE SECRET token AS 'value'");
    assert_eq!(alice.pick(&["name", "owner"], "SHOW SECRETS"), ["token|alice"]);
    assert_eq!(bob.rows("SHOW SECRETS"), NO_ROWS);
    for statement in [
        "CREATE QUEUE calls NOTIFY 'http://127.0.0.1/{{secret:token}}'",
        "CREATE MAILER m HOST '127.0.0.1' FROM 'a@b.invalid' USER 'a' PASSWORD SECRET token",
        "CREATE OR REPLACE SECRET token AS 'mine'",
        "DROP SECRET token",
        "TABLE asql.secret",
    ] {
        bob.fails(statement).with_code(sqlstate::INSUFFICIENT_PRIVILEGE).naming("secret");
    }
}

#[test]
fn no_new_key_is_made_while_another_database_needs_the_old_one() {
    let first = Server::private(&[]).database();
    let second = first.server.database();
    first.run("CREATE SECRET token AS 'value'");
    let key = first.server.dir().join("data/asql.key");
    fs::remove_file(&key).unwrap();
    second.fails("CREATE SECRET other AS 'value'").with_code(CONFIG_FILE_ERROR).naming("asql.key");
    assert!(!key.exists());

    first.run("DROP SECRET token");
    crate::harness::wait_until("a key can be made", || second.try_rows("CREATE SECRET other AS 'value'").is_ok());
    assert!(key.exists());
}

#[test]
fn a_database_that_dropped_the_extension_needs_no_key() {
    let first = Server::private(&[]).database();
    let second = first.server.database();
    first.run("CREATE SECRET token AS 'value'");
    fs::remove_file(first.server.dir().join("data/asql.key")).unwrap();
    first.run("BEGIN; SAVEPOINT s; DROP EXTENSION asql CASCADE; ROLLBACK TO s; COMMIT");
    second.fails("CREATE SECRET other AS 'value'").with_code(CONFIG_FILE_ERROR);
    first.run("DROP EXTENSION asql CASCADE");
    second.run("CREATE SECRET other AS 'value'");
}
