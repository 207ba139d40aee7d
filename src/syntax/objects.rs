//! The grammar that secrets, mailers, queues and crons share. Each statement's function starts after its head.

use super::ast::{Command, Ident, Name, Object, Report};
use super::cursor::Cursor;
use super::error::{Parsed, SyntaxError};

/// The name of an object that belongs to no schema.
pub(super) fn plain_name(cursor: &mut Cursor, object: Object, hint: &str) -> Parsed<Ident> {
    let name = cursor.ident(hint)?;
    if cursor.at_symbol(b'.') {
        let message = format!("a {} has no schema", object.noun());
        return Err(SyntaxError::new(name.offset, message, "Write a name without a dot."));
    }
    Ok(name)
}

fn name(cursor: &mut Cursor, object: Object, hint: &str) -> Parsed<Name> {
    if object == Object::Queue {
        return cursor.name(hint);
    }
    plain_name(cursor, object, hint).map(|Ident { text, offset }| Name { schema: None, name: text, offset })
}

pub(super) fn drop(cursor: &mut Cursor, object: Object) -> Parsed<Command> {
    let hint = &format!("Write DROP {} [IF EXISTS] name [, ...] [CASCADE | RESTRICT].", object.keyword());
    let if_exists = cursor.eat(&["if", "exists"]);
    let names = cursor.list(|cursor| name(cursor, object, hint))?;
    let cascade = cursor.drop_behaviour(hint)?;
    Ok(Command::DropObject { object, names, if_exists, cascade })
}

pub(super) fn set_paused(cursor: &mut Cursor, object: Object, paused: bool) -> Parsed<Command> {
    let hint = &format!("Write {} {} and one name.", if paused { "PAUSE" } else { "RESUME" }, object.keyword());
    let name = name(cursor, object, hint)?;
    cursor.expect_end(hint)?;
    Ok(Command::SetPaused { object, name, paused })
}

pub(super) fn show_all(cursor: &mut Cursor, object: Object) -> Parsed<Report> {
    cursor.expect_end(&format!("Write SHOW {}S alone.", object.keyword()))?;
    Ok(Report::ShowObjects(object))
}
