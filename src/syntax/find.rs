//! Finds the ASQL statements in a query string, and hides them from PostgreSQL's parser.

use std::ops::Range;

use memchr::memchr_iter;

use super::heads::{Body, match_head, may_start_head};
use super::lexer::{Kind, Lexer, Lexing, Token};

#[derive(Debug, Clone, PartialEq)]
pub struct Found {
    /// From the first token to the end of the last, without the semicolon.
    pub span: Range<usize>,
    pub returns_rows: bool,
}

/// The statements of `text` that begin with ASQL's words, well-formed or not.
///
/// Every query the server parses comes through here, in any ASCII-safe encoding. Ordinary SQL costs
/// a look at the first word and one after each semicolon, and no allocation.
pub fn find(text: &[u8], lexing: Lexing) -> Vec<Found> {
    if starts_with_head(text, lexing) || head_may_follow_semicolon(text, lexing) {
        find_by_splitting(text, lexing)
    } else {
        Vec::new()
    }
}

fn starts_with_head(text: &[u8], lexing: Lexing) -> bool {
    let mut tokens = Lexer::new(text, lexing);
    let first = tokens.next();
    first.is_some_and(|first| match_head(&first, &tokens).is_some())
}

/// Takes every semicolon for the end of a statement, so it errs only towards `true`. Each look stops
/// at the next semicolon, which keeps the whole linear.
fn head_may_follow_semicolon(text: &[u8], lexing: Lexing) -> bool {
    let mut semicolons = memchr_iter(b';', text);
    let Some(mut previous) = semicolons.next() else {
        return false;
    };
    for semicolon in semicolons {
        match Lexer::new(&text[previous + 1..semicolon], lexing).next() {
            // This semicolon may be inside a comment, with a head behind it.
            None => return true,
            Some(token) if matches!(token.kind, Kind::Unterminated(_)) => return true,
            Some(token) if may_start_head(&token) => return true,
            Some(_) => previous = semicolon,
        }
    }
    starts_with_head(&text[previous + 1..], lexing)
}

pub(super) fn find_by_splitting(text: &[u8], lexing: Lexing) -> Vec<Found> {
    let mut found = Vec::new();
    let mut tokens = Lexer::new(text, lexing);
    let mut open_bodies = 0_usize;
    while let Some(first) = tokens.next() {
        if first.is_symbol(b';') {
            continue;
        }
        // A routine's body cannot hold the statement `END`, so this one closes the body.
        if first.is_word("end") {
            open_bodies = open_bodies.saturating_sub(1);
        }
        let head = match_head(&first, &tokens).filter(|_| open_bodies == 0);
        match (skip_statement(first, &mut tokens), head) {
            (Stop::BodyOpened, _) => open_bodies += 1,
            (Stop::Ended(end), Some(head)) => {
                found.push(Found { span: first.start..end, returns_rows: matches!(head.body, Body::Report(_)) })
            }
            (Stop::Ended(_), None) => {}
        }
    }
    found
}

enum Stop {
    /// The statement's last token ends at this offset.
    Ended(usize),
    /// `BEGIN ATOMIC` was read; the statements that follow belong to a routine.
    BodyOpened,
}

fn skip_statement<'a>(first: Token<'a>, tokens: &mut Lexer<'a>) -> Stop {
    let is_routine = first.is_word("create") && creates_routine(tokens.clone());
    let mut depth = usize::from(first.is_symbol(b'('));
    let mut last = first;
    for token in tokens {
        match token.kind {
            Kind::Symbol(b'(') => depth += 1,
            Kind::Symbol(b')') => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            Kind::Symbol(b';') => break,
            _ if is_routine && last.is_word("begin") && token.is_word("atomic") => {
                return Stop::BodyOpened;
            }
            _ => {}
        }
        last = token;
    }
    Stop::Ended(last.end())
}

fn creates_routine(mut after_create: Lexer) -> bool {
    after_create
        .find(|token| !token.is_word("or") && !token.is_word("replace"))
        .is_some_and(|token| token.is_word("function") || token.is_word("procedure"))
}

/// `text` with each statement that [`find`] found in it turned into one comment.
///
/// A comment has as many bytes and as many characters as its statement, so PostgreSQL reports true
/// positions in the rest. Its delimiters take the room of the statement's first four bytes, which
/// are always ASCII; the last two might be part of a longer character.
pub fn blank(text: &[u8], found: &[Found]) -> Vec<u8> {
    let mut blanked = Vec::with_capacity(text.len());
    for Found { span, .. } in found {
        let inside = text[span.clone()].iter().skip("/**/".len());
        blanked.extend_from_slice(&text[blanked.len()..span.start]);
        blanked.extend_from_slice(b"/*");
        blanked.extend(inside.map(|&byte| if byte.is_ascii() { b' ' } else { byte }));
        blanked.extend_from_slice(b"*/");
    }
    blanked.extend_from_slice(&text[blanked.len()..]);
    blanked
}
