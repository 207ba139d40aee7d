//! Crons: rows of `asql.cron`, each of which pushes a job when its time comes.

use crate::actions::{self, Scope};
use crate::catalog::{Action, Settings};
use crate::jobs::board::{self, Work};
use crate::jobs::{self, Channel, NewJob, Pusher, cron_table};
use crate::pg::builtin::Timestamp;
use crate::pg::error::{Code, Error, OrRaise, pointing_at, remark};
use crate::pg::parse::literal_at;
use crate::pg::prepared::{Parameter, Statements};
use crate::pg::value::{Type, Value};
use crate::pg::{role, xact};
use crate::schedule::Schedule;
use crate::secrets::{check_owner, claim_name, owner_of};
use crate::syntax::{CreateCron, Ident, Name, Object, quote_literal};

const SQL: Statements = Statements(include_str!("crons.sql"));
/// PostgreSQL counts from the year 2000.
const UNIX_OFFSET: i64 = 946_684_800_000_000;

fn next_run(schedule: &str, zone: &str) -> (Type, Value) {
    let next =
        Schedule::parse(schedule, zone).ok().and_then(|schedule| schedule.next_after(xact::wall_clock() + UNIX_OFFSET));
    let next = next.map(|time| time - UNIX_OFFSET).inspect(|&time| board::post_at_commit(Work::Delivery, time));
    (Type::TIMESTAMPTZ, next.into())
}

pub fn create(text: &str, statement: &CreateCron) {
    let (name, schedule) = (&statement.name, literal_at(text, &statement.schedule));
    let zone = statement.time_zone.as_ref().map_or_else(|| "UTC".into(), |zone| literal_at(text, zone));
    if let Err(error) = Schedule::parse(&schedule, &zone) {
        let (literal, value) = statement
            .time_zone
            .as_ref()
            .filter(|_| error.in_zone)
            .map_or((&statement.schedule, &schedule), |literal| (literal, &zone));
        let offset = literal.offset + literal.text.find(value).map_or(0, |start| start + error.offset);
        Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, error.message).with_hint(error.hint).at(text, offset).raise();
    }
    let Some(deed) = pointing_at(text, name.offset, || claim_name(Object::Cron, &name.text, statement.if_exists))
    else {
        return;
    };
    let action = actions::define(text, &statement.action, &Scope::Cron, owner_of(&deed).unwrap_or_else(role::current));
    let action = serde_json::to_string(&(action, Settings::current())).expect("an action is JSON");
    let texts = [&*name.text, &deed, &schedule, &zone, &action, text].map(Parameter::typed);
    SQL.run("save", &[&texts[..], &[next_run(&schedule, &zone)]].concat());
}

pub fn actions() -> Vec<(String, Action)> {
    SQL.run("actions", &[])
        .iter()
        .filter_map(|row| Some((row[0].text(), jobs::cron_action(&row[1].text())?.0)))
        .collect()
}

fn check(text: &str, name: &str, offset: usize) {
    check_owner(Object::Cron, name, role::current()).map_err(|error| error.at(text, offset)).or_raise();
}

/// The times that pass during a pause are not made up for.
pub fn set_paused(text: &str, name: &Name, paused: bool) {
    check(text, &name.name, name.offset);
    for row in SQL.run("lock", &[name.name.as_str().typed()]).iter().filter(|row| row[2].is_true() != paused) {
        SQL.run("plan", &[name.name.as_str().typed(), paused.typed(), next_run(&row[0].text(), &row[1].text())]);
    }
}

pub fn run(text: &str, name: &Ident) {
    check(text, &name.text, name.offset);
    jobs::say_if_held();
    SQL.run("lock", &[name.text.as_str().typed()]);
    if !push(&name.text) {
        remark(format!("cron \"{}\" is already due or running", name.text)).notice();
    }
}

/// False if its last run has not ended. Its row must be locked.
fn push(name: &str) -> bool {
    let is_free = SQL.one("has_job", &[name.typed()]).is_none();
    if is_free {
        let work = Channel::find(cron_table(), name).and_then(|channel| channel.work()).or(Some(Work::Delivery));
        Pusher::open().push(NewJob {
            source: cron_table(),
            act: name,
            work,
            run_at: None,
            lane: None,
            key: None,
            payload: Value::NULL,
        });
    }
    is_free
}

/// Pushes the runs that are due, and says when the next is.
pub fn tick() -> Option<Timestamp> {
    let next = || SQL.one("next", &[]).map(Value::int);
    let first = next();
    if first.is_none_or(|time| time > xact::wall_clock()) {
        return first;
    }
    for row in SQL.run("due", &[]) {
        let name = row[0].text();
        push(&name);
        SQL.run("plan", &[name.as_str().typed(), false.typed(), next_run(&row[1].text(), &row[2].text())]);
    }
    next()
}

pub fn acts_sql(text: &str, name: &Ident) -> String {
    check(text, &name.text, name.offset);
    jobs::acts_sql(cron_table(), &format!("a.source = {}", quote_literal(&name.text)), "")
}
