//! Rules, `try_*` and migrations.

mod attempts;
mod following;
mod migrations;
mod restore;
mod rights;
mod rules;

use crate::harness::{Conn, Db};

const CHECK_VIOLATION: &str = "23514";
const DATATYPE_MISMATCH: &str = "42804";
const INVALID_PARAMETER: &str = "22023";

const USERS: &str = "
    CREATE TABLE users (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email text, site text, role text DEFAULT 'editor',
                        code varchar(20), name text, pin text, age int, nick text);
    CREATE FUNCTION check_nick(nick text) RETURNS text LANGUAGE plpgsql
        AS $$ BEGIN RETURN CASE WHEN nick = 'root' THEN 'is reserved' END; END $$";

/// As `asql.rules` prints it.
const RULES: &str = "CREATE RULES ON users (email EMAIL UNIQUE, site URL, role ONE_OF 'admin editor', \
    code PATTERN E'[a-z]{3}-\\\\d+', name REQUIRED MIN_LEN 1 MAX_LEN 5, pin LEN 4, age MIN 0 MAX 150, nick WITH check_nick)";

fn users() -> Db {
    Db::with(&format!("{USERS}; {RULES}"))
}

/// The message of a write that breaks a rule.
#[track_caller]
fn refusal(conn: &Conn, sql: &str) -> String {
    conn.fails(sql).with_code(CHECK_VIOLATION).fields().message().to_owned()
}

/// Compares what `asql.try_<call>` answers, as JSON.
#[track_caller]
fn assert_answers(conn: &Conn, call: &str, expected: &str) {
    assert_eq!(
        conn.row(&format!("SELECT asql.try_{call}")),
        conn.row(&format!("SELECT $${expected}$$::jsonb")),
        "{call}"
    );
}

#[track_caller]
fn assert_errors(conn: &Conn, call: &str, errors: &str) {
    assert_answers(conn, call, &format!(r#"{{"status": 422, "errors": {errors}}}"#));
}

#[track_caller]
fn assert_row(conn: &Conn, call: &str, row: &str) {
    assert_answers(conn, call, &format!(r#"{{"status": 200, "row": {row}}}"#));
}

#[track_caller]
fn assert_not_found(conn: &Conn, call: &str) {
    assert_answers(conn, call, r#"{"status": 404}"#);
}
