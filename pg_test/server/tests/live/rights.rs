//! A follower learns only what it could select.

use super::{Follower, PARTITIONED, TABLE};
use crate::harness::shop::TOTALS;
use crate::harness::sqlstate::INSUFFICIENT_PRIVILEGE;
use crate::harness::{Db, NO_ROWS};

/// Alice may read the odd ids.
fn notes() -> (Db, Follower) {
    let db = Db::with(
        "CREATE TABLE notes (id int PRIMARY KEY, owner text, body text);
         INSERT INTO notes VALUES (1, 'alice'), (2, 'bob'), (3, 'alice'), (4, 'bob');
         GRANT SELECT ON notes TO alice, bob;
         ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON notes USING (owner = current_user);
         CREATE LIVE ON notes",
    );
    let follower = Follower::new(&db.connect_as("alice"), "notes");
    (db, follower)
}

#[test]
fn following_takes_select_on_every_column() {
    let db = Db::with(TABLE);
    let alice = db.connect_as("alice");
    for grant in ["INSERT, UPDATE, DELETE, TRIGGER", "SELECT (id)"] {
        db.run(&format!("GRANT {grant} ON t TO alice"));
        alice.fails("SELECT asql.changes('t')").with_code(INSUFFICIENT_PRIVILEGE);
    }
    db.run("GRANT SELECT (v) ON t TO alice");
    let mut follower = Follower::new(&alice, "t");
    follower.follow(&alice, &["DELETE FROM t WHERE id = 1"]);
    db.run("REVOKE SELECT (v) ON t FROM alice; DELETE FROM t");
    alice.fails(&follower.query()).with_code(INSUFFICIENT_PRIVILEGE);
    for table in ["asql.live_log", "asql.live_state"] {
        alice.fails(&format!("TABLE {table}")).with_code(INSUFFICIENT_PRIVILEGE);
    }
}

#[test]
fn a_thing_or_set_is_followed_without_rights_on_its_source() {
    let db = Db::shop();
    let alice = db.connect_as("alice");
    for name in [db.totals().name, db.picking().name] {
        db.run(&format!("CREATE LIVE ON {name}"));
        alice.fails(&format!("SELECT asql.changes('{name}')")).with_code(INSUFFICIENT_PRIVILEGE);
        db.run(&format!("GRANT SELECT ON {name} TO alice"));
        Follower::new(&alice, &name).follow(&db, &["INSERT INTO lines (orderno) VALUES (1)"]);
    }
}

#[test]
fn only_the_owner_makes_it_live_and_only_readers_see_that() {
    let db = Db::with("GRANT CREATE ON SCHEMA public TO alice");
    let (alice, bob) = (db.connect_as("alice"), db.connect_as("bob"));
    alice.run("CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); GRANT INSERT, TRIGGER ON t TO bob");
    bob.fails("CREATE LIVE ON t").with_code(INSUFFICIENT_PRIVILEGE).at("t");
    alice.run("CREATE LIVE ON t; CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)");
    bob.fails("DROP LIVE IF EXISTS ON t").with_code(INSUFFICIENT_PRIVILEGE);
    assert_eq!(bob.rows("TABLE asql.lives"), NO_ROWS);
    assert_eq!(alice.rows("TABLE asql.lives"), ["t|t|CREATE LIVE ON t CHANNEL 't'"]);
    Follower::new(&alice, "t").follow(&bob, &["INSERT INTO t VALUES (2)"]);
    alice.run("DROP LIVE ON t");
}

#[test]
fn nothing_is_heard_of_a_hidden_row() {
    let (db, mut alice) = notes();
    let writes = [
        "INSERT INTO notes VALUES (6, 'bob'), (8, NULL)",
        "UPDATE notes SET body = 'secret' WHERE id = 2",
        "UPDATE notes SET id = 10 WHERE id = 4",
        "DELETE FROM notes WHERE id IN (2, 8)",
    ];
    for write in writes {
        db.run(write);
        assert_eq!(alice.catch_up(), NO_ROWS, "{write}");
    }
    db.run("TRUNCATE notes");
    assert_eq!(alice.catch_up(), [r#"-{"id": 1}"#, r#"-{"id": 3}"#]);
}

#[test]
fn a_row_that_changes_hands_goes_for_one_and_comes_for_the_other() {
    let (db, mut alice) = notes();
    let mut bob = Follower::new(&db.connect_as("bob"), "notes");
    db.run("UPDATE notes SET owner = 'bob' WHERE id = 1");
    db.run("UPDATE notes SET body = 'his now' WHERE id = 1");
    assert_eq!(alice.catch_up(), [r#"-{"id": 1}"#]);
    assert_eq!(bob.catch_up(), [r#"+{"id": 1}"#]);
    alice.follow(&db, &["DELETE FROM notes WHERE id = 3; INSERT INTO notes VALUES (3, 'bob')"]);
    alice.follow(&db, &["INSERT INTO notes VALUES (5, 'alice'); UPDATE notes SET body = 'hers' WHERE id = 5"]);
}

#[test]
fn policies_of_every_kind_decide_who_hears_that_a_row_is_gone() {
    let db = Db::with(
        "CREATE TABLE t (id int PRIMARY KEY, team int);
         CREATE SCHEMA private;
         CREATE TABLE private.members (team int, member text);
         INSERT INTO private.members VALUES (1, 'alice'), (2, 'alice'), (3, 'bob');
         ALTER TABLE private.members ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON private.members USING (member = current_user);
         CREATE FUNCTION private.is_public(t) RETURNS boolean LANGUAGE sql RETURN $1.team = 0;
         GRANT SELECT ON t, private.members TO alice;
         ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY by_team ON t FOR SELECT USING (EXISTS (SELECT FROM private.members m WHERE m.team = t.team));
         CREATE POLICY by_row ON t TO alice USING (private.is_public(t));
         CREATE POLICY by_setting ON t AS RESTRICTIVE USING (team <> current_setting('app.barred')::int);
         CREATE POLICY for_bob ON t TO bob USING (true);
         CREATE POLICY for_deleting ON t FOR DELETE USING (true);
         INSERT INTO t SELECT i, i FROM generate_series(0, 4) i;
         CREATE LIVE ON t",
    );
    let alice = db.connect_as("alice");
    alice.run("SET app.barred = 2");
    let mut follower = Follower::new(&alice, "t");
    db.run("DELETE FROM t");
    assert_eq!(follower.catch_up(), [r#"-{"id": 0}"#, r#"-{"id": 1}"#]);
}

#[test]
fn a_change_of_policies_restarts_followers() {
    let (db, mut alice) = notes();
    let changes = [
        "ALTER POLICY own ON notes USING (id > 1)",
        "CREATE POLICY low ON notes AS RESTRICTIVE USING (id < 4)",
        "ALTER POLICY low ON notes TO bob",
        "DROP POLICY low ON notes",
        "ALTER TABLE notes OWNER TO alice",
        "ALTER TABLE notes FORCE ROW LEVEL SECURITY",
        "ALTER TABLE notes DISABLE ROW LEVEL SECURITY",
    ];
    for change in changes {
        println!("{change}");
        db.run(change);
        alice.assert_must_restart();
    }
}

#[test]
fn policies_on_a_partitioned_table_and_an_into_table() {
    let db = Db::shop();
    db.run(PARTITIONED);
    db.thing("with_table", "KEY orderno INTO kept", TOTALS);
    db.run(
        "CREATE LIVE ON kept; GRANT SELECT ON p, kept TO alice;
         ALTER TABLE p ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON p USING (v = 'c');
         ALTER TABLE kept ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON kept USING (qty > 10)",
    );
    let alice = db.connect_as("alice");
    let (mut of_p, mut of_kept) = (Follower::new(&alice, "p"), Follower::new(&alice, "kept"));
    db.run("DELETE FROM p; DELETE FROM lines");
    assert_eq!(of_p.catch_up(), [r#"-{"id": 11}"#]);
    assert_eq!(of_kept.catch_up(), [r#"-{"orderno": 3}"#]);
}

#[test]
fn a_callers_search_path_changes_nothing() {
    let (db, mut alice) = notes();
    db.run("CREATE SCHEMA hers AUTHORIZATION alice");
    alice.conn.run(
        "SET search_path = hers, pg_catalog, public;
         CREATE FUNCTION always(text, name) RETURNS boolean LANGUAGE sql RETURN true;
         CREATE OPERATOR = (FUNCTION = always, LEFTARG = text, RIGHTARG = name);
         CREATE TABLE changes0 (id int)",
    );
    db.run("DELETE FROM notes WHERE id < 3");
    assert_eq!(alice.catch_up(), [r#"-{"id": 1}"#]);
}

#[test]
fn a_policy_on_a_system_column_makes_followers_start_again() {
    let (db, mut follower) = notes();
    db.run("ALTER POLICY own ON notes USING (owner = current_user AND tableoid <> 0)");
    follower.assert_must_restart();
    db.run("DELETE FROM notes WHERE id = 1");
    follower.assert_must_restart();
}

#[test]
fn the_trigger_privilege_does_not_decide_what_is_live() {
    let db = Db::with(&format!("{TABLE}; CREATE TABLE u (id int PRIMARY KEY); GRANT TRIGGER ON t, u TO alice"));
    for table in ["t", "u"] {
        let trigger = format!(
            "CREATE OR REPLACE TRIGGER asql_live AFTER INSERT OR UPDATE OR DELETE ON {table}
             FOR EACH ROW EXECUTE FUNCTION asql.live('hers')"
        );
        db.connect_as("alice").fails(&trigger).with_code(INSUFFICIENT_PRIVILEGE).naming("must be owner");
    }
}
