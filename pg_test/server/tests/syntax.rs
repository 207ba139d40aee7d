//! PostgreSQL's lexical rules hold in ASQL's statements, and mistakes are pointed at.

use crate::harness::shop::TOTALS;
use crate::harness::{Db, NO_ROWS, Thing, sqlstate};

#[test]
fn spelling_does_not_matter() {
    let db = Db::shop();
    for create in [
        format!("create thing TOTALS key OrderNo reads LINES as {TOTALS}"),
        format!("CrEaTe\tThInG\ntotals\x0cKeY \"orderno\" As {TOTALS};;"),
        format!("CREATE THING totals\r\n  KEY orderno -- why\r\n  AS {TOTALS};\r\n"),
        format!("/* a /* nested; */ b */ CREATE/**/THING--x\ntotals KEY/* AS */orderno AS {TOTALS}"),
        format!("; CREATE THING public . totals KEY orderno READS public.lines,orders AS {TOTALS}"),
        format!("CREATE THING\"totals\"KEY\"orderno\"AS {TOTALS} -- no newline follows"),
        format!(r#"CREATE THING U&"tot\0061ls" KEY orderno AS {TOTALS}"#),
        format!("CREATE THING totals KEY orderno AS ({TOTALS})"),
        format!("CREATE THING totals READS lines TIME ZONE E'U\\x54C' KEY orderno AS {TOTALS}"),
        format!("CREATE THING totals EVERY $t$5 min$t$ TIME ZONE $$UTC$$ KEY orderno AS {TOTALS}"),
    ] {
        db.run(&create);
        db.assert_current(&Thing::new("totals", TOTALS));
        db.run("drop /* it */ Thing Totals");
    }
}

#[test]
fn names_may_need_quotes() {
    let db = Db::with(
        r#"CREATE SCHEMA "My; Schema";
           CREATE TABLE "My; Schema"."Li""nes" ("Order No" int, "größe" int, "select" text)"#,
    );
    let thing = db.thing(
        r#""My; Schema"."It's a ""Thing""""#,
        r#"KEY "Order No" READS "My; Schema"."Li""nes" INTO "My; Schema"."AS""#,
        r#"SELECT "Order No", sum("größe") AS "Σ %s", max("select") AS "from"
           FROM "My; Schema"."Li""nes" GROUP BY 1"#,
    );
    db.assert_incremental(&thing, || {
        db.run(r#"INSERT INTO "My; Schema"."Li""nes" VALUES (1, 2, 'x'), (1, 3, 'y')"#);
    });
    db.assert_exact(&thing.read_from(r#""My; Schema"."AS""#));
}

#[test]
fn the_languages_own_words_may_be_names() {
    let db = Db::with("CREATE TABLE things (key int, reads int, thing int, every int)");
    let query = "SELECT key, sum(reads) AS reads, max(thing) AS keys FROM things GROUP BY key";
    let thing = db.thing("thing", "KEY key READS things", query);
    db.assert_follows(&thing, &["INSERT INTO things VALUES (1, 2, 3, 4)"]);
    assert_eq!(db.rows("SHOW THING thing KEYS ('1')").len(), 1);
}

#[test]
fn long_names_that_start_alike_stay_apart() {
    let db = Db::shop();
    let stem = "a".repeat(62);
    let things = ["1", "2"].map(|end| db.thing(&format!("{stem}{end}"), "KEY orderno", TOTALS));
    db.assert_alive(&things);
}

#[test]
fn strings_and_case_expressions_do_not_end_the_query() {
    let db = Db::shop();
    let query = r"SELECT orderno,
            max(item || '; DROP THING t; --') AS a,
            max(item || E'\'; WHEN ') AS b,
            max(item || $x$ $$ ; WITH NO DATA $x$) AS c,
            sum(CASE WHEN qty > 2 THEN 1 ELSE 0 END) AS d,
            CASE WHEN count(*) > 1 THEN 'many' END AS e
        FROM lines GROUP BY orderno";
    db.assert_alive(&db.thing("t", "KEY orderno", query));
}

#[test]
fn one_message_may_create_a_table_and_its_thing_and_use_both() {
    let db = Db::empty();
    let rows = db.rows(
        "CREATE TABLE t (k int); INSERT INTO t VALUES (1);
         CREATE THING counts KEY k AS SELECT k, count(*) FROM t GROUP BY k;
         INSERT INTO t VALUES (1); SELECT * FROM counts; VERIFY THING counts",
    );
    assert_eq!(rows, ["1|2"]);
    db.assert_current(&Thing::new("counts", "SELECT k, count(*) FROM t GROUP BY k"));
}

#[test]
fn malformed_statements_are_syntax_errors_at_the_mistake() {
    let db = Db::shop();
    for (sql, mistake) in [
        (format!("CREATE THING t KEY 42 AS {TOTALS}"), "42"),
        (format!("CREATE THING t KEY orderno WIBBLE AS {TOTALS}"), "WIBBLE"),
        (format!("CREATE THING t KEY orderno KEY item AS {TOTALS}"), "KEY item"),
        (format!("CREATE THING t KEY orderno TIME ZONE 7 AS {TOTALS}"), "7"),
        (format!("CREATE THING t KEY orderno AS {TOTALS} wibble"), "wibble"),
        ("CREATE THING t KEY k AS SELECT k,, 1".to_owned(), ", 1"),
        ("SELECT 'größe'; DROP THING t wibble".to_owned(), "wibble"),
        ("CREATE THING \"größe\" KEY k AS SELECT 'é' + )".to_owned(), ")"),
        ("SHOW THING t KEYS '1'".to_owned(), "'1'"),
        ("REFRESH THING t wibble".to_owned(), "wibble"),
        ("SHOW THINGS; SELEKT 1".to_owned(), "SELEKT"),
    ] {
        db.fails(&sql).with_code(sqlstate::SYNTAX_ERROR).at(mistake);
    }
}

#[test]
fn a_statement_cut_short_anywhere_is_an_ordinary_error() {
    let db = Db::shop();
    let create = "CREATE THING IF NOT EXISTS \"é\" KEY orderno /* c */ READS lines, orders \
                  TIME ZONE 'UTC' AS SELECT orderno, count(*) FROM lines GROUP BY orderno";
    for (end, _) in create.char_indices().skip(1) {
        db.fails(&create[..end]).as_refusal();
    }
    assert_eq!(db.things(), NO_ROWS);
}

#[test]
fn a_syntax_error_stops_the_whole_message() {
    let db = Db::shop();
    db.fails("DELETE FROM lines; COMMIT; CREATE THING t KEY").with_code(sqlstate::SYNTAX_ERROR);
    assert_eq!(db.number("SELECT count(*) FROM lines"), 6);
}

#[test]
fn an_aborted_transaction_ignores_asql_statements_like_any_other() {
    let db = Db::shop();
    db.totals();
    db.fails("BEGIN; SELECT 1 / 0");
    for sql in ["SHOW THINGS", "SHOW THING totals", "DROP THING totals"] {
        db.fails(sql).with_code(sqlstate::IN_FAILED_TRANSACTION);
    }
    assert_eq!(db.rows("ROLLBACK; SHOW THING totals").len(), 3);
}

#[test]
fn with_the_syntax_off_things_are_still_kept_and_read() {
    let db = Db::shop();
    let things = db.one_of_each();
    let plain = db.connect();
    plain.run("SET asql.syntax = off");
    plain.fails("SHOW THING totals").with_code(sqlstate::SYNTAX_ERROR);
    plain.run("UPDATE lines SET qty = qty + 1");
    plain.assert_exact(&things);
    db.assert_current(&things);
}
