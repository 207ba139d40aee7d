//! Carrying out one ASQL statement. Positions in errors are within its text.

use crate::catalog::registry;
use crate::pg::error::{Code, Error, OrRaise};
use crate::pg::hooks::{Tag, Translation};
use crate::pg::{settings, xact};
use crate::syntax::{self, Command, Filter, Kind, Report, Spliced, Statement};
use crate::{cells, things};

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
        Report::ShowThings => generated(include_str!("show_things.sql"), 0),
        Report::ShowSets => generated(include_str!("show_cells.sql"), 0),
        Report::ShowThing { name, keys } => things::show_sql(find(Kind::Thing, name), name.offset, keys.as_deref()),
        Report::ShowSet { name, filter } => cells::show_sql(find(Kind::Set, name), name.offset, filter),
        Report::Verify(kind, name) => generated(&things::verify_sql(find(*kind, name)), name.offset),
        Report::ExplainThing(name) => generated(&things::explain_sql(find(Kind::Thing, name)), name.offset),
    };
    let hint = match report {
        Report::ShowThing { keys: Some(_), .. } | Report::ShowSet { filter: Filter::Key(_), .. } => {
            Some("A key must be a value of the key column's type.")
        }
        Report::ShowSet { filter: Filter::Where(_), .. } => Some("The condition is SQL over the key and the cells."),
        _ => None,
    };
    let text = text.to_owned();
    Translation {
        sql: sql.text.clone(),
        locate: Box::new(move |error| hint.into_iter().fold(error.traced(&sql, &text), Error::or_hint)),
    }
}

/// For any other statement.
pub fn command(text: &str) -> Tag {
    let Statement::Command(command) = parse(text) else { unreachable!("its first words said that it returns no rows") };
    let (tag, name) = match &command {
        Command::Create(statement) => (Tag::Create, format!("CREATE {}", statement.kind.keyword())),
        Command::Drop { kind, .. } => (Tag::Drop, format!("DROP {}", kind.keyword())),
        Command::RefreshThing(_) => (Tag::Refresh, "REFRESH THING".into()),
    };
    xact::refuse_if_read_only(&name);
    things::own_ddl(|| match &command {
        Command::Create(statement) => things::create(text, statement),
        Command::Drop { kind, names, if_exists, cascade } => {
            things::drop_things(*kind, text, names, *if_exists, *cascade)
        }
        Command::RefreshThing(name) => things::refresh(text, name),
    });
    tag
}
