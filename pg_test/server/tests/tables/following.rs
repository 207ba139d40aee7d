//! Rules under other people's DDL.

use super::*;
use crate::harness::{NO_ROWS, sqlstate};

fn small() -> Db {
    Db::with(&format!("{USERS}; CREATE RULES ON users (email EMAIL UNIQUE, age MIN 0, nick MAX_LEN 5 WITH check_nick)"))
}

#[test]
fn renames_are_followed_by_open_connections() {
    let db = small();
    let other = db.connect();
    other.run("INSERT INTO users (email, nick) VALUES ('a@b.co', 'ann')");
    db.run(
        r#"ALTER TABLE users RENAME email TO "E-mail"; ALTER TABLE users RENAME TO people; CREATE SCHEMA s;
           ALTER FUNCTION check_nick RENAME TO judge; ALTER FUNCTION judge SET SCHEMA s;
           ALTER TABLE people RENAME CONSTRAINT asql_rules TO mine"#,
    );
    assert_eq!(
        refusal(&other, r#"INSERT INTO people ("E-mail", nick) VALUES ('x', 'root')"#),
        "E-mail: must be an email address; nick: is reserved"
    );
    assert_eq!(db.rows("SHOW RULES"), [r#"people|"E-mail" EMAIL UNIQUE, age MIN 0, nick MAX_LEN 5 WITH s.judge"#]);
    db.run("DROP RULES ON people");
    // Since PostgreSQL 18 a NOT NULL has a row there too.
    let constraints = "SELECT conname FROM pg_constraint WHERE conrelid = 'people'::regclass AND contype <> 'n'";
    assert_eq!(db.rows(constraints), ["users_pkey"]);
}

#[test]
fn a_dropped_column_takes_only_its_own_rules_and_no_row_is_read() {
    let db = small();
    db.run(
        "INSERT INTO users (nick) VALUES ('ann');
         CREATE OR REPLACE FUNCTION check_nick(nick text) RETURNS text RETURN 'is never right';
         ALTER TABLE users DROP COLUMN email",
    );
    assert_eq!(db.rows("SHOW RULES"), ["users|age MIN 0, nick MAX_LEN 5 WITH check_nick"]);
    assert!(db.holds("convalidated FROM pg_constraint WHERE conname = 'asql_rules'"));
    assert_eq!(refusal(&db, "INSERT INTO users (age) VALUES (-1)"), "age: must be at least 0");
    db.run("ALTER TABLE users DROP COLUMN age, DROP COLUMN nick");
    assert_eq!(db.rows("SHOW RULES"), NO_ROWS);
}

#[test]
fn a_function_in_use_goes_only_with_cascade_and_takes_only_its_rule() {
    let db = small();
    db.run("ALTER FUNCTION check_nick OWNER TO bob");
    let bob = db.connect_as("bob");
    bob.fails("DROP FUNCTION check_nick").with_code(sqlstate::DEPENDENT_OBJECTS);
    bob.run("DROP FUNCTION check_nick CASCADE");
    assert!(bob.take_notices().contains("keeps its other rules"));
    assert_eq!(db.rows("SHOW RULES"), ["users|email EMAIL UNIQUE, age MIN 0, nick MAX_LEN 5"]);
}

#[test]
fn partitions_keep_the_other_rules_when_a_type_takes_a_column() {
    let db = Db::with(
        "CREATE DOMAIN word AS text; CREATE TABLE t (w word, n int) PARTITION BY LIST (n);
         CREATE TABLE rest PARTITION OF t DEFAULT; CREATE RULES ON t (w URL, n MIN 0); DROP DOMAIN word CASCADE",
    );
    assert_eq!(refusal(&db, "INSERT INTO rest VALUES (-1)"), "n: must be at least 0");
    db.run("CREATE TABLE one (LIKE t INCLUDING CONSTRAINTS); ALTER TABLE t ATTACH PARTITION one FOR VALUES IN (1)");
    db.run("ALTER TABLE t DETACH PARTITION rest");
    assert_eq!(db.rows("SHOW RULES"), ["rest|n MIN 0", "t|n MIN 0"]);
}

#[test]
fn retyping_checks_the_rules_and_the_rows() {
    let db = small();
    db.fails("ALTER TABLE users ALTER age TYPE text").with_code(DATATYPE_MISMATCH).naming("MIN").with_hint();
    db.fails("ALTER TABLE users ALTER nick TYPE text[] USING NULL").with_code(DATATYPE_MISMATCH).naming("check_nick");
    db.run("INSERT INTO users (age) VALUES (1); ALTER TABLE users ALTER age TYPE numeric, ALTER nick TYPE varchar(9)");
    assert_eq!(
        refusal(&db, "UPDATE users SET age = -0.5, nick = 'root'"),
        "age: must be at least 0; nick: is reserved"
    );
    refusal(&db, "ALTER TABLE users ALTER age TYPE int USING -1");
    refusal(&db, "ALTER TABLE users DROP COLUMN email, ALTER age TYPE int USING -1");
}

#[test]
fn the_constraint_the_table_and_the_extension_can_be_dropped() {
    for statement in ["ALTER TABLE users DROP CONSTRAINT asql_rules", "DROP TABLE users", "DROP EXTENSION asql CASCADE"]
    {
        let db = small();
        db.run(statement);
        assert_eq!(db.rows("SELECT oid FROM pg_constraint WHERE conname = 'asql_rules'"), NO_ROWS);
    }
}
