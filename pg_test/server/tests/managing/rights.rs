//! No one gains rights. Alice owns `totals`; Bob has only what each test grants him.

use asql_peers::HttpServer;

use super::{LOWER, RAISE, history, shop, totals, when_big};
use crate::harness::acts::note;
use crate::harness::shop::TOTALS;
use crate::harness::{Conn, Db, NO_ROWS};

fn alices_shop() -> (Db, Conn, Conn) {
    let db = shop();
    db.run("GRANT CREATE ON SCHEMA public TO alice; GRANT SELECT, TRIGGER ON lines TO alice");
    let (alice, bob) = (db.connect_as("alice"), db.connect_as("bob"));
    totals(&alice, "KEEP 1 DAYS", &when_big());
    (db, alice, bob)
}

#[test]
fn only_the_owner_pauses_resumes_and_sets() {
    let (db, alice, bob) = alices_shop();
    db.run("GRANT ALL ON totals, lines TO bob");
    for sql in [
        "PAUSE THING totals",
        "RESUME THING totals",
        "SET THING totals SHADOW",
        "SET THING totals LIVE",
        "SET THING totals KEEP 0 DAYS",
    ] {
        bob.assert_denied(sql);
        bob.assert_denied(&format!("SELECT asql.run('{sql}')"));
        alice.run(sql);
    }
    assert_eq!(db.row("SELECT state FROM asql.things"), "active");
}

#[test]
fn only_the_owner_can_silence_it() {
    let (db, _, bob) = alices_shop();
    db.run("GRANT ALL ON totals, lines TO bob");
    bob.run(&format!("SET asql.act = off; {RAISE}"));
    assert_eq!(db.take_notes(), ["big 1 10"]);
}

#[test]
fn history_acts_and_waiting_take_select_on_the_whole_thing() {
    let (db, alice, bob) = alices_shop();
    db.assert_notes(&[(RAISE, &["big 1 10"])]);
    let reads = [
        "SHOW THING totals HISTORY '1'".to_owned(),
        format!("SHOW THING totals KEYS (1) AS OF '{}'", db.now()),
        "SHOW THING totals ACTS".to_owned(),
        "WAIT THING totals TIMEOUT 0".to_owned(),
    ];
    reads.iter().for_each(|sql| bob.assert_denied(sql));
    alice.run("GRANT SELECT (orderno) ON totals TO bob");
    reads[..3].iter().for_each(|sql| bob.assert_denied(sql));
    assert_eq!(bob.rows("TABLE asql.acts"), NO_ROWS);

    alice.run("GRANT SELECT ON totals TO bob");
    assert_eq!(reads.map(|sql| bob.rows(&sql).len()), [1; 4]);
    for table in db.hidden_relations("rv") {
        bob.assert_denied(&format!("TABLE {table}"));
    }
}

#[test]
fn a_monitor_sees_that_an_act_was_held_back_but_not_what_it_was() {
    let (db, alice, _) = alices_shop();
    alice.run("SET THING totals SHADOW");
    db.assert_notes(&[(RAISE, &[])]);
    db.run("SET ROLE pg_monitor");
    assert_eq!(db.row("SELECT act, key, would FROM asql.acts"), "big|NULL|NULL");
}

#[test]
fn what_if_writes_as_the_caller_and_shows_only_what_the_caller_may_read() {
    let (db, alice, bob) = alices_shop();
    db.picking();
    db.thing("above", "KEY k", "SELECT 0 AS k, sum(qty) FROM totals GROUP BY 1");
    let what_if = format!("WHAT IF ({RAISE}; DELETE FROM lines WHERE id = 2)");
    bob.assert_denied(&what_if);
    db.run("GRANT ALL ON lines TO bob");
    alice.run("GRANT SELECT (orderno) ON totals TO bob");
    assert_eq!(bob.rows(&what_if), NO_ROWS);
    db.run("GRANT SELECT ON above TO bob");
    assert_eq!(bob.pick(&["thing"], &what_if), ["above"]);
}

#[test]
fn a_policy_on_a_thing_that_is_a_table_is_not_got_around() {
    let (db, alice, bob) = alices_shop();
    db.run("GRANT ALL ON lines TO bob");
    alice.run(&format!("CREATE THING t KEY orderno INTO t KEEP 1 DAYS AS {TOTALS} {}", when_big()));
    alice.run(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY two ON t USING (orderno = 2); GRANT SELECT ON t TO bob",
    );
    db.run(RAISE);
    db.take_notes();
    assert_eq!(bob.rows("SELECT orderno FROM t"), ["2"]);
    for sql in [
        "SHOW THING t HISTORY '1'".to_owned(),
        format!("SHOW THING t KEYS (1) AS OF '{}'", db.now()),
        format!("WHAT IF ({LOWER})"),
        "SELECT key FROM asql.acts WHERE key IS NOT NULL".to_owned(),
    ] {
        match bob.try_rows(&sql) {
            Ok(rows) => assert_eq!(rows, NO_ROWS, "{sql}"),
            Err(failure) => _ = failure.as_refusal(),
        }
    }
}

#[test]
fn a_condition_and_its_action_run_as_the_owner_whoever_writes_or_builds() {
    let (db, alice, bob) = alices_shop();
    db.run("GRANT ALL ON lines TO bob");
    // CREATE refuses a function that is seen to ask who is connected, so this one asks out of sight.
    alice.run(
        "CREATE FUNCTION inner_check() RETURNS boolean STABLE RETURN current_user = 'alice';
         CREATE FUNCTION is_big(qty bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
           DECLARE is_alice boolean;
           BEGIN EXECUTE 'SELECT inner' || '_check()' INTO is_alice; ASSERT is_alice; RETURN qty >= 10; END $$",
    );
    totals(&alice, "", &format!("WITH NO DATA WHEN is_big(qty) {} ACT EXISTING", note("current_user, KEY")));
    db.run("SELECT asql.run('RESUME THING totals')");
    db.until("state = 'active' FROM asql.things");
    assert_eq!(db.take_notes(), ["alice 3"]);
    assert_eq!(db.pick(&["act"], &format!("WHAT IF ({RAISE})")), ["when"]);
    bob.run(RAISE);
    assert_eq!(db.take_notes(), ["alice 1"]);
    assert_eq!(history(&alice, "totals", "1").last().unwrap(), "5>10");
}

#[test]
fn an_action_takes_its_rights_even_in_shadow() {
    let receiver = HttpServer::start();
    let (_db, alice, _) = alices_shop();
    let notify = format!("NOTIFY '{}'", receiver.url("/"));
    for action in [&notify, "DO SELECT 1 TO bob", "DO DELETE FROM orders TO CURRENT_USER"] {
        alice.assert_denied(&format!("CREATE THING t KEY orderno AS {TOTALS} WHEN qty > 1 {action} SHADOW"));
    }
}

#[test]
fn resume_needs_the_rights_that_create_needs() {
    let (db, alice, _) = alices_shop();
    alice.run("PAUSE THING totals");
    for right in ["SELECT", "TRIGGER"] {
        db.run(&format!("REVOKE {right} ON lines FROM alice"));
        alice.assert_denied("RESUME THING totals");
        db.run(&format!("GRANT {right} ON lines TO alice"));
    }
    assert_eq!(db.row("SELECT state FROM asql.things"), "paused");
}
