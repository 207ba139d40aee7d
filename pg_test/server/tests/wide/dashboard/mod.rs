//! examples/live-dashboard, in a browser. `ASQL_SCREENSHOT=path` also saves a picture of it.

mod browser;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use crate::harness::{Db, Server};
use browser::Browser;

const SHOP: &str = include_str!("../../../../../examples/live-dashboard/shop.sql");
const PRODUCTS: &str = "tbody th";

struct Dashboard(Child);

impl Dashboard {
    /// Also gives its address.
    fn start(db: &Db) -> (Dashboard, String) {
        let database = format!("host={} user=postgres dbname={}", db.server.dir().display(), db.name);
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["run", "--quiet", "--package", "asql-live-dashboard", "--", &database, "0"]);
        let mut dashboard = Dashboard(cargo.stdout(Stdio::piped()).spawn().unwrap());
        let url = BufReader::new(dashboard.0.stdout.take().unwrap()).lines().next();
        (dashboard, url.expect("the dashboard did not start").unwrap())
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[track_caller]
fn wait_for_totals(browser: &mut Browser, db: &Db) {
    let totals = db.row(
        "SELECT to_char(coalesce(sum(qty * cents), 0) / 100.0, 'FM$999,990.00'), to_char(count(*), 'FM999,990')
         FROM orders JOIN products ON products.id = product",
    );
    browser.wait_for("#revenue, #orders", &Vec::from_iter(totals.split('|')));
}

#[test]
fn the_page_follows_the_tables_without_a_reload() {
    let db = Server::shared().database_without_extension();
    db.run(SHOP);
    let (_dashboard, url) = Dashboard::start(&db);
    let mut browser = Browser::open(&url, &db.server.dir().join(format!("chromium-{}", db.name)));
    wait_for_totals(&mut browser, &db);
    browser.wait_for("#status", &["Live"]);
    browser.evaluate("window.wasHere = true");

    db.run("INSERT INTO orders (product, qty) VALUES (3, 2)");
    wait_for_totals(&mut browser, &db);
    browser.wait_for(".changed th", &["Cardamom bun"]);
    if let Some(path) = env::var_os("ASQL_SCREENSHOT") {
        browser.evaluate("document.getAnimations().forEach(flash => { flash.pause(); flash.currentTime = 300 })");
        fs::write(path, browser.screenshot()).unwrap();
    }

    let name = "<img src=x onerror=\"window.wasHere = false\"> &amp;\n\ndata: <b>bun</b>";
    db.run(&format!(
        "DELETE FROM orders WHERE product NOT IN (1, 3); UPDATE products SET name = '{name}' WHERE id = 3"
    ));
    browser.wait_for(PRODUCTS, &["Flat white", name]);

    // The cursor is refused, and then the connection lost.
    db.run("DROP LIVE ON sales; DELETE FROM orders WHERE product = 3; CREATE LIVE ON sales; UPDATE orders SET qty = 9");
    browser.wait_for(PRODUCTS, &["Flat white"]);
    let follower = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%asql.changes%'";
    assert!(db.holds(&format!("bool_or(pg_terminate_backend(pid, 60000)) {follower} AND pid <> pg_backend_pid()")));
    db.run("TRUNCATE orders");
    browser.wait_for(PRODUCTS, &[]);
    wait_for_totals(&mut browser, &db);
    assert_eq!(browser.evaluate("window.wasHere"), true);
}
