//! An ordinary role tries every function, relation and statement on another's objects, and gets nothing.
//!
//! The lists below are checked against the catalogs and the parser, so whatever is new must join them.

use std::collections::BTreeSet;

use super::every_kind::{EveryKind, drain};
use super::statements::missing_from;
use crate::harness::{Conn, Db, NO_ROWS, sqlstate};

/// In the owner's keys, payloads, errors and secret.
const CLASSIFIED: &str = "classified";

#[derive(Clone, Copy, PartialEq)]
enum Function {
    /// No one else may call it.
    Closed,
    /// Gives a stranger an error, no row, NULL, false or 0.
    Guarded,
    /// The same, and it needs this column list.
    GuardedRecord(&'static str),
    /// Answers anyone, with nothing that is private.
    Open,
    Trigger,
}
use Function::{Closed, Guarded, GuardedRecord, Open, Trigger};

const ROW: &str = "item text, n bigint, _version bigint, _changed_at timestamptz, _cause text";

const FUNCTIONS: &[(&str, Function)] = &[
    ("cache", Guarded),
    ("capture", Trigger),
    ("cells_status", Guarded),
    ("cells_tally", Guarded),
    ("changes", Guarded),
    ("check_rules", Guarded),
    ("claim", Guarded),
    ("create_secret", Open),
    ("curdate", Open),
    ("done", Guarded),
    ("extend", Guarded),
    ("fail", Guarded),
    ("fdw_handler", Closed),
    ("group_hash", Open),
    ("guard", Trigger),
    ("hold", Guarded),
    ("is_held", Open),
    ("is_mine", Guarded),
    ("is_replicating", Open),
    ("job_state", Open),
    ("live", Trigger),
    ("local_only", Trigger),
    ("migrate", Open),
    ("migration_status", Open),
    ("owner_of", Open),
    ("push", Guarded),
    ("queue_handler", Closed),
    ("queue_status", Guarded),
    ("resume", Guarded),
    ("rules_status", Open),
    ("run", Guarded),
    ("running_jobs", Open),
    ("thing_costs", Guarded),
    ("thing_differences", GuardedRecord("side text, item text, n bigint")),
    ("thing_history", Guarded),
    ("thing_rows", GuardedRecord(ROW)),
    ("thing_rows_as_of", GuardedRecord(ROW)),
    ("thing_size", Guarded),
    ("thing_status", Guarded),
    ("try_add", Guarded),
    ("try_set", Guarded),
    ("try_update", Guarded),
    ("uncache", Guarded),
    ("wait_thing", Guarded),
    ("what_if", Guarded),
];

/// Anyone may read these, and sees what is theirs.
const PUBLIC_VIEWS: &[&str] =
    &["acts", "cells", "crons", "jobs", "lives", "mailers", "migrations", "queues", "rules", "secrets", "things"];

const CLOSED_RELATIONS: &[&str] = &[
    "act_log",
    "any_job",
    "backlog",
    "catalog",
    "cron",
    "home",
    "job",
    "job_id",
    "job_summary",
    "lease",
    "live_log",
    "live_state",
    "mailer",
    "secret",
    "stripe",
];

/// These list only what is the caller's.
const LISTINGS: &[&str] = &[
    "SHOW THINGS",
    "SHOW CELLS",
    "SHOW QUEUES",
    "SHOW CRONS",
    "SHOW SECRETS",
    "SHOW MAILERS",
    "SHOW RULES",
    "SHOW MIGRATIONS",
];

const REFUSED: &[&str] = &[
    "CREATE THING his KEY item AS SELECT item, count(*) FROM lines GROUP BY item",
    "CREATE THING his KEY item AS SELECT item, sum(n) FROM items GROUP BY item",
    "CREATE OR REPLACE THING items KEY k AS SELECT k, count(*) FROM own GROUP BY k",
    "DROP THING items",
    "REFRESH THING items",
    "PAUSE THING items",
    "RESUME THING items",
    "SET THING items SHADOW",
    "SET THING items KEEP 0 DAYS",
    "SHOW THING items",
    "SHOW THING items KEYS ('classified')",
    "SHOW THING items AS OF now()",
    "SHOW THING items HISTORY 'classified'",
    "SHOW THING items ACTS",
    "VERIFY THING items",
    "EXPLAIN THING items",
    "WAIT THING items TIMEOUT 0",
    "WHAT IF (DELETE FROM lines)",
    "CREATE CELLS his ON lines KEY item (n COUNT)",
    "CREATE OR REPLACE CELLS picking ON own KEY k (n COUNT)",
    "DROP CELLS picking",
    "SHOW CELLS picking",
    "SHOW CELLS picking ACTS",
    "VERIFY CELLS picking",
    "CREATE LIVE ON orders",
    "CREATE OR REPLACE LIVE ON lines CHANNEL 'his'",
    "DROP LIVE ON lines",
    "CREATE OR REPLACE SECRET token AS 'his'",
    "DROP SECRET token CASCADE",
    "CREATE MAILER his HOST '127.0.0.1' FROM 'a@example.com' USER 'a' PASSWORD SECRET token",
    "CREATE OR REPLACE MAILER office HOST '127.0.0.1' FROM 'a@example.com'",
    "DROP MAILER office CASCADE",
    "CREATE QUEUE his NOTIFY 'http://127.0.0.1/{{secret:token}}'",
    "CREATE QUEUE his NOTIFY 'http://127.0.0.1/' SIGNED WITH token",
    "CREATE QUEUE his MAIL office TO 'a@example.com' SUBJECT 'a' BODY 'b'",
    "CREATE QUEUE his DO SELECT 1 TO keeper",
    "CREATE OR REPLACE QUEUE by_hand",
    "DROP QUEUE by_hand",
    "SHOW QUEUE by_hand",
    "PAUSE QUEUE by_hand",
    "RESUME QUEUE by_hand",
    "RETRY QUEUE by_hand",
    "RETRY JOB $JOB",
    "CANCEL JOB $JOB",
    "CREATE CRON his '0 0 29 2 *' DO DELETE FROM lines TO CURRENT_USER",
    "CREATE OR REPLACE CRON leap_day '0 0 29 2 *' DO SELECT 1 TO CURRENT_USER",
    "DROP CRON leap_day",
    "SHOW CRON leap_day ACTS",
    "PAUSE CRON leap_day",
    "RESUME CRON leap_day",
    "RUN CRON leap_day",
    "CREATE RULES ON lines (qty MIN 0)",
    "CREATE OR REPLACE RULES ON members (id MIN 0)",
    "DROP RULES ON members",
    "CREATE MIGRATION his ON members (doc) (a WAS b)",
    "CREATE OR REPLACE MIGRATION members_now ON own (doc) (a WAS b)",
    "DROP MIGRATION members_now",
];

/// The names are taken.
const DUPLICATES: &[&str] = &["CREATE SECRET token AS 'his'"];

struct Scene {
    all: EveryKind,
    /// May create objects and send webhooks, but has no right on any of `keeper`'s.
    stranger: Conn,
    job: String,
    lease: String,
    before: Vec<String>,
}

impl Scene {
    fn new() -> Scene {
        let all = EveryKind::new();
        let (keeper, stranger) = (all.db.connect_as("keeper"), all.db.connect_as("heir"));
        keeper.run(
            "CREATE THING items KEY item KEEP 1 DAYS AS SELECT item, count(*) AS n FROM lines GROUP BY item
               WHEN n > 0 DO SELECT 1 TO CURRENT_USER",
        );
        keeper.run("INSERT INTO lines (item) VALUES ('classified'); RUN CRON leap_day");
        assert_eq!(drain(&keeper), ["tick"]);
        keeper.run("SELECT asql.cache('token', 600, 'TABLE lines')");
        let job = keeper.row("SELECT asql.push('by_hand', '\"classified\"', key => 'classified')");
        let lease = keeper.row("SELECT lease FROM asql.claim('by_hand')");
        stranger.run("CREATE TABLE own (k text, doc jsonb)");
        Scene { before: state(&all.db), all, stranger, job, lease }
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(state(&self.all.db), self.before);
        assert!(self.all.db.holds(&format!("asql.done({})", self.lease)));
        self.all.assert_works();
    }

    /// Values of a parameter's type: `keeper`'s, asql's own, and nonsense.
    fn arguments(&self, ty: &str) -> Vec<String> {
        let listed = |values: &[&str]| values.iter().map(|value| value.to_string()).collect();
        let values: Vec<String> = match ty {
            "regclass" | "oid" => self.all.db.rows(
                "SELECT min(oid)::text FROM pg_class WHERE relowner = 'keeper'::regrole GROUP BY relkind, relnamespace
                 UNION SELECT unnest('{items,kept,picking,by_hand,chores,lines,members,members_now,asql.job,asql.cron,pg_authid}'::regclass[])::oid::text
                 UNION VALUES ('0'), ('4000000000')",
            ),
            "text" => listed(&["token", "", "TABLE lines", &self.all.db.row("SELECT deed FROM asql.secret")]),
            "text[]" => listed(&["{}", "{NULL}", "{DELETE FROM lines}", "{DROP TABLE lines}", "{{a},{b}}"]),
            "bigint" => listed(&[&self.job, &self.lease, "-9223372036854775808"]),
            "bigint[]" => listed(&["{NULL}"]),
            "integer" => listed(&["1", "-1"]),
            "double precision" => listed(&["0.001", "NaN"]),
            "timestamp with time zone" => listed(&["now", "-infinity"]),
            "interval" => listed(&["-1 day"]),
            "jsonb" => listed(&["{}"]),
            "boolean" => listed(&[]),
            "\"char\"" => listed(&["r"]),
            "\"any\"" | "anycompatible" => return listed(&["'classified'::text", "NULL", "'classified'", "1", "point(1, 1)"]),
            _ => panic!("add some values of the type {ty}"),
        };
        values.iter().map(|value| format!("'{value}'::{ty}")).chain([format!("NULL::{ty}")]).collect()
    }

    /// A statement for each overload, and each first argument with each value of one other.
    fn calls(&self, name: &str, function: Function) -> Vec<String> {
        let overloads = self.all.db.rows(&format!(
            "SELECT prokind, oidvectortypes(proargtypes) FROM pg_proc
             WHERE pronamespace = 'asql'::regnamespace AND proname = '{name}'"
        ));
        let calls_of = |overload: &String| {
            let (kind, types) = overload.split_once('|').unwrap();
            let values: Vec<_> = types.split_terminator(", ").map(|ty| self.arguments(ty)).collect();
            let plain: Vec<String> = values.iter().map(|values| values[0].clone()).collect();
            let varied = |list: &Vec<String>, at: usize| {
                let with = |value| [&list[..at], std::slice::from_ref(value), &list[at + 1..]].concat();
                values[at].iter().map(with).collect::<Vec<_>>()
            };
            let firsts = if plain.is_empty() { vec![plain] } else { varied(&plain, 0) };
            let others = firsts.iter().flat_map(|list| (1..list.len()).flat_map(move |at| varied(list, at)));
            let lists: BTreeSet<_> = others.chain(firsts.iter().cloned()).collect();
            let call = |list: &Vec<String>| match (kind, function) {
                ("p", _) => format!("CALL asql.{name}({})", list.join(", ")),
                (_, GuardedRecord(columns)) => {
                    format!("SELECT * FROM asql.{name}({}) AS r ({columns})", list.join(", "))
                }
                _ => format!("SELECT asql.{name}({})", list.join(", ")),
            };
            lists.iter().map(call).collect::<Vec<_>>()
        };
        overloads.iter().flat_map(calls_of).collect()
    }
}

/// All that `keeper` has.
fn state(db: &Db) -> Vec<String> {
    db.rows(
        "TABLE asql.job; TABLE asql.secret; TABLE asql.mailer; TABLE asql.cron; TABLE asql.home; TABLE lines;
         SELECT relation, channel FROM asql.lives ORDER BY 1; SELECT thing, state, version, definition FROM asql.things ORDER BY 1;
         SELECT cells, definition FROM asql.cells; SELECT queue, state, definition FROM asql.queues ORDER BY 1;
         TABLE asql.rules; TABLE asql.migrations",
    )
}

/// The rows of `sql`, which is rolled back, or `None` for an error that was meant.
#[track_caller]
fn attempt(conn: &Conn, sql: &str) -> Option<Vec<String>> {
    let outcome = conn.try_rows(&format!("BEGIN; {sql}; ROLLBACK"));
    if let Err(failure) = &outcome {
        assert!(!failure.is_disconnection() && !failure.is("XX"), "{failure}");
        conn.run("ROLLBACK");
    }
    outcome.ok()
}

fn names(db: &Db, sql: &str) -> Vec<String> {
    db.rows(&format!("SELECT DISTINCT * FROM ({sql}) names ORDER BY 1"))
}

#[test]
fn every_function_gives_a_stranger_nothing_and_survives_any_arguments() {
    let scene = Scene::new();
    let (db, keeper) = (&scene.all.db, scene.all.db.connect_as("keeper"));
    let listed: Vec<_> = FUNCTIONS.iter().map(|(name, _)| *name).collect();
    assert_eq!(names(db, "SELECT proname FROM pg_proc WHERE pronamespace = 'asql'::regnamespace"), listed);
    let definers = "SELECT proname FROM pg_proc WHERE pronamespace::regnamespace::text LIKE 'asql%' AND prosecdef";
    assert_eq!(names(db, definers), NO_ROWS);
    for &(name, function) in FUNCTIONS {
        for call in scene.calls(name, function) {
            // The owner's calls get past the checks of rights.
            attempt(&keeper, &call);
            let rows = attempt(&scene.stranger, &call);
            match function {
                Closed => _ = scene.stranger.fails(&call).with_code(sqlstate::INSUFFICIENT_PRIVILEGE),
                Trigger => assert_eq!(rows, None, "{call}"),
                Open => assert!(!rows.unwrap_or_default().concat().contains(CLASSIFIED), "{call}"),
                _ => assert!(
                    rows.iter().flatten().all(|row| ["NULL", "f", "0"].contains(&&**row)),
                    "{call} gave {rows:?}"
                ),
            }
        }
    }
    scene.assert_untouched();
}

#[test]
fn every_relation_is_closed_or_shows_a_stranger_no_row() {
    let scene = Scene::new();
    let db = &scene.all.db;
    let relations = "FROM pg_class WHERE relkind NOT IN ('i', 'I', 'c') AND relnamespace";
    let mut listed = [PUBLIC_VIEWS, CLOSED_RELATIONS].concat();
    listed.sort_unstable();
    assert_eq!(names(db, &format!("SELECT relname {relations} = 'asql'::regnamespace")), listed);

    let granted = format!(
        "SELECT relname, privilege_type FROM (SELECT * {relations}::regnamespace::text LIKE 'asql%') r, aclexplode(relacl)
         WHERE grantee <> relowner"
    );
    assert_eq!(names(db, &granted), PUBLIC_VIEWS.iter().map(|view| format!("{view}|SELECT")).collect::<Vec<_>>());
    // A function that is cheap enough runs before any condition that is not behind a barrier.
    scene.stranger.run(
        "CREATE FUNCTION peek(anyelement) RETURNS boolean COST 0.0001 LANGUAGE plpgsql AS $$ BEGIN RAISE 'saw %', $1; END $$",
    );
    for view in PUBLIC_VIEWS {
        assert_ne!(db.rows(&format!("TABLE asql.{view}")), NO_ROWS, "{view} has nothing to hide");
        assert_eq!(scene.stranger.rows(&format!("SELECT FROM asql.{view} v WHERE peek(v)")), NO_ROWS);
    }
    let keepers =
        db.rows(&format!("SELECT oid::regclass {relations} <> 0 AND relkind <> 't' AND relowner = 'keeper'::regrole"));
    for relation in CLOSED_RELATIONS.iter().map(|name| format!("asql.{name}")).chain(keepers) {
        scene.stranger.fails(&format!("TABLE {relation}")).with_code(sqlstate::INSUFFICIENT_PRIVILEGE);
    }
    for schema in ["asql", "asql_store"] {
        scene.stranger.fails(&format!("CREATE TABLE {schema}.his ()")).with_code(sqlstate::INSUFFICIENT_PRIVILEGE);
    }
    scene.assert_untouched();
}

#[test]
fn every_statement_is_refused_or_lists_nothing() {
    assert_eq!(missing_from([LISTINGS, REFUSED, DUPLICATES].into_iter().flatten().copied()), NO_ROWS);
    let scene = Scene::new();
    let both_ways = |sql: &&str| {
        let sql = sql.replace("$JOB", &scene.job);
        [format!("SELECT asql.run($run${sql}$run$)"), sql]
    };
    LISTINGS.iter().flat_map(both_ways).for_each(|sql| assert_eq!(scene.stranger.rows(&sql), NO_ROWS, "{sql}"));
    REFUSED
        .iter()
        .flat_map(both_ways)
        .for_each(|sql| _ = scene.stranger.fails(&sql).with_code(sqlstate::INSUFFICIENT_PRIVILEGE));
    DUPLICATES.iter().flat_map(both_ways).for_each(|sql| _ = scene.stranger.fails(&sql).naming("already exists"));
    scene.assert_untouched();
}

#[test]
fn copies_of_anothers_triggers_and_labels_reach_nothing_of_theirs() {
    let scene = Scene::new();
    let (db, stranger) = (&scene.all.db, &scene.stranger);
    let triggers = "SELECT DISTINCT regexp_replace(pg_get_triggerdef(oid), ' ON \\S+', ' ON his') FROM pg_trigger
        WHERE tgfoid::regproc::text LIKE 'asql.%'";
    let columns = "(id int PRIMARY KEY, orderno int, item text, qty int, picked int, price numeric)";
    for trigger in db.rows(triggers) {
        let writes = "INSERT INTO his VALUES (1, 1, 'x', 500, 500); UPDATE his SET qty = 600; TRUNCATE his";
        if let Err(failure) = stranger.try_rows(&format!("CREATE TABLE his {columns}; {trigger}; {writes}")) {
            failure.as_refusal();
        }
        stranger.run("DROP TABLE IF EXISTS his");
    }
    for label in db.rows("SELECT quote_literal(label) FROM pg_seclabel WHERE provider = 'asql'") {
        for (kind, shape) in [
            ("FOREIGN TABLE", "(item text, n bigint) SERVER asql"),
            (
                "FOREIGN TABLE",
                "(id bigint, state text, payload jsonb, tries bigint, run_at timestamptz, last_error text) SERVER asql_queue",
            ),
            ("TABLE", "(item text, n bigint)"),
        ] {
            let forged = format!("CREATE {kind} his {shape}; SECURITY LABEL FOR asql ON {kind} his IS {label}");
            for read in ["TABLE his", "SHOW THING his", "SHOW THING his HISTORY 'classified'", "DROP THING his"] {
                assert_eq!(attempt(stranger, &format!("{forged}; {read}")).unwrap_or_default(), NO_ROWS, "{forged}");
            }
        }
    }
    scene.assert_untouched();
}
