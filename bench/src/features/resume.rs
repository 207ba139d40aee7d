//! The longest that a writer's transaction takes while a Thing is added to a large table and built.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use postgres::Client;

use super::{Figures, ensure};
use crate::grouping::Grouping;
use crate::options::Options;
use crate::server::{Database, Server};
use crate::{Result, sql};

const LINES: u32 = 10_000_000;
const WRITERS: usize = 16;

#[derive(Clone, Copy, Default)]
struct Period {
    length: Duration,
    commits: i64,
    longest: Duration,
}

/// The table is ten times that of the other measures, so it has its own server. No round is left out as a warm-up.
pub fn longest_wait(_: &Server, options: &Options) -> Result<Vec<Figures>> {
    eprint!("resume: ");
    let server = Server::start(LINES, true)?;
    let mut db = server.database("resume", true)?;
    let (mut building, mut quiet) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds.unwrap_or(3) {
        let built = while_writing(&server, &mut db, |db| {
            db.execute(&Grouping::Order.render(sql!("features/thing_paused")))?;
            let state: String = db.row("SELECT state FROM asql.things")?.get(0);
            ensure(state.starts_with("paused"), &format!("the Thing began as {state}"))?;
            db.execute("RESUME THING summary")
        })?;
        db.full_recomputes()?;
        db.check_summary(Grouping::Order)?;
        db.execute("DROP THING summary")?;
        building.push(built);
        quiet.push(while_writing(&server, &mut db, |_| {
            thread::sleep(built.length);
            Ok(())
        })?);
        eprint!(".");
    }
    eprintln!();
    let commits: i64 = building.iter().chain(&quiet).map(|period| period.commits).sum();
    ensure(db.number("SELECT sum(picked) FROM lines")? == commits, "the table lacks some of the writers' commits")?;

    let worst = |periods: &[Period]| periods.iter().copied().max_by_key(|period| period.longest).unwrap_or_default();
    let (built, micros) = (worst(&building), |period: Period| period.longest.as_secs_f64() * 1e6);
    let case = format!("{} commits in a build of {:.0?}", built.commits, built.length);
    Ok(vec![Figures { case: Some(case), bare: None, rival: micros(worst(&quiet)), asql: micros(built) }])
}

fn while_writing(server: &Server, db: &mut Database, work: impl FnOnce(&mut Database) -> Result<()>) -> Result<Period> {
    db.execute("VACUUM")?;
    db.execute("CHECKPOINT")?;
    let clients = [(); WRITERS].map(|()| server.cluster.connect(db.name));
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let writers = clients.map(|client| scope.spawn(|| write_until(client, &is_over)));
        let (start, outcome) = (Instant::now(), work(db));
        let mut all = Period { length: start.elapsed(), ..Period::default() };
        is_over.store(true, Relaxed);
        outcome?;
        for writer in writers {
            let (commits, longest) = writer.join().map_err(|_| "a writer panicked")??;
            ensure(commits > 0, "a writer committed nothing")?;
            (all.commits, all.longest) = (all.commits + commits, all.longest.max(longest));
        }
        Ok(all)
    })
}

/// Updates random lines, committing each durably. Gives how many, and the longest that one took.
fn write_until(mut client: Client, is_over: &AtomicBool) -> std::result::Result<(i64, Duration), postgres::Error> {
    let update = client.prepare(&format!(
        "UPDATE lines SET picked = picked + 1 WHERE id = (SELECT 1 + floor(random() * {LINES})::bigint)"
    ))?;
    let (mut commits, mut longest) = (0, Duration::ZERO);
    while !is_over.load(Relaxed) {
        let start = Instant::now();
        client.execute(&update, &[])?;
        (commits, longest) = (commits + 1, longest.max(start.elapsed()));
    }
    Ok((commits, longest))
}
