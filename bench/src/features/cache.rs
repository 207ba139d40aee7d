//! A hit among an answer for each order, against reading that order's row by its primary key.

use super::{Figures, ensure};
use crate::grouping::Grouping;
use crate::options::Options;
use crate::server::{Database, Server};
use crate::{Result, rounds, sql};

pub fn hit(server: &Server, options: &Options) -> Result<Vec<Figures>> {
    let mut dbs = [server.database("table", false)?, server.database("cache", true)?];
    for (db, workload) in dbs.iter_mut().zip([sql!("workloads/read_key"), sql!("features/cache_hit")]) {
        db.execute(&Grouping::Order.render(sql!("table")))?;
        db.execute(&server.sized(workload))?;
        db.execute("VACUUM ANALYZE")?;
    }
    // The first check fills the cache. A miss after it would store an empty answer, which the second would find.
    check_every_answer(&mut dbs[1])?;
    dbs[1].execute("DELETE FROM summary")?;
    let rounds = options.rounds.unwrap_or(9);
    let medians = rounds::medians("cache-hit", rounds, &mut dbs, |db, round| db.time_workload(40_000, round))?;
    check_every_answer(&mut dbs[1])?;
    Ok(vec![Figures { rival: medians[0], asql: medians[1], ..Figures::default() }])
}

fn check_every_answer(db: &mut Database) -> Result<()> {
    let wrong = db.number(&Grouping::Order.render(sql!("features/cache_differences")))?;
    ensure(wrong == 0, &format!("{wrong} answers were wrong, or did not come from the cache"))
}
