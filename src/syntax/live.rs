//! The grammar of `CREATE LIVE` and `DROP LIVE`. Each function starts after its head.

use super::ast::{Command, IfExists};
use super::cursor::Cursor;
use super::error::Parsed;

pub(super) fn create(cursor: &mut Cursor, if_exists: IfExists) -> Parsed<Command> {
    let hint = "Write CREATE LIVE ON table [CHANNEL 'name'].";
    cursor.expect("on", hint)?;
    let (name, mut channel) = (cursor.name(hint)?, None);
    cursor.string_clause(&mut [("CHANNEL", &mut channel)], hint)?;
    cursor.expect_end(hint)?;
    Ok(Command::CreateLive { name, if_exists, channel })
}

pub(super) fn drop(cursor: &mut Cursor) -> Parsed<Command> {
    let hint = "Write DROP LIVE [IF EXISTS] ON table [, ...] [CASCADE | RESTRICT].";
    let if_exists = cursor.eat(&["if", "exists"]);
    cursor.expect("on", hint)?;
    let names = cursor.names(hint)?;
    // Nothing depends on it.
    cursor.drop_behaviour(hint)?;
    Ok(Command::DropLive { names, if_exists })
}
