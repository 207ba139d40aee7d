//! The measures other than writes. Each sets asql against one rival.

use asql_cluster::Cluster;

use crate::contender::Contender::{self, Cells, Thing};
use crate::grouping::Grouping;
use crate::options::Options;
use crate::server::{self, Database, Server};
use crate::{Result, pgbench, rounds, sql};

pub struct Measure {
    pub name: &'static str,
    pub rival: &'static str,
    /// The most of the rival's time that each subject may take. `None` is the extension as a whole.
    targets: &'static [(Option<Contender>, f64)],
    /// Medians in microseconds: the rival's, then those of `subjects`.
    pub run: fn(&Server, &Options) -> Result<Vec<f64>>,
}

impl Measure {
    /// The targets that apply to these contenders.
    pub fn subjects(&self, contenders: &[Contender]) -> impl Iterator<Item = (Option<Contender>, f64)> {
        self.targets.iter().copied().filter(|(subject, _)| subject.is_none_or(|c| contenders.contains(&c)))
    }
}

pub const MEASURES: &[Measure] = &[
    Measure {
        name: "read-key",
        rival: "a summary table's primary key",
        targets: &[(Some(Thing), 1.2), (Some(Cells), 1.0)],
        run: read_key,
    },
    Measure {
        name: "build",
        rival: "`GROUP BY` into an indexed table",
        targets: &[(Some(Thing), 1.5), (Some(Cells), 1.5)],
        run: build,
    },
    Measure { name: "unused", rival: "read-only pgbench without asql", targets: &[(None, 1.02)], run: unused },
];

/// A database, and how to make and drop its summary by order.
struct Summary {
    db: Database,
    create: String,
    drop: &'static str,
    is_set: bool,
}

fn summaries(server: &Server, options: &Options) -> Result<Vec<Summary>> {
    let mut summaries = vec![Summary {
        db: server.database("table", false)?,
        create: Grouping::Order.render(sql!("table")),
        drop: "DROP TABLE IF EXISTS summary",
        is_set: false,
    }];
    for (contender, drop) in [(Thing, "DROP THING IF EXISTS summary"), (Cells, "DROP CELLS IF EXISTS summary")] {
        if options.contenders.contains(&contender) {
            let (db, create) = (server.database(contender.name(), true)?, contender.create_sql(Grouping::Order));
            summaries.push(Summary { db, create, drop, is_set: contender == Cells });
        }
    }
    Ok(summaries)
}

fn check(summaries: &mut [Summary]) -> Result<()> {
    for Summary { db, is_set, .. } in summaries {
        if *is_set {
            db.check_set_is_active()?;
        }
        db.check_summary(Grouping::Order)?;
    }
    Ok(())
}

fn read_key(server: &Server, options: &Options) -> Result<Vec<f64>> {
    let mut summaries = summaries(server, options)?;
    for Summary { db, create, .. } in &mut summaries {
        db.execute(create)?;
        db.execute(&server.sized(sql!("workloads/read_key")))?;
        db.execute("VACUUM ANALYZE")?;
    }
    let rounds = options.rounds.unwrap_or(31);
    let medians =
        rounds::medians("read-key", rounds, &mut summaries, |summary, round| summary.db.time_workload(40_000, round))?;
    check(&mut summaries)?;
    Ok(medians)
}

fn build(server: &Server, options: &Options) -> Result<Vec<f64>> {
    let mut summaries = summaries(server, options)?;
    let rounds = options.rounds.unwrap_or(7);
    let medians = rounds::medians("build", rounds, &mut summaries, |summary, _| {
        summary.db.execute(summary.drop)?;
        summary.db.time(&summary.create)
    })?;
    check(&mut summaries)?;
    Ok(medians)
}

/// Preloading belongs to a whole server, so this measure alone needs two.
fn unused(_: &Server, options: &Options) -> Result<Vec<f64>> {
    let mut clusters = vec![server::start_cluster(false)];
    if options.needs_asql() {
        let cluster = server::start_cluster(true);
        let mut client = cluster.connect("postgres");
        client.batch_execute("CREATE EXTENSION asql")?;
        clusters.push(cluster);
    }
    for cluster in &clusters {
        pgbench::run(cluster, "postgres", &["--initialize"])?;
    }
    let args = ["--select-only", "--protocol=simple", "--client=4"];
    let sample = |cluster: &mut Cluster, _| pgbench::time(cluster, "postgres", 1, &args);
    rounds::medians("unused", options.rounds.unwrap_or(15), &mut clusters, sample)
}
