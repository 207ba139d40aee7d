//! Medians and ratios as Markdown tables.

use crate::contender::Contender;
use crate::features;
use crate::jobs::{self, Figures, Target};
use crate::memory::{self, Sizes};
use crate::rest::Measure;
use crate::wide;
use crate::writes::{Driver, Times, Workload};

/// Where a figure needs a contender that was left out, or cannot run the workload.
const ABSENT: &str = "-";

pub fn writes(results: &[(&Workload, Times)], contenders: &[Contender]) -> String {
    let subjects: Vec<_> = contenders.iter().filter(|c| c.needs_asql()).collect();
    let mut heading = vec!["Workload".to_owned()];
    heading.extend(contenders.iter().map(|c| format!("{}, µs", c.heading())));
    for subject in &subjects {
        heading.push(format!("{} to best trigger", subject.heading()));
        heading.push("Target".to_owned());
    }

    let mut rows = vec![heading];
    for (workload, times) in results {
        let mut row = vec![workload.name.to_owned()];
        row.extend(contenders.iter().map(|&c| of(times, c).map_or(ABSENT.to_owned(), three_digits)));
        for &&subject in &subjects {
            row.extend(judge(workload, times, subject).unwrap_or([ABSENT; 2].map(String::from)));
        }
        rows.push(row);
    }
    table(&rows)
}

fn of(figures: &[(Contender, f64)], wanted: Contender) -> Option<f64> {
    Some(figures.iter().find(|figure| figure.0 == wanted)?.1)
}

/// How `subject` compares with the best trigger, and with its target.
fn judge(workload: &Workload, times: &Times, subject: Contender) -> Option<[String; 2]> {
    let triggers = times.iter().filter(|(contender, _)| contender.is_trigger());
    let best = triggers.map(|&(_, time)| time).min_by(f64::total_cmp)?;
    let (time, baseline) = (of(times, subject)?, of(times, Contender::NoSummary)?);
    let target = of(workload.targets, subject);

    match workload.driver {
        Driver::Procedure { .. } => by_added_cost(baseline, best, time, target),
        Driver::Pgbench => Some(by_throughput(best / time, target)),
    }
}

/// `times` has the rival's time, then that of each of the measure's subjects.
pub fn rest(results: &[(&Measure, Vec<f64>)], contenders: &[Contender]) -> String {
    let heading = ["Measure", "Rival", "Rival, µs", "asql, µs", "Ratio", "Target"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for (measure, times) in results {
        let rival = times[0];
        let row = |name: String, figures: [String; 3]| {
            [name, measure.rival.to_owned(), three_digits(rival)].into_iter().chain(figures).collect()
        };
        if times.len() == 1 {
            rows.push(row(measure.name.to_owned(), [ABSENT; 3].map(String::from)));
        }
        for ((subject, target), &time) in measure.subjects(contenders).zip(&times[1..]) {
            let name = subject.map_or(measure.name.to_owned(), |c| format!("{}, {}", measure.name, c.heading()));
            let [ratio, verdict] = by_time(time / rival, target);
            rows.push(row(name, [three_digits(time), ratio, verdict]));
        }
    }
    table(&rows)
}

pub fn memory(sizes: &Sizes) -> String {
    let heading = ["Measure", "Table and index, bytes a key", "Cells, bytes a key", "Target"];
    let target = format!("{}, {}", memory::TARGET, outcome(sizes.set <= memory::TARGET));
    let row = vec![memory::NAME.to_owned(), three_digits(sizes.table), three_digits(sizes.set), target];
    table(&[heading.map(String::from).to_vec(), row])
}

pub fn features(results: &[(&features::Measure, Vec<features::Figures>)]) -> String {
    let heading = ["Measure", "Rival", "Bare table", "Rival's figure", "asql", "Ratio", "Target"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for (measure, cases) in results {
        let (unit, micros) =
            if matches!(measure.target, features::Target::Wait(_)) { ("ms", 1e3) } else { ("µs", 1.0) };
        let shown =
            |time: Option<f64>| time.map_or(ABSENT.to_owned(), |n| format!("{} {unit}", three_digits(n / micros)));
        for figures in cases {
            let name =
                figures.case.as_ref().map_or(measure.name.to_owned(), |case| format!("{}, {case}", measure.name));
            let times = [figures.bare, Some(figures.rival), Some(figures.asql)].map(shown);
            let judged = judge_feature(measure.target, figures).unwrap_or([ABSENT; 2].map(String::from));
            rows.push([name, measure.rival.to_owned()].into_iter().chain(times).chain(judged).collect());
        }
    }
    table(&rows)
}

fn judge_feature(target: features::Target, figures: &features::Figures) -> Option<[String; 2]> {
    let features::Figures { bare, rival, asql, .. } = *figures;
    Some(match target {
        features::Target::Time(most) => by_time(asql / rival, most),
        features::Target::AddedCost(most) => by_added_cost(bare?, rival, asql, most)?,
        features::Target::Throughput(least) => by_throughput(rival / asql, Some(least)),
        features::Target::Wait(most) => [ABSENT.to_owned(), format!("{most} ms, {}", outcome(asql <= most * 1e3))],
    })
}

/// A row for each rival, or one where there is none.
pub fn jobs(results: &[(&jobs::Measure, Figures)]) -> String {
    let heading = ["Measure", "Rival", "Rival's figure", "asql", "Ratio", "Target"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for (measure, Figures { rivals, asql }) in results {
        let unit = if matches!(measure.target, Target::Latency(_)) { "ms" } else { "a second" };
        let shown = |figure: Option<f64>| figure.map_or(ABSENT.to_owned(), |n| format!("{} {unit}", three_digits(n)));
        let rivals = rivals.iter().map(|&(name, figure)| (name, Some(figure)));
        let alone = (rivals.len() == 0).then_some((ABSENT, None));
        for (name, rival) in rivals.chain(alone) {
            let judged = judge_jobs(measure.target, *asql, rival).unwrap_or([ABSENT; 2].map(String::from));
            let figures = [measure.name.to_owned(), name.to_owned(), shown(rival), shown(*asql)];
            rows.push(figures.into_iter().chain(judged).collect());
        }
    }
    table(&rows)
}

fn judge_jobs(target: Target, asql: Option<f64>, rival: Option<f64>) -> Option<[String; 2]> {
    Some(match target {
        Target::Throughput(least) => by_throughput(asql? / rival?, Some(least)),
        Target::Latency(most) => by_time(asql? / rival?, most),
        Target::Rate(least) => [ABSENT.to_owned(), format!("{least}, {}", outcome(asql? >= least))],
    })
}

/// The wide table is printed a row at a time, so its columns have fixed widths.
pub fn wide_heading(sizes: &[u32]) -> String {
    let of_size = |rows| [format!("{rows}: bare"), "rival".into(), "asql".into(), "ratio".into(), "added".into()];
    let heading: Vec<String> = sizes.iter().flat_map(of_size).chain(["growth".into()]).collect();
    format!("{}\n{}", wide_line("Case", &heading), wide_line("---", &vec!["--:".into(); heading.len()]))
}

pub fn wide_row(case: &str, sizes: &[wide::Times]) -> String {
    let shown = |time: Option<f64>| time.map_or(ABSENT.to_owned(), three_digits);
    let factor = |ratio: Option<f64>| ratio.map_or(ABSENT.to_owned(), |ratio| format!("{ratio:.2}×"));
    let of_size = |&wide::Times { bare, rival, asql }| {
        let beyond = |base: f64| rival.filter(|&rival| rival > base).map(|rival| (asql - base) / (rival - base));
        [shown(bare), shown(rival), three_digits(asql), factor(beyond(0.0)), factor(bare.and_then(beyond))]
    };
    let growth = sizes[1..].last().map(|last| last.asql / sizes[0].asql);
    wide_line(case, &sizes.iter().flat_map(of_size).chain([factor(growth)]).collect::<Vec<_>>())
}

fn wide_line(case: &str, cells: &[String]) -> String {
    let width = |column: usize| if column.is_multiple_of(5) && column + 1 < cells.len() { 14 } else { 8 };
    let cells: Vec<_> = cells.iter().enumerate().map(|(column, cell)| format!("{cell:>0$}", width(column))).collect();
    format!("| {case:32} | {} |", cells.join(" | "))
}

fn by_time(ratio: f64, most: f64) -> [String; 2] {
    [format!("{ratio:.2}× its time"), verdict(most, ratio <= most)]
}

fn by_throughput(ratio: f64, least: Option<f64>) -> [String; 2] {
    [format!("{ratio:.2}× throughput"), least.map_or(ABSENT.to_owned(), |least| verdict(least, ratio >= least))]
}

/// `None` where noise has swamped the rival's cost, so that there is nothing to divide by.
fn by_added_cost(baseline: f64, rival: f64, time: f64, most: Option<f64>) -> Option<[String; 2]> {
    let ratio = (rival > baseline).then(|| (time - baseline) / (rival - baseline))?;
    Some([format!("{ratio:.2}× added cost"), most.map_or(ABSENT.to_owned(), |most| verdict(most, ratio <= most))])
}

fn verdict(target: f64, met: bool) -> String {
    format!("{target}×, {}", outcome(met))
}

fn outcome(met: bool) -> &'static str {
    if met { "met" } else { "missed" }
}

fn three_digits(time: f64) -> String {
    match time {
        ..10.0 => format!("{time:.2}"),
        ..100.0 => format!("{time:.1}"),
        _ => format!("{time:.0}"),
    }
}

/// The first row is the heading. Cells are padded, so that it also reads well in a terminal.
fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..rows[0].len()).filter_map(width).collect();
    let line = |cells: &Vec<String>| {
        let padded = cells.iter().zip(&widths);
        let padded: Vec<_> = padded.map(|(cell, &n)| format!("{cell:n$}")).collect();
        format!("| {} |", padded.join(" | "))
    };
    let mut lines: Vec<String> = rows.iter().map(line).collect();
    lines.insert(1, line(&widths.iter().map(|&n| "-".repeat(n)).collect()));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contender::Contender::{Cells, Deferred, NoSummary, Row, Thing};
    use crate::writes::WORKLOADS;

    fn judged(name: &str, times: &Times) -> Option<[String; 2]> {
        let workload = WORKLOADS.iter().find(|w| w.name == name).unwrap();
        judge(workload, times, Thing)
    }

    #[test]
    fn compares_with_the_best_trigger() {
        let times = vec![(NoSummary, 20.0), (Row, 90.0), (Deferred, 40.0), (Thing, 30.0)];
        let added_cost = judged("one-row", &times).unwrap();
        assert_eq!(added_cost, ["0.50× added cost", "0.7×, met"]);
        let throughput = judged("hot-key-16", &times).unwrap();
        assert_eq!(throughput, ["1.33× throughput", "2×, missed"]);
    }

    #[test]
    fn leaves_a_gap_for_a_contender_that_did_not_run() {
        let join = WORKLOADS.iter().find(|w| w.name == "join").unwrap();
        let printed = writes(&[(join, vec![(NoSummary, 20.0), (Row, 40.0)])], &[NoSummary, Row, Cells]);
        assert_eq!(printed.lines().last().unwrap().replace(' ', ""), "|join|20.0|40.0|-|-|-|");
    }

    #[test]
    fn wants_rates_high_and_latencies_low() {
        let verdict = |target, rival| judge_jobs(target, Some(8.0), rival).map(|[_, verdict]| verdict);
        assert_eq!(verdict(Target::Throughput(4.0), Some(2.0)).unwrap(), "4×, met");
        assert_eq!(verdict(Target::Latency(1.0), Some(2.0)).unwrap(), "1×, missed");
        assert_eq!(verdict(Target::Rate(9.0), None).unwrap(), "9, missed");
    }

    #[test]
    fn judges_each_feature_by_its_own_target() {
        let judged = |name, bare, rival, asql| {
            let measure = features::MEASURES.iter().find(|measure| measure.name == name).unwrap();
            judge_feature(measure.target, &features::Figures { case: None, bare, rival, asql }).unwrap()
        };
        assert_eq!(judged("cache-hit", None, 2.0, 1.0), ["0.50× its time", "1×, met"]);
        assert_eq!(judged("when", Some(10.0), 15.0, 16.0), ["1.20× added cost", "1.1×, missed"]);
        assert_eq!(judged("keep", Some(10.0), 15.0, 20.0), ["2.00× added cost", "-"]);
        assert_eq!(judged("resume", None, 200e3, 101e3), ["-", "100 ms, missed"]);
        assert_eq!(judged("live-16", Some(30.0), 120.0, 40.0), ["3.00× throughput", "2×, met"]);
    }

    #[test]
    fn shows_a_wide_case_against_its_rival_and_its_smaller_self() {
        let small = wide::Times { bare: Some(10.0), rival: Some(30.0), asql: 20.0 };
        let large = wide::Times { bare: None, rival: Some(40.0), asql: 80.0 };
        let row = wide_row("case", &[small, large]).replace(' ', "");
        assert_eq!(row, "|case|10.0|30.0|20.0|0.67×|0.50×|-|40.0|80.0|2.00×|-|4.00×|");
    }

    #[test]
    fn gives_no_ratio_without_a_trigger() {
        let times = vec![(NoSummary, 20.0), (Thing, 30.0)];
        assert_eq!(judged("one-row", &times), None);
    }
}
