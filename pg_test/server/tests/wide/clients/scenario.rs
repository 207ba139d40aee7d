//! What every client must be able to do.

use std::thread;

use asql_peers::HttpServer;

use super::pipe::Parameter::{Integer, Text, Time};
use super::pipe::Pipe;
use crate::harness::{Db, sqlstate, wait_until};

/// Drivers prepare a statement at its fifth use, and the server makes a generic plan five uses later.
const ROUNDS: i64 = 12;
const QUERY: &str = "SELECT item, sum(qty) AS qty FROM stock GROUP BY item";
const AWKWARD: &str = "o'neil; \\ ?";

pub fn play(db: &Db, client: &mut Pipe) {
    client.run("CREATE TABLE stock (item text, shelf int, qty int)", &[]);
    client.run(&format!("CREATE THING totals KEY item KEEP 1 DAYS AS {QUERY}"), &[]);
    client.run("CREATE THING by_shelf KEY shelf AS SELECT shelf, count(*) FROM stock GROUP BY 1 WITH NO DATA", &[]);
    client.run("CREATE CELLS shelves ON stock KEY shelf (total SUM(qty), filled BIT ANY qty > 0)", &[]);
    client.run("CREATE LIVE ON totals", &[]);
    pause_and_resume(db, client);
    read_by_key_and_time(db, client);
    preview(db, client);
    wait(db, client);
    follow(client);
    rotate_a_secret(db, client);
    work_a_queue(client);
    roll_back(db, client);
}

fn add(client: &mut Pipe, item: &str, shelf: i64) {
    client.run("INSERT INTO stock VALUES ($1, $2, 1)", &[Text(item), Integer(shelf)]);
}

fn pause_and_resume(db: &Db, client: &mut Pipe) {
    let state = || db.row("SELECT state FROM asql.things WHERE thing = 'by_shelf'");
    for _ in 0..ROUNDS {
        client.run("PAUSE THING by_shelf", &[]);
        assert_eq!(state(), "paused");
        client.run("RESUME THING by_shelf", &[]);
        assert_eq!(state(), "active");
    }
}

/// A moment after every commit so far, and before any to come.
fn moment(db: &Db) -> i64 {
    let now = || db.number("SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)");
    let moment = now() + 1;
    wait_until("the moment has passed", || now() > moment);
    moment
}

fn read_by_key_and_time(db: &Db, client: &mut Pipe) {
    add(client, AWKWARD, 0);
    for round in 1..=ROUNDS {
        let (key, before) = (Text(AWKWARD), Time(moment(db)));
        add(client, AWKWARD, round);
        let [then, now] = [round, round + 1].map(|qty| [format!("{AWKWARD}|{qty}")]);
        assert_eq!(client.rows(2, "SELECT * FROM totals WHERE item = $1", &[key]), now);
        assert_eq!(client.rows(2, "SHOW THING totals KEYS ($1, $2)", &[Text("absent"), key]), now);
        assert_eq!(client.rows(2, "SHOW THING totals KEYS ($1) AS OF $2", &[key, before]), then);
        assert_eq!(client.rows(0, "SHOW THING totals HISTORY $1", &[key]).len() as i64, round + 1);

        let (shelf, cells) = (Integer(round), [format!("{round}|1|t")]);
        assert_eq!(client.rows(2, "SHOW THING by_shelf KEYS ($1)", &[shelf]), [format!("{round}|1")]);
        assert_eq!(client.rows(3, "SHOW CELLS shelves KEY $1", &[shelf]), cells);
        assert_eq!(client.rows(3, "SHOW CELLS shelves WHERE shelf >= $1", &[shelf]), cells);
    }
}

fn preview(db: &Db, client: &mut Pipe) {
    let sql = "WHAT IF (INSERT INTO stock VALUES ($1, $2, 1); DELETE FROM stock WHERE shelf = $3)";
    for round in 1..=ROUNDS {
        let mut changes = client.rows(3, sql, &[Text("nut"), Integer(-1), Integer(round)]);
        changes.retain(|change| !change.starts_with("by_shelf"));
        changes.sort();
        let (gone, changed) = (format!("shelves|{round}|gone"), format!("totals|{AWKWARD}|changed"));
        assert_eq!(changes, ["shelves|-1|new", &gone, "totals|nut|new", &changed]);
    }
    assert_eq!(db.number("SELECT count(*) FROM stock WHERE item <> 'nut'"), ROUNDS + 1);
}

fn wait(db: &Db, client: &mut Pipe) {
    let sql = "WAIT THING totals SINCE $1 TIMEOUT $2";
    let mut cursor = client.rows(1, "WAIT THING totals TIMEOUT 0", &[]).remove(0);
    for _ in 0..ROUNDS {
        assert!(client.rows(2, sql, &[Text(&cursor), Integer(0)])[0].ends_with("|f"));
        let answer = thread::scope(|scope| {
            let waiting = scope.spawn(|| client.rows(2, sql, &[Text(&cursor), Integer(60)]).remove(0));
            let is_waiting = "EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'WAIT THING%'
                                      AND state = 'active' AND wait_event_type IN ('Extension', 'IPC'))";
            wait_until("the client waits", || waiting.is_finished() || db.holds(is_waiting));
            db.run("INSERT INTO stock VALUES ('bolt', 0, 1)");
            waiting.join().unwrap()
        });
        cursor = answer.strip_suffix("|t").expect("the commit did not wake it").to_owned();
    }
}

fn follow(client: &mut Pipe) {
    let mut cursor = client.rows(1, "SELECT cursor FROM asql.changes('totals', NULL)", &[]).remove(0);
    for round in 0..ROUNDS {
        let item = format!("item {round}");
        add(client, &item, 0);
        let changes = client.rows(2, "SELECT cursor, row ->> 'item' FROM asql.changes('totals', $1)", &[Text(&cursor)]);
        let mut cursors = changes.iter().filter_map(|change| change.strip_suffix(&format!("|{item}")));
        cursor = cursors.next().expect("the change was not reported").to_owned();
    }
}

fn rotate_a_secret(db: &Db, client: &mut Pipe) {
    let receiver = HttpServer::start();
    let action = format!("NOTIFY '{}' HEADER 'Token: {{{{secret:token}}}}'", receiver.url("/{{payload.n}}"));
    for round in 0..ROUNDS {
        let value = format!("hunter{round} {AWKWARD}");
        client.run("CREATE OR REPLACE SECRET token AS $1", &[Text(&value)]);
        client.run(&format!("CREATE QUEUE IF NOT EXISTS calls {action}"), &[]);
        client.run("SELECT asql.push('calls', jsonb_build_object('n', $1::int))", &[Integer(round)]);
        let request = receiver.wait_for(round as usize + 1).pop().unwrap();
        assert_eq!((request.header("token"), &request.path), (Some(&*value), &format!("/{round}")));
    }
    let log = db.server.log();
    assert!(log.contains("CREATE OR REPLACE SECRET"), "statements are not logged");
    assert_eq!(log.lines().find(|line| line.contains("hunter")), None);
}

fn work_a_queue(client: &mut Pipe) {
    client.run("CREATE QUEUE chores", &[]);
    for round in 0..ROUNDS {
        client.run("SELECT asql.push('chores', $1::jsonb)", &[Text(&round.to_string())]);
        let claimed = client.rows(2, "SELECT lease, payload::text FROM asql.claim('chores')", &[]).remove(0);
        let lease = claimed.strip_suffix(&format!("|{round}")).unwrap().parse().unwrap();
        assert_eq!(client.rows(1, "SELECT asql.done($1)", &[Integer(lease)]), ["t"]);
    }
}

fn roll_back(db: &Db, client: &mut Pipe) {
    client.run("BEGIN", &[]);
    add(client, "washer", 0);
    assert_eq!(client.rows(2, "SHOW THING totals KEYS ($1)", &[Text("washer")]), ["washer|1"]);
    client.run("DROP CELLS shelves", &[]);
    assert_eq!(client.try_rows("SHOW THING absent", &[]), Err(sqlstate::UNDEFINED_TABLE.into()));
    assert_eq!(client.try_rows("SHOW THINGS", &[]), Err(sqlstate::IN_FAILED_TRANSACTION.into()));
    client.run("ROLLBACK", &[]);
    assert_eq!(db.sets(), ["shelves"]);
    assert!(client.rows(2, "SHOW THING totals KEYS ($1)", &[Text("washer")]).is_empty());
}

/// After `play`. What the driver has prepared follows a Thing that is replaced, or dropped and made again.
pub fn reuse_prepared_statements(db: &Db, client: &mut Pipe) {
    let sql = "SHOW THING totals KEYS ($1)";
    for (factor, create) in
        [(1, "CREATE OR REPLACE"), (2, "CREATE OR REPLACE"), (3, "DROP THING totals CASCADE; CREATE")]
    {
        db.run(&format!("{create} THING totals KEY item AS {}", QUERY.replace("(qty)", &format!("(qty * {factor})"))));
        for _ in 0..ROUNDS {
            assert_eq!(client.rows(2, sql, &[Text("bolt")]), [format!("bolt|{}", ROUNDS * factor)]);
        }
    }
    let uses = "SELECT max(generic_plans + custom_plans) FROM pg_prepared_statements WHERE statement = $1";
    let uses: i64 = client.rows(1, uses, &[Text(sql)])[0].parse().expect("it was never prepared");
    assert!(uses > 2 * ROUNDS, "the prepared statement ran only {uses} times");
}
