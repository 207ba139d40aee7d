//! Medians and ratios as Markdown tables.

use crate::contender::Contender;
use crate::jobs::{self, Figures, Target};
use crate::memory::{self, Sizes};
use crate::rest::Measure;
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

    let (ratio, met) = match workload.driver {
        // Noise has swamped the trigger's cost, so there is nothing to divide by.
        Driver::Procedure { .. } if best <= baseline => return None,
        Driver::Procedure { .. } => {
            let ratio = (time - baseline) / (best - baseline);
            let met = target.map(|target| verdict(target, ratio <= target));
            (format!("{ratio:.2}× added cost"), met)
        }
        Driver::Pgbench => {
            let ratio = best / time;
            let met = target.map(|target| verdict(target, ratio >= target));
            (format!("{ratio:.2}× throughput"), met)
        }
    };
    Some([ratio, met.unwrap_or(ABSENT.to_owned())])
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
            let ratio = time / rival;
            rows.push(row(
                name,
                [three_digits(time), format!("{ratio:.2}× its time"), verdict(target, ratio <= target)],
            ));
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
        Target::Throughput(least) => {
            let ratio = asql? / rival?;
            [format!("{ratio:.2}× throughput"), verdict(least, ratio >= least)]
        }
        Target::Latency(most) => {
            let ratio = asql? / rival?;
            [format!("{ratio:.2}× its time"), verdict(most, ratio <= most)]
        }
        Target::Rate(least) => [ABSENT.to_owned(), format!("{least}, {}", outcome(asql? >= least))],
    })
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
    fn gives_no_ratio_without_a_trigger() {
        let times = vec![(NoSummary, 20.0), (Thing, 30.0)];
        assert_eq!(judged("one-row", &times), None);
    }
}
