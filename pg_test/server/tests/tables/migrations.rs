//! Documents that are upgraded as they are read.

use super::*;
use crate::harness::{NO_ROWS, sqlstate};

fn documents() -> Db {
    Db::with(
        r#"CREATE TABLE t (id serial, doc jsonb);
           CREATE FUNCTION up(doc jsonb) RETURNS jsonb
             RETURN CASE WHEN doc IS NULL THEN '{}' WHEN doc ? 'v0' THEN jsonb_build_object('mail', doc -> 'v0') ELSE doc END"#,
    )
}

#[test]
fn the_function_comes_first_then_was_then_default() {
    let db = documents();
    db.run(r#"CREATE MIGRATION m ON t (doc) (email DEFAULT '"none"' WAS mail, plan DEFAULT '{"a": [1]}') WITH up"#);
    let plan = r#""plan": {"a": [1]}"#;
    for (stored, read) in [
        (r#"'{"v0": "a"}'"#, format!(r#"{{{plan}, "email": "a"}}"#)),
        (
            r#"'{"mail": [1.50, {"b": 2}], "z": true}'"#,
            format!(r#"{{"z": true, {plan}, "email": [1.50, {{"b": 2}}]}}"#),
        ),
        (r#"'{"mail": "old", "email": "new"}'"#, format!(r#"{{{plan}, "email": "new"}}"#)),
        (r#"'{"email": null, "plan": null}'"#, r#"{"plan": null, "email": null}"#.into()),
        ("'{}'", format!(r#"{{{plan}, "email": "none"}}"#)),
        (r#"'["mail"]'"#, r#"["mail"]"#.into()),
        ("'1'", "1".into()),
        ("NULL", "NULL".into()),
    ] {
        db.run(&format!("TRUNCATE t; INSERT INTO t (doc) VALUES ({stored})"));
        assert_eq!(db.row("SELECT doc FROM m"), read);
        assert!(db.holds(&format!("doc IS NOT DISTINCT FROM {stored} FROM t")));
    }
}

#[test]
fn keys_stay_text_and_the_definition_makes_the_same_view_after_renames() {
    let db = documents();
    db.run(
        r#"INSERT INTO t (doc) VALUES ('{"a\"b\\,{": 1, "NULL": 2}');
           SELECT asql.run($$CREATE MIGRATION m ON t (doc)
             (user WAS 'a"b\,{', "it's" WAS user, '' WAS "NULL", "é" DEFAULT '"it''s \\"') WITH up$$);
           ALTER TABLE t RENAME doc TO body; ALTER TABLE t RENAME TO u; ALTER FUNCTION up RENAME TO lift;
           ALTER VIEW m RENAME TO n; ALTER TABLE u ADD COLUMN more int"#,
    );
    let upgraded = r#"{"": 2, "é": "it's \\", "it's": 1}"#;
    assert_eq!(db.row("SELECT doc FROM n"), upgraded);
    assert_eq!(db.rows("SHOW MIGRATIONS"), ["n|u|body"]);
    let definition = db.row("SELECT definition FROM asql.migrations");
    assert!(definition.starts_with("CREATE MIGRATION n ON u (body) (") && definition.ends_with(") WITH lift"));
    db.run(&definition.replace("CREATE", "CREATE OR REPLACE"));
    assert_eq!(db.row("SELECT body, more FROM n"), format!("{upgraded}|NULL"));
    assert_eq!(db.row("SELECT definition FROM asql.migrations"), definition);
}

#[test]
fn mistakes_are_refused_where_they_stand() {
    let db = documents();
    db.run("CREATE VIEW v AS TABLE t");
    for (statement, code, place) in [
        ("CREATE MIGRATION m ON nope (doc) WITH up", sqlstate::UNDEFINED_TABLE, "nope"),
        ("CREATE MIGRATION m ON t (nope) WITH up", sqlstate::UNDEFINED_COLUMN, "nope"),
        ("CREATE MIGRATION m ON t (id) WITH up", DATATYPE_MISMATCH, "id"),
        ("CREATE MIGRATION m ON t (doc) WITH nope", sqlstate::UNDEFINED_FUNCTION, "nope"),
        ("CREATE MIGRATION m ON t (doc) WITH jsonb_typeof", DATATYPE_MISMATCH, "jsonb_typeof"),
        ("CREATE MIGRATION m ON t (doc) (a DEFAULT 'free')", "22P02", "'free'"),
        (r#"CREATE MIGRATION m ON t (doc) (a DEFAULT '1, "b": 2')"#, "22P02", "'1"),
        ("CREATE MIGRATION m ON t (doc) (key DEFAULT '1', key DEFAULT '2')", INVALID_PARAMETER, "key"),
        ("CREATE MIGRATION m ON t (doc) (userid WAS userId)", INVALID_PARAMETER, "userId"),
        ("CREATE MIGRATION v ON t (doc) WITH up", sqlstate::DUPLICATE_TABLE, "v"),
        ("CREATE OR REPLACE MIGRATION v ON t (doc) WITH up", sqlstate::WRONG_OBJECT_TYPE, "v"),
        ("DROP MIGRATION IF EXISTS v", sqlstate::WRONG_OBJECT_TYPE, "v"),
        ("DROP MIGRATION nope", sqlstate::UNDEFINED_TABLE, "nope"),
    ] {
        db.fails(statement).with_code(code).at(place).with_hint();
    }
}

#[test]
fn it_holds_on_to_what_it_uses_and_leaves_nothing_behind() {
    let db = documents();
    let before = db.footprint();
    db.run("CREATE MIGRATION m ON t (doc) WITH up; CREATE MIGRATION IF NOT EXISTS m ON t (doc) (a WAS b)");
    assert_eq!(db.row("SELECT definition FROM asql.migrations"), "CREATE MIGRATION m ON t (doc) WITH up");
    db.run("CREATE VIEW above AS TABLE m");
    for statement in ["DROP FUNCTION up", "ALTER TABLE t DROP COLUMN doc", "DROP MIGRATION m"] {
        db.fails(statement).with_code(sqlstate::DEPENDENT_OBJECTS);
    }
    db.run("DROP MIGRATION IF EXISTS nope, m CASCADE");
    assert_eq!(db.rows("SHOW MIGRATIONS"), NO_ROWS);
    assert_eq!(db.footprint(), before);
}
