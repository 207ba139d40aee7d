use super::*;
use crate::harness::{FORCE_PARALLEL, Server, sqlstate};

#[test]
fn answers_and_uncache_belong_to_the_current_role_in_one_database() {
    let (db, elsewhere) = (blog(), blog());
    let (alice, bob) = (db.connect_as("alice"), db.connect_as("bob"));
    let hers = ask(&alice, "k", "SELECT 1");
    for other in [&*db, &bob, &elsewhere.connect_as("alice")] {
        assert_ne!(ask(other, "k", "SELECT 1"), hers);
        assert_eq!(uncache(other, "/"), 1);
    }
    db.run(&format!(
        "CREATE FUNCTION as_alice() RETURNS jsonb SECURITY DEFINER LANGUAGE sql AS $f$ {} $f$;
         ALTER FUNCTION as_alice OWNER TO alice",
        call("k", "SELECT 1")
    ));
    assert_eq!(bob.row("SELECT as_alice()"), hers);
    assert_eq!(uncache(&bob, "/"), 0);
    db.run("SET ROLE alice");
    assert_eq!(ask(&db, "k", "SELECT 1"), hers);
    assert_eq!(uncache(&db, "/"), 1);
}

#[test]
fn a_hit_is_refused_once_the_query_would_be() {
    let db = Server::private(&[]).database();
    db.run(
        "CREATE ROLE readers; CREATE SCHEMA app; GRANT USAGE ON SCHEMA app TO alice, bob;
         CREATE TABLE app.t AS SELECT 1 AS a, 2 AS b;
         CREATE VIEW bobs AS TABLE app.t; ALTER VIEW bobs OWNER TO bob; GRANT SELECT ON bobs TO alice;
         CREATE FUNCTION reads() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT a FROM app.t); END';
         CREATE FUNCTION inlined() RETURNS int LANGUAGE sql RETURN 1;
         CREATE TABLE grouped (); GRANT SELECT ON grouped TO readers;
         CREATE THING summary KEY a AS SELECT a, count(*) FROM app.t GROUP BY a",
    );
    let nested = "SELECT asql.cache('inner', 600, 'SELECT a FROM app.t')";
    let alice = db.connect_as("alice");
    for (right, holder, query) in [
        ("SELECT ON app.t", "alice", "SELECT a FROM app.t"),
        ("SELECT (a) ON app.t", "alice", "SELECT a, b FROM app.t"),
        ("SELECT (a) ON app.t", "alice", "SELECT t FROM app.t"),
        ("SELECT (a) ON app.t", "alice", "SELECT reads()"),
        ("SELECT (a) ON app.t", "alice", nested),
        ("SELECT ON app.t", "bob", "TABLE bobs"),
        ("SELECT ON summary", "alice", "TABLE summary"),
        ("readers", "alice", "TABLE grouped"),
        ("EXECUTE ON FUNCTION inlined", "PUBLIC", "SELECT inlined()"),
        ("EXECUTE ON FUNCTION pg_ls_waldir", "alice", "SELECT count(*) FROM pg_ls_waldir()"),
        ("USAGE ON SCHEMA app", "alice", "SELECT b FROM app.t"),
    ] {
        db.run(&format!("GRANT SELECT (b) ON app.t TO alice; GRANT {right} TO {holder}"));
        // The inner answer of `nested` is then a hit, which runs nothing that could be seen.
        alice.run(query);
        alice.run("BEGIN");
        assert!(is_kept(&alice, "k", query), "{query}");
        db.run(&format!("REVOKE {right} FROM {holder}"));
        for conn in [&alice, &db.connect_as("alice")] {
            conn.assert_denied(&call("k", query));
        }
        alice.run("ROLLBACK");
    }

    let show = "SELECT asql.cache('k', 600, 'SHOW THING summary') #> '{0,count}'";
    db.run("GRANT SELECT ON summary TO alice");
    assert_eq!(alice.number(show), 1);
    db.run("REVOKE SELECT ON summary FROM alice");
    alice.assert_denied(show);
}

#[test]
fn a_database_that_has_a_dropped_ones_oid_gets_none_of_its_answers() {
    let db = Server::private(&[]).database();
    let answers = [(); 2].map(|()| {
        db.run("CREATE DATABASE reborn OID 900000");
        let conn = Conn::open(db.server.config("reborn"));
        conn.run("CREATE EXTENSION asql");
        let answer = ask(&conn, "k", "SELECT 1");
        assert_eq!(ask(&conn, "k", "SELECT 1"), answer);
        db.run("DROP DATABASE reborn WITH (FORCE)");
        answer
    });
    assert_ne!(answers[0], answers[1]);
}

#[test]
fn a_role_that_has_a_dropped_ones_name_gets_none_of_its_answers() {
    let db = Server::private(&[]).database();
    let first = ask(&db.connect_as("bob"), "k", "SELECT 1");
    db.run("DROP ROLE bob; CREATE ROLE bob LOGIN");
    assert_ne!(ask(&db.connect_as("bob"), "k", "SELECT 1"), first);
}

const POLICY: &str = "CREATE POLICY own ON posts USING (id = current_setting('app.post')::int);
                      ALTER TABLE posts ENABLE ROW LEVEL SECURITY";

#[test]
fn an_answer_that_a_policy_shaped_is_never_stored() {
    let db = blog();
    let alice = db.connect_as("alice");
    assert!(is_kept(&alice, "k", TOTAL));
    db.run(POLICY);
    db.run(&format!(
        "CREATE VIEW bobs AS {TOTAL}; ALTER VIEW bobs OWNER TO bob;
         CREATE VIEW invoked WITH (security_invoker) AS {TOTAL};
         CREATE VIEW unshaped AS {TOTAL};
         GRANT SELECT ON bobs, invoked, unshaped TO alice;
         CREATE FUNCTION planned() RETURNS bigint STABLE PARALLEL SAFE LANGUAGE plpgsql
           AS 'BEGIN RETURN ({TOTAL}); END';
         CREATE FUNCTION inlined() RETURNS SETOF bigint STABLE LANGUAGE sql AS '{TOTAL}';
         CREATE FUNCTION as_bob() RETURNS bigint SECURITY DEFINER LANGUAGE sql AS '{TOTAL}';
         ALTER FUNCTION as_bob OWNER TO bob"
    ));
    let nested = format!("SELECT asql.cache('inner', 600, '{TOTAL}') #> '{{0,total}}' AS total");
    for query in [
        TOTAL,
        "TABLE bobs",
        "TABLE invoked",
        "SELECT planned() AS total",
        "SELECT * FROM inlined() AS total",
        "SELECT as_bob() AS total",
        &nested,
    ] {
        for post in [1, 2, 1] {
            alice.run(&format!("SET app.post = {post}"));
            assert_eq!(total(&ask(&alice, "k", query)), post * 10, "{query}");
        }
        assert!(!is_kept(&alice, "k", query), "{query}");
    }
    assert!(is_kept(&alice, "k", "TABLE unshaped"));
    assert!(is_kept(&db, "k", TOTAL));
}

#[test]
fn a_policy_cannot_hide_in_a_parallel_worker() {
    let db = blog();
    db.run(&format!(
        "{POLICY};
         CREATE FUNCTION total() RETURNS bigint PARALLEL SAFE LANGUAGE plpgsql AS 'BEGIN RETURN ({TOTAL}); END'"
    ));
    let alice = db.connect_as("alice");
    alice.run(FORCE_PARALLEL);
    let workers = alice.row("SHOW max_parallel_workers");
    for post in [1, 2] {
        alice.run(&format!("SET app.post = {post}"));
        assert_eq!(total(&alice.row("SELECT asql.cache('k', 600, 'SELECT total()')")), post * 10);
    }
    alice.fails("SELECT asql.cache('k', 600, 'SELECT total() / 0')").with_code(sqlstate::DIVISION_BY_ZERO);
    assert_eq!(alice.row("SHOW max_parallel_workers"), workers);
}
