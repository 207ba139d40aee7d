//! The statements that define the language run as printed, through every way in.

use crate::harness::{Db, NO_ROWS, Thing, shop};

const CREATE: &str = "CREATE THING order_totals KEY orderno READS lines
  AS SELECT orderno, COUNT(*) AS line_count, SUM(qty) AS qty, SUM(picked) AS picked
     FROM lines GROUP BY orderno;";
const SHOW_ALL: &str = "SHOW THINGS;                 -- every Thing: rows, version, recomputes, what it waits for";
const SHOW: &str = "SHOW THING order_totals;     -- the current result, with when each row last changed and why";
const DROP: &str = "DROP THING order_totals;";
const CREATE_PARTITIONED: &str = "CREATE THING sales_by_rep KEY salesman PARTITION BY debtorno READS debtortrans
  AS SELECT salesman, SUM(ovamount) AS sales, COUNT(*) AS invoices
     FROM debtortrans GROUP BY salesman;";
const CREATE_INTO: &str = "CREATE THING order_totals KEY orderno INTO store.order_totals READS lines
  AS SELECT orderno, SUM(qty) AS qty FROM lines GROUP BY orderno;";

fn defined_by(name: &str, create: &str) -> Thing {
    let (_, query) = create.split_once("  AS ").unwrap();
    Thing::new(name, query.trim_end_matches(';'))
}

/// `send` runs one statement, and says how many rows it returned.
fn follow_the_page(send: impl Fn(&Db, &str) -> usize) {
    let db = Db::shop();
    db.run(
        "CREATE SCHEMA store;
         CREATE TABLE debtortrans (debtorno int, salesman text, ovamount numeric(10, 2));
         INSERT INTO debtortrans VALUES (1, 'ann', 10), (2, 'ann', 2.5), (2, 'ben', 4)",
    );

    send(&db, CREATE);
    let totals = defined_by("order_totals", CREATE);
    db.assert_incremental(&totals, || db.assert_alive(&totals));
    assert_eq!(send(&db, SHOW_ALL), 1);
    assert_eq!(send(&db, SHOW), 4);
    send(&db, DROP);
    assert_eq!(db.things(), NO_ROWS);

    send(&db, CREATE_PARTITIONED);
    db.assert_incremental(&defined_by("sales_by_rep", CREATE_PARTITIONED), || {
        db.run("UPDATE debtortrans SET salesman = 'ben' WHERE debtorno = 2");
    });

    send(&db, CREATE_INTO);
    let totals = defined_by("order_totals", CREATE_INTO);
    db.assert_alive(&totals);
    db.assert_exact(&totals.read_from("store.order_totals"));
    assert_eq!(send(&db, SHOW_ALL), 2);
}

fn through_run(db: &Db, statement: &str) -> usize {
    let sql = "SELECT * FROM asql.run($1)";
    db.client().query(sql, &[&statement]).unwrap().len()
}

#[test]
fn from_psql() {
    follow_the_page(|db, statement| db.psql(statement).len());
}

#[test]
fn over_the_simple_protocol() {
    follow_the_page(|db, statement| db.rows(statement).len());
}

#[test]
fn between_plain_statements_in_one_message() {
    follow_the_page(|db, statement| {
        let rows = db.rows(&format!("SELECT 'before;';\n{statement}\nSELECT 'after'"));
        assert_eq!([&rows[0], &rows[rows.len() - 1]], ["before;", "after"]);
        rows.len() - 2
    });
}

#[test]
fn over_the_extended_protocol() {
    follow_the_page(|db, statement| db.client().query(statement, &[]).unwrap().len());
}

#[test]
fn from_plpgsql() {
    follow_the_page(|db, statement| {
        let (statement, _comment) = statement.split_once(';').unwrap();
        let body = if statement.starts_with("SHOW") {
            format!("FOR r IN {statement} LOOP RETURN NEXT 1; END LOOP")
        } else if statement.contains(" INTO ") {
            // PL/pgSQL keeps INTO for itself.
            format!("EXECUTE $sql${statement}$sql$")
        } else {
            statement.to_owned()
        };
        db.run(&format!(
            "CREATE OR REPLACE FUNCTION send() RETURNS SETOF int LANGUAGE plpgsql
             AS $$ DECLARE r record; BEGIN {body}; END $$"
        ));
        db.rows("SELECT send()").len()
    });
}

#[test]
fn through_asql_run() {
    follow_the_page(through_run);
}

#[test]
fn through_asql_run_with_the_syntax_off() {
    follow_the_page(|db, statement| {
        db.run("SET asql.syntax = off");
        let rows = through_run(db, statement);
        db.run("RESET asql.syntax");
        rows
    });
}

#[test]
fn asql_run_takes_several_statements_and_returns_rows_as_jsonb() {
    let db = Db::shop();
    let rows = db.rows(&format!(
        "SELECT pg_typeof(r), r -> 'orderno', r -> 'qty', r -> '_cause' FROM asql.run($$
           CREATE THING totals KEY orderno AS {};
           SHOW THING totals KEYS ('3');
         $$) r",
        shop::TOTALS
    ));
    assert_eq!(rows, [r#"jsonb|3|12|"create""#]);
}
