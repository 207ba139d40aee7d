//! Reads the cases in `sql/wide`. Each section there starts with a line of `--:` and one of these:
//!
//! | Heading | The SQL below it |
//! |---|---|
//! | `group NAME` | makes what the group's sides share |
//! | `query KEY` | is `{query}`, which `summary (k, a, b)` must equal. `KEY` is the key of the order `o`. |
//! | `check` | fails if a result is wrong, in place of that comparison |
//! | `side NAME` | sets up one way to do the work: `rival`, or else one of asql's. The side `bare` needs no setting up. |
//! | `DRIVER NAME [bare] [rival]` | is a case's step, for asql's sides and those named |
//! | `on SIDE` | is that side's own step |
//! | `reset` | runs before each turn of the step above, and after the last |
//!
//! A blank line ends a transaction. What a group or a side makes is dropped with its schema.

use crate::sql;

pub const BARE: &str = "bare";
pub const RIVAL: &str = "rival";

#[derive(Default)]
pub struct Group {
    pub name: String,
    pub setup: String,
    pub check: String,
    /// Names and setups, with asql's last.
    pub sides: Vec<(String, String)>,
    pub cases: Vec<Case>,
}

pub struct Case {
    pub name: String,
    pub driver: Driver,
    /// The first is asql's.
    steps: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    /// PL/pgSQL, repeated by `turn.sql`.
    Loop,
    /// Sent by the client, once a turn.
    Send,
    /// Likewise, as a new connection's first statement.
    Connect,
    /// Sent once. The cases after it may depend on it.
    Once,
}

struct Step {
    side: String,
    /// `None` takes asql's step.
    own: Option<Work>,
}

pub struct Work {
    pub sql: String,
    pub reset: String,
}

impl Case {
    pub fn work(&self, side: &str) -> Option<&Work> {
        let asql = self.steps[0].own.as_ref();
        match self.steps.iter().rfind(|step| step.side == side) {
            Some(step) => step.own.as_ref().or(asql),
            None => asql.filter(|_| is_asql(side)),
        }
    }
}

pub fn is_asql(side: &str) -> bool {
    side != BARE && side != RIVAL
}

pub fn groups() -> Vec<Group> {
    let queue = |backlog, delay, prompt_queue| {
        sql!("wide/queue")
            .replace("{backlog}", backlog)
            .replace("{delay}", delay)
            .replace("{prompt_queue}", prompt_queue)
    };
    let (waiting, delayed) = (queue("waiting", "0 s", "other"), queue("delayed", "1 day", "work"));
    let files = [
        sql!("wide/writes"),
        sql!("wide/statements"),
        &waiting,
        sql!("wide/beside_backlog"),
        &delayed,
        sql!("wide/lane"),
        // Last, because it leaves the catalogs bloated.
        sql!("wide/many_things"),
    ];
    let text = files
        .concat()
        .replace("{update}", "UPDATE lines SET amount = amount + 0.01 WHERE orderno = o AND lineno = 1;")
        .replace("{job_table}", sql!("wide/job_table"))
        .replace("{claim}", sql!("wide/claim").trim_end());
    parse(&text)
}

/// Panics on a mistake, since the text is compiled in.
fn parse(text: &str) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut query = "";
    for section in text.split("--: ").skip(1) {
        let (heading, body) = section.split_once('\n').expect("a heading ends its line");
        let (kind, rest) = heading.split_once(' ').unwrap_or((heading, ""));
        let sql = body.trim().replace("{query}", query);
        if kind == "group" {
            let sides = vec![(BARE.into(), String::new())];
            groups.push(Group { name: rest.into(), setup: sql, sides, ..Group::default() });
            continue;
        }
        let group = groups.last_mut().expect("a group comes first");
        let step = |side: &str, sql| Step { side: side.into(), own: Some(Work { sql, reset: String::new() }) };
        match (kind, group.cases.last_mut()) {
            ("query", _) => {
                query = body.trim();
                group.check = format!("CALL compare('summary', $${query}$$, '{rest}')");
            }
            ("check", _) => group.check = sql,
            ("side", _) => group.sides.push((rest.into(), sql)),
            ("on", Some(case)) => case.steps.push(step(rest, sql)),
            ("reset", Some(case)) => {
                case.steps.iter_mut().rev().find_map(|step| step.own.as_mut()).expect("asql has a step").reset = sql;
            }
            _ => {
                let driver = match kind {
                    "loop" => Driver::Loop,
                    "send" => Driver::Send,
                    "connect" => Driver::Connect,
                    "once" => Driver::Once,
                    _ => panic!("{heading:?} is no heading here"),
                };
                let mut words = rest.split(' ');
                let name = format!("{}/{}", group.name, words.next().unwrap_or_default());
                let others = words.map(|side| Step { side: side.into(), own: None });
                group.cases.push(Case { name, driver, steps: [step("", sql)].into_iter().chain(others).collect() });
            }
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn gives_each_side_its_step() {
        let groups = parse("--: group g\n--: loop a bare\nA\n--: reset\nR\n--: on rival\nB\n--: once b\nC\n");
        let work = |case: usize, side| groups[0].cases[case].work(side).map(|work| [&*work.sql, &*work.reset]);
        assert_eq!([work(0, "Thing"), work(0, BARE)], [Some(["A", "R"]); 2]);
        assert_eq!([work(0, RIVAL), work(1, RIVAL)], [Some(["B", ""]), None]);
    }

    #[test]
    fn every_case_has_its_own_name_and_sides_that_exist() {
        let mut names = HashSet::new();
        for group in groups() {
            assert!(group.sides.is_sorted_by_key(|(side, _)| is_asql(side)), "{}", group.name);
            for case in &group.cases {
                assert!(names.insert(case.name.clone()), "{}", case.name);
                let exists = |step: &Step| group.sides.iter().any(|(side, _)| *side == step.side);
                assert!(case.steps[1..].iter().all(exists), "{}", case.name);
                assert!(case.work(BARE).is_none() || !group.check.is_empty(), "{} is not checked", case.name);
            }
        }
    }
}
