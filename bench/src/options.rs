//! The command line.

use crate::contender::Contender;
use crate::{Result, features, jobs, memory, rest, wide, writes};

pub struct Options {
    /// Empty means all.
    workloads: Vec<String>,
    pub contenders: Vec<Contender>,
    /// In place of each workload's own number.
    pub rounds: Option<usize>,
    /// Only name the other programs that the workloads need, for scripts/bench to set up.
    pub only_programs: bool,
    /// Runs in place of the workloads.
    pub wide: Option<wide::Choice>,
}

impl Options {
    pub fn parse(args: Vec<String>) -> Result<Options> {
        let mut options = Options {
            workloads: Vec::new(),
            contenders: Contender::ALL.to_vec(),
            rounds: None,
            only_programs: false,
            wide: None,
        };
        let mut args = args.into_iter();
        while let Some(arg) = args.next() {
            let mut value = || args.next().ok_or(format!("{arg} needs a value"));
            match arg.as_str() {
                "--rounds" => {
                    let rounds = value()?.parse().ok().filter(|&rounds| rounds > 0);
                    options.rounds = Some(rounds.ok_or("--rounds takes a positive number")?);
                }
                "--contenders" => options.contenders = parse_contenders(&value()?)?,
                "--programs" => options.only_programs = true,
                "wide" if options.workloads.is_empty() => _ = options.wide.get_or_insert_default(),
                "--sizes" => options.wide.as_mut().ok_or("--sizes goes after wide")?.set_sizes(&value()?)?,
                _ if let Some(choice) = &mut options.wide => choice.add_cases(arg)?,
                name if workload_names().contains(&name) => options.workloads.push(arg),
                _ => return Err(format!("{arg} is not a workload or an option").into()),
            }
        }
        Ok(options)
    }

    pub fn needs_asql(&self) -> bool {
        self.contenders.iter().any(|c| c.needs_asql())
    }

    pub fn wants(&self, workload: &str) -> bool {
        self.wide.is_none() && (self.workloads.is_empty() || self.workloads.iter().any(|name| name == workload))
    }
}

/// The baseline always runs: every added cost is measured from it.
fn parse_contenders(list: &str) -> Result<Vec<Contender>> {
    let mut chosen = vec![Contender::NoSummary];
    for name in list.split(',') {
        let contender = Contender::ALL.into_iter().find(|c| c.name() == name);
        chosen.push(contender.ok_or(format!("{name:?} is not a contender"))?);
    }
    chosen.sort();
    chosen.dedup();
    Ok(chosen)
}

fn workload_names() -> Vec<&'static str> {
    let writes = writes::WORKLOADS.iter().map(|workload| workload.name);
    let rest = rest::MEASURES.iter().map(|measure| measure.name);
    let features = features::MEASURES.iter().map(|measure| measure.name);
    let jobs = jobs::MEASURES.iter().map(|measure| measure.name);
    writes.chain(rest).chain([memory::NAME]).chain(features).chain(jobs).collect()
}

pub fn usage() -> String {
    format!(
        "usage: make bench ARGS='[WORKLOAD...] [--contenders NAME,...] [--rounds N]'\n       \
         make bench ARGS='wide [GROUP[/CASE]...] [--sizes ROWS,...] [--rounds N]'\n\n\
         workloads:  {}\n\
         contenders: {} (none always runs)\n\
         groups:     {}",
        workload_names().join(" "),
        Contender::ALL.map(Contender::name).join(" "),
        wide::group_names().join(" "),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options> {
        Options::parse(line.split_whitespace().map(String::from).collect())
    }

    #[test]
    fn picks_workloads_contenders_and_rounds() {
        let options = parse("join --contenders thing,row,thing --rounds 3").unwrap();
        assert!(options.wants("join") && !options.wants("one-row"));
        let expected = [Contender::NoSummary, Contender::Row, Contender::Thing];
        assert_eq!(options.contenders, expected);
        assert_eq!(options.rounds, Some(3));
    }

    #[test]
    fn runs_the_wide_part_alone_and_only_when_asked() {
        assert!(parse("").unwrap().wide.is_none());
        let options = parse("wide chain orders/copy --sizes 1000,20000").unwrap();
        assert!(options.wide.is_some() && !options.wants("jobs-1"));
        for line in ["wide join", "join wide", "wide chain/copy", "wide --sizes 10", "--sizes 1000"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }

    #[test]
    fn refuses_what_it_does_not_know() {
        for line in ["joins", "--rounds", "--rounds 0", "--contenders row,"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
