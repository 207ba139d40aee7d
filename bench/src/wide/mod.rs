//! Many cases at several sizes, to find what is slower than SQL written by hand and what grows with the data.
//!
//! A size's data is loaded once. The sides of a group therefore run one after another on the same tables, and the
//! ratios are rougher than those of the other workloads.

mod cases;

use std::collections::HashMap;
use std::time::Instant;

use crate::server::{Database, Server};
use crate::{Result, report, rounds, sql};
use cases::{BARE, Case, Driver, Group, RIVAL, Work, is_asql};

const SETTINGS: &[(&str, &str)] = &[
    ("shared_buffers", "4GB"),
    ("maintenance_work_mem", "1GB"),
    ("asql.cells_memory", "1GB"),
    // Nothing here times the disk.
    ("fsync", "off"),
    ("synchronous_commit", "off"),
    // A new object goes to the first of these that exists.
    ("search_path", "side, shared, public"),
    // A thousand Things are dropped together.
    ("max_locks_per_transaction", "1024"),
    ("statement_timeout", "3min"),
];
/// Up to this many rows, whole summaries are checked, and the rival's too.
const SMALL: u32 = 100_000;
/// A turn of more microseconds than this is not repeated.
const SLOW: f64 = 300e3;

pub struct Choice {
    /// Groups and cases. Empty means all.
    names: Vec<String>,
    sizes: Vec<u32>,
}

impl Default for Choice {
    fn default() -> Choice {
        Choice { names: Vec::new(), sizes: vec![10_000, 10_000_000] }
    }
}

impl Choice {
    pub fn add_cases(&mut self, name: String) -> Result<()> {
        if !cases::groups().iter().flat_map(|group| &group.cases).any(|case| picks(&name, case)) {
            return Err(format!("{name} is not a group or a case of wide").into());
        }
        self.names.push(name);
        Ok(())
    }

    pub fn set_sizes(&mut self, list: &str) -> Result<()> {
        let sizes = list.split(',').map(|rows| rows.parse().ok().filter(|rows| (1000..=100_000_000).contains(rows)));
        self.sizes = sizes.collect::<Option<_>>().ok_or("--sizes takes numbers of rows, from 1000 to 100000000")?;
        Ok(())
    }

    fn wants(&self, case: &Case) -> bool {
        self.names.is_empty() || self.names.iter().any(|name| picks(name, case))
    }
}

fn picks(name: &str, case: &Case) -> bool {
    case.name == name || case.name.split('/').next() == Some(name)
}

pub fn group_names() -> Vec<String> {
    cases::groups().into_iter().map(|group| group.name).collect()
}

/// Of one case at one size, in microseconds.
pub struct Times {
    pub bare: Option<f64>,
    pub rival: Option<f64>,
    pub asql: f64,
}

pub fn run(choice: &Choice, rounds: usize) -> Result<()> {
    let (server, start) = (Server::empty(SETTINGS), Instant::now());
    let sizes = choice.sizes.iter().enumerate().map(|(number, &rows)| Size::load(&server, number, rows, rounds));
    let mut sizes = sizes.collect::<Result<Vec<_>>>()?;
    println!(
        "{}. Times are in µs. Ratio is asql's to the rival's, and added is the same after taking",
        server.describe()?
    );
    println!("the bare table's from both. Growth is asql's time at the last size to that at the first.\n");
    println!("{}", report::wide_heading(&choice.sizes));

    let mut failed = Vec::new();
    for group in cases::groups() {
        // One failure should not cost the rest of a long run.
        if let Err(error) = run_group(&group, choice, &mut sizes) {
            eprintln!("error in {}: {error}", group.name);
            failed.push(group.name);
        }
        sizes.iter_mut().try_for_each(|size| size.execute("DROP SCHEMA IF EXISTS side, shared CASCADE"))?;
    }
    if !failed.is_empty() {
        return Err(format!("these groups failed: {}", failed.join(" ")).into());
    }
    println!("\nAfter each write case, every summary equalled its query. The run took {:.0?}.", start.elapsed());
    Ok(())
}

fn run_group(group: &Group, choice: &Choice, sizes: &mut [Size]) -> Result<()> {
    let Some(last) = group.cases.iter().rposition(|case| choice.wants(case)) else { return Ok(()) };
    let needed = group.cases[..=last].iter().filter(|case| choice.wants(case) || case.driver == Driver::Once);
    let has_variants = group.sides.iter().filter(|(side, _)| is_asql(side)).count() > 1;
    sizes.iter_mut().try_for_each(|size| size.execute(&format!("CREATE SCHEMA shared\n\n{}", group.setup)))?;

    let mut times = HashMap::new();
    for (side, setup) in &group.sides {
        let cases: Vec<_> = needed.clone().filter_map(|case| Some((case, case.work(side)?))).collect();
        if cases.is_empty() {
            continue;
        }
        for size in &mut *sizes {
            size.execute(&format!("CREATE SCHEMA side\n\n{setup}\n\nVACUUM\n\nCALL settle()"))?;
        }
        for (case, work) in cases {
            let name = if has_variants { format!("{}, {side}", case.name) } else { case.name.clone() };
            let mut row = Vec::new();
            for size in &mut *sizes {
                let time = size.time(group, side, case.driver, work);
                let time = time.map_err(|error| format!("{}, {side}, {} rows: {error}", case.name, size.rows))?;
                times.insert((&case.name, size.db.name, side.as_str()), time);
                let of = |side| times.get(&(&case.name, size.db.name, side)).copied();
                row.push(Times { bare: of(BARE), rival: of(RIVAL), asql: time });
            }
            if is_asql(side) && choice.wants(case) {
                println!("{}", report::wide_row(&name, &row));
            }
        }
        sizes.iter_mut().try_for_each(|size| size.execute("DROP SCHEMA side CASCADE"))?;
    }
    Ok(())
}

/// The database of one size.
struct Size<'a> {
    server: &'a Server,
    db: Database,
    rows: u32,
    rounds: usize,
}

impl Size<'_> {
    fn load(server: &Server, number: usize, rows: u32, rounds: usize) -> Result<Size<'_>> {
        let name = format!("wide_{number}").leak();
        server.connect("postgres").execute(&format!("CREATE DATABASE {name}"))?;
        let mut size = Size { server, db: server.connect(name), rows, rounds };
        size.execute(sql!("wide/data"))?;
        Ok(size)
    }

    fn fill(&self, sql: &str) -> String {
        sql.replace("{orders}", &(self.rows / 10).to_string())
            .replace("{jobs}", &self.rows.min(1_000_000).to_string())
            .replace("{things}", &(self.rows / 1000).min(1000).to_string())
            // The most in a turn: few enough that small data stays small.
            .replace("{steps}", &(self.rows / 20).min(500).to_string())
            .replace("{is_small}", &(self.rows <= SMALL).to_string())
            .replace("{file}", &self.server.cluster.dir().join("lines.tsv").to_string_lossy())
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.fill(sql).split("\n\n").try_for_each(|transaction| self.db.execute(transaction)).map_err(with_cause)
    }

    /// The median of the turns after the first, which only warms up.
    fn time(&mut self, group: &Group, side: &str, driver: Driver, work: &Work) -> Result<f64> {
        let sql = self.fill(&work.sql);
        if driver == Driver::Once {
            return self.db.time(&sql).map_err(with_cause);
        }
        self.execute("DELETE FROM touched")?;
        if driver == Driver::Loop {
            // A summary's step that needs no reset leaves the data at its size, so it may fill the turn's time.
            let most = if work.reset.is_empty() && !group.check.is_empty() { "5000" } else { "{steps}" };
            self.execute(&sql!("wide/turn").replace("{most_steps}", most).replace("{step}", &sql))?;
        }
        let mut turns = Vec::new();
        while turns.len() <= self.rounds && !turns.iter().skip(1).any(|&time| time > SLOW) {
            self.execute(&work.reset)?;
            let time = match driver {
                Driver::Loop => self.db.row("CALL turn(NULL)").map(|row| row.get(0)),
                Driver::Connect => self.server.connect(self.db.name).time(&sql),
                Driver::Send | Driver::Once => self.db.time(&sql),
            };
            turns.push(time.map_err(with_cause)?);
        }
        if is_asql(side) || side == RIVAL && self.rows <= SMALL {
            self.execute(&group.check)?;
        }
        self.execute(&work.reset)?;
        Ok(rounds::median(turns.split_off(1)))
    }
}

/// A database error keeps the server's message in its source.
fn with_cause(error: Box<dyn std::error::Error>) -> Box<dyn std::error::Error> {
    error.source().map(|cause| cause.to_string().into()).unwrap_or(error)
}
