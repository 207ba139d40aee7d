//! Sources that are written by logical replication.

use super::every_kind::{EveryKind, big_line, drain, history};
use super::recipes::Recipe;
use super::servers::{self, LOGICAL, catch_up, unsubscribe};
use crate::harness::{Db, NO_ROWS, Server, Thing, shop};

fn subscribe(subscriber: &Db, publisher: &Db, options: &str) {
    let address = publisher.address();
    subscriber.run(&format!("CREATE SUBSCRIPTION s CONNECTION '{address}' PUBLICATION p WITH ({options})"));
    catch_up(subscriber, &[publisher]);
}

/// A publisher that does not even have the library.
fn stock_publisher(settings: &[(&str, &str)]) -> Db {
    Server::private(&[LOGICAL, &[("shared_preload_libraries", "")], settings].concat()).database_without_extension()
}

#[test]
fn a_publication_of_all_tables_is_exact_on_both_sides_and_no_job_runs_twice() {
    let all = EveryKind::on(&servers::private(LOGICAL));
    let (publisher, subscriber) = (&all.db, servers::private(LOGICAL).database_without_extension());
    subscriber.psql(&publisher.dump(&["--schema-only"]));
    subscriber.run("SELECT asql.resume()");
    publisher.run("CREATE PUBLICATION p FOR ALL TABLES; SELECT asql.hold()");
    let order = all.start_work(publisher);
    let assert_follows = || {
        catch_up(&subscriber, &[publisher]);
        let rows = "TABLE lines ORDER BY id; TABLE ran ORDER BY id";
        assert_eq!(subscriber.rows(rows), publisher.rows(rows));
        all.assert_current_in(&subscriber);
        assert_eq!(subscriber.rows("TABLE asql.job; TABLE asql.act_log; TABLE asql.secret; TABLE asql.cron"), NO_ROWS);
        assert!(!subscriber.holds("asql.is_held()"));
    };
    subscribe(&subscriber, publisher, "copy_data = true");
    assert_follows();
    publisher.run("SELECT asql.resume()");
    all.assert_work_done(publisher, order);
    assert_follows();
    assert_eq!(history(&subscriber, order).len(), 1);

    let changes = ["REFRESH THING watched", "PAUSE THING totals", "RESUME THING totals", "TRUNCATE lines, kept"];
    changes.iter().for_each(|change| publisher.run(change));
    all.assert_works();
    assert_follows();
    unsubscribe(&subscriber);
    assert!(!subscriber.server.log().contains("ERROR"), "{}", subscriber.server.log());
}

#[test]
fn a_subscriber_acts_on_streamed_and_prepared_transactions_once_they_commit() {
    let publisher = stock_publisher(&[("logical_decoding_work_mem", "64kB")]);
    publisher.run(&format!("{}; CREATE PUBLICATION p FOR TABLE lines", shop::TABLES));
    let all = EveryKind::on(&servers::private(LOGICAL));
    let subscriber = &all.db;
    subscriber.run("TRUNCATE lines");
    publisher.run(&big_line(4000));
    subscriber.run(&format!("ALTER DATABASE {} SET asql.act = on", subscriber.name));
    subscribe(subscriber, &publisher, "streaming = on, two_phase = true");
    subscriber.until("subtwophasestate = 'e' FROM pg_subscription");
    assert_eq!(drain(subscriber), ["big 4000", "rise 4000"]);
    let flood = "INSERT INTO lines (orderno) SELECT 1 FROM generate_series(1, 1000)";
    let steps: [(String, &[&str]); 7] = [
        (format!("BEGIN; {}; SAVEPOINT s; {flood}; ROLLBACK TO s; COMMIT", big_line(5000)), &["big 5000", "rise 5000"]),
        (format!("BEGIN; {flood}; ROLLBACK"), &[]),
        (format!("BEGIN; {}; PREPARE TRANSACTION 'p'", big_line(5001)), &[]),
        ("ROLLBACK PREPARED 'p'".into(), &[]),
        (format!("BEGIN; {flood}; UPDATE lines SET picked = 0 WHERE id = 5000; PREPARE TRANSACTION 'p'"), &[]),
        ("COMMIT PREPARED 'p'".into(), &["big 1", "fall 5000"]),
        ("TRUNCATE lines".into(), &["fall 4000"]),
    ];
    for (step, edges) in steps {
        println!("{step}");
        publisher.run(&step);
        catch_up(subscriber, &[&publisher]);
        assert_eq!(subscriber.rows("TABLE totals ORDER BY 1"), publisher.rows(&format!("{} ORDER BY 1", shop::TOTALS)));
        subscriber.assert_exact(&all.set);
        assert_eq!(drain(subscriber), edges);
    }

    subscriber.thing("inverse", "KEY orderno", "SELECT orderno, sum(1 / qty) FROM lines GROUP BY orderno");
    publisher.run("INSERT INTO lines (orderno, qty, picked) VALUES (1, 0, -1)");
    subscriber.until("apply_error_count > 0 FROM pg_stat_subscription_stats");
    subscriber.run("PAUSE THING inverse");
    subscriber.until("EXISTS (TABLE lines)");
    unsubscribe(subscriber);
    all.assert_works();
}

#[test]
fn the_recipe_runs_as_printed_and_racing_publishers_make_one_edge_for_each_key() {
    let (eu, us) = (stock_publisher(&[]), stock_publisher(&[]));
    let hub = servers::private(LOGICAL).database_without_extension();
    let addresses = [("host=eu dbname=shop", &*eu.address()), ("host=us dbname=shop", &us.address())];
    let database = format!("DATABASE {}", hub.name);
    let settle = || {
        if hub.holds("EXISTS (SELECT FROM pg_subscription)") {
            catch_up(&hub, &[&eu, &us]);
            hub.until("NOT EXISTS (TABLE asql.jobs)");
        }
    };
    let real = [addresses[0], addresses[1], ("DATABASE shop", &database)];
    Recipe::under("Keeping Things on a subscriber").run(&[("eu", &eu), ("us", &us), ("hub", &hub)], &real, settle);

    let sell = |region| {
        format!(
            "DO $$ BEGIN FOR i IN 1..200 LOOP INSERT INTO sales VALUES ('{region}', 10 + i, 'item ' || i % 20, 6); COMMIT; END LOOP; END $$"
        )
    };
    [eu.start(&sell("eu")), us.start(&sell("us"))].into_iter().for_each(|selling| selling.finish());
    settle();
    hub.assert_current(&Thing::new("sold", "SELECT item, sum(qty) AS qty FROM sales GROUP BY item"));
    assert_eq!(hub.row("SELECT count(*), count(DISTINCT item) FROM best_sellers"), "21|21");
    unsubscribe(&hub);
}
