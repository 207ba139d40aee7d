//! The connection that changes the schema under the writers.

use std::time::Duration;

use postgres::SimpleQueryMessage;

use super::objects::Objects;
use super::run::Run;
use super::session::{DEADLOCK, Session};
use crate::harness::Failure;

pub const NAME: &str = "DDL session";

const ROUNDS: &str = "rounds of comparisons";
const PAUSE: Duration = Duration::from_millis(250);

/// Each may follow any other, since a crash or a deadlock can undo the one before.
const STEPS: &[&str] = &[
    "PAUSE THING rep_totals",
    "ALTER TABLE lines ADD IF NOT EXISTS note text DEFAULT 'none'",
    "RESUME THING rep_totals",
    "CREATE THING IF NOT EXISTS passing KEY qty AS SELECT qty, count(*) FROM lines GROUP BY 1 WITH NO DATA",
    "BEGIN; CREATE THING IF NOT EXISTS passing KEY qty AS SELECT qty, count(*) FROM lines GROUP BY 1;
     RESUME THING passing; COMMIT",
    "CREATE CELLS IF NOT EXISTS fleeting ON entries KEY slot (total SUM(amount))",
    "PAUSE QUEUE bookings",
    "CREATE INDEX CONCURRENTLY IF NOT EXISTS by_qty ON lines (qty)",
    "RESUME QUEUE bookings",
    "TRUNCATE readings_rest",
    "REFRESH THING balances",
    "VACUUM FULL lines",
    "DO $$ BEGIN
         IF (SELECT relispartition FROM pg_class WHERE oid = 'readings_archive'::regclass) THEN
             ALTER TABLE readings DETACH PARTITION readings_archive;
         ELSE
             ALTER TABLE readings ATTACH PARTITION readings_archive FOR VALUES IN (-1);
         END IF;
     END $$",
    "ALTER TABLE entries RENAME amount TO sum; ALTER TABLE entries RENAME sum TO amount",
    "DO $$ BEGIN
         EXECUTE 'CREATE OR REPLACE VIEW large_lines AS SELECT orderno, qty FROM lines WHERE qty > ' || below(20);
     END $$",
    "ALTER FOREIGN TABLE progress RENAME TO advance; ALTER FOREIGN TABLE advance RENAME TO progress",
    "BEGIN; DROP THING balances; DROP CELLS flags; ROLLBACK",
    "SET THING variety KEEP 0 DAYS",
    "ALTER TABLE lines DROP IF EXISTS note",
    "DROP THING IF EXISTS passing",
    "DROP CELLS IF EXISTS fleeting",
    "DROP INDEX IF EXISTS by_qty",
];

pub fn check_and_alter(run: &Run, objects: &Objects) {
    let mut session = Session::new(run, NAME);
    for step in STEPS.iter().copied().chain(objects.definitions.iter().map(String::as_str)).cycle() {
        if !run.goes_on_after(PAUSE) {
            break;
        }
        // First, because a rebuild would wipe out a wrong value.
        let outcome = check(run, &mut session, objects).and_then(|()| run.as_ddl(|| session.send(step)));
        run.count(match outcome {
            Ok(_) => "DDL steps done",
            Err(failure) if failure.is_disconnection() => "DDL steps cut off by a crash",
            Err(failure) if failure.is(DEADLOCK) => "DDL steps in a deadlock",
            Err(failure) => panic!("{failure}"),
        });
    }
}

/// One that is not active runs its query, and would pass every comparison.
pub fn assert_mostly_active(run: &Run, objects: &Objects) {
    for object in objects.things.iter().chain(&objects.sets) {
        let (active, all) = (run.counted(&format!("{ROUNDS} with {} active", object.name)), run.counted(ROUNDS));
        assert!(2 * active > all, "{} was active in {active} of {all} rounds", object.name);
    }
}

fn check(run: &Run, session: &mut Session, objects: &Objects) -> Result<(), Failure> {
    let active = "SELECT thing FROM asql.things WHERE state = 'active'
        UNION ALL SELECT cells FROM asql.cells WHERE state = 'active'";
    for message in session.send(active)? {
        if let SimpleQueryMessage::Row(row) = message {
            run.count(&format!("{ROUNDS} with {} active", row.get(0).unwrap()));
        }
    }
    run.count(ROUNDS);
    objects.things.iter().chain([&objects.into_table]).try_for_each(|thing| session.assert_exact(thing))?;
    // A set gives the latest values, which equal a snapshot's only while no one writes.
    objects.sets.iter().zip(&objects.set_tables).try_for_each(|(set, table)| {
        run.as_ddl(|| {
            session.send(&format!("BEGIN; LOCK {table} IN SHARE MODE"))?;
            session.assert_exact(set)?;
            session.send("COMMIT").map(drop)
        })
    })
}
