//! The Django project in pg_test/clients/shop.

use super::python;
use crate::harness::{Db, Server, Thing, output_of};

fn django(db: &Db, arguments: &[&str]) -> String {
    output_of(python(db, &["-m", "django"]).args(arguments).arg("--settings=shop.settings"), "")
}

#[test]
fn migrations_run_forwards_and_backwards_over_existing_rows() {
    let db = Server::shared().database_without_extension();
    django(&db, &["migrate", "shop", "0001"]);
    db.run(
        "INSERT INTO shop_order VALUES (1, 'ann', 'open');
         INSERT INTO shop_line (order_id, qty, picked) VALUES (1, 5, true), (1, NULL, false)",
    );
    for _ in 0..2 {
        django(&db, &["migrate"]);
        db.assert_current(&Thing::new("rep_totals", "SELECT 'ann', 6"));
        assert_eq!(db.rows("TABLE rep_report"), ["ann|6"]);
        db.assert_loads(&Thing::set("picking", "shop_line", "order_id", &["ready BIT ALL picked"]));
        django(&db, &["migrate", "shop", "0001"]);
        assert!(db.holds("to_regnamespace('asql') IS NULL AND to_regclass('rep_report') IS NULL"));
    }
}

#[test]
fn its_tests_pass_in_turn_and_in_parallel() {
    let db = Server::shared().database_without_extension();
    for processes in ["--parallel=1", "--parallel=2"] {
        assert!(django(&db, &["test", "shop", "--no-input", processes]).contains("Found 6 test(s)."));
    }
}
