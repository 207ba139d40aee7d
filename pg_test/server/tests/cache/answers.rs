use super::*;
use crate::harness::{ISOLATION_LEVELS, sqlstate, wait_until};

#[test]
fn the_answer_is_what_jsonb_agg_gives() {
    let db = blog();
    db.run("CREATE TABLE long AS SELECT string_agg(md5(n::text), '') AS body FROM generate_series(1, 3000) n");
    for query in [
        "SELECT * FROM posts ORDER BY score DESC",
        "TABLE long",
        "VALUES (1.50, 'é', NULL::int), ('NaN', '\"', 2)",
        "SELECT p, ARRAY[p], '{\"a\": [1]}'::json AS j, timestamptz '2020-01-01', ROW(1, 'x') AS r FROM posts p",
        "SELECT FROM posts",
        "SELECT 1 WHERE false",
    ] {
        let expected = db.row(&format!("SELECT coalesce(jsonb_agg(q), '[]') FROM ({query}) q"));
        let cached = format!("SELECT asql.cache('k', 600, $q${query}; -- the end$q$)");
        assert_eq!([db.row(&cached), db.row(&cached)], [expected.clone(), expected]);
        assert_eq!(uncache(&db, "k"), 1, "{query}");
    }
}

#[test]
fn another_connection_gets_the_answer_without_touching_the_table() {
    let db = blog();
    let first = ask(&db, "top", TOTAL);
    db.run("UPDATE posts SET score = 0; ANALYZE posts; BEGIN; LOCK posts");
    assert_eq!(ask(&db.connect(), "top", TOTAL), first);
    assert_eq!(total(&first), 30);
}

#[test]
fn an_answer_expires_by_the_shorter_of_the_two_lifetimes() {
    let db = blog();
    let brief = db.row(&call_for("0.05", "brief", TOTAL));
    wait_until("the answer expires", || ask(&db, "brief", TOTAL) != brief);
    let lasting = db.row(&call_for("'infinity'", "lasting", TOTAL));
    assert_ne!(db.row(&call_for("0", "lasting", TOTAL)), lasting);
    assert_eq!(ask(&db, "lasting", TOTAL), lasting);
    wait_until("the answer is too old", || db.row(&call_for("0.05", "lasting", TOTAL)) != lasting);
}

#[test]
fn uncache_forgets_by_prefix_and_counts_the_keys_that_had_an_answer() {
    let db = blog();
    let keys = ["/posts", "/posts/1", "/post", "/users/posts", "top", ""];
    let before = keys.map(|key| ask(&db, key, TOTAL));
    ask(&db, "/posts/1", "SELECT 1");
    db.run(&call_for("0.000001", "/posts/expired", TOTAL));
    db.fails(&call("/posts/failed", "SELECT 1 / 0"));
    assert_eq!(uncache(&db, "/posts"), 2);
    let kept: Vec<_> = keys.iter().zip(before).map(|(key, before)| ask(&db, key, TOTAL) == before).collect();
    assert_eq!(kept, [false, false, true, true, true, true]);
    assert_eq!([uncache(&db, "/p%"), uncache(&db, "/"), uncache(&db, "/")], [0, 6, 0]);

    db.run("SELECT count(asql.cache('n' || n, 600, 'SELECT 1')) FROM generate_series(1, 1000) n");
    assert_eq!([uncache(&db, "n1"), uncache(&db, "")], [112, 888]);
}

#[test]
fn a_key_gives_no_answer_to_another_query_or_under_other_settings() {
    let db = blog();
    db.run("CREATE SCHEMA other; CREATE TABLE other.posts AS SELECT 7 AS score");
    let first = ask(&db, "k", TOTAL);
    assert_eq!(total(&ask(&db, "k", "SELECT 1 AS total")), 1);
    db.run("SET search_path = other");
    assert_eq!(total(&ask(&db, "k", TOTAL)), 7);
    for setting in ["TimeZone = 'Asia/Tokyo'", "DateStyle = 'ISO, DMY'", "IntervalStyle = iso_8601"] {
        db.run(&format!("RESET ALL; SET {setting}"));
        assert_ne!(ask(&db, "k", TOTAL), first, "{setting}");
    }
    db.run("RESET ALL");
    assert_eq!(ask(&db, "k", TOTAL), first);
}

#[test]
fn a_name_that_has_come_to_mean_something_else_is_read_again() {
    let db = blog();
    db.run(
        "CREATE SCHEMA early; SET search_path = early, public;
         CREATE FUNCTION public.bonus() RETURNS int LANGUAGE sql RETURN 0;
         CREATE VIEW public.scores AS SELECT score FROM posts",
    );
    let query = "SELECT sum(score) + bonus() AS total FROM scores";
    for (change, expected) in [
        ("CREATE OR REPLACE FUNCTION public.bonus() RETURNS int LANGUAGE sql RETURN 1", 31),
        ("CREATE OR REPLACE VIEW public.scores AS SELECT score FROM posts WHERE id = 1", 11),
        ("CREATE TABLE early.scores AS SELECT 4 AS score", 5),
        ("DROP TABLE early.scores; CREATE TABLE early.scores AS SELECT 5 AS score", 6),
    ] {
        assert!(is_kept(&db, "k", query));
        db.run(change);
        assert_eq!(total(&ask(&db, "k", query)), expected, "{change}");
    }
    db.run("ALTER TABLE early.scores DROP COLUMN score");
    db.fails(&call("k", query)).with_code(sqlstate::UNDEFINED_COLUMN);
}

#[test]
fn a_temporary_table_is_neither_shared_nor_passed_over() {
    let (db, query) = (blog(), TOTAL);
    let (shared, other) = (ask(&db, "k", query), db.connect());
    other.run("CREATE TEMP TABLE unrelated ()");
    assert_eq!(ask(&other, "k", query), shared);
    other.run("CREATE TEMP TABLE posts AS SELECT 1 AS score");
    assert_eq!(total(&ask(&other, "k", query)), 1);
    assert!(!is_kept(&other, "k", query));
    assert_eq!(ask(&db, "k", query), shared);
}

#[test]
fn uncommitted_rows_are_returned_but_never_stored() {
    let db = blog();
    let (before, other) = (ask(&db, "before", TOTAL), db.connect());
    db.run("BEGIN; SAVEPOINT s; UPDATE posts SET score = 0; RELEASE s");
    assert_eq!(total(&ask(&db, "k", TOTAL)), 0);
    assert_eq!(ask(&db, "before", TOTAL), before);
    assert_eq!(total(&ask(&other, "k", TOTAL)), 30);
    db.run("ROLLBACK");

    db.run(
        "CREATE FUNCTION wipe() RETURNS bigint LANGUAGE sql
           AS 'UPDATE posts SET score = 0; SELECT sum(score) FROM posts'",
    );
    db.run("BEGIN");
    assert_eq!(total(&ask(&db, "writes", "SELECT wipe() AS total")), 0);
    assert_eq!(uncache(&other, "writes"), 0);
    db.run("ROLLBACK");
    assert!(!is_kept(&db, "locks", "SELECT * FROM posts FOR UPDATE"));
}

#[test]
fn read_only_transactions_keep_and_forget_at_every_isolation_level() {
    let db = blog();
    for isolation in ISOLATION_LEVELS {
        // Other tests' commits may leave a snapshot in doubt against the last `uncache`.
        wait_until("an answer is kept", || {
            db.run(&format!("BEGIN READ ONLY, ISOLATION LEVEL {isolation}"));
            let kept = is_kept(&db, isolation, TOTAL);
            assert_eq!(uncache(&db, isolation), i64::from(kept));
            db.run("COMMIT");
            kept
        });
    }
}

#[test]
fn bad_arguments_say_what_is_wrong() {
    let db = blog();
    for (arguments, code, words) in [
        ("NULL, 1, 'SELECT 1'", "22004", "the key"),
        ("'k', NULL, 'SELECT 1'", "22004", "seconds"),
        ("'k', 1, NULL", "22004", "the query"),
        ("'k', -1, 'SELECT 1'", "22023", "-1 seconds"),
        ("'k', 'NaN', 'SELECT 1'", "22023", "NaN seconds"),
        ("repeat('k', 4097), 1, 'SELECT 1'", "54000", "4096 bytes"),
        ("'k', 1, 'SELECT $1'", "42P02", "$1"),
        ("'k', 1, 'SELECT * FROM missing'", sqlstate::UNDEFINED_TABLE, "missing"),
    ] {
        db.fails(&format!("SELECT asql.cache({arguments})")).with_code(code).naming(words);
    }
    for query in [
        "",
        "SELECT 1; SELECT 2",
        "DELETE FROM posts RETURNING *",
        "WITH gone AS (DELETE FROM posts RETURNING *) TABLE gone",
        "SELECT 1 INTO copied",
        "COMMIT",
    ] {
        db.fails(&format!("SELECT asql.cache('k', 1, '{query}')")).as_refusal().naming("one SELECT").with_hint();
    }
    let failure = db.fails("SELECT asql.cache('k', 1, 'SELECT 1 +')");
    let position = postgres::error::ErrorPosition::Internal { position: 11, query: "SELECT 1 +".into() };
    assert_eq!(failure.fields().position(), Some(&position));
    db.fails("SELECT asql.uncache(NULL)").with_code("22004").naming("the prefix");
    assert!(is_kept(&db, &"k".repeat(4096), TOTAL));
}

#[test]
fn a_query_that_asks_for_itself_fails_like_any_endless_recursion() {
    let db = Db::with(
        "CREATE FUNCTION again() RETURNS jsonb LANGUAGE plpgsql
           AS $$ BEGIN RETURN asql.cache('k', 600, 'SELECT again()'); END $$",
    );
    db.run("SET max_stack_depth = '500kB'");
    db.fails("SELECT again()").with_code("54001");
    assert!(is_kept(&db, "k", "SELECT 1"));
}
