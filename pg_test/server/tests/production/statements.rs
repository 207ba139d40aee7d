//! Every statement of the language, in an order in which each succeeds.

use crate::harness::Conn;

/// `§` stands for a word that the test chooses. The rows of each statement contain the text beside it.
const TOUR: &[(&str, &str)] = &[
    ("CREATE TABLE t§ (id int PRIMARY KEY, k§ text, n int, doc jsonb)", ""),
    ("CREATE TABLE noted (what text)", ""),
    ("CREATE THING a§ KEY k§ AS SELECT k§, count(*) FROM t§ GROUP BY 1", ""),
    (
        "CREATE OR REPLACE THING a§ KEY k§ INTO i§ KEEP 1 DAYS AS SELECT k§, sum(n) AS n§ FROM t§ WHERE k§ <> 'no §' GROUP BY 1
         WHEN n§ > 5 AS big§ DO INSERT INTO noted VALUES (KEY || ' §') TO CURRENT_USER",
        "",
    ),
    ("CREATE CELLS s§ ON t§ KEY k§ (total COUNT)", ""),
    (
        "CREATE OR REPLACE CELLS s§ ON t§ KEY k§ (on§ BIT ANY k§ = 'key §')
         ON RISE on§ DO INSERT INTO noted VALUES ('rise ' || CELLS.key) TO CURRENT_USER",
        "",
    ),
    ("CREATE LIVE ON t§", ""),
    ("CREATE OR REPLACE LIVE ON t§ CHANNEL 'c§'", ""),
    ("INSERT INTO t§ VALUES (1, 'key §', 6)", ""),
    ("SELECT * FROM asql.changes('t§')", "key §"),
    ("SELECT * FROM i§", "key §"),
    ("SHOW THINGS", "a§"),
    ("SHOW THING a§ KEYS ('key §')", "t§ insert"),
    ("SHOW THING a§ HISTORY 'key §'", "n§"),
    ("SHOW THING a§ AS OF clock_timestamp()", "key §"),
    ("SHOW THING a§ ACTS", "big§"),
    ("EXPLAIN THING a§", "delta"),
    ("WHAT IF (INSERT INTO t§ VALUES (2, 'new §', 9); DELETE FROM t§ WHERE id = 1)", "new §"),
    ("WAIT THING a§ TIMEOUT 0.001", "f"),
    ("SET THING a§ SHADOW", ""),
    ("REFRESH THING a§", ""),
    ("VERIFY THING a§", ""),
    ("PAUSE THING a§", ""),
    ("RESUME THING a§", ""),
    ("SHOW CELLS", "on§"),
    ("SHOW CELLS s§ KEY 'key §'", "key §"),
    ("SHOW CELLS s§ WHERE on§", "key §"),
    ("SHOW CELLS s§ ACTS", "key §"),
    ("VERIFY CELLS s§", ""),
    ("CREATE SECRET x§ AS 'classified'", ""),
    ("CREATE OR REPLACE SECRET x§ AS 'classified §'", ""),
    ("SHOW SECRETS", "x§"),
    ("CREATE MAILER m§ HOST '127.0.0.1' FROM 'a@example.com'", ""),
    ("CREATE OR REPLACE MAILER m§ HOST '127.0.0.1' FROM 'a@example.com' FROM_NAME '§' USER 'a' PASSWORD SECRET x§", ""),
    ("SHOW MAILERS", "m§"),
    ("CREATE QUEUE q§", ""),
    ("SELECT asql.push('q§', '\"job §\"', key => '§', lane => '§')", ""),
    ("SELECT payload, asql.fail(lease, 'why §') FROM asql.claim('q§')", "job §"),
    ("SHOW QUEUE q§", "why §"),
    ("PAUSE QUEUE q§", ""),
    ("CREATE OR REPLACE QUEUE q§ DO INSERT INTO noted VALUES (JOB.payload #>> '{}') TO CURRENT_USER", ""),
    ("RETRY JOB $JOB", ""),
    ("RETRY QUEUE q§", ""),
    ("SELECT asql.push('q§', '\"never\"', delay => '1 day')", ""),
    ("CANCEL JOB $JOB", ""),
    ("SHOW QUEUES", "q§"),
    ("RESUME QUEUE q§", ""),
    ("CREATE CRON c§ '0 0 29 2 *' DO SELECT 1 TO CURRENT_USER", ""),
    ("CREATE OR REPLACE CRON c§ '0 0 29 2 *' DO INSERT INTO noted VALUES ('tick §') TO CURRENT_USER", ""),
    ("PAUSE CRON c§", ""),
    ("RESUME CRON c§", ""),
    ("RUN CRON c§", ""),
    ("SHOW CRONS", "c§"),
    ("SHOW CRON c§ ACTS", "c§"),
    ("CREATE RULES ON t§ (n MIN 0)", ""),
    ("CREATE OR REPLACE RULES ON t§ (k§ PATTERN '(key|new) §' UNIQUE)", ""),
    ("SHOW RULES", "new) §"),
    (r#"SELECT asql.try_add('t§', '{"id": 3, "k§": "§"}')"#, "k§"),
    (r#"SELECT asql.try_update('t§', 1, '{"doc": {"old§": "§"}}')"#, "old§"),
    ("CREATE MIGRATION g§ ON t§ (doc) (a WAS b)", ""),
    ("CREATE OR REPLACE MIGRATION g§ ON t§ (doc) (new§ WAS old§)", ""),
    ("SHOW MIGRATIONS", "g§"),
    ("SELECT asql.cache('§', 1, 'SELECT doc FROM g§')", "new§"),
    ("SELECT asql.uncache('§')", ""),
];

const NOTED: &str = "job §,key § §,rise key §,tick §";

const CLEARING_UP: &[&str] = &[
    "DROP MIGRATION g§",
    "DROP RULES ON t§",
    "DROP CRON c§",
    "DROP QUEUE q§",
    "DROP MAILER m§",
    "DROP SECRET x§",
    "DROP LIVE ON t§",
    "DROP CELLS s§",
    "DROP THING a§",
    "DROP TABLE t§, noted",
];

#[derive(Clone, Copy)]
pub enum Way {
    SimpleProtocol,
    ExtendedProtocol,
    AsqlRun,
}

impl Way {
    /// The values that come back, run together.
    #[track_caller]
    fn send(self, conn: &Conn, sql: &str) -> Option<String> {
        match self {
            Way::SimpleProtocol => Some(conn.rows(sql).concat()),
            Way::AsqlRun => Some(conn.rows(&format!("SELECT asql.run($run${sql}$run$)")).concat()),
            Way::ExtendedProtocol => {
                conn.client().query(sql, &[]).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
                None
            }
        }
    }
}

pub fn take_tour(conn: &Conn, way: Way, word: &str) {
    let spelled = |text: &str| text.replace('§', word);
    for (sql, expected) in TOUR {
        let job = conn.row("SELECT max(id) FROM asql.jobs WHERE act = ''");
        if let Some(rows) = way.send(conn, &spelled(sql).replace("$JOB", &job)) {
            assert!(rows.to_lowercase().contains(&spelled(expected)), "{sql} gave {rows}");
        }
    }
    conn.until(&spelled(
        "NOT EXISTS (TABLE asql.jobs) AND state = 'active' FROM asql.things WHERE thing::regclass = 'a§'::regclass",
    ));
    assert_eq!(conn.row("SELECT string_agg(what, ',' ORDER BY what) FROM noted"), spelled(NOTED));
    CLEARING_UP.iter().for_each(|sql| _ = way.send(conn, &spelled(sql)));
}

/// The first words of each statement that the parser knows and that none of `statements` begins with.
pub fn missing_from<'a>(statements: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let table = include_str!("../../../../src/syntax/heads.rs").split("(&[\"").skip(1);
    let heads: Vec<_> =
        table.map(|row| row.split("\"]").next().unwrap().replace("\", \"", " ").to_uppercase()).collect();
    assert!(heads.contains(&"CREATE THING".to_owned()), "the table of heads has moved");
    let is_tried = |head: &String| statements.clone().any(|sql| format!("{sql} ").starts_with(&format!("{head} ")));
    heads.into_iter().filter(|head| !is_tried(head)).collect()
}

#[test]
fn the_tour_has_every_statement() {
    let tour = TOUR.iter().map(|(sql, _)| *sql).chain(CLEARING_UP.iter().copied());
    assert_eq!(missing_from(tour), [""; 0]);
}
