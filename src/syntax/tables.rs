//! The grammar of the statements about rules and migrations. Each statement's function starts after its head.

use super::ast::{Command, Fragment, Ident, IfExists, Name, Report};
use super::cursor::{Cursor, vacant};
use super::error::{Parsed, SyntaxError};
use super::identifier;
use super::lexer::Kind;
use crate::rules::Rule;

#[derive(Debug, Clone, PartialEq)]
pub enum TableCommand {
    CreateRules(CreateRules),
    DropRules { table: Name, if_exists: bool, cascade: bool },
    CreateMigration(Box<CreateMigration>),
    DropMigration { names: Vec<Name>, if_exists: bool, cascade: bool },
}

impl TableCommand {
    pub fn name(&self) -> &'static str {
        match self {
            Self::CreateRules(_) => "CREATE RULES",
            Self::DropRules { .. } => "DROP RULES",
            Self::CreateMigration(_) => "CREATE MIGRATION",
            Self::DropMigration { .. } => "DROP MIGRATION",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct CreateRules {
    pub table: Name,
    pub if_exists: IfExists,
    /// No column comes twice.
    pub fields: Vec<RuledColumn>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RuledColumn {
    pub column: Ident,
    /// One or more, each with its offset.
    pub rules: Vec<(WrittenRule, usize)>,
}

/// Each fragment is one string literal, not decoded.
#[derive(Debug, Clone, PartialEq)]
pub enum WrittenRule {
    Complete(Rule),
    OneOf(Fragment),
    Pattern(Fragment),
    With(Name),
}

/// It has a function, a change, or both.
#[derive(Debug, Clone, PartialEq)]
pub struct CreateMigration {
    pub name: Name,
    pub if_exists: IfExists,
    pub table: Name,
    pub column: Ident,
    /// The new key, then the old one.
    pub renames: Vec<(Key, Key)>,
    /// Each fragment is one string literal, not decoded.
    pub defaults: Vec<(Key, Fragment)>,
    pub function: Option<Name>,
}

/// A key of a document. A string serves for one that is too long for an identifier, or empty.
#[derive(Debug, Clone, PartialEq)]
pub enum Key {
    Word(Ident),
    /// Not decoded.
    String(Fragment),
}

impl Key {
    pub fn offset(&self) -> usize {
        match self {
            Self::Word(Ident { offset, .. }) | Self::String(Fragment { offset, .. }) => *offset,
        }
    }
}

/// Reads one or more items, between parentheses and parted by commas.
fn each_item(cursor: &mut Cursor, hint: &str, item: impl FnMut(&mut Cursor) -> Parsed<()>) -> Parsed<()> {
    expect_symbol(cursor, b'(', hint)?;
    cursor.list(item)?;
    expect_symbol(cursor, b')', hint)
}

fn expect_symbol(cursor: &mut Cursor, symbol: u8, hint: &str) -> Parsed<()> {
    if cursor.eat_symbol(symbol) { Ok(()) } else { Err(cursor.unexpected(hint)) }
}

pub(super) fn create_rules(cursor: &mut Cursor, if_exists: IfExists) -> Parsed<Command> {
    let hint = "Write CREATE RULES ON table (column rule ..., ...).";
    cursor.expect("on", hint)?;
    let table = cursor.name(hint)?;
    let mut fields: Vec<RuledColumn> = Vec::new();
    each_item(cursor, hint, |cursor| {
        let column = cursor.ident(hint)?;
        if fields.iter().any(|field| field.column.text == column.text) {
            let message = format!("column \"{}\" is given more than once", column.text);
            return Err(SyntaxError::new(column.offset, message, "Write all its rules together, without commas."));
        }
        let mut rules = Vec::new();
        while rules.is_empty() || !cursor.at_symbol(b',') && !cursor.at_symbol(b')') {
            cursor.check_room(&rules)?;
            let offset = cursor.offset();
            rules.push((rule(cursor)?, offset));
        }
        fields.push(RuledColumn { column, rules });
        Ok(())
    })?;
    cursor.expect_end(hint)?;
    Ok(Command::Table(TableCommand::CreateRules(CreateRules { table, if_exists, fields })))
}

fn rule(cursor: &mut Cursor) -> Parsed<WrittenRule> {
    use WrittenRule::{Complete, OneOf, Pattern, With};
    type Rest = fn(&mut Cursor) -> Parsed<WrittenRule>;
    const RULES: [(&str, Rest); 12] = [
        ("required", |_| Ok(Complete(Rule::Required))),
        ("email", |_| Ok(Complete(Rule::Email))),
        ("url", |_| Ok(Complete(Rule::Url))),
        ("unique", |_| Ok(Complete(Rule::Unique))),
        ("one_of", |cursor| cursor.string("Write the choices in one string: ONE_OF 'admin editor'.").map(OneOf)),
        ("pattern", |cursor| cursor.string("Write a regular expression in a string: PATTERN '[a-z]+'.").map(Pattern)),
        ("len", |cursor| length(cursor).map(Rule::Len).map(Complete)),
        ("min_len", |cursor| length(cursor).map(Rule::MinLen).map(Complete)),
        ("max_len", |cursor| length(cursor).map(Rule::MaxLen).map(Complete)),
        ("min", |cursor| signed_number(cursor).map(Rule::Min).map(Complete)),
        ("max", |cursor| signed_number(cursor).map(Rule::Max).map(Complete)),
        ("with", |cursor| cursor.name("Write WITH and the name of a function.").map(With)),
    ];
    match RULES.iter().find(|(word, _)| cursor.eat(&[word])) {
        Some((_, rest)) => rest(cursor),
        None => Err(cursor.unexpected(
            "The rules are REQUIRED, EMAIL, URL, ONE_OF 'a b', PATTERN 'regex', LEN n, MIN_LEN n, MAX_LEN n, MIN n, \
             MAX n, WITH function and UNIQUE.",
        )),
    }
}

fn length(cursor: &mut Cursor) -> Parsed<u32> {
    cursor.number("the length", 0..=i32::MAX as u32)
}

fn signed_number(cursor: &mut Cursor) -> Parsed<String> {
    let sign = if !cursor.eat_symbol(b'+') && cursor.eat_symbol(b'-') { "-" } else { "" };
    let is_number = cursor.rest().first().is_some_and(|token| token.kind == Kind::Number);
    let digits = cursor.fragment(usize::from(is_number), "Write a number, such as 0, -5 or 9.99.")?;
    Ok(format!("{sign}{}", digits.text))
}

pub(super) fn drop_rules(cursor: &mut Cursor) -> Parsed<Command> {
    let hint = "Write DROP RULES [IF EXISTS] ON table [CASCADE | RESTRICT].";
    let if_exists = cursor.eat(&["if", "exists"]);
    cursor.expect("on", hint)?;
    let table = cursor.name(hint)?;
    let cascade = cursor.drop_behaviour(hint)?;
    Ok(Command::Table(TableCommand::DropRules { table, if_exists, cascade }))
}

pub(super) fn show_rules(cursor: &mut Cursor) -> Parsed<Report> {
    cursor.expect_end("Write SHOW RULES alone, or select from asql.rules.").map(|()| Report::ShowRules)
}

pub(super) fn create_migration(cursor: &mut Cursor, if_exists: IfExists) -> Parsed<Command> {
    let hint = "Write CREATE MIGRATION name ON table (column) (key WAS old_key, key DEFAULT 'json') [WITH function].";
    let name = cursor.name(hint)?;
    cursor.expect("on", hint)?;
    let table = cursor.name(hint)?;
    expect_symbol(cursor, b'(', hint)?;
    let column = cursor.ident(hint)?;
    expect_symbol(cursor, b')', hint)?;
    let (mut renames, mut defaults, mut function) = (Vec::new(), Vec::new(), None);
    loop {
        let (offset, has_changes) = (cursor.offset(), renames.len() + defaults.len() > 0);
        if cursor.eat(&["with"]) {
            *vacant(&mut function, "WITH", offset)? = Some(cursor.name(hint)?);
        } else if !has_changes && (function.is_none() || cursor.at_symbol(b'(')) {
            each_item(cursor, hint, |cursor| changes(cursor, hint, &mut renames, &mut defaults))?;
        } else {
            cursor.expect_end(hint)?;
            let statement = CreateMigration { name, if_exists, table, column, renames, defaults, function };
            return Ok(Command::Table(TableCommand::CreateMigration(Box::new(statement))));
        }
    }
}

/// A key, and one or more of `WAS` and `DEFAULT`.
fn changes(
    cursor: &mut Cursor,
    hint: &str,
    renames: &mut Vec<(Key, Key)>,
    defaults: &mut Vec<(Key, Fragment)>,
) -> Parsed<()> {
    let new = key(cursor, hint)?;
    loop {
        if cursor.eat(&["was"]) {
            renames.push((new.clone(), key(cursor, hint)?));
        } else {
            cursor.expect("default", hint)?;
            let json = cursor.string("Write the default as JSON in a string, such as '\"free\"' or '0'.")?;
            defaults.push((new.clone(), json));
        }
        if cursor.at_symbol(b',') || cursor.at_symbol(b')') {
            return Ok(());
        }
    }
}

/// Reserved words such as `user` and `order` are common keys, and are not ambiguous here.
fn key(cursor: &mut Cursor, hint: &str) -> Parsed<Key> {
    let offset = cursor.offset();
    let Some((text, length)) = identifier::read(cursor.rest()).transpose()? else {
        return cursor.string(hint).map(Key::String);
    };
    cursor.take(length);
    Ok(Key::Word(Ident { text, offset }))
}

pub(super) fn drop_migration(cursor: &mut Cursor) -> Parsed<Command> {
    let hint = "Write DROP MIGRATION [IF EXISTS] name [, ...] [CASCADE | RESTRICT].";
    let if_exists = cursor.eat(&["if", "exists"]);
    let names = cursor.names(hint)?;
    let cascade = cursor.drop_behaviour(hint)?;
    Ok(Command::Table(TableCommand::DropMigration { names, if_exists, cascade }))
}

pub(super) fn show_migrations(cursor: &mut Cursor) -> Parsed<Report> {
    cursor.expect_end("Write SHOW MIGRATIONS alone, or select from asql.migrations.").map(|()| Report::ShowMigrations)
}
