//! Past each limit of docs/limits.md comes a clear error, and the backend lives on.

use asql_peers::HttpServer;

use crate::harness::{Conn, Db, Server, Thing, wait_until};

const PAST_A_LIMIT: &str = "54000";
const TOO_DEEP: &str = "54001";
const TOO_MANY_COLUMNS: &str = "54011";
const BAD_TEMPLATE: &str = "22023";

const SUMS: &str = "SELECT k, sum(v)::int AS v FROM t GROUP BY 1";
const NOTHING: &str = "DO SELECT TO CURRENT_USER";

/// Every test here has a server to itself, since a failure may be a crash.
fn database() -> Db {
    let db = Server::private(&[]).database();
    db.run("CREATE TABLE t (k int, v int); INSERT INTO t VALUES (1, 1); CREATE CELLS counts ON t KEY k (v COUNT)");
    db.thing("sums", "KEY k", SUMS);
    db
}

fn list(length: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..length).map(item)).join(separator)
}

/// In a transaction that is rolled back, after a write and its commit-time work.
fn outcome(db: &Conn, sql: &str) -> Option<String> {
    db.run("BEGIN");
    let failure = db.try_rows(sql).and_then(|_| db.try_rows("INSERT INTO t VALUES (1, 1); VERIFY THING sums")).err();
    db.run("ROLLBACK");
    failure.map(|failure| format!("{} {}", failure.fields().code().code(), failure.fields().message()))
}

/// `statement` makes one of the given size.
#[track_caller]
fn assert_limit(db: &Conn, most: usize, error: &str, statement: impl Fn(usize) -> String) {
    assert_eq!(outcome(db, &statement(most)), None);
    let refusal = outcome(db, &statement(most + 1)).expect("it was accepted");
    assert!(refusal.contains(error), "{refusal}");
}

#[test]
fn a_statement_has_a_size() {
    let padded = |bytes: usize| format!("SHOW{}THINGS", " ".repeat(bytes - "SHOWTHINGS".len()));
    let db = database();
    assert_limit(&db, 1 << 20, "54000 statement is too long", padded);
    assert_limit(&db, 1 << 20, "54000 statement is too long", |bytes| format!("SELECT asql.run('{}')", padded(bytes)));
}

#[test]
fn deep_nesting_is_an_error_wherever_it_stands() {
    let db = database();
    let places = [
        "CREATE THING x KEY k AS SELECT k, sum(@) FROM t GROUP BY 1",
        "CREATE THING x KEY k AS SELECT k, count(*) FROM t WHERE @ > 0 GROUP BY 1",
        "CREATE THING x KEY k AS SELECT k, sum(v) AS v FROM t GROUP BY 1 WHEN @ > 0 DO SELECT TO CURRENT_USER",
        "CREATE CELLS x ON t KEY k (s SUM(@))",
        "CREATE CELLS x ON t KEY k (b BIT ANY v > 0) ON RISE b DO SELECT KEY + @ FROM t TO CURRENT_USER",
        "WHAT IF (UPDATE t SET v = @)",
        "SHOW CELLS counts WHERE @ > 0",
    ];
    // PostgreSQL's parser lets the middle one through, which leaves it to the extension's own recursion.
    let sum = |terms: usize| format!("v{}", "+v".repeat(terms));
    for place in places {
        let nested = |expression: &str| outcome(&db, &place.replace('@', expression));
        assert_eq!(nested(&sum(100)), None, "{place}");
        assert!(nested(&sum(3000)).is_none_or(|error| error.starts_with(TOO_DEEP)), "{place}");
        assert!(nested(&sum(100_000)).is_some_and(|error| error.starts_with(TOO_DEEP)), "{place}");
        let brackets = format!("{}v{}", "(".repeat(100_000), ")".repeat(100_000));
        assert!(nested(&brackets).is_some_and(|error| error.starts_with("42601 memory exhausted")), "{place}");
    }
    let subqueries = format!("{}t{}", "(SELECT * FROM ".repeat(1500), ") t".repeat(1500));
    db.fails(&format!("CREATE THING x KEY k AS SELECT k, sum(v) FROM {subqueries} GROUP BY 1")).with_code(TOO_DEEP);
}

#[test]
fn a_long_line_of_functions_that_name_each_other_is_an_error() {
    let db = database();
    // The least that PostgreSQL allows, so that a short line is too long.
    db.run(
        "SET max_stack_depth = '100kB'; SET check_function_bodies = off;
         DO $$ BEGIN FOR n IN 1..2000 LOOP
             EXECUTE format('CREATE FUNCTION f%s() RETURNS int IMMUTABLE LANGUAGE plpgsql
                                 AS ''BEGIN RETURN 1; RETURN f%s(); END''', n, n + 1);
         END LOOP; END $$",
    );
    db.fails("CREATE THING x KEY k AS SELECT k, sum(v + f1()) FROM t GROUP BY 1").with_code(TOO_DEEP);
    db.run("RESET max_stack_depth; CREATE THING x KEY k AS SELECT k, sum(v + f1990()) FROM t GROUP BY 1");
}

#[test]
fn lists_have_a_length() {
    let db = database();
    let lists = [
        ("CREATE THING x KEY k READS @ AS SELECT k, count(*) FROM t GROUP BY 1", "t", ","),
        ("DROP THING IF EXISTS @", "absent#", ","),
        ("DROP QUEUE IF EXISTS @", "absent#", ","),
        ("WHAT IF (@)", "DELETE FROM t", ";"),
        ("CREATE QUEUE x DO (@) TO CURRENT_USER", "SELECT", ";"),
        ("CREATE QUEUE x NOTIFY 'http://127.0.0.1' @", "HEADER 'A#: b'", " "),
        ("CREATE TABLE u (doc jsonb); CREATE MIGRATION x ON u (doc) (@)", "new# WAS old#", ","),
    ];
    for (statement, item, separator) in lists {
        assert_limit(&db, 1000, "54000 a list can have at most 1000 items", |length| {
            statement.replace('@', &list(length, separator, |n| item.replace('#', &n.to_string())))
        });
    }
    db.fails(&format!("CREATE RULES ON t (v{})", " MIN 0".repeat(1001))).with_code(PAST_A_LIMIT).with_hint();
    assert_eq!(db.rows(&format!("SHOW THING sums KEYS ({})", list(50_000, ",", |key| key.to_string()))).len(), 1);
}

#[test]
fn columns_bits_and_actions_have_a_number() {
    let db = database();
    let set = |cells: usize, cell: &str| {
        format!("CREATE CELLS x ON t KEY k ({})", list(cells, ",", |n| format!("c{n} {cell}")))
    };
    let thing = |columns: usize| {
        format!(
            "CREATE THING x KEY k AS SELECT k, {} FROM t GROUP BY 1",
            list(columns, ",", |n| format!("sum(v + {n}) c{n}"))
        )
    };
    assert_limit(&db, 64, "54000 a set can have at most 64 bits", |bits| set(bits, "BIT ANY v > 0"));
    assert_limit(&db, 256, "54000 a set can have at most 256 actions", |actions| {
        set(1, "BIT ANY v > 0") + &format!(" ON RISE c0 {NOTHING}").repeat(actions)
    });
    assert_limit(&db, 256, "54000 a thing can have at most 256 actions", |actions| {
        thing(1) + &format!(" WHEN c0 > 0 {NOTHING}").repeat(actions)
    });
    assert_eq!(outcome(&db, &thing(300)), None);
    db.fails(&thing(1500)).with_code(PAST_A_LIMIT).naming("row is too big");
    for columns in [1600, 20_000] {
        db.fails(&thing(columns)).with_code(TOO_MANY_COLUMNS);
        db.fails(&set(columns, "COUNT")).with_code(TOO_MANY_COLUMNS);
    }
}

#[test]
fn a_chain_has_a_length_however_it_grows() {
    let db = database();
    let link = |name: &str, source: &str| {
        format!("CREATE OR REPLACE THING {name} KEY k AS {}", SUMS.replace(" t ", &format!(" {source} ")))
    };
    db.run("CREATE VIEW start AS SELECT k, v FROM t");
    db.run(&link("link1", "start"));
    (2..=32).for_each(|n| db.run(&link(&format!("link{n}"), &format!("link{}", n - 1))));
    for longer in [link("link33", "link32"), link("link1", "sums"), "CREATE OR REPLACE VIEW start AS TABLE sums".into()]
    {
        db.fails(&longer).with_code(PAST_A_LIMIT).naming("at most 32 things");
    }
    // A new backend compiles the whole chain at once, and inside the transaction each link runs its query.
    db.connect().assert_follows(&Thing::new("link32", SUMS), &["INSERT INTO t VALUES (1, 2), (2, 3)"]);
}

#[test]
fn things_that_share_ancestors_are_each_looked_at_once() {
    let db = database();
    db.run(&format!("CREATE THING a1 KEY k AS {SUMS}; CREATE THING b1 KEY k AS {SUMS}"));
    for (below, level) in (1..).zip(2..=30) {
        for side in ["a", "b"] {
            let query = format!("SELECT k, max(a.v) AS v FROM a{below} a JOIN b{below} USING (k) GROUP BY 1");
            db.run(&format!("CREATE THING {side}{level} KEY k AS {query}"));
        }
    }
    db.run("INSERT INTO t VALUES (1, 2)");
    db.assert_current(&Thing::new("a30", SUMS));
}

#[test]
fn a_template_has_a_number_of_fields_and_any_depth() {
    let receiver = HttpServer::start();
    let db = database();
    let queue = |body: &str| format!("CREATE QUEUE x NOTIFY '{}' BODY '{body}'", receiver.url("/"));
    let fields = |count| queue(&format!("[{}]", list(count, ",", |_| "{{id}}".into())));
    assert_limit(&db, 1000, "22023 a template can have at most 1000 fields", fields);
    db.fails(&queue(&"[".repeat(400_000))).with_code(BAD_TEMPLATE).naming("not valid JSON");

    let nested = |inside: &str| format!("{}{inside}{}", "[".repeat(400_000), "]".repeat(400_000));
    db.run(&queue(&nested("{{payload}}")));
    db.run("SELECT asql.push('x', '7')");
    assert!(receiver.wait_for(1)[0].body == nested("7"));
}

#[test]
fn a_payload_has_a_size_and_a_depth() {
    let receiver = HttpServer::start();
    let db = database();
    db.run(&format!("CREATE QUEUE plain; CREATE QUEUE calls TRIES 1 NOTIFY '{}'", receiver.url("/")));
    db.run("CREATE QUEUE work DO INSERT INTO t VALUES (2, length(JOB.payload::text)) TO CURRENT_USER");
    assert_limit(&db, 1 << 20, "54000 a job's payload and key are longer", |bytes| {
        format!("SELECT asql.push('plain', to_jsonb(repeat('x', {bytes} - 2)))")
    });

    let push = |queue: &str, depth: usize| {
        format!("SELECT asql.push('{queue}', '{}{}')", "[".repeat(depth), "]".repeat(depth))
    };
    db.fails(&push("plain", 400_000)).with_code(TOO_DEEP);
    for (queue, depth) in [("calls", 5000), ("calls", 128), ("calls", 127), ("work", 5000)] {
        db.run(&push(queue, depth));
    }
    wait_until("every job has had its try", || db.holds("NOT EXISTS (SELECT FROM asql.jobs WHERE state <> 'dead')"));
    assert_eq!(db.rows("SELECT last_error FROM asql.jobs"), ["the payload is nested more than 127 deep"; 2]);
    assert_eq!(receiver.requests().len(), 1);
    assert_eq!(db.row("SELECT v FROM t WHERE k = 2"), "10000");
}
