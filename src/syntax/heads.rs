//! The words that each ASQL statement begins with. A new statement is one more row of `HEADS`.

use super::ast::{Command, IfExists, Object, Report};
use super::cursor::Cursor;
use super::error::Parsed;
use super::lexer::Token;
use super::{cells, crons, live, mailers, managing, objects, queues, secrets, tables, things};

pub(super) struct Head {
    /// Two or more, and at least four bytes long with their spaces, which `blank` relies on.
    pub words: &'static [&'static str],
    pub body: Body,
}

/// Parses what follows the head.
pub(super) enum Body {
    Create(fn(&mut Cursor, IfExists) -> Parsed<Command>),
    Command(fn(&mut Cursor) -> Parsed<Command>),
    Report(fn(&mut Cursor) -> Parsed<Report>),
}

const HEADS: &[Head] = &[
    create(&["create", "thing"], things::create),
    create(&["create", "or", "replace", "thing"], things::create),
    command(&["drop", "thing"], things::drop),
    command(&["refresh", "thing"], things::refresh),
    report(&["show", "things"], things::show_all),
    report(&["show", "thing"], things::show),
    report(&["verify", "thing"], things::verify),
    report(&["explain", "thing"], things::explain),
    command(&["pause", "thing"], managing::pause),
    command(&["resume", "thing"], managing::resume),
    command(&["set", "thing"], managing::set),
    report(&["what", "if"], managing::what_if),
    report(&["wait", "thing"], managing::wait),
    create(&["create", "cells"], cells::create),
    create(&["create", "or", "replace", "cells"], cells::create),
    command(&["drop", "cells"], cells::drop),
    report(&["show", "cells"], cells::show),
    report(&["verify", "cells"], cells::verify),
    create(&["create", "live"], live::create),
    create(&["create", "or", "replace", "live"], live::create),
    command(&["drop", "live"], live::drop),
    create(&["create", "secret"], secrets::create),
    create(&["create", "or", "replace", "secret"], secrets::create),
    command(&["drop", "secret"], |cursor| objects::drop(cursor, Object::Secret)),
    report(&["show", "secrets"], |cursor| objects::show_all(cursor, Object::Secret)),
    create(&["create", "mailer"], mailers::create),
    create(&["create", "or", "replace", "mailer"], mailers::create),
    command(&["drop", "mailer"], |cursor| objects::drop(cursor, Object::Mailer)),
    report(&["show", "mailers"], |cursor| objects::show_all(cursor, Object::Mailer)),
    create(&["create", "queue"], queues::create),
    create(&["create", "or", "replace", "queue"], queues::create),
    command(&["drop", "queue"], |cursor| objects::drop(cursor, Object::Queue)),
    report(&["show", "queues"], |cursor| objects::show_all(cursor, Object::Queue)),
    report(&["show", "queue"], queues::show),
    command(&["pause", "queue"], |cursor| objects::set_paused(cursor, Object::Queue, true)),
    command(&["resume", "queue"], |cursor| objects::set_paused(cursor, Object::Queue, false)),
    command(&["retry", "queue"], queues::retry),
    command(&["retry", "job"], queues::retry_job),
    command(&["cancel", "job"], queues::cancel_job),
    create(&["create", "cron"], crons::create),
    create(&["create", "or", "replace", "cron"], crons::create),
    command(&["drop", "cron"], |cursor| objects::drop(cursor, Object::Cron)),
    report(&["show", "crons"], |cursor| objects::show_all(cursor, Object::Cron)),
    report(&["show", "cron"], crons::show),
    command(&["pause", "cron"], |cursor| objects::set_paused(cursor, Object::Cron, true)),
    command(&["resume", "cron"], |cursor| objects::set_paused(cursor, Object::Cron, false)),
    command(&["run", "cron"], crons::run),
    create(&["create", "rules"], tables::create_rules),
    create(&["create", "or", "replace", "rules"], tables::create_rules),
    command(&["drop", "rules"], tables::drop_rules),
    report(&["show", "rules"], tables::show_rules),
    create(&["create", "migration"], tables::create_migration),
    create(&["create", "or", "replace", "migration"], tables::create_migration),
    command(&["drop", "migration"], tables::drop_migration),
    report(&["show", "migrations"], tables::show_migrations),
];

/// For each initial, one bit for each length of a head's first word. It turns away `SELECT`,
/// `INSERT` and their like in one step, however many heads there are.
const FIRST_WORD_LENGTHS: [u16; 32] = {
    let (mut lengths, mut index) = ([0; 32], 0);
    while index < HEADS.len() {
        let word = HEADS[index].words[0].as_bytes();
        lengths[initial(word)] |= 1 << word.len();
        index += 1;
    }
    lengths
};

/// The same for a letter in either case.
const fn initial(word: &[u8]) -> usize {
    word[0] as usize % 32
}

const fn create(words: &'static [&str], body: fn(&mut Cursor, IfExists) -> Parsed<Command>) -> Head {
    Head { words, body: Body::Create(body) }
}

const fn command(words: &'static [&str], body: fn(&mut Cursor) -> Parsed<Command>) -> Head {
    Head { words, body: Body::Command(body) }
}

const fn report(words: &'static [&str], body: fn(&mut Cursor) -> Parsed<Report>) -> Head {
    Head { words, body: Body::Report(body) }
}

pub(super) fn may_start_head(token: &Token) -> bool {
    let length = token.bytes.len();
    length < 16
        && FIRST_WORD_LENGTHS[initial(token.bytes)] & (1 << length) != 0
        && HEADS.iter().any(|head| token.is_word(head.words[0]))
}

/// The head of the statement that starts with `first` and goes on with `rest`, if it is ASQL's.
pub(super) fn match_head<'a>(first: &Token, rest: &(impl Iterator<Item = Token<'a>> + Clone)) -> Option<&'static Head> {
    if !may_start_head(first) {
        return None;
    }
    let mut rest = rest.clone();
    let second = rest.next()?;
    let mut candidates = HEADS.iter().filter(|head| second.is_word(head.words[1]) && first.is_word(head.words[0]));
    candidates.find(|head| {
        let mut ahead = rest.clone();
        let mut words = head.words[2..].iter();
        words.all(|word| ahead.next().is_some_and(|token| token.is_word(word))) && !names_setting(head, ahead.next())
    })
}

/// `SET thing TO 1`, `SHOW thing.size` and a bare `SHOW thing`, `SHOW queue` or `SHOW cron` are PostgreSQL's own.
fn names_setting(head: &Head, next: Option<Token>) -> bool {
    match next.filter(|token| !token.is_symbol(b';')) {
        Some(token) if head.words[0] == "set" => {
            matches!(token.bytes[0], b'.' | b'=') || token.is_word("to") || token.is_word("from")
        }
        Some(token) => token.is_symbol(b'.'),
        None => matches!(head.words, ["show", "thing" | "queue" | "cron"]),
    }
}
