//! The grammar of the statements that steer, preview or wait for a Thing. Each public function starts after its head.

use super::actions::statement_list;
use super::ast::{Command, Fragment, Report, Steering};
use super::cursor::{Cursor, vacant};
use super::error::{Parsed, SyntaxError};
use super::lexer::Kind;
use super::things::only_name;

const MOST_DAYS: u32 = 36_500;

pub(super) fn pause(cursor: &mut Cursor) -> Parsed<Command> {
    only_name(cursor, "Write PAUSE THING and one name.").map(|name| Command::SteerThing(name, Steering::Pause))
}

pub(super) fn resume(cursor: &mut Cursor) -> Parsed<Command> {
    only_name(cursor, "Write RESUME THING and one name.").map(|name| Command::SteerThing(name, Steering::Resume))
}

pub(super) fn set(cursor: &mut Cursor) -> Parsed<Command> {
    let hint = "Write SET THING name, then SHADOW, LIVE or KEEP n DAYS.";
    let name = cursor.name(hint)?;
    let steering = if cursor.eat(&["shadow"]) {
        Steering::Shadow(true)
    } else if cursor.eat(&["live"]) {
        Steering::Shadow(false)
    } else {
        cursor.expect("keep", hint)?;
        Steering::Keep(days(cursor)?)
    };
    cursor.expect_end(hint)?;
    Ok(Command::SteerThing(name, steering))
}

/// What follows `KEEP`.
pub(super) fn days(cursor: &mut Cursor) -> Parsed<u32> {
    let days = cursor.number("KEEP", 0..=MOST_DAYS)?;
    if !cursor.eat(&["day"]) {
        cursor.expect("days", "Write KEEP n DAYS.")?;
    }
    Ok(days)
}

pub(super) fn what_if(cursor: &mut Cursor) -> Parsed<Report> {
    let hint = "Write WHAT IF (s1; s2). Without the parentheses, psql would run a second statement for real.";
    if !cursor.at_symbol(b'(') {
        return Err(SyntaxError::new(cursor.offset(), "WHAT IF needs parentheses", hint));
    }
    let numbers = cursor.rest().iter().filter(|token| token.kind == Kind::Parameter);
    let parameters = numbers.filter_map(|token| str::from_utf8(&token.bytes[1..]).ok()?.parse().ok()).max();
    let statements = statement_list(cursor, hint)?;
    cursor.expect_end(hint)?;
    Ok(Report::WhatIf { statements, parameters: parameters.unwrap_or(0) })
}

pub(super) fn wait(cursor: &mut Cursor) -> Parsed<Report> {
    let hint = "Write WAIT THING name [SINCE 'cursor'] [TIMEOUT seconds].";
    let name = cursor.name(hint)?;
    let (mut since, mut timeout) = (None::<Fragment>, None::<Fragment>);
    while !cursor.rest().is_empty() {
        let offset = cursor.offset();
        let (slot, word) = if cursor.eat(&["since"]) {
            (&mut since, "SINCE")
        } else {
            cursor.expect("timeout", hint)?;
            (&mut timeout, "TIMEOUT")
        };
        *vacant(slot, word, offset)? = Some(cursor.expression_before(&["since", "timeout"], hint)?);
    }
    Ok(Report::WaitThing { name, since, timeout })
}
