//! Carrying out one ASQL statement. Positions in errors are within its text.

use crate::catalog::registry;
use crate::pg::error::{Code, Error, OrRaise};
use crate::pg::hooks::{Tag, Translation};
use crate::pg::{settings, xact};
use crate::syntax::{self, Command, Report, Statement};
use crate::things;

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
    let thing = |name| things::find_thing(text, name).or_raise();
    let (sql, offset) = match &report {
        Report::ShowThings => (include_str!("show_things.sql").into(), 0),
        Report::ShowThing { name, keys } => (
            things::show_sql(thing(name), keys.as_deref()),
            keys.iter().flatten().next().map_or(name.offset, |key| key.offset),
        ),
        Report::VerifyThing(name) => (things::verify_sql(thing(name)), name.offset),
        Report::ExplainThing(name) => (things::explain_sql(thing(name)), name.offset),
    };
    let text = text.to_owned();
    let has_keys = matches!(report, Report::ShowThing { keys: Some(_), .. });
    let locate = move |error: Error| {
        let error = error.without_source().at(&text, offset);
        if has_keys { error.or_hint("Each key must be a value of the key column's type.") } else { error }
    };
    Translation { sql, locate: Box::new(locate) }
}

/// For any other statement.
pub fn command(text: &str) -> Tag {
    let Statement::Command(command) = parse(text) else { unreachable!("its first words said that it returns no rows") };
    let (tag, name) = match command {
        Command::CreateThing(_) => (Tag::Create, c"CREATE THING"),
        Command::DropThing { .. } => (Tag::Drop, c"DROP THING"),
        Command::RefreshThing(_) => (Tag::Refresh, c"REFRESH THING"),
    };
    xact::refuse_if_read_only(name);
    things::own_ddl(|| match &command {
        Command::CreateThing(statement) => things::create(text, statement),
        Command::DropThing { names, if_exists, cascade } => things::drop_things(text, names, *if_exists, *cascade),
        Command::RefreshThing(name) => things::refresh(text, name),
    });
    tag
}
