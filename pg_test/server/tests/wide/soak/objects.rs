//! The Things, sets and queues under test.

use crate::harness::{Db, Thing};

pub struct Objects {
    pub things: Vec<Thing>,
    pub into_table: Thing,
    pub sets: Vec<Thing>,
    /// The table of each set.
    pub set_tables: Vec<&'static str>,
    /// A `CREATE OR REPLACE` for each object.
    pub definitions: Vec<String>,
}

fn record(act: &str, key: &str, value: &str) -> String {
    format!("DO INSERT INTO happened VALUES ('{act}', {key}, {value}) TO CURRENT_USER")
}

impl Objects {
    pub fn create(db: &Db, url: &str) -> Objects {
        db.run(include_str!("schema.sql"));
        let call = |act: &str, key: &str, value: &str| {
            format!(r#"NOTIFY '{url}' BODY '["{act}", "{{{{{key}}}}}", "{{{{{value}}}}}"]'"#)
        };
        let mut definitions = vec![
            format!(
                "QUEUE bookings TRIES 100 CONCURRENCY 4 {}",
                record("queue: bookings", "JOB.payload", "JOB.payload")
            ),
            format!("QUEUE parcels TRIES 100 CONCURRENCY 16 {}", call("queue: parcels", "payload", "payload")),
            "QUEUE chores CONCURRENCY 16".to_owned(),
        ];

        let mut thing = |name: &str, clauses: &str, query: &str, actions: &str| {
            definitions.push(format!("THING {name} {clauses} AS {query} {actions}"));
            Thing::new(name, query)
        };
        let things = vec![
            thing(
                "order_totals",
                "KEY orderno INTO order_report",
                "SELECT orderno, count(*) AS lines, count(*) FILTER (WHERE NOT picked) AS open,
                        sum(qty * price) AS worth, max(qty) AS most FROM lines GROUP BY 1",
                "",
            ),
            thing(
                "progress",
                "KEY orderno",
                "SELECT orderno, sum(lines) AS lines, sum(open) AS open FROM order_totals GROUP BY 1",
                &format!("WHEN open = 0 {}", record("order: chained Thing, SQL", "THING.key", "THING.lines")),
            ),
            thing(
                "rep_totals",
                "KEY rep",
                "SELECT rep, count(*) AS lines, sum(qty) AS qty, min(price) AS cheapest
                 FROM customers JOIN orders ON customer = customers.id JOIN lines USING (orderno) GROUP BY 1",
                "",
            ),
            thing("rep_sizes", "KEY size", "SELECT lines / 20 AS size, sum(qty) AS qty FROM rep_totals GROUP BY 1", ""),
            thing(
                "variety",
                "KEY customer KEEP 1 DAYS",
                "SELECT customer, count(DISTINCT qty) AS kinds FROM orders LEFT JOIN large_lines USING (orderno) GROUP BY 1",
                "",
            ),
            thing(
                "balances",
                "KEY account KEEP 1 DAYS",
                "SELECT account, sum(amount) AS balance FROM entries GROUP BY 1",
                &format!(
                    "WHEN balance < 0 AS overdrawn {} WHEN balance > 50 AS rich {}",
                    record("account: Thing, SQL", "THING.key", "THING.balance"),
                    call("account: Thing, webhook", "key", "balance"),
                ),
            ),
            thing("levels", "KEY sensor", "SELECT sensor, avg(level), max(level) FROM readings GROUP BY 1", ""),
        ];

        let mut set_tables = Vec::new();
        let mut set = |name: &str, table: &'static str, key: &str, cells: &[&str], actions: &str| {
            definitions.push(format!("CELLS {name} ON {table} KEY {key} ({}) {actions}", cells.join(", ")));
            set_tables.push(table);
            Thing::set(name, table, key, cells)
        };
        let flag = record("account: set, SQL", "CELLS.key", "CELLS.balance");
        let sets = vec![
            set(
                "picking",
                "lines",
                "orderno",
                &["total COUNT", "least_qty MIN(qty)", "ready BIT ALL picked"],
                &format!(
                    "ON RISE ready {} ON FALL ready {} ON RISE ready {}",
                    record("order: set, SQL", "CELLS.key", "'rise'"),
                    record("order: set, SQL", "CELLS.key", "'fall'"),
                    call("order: set, webhook", "key", "edge"),
                ),
            ),
            set(
                "flags",
                "entries",
                "account",
                &["balance SUM(amount)", "flagged BIT ANY amount > 70"],
                &format!(
                    "ON RISE flagged {flag} ON FALL flagged {flag} ON RISE flagged {}",
                    call("account: set, webhook", "key", "balance"),
                ),
            ),
            set("gauges", "readings", "sensor", &["total COUNT", "peak MAX(level)", "calm BIT NONE level > 900"], ""),
        ];

        let definitions = Vec::from_iter(definitions.iter().map(|rest| format!("CREATE OR REPLACE {rest}")));
        definitions.iter().for_each(|definition| db.run(definition));
        Objects { into_table: things[0].read_from("order_report"), things, sets, set_tables, definitions }
    }
}
