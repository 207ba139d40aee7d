//! The grammar of the statements about crons. Each public function starts after its head.

use super::actions;
use super::ast::{Command, CreateCron, IfExists, Object, Report};
use super::cursor::{Cursor, vacant};
use super::error::{Parsed, SyntaxError};
use super::objects::plain_name;

pub(super) fn create(cursor: &mut Cursor, if_exists: IfExists) -> Parsed<Command> {
    let hint = "Write CREATE CRON name '0 3 * * *' [TIME ZONE 'zone'], and one DO, NOTIFY or MAIL.";
    let name = plain_name(cursor, Object::Cron, hint)?;
    let schedule = cursor.string(hint)?;
    let (mut time_zone, mut action) = (None, None);
    loop {
        let offset = cursor.offset();
        if cursor.eat(&["time"]) {
            let hint = "Write the zone as a string, such as TIME ZONE 'Europe/Paris'.";
            cursor.expect("zone", hint)?;
            *vacant(&mut time_zone, "TIME ZONE", offset)? = Some(cursor.string(hint)?);
        } else if action.is_none() && actions::is_next(cursor) {
            action = Some(actions::read(cursor, &[&["time", "zone"]])?);
        } else {
            cursor.expect_end(hint)?;
            let action = action.ok_or_else(|| SyntaxError::new(offset, "a cron needs an action", hint))?;
            return Ok(Command::CreateCron(Box::new(CreateCron { name, if_exists, schedule, time_zone, action })));
        }
    }
}

pub(super) fn show(cursor: &mut Cursor) -> Parsed<Report> {
    let hint = "Write SHOW CRON name ACTS, or SHOW CRONS to list them all.";
    let name = plain_name(cursor, Object::Cron, hint)?;
    cursor.expect("acts", hint)?;
    cursor.expect_end(hint)?;
    Ok(Report::ShowCronActs(name))
}

pub(super) fn run(cursor: &mut Cursor) -> Parsed<Command> {
    let hint = "Write RUN CRON and one name.";
    let name = plain_name(cursor, Object::Cron, hint)?;
    cursor.expect_end(hint)?;
    Ok(Command::RunCron(name))
}
