//! The grammar of `CREATE SECRET`, after its head. Its errors pass through `redact::conceal`.

use super::ast::{Command, IfExists, Object};
use super::cursor::Cursor;
use super::error::Parsed;
use super::lexer::Kind;
use super::objects::plain_name;

pub(super) const FORM: &str = "Write CREATE SECRET name AS 'value', with one string or one parameter.";

pub(super) fn create(cursor: &mut Cursor, if_exists: IfExists) -> Parsed<Command> {
    let name = plain_name(cursor, Object::Secret, FORM)?;
    cursor.expect("as", FORM)?;
    let value = match cursor.rest() {
        [next, ..] if next.kind == Kind::Parameter => cursor.fragment(1, FORM)?,
        _ => cursor.string(FORM)?,
    };
    cursor.expect_end(FORM)?;
    Ok(Command::CreateSecret { name, if_exists, value })
}
