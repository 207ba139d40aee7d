//! The words that each ASQL statement begins with. A new statement is one more row of `HEADS`.

use super::ast::{Command, Report};
use super::cursor::Cursor;
use super::error::Parsed;
use super::lexer::Token;
use super::{cells, things};

pub(super) struct Head {
    /// At least four bytes long with their spaces, which `blank` relies on.
    pub words: &'static [&'static str],
    pub body: Body,
}

/// Parses what follows the head.
pub(super) enum Body {
    Command(fn(&mut Cursor) -> Parsed<Command>),
    Report(fn(&mut Cursor) -> Parsed<Report>),
}

const HEADS: &[Head] = &[
    command(&["create", "thing"], things::create),
    command(&["create", "or", "replace", "thing"], things::replace),
    command(&["drop", "thing"], things::drop),
    command(&["refresh", "thing"], things::refresh),
    report(&["show", "things"], things::show_all),
    report(&["show", "thing"], things::show),
    report(&["verify", "thing"], things::verify),
    report(&["explain", "thing"], things::explain),
    command(&["create", "cells"], cells::create),
    command(&["create", "or", "replace", "cells"], cells::replace),
    command(&["drop", "cells"], cells::drop),
    report(&["show", "cells"], cells::show),
    report(&["verify", "cells"], cells::verify),
];

const fn command(words: &'static [&str], body: fn(&mut Cursor) -> Parsed<Command>) -> Head {
    let body = Body::Command(body);
    Head { words, body }
}

const fn report(words: &'static [&str], body: fn(&mut Cursor) -> Parsed<Report>) -> Head {
    let body = Body::Report(body);
    Head { words, body }
}

pub(super) fn may_start_head(token: &Token) -> bool {
    HEADS.iter().any(|head| token.is_word(head.words[0]))
}

/// The head of the statement that starts with `first` and goes on with `rest`, if it is ASQL's.
pub(super) fn match_head<'a>(first: &Token, rest: &(impl Iterator<Item = Token<'a>> + Clone)) -> Option<&'static Head> {
    let mut candidates = HEADS.iter().filter(|head| first.is_word(head.words[0]));
    candidates.find(|head| {
        let mut ahead = rest.clone();
        let mut words = head.words[1..].iter();
        words.all(|word| ahead.next().is_some_and(|token| token.is_word(word))) && !names_setting(head, ahead.next())
    })
}

/// `SHOW thing.size` and a bare `SHOW thing` are PostgreSQL's own.
fn names_setting(head: &Head, next: Option<Token>) -> bool {
    match next.filter(|token| !token.is_symbol(b';')) {
        Some(token) => token.is_symbol(b'.'),
        None => head.words == ["show", "thing"],
    }
}
