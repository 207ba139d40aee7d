//! Cases whose Things have `WHEN` and `KEEP`, are previewed, and are paused and resumed.

use std::thread;

use fastrand::Rng;

use super::ledger::{Ledger, Picture};
use super::schema::{LANES, Things};
use super::script::Step;
use super::{Case, chance, for_each_case};
use crate::harness::{Conn, ISOLATION_LEVELS, NO_ROWS, sqlstate};

#[test]
fn edges_and_history_of_one_writer() {
    for_each_case(Things::Managed, 300_000..300_020, |rng, case| {
        let (mut writer, mut ledger) = (case.writer(0, 1), Ledger::open(case));
        // So that TRUNCATE has edges too.
        writer.take(&Step::Run("SET asql.act = on".to_owned()));
        writer.run_transactions(rng, 8, || ledger.record());
        ledger.close();
    });
}

/// Transactions commit in another order than they began in, and their snapshots miss each other's changes.
#[test]
fn edges_and_history_of_interleaved_writers() {
    for_each_case(Things::Managed, 400_000..400_012, |rng, case| {
        let mut ledger = Ledger::open(case);
        case.interleave(rng, || ledger.record());
        ledger.close();
    });
}

#[test]
fn what_if_tells_what_the_statements_then_do() {
    for_each_case(Things::Managed, 500_000..500_020, |rng, case| {
        let (mut writer, mut ledger) = (case.writer(0, 1), Ledger::open(case));
        for _ in 0..4 {
            writer.take(&Step::Begin(ISOLATION_LEVELS[rng.usize(..3)]));
            if chance(rng, 40) {
                let earlier = writer.plain_write(rng);
                writer.take(&Step::Run(earlier));
            }
            let statements: Vec<String> = (0..rng.usize(1..4)).map(|_| writer.plain_write(rng)).collect();
            let what_if = format!("WHAT IF ({})", statements.join("; "));
            case.transcript.record("writer 0", &what_if);
            // Before the picture, which may read an INTO table and so store the earlier write.
            let preview = writer.conn.rows(&what_if);
            let before = Picture::take(&writer.conn, &case.schema);
            if chance(rng, 75) {
                writer.take(&Step::Run(statements.join("; ")));
                let after = Picture::take(&writer.conn, &case.schema);
                let expected = before.changes_to(&after).map(|change| change.preview()).collect();
                case.transcript.compare(&what_if, preview, expected);
            }
            writer.take(&Step::End("COMMIT"));
            ledger.record();
        }
        ledger.close();
    });
}

/// Three threads write at their own pace while a fourth pauses, reads and resumes.
#[test]
fn pause_and_resume_among_writers() {
    const WRITERS: usize = LANES - 1;
    for_each_case(Things::Managed, 600_000..600_006, |rng, case| {
        let operator = case.db.connect();
        operator.run("SET deadlock_timeout = '20ms'");
        thread::scope(|scope| {
            let threads: Vec<_> = (0..WRITERS)
                .map(|lane| (case.writer(lane, LANES).among_ddl(), rng.fork()))
                .map(|(mut writer, mut rng)| scope.spawn(move || writer.run_transactions(&mut rng, 20, || ())))
                .collect();
            while !threads.iter().all(|thread| thread.is_finished()) {
                pause_and_resume(rng, case, &operator);
            }
        });
        case.transcript.assert_clean();
        for oracle in case.schema.objects() {
            case.db.wait_for_state(&oracle.thing, "active");
        }
        case.check_from_outside();

        // A build must also leave the edges and the history ready to go on.
        case.db.take_notes();
        let mut ledger = Ledger::open(case);
        case.writer(WRITERS, LANES).run_transactions(rng, 4, || ledger.record());
        ledger.close();
        assert_eq!(case.db.rows("SELECT thing FROM asql.things WHERE progress IS NOT NULL"), NO_ROWS);
    });
}

fn pause_and_resume(rng: &mut Rng, case: &Case, operator: &Conn) {
    let things = case.schema.objects().map(|oracle| &oracle.thing);
    let chosen: Vec<_> = things.filter(|thing| !thing.is_set && chance(rng, 50)).collect();
    for verb in ["PAUSE", "RESUME"] {
        for thing in &chosen {
            let sql = format!("{verb} THING {}", thing.name);
            case.transcript.record("operator", &sql);
            while let Err(failure) = operator.try_rows(&sql) {
                failure.with_code(sqlstate::DEADLOCK);
            }
        }
        // The table of a paused Thing keeps its old rows.
        case.read_from_outside(|oracle| !oracle.thing.is_set && !oracle.reaches_into);
    }
}
