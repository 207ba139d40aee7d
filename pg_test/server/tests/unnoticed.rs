//! Unused means unnoticed: ordinary SQL behaves as it does on a server without the library.

use std::sync::LazyLock;

use crate::harness::{Conn, Db, NO_ROWS, Server, shop};

pub static STOCK: LazyLock<Server> = LazyLock::new(|| Server::private(&[("shared_preload_libraries", "")]));

const SETUP: &str = "
    ALTER TABLE lines ADD CONSTRAINT known_order FOREIGN KEY (orderno) REFERENCES orders;
    ALTER TABLE lines ADD CONSTRAINT sane CHECK (qty >= 0), ALTER item SET NOT NULL;
    CREATE TABLE late (orderno int REFERENCES orders INITIALLY DEFERRED);
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TABLE thing (things int, key int);
    CREATE FUNCTION complain() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
      RAISE 'no' USING ERRCODE = 'XY123', DETAIL = 'd', HINT = 'h', COLUMN = 'c', CONSTRAINT = 'k',
        DATATYPE = 'y', TABLE = 't', SCHEMA = 's';
    END $$";

const STATEMENTS: &[&str] = &[
    // Errors from the parser, the analyzer, the planner, the executor, utilities and commit.
    "SELEC 1",
    "SELECT 'é', 'unterminated",
    "SELECT 1; /* CREATE THING",
    "CREATE THINGY x",
    "CREATE OR REPLACE",
    "SELECT wibble FROM lines",
    "SELECT 1 / 0",
    "SELECT (-1)::positive",
    "SELECT complain()",
    "INSERT INTO lines (id, orderno) VALUES (50, 99)",
    "INSERT INTO lines (id, orderno) VALUES (1, 1)",
    "INSERT INTO lines (id, item) VALUES (50, NULL)",
    "UPDATE lines SET qty = -1 WHERE id = 1",
    "DELETE FROM orders WHERE orderno = 1",
    "INSERT INTO late VALUES (99)",
    "ALTER TABLE lines ADD CONSTRAINT small CHECK (qty < 2)",
    "ALTER TABLE lines ALTER picked SET NOT NULL",
    "CREATE UNIQUE INDEX one_each ON lines (orderno)",
    "CREATE TABLE broken (a wibble)",
    "CREATE VIEW broken AS SELECT wibble",
    "DROP TABLE wibble",
    "TRUNCATE orders",
    "EXPLAIN ANALYZE SELECT complain()",
    "DO $$ BEGIN EXECUTE 'SELECT wibble'; END $$",
    "DO $$ BEGIN PERFORM 1 +; END $$",
    // ASQL's words in their ordinary places.
    "SELECT 'CREATE THING x KEY y', $$; SHOW THINGS$$ -- ; DROP THING x",
    "SELECT 1 /* ; SHOW THINGS */ AS \"; SHOW THINGS\"",
    r"SELECT E'\'; SHOW THINGS; --'",
    "SET thing.x = 1; SHOW thing.x",
    "SET things.x TO 'y'; SHOW things.x; RESET things.x",
    "SHOW thing",
    "SHOW \"things\"",
    "SET thing = 1",
    "INSERT INTO thing VALUES (1, 2); SELECT things, key FROM thing thing",
    "EXPLAIN (COSTS OFF) TABLE thing",
    "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1 thing; SELECT 2; END; SELECT f()",
    "DO $$ DECLARE thing int; verify int; BEGIN thing := 1; verify := thing; END $$",
    "DROP TABLE thing",
    "",
    ";",
];

/// The rows of a statement, or every field of its error.
fn outcome(conn: &Conn, sql: &str) -> String {
    match conn.try_rows(sql) {
        Ok(rows) => format!("{rows:?} {}", conn.take_notices()),
        Err(failure) => format!("{:#?}", failure.fields()),
    }
}

fn behaves_like_stock(db: &Db) {
    let stock = STOCK.database_without_extension();
    stock.run(shop::TABLES);
    behaves_like(&stock, db);
}

/// Both have the shop's tables.
pub fn behaves_like(stock: &Conn, db: &Conn) {
    for db in [stock, db] {
        db.run(SETUP);
        db.take_notices();
    }
    for sql in STATEMENTS {
        assert_eq!(outcome(db, sql), outcome(stock, sql), "{sql}");
    }
}

#[test]
fn in_a_database_with_things() {
    let db = Db::shop();
    let things = db.one_of_each();
    behaves_like_stock(&db);
    db.assert_current(&things);
}

#[test]
fn in_a_database_without_the_extension() {
    let db = Server::shared().database_without_extension();
    db.run(shop::TABLES);
    behaves_like_stock(&db);
    assert_eq!(db.rows("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'asql%'"), NO_ROWS);
}

#[test]
fn without_the_extension_asql_statements_say_how_to_get_it() {
    let db = Server::shared().database_without_extension();
    db.run(shop::TABLES);
    let create = format!("CREATE THING t KEY orderno AS {}", shop::TOTALS);
    for sql in [&create, "SHOW THING t", "DROP THING t"] {
        db.fails(sql).naming("CREATE EXTENSION asql");
    }
}

#[test]
fn without_the_preloaded_library_the_error_names_the_setting() {
    let db = STOCK.database_without_extension();
    db.fails("CREATE EXTENSION asql; SELECT asql.run('SHOW THINGS')").naming("shared_preload_libraries");
}
