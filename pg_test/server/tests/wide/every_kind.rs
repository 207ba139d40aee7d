//! A database with every kind of object and with jobs waiting, for tests that carry one to another version.

use asql_peers::{HttpServer, SmtpOptions, SmtpServer};

use crate::harness::{Db, NO_ROWS, Server, Thing, wait_until};

/// What must read the same afterwards.
const KEPT: &str = "
    SELECT id, source, act, payload, tries FROM asql.jobs ORDER BY id;
    SELECT name, owner, created_at FROM asql.secrets; SELECT name, owner, definition FROM asql.mailers;
    SELECT cron, owner, definition FROM asql.crons; SELECT queue, definition FROM asql.queues ORDER BY 1;
    SELECT definition FROM asql.lives; SHOW RULES; TABLE accounts_now; SHOW THING totals HISTORY 1";

pub struct EveryKind {
    pub db: Db,
    things: Vec<Thing>,
    set: Thing,
    paused: Thing,
    kept: Vec<String>,
    live_cursor: String,
    web: HttpServer,
    mail: SmtpServer,
}

impl EveryKind {
    pub fn create(server: &Server) -> Self {
        let (web, mail, db) = (HttpServer::start(), SmtpServer::start(SmtpOptions::default()), server.database());
        db.run(include_str!("every_kind.sql"));
        let totals = "SELECT orderno, sum(qty) AS qty, min(price), avg(price), sum(took) AS took FROM lines GROUP BY 1";
        db.run(&format!(
            "CREATE THING totals KEY orderno KEEP 7 DAYS AS {totals}
             WHEN qty > 100 AS large DO INSERT INTO acted VALUES ('large ' || KEY) TO CURRENT_USER"
        ));
        let joined = "SELECT customer, count(*), max(state) FROM orders JOIN lines USING (orderno) GROUP BY 1";
        let listed = "SELECT orderno, array_agg(doubled(qty) ORDER BY id) FROM lines GROUP BY 1";
        let things = vec![
            Thing::new("totals", totals),
            db.thing("joined", "KEY customer INTO joined_rows", joined),
            db.thing("listed", "KEY orderno", listed),
            db.thing("chained", "KEY odd", "SELECT orderno % 2 AS odd, sum(qty) FROM totals GROUP BY 1"),
            db.thing("dated", "KEY due", "SELECT placed < current_date AS due, count(*) FROM orders GROUP BY 1"),
        ];
        let paused = db.thing("resting", "KEY orderno", "SELECT orderno, count(*) FROM lines GROUP BY 1");
        let cells = ["n COUNT", "heavy BIT ANY qty > 100"];
        db.run(&format!(
            "CREATE CELLS picking ON lines KEY orderno ({})
             ON RISE heavy DO INSERT INTO acted VALUES ('heavy ' || KEY) TO CURRENT_USER;
             CREATE MAILER office HOST '127.0.0.1' PORT {} SECURITY 'none' FROM 'a@b.invalid';
             CREATE QUEUE letters MAIL office TO 'c@d.invalid' SUBJECT 'kept' BODY 'text';
             CREATE QUEUE calls NOTIFY '{}'",
            cells.join(", "),
            mail.port(),
            web.url("/{{secret:token}}"),
        ));
        db.run("PAUSE THING resting; PAUSE QUEUE notes; PAUSE QUEUE letters; PAUSE QUEUE calls");
        db.run("SELECT asql.push(q, '\"kept\"') FROM unnest('{notes,letters,calls}'::regclass[]) q");
        db.run("UPDATE lines SET qty = qty + 1");
        let live_cursor = db.row("SELECT cursor FROM asql.changes('orders') LIMIT 1");
        let set = Thing::set("picking", "lines", "orderno", &cells);
        Self { kept: db.rows(KEPT), db, things, set, paused, live_cursor, web, mail }
    }

    /// Turns a Thing's condition and a set's bit, for order 2.
    pub fn write(&self) {
        self.db.run(
            "INSERT INTO lines VALUES (100, 2, 500, 0.5, '1 day'); UPDATE orders SET customer = 'z' WHERE orderno = 2",
        );
        self.db.assert_exact(&self.things);
        self.db.assert_exact(&self.set);
    }

    pub fn assert_kept(&self) {
        assert_eq!(self.db.rows(KEPT), self.kept);
        assert!(!self.db.holds("asql.is_held()"));
        self.db.assert_exact(&self.things);
        self.db.assert_exact(&self.set);
    }

    /// After `write`, with workers running.
    pub fn assert_all_works(&self) {
        let db = &self.db;
        for thing in &self.things {
            wait_until(&format!("{} is active", thing.name), || db.status(thing, "state") == "active");
        }
        db.assert_loads(&self.set);
        let writes =
            ["UPDATE lines SET qty = qty + 1, price = price + 1 WHERE id = 1", "DELETE FROM lines WHERE id = 2"];
        db.assert_incremental(&self.things[..4].to_vec(), || db.assert_follows(&self.things, &writes));
        db.assert_current(&self.set);
        assert_eq!(db.rows("TABLE joined EXCEPT TABLE joined_rows"), NO_ROWS);
        assert_eq!(db.status(&self.paused, "state"), "paused");
        db.run("RESUME THING resting");
        db.assert_current(&self.paused);

        db.run("RESUME QUEUE notes; RESUME QUEUE letters; RESUME QUEUE calls");
        wait_until("no job is left", || db.holds("NOT EXISTS (SELECT FROM asql.jobs)"));
        assert_eq!(db.rows("SELECT what FROM acted ORDER BY 1"), ["heavy 2", "kept", "large 2"]);
        assert_eq!(self.web.requests().iter().map(|request| &request.path).collect::<Vec<_>>(), ["/hush"]);
        assert_eq!(self.mail.envelopes().len(), 1);

        let changed = format!(
            "SELECT \"row\" ->> 'customer' FROM asql.changes('orders', '{}') WHERE key IS NOT NULL",
            self.live_cursor
        );
        assert_eq!(db.rows(&changed), ["z"]);
        db.fails("UPDATE orders SET customer = NULL");
        assert_eq!(db.row("SELECT asql.cache('/one', 60, 'SELECT 1 AS n')"), r#"[{"n": 1}]"#);

        // Only if its parts are still tied to it does a Thing take them along.
        db.run("DROP THING chained, totals, joined, listed, dated, resting; DROP CELLS picking");
        assert_eq!(
            db.rows("SELECT relname FROM pg_class WHERE relnamespace = 'asql_store'::regnamespace AND relkind <> 'v'"),
            NO_ROWS
        );
        assert_eq!(db.rows("SELECT tgname FROM pg_trigger WHERE tgrelid = 'lines'::regclass"), NO_ROWS);
    }
}
