//! What `WHEN` and `KEEP` add to the cost of a Thing, under two of the write workloads.

use super::{Figures, ensure, eventually};
use crate::contender::Contender::{NoSummary, Thing};
use crate::options::Options;
use crate::server::{Database, Server};
use crate::writes::WORKLOADS;
use crate::{Result, rounds, sql};

/// The differences are small, so they need more rounds than the workloads have by themselves.
const CASES: [(&str, usize); 2] = [("one-row", 41), ("bulk-update", 15)];

pub fn when(server: &Server, options: &Options) -> Result<Vec<Figures>> {
    compare("when", sql!("features/thing_when"), check_only_an_edge_acts, server, options)
}

pub fn keep(server: &Server, options: &Options) -> Result<Vec<Figures>> {
    compare("keep", sql!("features/thing_keep"), check_history, server, options)
}

/// A time, and the sum of `picked` at that time.
type Moment = (String, i64);

fn compare(
    name: &'static str,
    create: &str,
    check: fn(&mut Database, &Moment) -> Result<()>,
    server: &Server,
    options: &Options,
) -> Result<Vec<Figures>> {
    let case = |(case, rounds): (&str, usize)| {
        let workload = WORKLOADS.iter().find(|workload| workload.name == case).ok_or(case)?;
        let mut entrants = [
            workload.enter(server, NoSummary)?,
            workload.enter(server, Thing)?,
            workload.enter_as(server, Thing, name, create)?,
        ];
        entrants[0].db.execute("CHECKPOINT")?;
        let (title, mut halfway) = (format!("{name}, {case}"), Moment::default());
        let rounds = options.rounds.unwrap_or(rounds);
        let medians = rounds::medians(&title, rounds, &mut entrants, |entrant, round| {
            let time = workload.sample(server, &mut entrant.db, round)?;
            if entrant.db.name == name && round == rounds / 2 {
                let row = entrant.db.row("SELECT clock_timestamp()::text, sum(picked) FROM lines")?;
                halfway = (row.get(0), row.get(1));
            }
            Ok(time)
        })?;
        entrants.iter_mut().try_for_each(|entrant| workload.check(entrant))?;
        check(&mut entrants[2].db, &halfway)?;
        Ok(Figures { case: Some(case.to_owned()), ..Figures::of_three(&medians) })
    };
    CASES.into_iter().map(case).collect()
}

fn check_only_an_edge_acts(db: &mut Database, _: &Moment) -> Result<()> {
    ensure(db.number("SELECT count(*) FROM asql.acts")? == 0, "the WHEN fired while it was timed")?;
    db.execute("UPDATE lines SET picked = 2000000 WHERE id = 1")?;
    eventually(|| Ok(db.number("SELECT count(*) FROM alerts")? == 1), "the WHEN did not act once on an edge")
}

fn check_history(db: &mut Database, (time, picked): &Moment) -> Result<()> {
    let past = format!("asql.run($$SHOW THING summary AS OF '{time}'$$)");
    let kept = db.number(&format!("SELECT sum((row -> 'picked')::bigint)::bigint FROM {past} AS row"))?;
    ensure(kept == *picked, &format!("the history has {kept} picked at a time when there were {picked}"))
}
