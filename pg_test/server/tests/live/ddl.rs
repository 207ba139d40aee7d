//! DDL either leaves a cursor good, or has it refused.

use super::{Follower, NOT_READY, PARTITIONED, TABLE};
use crate::harness::{Db, NO_ROWS, sqlstate};

#[test]
fn what_changes_no_row_keeps_the_cursor() {
    let db = Db::with(TABLE);
    let mut follower = Follower::new(&db.connect(), "t");
    let statements = [
        "CREATE INDEX CONCURRENTLY ON t (v)",
        "REINDEX TABLE CONCURRENTLY t",
        "VACUUM FULL ANALYZE t",
        "CLUSTER t USING t_pkey",
        "ALTER TABLE t ALTER v SET NOT NULL, ALTER v SET DEFAULT '', ADD CHECK (id > 0), OWNER TO alice",
        "GRANT SELECT ON t TO bob",
        "ALTER TABLE t RENAME TO u; UPDATE u SET v = 'renamed' WHERE id = 2; ALTER TABLE u RENAME TO t",
        "ALTER TABLE t DISABLE TRIGGER ALL; DELETE FROM t WHERE id = 3; ALTER TABLE t ENABLE TRIGGER ALL",
        "DROP TRIGGER asql_live_truncate ON t; TRUNCATE t; INSERT INTO t VALUES (1)",
        "CREATE OR REPLACE LIVE ON t CHANNEL 'other'",
        "BEGIN; ALTER TABLE t ADD w int; DELETE FROM t; DROP LIVE ON t; ROLLBACK",
        "BEGIN; INSERT INTO t VALUES (7); SAVEPOINT s; ALTER TABLE t ALTER id TYPE bigint; DELETE FROM t; ROLLBACK TO s; COMMIT",
    ];
    for statement in statements {
        println!("{statement}");
        db.run(statement);
        follower.follow(&db, &["UPDATE t SET v = v || '.' WHERE id = 1"]);
    }
}

#[test]
fn what_changes_rows_unseen_refuses_it() {
    let db = Db::with(TABLE);
    let (mut follower, writer) = (Follower::new(&db.connect(), "t"), db.connect());
    let statements = [
        "ALTER TABLE t ADD w int DEFAULT 5",
        "ALTER TABLE t RENAME w TO x",
        "ALTER TABLE t ALTER x TYPE int USING x + 1",
        "ALTER TABLE t DROP x",
        "UPDATE t SET id = id + 10; ALTER TABLE t ALTER id TYPE text; UPDATE t SET id = id || '!'",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v, id)",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "DROP LIVE ON t; DELETE FROM t WHERE id = '11!'; CREATE LIVE ON t",
        "CREATE DOMAIN gone AS int; ALTER TABLE t ADD g gone",
        "DROP DOMAIN gone CASCADE",
    ];
    for statement in statements {
        println!("{statement}");
        db.run(statement);
        follower.assert_must_restart();
        follower.follow(&writer, &["UPDATE t SET v = v || '.'"]);
    }
}

#[test]
fn partitions_that_bring_or_take_rows_refuse_it() {
    let db = Db::with(PARTITIONED);
    let mut follower = Follower::new(&db, "p");
    let attach = "ALTER TABLE p ATTACH PARTITION p_high FOR VALUES FROM (10) TO (20)";
    let statements =
        ["ALTER TABLE p DETACH PARTITION p_high", attach, "ALTER TABLE p DETACH PARTITION p_high CONCURRENTLY", attach];
    for statement in statements {
        db.run(statement);
        follower.assert_must_restart();
        let triggers = db.number("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'p_high'::regclass");
        assert_eq!(triggers, if statement == attach { 2 } else { 0 }, "{statement}");
        follower.follow(&db, &["UPDATE p SET v = v || '.'"]);
    }
    db.run("DROP TABLE p_high");
    follower.assert_must_restart();
}

#[test]
fn without_its_primary_key_a_table_is_written_but_not_followed() {
    let db = Db::with(TABLE);
    let mut follower = Follower::new(&db, "t");
    db.run("ALTER TABLE t DROP CONSTRAINT t_pkey");
    db.run("DELETE FROM t WHERE id = 1");
    db.fails(&follower.query()).with_code(NOT_READY).naming("primary key");
    db.run("ALTER TABLE t ADD PRIMARY KEY (id)");
    follower.assert_must_restart();
}

#[test]
fn what_would_hide_changes_is_refused() {
    let db = Db::with(TABLE);
    db.run(PARTITIONED);
    for statement in ["ALTER TABLE t SET UNLOGGED", "CREATE UNLOGGED TABLE p_rest PARTITION OF p DEFAULT"] {
        db.fails(statement).with_code(sqlstate::NOT_SUPPORTED).naming("unlogged");
    }
}

#[test]
fn dropping_leaves_nothing_behind() {
    let db = Db::with(PARTITIONED);
    db.run("DROP LIVE ON p");
    assert_eq!(db.rows("SELECT tgname FROM pg_trigger WHERE tgname LIKE 'asql%'"), NO_ROWS);
    db.run("CREATE SCHEMA s; SET search_path = s");
    for drop in ["DROP TABLE t", "DROP SCHEMA s CASCADE; RESET search_path"] {
        db.run(&format!("{TABLE}; DELETE FROM t; {drop}"));
        assert_eq!(db.rows("TABLE asql.live_state"), NO_ROWS);
    }
    db.run(&format!("{TABLE}; DELETE FROM t; DROP EXTENSION asql CASCADE"));
    db.run("INSERT INTO t VALUES (1); CREATE EXTENSION asql");
    db.run("CREATE LIVE ON t");
    Follower::new(&db, "t").follow(&db, &["DELETE FROM t"]);
}

#[test]
fn a_table_is_not_followed_while_a_partition_is_half_detached() {
    let db = Db::with(PARTITIONED);
    let (mut follower, reader) = (Follower::new(&db.connect(), "p"), db.connect());
    reader.run("BEGIN; SELECT FROM p");
    db.run("SET lock_timeout = '200ms'");
    db.fails("ALTER TABLE p DETACH PARTITION p_high CONCURRENTLY").with_code("55P03");
    reader.run("COMMIT");
    db.fails(&follower.query()).with_code(NOT_READY).naming("p_high");
    db.run("RESET lock_timeout");
    db.run("ALTER TABLE p DETACH PARTITION p_high FINALIZE");
    follower.assert_must_restart();
}
