//! Every way of writing a table reaches its followers.

use std::io::Write;

use super::{Follower, PARTITIONED, TABLE};
use crate::harness::{Db, NO_ROWS};

#[test]
fn a_follower_hears_of_each_changed_key_once_and_of_no_other() {
    let db = Db::with(TABLE);
    let mut follower = Follower::new(&db, "t");
    assert_eq!(follower.poll(), NO_ROWS);
    db.run("UPDATE t SET v = 'x' WHERE id = 1; UPDATE t SET v = 'y' WHERE id = 1");
    db.run("UPDATE t SET id = 4 WHERE id = 2");
    let changes = format!("SELECT key, row FROM ({}) _", follower.query());
    assert_eq!(
        db.rows(&changes),
        [r#"{"id": 2}|NULL"#, r#"{"id": 1}|{"v": "y", "id": 1}"#, r#"{"id": 4}|{"v": "b", "id": 4}"#]
    );
    follower.catch_up();
    assert_eq!(follower.poll(), NO_ROWS);
}

#[test]
fn statements_of_every_kind() {
    let db = Db::with(TABLE);
    db.run("CREATE TABLE parent (v text PRIMARY KEY); INSERT INTO parent VALUES ('p'), ('q')");
    let mut follower = Follower::new(&db, "t");
    let writes = [
        "INSERT INTO t VALUES (3, 'x'), (4, 'x') ON CONFLICT (id) DO UPDATE SET v = 'again'",
        "MERGE INTO t USING (VALUES (1), (5)) s (id) ON t.id = s.id
         WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id)",
        "WITH gone AS (DELETE FROM t WHERE id = 2 RETURNING *) INSERT INTO t SELECT id + 10, v FROM gone",
        "SET session_replication_role = replica; UPDATE t SET v = 'p'; RESET session_replication_role",
        "ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES parent ON UPDATE CASCADE ON DELETE CASCADE;
         UPDATE parent SET v = 'r' WHERE v = 'p'",
        "DELETE FROM parent WHERE v = 'r'",
        "INSERT INTO t SELECT generate_series(1, 2000)",
        "TRUNCATE parent CASCADE",
        "INSERT INTO t VALUES (1), (2)",
        "INSERT INTO t VALUES (3); TRUNCATE t; INSERT INTO t VALUES (2), (4)",
        "DO $$ BEGIN DELETE FROM t WHERE id = 2; COMMIT; DELETE FROM t; ROLLBACK; INSERT INTO t VALUES (9); END $$",
    ];
    follower.follow(&db, &writes);

    let mut client = db.client();
    let mut copy = client.copy_in("COPY t (id) FROM STDIN").unwrap();
    (100..1100).for_each(|id| writeln!(copy, "{id}").unwrap());
    copy.finish().unwrap();
    drop(client);
    assert_eq!(follower.catch_up().len(), 1000);
}

#[test]
fn a_deferred_trigger_and_a_deferrable_key() {
    let db = Db::with(
        "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text);
         INSERT INTO t VALUES (1, 'a'), (2, 'b');
         CREATE LIVE ON t;
         CREATE TABLE cause (id int);
         CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO t VALUES (NEW.id); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER late AFTER INSERT ON cause INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION late()",
    );
    Follower::new(&db, "t").follow(&db, &["UPDATE t SET id = 3 - id", "INSERT INTO cause VALUES (7)"]);
}

#[test]
fn keys_of_many_types() {
    let db = Db::with(
        "CREATE EXTENSION citext;
         CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
         CREATE TYPE mood AS ENUM ('sad', 'glad');
         CREATE TYPE pair AS (a int, b text);
         CREATE DOMAIN code AS varchar(9) NOT NULL CHECK (VALUE <> '');
         CREATE DOMAIN temper AS mood",
    );
    // The second value is another key, or another spelling of the first.
    let cases = [
        ("text", "'it''s \"é\"'", "''"),
        ("text", "repeat('long', 20000)", "repeat('longer', 20000)"),
        ("text COLLATE nocase", "'Ada'", "'ADA'"),
        ("citext", "'Ada'", "'ADA'"),
        ("char(5)", "'a'", "'b'"),
        ("code", "'a'", "'b'"),
        ("uuid", "md5('a')::uuid", "md5('b')::uuid"),
        ("numeric", "1.0", "1.00"),
        ("float8", "'NaN'", "'-Infinity'"),
        ("smallint", "-1", "1"),
        ("interval", "'1 day'", "'24 hours'"),
        ("timestamptz", "'2024-01-01'", "'infinity'"),
        ("bytea", "'\\x00'", "''"),
        ("mood", "'sad'", "'glad'"),
        ("temper", "'sad'", "'glad'"),
        ("int[]", "'{1,NULL}'", "'{}'"),
        ("pair", "'(1,)'", "'(,)'"),
        ("jsonb", "'{\"a\": 1}'", "'null'"),
        ("int4range", "'[1,2)'", "'empty'"),
    ];
    for (ty, first, second) in cases {
        db.run(&format!(
            "CREATE TABLE t (id {ty} PRIMARY KEY, v int); INSERT INTO t VALUES ({first}); CREATE LIVE ON t"
        ));
        let writes = [
            "UPDATE t SET v = 1",
            &format!("UPDATE t SET id = {second}"),
            &format!("TRUNCATE t; INSERT INTO t VALUES ({first})"),
            "DELETE FROM t",
        ];
        println!("{ty}");
        Follower::new(&db, "t").follow(&db, &writes);
        db.run("DROP TABLE t");
    }
}

#[test]
fn a_composite_key_with_odd_names_and_a_toasted_row() {
    let db = Db::with(
        r#"CREATE SCHEMA "My schema";
           CREATE TABLE "My schema".c (t text, dropped int, "Key 0" int, c int, is_known text, PRIMARY KEY ("Key 0", t) INCLUDE (c));
           ALTER TABLE "My schema".c DROP dropped, ALTER is_known SET STORAGE EXTERNAL;
           INSERT INTO "My schema".c VALUES ('a', 1, 0, repeat('x', 50000)), ('b', 1, 0, NULL);
           CREATE LIVE ON "My schema".c; SET search_path = "My schema""#,
    );
    let mut follower = Follower::new(&db, "c");
    db.run("UPDATE c SET t = 'z' WHERE t = 'a'");
    assert_eq!(follower.catch_up(), [r#"-{"t": "a", "Key 0": 1}"#, r#"+{"t": "z", "Key 0": 1}"#]);
    follower.follow(&db, &["UPDATE c SET c = 1", "DELETE FROM c WHERE t = 'z'"]);
}

#[test]
fn a_rolled_back_savepoint_takes_only_its_own_keys() {
    let db = Db::with(TABLE);
    let mut follower = Follower::new(&db, "t");
    // A thousand keys do not fit one row of the log, so they are written before the commit.
    db.run(
        "BEGIN; INSERT INTO t VALUES (4);
         SAVEPOINT a; INSERT INTO t VALUES (5);
           SAVEPOINT b; INSERT INTO t SELECT generate_series(1000, 2000); ROLLBACK TO b;
           SAVEPOINT c; INSERT INTO t SELECT generate_series(1000, 2000); RELEASE c;
         ROLLBACK TO a;
         SAVEPOINT d; INSERT INTO t VALUES (6); RELEASE d;
         COMMIT;
         BEGIN; INSERT INTO t SELECT generate_series(1000, 2000); ROLLBACK",
    );
    assert_eq!(follower.catch_up(), [r#"+{"id": 4}"#, r#"+{"id": 6}"#]);
}

#[test]
fn a_loop_of_exception_blocks_is_written_as_it_goes() {
    let db = Db::with(TABLE);
    let mut follower = Follower::new(&db, "t");
    db.run(
        "DO $$ BEGIN FOR i IN 11..3010 LOOP
           BEGIN INSERT INTO t VALUES (i); PERFORM 1 / (i % 3); EXCEPTION WHEN division_by_zero THEN END;
         END LOOP; END $$",
    );
    assert_eq!(follower.catch_up().len(), 2000);
    assert!(db.holds("max(length(keys)) < 2000 AND count(*) < 20 FROM asql.live_log"));
}

#[test]
fn partitions() {
    let db = Db::with(PARTITIONED);
    let writes = [
        "INSERT INTO p_high (id, v) VALUES (12, 'direct')",
        "UPDATE p SET id = 13 WHERE id = 1",
        "TRUNCATE p_high",
        "CREATE TABLE p_rest PARTITION OF p DEFAULT PARTITION BY HASH (id);
         CREATE TABLE p_leaf PARTITION OF p_rest FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         INSERT INTO p VALUES (50, 'new'), (15, 'new')",
        "TRUNCATE p_leaf",
        "INSERT INTO p_leaf VALUES (51)",
        "TRUNCATE p",
    ];
    Follower::new(&db, "p").follow(&db, &writes);
}

#[test]
fn one_partition_can_be_live_alone() {
    let db = Db::with(PARTITIONED);
    db.run("DROP LIVE ON p; CREATE LIVE ON p_high");
    let mut follower = Follower::new(&db, "p_high");
    follower.follow(&db, &["UPDATE p SET id = 12 WHERE id = 1", "UPDATE p SET id = 3 WHERE id = 11", "TRUNCATE p"]);
}

#[test]
fn an_inheritance_parent_gives_only_its_own_rows() {
    let db = Db::with(TABLE);
    let mut follower = Follower::new(&db, "t");
    db.run("CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1, 'twin'), (9, 'other')");
    db.run("DELETE FROM ONLY t WHERE id = 1");
    assert_eq!(follower.poll(), [r#"-{"id": 1}"#]);
    assert_eq!(db.number("SELECT count(*) FROM asql.changes('t')"), 2);
}
