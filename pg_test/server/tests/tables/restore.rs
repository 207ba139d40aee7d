//! Rules and migrations come back from any dump.

use super::*;
use crate::harness::Server;

const DEFINITIONS: &str = "SELECT definition FROM asql.rules UNION SELECT definition FROM asql.migrations ORDER BY 1";

/// The function of `docs` reads a table whose rows a dump brings later.
fn original() -> Db {
    let db = users();
    db.run(
        r#"INSERT INTO users (name, email, nick) VALUES ('Ann', 'a@b.co', 'ann');
           CREATE TABLE zones AS SELECT 'eu' AS zone; GRANT SELECT ON zones TO alice;
           CREATE FUNCTION known(text) RETURNS text STABLE LANGUAGE plpgsql
             AS $$ BEGIN RETURN CASE WHEN $1 NOT IN (TABLE zones) THEN 'is unknown' END; END $$;
           CREATE TABLE docs (id int, zone text, doc jsonb) PARTITION BY HASH (id); ALTER TABLE docs OWNER TO alice;
           CREATE TABLE all_docs PARTITION OF docs FOR VALUES WITH (MODULUS 1, REMAINDER 0);
           CREATE RULES ON docs (id UNIQUE, zone WITH known); INSERT INTO docs VALUES (1, 'eu', '{"mail": null}');
           CREATE MIGRATION docs_now ON docs (doc) (email WAS mail, plan DEFAULT '"free"') WITH jsonb_strip_nulls"#,
    );
    db
}

fn assert_restored(db: &Db, copy: &Db, rows: &[&str]) {
    assert_eq!(db.rows(DEFINITIONS).len(), 3);
    assert_eq!(copy.rows(DEFINITIONS), db.rows(DEFINITIONS));
    assert_eq!(copy.rows("SELECT doc FROM docs_now"), rows);
    assert_eq!(refusal(copy, "INSERT INTO users (nick) VALUES ('root')"), "name: is required; nick: is reserved");
    assert_eq!(refusal(copy, "INSERT INTO docs VALUES (2, 'moon')"), "zone: is unknown");
    copy.run("DROP RULES ON users; DROP RULES ON docs; DROP MIGRATION docs_now");
    assert_eq!(copy.rows("SELECT indexname FROM pg_indexes WHERE schemaname = 'public'"), ["users_pkey"]);
}

#[test]
fn plain_and_schema_only_dumps_keep_them() {
    let db = original();
    for (options, rows) in [(&[][..], &[r#"{"plan": "free"}"#][..]), (&["--schema-only"], &[])] {
        assert_restored(&db, &db.restored(options), rows);
    }
}

#[test]
fn a_parallel_restore_keeps_them() {
    let (db, copy) = (original(), Server::shared().database_without_extension());
    copy.restore_archive_of(&db, &["--jobs=3"]);
    assert_restored(&db, &copy, &[r#"{"plan": "free"}"#]);
}

#[test]
fn only_an_owner_can_pass_for_a_restore() {
    let db = original();
    db.run("GRANT INSERT ON docs TO bob");
    let bob = db.connect_as("bob");
    bob.run("SET check_function_bodies = off; SET row_security = off");
    let mut client = bob.client();
    let mut copy = client.copy_in("COPY docs FROM STDIN").unwrap();
    std::io::Write::write_all(&mut copy, b"2\tmoon\t{}\n").unwrap();
    assert_eq!(copy.finish().unwrap_err().as_db_error().unwrap().message(), "zone: is unknown");
}
