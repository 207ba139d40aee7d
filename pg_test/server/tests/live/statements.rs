//! The forms of `CREATE LIVE`, `DROP LIVE` and `asql.changes`, and their errors.

use super::{Follower, INVALID_CURSOR, NOT_READY, PARTITIONED, TABLE};
use crate::harness::sqlstate::{NOT_SUPPORTED, READ_ONLY_TRANSACTION, SYNTAX_ERROR, UNDEFINED_TABLE};
use crate::harness::{Db, NO_ROWS};

const DUPLICATE_OBJECT: &str = "42710";
const UNDEFINED_OBJECT: &str = "42704";
const INVALID_PARAMETER: &str = "22023";

#[test]
fn forms() {
    let db = Db::with(TABLE);
    let channels = || db.rows("SELECT channel FROM asql.lives");
    let steps: [(&str, &[&str]); 9] = [
        ("CREATE LIVE IF NOT EXISTS ON t CHANNEL 'ignored'", &["t"]),
        ("create /* it */ or replace live on public.\"t\" channel E'a\\'b'", &["a'b"]),
        ("CREATE OR REPLACE LIVE ON t CHANNEL $$Grüße$$;", &["Grüße"]),
        ("BEGIN; DROP LIVE ON t; ROLLBACK", &["Grüße"]),
        ("DROP LIVE IF EXISTS ON missing, t CASCADE", &[]),
        ("DROP LIVE IF EXISTS ON t RESTRICT", &[]),
        ("SELECT asql.run('CREATE LIVE ON t CHANNEL ''run''')", &["run"]),
        ("DO $$ BEGIN DROP LIVE ON t; CREATE LIVE ON t; END $$", &["t"]),
        ("SELECT asql.run('DROP LIVE ON t')", &[]),
    ];
    for (statement, expected) in steps {
        db.run(statement);
        assert_eq!(channels(), expected, "{statement}");
    }
    assert_eq!(db.take_notices().matches("skipping").count(), 3);
}

#[test]
fn the_definition_makes_it_again() {
    let db = Db::with(r#"CREATE TABLE "a b" (id int PRIMARY KEY); CREATE LIVE ON "a b" CHANNEL 'it''s \'"#);
    let listed = db.rows("TABLE asql.lives");
    let definition = db.row("SELECT definition FROM asql.lives");
    db.run(r#"DROP LIVE ON "a b""#);
    db.client().execute(&definition, &[]).unwrap();
    assert_eq!(db.rows("TABLE asql.lives"), listed);
}

#[test]
fn refusals() {
    let db = Db::with(TABLE);
    db.run(PARTITIONED);
    db.run(
        "CREATE TABLE keyless (id int UNIQUE NOT NULL); CREATE VIEW shown AS TABLE t; CREATE QUEUE queued;
         CREATE TEMP TABLE fleeting (id int PRIMARY KEY); CREATE UNLOGGED TABLE frail (id int PRIMARY KEY)",
    );
    let too_long = format!("CREATE OR REPLACE LIVE ON t CHANNEL '{}'", "é".repeat(32));
    let cases = [
        ("CREATE LIVE users", SYNTAX_ERROR, "users"),
        ("CREATE LIVE ON t CHANNEL users", SYNTAX_ERROR, "users"),
        ("CREATE LIVE ON t CHANNEL 'a' CHANNEL 'b'", SYNTAX_ERROR, "CHANNEL"),
        ("CREATE LIVE ON t, p", SYNTAX_ERROR, ","),
        ("DROP LIVE users", SYNTAX_ERROR, "users"),
        ("CREATE LIVE ON t", DUPLICATE_OBJECT, "t"),
        ("CREATE LIVE ON p_low", DUPLICATE_OBJECT, "p_low"),
        ("CREATE LIVE ON keyless", NOT_READY, "keyless"),
        ("CREATE LIVE ON shown", NOT_SUPPORTED, "shown"),
        ("CREATE LIVE ON queued", NOT_SUPPORTED, "queued"),
        ("CREATE LIVE ON fleeting", NOT_SUPPORTED, "fleeting"),
        ("CREATE LIVE ON frail", NOT_SUPPORTED, "frail"),
        ("CREATE LIVE ON t_pkey", NOT_SUPPORTED, "t_pkey"),
        ("CREATE OR REPLACE LIVE ON t CHANNEL ''", INVALID_PARAMETER, "''"),
        (&too_long, INVALID_PARAMETER, &too_long[36..]),
        ("DROP LIVE ON keyless", UNDEFINED_OBJECT, "keyless"),
        ("DROP LIVE ON p_low", UNDEFINED_OBJECT, "p_low"),
    ];
    for (statement, code, place) in cases {
        db.fails(statement).with_code(code).at(place).with_hint();
    }
    db.fails("CREATE LIVE ON missing").with_code(UNDEFINED_TABLE).at("missing");
    db.fails("CREATE LIVE ON keyless").naming("no primary key");
    db.fails("DROP LIVE ON p; CREATE LIVE ON p_low; CREATE LIVE ON p").with_code(DUPLICATE_OBJECT).naming("p_low");
    db.fails("SET TRANSACTION READ ONLY; DROP LIVE ON t").with_code(READ_ONLY_TRANSACTION);
}

#[test]
fn a_trigger_made_by_hand_cannot_have_a_channel_that_would_stop_the_worker() {
    let db = Db::with("CREATE TABLE t (id int PRIMARY KEY)");
    let trigger =
        "CREATE TRIGGER asql_live AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION asql.live('')";
    db.fails(trigger).with_code(INVALID_PARAMETER);
}

#[test]
fn changes_refuses_what_is_not_live_and_what_is_not_its_cursor() {
    let db = Db::with(TABLE);
    db.run(PARTITIONED);
    for relation in ["p_low", "t_pkey", "pg_class"] {
        db.fails(&format!("SELECT asql.changes('{relation}')")).with_code(NOT_READY).naming("not live");
    }
    db.fails("SELECT asql.changes(NULL)").with_code("22004");
    db.fails("SELECT asql.changes(1)").with_code(UNDEFINED_TABLE);
    let [own, other] = ["t", "p"].map(|relation| Follower::new(&db, relation).cursor.unwrap());
    let origin = own.split_once('-').unwrap().0;
    let damaged = ["", "1", "1.", "-1.0", "1.2.1", "7fffffffffffffff.1", "é"].map(|rest| format!("{origin}-{rest}"));
    for cursor in damaged.iter().chain([&other, &String::new(), &"0".to_owned()]) {
        db.fails(&format!("SELECT asql.changes('t', '{cursor}')")).with_code(INVALID_CURSOR).naming("from NULL");
    }
}

#[test]
fn changes_takes_parameters_in_a_read_only_transaction() {
    let db = Db::with(TABLE);
    let expected = [("cursor", "text"), ("key", "jsonb"), ("row", "jsonb")].map(|(a, b)| (a.to_owned(), b.to_owned()));
    assert_eq!(db.columns("SELECT * FROM asql.changes('t', NULL)"), expected);
    db.run("SET default_transaction_read_only = on");
    let since =
        |cursor: Option<&str>| db.client().query("SELECT cursor FROM asql.changes('t', $1)", &[&cursor]).unwrap();
    let first = since(None);
    assert_eq!((first.len(), since(first[0].get(0)).len()), (3, 0));
}

#[test]
fn an_empty_table_gives_no_cursor_and_is_followed_from_null_again() {
    let db = Db::with("CREATE TABLE t (id int PRIMARY KEY); CREATE LIVE ON t");
    let mut follower = Follower::new(&db, "t");
    assert_eq!(follower.poll(), NO_ROWS);
    db.run("INSERT INTO t VALUES (1)");
    assert_eq!(follower.catch_up(), [r#"+{"id": 1}"#]);
}
