//! A bad definition says where it is wrong and what to write, and leaves nothing behind.

use crate::harness::{Db, Failure, sqlstate};

/// `rest` follows `CREATE CELLS s ON`.
#[track_caller]
fn refused(db: &Db, rest: &str) -> Failure {
    let before = db.footprint();
    let failure = db.fails(&format!("CREATE CELLS s ON {rest}"));
    assert_eq!(db.footprint(), before);
    failure
}

#[test]
fn bad_grammar() {
    let db = Db::shop();
    for (rest, place) in [
        ("lines (n COUNT)", "(n"),
        ("lines KEY orderno, item (n COUNT)", "orderno, item"),
        ("lines KEY (orderno, item) (n COUNT)", "(orderno, item)"),
        ("lines KEY orderno + 1 (n COUNT)", "orderno + 1"),
        ("lines KEY orderno ()", ")"),
        ("lines KEY orderno (n COUNT,)", ")"),
        ("lines KEY orderno (n AVG(qty))", "AVG"),
        ("lines KEY orderno (n SUM)", "SUM)"),
        ("lines KEY orderno (n SUM(qty, picked))", "picked"),
        ("lines KEY orderno (n COUNT WHEN)", "WHEN)"),
        ("lines KEY orderno (n COUNT WHERE qty > 0)", "WHERE"),
        ("lines KEY orderno (b BIT qty > 0)", "qty"),
        ("lines KEY orderno (b BIT ALL)", "ALL)"),
        ("lines KEY orderno (n COUNT) wibble", "wibble"),
    ] {
        refused(&db, rest).as_refusal().at(place).with_hint();
    }
    for sql in ["CREATE CELLS", "CREATE CELLS s ON lines KEY orderno", "DROP CELLS", "VERIFY CELLS", "SHOW CELLS s KEY"]
    {
        db.fails(sql).with_code(sqlstate::SYNTAX_ERROR).with_position().with_hint();
    }
}

#[test]
fn a_repeated_name() {
    let db = Db::shop();
    refused(&db, "lines KEY orderno (twice COUNT, TWICE SUM(qty))").as_refusal().at("TWICE").with_hint();
    refused(&db, "lines KEY orderno (orderno COUNT)").as_refusal().at("orderno").with_hint();
}

#[test]
fn a_65th_bit() {
    let bits: Vec<String> = (1..=65).map(|n| format!("b{n} BIT ANY qty = {n}")).collect();
    refused(&Db::shop(), &format!("lines KEY orderno ({})", bits.join(", "))).at("b65 BIT").naming("64").with_hint();
}

#[test]
fn unknown_names() {
    let db = Db::shop();
    refused(&db, "wibble KEY orderno (n COUNT)").with_code(sqlstate::UNDEFINED_TABLE).at("wibble");
    for rest in ["KEY wibble (n COUNT)", "KEY orderno (n SUM(1 + wibble))", "KEY orderno (é COUNT, b BIT ANY wibble)"]
    {
        refused(&db, &format!("lines {rest}")).with_code(sqlstate::UNDEFINED_COLUMN).at("wibble");
    }
}

#[test]
fn mistyped_expressions() {
    let db = Db::shop();
    for cell in ["SUM(item)", "MIN(qty > 0)", "COUNT WHEN qty", "BIT ALL item", "BIT ANY item > 1"] {
        refused(&db, &format!("lines KEY orderno (c {cell})")).as_refusal().at(cell).with_hint();
    }
}

#[test]
fn a_key_that_cannot_be_grouped() {
    let db = Db::with("CREATE TABLE docs (body json)");
    refused(&db, "docs KEY body (n COUNT)").as_refusal().at("body").with_hint();
}

#[test]
fn expressions_that_depend_on_more_than_the_row() {
    let db = Db::shop();
    for (cell, place) in [
        ("SUM(customer * random())", "random()"),
        ("BIT ANY placed < current_date", "current_date"),
        ("COUNT WHEN placed < now()", "now()"),
        ("COUNT WHEN salesman = current_user", "current_user"),
        ("COUNT WHEN customer IN (SELECT id FROM customers)", "customer IN (SELECT id FROM customers)"),
        ("MAX((SELECT 1))", "MAX((SELECT 1))"),
    ] {
        refused(&db, &format!("orders KEY orderno (c {cell})")).as_refusal().at(place).with_hint();
    }
    for cell in ["SUM(count(*))", "SUM(row_number() OVER ())", "SUM(generate_series(1, qty))"] {
        refused(&db, &format!("lines KEY orderno (c {cell})")).as_refusal().at(cell);
    }
}

#[test]
fn a_condition_cannot_carry_on_the_query() {
    let db = Db::shop();
    for cell in ["COUNT WHEN true FROM orders", "SUM(DISTINCT qty)", "BIT ALL true ORDER BY 1"] {
        refused(&db, &format!("lines KEY orderno (c {cell})")).as_refusal().at(cell);
    }
}

#[test]
fn sources_whose_changes_cannot_be_seen() {
    let db = Db::shop();
    db.picking();
    db.run(
        "CREATE TEMP TABLE fleeting (orderno int); CREATE UNLOGGED TABLE unlogged (orderno int);
         CREATE TABLE parent (orderno int); CREATE TABLE child () INHERITS (parent);
         CREATE MATERIALIZED VIEW frozen AS TABLE lines",
    );
    for source in ["fleeting", "unlogged", "parent", "frozen", "picking"] {
        refused(&db, &format!("{source} KEY orderno (n COUNT)")).as_refusal().naming(source).at(source).with_hint();
    }
}

#[test]
fn an_expression_that_fails_on_an_existing_row() {
    refused(&Db::shop(), "lines KEY orderno (n SUM(qty / picked))").with_code(sqlstate::DIVISION_BY_ZERO);
}
