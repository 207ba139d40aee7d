//! What rules accept, and their statements.

use std::io::Write;

use super::*;
use crate::harness::{Failure, NO_ROWS, Server, sqlstate, wait_until};

#[test]
fn each_rule_takes_good_values_and_null_and_names_its_problem() {
    let db = users();
    for (column, good, bad, problem) in [
        ("email", "o''brien+tag@bücher.example", "a@b", "must be an email address"),
        ("site", "https://example.com/a?b", "example.com", "must be a URL"),
        ("role", "admin", "admin editor", "must be one of admin, editor"),
        ("code", "abc-12", "xabc-12", r"must match [a-z]{3}-\d+"),
        ("pin", "éééé", "12345", "must have exactly 4 characters"),
        ("age", "150", "151", "must be at most 150"),
        ("age", "0", "-1", "must be at least 0"),
        ("nick", "ann", "root", "is reserved"),
    ] {
        db.run(&format!("INSERT INTO users (name, {column}) VALUES ('ééééé', '{good}'), ('a', NULL)"));
        let message = refusal(&db, &format!("INSERT INTO users (name, {column}) VALUES ('a', '{bad}')"));
        assert_eq!(message, format!("{column}: {problem}"));
    }
    assert_eq!(refusal(&db, "INSERT INTO users DEFAULT VALUES"), "name: is required");
    assert_eq!(refusal(&db, "UPDATE users SET name = ''"), "name: must have at least 1 character");
}

#[test]
fn one_error_names_every_failing_field_and_no_value() {
    let failure = users().fails("INSERT INTO users (email, age, nick) VALUES ('hidden', 200, 'root')");
    let error = failure.with_code(CHECK_VIOLATION).fields();
    assert_eq!(
        error.message(),
        "email: must be an email address; name: is required; age: must be at most 150; nick: is reserved"
    );
    assert_eq!(
        error.detail().unwrap(),
        r#"{"age":"must be at most 150","email":"must be an email address","name":"is required","nick":"is reserved"}"#
    );
    assert_eq!(
        [error.schema(), error.table(), error.column(), error.constraint()],
        ["public", "users", "email", "asql_rules"].map(Some)
    );
}

#[test]
fn values_are_read_by_their_own_types() {
    let db = Db::with(
        "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('up', 'down'); CREATE DOMAIN count AS smallint;
         CREATE TABLE t (n numeric, r real, d float8, b bigint, c count, m mood, i citext, p char(6), tags text[], long text);
         CREATE RULES ON t (n MIN -0.1 MAX 1e20, r MAX 0.1, d MIN 0, b MAX 9007199254740992, c MIN 0.5 ONE_OF '0 1 2',
                            m ONE_OF 'up', i EMAIL, p LEN 2, tags MAX_LEN 2, long MAX_LEN 100000)",
    );
    for (column, good, bad) in [
        ("n", "-0.1", "-0.100000000000000000000001"),
        ("n", "1e20", "100000000000000000001"),
        ("n", "0", "'NaN'"),
        ("r", "0.1", "0.1000001"),
        ("d", "'Infinity'", "'NaN'"),
        ("b", "9007199254740992", "9007199254740993"),
        ("c", "1", "0"),
        ("c", "2", "3"),
        ("m", "'up'", "'down'"),
        ("i", "'A@B.co'", "'A'"),
        ("p", "'ab'", "'abc'"),
        ("tags", "'{a,b}'", "'{a,b,c}'"),
        ("long", "repeat('é', 100000)", "repeat('é', 100001)"),
    ] {
        db.run(&format!("INSERT INTO t ({column}) VALUES ({good})"));
        assert!(refusal(&db, &format!("INSERT INTO t ({column}) VALUES ({bad})")).starts_with(&format!("{column}: ")));
    }
    // The values are now read as stored: packed and compressed.
    assert_eq!(db.rows("UPDATE t SET b = 1 RETURNING b").len(), 13);
}

#[test]
fn lengths_count_characters_in_other_encodings() {
    let db = Db::empty();
    for (encoding, word) in [("LATIN1", "éàü"), ("EUC_JP", "日本語"), ("SQL_ASCII", "éàü")] {
        let name = format!("{}_{}", db.name, encoding.to_lowercase());
        db.run(&format!("CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"));
        let conn = Conn::open(db.server.config(&name));
        conn.run("CREATE EXTENSION asql");
        conn.run(&format!(
            "CREATE TABLE t (a text, {word} text); CREATE RULES ON t (a LEN 3 PATTERN '[{word}]{{3}}', {word} ONE_OF '{word}');
             INSERT INTO t VALUES ('{word}', '{word}')"
        ));
        assert_eq!(
            refusal(&conn, &format!("INSERT INTO t VALUES ('{word}a', 'x')")),
            format!("a: must have exactly 3 characters; {word}: must be one of {word}")
        );
        assert_errors(
            &conn,
            &format!(r#"add('t', '{{"{word}": "x"}}')"#),
            &format!(r#"{{"{word}": "must be one of {word}"}}"#),
        );
        db.run(&format!("DROP DATABASE {name} WITH (FORCE)"));
    }
}

#[test]
fn rules_hold_for_every_kind_of_write_into_partitions() {
    let db = Db::with(
        "CREATE TABLE t (id int PRIMARY KEY, email text, nick text) PARTITION BY RANGE (id);
         CREATE TABLE low (nick text, email text, id int NOT NULL); ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
         CREATE FUNCTION short(text) RETURNS text RETURN CASE WHEN length($1) > 3 THEN 'is long' END;
         CREATE RULES ON t (email EMAIL, nick WITH short);
         CREATE TABLE high PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 'a@b.co', 'a'), (11, 'a@b.co', 'a')",
    );
    let expected = "email: must be an email address; nick: is long";
    for write in [
        "INSERT INTO t VALUES (2, 'x', 'long')",
        "INSERT INTO high VALUES (12, 'x', 'long')",
        "UPDATE t SET id = 12, email = 'x', nick = 'long' WHERE id = 1",
        "INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET email = 'x', nick = 'long'",
        "MERGE INTO t USING (SELECT 1) s (id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET email = 'x', nick = 'long'",
        "SET session_replication_role = replica; INSERT INTO t VALUES (2, 'x', 'long')",
    ] {
        assert_eq!(refusal(&db, write), expected);
    }
    let mut client = db.client();
    let mut copy = client.copy_in("COPY t FROM STDIN").unwrap();
    copy.write_all(b"13\ta@b.co\ta\n3\tx\tlong\n").unwrap();
    let failure = Failure::new("COPY", copy.finish().unwrap_err());
    assert_eq!((failure.fields().message(), failure.fields().table()), (expected, Some("low")));
    assert!(failure.fields().where_().unwrap().contains("line 2"));
    drop(client);
    assert_eq!(db.rows("SHOW RULES"), ["t|email EMAIL, nick WITH short"]);
    db.fails("DROP RULES ON low").naming("inherits").with_hint();
    db.fails("CREATE OR REPLACE RULES ON t (email UNIQUE)").as_refusal().at("email");
    db.run("DROP RULES ON t; INSERT INTO t VALUES (2, 'x'), (12, 'x')");
}

#[test]
fn rules_hold_on_a_logical_subscriber() {
    let server = Server::private(&[("wal_level", "logical"), ("wal_retrieve_retry_interval", "50ms")]);
    let (source, copy) = (server.database(), server.database());
    source.run(&format!("{USERS}; CREATE PUBLICATION p FOR TABLE users"));
    source.run("SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    copy.run(&format!("{USERS}; {RULES}"));
    let place = source.row(
        "SELECT format('host=%s port=%s dbname=%s user=%s', current_setting('unix_socket_directories'),
                       current_setting('port'), current_database(), current_user)",
    );
    copy.run(&format!(
        "CREATE SUBSCRIPTION s CONNECTION '{place}' PUBLICATION p WITH (create_slot = off, copy_data = off)"
    ));
    source.run("INSERT INTO users (name, nick) VALUES ('a', 'ann')");
    wait_until("the good row arrives", || copy.holds("EXISTS (SELECT FROM users)"));
    source.run("UPDATE users SET nick = 'root'");
    wait_until("the bad row is refused", || server.log().contains("nick: is reserved"));
    copy.run("DROP SUBSCRIPTION s");
}

#[test]
fn existing_rows_are_checked_and_a_failed_statement_leaves_nothing() {
    let db = Db::with(&format!("{USERS}; INSERT INTO users (email, age) VALUES ('a@b.co', 1), ('a@b.co', -1)"));
    let before = db.footprint();
    db.fails("CREATE RULES ON users (email EMAIL, age MIN 0)").with_code(CHECK_VIOLATION).at("age").with_hint();
    db.fails("CREATE RULES ON users (email UNIQUE)").with_code(sqlstate::UNIQUE_VIOLATION).at("email").with_hint();
    db.run("BEGIN; CREATE RULES ON users (id UNIQUE, site URL UNIQUE); ROLLBACK");
    assert_eq!(db.footprint(), before);
}

#[test]
fn create_waits_for_a_writer_and_then_sees_its_row() {
    let db = Db::with(USERS);
    let (writer, creator) = (db.connect(), db.connect());
    creator.begin_with_snapshot("REPEATABLE READ");
    writer.run("BEGIN; INSERT INTO users (age) VALUES (-1)");
    let create = creator.start("CREATE RULES ON users (age MIN 0)").blocked();
    writer.run("COMMIT");
    create.outcome().unwrap_err().with_code(CHECK_VIOLATION);
}

#[test]
fn mistakes_are_refused_where_they_stand() {
    let db = Db::with(&format!(
        "{USERS}; CREATE VIEW v AS SELECT 1 AS a; CREATE FUNCTION yes(text) RETURNS bool RETURN true;
         CREATE FUNCTION pg_temp.brief(text) RETURNS text RETURN $1"
    ));
    for (rest, code, place) in [
        ("nope (a URL)", sqlstate::UNDEFINED_TABLE, "nope"),
        ("v (a URL)", sqlstate::WRONG_OBJECT_TYPE, "v"),
        ("users (mail URL)", sqlstate::UNDEFINED_COLUMN, "mail"),
        ("users (ctid REQUIRED)", sqlstate::UNDEFINED_COLUMN, "ctid"),
        ("users (age EMAIL)", DATATYPE_MISMATCH, "EMAIL"),
        ("users (name MIN 1)", DATATYPE_MISMATCH, "MIN"),
        ("users (age MIN 2 MAX 1)", INVALID_PARAMETER, "MAX"),
        ("users (name URL URL)", INVALID_PARAMETER, "URL"),
        ("users (name PATTERN '(a')", "2201B", "'(a'"),
        ("users (name PATTERN '((a{99}){99}){99}')", "2201B", "'((a"),
        ("users (name WITH nope)", sqlstate::UNDEFINED_FUNCTION, "nope"),
        ("users (age WITH check_nick)", sqlstate::UNDEFINED_FUNCTION, "check_nick"),
        ("users (name WITH yes)", DATATYPE_MISMATCH, "yes"),
        ("users (name WITH max)", DATATYPE_MISMATCH, "max"),
        ("users (name WITH pg_temp.brief)", sqlstate::NOT_SUPPORTED, "pg_temp.brief"),
    ] {
        db.fails(&format!("CREATE RULES ON {rest}")).with_code(code).at(place).with_hint();
    }
    let columns = |count: usize, rest| Vec::from_iter((0..count).map(|n| format!("c{n} {rest}"))).join(", ");
    db.run(&format!("CREATE TABLE wide ({}); CREATE RULES ON wide ({})", columns(99, "int"), columns(98, "MIN 0")));
    assert_eq!(refusal(&db, "INSERT INTO wide (c97) VALUES (-1)"), "c97: must be at least 0");
    db.fails(&format!("CREATE OR REPLACE RULES ON wide ({})", columns(99, "MIN 0"))).with_code("54000").with_hint();
}

#[test]
fn rules_are_shown_replaced_and_dropped() {
    let db = Db::with(USERS);
    let before = db.footprint();
    db.run(&format!("SELECT asql.run($${RULES}$$)"));
    assert_eq!(db.row("SELECT definition FROM asql.rules"), RULES);
    assert_eq!(db.row("SELECT r ->> 'source' FROM asql.run('SHOW RULES') r"), "users");
    db.fails("CREATE RULES ON users (age MIN 1)").with_code("42710").at("users").with_hint();
    db.run("CREATE RULES IF NOT EXISTS ON users (age MIN 1); INSERT INTO users (name, age) VALUES ('a', 0)");
    let index = "SELECT 'users_email_asql_key'::regclass::oid";
    let old_index = db.row(index);
    db.run("CREATE OR REPLACE RULES ON users (email UNIQUE, role ONE_OF 'editor it''s'); INSERT INTO users (age) VALUES (-1)");
    assert_eq!(db.row(index), old_index);
    assert_eq!(db.rows("SHOW RULES"), ["users|email UNIQUE, role ONE_OF 'editor it''s'"]);
    db.run("DROP RULES ON users; DROP RULES IF EXISTS ON users; DROP RULES IF EXISTS ON nope");
    db.fails("DROP RULES ON users").with_code("42704").at("users").with_hint();
    assert_eq!(db.rows("SHOW RULES"), NO_ROWS);
    assert_eq!(db.footprint(), before);
}

#[test]
fn unique_is_a_real_index_and_only_its_own_is_dropped() {
    let db = Db::with(
        "CREATE TABLE t (a text, b text UNIQUE, c text UNIQUE); CREATE RULES ON t (a UNIQUE, b UNIQUE);
         CREATE TABLE child (a text REFERENCES t (a)); INSERT INTO t VALUES ('x')",
    );
    let indexes = || db.rows("SELECT indexname FROM pg_indexes WHERE tablename = 't' ORDER BY 1");
    assert_eq!(indexes(), ["t_a_asql_key", "t_b_key", "t_c_key"]);
    assert_eq!(db.rows("INSERT INTO t VALUES ('x') ON CONFLICT (a) DO NOTHING RETURNING a"), NO_ROWS);
    db.fails("DROP RULES ON t").with_code(sqlstate::DEPENDENT_OBJECTS).naming("CASCADE");
    db.run("DROP RULES ON t CASCADE");
    assert_eq!(indexes(), ["t_b_key", "t_c_key"]);
    db.run("CREATE RULES ON t (b URL UNIQUE); ALTER TABLE t DROP CONSTRAINT t_b_key");
    assert_eq!(db.rows("SHOW RULES"), ["t|b URL"]);
}

#[test]
fn writes_and_attempts_leak_no_memory() {
    users().assert_leaks_no_memory(
        r#"DO $$ BEGIN FOR i IN 1..200 LOOP
             INSERT INTO users (name, nick, code) VALUES ('a', 'ann', 'abc-1');
             PERFORM asql.try_add('users', '{"name": "a", "nick": "root", "email": "a@b.co"}');
             PERFORM asql.try_add('users', '{"age": "x", "nick": "root"}');
           END LOOP; END $$"#,
    );
}
