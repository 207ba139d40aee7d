//! Every way in which a row can change, or seem to and then not.

use std::io::Write;

use super::private_shop;
use crate::harness::{Db, ISOLATION_LEVELS, NO_ROWS, sqlstate};

#[test]
fn a_transaction_alone_reads_its_writes_and_a_rollback_leaves_no_trace() {
    let db = Db::shop();
    let (set, other) = (db.picking(), db.connect());
    let shown = "SHOW CELLS picking; SELECT keys, bits_on, bytes FROM asql.cells";
    let before = other.rows(shown);
    db.run("BEGIN; UPDATE lines SET picked = qty WHERE orderno = 1; UPDATE lines SET orderno = 9 WHERE orderno = 2");
    assert_eq!(db.read_from_memory("SHOW CELLS picking"), ["1|2|2|t", "3|3|1|f", "9|1|0|f"]);
    assert_eq!(db.read_from_memory("SHOW CELLS picking KEY '2'"), NO_ROWS);
    assert_eq!(other.rows(shown), before);
    db.run("ROLLBACK");
    assert_eq!(db.rows(shown), before);
    db.assert_alive(&set);
}

#[test]
fn own_writes_and_savepoints_at_every_isolation_level() {
    let db = Db::shop();
    let set = db.every_cell();
    for level in ISOLATION_LEVELS {
        db.begin(level);
        for step in [
            "INSERT INTO lines (orderno, qty) VALUES (1, 0), (9, 9)",
            "SAVEPOINT a; DELETE FROM lines WHERE qty < 3",
            "SAVEPOINT b; UPDATE lines SET orderno = 2",
            "RELEASE b",
            "ROLLBACK TO a",
            "SAVEPOINT left_open; UPDATE lines SET picked = qty WHERE orderno = 3",
        ] {
            db.run(step);
            db.assert_exact(&set);
        }
        db.run("COMMIT");
        db.assert_current(&set);
    }
}

#[test]
fn a_repair_made_beside_own_writes_does_not_outlive_their_rollback() {
    let db = Db::shop();
    let set = db.set("s", "lines", "orderno", &["n COUNT", "low MIN(qty)"]);
    db.run("DELETE FROM lines WHERE id = 5");
    db.run("BEGIN; DELETE FROM lines WHERE id = 6");
    assert_eq!(db.rows("SHOW CELLS s KEY '3'"), ["3|1|7"]);
    db.run("ROLLBACK");
    db.assert_current(&set);
}

#[test]
fn upserts_merges_writable_ctes_and_cascades() {
    let db = Db::shop();
    db.run("ALTER TABLE lines ADD FOREIGN KEY (orderno) REFERENCES orders ON UPDATE CASCADE ON DELETE CASCADE");
    let writes = [
        "INSERT INTO lines (id, orderno, qty) VALUES (1, 2, 8), (50, 4, 1)
         ON CONFLICT (id) DO UPDATE SET orderno = excluded.orderno, qty = lines.qty + excluded.qty",
        "INSERT INTO lines (id, orderno) VALUES (2, 5), (51, 5) ON CONFLICT DO NOTHING",
        "MERGE INTO lines l USING (VALUES (2, 0), (3, 9), (52, 4)) s (id, qty) ON l.id = s.id
         WHEN MATCHED AND s.qty = 0 THEN DELETE
         WHEN MATCHED THEN UPDATE SET qty = s.qty
         WHEN NOT MATCHED THEN INSERT (id, orderno, qty) VALUES (s.id, 1, s.qty)",
        "WITH moved AS (DELETE FROM lines WHERE orderno = 3 RETURNING qty) INSERT INTO lines (orderno, qty) SELECT 1, qty FROM moved",
        "INSERT INTO lines (orderno, qty) SELECT orderno, qty FROM every_cell",
        "UPDATE orders SET orderno = 10 WHERE orderno = 1",
        "DELETE FROM orders WHERE orderno = 2",
        "SET LOCAL session_replication_role = replica; UPDATE lines SET qty = 3",
    ];
    db.assert_follows(&db.every_cell(), &writes);
}

#[test]
fn copy() {
    let db = Db::shop();
    let set = db.every_cell();
    let mut client = db.client();
    let mut copy = client.copy_in("COPY lines (orderno, qty) FROM STDIN").unwrap();
    (0..2500).for_each(|row| writeln!(copy, "{}\t{row}", row % 7).unwrap());
    copy.finish().unwrap();
    drop(client);
    db.assert_current(&set);
}

#[test]
fn a_deferred_trigger_writes_the_table_and_reads_the_set() {
    let db = Db::shop();
    let set = db.every_cell();
    db.run(
        "CREATE FUNCTION gift() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           INSERT INTO lines (orderno, item) VALUES (NEW.orderno, 'gift');
           ASSERT (SELECT lines FROM every_cell WHERE orderno = NEW.orderno) = 1;
           RETURN NULL;
         END $$;
         CREATE CONSTRAINT TRIGGER gift AFTER INSERT ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gift()",
    );
    db.assert_follows(&set, &["INSERT INTO orders VALUES (6), (7)"]);
    assert_eq!(db.status(&set, "keys"), "5");
}

#[test]
fn exception_blocks_and_commits_in_a_procedure_leave_nothing_in_memory() {
    let db = Db::shop();
    let set = db.every_cell();
    let churn = "DO $$ BEGIN FOR i IN 1..150 LOOP
        UPDATE lines SET qty = qty + 1;
        BEGIN DELETE FROM lines; RAISE 'undone'; EXCEPTION WHEN raise_exception THEN END;
        ASSERT (SELECT sum(qty) FROM every_cell) = (SELECT sum(qty) FROM lines);
        IF i % 2 = 0 THEN COMMIT; ELSE ROLLBACK; END IF;
      END LOOP; END $$";
    db.assert_leaks_no_memory(churn);
    db.assert_current(&set);
}

#[test]
fn a_commit_that_fails_gives_back_what_it_reserved() {
    let db = Db::shop();
    db.run("CREATE TABLE once (n int UNIQUE INITIALLY DEFERRED)");
    let set = db.every_cell();
    let bytes = db.counter(&set, "bytes");
    let writes = "BEGIN; UPDATE lines SET qty = 100; INSERT INTO lines (orderno) SELECT generate_series(10, 3000)";

    db.run(&format!("{writes}; INSERT INTO once VALUES (1), (1)"));
    db.fails("COMMIT").with_code(sqlstate::UNIQUE_VIOLATION);
    db.assert_current(&set);

    // PostgreSQL refuses this mix of temporary tables only after the extensions' last word.
    db.run(&format!(
        "{writes}; CREATE TEMP TABLE parent (id int PRIMARY KEY) ON COMMIT DELETE ROWS;
         CREATE TEMP TABLE child (id int REFERENCES parent)"
    ));
    db.fails("COMMIT").naming("ON COMMIT");
    db.assert_current(&set);
    assert_eq!(db.status(&set, "keys"), "3");
    assert!(db.counter(&set, "bytes") <= bytes + 16 * 1024);
    db.assert_alive(&set);
}

#[test]
fn a_transaction_that_outgrew_work_mem_still_reads_and_undoes_its_writes() {
    let db = Db::shop();
    let set = db.every_cell();
    db.run("SET work_mem = '64kB'");
    let flood = "INSERT INTO lines (orderno) SELECT generate_series(1, 4000)";
    let small = "UPDATE lines SET qty = qty + 1 WHERE id = 1";
    for write in [
        format!("{small}; SAVEPOINT s; {flood}; ROLLBACK TO s; {small}"),
        format!("{flood}; SAVEPOINT s; DELETE FROM lines; ROLLBACK TO s; {small}"),
        "DELETE FROM lines WHERE id > 6".to_owned(),
    ] {
        db.run(&format!("BEGIN; {write}"));
        db.assert_exact(&set);
        db.run("COMMIT");
        db.assert_loads(&set);
    }
}

#[test]
fn prepared_transactions_end_from_another_connection_and_after_a_restart() {
    let mut db = private_shop(&[("max_prepared_transactions", "2")]);
    let set = db.every_cell();
    for restart in [false, true] {
        for end in ["COMMIT", "ROLLBACK"] {
            println!("{end}, restart: {restart}");
            db.connect().run(
                "BEGIN; INSERT INTO lines (orderno) VALUES (1), (9); UPDATE lines SET qty = qty + 1 WHERE id = 5;
                 PREPARE TRANSACTION 'p'",
            );
            if restart {
                db.server.crash_and_recover();
                db.reconnect();
            }
            db.run("INSERT INTO lines (orderno) VALUES (1)");
            db.assert_exact(&set);
            assert_ne!(db.status(&set, "state"), "active");
            db.run(&format!("{end} PREPARED 'p'"));
            db.assert_loads(&set);
        }
    }

    db.run("BEGIN; TABLE every_cell; DELETE FROM orders; PREPARE TRANSACTION 'reader'");
    db.assert_current(&set);
    db.run("COMMIT PREPARED 'reader'");

    db.run("BEGIN");
    let created = db.picking();
    db.run("DROP CELLS every_cell; DELETE FROM lines WHERE id = 1; PREPARE TRANSACTION 'ddl'");
    db.connect().run("COMMIT PREPARED 'ddl'");
    db.assert_loads(&created);
    assert_eq!(db.sets(), ["picking"]);
}
