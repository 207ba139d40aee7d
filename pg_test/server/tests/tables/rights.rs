//! No one gains rights, and no one can misuse the functions behind rules.

use super::*;
use crate::harness::NO_ROWS;
use crate::harness::sqlstate::INSUFFICIENT_PRIVILEGE;

/// Alice owns `t`, whose function reads a table of hers. Bob may only add rows.
fn hers() -> (Db, Conn, Conn) {
    let db = Db::with("GRANT CREATE ON SCHEMA public TO alice, bob");
    let (alice, bob) = (db.connect_as("alice"), db.connect_as("bob"));
    alice.run(
        "CREATE TABLE reserved AS SELECT 'root' AS word; CREATE TABLE t (id int PRIMARY KEY, nick text, note text);
         CREATE FUNCTION free(text) RETURNS text LANGUAGE plpgsql
           AS $$ BEGIN RETURN (SELECT 'is reserved by ' || current_user FROM reserved WHERE word = $1); END $$;
         REVOKE ALL ON FUNCTION free FROM PUBLIC; CREATE RULES ON t (nick WITH free UNIQUE)",
    );
    assert_eq!(bob.rows("SHOW RULES"), NO_ROWS);
    alice.run("GRANT INSERT ON t TO bob");
    (db, alice, bob)
}

#[test]
fn a_function_runs_as_the_tables_owner_whoever_writes() {
    let (db, _, bob) = hers();
    bob.run("CREATE TEMP TABLE reserved (word text); INSERT INTO t VALUES (1, 'bob')");
    for writer in [&*db, &bob] {
        assert_eq!(refusal(writer, "INSERT INTO t VALUES (2, 'root')"), "nick: is reserved by alice");
    }
    assert_eq!(bob.row("SELECT current_user"), "bob");
    db.run("CREATE OR REPLACE FUNCTION free(text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RESET ROLE; RETURN NULL; END $$");
    db.fails("INSERT INTO t VALUES (2, 'a')").with_code(INSUFFICIENT_PRIVILEGE);
}

#[test]
fn only_the_owner_manages_rules_and_needs_the_right_to_run_the_function() {
    let (_db, alice, bob) = hers();
    alice.run("BEGIN; SELECT FROM t");
    for statement in ["DROP RULES ON t", "CREATE OR REPLACE RULES ON t (id MIN 0)"] {
        bob.fails(statement).with_code(INSUFFICIENT_PRIVILEGE).with_position();
    }
    bob.run("CREATE TABLE his (a text)");
    bob.fails("CREATE RULES ON his (a WITH free)").with_code(INSUFFICIENT_PRIVILEGE).at("free");
    assert_eq!(bob.rows("SHOW RULES"), ["t|nick WITH free UNIQUE"]);
}

#[test]
fn hand_written_calls_fail_cleanly() {
    let (_db, alice, bob) = hers();
    alice.run("INSERT INTO t VALUES (1, 'a'); GRANT SELECT ON t TO bob");
    bob.run("CREATE TABLE his (a text, n int); INSERT INTO his VALUES ('a', 1)");
    let with = r#"'{"rules":[["WITH"]],"search_path":"public"}'"#;
    for (arguments, code) in [
        ("tableoid, 'nonsense', a".to_owned(), INVALID_PARAMETER),
        ("tableoid, NULL, a".into(), INVALID_PARAMETER),
        ("tableoid, a, a".into(), INVALID_PARAMETER),
        (r#"tableoid, '{"rules":[["URL"],["URL"]]}', a"#.into(), INVALID_PARAMETER),
        (r#"tableoid, '{"rules":[[{"PATTERN":"("}]]}', a"#.into(), INVALID_PARAMETER),
        (r#"tableoid, '{"rules":[["URL"]]}', 1"#.into(), INVALID_PARAMETER),
        (r#"tableoid, '{"rules":[["URL"]]}', n"#.into(), DATATYPE_MISMATCH),
        (r#"tableoid, '{"rules":[[{"MIN":"1"}]]}', a"#.into(), DATATYPE_MISMATCH),
        (format!("tableoid, {with}, a"), INVALID_PARAMETER),
        (format!("'t'::regclass, {with}, a, 'free(text)'::regprocedure"), INVALID_PARAMETER),
        (format!("tableoid, {with}, a, 'length(text)'::regprocedure"), INVALID_PARAMETER),
        (format!("tableoid, {with}, a, 'left(text,int)'::regprocedure"), INVALID_PARAMETER),
        (format!("tableoid, {with}, n, 'lower(text)'::regprocedure"), DATATYPE_MISMATCH),
        (format!("tableoid, {with}, a, 'textrecv(internal)'::regprocedure"), DATATYPE_MISMATCH),
        (format!("tableoid, {with}, a, 'free(text)'::regprocedure"), INSUFFICIENT_PRIVILEGE),
    ] {
        bob.fails(&format!("ALTER TABLE his ADD CHECK (asql.check_rules({arguments}))")).with_code(code);
    }
    // A reader cannot have a function of its choice run as the owner.
    bob.fails(&format!("SELECT asql.check_rules(tableoid, {with}, nick, 'lower(text)'::regprocedure) FROM t"))
        .with_code(INVALID_PARAMETER);
    for arguments in ["'{a}', '{}'", "'{a,NULL}', '{}'", "'{}', '[]'"] {
        bob.fails(&format!("SELECT asql.migrate('{{}}', {arguments})")).with_code(INVALID_PARAMETER);
    }
    assert_eq!(bob.rows("SELECT asql.migration_status('t'), asql.rules_status(0)"), NO_ROWS);
}

#[test]
fn attempts_need_the_grants_of_plain_sql_and_show_only_readable_columns() {
    let (_db, alice, bob) = hers();
    assert_row(&bob, r#"add('t', '{"id": 1, "nick": "a", "note": "private"}')"#, "{}");
    // He cannot look for duplicates, so he learns of one only by a write that is otherwise right.
    assert_errors(&bob, r#"add('t', '{"id": "x", "nick": "a"}')"#, r#"{"id": "must be a whole number"}"#);
    assert_errors(&bob, r#"add('t', '{"id": 2, "nick": "a"}')"#, r#"{"nick": "is taken"}"#);
    alice.run("CREATE TABLE closed (id int PRIMARY KEY)");
    alice.run("REVOKE INSERT ON t FROM bob; GRANT SELECT (id, nick), UPDATE (nick) ON t TO bob");
    assert_row(&bob, r#"update('t', 1, '{"nick": "b"}')"#, r#"{"id": 1, "nick": "b"}"#);
    for call in [
        r#"add('t', '{"id": 2}')"#,
        r#"add('t', '{"id": "x", "nick": "root"}')"#,
        r#"update('t', 1, '{"note": "x"}')"#,
        r#"update('t', 9, '{"note": []}')"#,
        r#"set('t', 1, '{"nick": "c"}')"#,
        "update('closed', 1, '{}')",
    ] {
        bob.fails(&format!("SELECT asql.try_{call}")).with_code(INSUFFICIENT_PRIVILEGE);
    }
}

#[test]
fn attempts_are_under_row_security() {
    let (_db, alice, bob) = hers();
    alice.run(
        "INSERT INTO t VALUES (1, 'a', 'alice'), (2, 'b', 'bob'); GRANT ALL ON t TO bob;
         ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (note = current_user);
         CREATE POLICY letters ON t FOR INSERT WITH CHECK (note = 'letter')",
    );
    for fields in [r#"{"nick": "c"}"#, r#"{"nope": 1}"#, "{}"] {
        assert_not_found(&bob, &format!("update('t', 1, '{fields}')"));
    }
    assert_row(&bob, r#"update('t', 2, '{"nick": "c"}')"#, r#"{"id": 2, "nick": "c", "note": "bob"}"#);
    assert_errors(&bob, r#"update('t', 2, '{"nick": "a", "nope": 1}')"#, r#"{"nope": "is not a known field"}"#);
    assert_row(&bob, r#"add('t', '{"id": 3, "note": "letter"}')"#, "{}");
    bob.fails(r#"SELECT asql.try_add('t', '{"id": 4, "note": "alice"}')"#).with_code(INSUFFICIENT_PRIVILEGE);
    bob.fails(r#"SELECT asql.try_update('t', 2, '{"note": "alice"}')"#).with_code(INSUFFICIENT_PRIVILEGE);
    assert_eq!(alice.rows("SELECT id FROM t ORDER BY 1"), ["1", "2", "3"]);
}

#[test]
fn a_migration_has_its_readers_rights() {
    let (_db, alice, bob) = hers();
    alice.run(
        "CREATE TABLE docs (who text, doc jsonb); INSERT INTO docs VALUES ('alice', '{}'), ('bob', '{}');
         CREATE FUNCTION sign(jsonb) RETURNS jsonb RETURN $1 || jsonb_build_object('reader', current_user);
         CREATE MIGRATION docs_now ON docs (doc) WITH sign",
    );
    assert_eq!(bob.rows("SHOW MIGRATIONS"), NO_ROWS);
    alice.run("GRANT SELECT ON docs_now TO bob");
    bob.fails("SELECT * FROM docs_now").with_code(INSUFFICIENT_PRIVILEGE);
    bob.fails("CREATE MIGRATION mine ON docs (doc) (a WAS b)").with_code(INSUFFICIENT_PRIVILEGE).at("docs");
    alice.run("GRANT SELECT ON docs TO bob; ALTER TABLE docs ENABLE ROW LEVEL SECURITY");
    alice.run("CREATE POLICY own ON docs USING (who = current_user); CREATE OR REPLACE MIGRATION docs_now ON docs (doc) WITH sign");
    assert_eq!(bob.rows("SELECT * FROM docs_now"), [r#"bob|{"reader": "bob"}"#]);
    for statement in ["DROP MIGRATION docs_now", "CREATE OR REPLACE MIGRATION docs_now ON docs (doc) (a WAS b)"] {
        bob.fails(statement).with_code(INSUFFICIENT_PRIVILEGE).at("docs_now");
    }
}

#[test]
fn a_partition_or_a_copy_does_not_lend_its_owners_rights() {
    let (db, alice, bob) = hers();
    db.run("CREATE FUNCTION who(text) RETURNS text RETURN current_user::text");
    alice.run("CREATE TABLE p (nick text) PARTITION BY LIST (nick); CREATE RULES ON p (nick WITH who)");
    db.run(
        "CREATE TABLE middle PARTITION OF p DEFAULT PARTITION BY LIST (nick); CREATE TABLE leaf PARTITION OF middle DEFAULT;
         CREATE TABLE twin (LIKE t INCLUDING ALL)",
    );
    assert_eq!(refusal(&alice, "INSERT INTO p VALUES ('a')"), "nick: alice");
    assert_eq!(refusal(&db, "INSERT INTO twin VALUES (1, 'root')"), "nick: is reserved by alice");
    alice.run("GRANT EXECUTE ON FUNCTION free TO bob; GRANT SELECT ON t TO bob");
    bob.run("CREATE TABLE his (LIKE t INCLUDING ALL)");
    for statement in ["INSERT INTO his VALUES (1, 'a')", "CREATE OR REPLACE RULES ON his (nick WITH free)"] {
        bob.fails(statement).with_code(INSUFFICIENT_PRIVILEGE).naming("unrelated owners");
    }
}

#[test]
fn a_failed_attempt_keeps_no_write_of_a_function_and_calls_none_under_row_security() {
    let (_db, alice, bob) = hers();
    alice.run(
        "CREATE OR REPLACE FUNCTION free(text) RETURNS text LANGUAGE plpgsql
           AS $$ BEGIN INSERT INTO reserved VALUES ($1); RETURN 'is bad'; END $$",
    );
    let call = r#"add('t', '{"id": 1, "nick": "bad", "x": 1}')"#;
    assert_errors(&bob, call, r#"{"nick": "is bad", "x": "is not a known field"}"#);
    assert_eq!(alice.rows("TABLE reserved"), ["root"]);
    alice.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY");
    assert_errors(&bob, call, r#"{"x": "is not a known field"}"#);
}
