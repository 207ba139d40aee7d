//! No one gains rights. Alice owns the sets; Bob has only what each test grants him.

use crate::harness::{Conn, Db, NO_ROWS, Thing};

const READS: [&str; 5] = [
    "TABLE picking",
    "SHOW CELLS picking",
    "SHOW CELLS picking KEY '1'",
    "SHOW CELLS picking WHERE NOT ready",
    "SELECT asql.run('SHOW CELLS picking')",
];

fn shop() -> (Db, Conn, Conn) {
    let db = Db::shop();
    db.run("GRANT CREATE ON SCHEMA public TO alice, bob; GRANT SELECT, TRIGGER ON lines TO alice");
    let (alice, bob) = (db.connect_as("alice"), db.connect_as("bob"));
    (db, alice, bob)
}

#[test]
fn create_needs_select_and_trigger_and_no_row_security() {
    let (db, alice, bob) = shop();
    let create = "CREATE CELLS s ON lines KEY orderno (n COUNT)";
    for only in ["SELECT", "TRIGGER"] {
        db.run(&format!("REVOKE ALL ON lines FROM bob; GRANT {only} ON lines TO bob"));
        bob.assert_denied(create);
    }
    db.run("ALTER TABLE lines ENABLE ROW LEVEL SECURITY");
    alice.fails(create).as_refusal().naming("lines");
}

#[test]
fn reading_takes_select_on_the_set_and_nothing_else() {
    let (_db, alice, bob) = shop();
    alice.picking();
    for sql in READS.iter().chain(&["VERIFY CELLS picking", "SHOW CELLS picking ACTS"]) {
        bob.assert_denied(sql);
    }
    assert_eq!(bob.sets(), NO_ROWS);

    alice.run("GRANT SELECT ON picking TO bob");
    for level in ["READ COMMITTED", "REPEATABLE READ"] {
        bob.begin(level);
        assert_eq!(READS.map(|sql| bob.rows(sql).len()), [3, 3, 1, 3, 3]);
        bob.run("COMMIT");
    }
    assert_eq!(bob.sets(), ["picking"]);

    alice.run("REVOKE SELECT ON picking FROM bob");
    READS.iter().for_each(|sql| bob.assert_denied(sql));
}

#[test]
fn a_monitor_sees_every_set_but_none_of_its_keys() {
    let (db, alice, _) = shop();
    let set = alice.picking();
    db.run("SET ROLE pg_monitor");
    assert_eq!(db.status(&set, "state, keys"), "active|3");
    db.assert_denied("SHOW CELLS picking");
}

#[test]
fn only_the_owner_manages() {
    let (db, alice, bob) = shop();
    let set = alice.picking();
    db.run("GRANT ALL ON picking, lines TO bob");
    bob.assert_denied("DROP CELLS picking");
    bob.assert_denied("CREATE OR REPLACE CELLS picking ON lines KEY orderno (n COUNT)");
    bob.assert_denied("ALTER SYSTEM SET asql.cells_memory = 0");
    db.assert_alive(&set);
    alice.run("DROP CELLS picking");
}

#[test]
fn a_writer_needs_no_rights_on_the_set() {
    let (db, alice, bob) = shop();
    let set = alice.every_cell();
    db.run("GRANT INSERT, TRUNCATE ON lines TO bob");
    bob.run("INSERT INTO lines (id, orderno) VALUES (50, 1)");
    db.assert_current(&set);
    bob.run("TRUNCATE lines; INSERT INTO lines (id, orderno) VALUES (50, 1)");
    db.assert_loads(&set);
}

#[test]
fn expressions_run_as_the_owner_whoever_writes_reads_or_loads() {
    let (db, alice, _) = shop();
    alice.run(
        "CREATE FUNCTION as_alice(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
           IF current_user <> 'alice' THEN RAISE 'running as %', current_user; END IF;
           RETURN n;
         END $$",
    );
    alice.set("s", "lines", "orderno", &["low MIN(as_alice(qty))"]);
    let set = Thing::set("s", "lines", "orderno", &["low MIN(qty)"]);
    db.assert_alive(&set);
    db.run("TRUNCATE lines; INSERT INTO lines (orderno) VALUES (1)");
    db.assert_loads(&set);
}

#[test]
fn an_owner_who_may_no_longer_read_the_table_gets_nothing_from_it() {
    for (lose, regain) in [
        ("REVOKE SELECT ON lines FROM alice", "GRANT SELECT ON lines TO alice"),
        ("ALTER TABLE lines ENABLE ROW LEVEL SECURITY", "ALTER TABLE lines DISABLE ROW LEVEL SECURITY"),
    ] {
        let (db, alice, _) = shop();
        let set = alice.picking();
        alice.run("PREPARE cached AS TABLE picking; EXECUTE cached");
        db.run(lose);
        db.assert_stale(&set);
        db.run("INSERT INTO lines (orderno) VALUES (99)");
        READS.iter().chain(&["EXECUTE cached"]).for_each(|sql| alice.assert_denied(sql));
        db.run(regain);
        db.assert_loads(&set);
    }
}

#[test]
fn a_set_follows_reassign_owned_and_goes_with_drop_owned() {
    let (db, alice, bob) = shop();
    db.run("GRANT SELECT, TRIGGER ON lines TO bob");
    let set = alice.picking();
    db.run("REASSIGN OWNED BY alice TO bob");
    alice.assert_denied("TABLE picking");
    bob.assert_loads(&set);
    db.run("DROP OWNED BY bob; DELETE FROM lines");
    assert_eq!(db.sets(), NO_ROWS);
}
