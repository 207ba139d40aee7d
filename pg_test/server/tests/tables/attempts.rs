//! `asql.try_add`, `try_set` and `try_update`.

use super::*;
use crate::harness::sqlstate;

fn shop() -> Db {
    Db::with(
        "CREATE DOMAIN label AS text NOT NULL CHECK (VALUE <> '');
         CREATE TABLE makers (id int PRIMARY KEY); INSERT INTO makers VALUES (1);
         CREATE TABLE parts (id serial PRIMARY KEY, sku varchar(3) NOT NULL UNIQUE, name label, low smallint CHECK (low >= 0),
                             high int DEFAULT 9, maker int REFERENCES makers, email text, span int GENERATED ALWAYS AS (high - low) STORED,
                             CHECK (low <= high));
         CREATE UNIQUE INDEX ON parts (lower(email)) WHERE sku <> 'old';
         CREATE RULES ON parts (email EMAIL);
         INSERT INTO parts (sku, name, low, email) VALUES ('a', 'bolt', 1, 'a@b.co'), ('b', 'nut', 1, NULL)",
    )
}

#[test]
fn rows_are_added_updated_and_replaced() {
    let db = Db::with(
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, r text, t text DEFAULT 'd', tags int[], doc jsonb, n numeric)",
    );
    let row = r#"{"id": 1, "r": "'); --", "t": "d", "tags": [1, 2], "doc": {"a": null}, "n": 0.10000000000000000001}"#;
    assert_row(
        &db,
        r#"add('t', $${"r": "'); --", "tags": [1, 2], "doc": {"a": null}, "n": 0.10000000000000000001}$$)"#,
        row,
    );
    assert_row(&db, "update('t', 1, '{}')", row);
    assert_row(&db, &format!("set('t', 1, $${row}$$)"), row);
    assert_row(&db, r#"update('t', 1, '{"t": null}')"#, &row.replace(r#""d""#, "null"));
    let bare = r#"{"id": 1, "r": null, "t": "d", "tags": null, "doc": null, "n": null}"#;
    assert_row(&db, "set('t', 1, '{}')", bare);
    assert_row(&db, "add('t', '{}')", &bare.replace('1', "2"));
    assert_errors(&db, r#"update('t', 1, '{"id": 2}')"#, r#"{"id": "cannot be set"}"#);
    for call in
        ["set('t', 9, '{}')", r#"update('t', 9, '{"n": "x"}')"#, "update('t', 'x', '{}')", "update('t', NULL, '{}')"]
    {
        assert_not_found(&db, call);
    }
}

#[test]
fn an_id_may_have_any_type() {
    let db = Db::with("CREATE SCHEMA elsewhere; CREATE EXTENSION citext SCHEMA elsewhere");
    for (at, (ty, stored, id)) in [
        ("bigint", "5", "5"),
        ("smallint", "5", "'5'"),
        ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'"),
        ("date", "'2024-03-01'", "date '2024-03-01'"),
        ("char(4)", "'ab'", "'ab'"),
        ("numeric", "1.50", "1.5"),
        ("elsewhere.citext", "'Ann'", "'ANN'"),
    ]
    .into_iter()
    .enumerate()
    {
        db.run(&format!("CREATE TABLE t{at} (id {ty} PRIMARY KEY, n int); INSERT INTO t{at} VALUES ({stored})"));
        assert_eq!(
            db.row(&format!(r#"SELECT asql.try_update('t{at}', {id}, '{{"n": 7}}') #> '{{row,n}}'"#)),
            "7",
            "{ty}"
        );
    }
    let bound = db.client().query_one("SELECT asql.try_update('t0', $1, '{}') ->> 'status'", &[&"5"]).unwrap();
    assert_eq!(bound.get::<_, &str>(0), "200");
}

#[test]
fn each_kind_of_fault_comes_back_on_its_field() {
    let db = shop();
    for (fields, errors) in [
        (r#""sku": "a""#, r#""sku": "is taken""#),
        (r#""sku": null"#, r#""sku": "is required""#),
        (r#""sku": "long""#, r#""sku": "is too long""#),
        (r#""sku": ["a"]"#, r#""sku": "must be text""#),
        (r#""name": null"#, r#""name": "is required""#),
        (r#""name": """#, r#""name": "is not valid""#),
        (r#""low": 1.5"#, r#""low": "must be a whole number""#),
        (r#""low": 99999"#, r#""low": "is out of range""#),
        (r#""low": -1"#, r#""low": "is not valid""#),
        (r#""low": 10"#, r#""low": "is not valid", "high": "is not valid""#),
        (r#""maker": 2"#, r#""maker": "does not exist""#),
        (r#""email": "x""#, r#""email": "must be an email address""#),
        (r#""email": "A@B.CO""#, r#""email": "is taken""#),
        (r#""span": 1"#, r#""span": "cannot be set""#),
        (r#""Sku\"": 1"#, r#""Sku\"": "is not a known field""#),
    ] {
        let row = format!(r#"'{{"sku": "c", "name": "n", {fields}}}'"#);
        for call in
            [format!("add('parts', {row})"), format!("set('parts', 2, {row})"), format!("update('parts', 2, {row})")]
        {
            assert_errors(&db, &call, &format!("{{{errors}}}"));
        }
    }
    assert_eq!(db.rows("SELECT sku FROM parts ORDER BY 1"), ["a", "b"]);
}

#[test]
fn all_faults_are_told_at_once_and_the_transaction_goes_on() {
    let db = shop();
    db.run("BEGIN");
    assert_errors(
        &db,
        r#"add('parts', '{"sku": "a", "low": -1, "maker": 2, "email": "A@b.co"}')"#,
        r#"{"sku": "is taken", "name": "is required", "low": "is not valid", "maker": "does not exist", "email": "is taken"}"#,
    );
    assert_errors(
        &db,
        r#"add('parts', '{"name": "n", "high": "x", "email": "x", "nope": 1, "maker": 1}')"#,
        r#"{"sku": "is required", "high": "must be a whole number", "email": "must be an email address",
            "nope": "is not a known field"}"#,
    );
    // Neither a row's own values nor those outside a partial index are taken.
    let low = r#"{"low": "is not valid"}"#;
    assert_errors(&db, r#"update('parts', 1, '{"sku": "a", "email": "a@b.co", "low": -1}')"#, low);
    assert_errors(&db, r#"add('parts', '{"sku": "old", "name": "n", "email": "a@b.co", "low": -1}')"#, low);
    db.run(r#"SELECT asql.try_add('parts', '{"sku": "c", "name": "n"}'); COMMIT"#);
    assert_eq!(db.number("SELECT count(*) FROM parts"), 3);
}

#[test]
fn partitions_exclusions_and_referenced_keys_are_blamed_by_name() {
    let db = Db::with(
        "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 0) PARTITION BY RANGE (id);
         CREATE TABLE low (n int NOT NULL, id int NOT NULL); ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
         CREATE TABLE stays (t int REFERENCES t, nights int4range, note text UNIQUE, EXCLUDE USING gist (nights WITH &&));
         INSERT INTO t VALUES (1); INSERT INTO stays VALUES (1, '[1,5)')",
    );
    assert_errors(&db, r#"add('t', '{"id": 1, "n": null}')"#, r#"{"id": "is taken", "n": "is required"}"#);
    assert_errors(&db, r#"add('t', '{"id": 10}')"#, r#"{"id": "fits no partition"}"#);
    assert_errors(&db, r#"update('t', 1, '{"id": 2}')"#, r#"{"id": "is still referenced"}"#);
    assert_errors(&db, r#"add('stays', '{"nights": "[4,6)", "t": 1}')"#, r#"{"nights": "conflicts with another row"}"#);
    let long = "(SELECT jsonb_build_object('note', string_agg(md5(n::text), '')) FROM generate_series(1, 150) n)";
    assert_errors(&db, &format!("add('stays', {long})"), r#"{"note": "is too long"}"#);
}

#[test]
fn what_a_trigger_mends_is_no_fault_and_what_it_breaks_elsewhere_raises() {
    let db = shop();
    db.run(
        "CREATE FUNCTION mend() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           NEW.email := trim(NEW.email); IF NEW.high = 0 THEN INSERT INTO makers VALUES (1); END IF; RETURN NEW; END $$;
         CREATE TRIGGER mend BEFORE INSERT ON parts FOR EACH ROW EXECUTE FUNCTION mend()",
    );
    assert_errors(&db, r#"add('parts', '{"sku": "a", "name": "n", "email": " c@d.co"}')"#, r#"{"sku": "is taken"}"#);
    let failure = db.fails(r#"SELECT asql.try_add('parts', '{"sku": "c", "name": "n", "high": 0}')"#);
    assert_eq!(failure.fields().constraint(), Some("makers_pkey"));
}

#[test]
fn misuse_raises() {
    let db = Db::with("CREATE TABLE t (a int, b int, PRIMARY KEY (a, b)); CREATE VIEW v AS TABLE t");
    for (call, code) in [
        ("add('t', '[]')", INVALID_PARAMETER),
        ("add('t', NULL)", "22004"),
        ("add('v', '{}')", sqlstate::WRONG_OBJECT_TYPE),
        ("add(0, '{}')", sqlstate::WRONG_OBJECT_TYPE),
        ("set('t', 1, '{}')", "55000"),
    ] {
        db.fails(&format!("SELECT asql.try_{call}")).with_code(code);
    }
    db.fails("BEGIN READ ONLY; SELECT asql.try_add('t', '{}')").with_code(sqlstate::READ_ONLY_TRANSACTION);
}

const ADD_ANN: &str = r#"SELECT r - 'row' FROM asql.try_add('users', '{"name": "Ann", "email": "ann@example.com"}') r"#;

#[test]
fn the_second_of_two_racing_inserts_waits_and_is_told_how_the_first_ended() {
    for (isolation, end, answer) in [
        ("READ COMMITTED", "COMMIT", r#"{"errors": {"email": "is taken"}, "status": 422}"#),
        ("REPEATABLE READ", "COMMIT", r#"{"errors": {"email": "is taken"}, "status": 422}"#),
        ("READ COMMITTED", "ROLLBACK", r#"{"status": 200}"#),
    ] {
        let db = users();
        let (first, second) = (db.connect(), db.connect());
        first.begin(isolation);
        second.begin(isolation);
        assert_eq!(first.row(ADD_ANN), r#"{"status": 200}"#);
        let waiting = second.start(ADD_ANN).blocked();
        first.run(end);
        assert_eq!(waiting.outcome().unwrap(), [answer]);
        second.run("COMMIT");
        assert_eq!(db.number("SELECT count(*) FROM users"), 1);
    }
}

#[test]
fn an_update_that_waited_for_a_delete_finds_nothing() {
    let db = shop();
    db.run("BEGIN; DELETE FROM parts WHERE id = 1");
    let waiting = db.connect().start(r#"SELECT asql.try_update('parts', 1, '{"low": 2}')"#).blocked();
    db.run("COMMIT");
    assert_eq!(waiting.outcome().unwrap(), [r#"{"status": 404}"#]);
}

#[test]
fn a_cancel_and_a_deadlock_still_raise() {
    let db = users();
    let (first, second) = (db.connect(), db.connect());
    first.run(&format!("SET deadlock_timeout = '1h'; BEGIN; {ADD_ANN}"));
    let waiting = second.start(ADD_ANN).blocked();
    db.run(&format!("SELECT pg_cancel_backend({})", second.pid));
    waiting.outcome().unwrap_err().with_code(sqlstate::QUERY_CANCELED);

    let add_bob = ADD_ANN.replace("ann@", "bob@");
    second.run(&format!("SET deadlock_timeout = '10ms'; BEGIN; {add_bob}"));
    let waiting = first.start(&add_bob).blocked();
    second.fails(ADD_ANN).with_code("40P01");
    waiting.finish();
}

#[test]
fn a_value_larger_than_an_index_page_is_too_long_unless_a_trigger_wrote_it() {
    let db =
        Db::with("CREATE TABLE t (name text UNIQUE, note text UNIQUE, body text); CREATE TABLE log (note text UNIQUE)");
    let call = "add('t', (SELECT jsonb_build_object('name', 'a', 'note', long, 'body', long)
                          FROM (SELECT string_agg(md5(n::text), '') long FROM generate_series(1, 1000) n) l))";
    assert_errors(&db, call, r#"{"note": "is too long"}"#);
    db.run(
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log VALUES (NEW.body); RETURN NEW; END $$;
         CREATE TRIGGER note BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()",
    );
    db.fails(&format!("SELECT asql.try_{call}")).with_code("54000");
}
