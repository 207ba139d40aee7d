//! Every statement about sets, through every way in.

use crate::harness::shop::{PICKING, TOTALS};
use crate::harness::{Db, NO_ROWS, Thing, sqlstate};

const CREATE: &str = "CREATE CELLS picking ON lines KEY orderno (
  lines COUNT,
  done  COUNT WHEN qtypicked >= qty,
  ready BIT ALL qtypicked >= qty
);";

/// `send` runs one statement, and says how many rows it returned.
fn follow_the_page(send: impl Fn(&Db, &str) -> usize) {
    let db = Db::with(
        "CREATE TABLE lines (orderno int, qty int, qtypicked int);
         INSERT INTO lines VALUES (1001, 2, 2), (1001, 3, 0), (1002, 1, 0), (1003, 4, 4)",
    );
    send(&db, CREATE);
    db.run("UPDATE lines SET qtypicked = qty WHERE orderno = 1001");
    assert_eq!(db.read_from_memory("SHOW CELLS picking"), ["1001|2|2|t", "1002|1|0|f", "1003|1|1|t"]);
    for (statement, rows) in [
        ("SHOW CELLS;                       -- every set: keys, bits on, memory, actions", 1),
        ("SHOW CELLS picking;               -- values for every key", 3),
        ("SHOW CELLS picking WHERE ready;   -- keys whose bit is on", 2),
        ("SHOW CELLS picking KEY '1001';    -- one key", 1),
        ("SHOW CELLS picking ACTS;          -- the last 64 actions and their result", 0),
        ("VERIFY CELLS picking;", 0),
        ("DROP CELLS picking;", 0),
        ("SHOW CELLS;", 0),
    ] {
        assert_eq!(send(&db, statement), rows, "{statement}");
    }
}

#[test]
fn from_psql() {
    follow_the_page(|db, statement| db.psql(statement).len());
}

#[test]
fn over_the_extended_protocol() {
    follow_the_page(|db, statement| db.client().query(statement, &[]).unwrap().len());
}

#[test]
fn through_asql_run_with_the_syntax_off() {
    follow_the_page(|db, statement| {
        db.run("SET asql.syntax = off");
        let rows = db.client().query("SELECT * FROM asql.run($1)", &[&statement]).unwrap().len();
        db.run("RESET asql.syntax");
        rows
    });
}

#[test]
fn asql_run_returns_rows_as_jsonb() {
    let db = Db::shop();
    db.picking();
    let row = db.row("SELECT asql.run($$SHOW CELLS picking KEY '1'$$)");
    assert_eq!(row, r#"{"done": 1, "lines": 2, "ready": false, "orderno": 1}"#);
}

#[test]
fn a_key_and_a_condition_take_bind_parameters() {
    let db = Db::shop();
    db.picking();
    let mut client = db.client();
    let by_key = client.prepare("SHOW CELLS picking KEY $1").unwrap();
    // More runs than PostgreSQL gives custom plans.
    for (key, lines) in [(Some(1), Some(2)), (Some(3), Some(3)), (Some(9), None), (None, None::<i64>)].repeat(3) {
        assert_eq!(client.query_opt(&by_key, &[&key]).unwrap().map(|row| row.get("lines")), lines);
    }
    assert_eq!(client.query("SHOW CELLS picking WHERE lines >= $1", &[&2_i64]).unwrap().len(), 2);
}

#[test]
fn show_gives_key_order_and_the_columns_of_select() {
    let db = Db::shop();
    db.picking();
    db.run("INSERT INTO lines (orderno) SELECT g * 37 % 101 - 50 FROM generate_series(1, 100) g");
    assert_eq!(db.rows("SHOW CELLS picking"), db.rows("TABLE picking ORDER BY 1"));
    assert_eq!(db.rows("SHOW CELLS picking WHERE lines > 1 AND NOT ready"), ["1|3|1|f", "2|2|0|f", "3|4|1|f"]);
    assert_eq!(db.columns("SHOW CELLS picking"), db.columns("TABLE picking"));
    assert_eq!(db.column_names("SHOW CELLS picking ACTS"), ["at", "id", "key", "act", "result", "tries"]);
    db.fails("SHOW CELLS picking KEY 'one'").with_code(sqlstate::DATA_EXCEPTION);
    db.fails("SHOW CELLS picking WHERE wibble").with_code(sqlstate::UNDEFINED_COLUMN).at("wibble");
}

#[test]
fn show_cells_describes_each_set() {
    let db = Db::shop();
    let set = db.every_cell();
    db.totals();
    let columns = ["cells", "source", "key", "state", "keys", "bits_on", "bytes", "actions", "failed"];
    assert_eq!(db.column_names("SHOW CELLS"), columns);
    assert_eq!(
        db.column_names("TABLE asql.cells"),
        [&columns[..], &["last_error", "oldest_due", "definition"]].concat()
    );
    let shown = ["cells", "source", "key", "state", "keys", "actions", "failed"];
    assert_eq!(db.pick(&shown, "SHOW CELLS"), ["every_cell|lines|orderno|active|3|0|0"]);
    assert_eq!(db.status(&set, "bits_on"), r#"{"begun": 3, "ready": 0, "nutless": 1}"#);
    db.run("UPDATE lines SET picked = qty WHERE orderno = 1; DELETE FROM lines WHERE orderno = 2");
    assert_eq!(db.status(&set, "keys, bits_on"), r#"2|{"begun": 2, "ready": 1, "nutless": 0}"#);
    assert!(db.counter(&set, "bytes") > 0);
    assert_eq!(db.things(), ["totals"]);
}

#[test]
fn the_definition_makes_the_set_again() {
    let db = Db::shop();
    let set = db.every_cell();
    let definition = db.status(&set, "definition");
    assert!(definition.starts_with("CREATE CELLS "), "{definition}");
    db.run("DROP CELLS every_cell");
    db.run(&definition);
    db.assert_alive(&set);
    assert_eq!(db.status(&set, "definition"), definition);
}

#[test]
fn names_follow_the_lexical_rules() {
    let db = Db::with(
        r#"CREATE SCHEMA "My Shop"; CREATE TABLE "My Shop"."Li;nes" ("Key" text, "count" int);
           INSERT INTO "My Shop"."Li;nes" VALUES ('it''s', 1), ('a,b)', 2)"#,
    );
    db.run(
        r#"create /* ( */ Cells "My Shop"."A set" on "My Shop"."Li;nes" key "Key" ( -- )
             "N" count, bit Sum("count") when "Key" in (E'it\'s', $$a,b)$$), sum bit any "Key" = 'a,b)')"#,
    );
    let cells = [r#""N" COUNT"#, r#"bit SUM("count")"#, r#"sum BIT ANY "Key" = 'a,b)'"#];
    let set = Thing::set(r#""My Shop"."A set""#, r#""My Shop"."Li;nes""#, r#""Key""#, &cells);
    db.assert_current(&set);
    assert_eq!(db.rows(r#"show cells "My Shop"."A set" key 'it''s'"#), ["it's|1|1|f"]);
}

#[test]
fn a_set_is_active_as_soon_as_create_commits() {
    let db = Db::shop();
    // Each CREATE may meet a worker that the one before has called to this database.
    for round in 0..200 {
        assert_eq!(db.status(&db.picking(), "state"), "active", "round {round}");
        db.run("DROP CELLS picking");
    }
}

#[test]
fn if_not_exists_keeps_the_first_definition() {
    let db = Db::shop();
    let set = db.picking();
    db.fails("CREATE CELLS picking ON lines KEY item (n COUNT)").with_code(sqlstate::DUPLICATE_TABLE);
    db.run("CREATE CELLS IF NOT EXISTS picking ON lines KEY item (n COUNT)");
    assert!(db.take_notices().contains("skipping"));
    db.assert_alive(&set);
}

#[test]
fn or_replace_changes_the_definition_and_keeps_grants() {
    let db = Db::shop();
    db.run(&format!("CREATE OR REPLACE CELLS picking ON lines KEY orderno ({})", PICKING.join(", ")));
    db.run("GRANT SELECT ON picking TO bob");
    let (veteran, bob) = (db.connect(), db.connect_as("bob"));
    let first = Thing::set("picking", "lines", "orderno", PICKING);
    veteran.assert_alive(&first);

    db.run("BEGIN; CREATE OR REPLACE CELLS picking ON lines KEY item (n COUNT); ROLLBACK");
    veteran.assert_alive(&first);

    db.run("CREATE OR REPLACE CELLS picking ON lines KEY item (total SUM(qty))");
    veteran.assert_alive(&Thing::set("picking", "lines", "item", &["total SUM(qty)"]));
    assert_eq!(bob.rows("SHOW CELLS picking KEY 'nut'"), ["nut|4"]);

    db.run("CREATE OR REPLACE CELLS picking ON orders KEY salesman (n COUNT); DROP TABLE lines");
    veteran.assert_follows(&Thing::set("picking", "orders", "salesman", &["n COUNT"]), &["DELETE FROM orders"]);
}

#[test]
fn create_and_drop_go_with_their_transaction() {
    let db = Db::shop();
    let before = db.footprint();
    db.run("BEGIN");
    db.assert_exact(&db.picking());
    db.run("ROLLBACK");
    assert_eq!(db.footprint(), before);

    db.run("BEGIN; DELETE FROM lines WHERE id = 1");
    let set = db.picking();
    db.run("DELETE FROM lines WHERE id = 2; SAVEPOINT s; DROP CELLS picking; ROLLBACK TO s");
    db.run("INSERT INTO lines (orderno) VALUES (9)");
    db.assert_exact(&set);
    db.run("COMMIT");
    db.assert_alive(&set);

    db.run("BEGIN; DROP CELLS picking; DELETE FROM lines; ROLLBACK");
    db.assert_alive(&set);
    db.run("BEGIN; DELETE FROM lines; DROP CELLS picking; COMMIT");
    assert_eq!(db.footprint(), before);
}

#[test]
fn drop_takes_if_exists_and_cascade() {
    let db = Db::shop();
    let before = db.footprint();
    db.picking();
    db.every_cell();
    db.run("CREATE VIEW ready AS SELECT orderno FROM picking WHERE ready");
    db.fails("DROP CELLS wibble").with_code(sqlstate::UNDEFINED_TABLE);
    db.fails("DROP CELLS picking").with_code(sqlstate::DEPENDENT_OBJECTS);
    db.run("DROP CELLS IF EXISTS wibble, picking, every_cell CASCADE");
    assert_eq!(db.sets(), NO_ROWS);
    assert_eq!(db.footprint(), before);
}

#[test]
fn a_set_is_not_a_thing_or_a_table() {
    let db = Db::shop();
    let both = [db.picking(), db.totals()];
    for sql in [
        "DROP THING picking",
        "SHOW THING picking",
        "VERIFY THING picking",
        "REFRESH THING picking",
        "DROP CELLS totals",
        "SHOW CELLS totals",
        "VERIFY CELLS totals",
        "DROP CELLS lines",
    ] {
        db.fails(sql).with_code(sqlstate::WRONG_OBJECT_TYPE);
    }
    db.fails(&format!("CREATE OR REPLACE THING picking KEY orderno AS {TOTALS}")).as_refusal();
    db.fails("CREATE OR REPLACE CELLS totals ON lines KEY orderno (n COUNT)").as_refusal();
    db.fails("CREATE THING t KEY ready AS SELECT ready, count(*) FROM picking GROUP BY 1")
        .as_refusal()
        .naming("picking");
    for write in ["DELETE FROM picking", "INSERT INTO picking VALUES (9, 1, 1, true)", "UPDATE picking SET done = 0"] {
        db.fails(write).naming("picking");
    }
    db.assert_alive(&both);
}
