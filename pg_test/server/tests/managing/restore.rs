//! Clauses, history and a pause survive a dump, and `definition` makes them again.

use super::{LOWER, RAISE, history, shop, totals, totals_as_of, when_big};
use crate::harness::acts::note;
use crate::harness::shop::SALES;
use crate::harness::{Db, NO_ROWS, Thing};

const DEFINITIONS: &str = "SELECT definition FROM asql.things ORDER BY thing";

/// `totals` acts and keeps history, and `sales` is paused.
fn original() -> (Db, [Thing; 2]) {
    let db = shop();
    let quiet = format!("WHEN qty::text LIKE '1%' AS \"It's odd\" {} SHADOW", note("'never'"));
    let things = [totals(&db, "KEEP 5 DAYS", &format!("{} {quiet}", when_big())), Thing::new("sales", SALES)];
    db.run(&format!("CREATE THING sales KEY salesman AS {SALES} {}; PAUSE THING sales", when_big()));
    (db, things)
}

/// Needs order 1 to be small.
#[track_caller]
fn assert_works(db: &Db, [totals, sales]: &[Thing; 2]) {
    db.assert_loads(totals);
    assert_eq!(db.status(sales, "state"), "paused");
    assert_eq!(db.rows("SELECT tgname FROM pg_trigger WHERE tgrelid = 'orders'::regclass"), NO_ROWS);
    db.assert_notes(&[("SELECT asql.resume()", &[]), ("RESUME THING sales", &[]), (RAISE, &["big 1 10"])]);
    assert!(db.holds("EXISTS (SELECT FROM asql.acts WHERE act = 'It''s odd' AND result = 'shadow')"));
    assert_eq!(history(db, "totals", "1").last().unwrap(), "5>10");
    db.assert_current(&[totals.clone(), sales.clone()]);
}

#[test]
fn a_definition_makes_the_same_thing_again() {
    let (db, things) = original();
    let (definitions, copy) = (db.rows(DEFINITIONS), shop());
    definitions.iter().for_each(|definition| copy.run(definition));
    assert_eq!(copy.rows(DEFINITIONS), definitions);
    assert_works(&copy, &things);
}

#[test]
fn a_restore_keeps_the_history_and_invents_no_edge() {
    let (db, things) = original();
    let moments = [RAISE, "DELETE FROM lines WHERE orderno = 2", LOWER].map(|write| {
        let moment = (db.now(), db.rows("TABLE totals ORDER BY 1"));
        db.run(write);
        moment
    });
    db.take_notes();
    let copy = db.restored(&[]);
    assert_eq!(copy.rows(DEFINITIONS), db.rows(DEFINITIONS));
    let records = "SHOW THING totals HISTORY '1'; SHOW THING totals HISTORY '2'; SHOW THING totals HISTORY '3'";
    assert_eq!(copy.rows(records), db.rows(records));
    assert_works(&copy, &things);
    for (time, rows) in moments {
        assert_eq!(totals_as_of(&copy, &time), rows);
    }
}

#[test]
fn the_schema_and_then_the_data_restore_quietly() {
    let (db, things) = original();
    let copy = db.restored(&["--schema-only"]);
    assert_eq!(copy.rows(DEFINITIONS), db.rows(DEFINITIONS));
    copy.psql(&db.dump(&["--data-only"]));
    assert_works(&copy, &things);
}

#[test]
fn a_waiting_action_and_act_existing_outlast_a_restore() {
    let db = shop();
    totals(&db, "", &when_big());
    db.run(&format!("CREATE THING sales KEY salesman AS {SALES} WITH NO DATA {} ACT EXISTING", when_big()));
    db.run(&format!("SELECT asql.hold(); {RAISE}"));
    let copy = db.restored(&[]);
    copy.assert_notes(&[("SELECT asql.resume()", &["big 1 10"]), ("RESUME THING sales", &["big ann 22"])]);
}
