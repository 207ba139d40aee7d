//! What keeping a summary costs a writer.

use crate::contender::Contender::{self, Cells, Thing};
use crate::grouping::Grouping;
use crate::options::Options;
use crate::server::{Database, Server};
use crate::{Result, pgbench, rounds, sql};

pub struct Workload {
    pub name: &'static str,
    grouping: Grouping,
    sql: &'static str,
    pub driver: Driver,
    rounds: usize,
    /// The ratio to the best trigger that each of asql's contenders must reach.
    pub targets: &'static [(Contender, f64)],
}

#[derive(Clone, Copy)]
pub enum Driver {
    /// `sql` makes a procedure that does this many transactions or rows. Judged by added cost.
    Procedure { units: u32 },
    /// `sql` is a script for 16 clients that commit durably. Judged by throughput.
    Pgbench,
}

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "one-row",
        grouping: Grouping::Order,
        sql: sql!("workloads/one_row"),
        driver: Driver::Procedure { units: 4000 },
        rounds: 31,
        targets: &[(Thing, 0.7), (Cells, 0.25)],
    },
    Workload {
        name: "ten-lines",
        grouping: Grouping::Order,
        sql: sql!("workloads/ten_lines"),
        driver: Driver::Procedure { units: 1000 },
        rounds: 31,
        targets: &[(Thing, 0.25), (Cells, 0.15)],
    },
    Workload {
        name: "join",
        grouping: Grouping::Salesman,
        sql: sql!("workloads/one_row"),
        driver: Driver::Procedure { units: 4000 },
        rounds: 31,
        targets: &[(Thing, 0.8)],
    },
    Workload {
        name: "bulk-insert",
        grouping: Grouping::Order,
        sql: sql!("workloads/bulk_insert"),
        driver: Driver::Procedure { units: 200_000 },
        rounds: 7,
        targets: &[(Thing, 0.7), (Cells, 0.3)],
    },
    Workload {
        name: "bulk-update",
        grouping: Grouping::Order,
        sql: sql!("workloads/bulk_update"),
        driver: Driver::Procedure { units: 100_000 },
        rounds: 9,
        targets: &[(Thing, 0.7), (Cells, 0.3)],
    },
    Workload {
        name: "hot-key-16",
        grouping: Grouping::Warehouse,
        sql: sql!("workloads/hot_key"),
        driver: Driver::Pgbench,
        rounds: 4,
        targets: &[(Thing, 2.0), (Cells, 5.0)],
    },
    Workload {
        name: "hot-key-app-16",
        grouping: Grouping::Warehouse,
        sql: sql!("workloads/hot_key_app"),
        driver: Driver::Pgbench,
        rounds: 4,
        targets: &[(Thing, 1.8), (Cells, 2.7)],
    },
];

/// Each contender's median, in microseconds per transaction or row.
pub type Times = Vec<(Contender, f64)>;

pub struct Entrant {
    contender: Contender,
    pub db: Database,
    full_recomputes: Option<i64>,
}

impl Workload {
    pub fn run(&self, server: &Server, options: &Options) -> Result<Times> {
        let mut entrants = Vec::new();
        for &contender in options.contenders.iter().filter(|c| c.can_keep(self.grouping)) {
            entrants.push(self.enter(server, contender)?);
        }
        entrants[0].db.execute("CHECKPOINT")?;

        let rounds = options.rounds.unwrap_or(self.rounds);
        let medians = rounds::medians(self.name, rounds, &mut entrants, |entrant, round| {
            let time = self.sample(server, &mut entrant.db, round)?;
            // A set that had left the work to its loader would look cheap.
            if entrant.contender == Cells {
                entrant.db.check_set_is_active()?;
            }
            Ok(time)
        })?;
        let times: Times = entrants.iter().map(|entrant| entrant.contender).zip(medians).collect();

        for entrant in &mut entrants {
            self.check(entrant)?;
        }
        Ok(times)
    }

    pub fn enter(&self, server: &Server, contender: Contender) -> Result<Entrant> {
        self.enter_as(server, contender, contender.name(), &contender.create_sql(self.grouping))
    }

    /// For a variant of the contender, which the template `create` makes in the database `name`.
    pub fn enter_as(&self, server: &Server, contender: Contender, name: &'static str, create: &str) -> Result<Entrant> {
        let mut db = server.database(name, contender.needs_asql())?;
        db.execute(&self.grouping.render(create))?;
        if let Driver::Procedure { .. } = self.driver {
            db.execute(&server.sized(self.sql))?;
        }
        db.execute("ANALYZE")?;
        let full_recomputes = (contender == Thing).then(|| db.full_recomputes());
        Ok(Entrant { contender, full_recomputes: full_recomputes.transpose()?, db })
    }

    pub fn sample(&self, server: &Server, db: &mut Database, round: usize) -> Result<f64> {
        // No sample inherits the dead rows of the last.
        db.execute("VACUUM")?;
        match self.driver {
            Driver::Procedure { units } => db.time_workload(if round == 0 { units.min(20_000) } else { units }, round),
            Driver::Pgbench => pgbench::time_16_writers(server, db.name, self.sql, round),
        }
    }

    pub fn check(&self, entrant: &mut Entrant) -> Result<()> {
        if entrant.contender != Contender::NoSummary {
            entrant.db.check_summary(self.grouping)?;
        }
        if let Some(before) = entrant.full_recomputes {
            let added = entrant.db.full_recomputes()? - before;
            if added > 0 {
                return Err(format!("the Thing was recomputed whole {added} times").into());
            }
        }
        Ok(())
    }
}
