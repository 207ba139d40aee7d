//! Medians and ratios as Markdown tables.

use crate::contender::Contender;
use crate::rest::Measure;
use crate::writes::{Driver, Times, Workload};

/// Where a figure needs a contender that was left out.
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
        row.extend(times.iter().map(|&(_, time)| three_digits(time)));
        for &&subject in &subjects {
            row.extend(judge(workload, times, subject).unwrap_or([ABSENT; 2].map(String::from)));
        }
        rows.push(row);
    }
    table(&rows)
}

/// How `subject` compares with the best trigger, and with its target.
fn judge(workload: &Workload, times: &Times, subject: Contender) -> Option<[String; 2]> {
    let of = |pairs: &[(Contender, f64)], wanted| Some(pairs.iter().find(|p| p.0 == wanted)?.1);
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

pub fn rest(results: &[(&Measure, Vec<f64>)]) -> String {
    let heading = ["Measure", "Rival", "Rival, µs", "asql, µs", "Ratio", "Target"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for (measure, times) in results {
        let mut row = vec![measure.name.to_owned(), measure.rival.to_owned()];
        row.extend(times.iter().copied().map(three_digits));
        if let [rival, asql] = times[..] {
            let ratio = asql / rival;
            row.push(format!("{ratio:.2}× its time"));
            row.push(verdict(measure.target, ratio <= measure.target));
        }
        row.resize(heading.len(), ABSENT.to_owned());
        rows.push(row);
    }
    table(&rows)
}

fn verdict(target: f64, met: bool) -> String {
    format!("{target}×, {}", if met { "met" } else { "missed" })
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
    use crate::contender::Contender::{Deferred, NoSummary, Row, Thing};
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
    fn gives_no_ratio_without_a_trigger() {
        let times = vec![(NoSummary, 20.0), (Thing, 30.0)];
        assert_eq!(judged("one-row", &times), None);
    }
}
