//! Carrying out one ASQL statement. Positions in errors are within its text.

use crate::catalog::registry;
use crate::pg::error::{Code, Error, OrRaise, pointing_at};
use crate::pg::hooks::{Tag, Translation};
use crate::pg::parse::literal_at;
use crate::pg::prepared::Statements;
use crate::pg::{settings, xact};
use crate::syntax::{self, Command, Filter, Kind, Object, Report, Spliced, Statement, Steering};
use crate::{cells, crons, jobs, live, queues, secrets, tables, things};
use std::rc::Rc;

const SHOW: Statements = Statements(include_str!("show.sql"));

fn parse(text: &str) -> Statement {
    if registry().table.is_none() {
        let error = Error::new(
            Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            "extension \"asql\" is not installed in this database",
        );
        error.at(text, 0).with_hint("Run CREATE EXTENSION asql.").raise();
    }
    syntax::parse(text, settings::lexing()).map_err(|error| Error::of_syntax(error, text)).or_raise()
}

/// For a statement that returns rows.
pub fn report(text: &str) -> Translation {
    let Statement::Report(report) = parse(text) else { unreachable!("its first words said that it returns rows") };
    let find = |kind, name| things::find(kind, text, name).or_raise();
    let generated = |sql: &str, offset| Spliced::default().add(sql, offset).clone();
    let sql = match &report {
        Report::ShowThings => generated(SHOW.text("thing"), 0),
        Report::ShowSets => generated(SHOW.text("set"), 0),
        Report::ShowThing { name, keys, as_of } => {
            things::show_sql(find(Kind::Thing, name), name.offset, keys.as_deref(), as_of.as_ref())
        }
        Report::ShowHistory { name, key } => things::history_sql(find(Kind::Thing, name), name.offset, key),
        Report::ShowThingActs(name) => {
            generated(&jobs::edge_acts_sql(find(Kind::Thing, name), ", a.would"), name.offset)
        }
        Report::WhatIf { statements, parameters } => generated(&things::what_if_sql(text, statements, *parameters), 0),
        Report::WaitThing { name, since, timeout } => {
            things::wait_sql(find(Kind::Thing, name), name.offset, [since.as_ref(), timeout.as_ref()])
        }
        Report::ShowSet { name, filter } => cells::show_sql(find(Kind::Set, name), name.offset, filter),
        Report::Verify(kind, name) => generated(&things::verify_sql(find(*kind, name)), name.offset),
        Report::ShowObjects(object) => generated(SHOW.text(object.noun()), 0),
        Report::ShowQueue { name, dead } => {
            generated(&queues::show_sql(queues::find(text, name).or_raise(), *dead), name.offset)
        }
        Report::ShowRules => generated(tables::SHOW.text("rules"), 0),
        Report::ShowMigrations => generated(tables::SHOW.text("migrations"), 0),
        Report::ShowCronActs(name) => generated(&crons::acts_sql(text, name), name.offset),
        Report::ExplainThing(name) => generated(&things::explain_sql(find(Kind::Thing, name)), name.offset),
    };
    let hint = match report {
        Report::ShowThing { as_of: Some(_), .. } => {
            Some("A key must be a value of the key column's type, and AS OF takes a time.")
        }
        Report::ShowThing { keys: Some(_), .. }
        | Report::ShowHistory { .. }
        | Report::ShowSet { filter: Filter::Key(_), .. } => Some("A key must be a value of the key column's type."),
        Report::ShowSet { filter: Filter::Where(_), .. } => Some("The condition is SQL over the key and the cells."),
        Report::WaitThing { .. } => Some("SINCE takes a cursor from an earlier WAIT, and TIMEOUT a number of seconds."),
        _ => None,
    };
    let inner = if let Report::WhatIf { statements, .. } = report { statements } else { Vec::new() };
    let text = Rc::<str>::from(text);
    let inner = inner.into_iter().map(|statement| translation(statement.into(), text.clone(), None)).collect();
    Translation { inner, ..translation(sql, text, hint) }
}

fn translation(sql: Spliced, text: Rc<str>, hint: Option<&'static str>) -> Translation {
    Translation {
        sql: sql.text.clone(),
        locate: Box::new(move |error| hint.into_iter().fold(error.traced(&sql, &text), Error::or_hint)),
        inner: Vec::new(),
    }
}

/// For any other statement.
pub fn command(text: &str) -> Tag {
    let committer = xact::Committer::of_statement();
    let Statement::Command(command) = parse(text) else { unreachable!("its first words said that it returns no rows") };
    let (tag, name) = match &command {
        Command::Create(statement) => (Tag::Create, format!("CREATE {}", statement.kind.keyword())),
        Command::Drop { kind, .. } => (Tag::Drop, format!("DROP {}", kind.keyword())),
        Command::RefreshThing(_) => (Tag::Refresh, "REFRESH THING".into()),
        Command::SteerThing(_, Steering::Pause) => (Tag::Call, "PAUSE THING".into()),
        Command::SteerThing(_, Steering::Resume) => (Tag::Call, "RESUME THING".into()),
        Command::SteerThing(..) => (Tag::Call, "SET THING".into()),
        Command::CreateSecret { .. } => (Tag::Call, "CREATE SECRET".into()),
        Command::CreateMailer(_) => (Tag::Call, "CREATE MAILER".into()),
        Command::CreateQueue(_) => (Tag::Create, "CREATE QUEUE".into()),
        Command::CreateCron(_) => (Tag::Call, "CREATE CRON".into()),
        Command::DropObject { object, .. } => {
            (if *object == Object::Queue { Tag::Drop } else { Tag::Call }, format!("DROP {}", object.keyword()))
        }
        Command::SetPaused { paused, .. } => (Tag::Call, if *paused { "PAUSE" } else { "RESUME" }.into()),
        Command::CreateLive { .. } => (Tag::Call, "CREATE LIVE".into()),
        Command::DropLive { .. } => (Tag::Call, "DROP LIVE".into()),
        Command::RetryJob(_) | Command::RetryQueue(_) => (Tag::Call, "RETRY".into()),
        Command::CancelJob(_) => (Tag::Call, "CANCEL JOB".into()),
        Command::RunCron(_) => (Tag::Call, "RUN CRON".into()),
        Command::Table(command) => (Tag::Call, command.name().into()),
    };
    xact::refuse_if_read_only(&name);
    let mut to_build = None;
    let carry_out = || match &command {
        Command::Create(statement) => things::create(text, statement),
        Command::Drop { kind, names, if_exists, cascade } => {
            things::drop_things(*kind, text, names, *if_exists, *cascade)
        }
        Command::RefreshThing(name) => things::refresh(text, name),
        Command::SteerThing(name, steering) => to_build = things::steer(text, name, *steering),
        Command::CreateSecret { name, if_exists, value } => {
            let value = literal_at(text, value);
            pointing_at(text, name.offset, || secrets::create_secret(&name.text, &value, *if_exists));
        }
        Command::CreateMailer(statement) => secrets::create_mailer(text, statement),
        Command::CreateQueue(statement) => queues::create(text, statement),
        Command::CreateCron(statement) => crons::create(text, statement),
        Command::DropObject { object, names, if_exists, cascade } => {
            names.iter().for_each(|name| super::drop::drop_object(*object, text, name, *if_exists, *cascade))
        }
        Command::SetPaused { object: Object::Queue, name, paused } => queues::set_paused(text, name, *paused),
        Command::SetPaused { name, paused, .. } => crons::set_paused(text, name, *paused),
        Command::CreateLive { name, if_exists, channel } => live::create(text, name, channel.as_ref(), *if_exists),
        Command::DropLive { names, if_exists } => live::drop(text, names, *if_exists),
        Command::RetryJob(id) => queues::retry_job(*id),
        Command::CancelJob(id) => queues::cancel_job(*id),
        Command::RetryQueue(name) => queues::retry_dead(text, name),
        Command::RunCron(name) => crons::run(text, name),
        Command::Table(command) => tables::command(text, command),
    };
    tables::keeping_rules(false, || live::following(false, || things::own_ddl(carry_out)));
    // Otherwise the worker builds it, after the commit.
    to_build.zip(committer).into_iter().for_each(|(view, committer)| things::build(view, &committer));
    tag
}
