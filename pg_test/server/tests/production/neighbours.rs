//! Beside other libraries, with parallel query, and in other encodings.

use super::every_kind::{EveryKind, drain};
use super::servers;
use super::statements::{Way, take_tour};
use crate::harness::{Db, NO_ROWS, Server, Thing, shop, sqlstate};
use crate::unnoticed::{STOCK, behaves_like};

/// Makes every query that can be parallel so. The first setting was renamed in PostgreSQL 16. Indexes are built by
/// one process, since chance picks the one that meets a duplicate, and the error's context names it.
const PARALLEL: &str = "
    SELECT set_config(name, 'on', false) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
    SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
    SET max_parallel_maintenance_workers = 0";

/// Compares a shop that has Things and a set with one on a server without the library.
fn assert_unnoticed(stock: &Db, db: &Db, settings: &str) {
    [stock, db].iter().for_each(|db| db.run(shop::TABLES));
    let things = [db.one_of_each().as_slice(), &[db.picking()]].concat();
    [stock, db].iter().for_each(|db| db.run(settings));
    behaves_like(stock, db);
    db.assert_alive(&things);
}

fn beside_other_libraries(libraries: &str) {
    let server = servers::private(&[
        ("shared_preload_libraries", libraries),
        ("pg_stat_statements.track", "all"),
        ("pg_stat_statements.track_planning", "on"),
        ("auto_explain.log_min_duration", "0"),
        ("auto_explain.log_analyze", "on"),
        ("auto_explain.log_timing", "off"),
        ("auto_explain.log_triggers", "on"),
        ("auto_explain.log_verbose", "on"),
        ("auto_explain.log_nested_statements", "on"),
    ]);
    let db = server.database();
    assert_unnoticed(&STOCK.database_without_extension(), &db, "");
    [Way::SimpleProtocol, Way::ExtendedProtocol, Way::AsqlRun].into_iter().for_each(|way| take_tour(&db, way, "x"));
    let all = EveryKind::on(&server);
    all.assert_works();

    db.run("CREATE EXTENSION pg_stat_statements");
    db.run("SELECT qty FROM totals WHERE orderno = 1; SELECT qty FROM totals WHERE orderno = 2");
    assert_eq!(
        db.row("SELECT calls FROM pg_stat_statements WHERE query = 'SELECT qty FROM totals WHERE orderno = $1'"),
        "2"
    );
    assert!(server.log().contains("Foreign Scan on public.totals"), "auto_explain saw nothing");
}

#[test]
fn loaded_before_pg_stat_statements_and_auto_explain() {
    beside_other_libraries("asql, pg_stat_statements, auto_explain");
}

#[test]
fn loaded_after_pg_stat_statements_and_auto_explain() {
    beside_other_libraries("auto_explain, pg_stat_statements, asql");
}

#[test]
fn with_parallel_query() {
    // Other tests would leave no slot for a parallel worker.
    let db = servers::private(&[]).database();
    assert_unnoticed(&STOCK.database_without_extension(), &db, PARALLEL);
    assert!(db.rows("EXPLAIN SELECT count(*) FROM lines").concat().contains("Gather"));
    take_tour(&db, Way::SimpleProtocol, "x");
    let all = EveryKind::new();
    all.db.run(PARALLEL);
    all.assert_works();
}

#[test]
fn with_the_syntax_off_every_statement_works_through_asql_run() {
    let db = servers::private(&[("asql.syntax", "off")]).database();
    db.fails("SHOW THING t").with_code(sqlstate::SYNTAX_ERROR);
    take_tour(&db, Way::AsqlRun, "x");
}

fn database_in(server: &Server, encoding: &str) -> Db {
    let (mut db, admin) = (server.database_without_extension(), server.database_without_extension());
    admin.run(&format!("DROP DATABASE {} WITH (FORCE)", db.name));
    admin.run(&format!("CREATE DATABASE {} TEMPLATE template0 ENCODING '{encoding}'", db.name));
    db.reconnect();
    db
}

fn with_extension_in(encoding: &str) -> Db {
    let db = database_in(servers::shared(), encoding);
    db.run("CREATE EXTENSION asql");
    db
}

fn in_another_encoding(encoding: &str, word: &str) {
    let db = with_extension_in(encoding);
    assert_unnoticed(&database_in(&STOCK, encoding), &db, "");
    [Way::SimpleProtocol, Way::AsqlRun].into_iter().for_each(|way| take_tour(&db, way, word));

    let all = EveryKind::within(with_extension_in(encoding));
    all.db.run(&format!("SELECT asql.push('hooks', '\"{word}\"')"));
    assert_eq!(all.receiver.wait_for(1)[0].body, format!("\"{word}\""));
    all.assert_works();
}

#[test]
fn in_latin1() {
    in_another_encoding("LATIN1", "café");
}

#[test]
fn in_euc_jp() {
    in_another_encoding("EUC_JP", "日本語");
}

#[test]
fn in_sql_ascii() {
    in_another_encoding("SQL_ASCII", "café");
}

#[test]
fn an_error_counts_characters_in_the_databases_encoding() {
    for (encoding, word) in [("LATIN1", "éééééééé"), ("EUC_JP", "日本語日本語")] {
        let db = with_extension_in(encoding);
        db.run("CREATE TABLE t (k text)");
        let sql =
            format!("SELECT '{word}'; CREATE THING {word} KEY k AS SELECT k, max('{word}' || no) FROM t GROUP BY k");
        db.fails(&sql).with_code(sqlstate::UNDEFINED_COLUMN).at("no");
        db.fails(&format!("SELECT '{word}'; SHOW THING {word} no")).with_code(sqlstate::SYNTAX_ERROR).at("no");
    }
}

#[test]
fn a_workers_statements_and_errors_may_be_in_any_script() {
    for (encoding, word) in [("LATIN1", "café"), ("EUC_JP", "日本語")] {
        let db = with_extension_in(encoding);
        db.run(&format!(
            "CREATE PROCEDURE {word}() LANGUAGE plpgsql AS $$ BEGIN COMMIT; RAISE 'no {word}'; END $$;
             CREATE CRON {word} '0 0 29 2 *' DO CALL {word}() TO CURRENT_USER; RUN CRON {word};
             CREATE QUEUE q DO SELECT (JOB.payload #>> '{{}}')::int AS {word} TO CURRENT_USER; SELECT asql.push('q', '\"{word}\"')"
        ));
        db.until("(SELECT last_result FROM asql.crons) || (SELECT last_error FROM q) IS NOT NULL");
        assert_eq!(db.row("SELECT last_result FROM asql.crons"), format!("failed: no {word}"));
        assert!(db.row("SELECT last_error FROM q").contains(word));
    }
}

#[test]
fn a_key_that_has_no_spelling_in_unicode_fails_no_write() {
    for (encoding, bytes) in [("SQL_ASCII", "61e9c3a9f48fbfa9"), ("WIN1252", "e981e9"), ("EUC_JP", "c6fcf5a1c6fc")] {
        println!("{encoding}");
        let all = EveryKind::within(with_extension_in(encoding));
        let key = format!("repeat(convert_from('\\x{bytes}', '{encoding}'), 45)");
        let note = format!("DO INSERT INTO ran (what) VALUES ((KEY = {key})::text) TO CURRENT_USER");
        let query = "SELECT item, count(*) AS n FROM lines GROUP BY item";
        all.db.run(&format!(
            "CREATE THING items KEY item KEEP 1 DAYS AS {query} WHEN n > 0 {note};
             CREATE CELLS stock ON lines KEY item (any_left BIT ANY qty > 0) ON RISE any_left {note};
             CREATE LIVE ON items"
        ));
        all.db.run(&format!("INSERT INTO lines (orderno, item) VALUES (1, {key})"));
        assert_eq!(drain(&all.db), ["true", "true"]);
        all.db.assert_current(&[
            Thing::new("items", query),
            Thing::set("stock", "lines", "item", &["any_left BIT ANY qty > 0"]),
        ]);
        all.db.run(&format!("SELECT asql.push('chores', to_jsonb({key}), key => {key}, lane => {key})"));
        all.db.until(&format!("EXISTS (SELECT FROM ran WHERE what = 'chore \"' || {key} || '\"')"));
        assert_eq!(all.db.rows("SELECT id FROM asql.jobs"), NO_ROWS);
    }
}
