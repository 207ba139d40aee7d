//! `WHEN` acts once each time its condition turns true for a row, and nothing else does.

use std::thread;

use asql_peers::{HttpServer, SmtpOptions, SmtpServer};
use serde_json::json;

use super::{LOWER, RAISE, history, json, shop, totals, when_big};
use crate::harness::acts::note;
use crate::harness::shop::{SALES, SHARES, TOTALS, VARIETY};
use crate::harness::{Gate, NO_ROWS, Thing, sqlstate};

#[test]
fn a_row_acts_each_time_its_condition_turns_true() {
    let db = shop();
    let thing = totals(&db, "", &when_big());
    db.assert_incremental(&thing, || {
        db.assert_notes(&[
            ("UPDATE lines SET qty = 6 WHERE id = 1", &[]),
            (RAISE, &["big 1 10"]),
            ("UPDATE lines SET qty = qty + 1 WHERE id IN (1, 4)", &[]),
            (LOWER, &[]),
            (RAISE, &["big 1 10"]),
            ("INSERT INTO lines (orderno, qty) VALUES (8, 20), (9, NULL), (NULL, 30)", &["big 30", "big 8 20"]),
            ("UPDATE lines SET qty = 40 WHERE orderno = 9", &["big 9 40"]),
            ("UPDATE lines SET orderno = 2 WHERE orderno = 8", &["big 2 25"]),
            ("DELETE FROM lines", &[]),
            ("INSERT INTO lines (orderno, qty) VALUES (3, 12)", &["big 3 12"]),
        ]);
    });
}

#[test]
fn a_row_that_is_not_there_meets_no_condition() {
    let db = shop();
    totals(&db, "", &format!("WHEN qty IS NULL OR line_count < 2 {}", note("KEY")));
    db.assert_notes(&[
        ("DELETE FROM lines WHERE orderno = 1", &[]),
        ("INSERT INTO lines (orderno, qty) VALUES (1, NULL)", &["1"]),
        ("DELETE FROM lines WHERE id IN (4, 5)", &["3"]),
    ]);
}

#[test]
fn only_the_net_difference_of_a_commit_is_an_edge() {
    let db = shop();
    let thing = totals(&db, "INTO kept", &when_big());
    for read in ["SELECT", "TABLE totals", "TABLE kept"] {
        let higher = "UPDATE lines SET qty = 17 WHERE id = 1";
        db.assert_notes(&[
            (&format!("BEGIN; {RAISE}; {read}; ROLLBACK"), &[]),
            (&format!("BEGIN; {RAISE}; {read}; {LOWER}; COMMIT"), &[]),
            (&format!("BEGIN; SAVEPOINT s; {RAISE}; {read}; ROLLBACK TO s; COMMIT"), &[]),
            (&format!("BEGIN; {RAISE}; {read}; SAVEPOINT s; {LOWER}; {read}; ROLLBACK TO s; COMMIT"), &["big 1 10"]),
            (&format!("BEGIN; {LOWER}; {read}; {RAISE}; COMMIT"), &[]),
            (LOWER, &[]),
            (&format!("BEGIN; {RAISE}; SAVEPOINT s; {read}; RELEASE s; {higher}; COMMIT"), &["big 1 20"]),
            (LOWER, &[]),
        ]);
    }
    db.assert_current(&thing);
}

#[test]
fn every_strategy_and_every_link_of_a_chain_has_edges() {
    let db = shop();
    let sum_of = |source| format!("SELECT 0 AS k, sum(qty) AS qty FROM {source} GROUP BY 1");
    let things = [
        ("totals", "KEY orderno INTO kept", TOTALS, "qty >= 10"),
        ("sales", "KEY salesman", SALES, "qty > 20"),
        ("variety", "KEY orderno", VARIETY, "items = 3"),
        ("shares", "KEY orderno", SHARES, "percent > 40"),
        ("over_thing", "KEY k", &sum_of("totals"), "qty > 25"),
        ("over_table", "KEY k", &sum_of("kept"), "qty > 25"),
    ]
    .map(|(name, clauses, query, condition)| {
        db.thing(name, clauses, &format!("{query} WHEN {condition} {}", note(&format!("'{name}', KEY"))));
        Thing::new(name, query)
    });
    db.assert_notes(&[
        (
            "INSERT INTO lines (orderno, item, qty) VALUES (1, 'cam', 5)",
            &["over_table 0", "over_thing 0", "sales ann", "shares 1", "totals 1", "variety 1"],
        ),
        ("UPDATE orders SET salesman = 'ben'", &["sales ben"]),
    ]);
    db.assert_current(&things);
}

#[test]
fn each_row_of_a_key_has_edges_of_its_own() {
    let db = shop();
    let query = "SELECT orderno, item, sum(qty) AS qty FROM lines GROUP BY orderno, item";
    db.run(&format!("CREATE THING t KEY orderno AS {query} WHEN qty > 5 {}", note("KEY, THING.item")));
    db.assert_notes(&[
        ("UPDATE lines SET qty = 9 WHERE orderno = 3", &["3 cog", "3 nut"]),
        ("UPDATE lines SET item = 'cam' WHERE item = 'cog'", &["3 cam"]),
    ]);
}

#[test]
fn a_commit_of_many_keys_acts_for_each_once() {
    let db = shop();
    totals(&db, "", &when_big());
    db.run(
        "SET work_mem = '64kB'; INSERT INTO lines (orderno, qty) SELECT g, 1 + g % 10 FROM generate_series(4, 3003) g",
    );
    let mut expected = db.rows("SELECT 'big ' || orderno || ' 10' FROM lines WHERE qty = 10");
    expected.sort();
    assert_eq!(db.take_notes(), expected);
}

#[test]
fn clauses_run_in_order_and_acts_shows_their_labels() {
    let db = shop();
    let heads = ["qty > 7", "qty > 6 AS big", "CASE WHEN qty > 8 THEN true END AS big", "qty > 99 AS huge"];
    let clauses: Vec<_> = (1..).zip(heads).map(|(n, head)| format!("WHEN {head} {}", note(&n.to_string()))).collect();
    totals(&db, "", &clauses.join("\n"));
    db.run(RAISE);
    assert_eq!(db.take_notes_in_order(), ["1", "2", "3"]);

    let show = "SHOW THING totals ACTS";
    assert_eq!(db.column_names(show), ["at", "id", "key", "act", "result", "tries", "would"]);
    let mut acts = db.pick(&["act", "key", "tries", "would"], show);
    acts.sort();
    assert_eq!(acts, ["big 2|1|1|NULL", "big|1|1|NULL", "when|1|1|NULL"]);
    assert_eq!(db.number("SELECT count(*) FROM asql.acts WHERE source = 'totals'"), 3);
}

#[test]
fn parameters_have_their_types_and_the_values_of_the_edge() {
    let db = shop();
    let values =
        "pg_typeof(KEY), THING.key = KEY, KEY + 1, pg_typeof(THING.worth), THING.worth, THING.\"All items\"[2]";
    db.run(&format!(
        "CREATE THING t KEY placed AS
           SELECT placed, sum(qty * price) AS worth, array_agg(item ORDER BY item) AS \"All items\"
           FROM orders JOIN lines USING (orderno) GROUP BY placed
         WHEN worth > 10 {}",
        note(values)
    ));
    db.run("SELECT asql.hold(); SET DateStyle = 'SQL, DMY'");
    db.run(RAISE);
    db.run("DELETE FROM lines");
    db.assert_notes(&[("SELECT asql.resume()", &["date t 2024-01-16 numeric 10.875 nut"])]);
}

#[test]
fn a_webhook_gets_the_default_body_or_a_template() {
    let receiver = HttpServer::start();
    let db = shop();
    let (plain, shaped) = (receiver.url("/plain"), receiver.url("/{{set}}/{{bit}}/{{edge}}/{{key}}"));
    let body = r#"{"text": "{{line_count}} lines", "qty": {{qty}}}"#;
    totals(&db, "", &format!("WHEN qty = 10 NOTIFY '{plain}' WHEN qty = 11 AS odd NOTIFY '{shaped}' BODY '{body}'"));
    db.run(RAISE);
    let request = receiver.wait_for(1).remove(0);
    let id = json(request.header("webhook-id").unwrap());
    let values = json!({"line_count": 2, "qty": 10});
    let expected = json!({"set": "totals", "key": "1", "bit": "when", "edge": "rise", "id": id, "values": values});
    assert_eq!(json(&request.body), expected);

    db.run("INSERT INTO lines (orderno) VALUES (1)");
    let request = receiver.wait_for(2).remove(1);
    assert_eq!(request.path, "/totals/odd/rise/1");
    assert_eq!(json(&request.body), json!({"text": "3 lines", "qty": 11}));
}

#[test]
fn a_thing_over_a_join_mails_the_address_in_its_own_column() {
    let server = SmtpServer::start(SmtpOptions::default());
    let db = shop();
    db.run(&format!(
        "CREATE MAILER office HOST '127.0.0.1' PORT {} FROM 'shop@example.com' SECURITY 'none';
         CREATE THING spending KEY customer AS
           SELECT c.id AS customer, lower(c.name) || '@example.com' AS email, sum(l.qty) AS qty
           FROM customers c JOIN orders o ON o.customer = c.id JOIN lines l USING (orderno) GROUP BY c.id
         WHEN qty >= 15 AS loyal MAIL office TO '{{{{email}}}}'
           SUBJECT 'You are {{{{bit}}}}' BODY '{{{{qty}}}} so far'",
        server.port()
    ));
    db.run(RAISE);
    let mail = server.wait_for(1).remove(0);
    assert_eq!(mail.to, ["ada@example.com"]);
    assert_eq!(mail.header("Subject").unwrap(), "You are loyal");
    assert!(mail.data.contains("\r\n\r\n15 so far"), "{}", mail.data);
}

#[test]
fn a_failed_action_is_tried_again_by_its_keys_next_change() {
    let db = shop();
    totals(&db, "", &when_big());
    db.run("ALTER TABLE notes ADD CONSTRAINT broken CHECK (false)");
    db.run(RAISE);
    db.until("EXISTS (SELECT FROM asql.jobs WHERE last_error LIKE '%broken%')");
    db.run("UPDATE asql.job SET run_at = now() + '1 hour'; ALTER TABLE notes DROP CONSTRAINT broken");
    assert_eq!(db.row("SELECT failed, last_error LIKE '%broken%' FROM asql.things"), "1|t");
    db.run("INSERT INTO lines (orderno) VALUES (1)");
    db.until("EXISTS (TABLE notes)");
    assert_eq!(db.take_notes(), ["big 1 10"]);
}

#[test]
fn act_existing_acts_on_the_rows_for_which_a_label_is_newly_true() {
    let db = shop();
    let create = |rest: &str| format!("CREATE OR REPLACE THING totals KEY orderno AS {TOTALS} {rest}");
    let (big, wider) = (when_big(), when_big().replace(">= 10", ">= 5"));
    let long = format!("WHEN line_count > 2 AS long {}", note("'long', KEY"));
    db.assert_notes(&[
        (&create(&big), &[]),
        ("DROP THING totals", &[]),
        (&format!("BEGIN; {}; ROLLBACK", create(&format!("{big} ACT EXISTING"))), &[]),
        (&create(&format!("{big} ACT EXISTING")), &["big 3 12"]),
        (&create(&format!("{big} ACT EXISTING")), &[]),
        (&create(&format!("{long} {wider} ACT EXISTING")), &["big 1 5", "big 2 5", "long 3"]),
        ("REFRESH THING totals", &[]),
    ]);
}

#[test]
fn replacing_is_quiet_keeps_waiting_jobs_and_changes_the_condition() {
    let db = shop();
    totals(&db, "", &when_big());
    db.run(&format!("SELECT asql.hold(); {RAISE}"));
    totals(&db, "", &when_big().replace(">= 10", "<= 5"));
    db.assert_notes(&[("SELECT asql.resume()", &["big 1 10"]), (LOWER, &["big 1 5"]), (RAISE, &[])]);
    totals(&db, "", "");
    db.assert_notes(&[(LOWER, &[]), (RAISE, &[])]);
}

#[test]
fn bulk_work_stays_quiet_unless_it_asks() {
    let db = shop();
    db.run(
        "CREATE TABLE parts (part int, k int) PARTITION BY LIST (part);
         CREATE TABLE part1 PARTITION OF parts FOR VALUES IN (1); CREATE TABLE part2 PARTITION OF parts DEFAULT;
         INSERT INTO parts VALUES (1, 1), (2, 1)",
    );
    let query = "SELECT k, count(*) AS n FROM parts GROUP BY k";
    db.run(&format!("CREATE THING t KEY k AS {query} WHEN n = 1 {}", note("KEY")));
    let refill = "INSERT INTO parts VALUES (2, 1)";
    let (detach, attach) =
        ("ALTER TABLE parts DETACH PARTITION part2", "ALTER TABLE parts ATTACH PARTITION part2 DEFAULT");
    db.assert_notes(&[
        ("SET LOCAL asql.act = off; INSERT INTO parts VALUES (1, 2)", &[]),
        ("TRUNCATE part2", &[]),
        (refill, &[]),
        ("SET LOCAL asql.act = on; TRUNCATE part2", &["1"]),
        (refill, &[]),
        (detach, &[]),
        (attach, &[]),
        (&format!("SET LOCAL asql.act = on; {detach}"), &["1"]),
        (attach, &[]),
        // A reload acts for what it changed, not for what it put back.
        ("TRUNCATE parts; INSERT INTO parts VALUES (1, 1), (2, 1), (1, 2), (1, 3)", &["3"]),
    ]);
    db.assert_current(&Thing::new("t", query));
}

#[test]
fn the_clock_acts_through_the_query_or_the_condition_when_refresh_moves_it() {
    let db = shop();
    db.run("UPDATE orders SET placed = date '2124-03-01' + orderno");
    db.set_clock("2124-03-01 13:00+00");
    db.run(&format!(
        "CREATE THING due KEY customer
           AS SELECT customer, count(*) AS n FROM orders WHERE placed <= current_date GROUP BY 1 WHEN n > 1 {};
         CREATE THING oldest KEY customer
           AS SELECT customer, min(placed) AS placed FROM orders GROUP BY 1 WHEN placed < current_date {}",
        note("'due', KEY"),
        note("'late', KEY"),
    ));
    let days: [(_, &[&str]); 4] = [(2, &[]), (3, &["due 1", "late 1"]), (4, &[]), (5, &["late 2"])];
    for (day, expected) in days {
        db.set_clock(&format!("2124-03-0{day} 00:00+00"));
        db.assert_notes(&[("REFRESH THING due; REFRESH THING oldest", expected)]);
    }
}

#[test]
fn the_clock_acts_when_the_worker_moves_it() {
    let db = shop();
    db.run("CREATE TABLE beats (host text, at timestamptz)");
    db.run(&format!(
        "CREATE THING pulse KEY host EVERY '1 second' AS SELECT host, max(at) AS at FROM beats GROUP BY host
         WHEN at < now() {}",
        note("KEY")
    ));
    db.run("INSERT INTO beats VALUES ('silent', now()), ('alive', now() + '1 hour')");
    db.until("EXISTS (TABLE notes)");
    assert_eq!(db.take_notes(), ["silent"]);
}

#[test]
fn two_writers_that_turn_one_row_make_one_edge() {
    let add = |qty| format!("INSERT INTO lines (orderno, qty) VALUES (9, {qty})");
    let order = "INSERT INTO orders VALUES (9, 1, 'cat')".to_owned();
    let races = [
        ("orderno", TOTALS, [add(5), add(5)], "big 9 10"),
        ("orderno", TOTALS, [add(10), add(1)], "big 9 10"),
        ("salesman", SALES, [order.clone(), add(10)], "big cat 10"),
        ("orderno", VARIETY, [add(10), order], "big 9 10"),
    ];
    for (key, query, writes, edge) in races {
        let db = shop();
        db.run(&format!("CREATE THING t KEY {key} AS {query} {}", when_big()));
        let (gate, conns) = (Gate::new(&db), [db.connect(), db.connect()]);
        for level in ["READ COMMITTED", "REPEATABLE READ"] {
            for (conn, write) in conns.iter().zip(&writes) {
                conn.begin(level);
                conn.run(write);
            }
            gate.commit_together(&conns[0], &conns[1]).finish();
            assert_eq!(db.take_notes(), [edge], "{level}: {writes:?}");
            db.assert_current(&Thing::new("t", query));
            db.run("DELETE FROM lines WHERE orderno = 9; DELETE FROM orders WHERE orderno = 9");
        }
    }
}

#[test]
fn edges_and_history_of_a_hot_key_follow_the_order_of_the_commits() {
    let db = shop();
    let action = note("THING.qty");
    let thing =
        totals(&db, "KEEP 1 DAYS", &format!("WHEN qty % 2 = 0 AS even {action} WHEN qty % 2 = 1 AS odd {action}"));
    thread::scope(|scope| {
        for conn in [(); 4].map(|()| db.connect()) {
            scope.spawn(move || (0..50).for_each(|_| conn.run("INSERT INTO lines (orderno) VALUES (1)")));
        }
    });
    assert_eq!(db.take_notes_in_order(), (6..=205).map(|qty| qty.to_string()).collect::<Vec<_>>());
    assert_eq!(history(&db, "totals", "1"), (5..205).map(|qty| format!("{qty}>{}", qty + 1)).collect::<Vec<_>>());
    db.assert_current(&thing);
}

#[test]
fn an_error_in_a_condition_fails_the_write_and_names_the_thing_and_the_key() {
    let db = shop();
    let thing = totals(&db, "", &format!("WHEN 1 / qty > 0 {}", note("KEY")));
    let failure = db.fails("INSERT INTO lines (orderno, qty) VALUES (4711, 0)");
    failure.with_code(sqlstate::DIVISION_BY_ZERO).naming("totals").naming("4711");
    db.assert_current(&thing);
}

#[test]
fn a_function_in_a_condition_is_followed_through_ddl() {
    let db = shop();
    db.run("CREATE FUNCTION is_big(bigint) RETURNS boolean IMMUTABLE RETURN $1 >= 10");
    let thing = totals(&db, "", &when_big().replace("qty >= 10", "is_big(qty)"));
    db.fails("DROP FUNCTION is_big").with_code(sqlstate::DEPENDENT_OBJECTS).naming("totals");
    db.assert_notes(&[
        ("ALTER FUNCTION is_big RENAME TO is_large; ALTER FOREIGN TABLE totals RENAME TO sums", &[]),
        (RAISE, &["big 1 10"]),
        ("CREATE OR REPLACE FUNCTION is_large(bigint) RETURNS boolean IMMUTABLE RETURN $1 <= 5", &[]),
        (LOWER, &["big 1 5"]),
    ]);
    assert!(db.status(&thing.read_from("sums"), "definition").contains("is_large"));
}

#[test]
fn dropping_a_thing_leaves_no_job_act_or_object() {
    let db = shop();
    let before = db.footprint();
    totals(&db, "KEEP 1 DAYS", &when_big());
    db.assert_notes(&[(RAISE, &["big 1 10"])]);
    db.run("SELECT asql.hold(); INSERT INTO lines (orderno, qty) VALUES (2, 5)");
    db.run("DROP THING totals");
    assert_eq!(db.rows("SELECT id FROM asql.job UNION ALL SELECT id FROM asql.acts"), NO_ROWS);
    assert_eq!(db.footprint(), before);
}

#[test]
fn a_clause_is_checked_at_create() {
    let db = shop();
    let refuse = |clause: &str| db.fails(&format!("CREATE THING t KEY orderno AS {TOTALS} WHEN {clause}"));
    let condition = |condition: &str| refuse(&format!("{condition} DO SELECT 1 TO CURRENT_USER"));
    condition("picked > 1").with_code(sqlstate::UNDEFINED_COLUMN).at("picked");
    condition("qty + 1").with_code(sqlstate::DATATYPE_MISMATCH).at("qty + 1");
    condition("absent(qty)").with_code(sqlstate::UNDEFINED_FUNCTION).at("absent");
    condition("qty > > 1").with_code(sqlstate::SYNTAX_ERROR).at("> 1");
    condition("").with_code(sqlstate::SYNTAX_ERROR).with_position();
    for part in ["rank() OVER ()", "(SELECT 1)", "random()", "length(current_user)"] {
        condition(&format!("qty > {part}")).as_refusal().at(part);
    }
    refuse("qty > 1").with_code(sqlstate::SYNTAX_ERROR).with_position();
    refuse("qty > 1 AS big SHADOW").with_code(sqlstate::SYNTAX_ERROR).at("SHADOW");
    refuse("qty > 1 DO DELETE FROM absent TO CURRENT_USER").with_code(sqlstate::UNDEFINED_TABLE).at("absent");
    refuse("qty > 1 DO SELECT THING.absent TO CURRENT_USER").as_refusal().at("THING.absent");
    refuse("qty > 1 MAIL absent TO 'a@example.com' SUBJECT 's' BODY 'b'").as_refusal().naming("absent");
    let receiver = HttpServer::start();
    let url = format!("'{}'", receiver.url("/{{absent}}"));
    refuse(&format!("qty > 1 NOTIFY {url}")).naming("absent").at(&url);
    assert_eq!(db.things(), NO_ROWS);
}

#[test]
fn an_aggregate_in_a_condition_is_refused_where_it_stands() {
    let db = shop();
    let create = format!("CREATE THING t KEY orderno AS {TOTALS} WHEN qty > max(qty) {}", note("KEY"));
    db.fails(&create).with_code(sqlstate::GROUPING_ERROR).at("max(qty)");
}
