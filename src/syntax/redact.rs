//! Keeps secrets out of logs and errors. It works on tokens, since a malformed statement holds a
//! secret just as well as one that parses.

use std::ops::Range;

use memchr::memchr;

use super::cursor::starts_with_words;
use super::error::SyntaxError;
use super::find::Found;
use super::lexer::{Enclosure, Kind, Lexer, Lexing, Token};
use super::{identifier, mailers, secrets};

/// The bytes of `text` to overwrite so that no secret is logged, in order: the value of each
/// `CREATE SECRET`, and a password written into a `CREATE MAILER`.
///
/// Quotes are left out, so that the overwritten text splits into the same strings. `text` may be in
/// any ASCII-safe encoding.
pub fn secret_spans(text: &[u8], found: &[Found], lexing: Lexing) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for Found { span, .. } in found {
        let lexer = Lexer::new(&text[span.clone()], lexing);
        // No other statement pays for being split into tokens.
        if !lexer.clone().take(4).any(|token| token.is_word("secret") || token.is_word("mailer")) {
            continue;
        }
        let tokens = Vec::from_iter(lexer);
        let hidden = match (after_create(&tokens, "secret"), after_create(&tokens, "mailer")) {
            (Some(rest), _) => value(rest),
            (_, Some(rest)) => passwords(rest),
            _ => continue,
        };
        let insides = hidden.into_iter().map(inside).filter(|inside| !inside.is_empty());
        spans.extend(insides.map(|inside| span.start + inside.start..span.start + inside.end));
    }
    spans
}

/// Whether one of the statement's parameters may be a secret.
pub fn takes_secret_parameter(text: &[u8], lexing: Lexing) -> bool {
    let first = Vec::from_iter(Lexer::new(text, lexing).take(4));
    after_create(&first, "secret").is_some()
}

/// Whether the statement hands `asql.run` or `asql.create_secret` a string that may hold a secret.
pub fn wraps_secret(text: &[u8], lexing: Lexing) -> bool {
    let names_one = |bytes: &[u8]| bytes.windows("secret".len()).any(|word| word.eq_ignore_ascii_case(b"secret"));
    let tokens = if names_one(text) { Vec::from_iter(Lexer::new(text, lexing)) } else { Vec::new() };
    let calls = |function| tokens.windows(3).any(|name| name[0].is_word("asql") && name[2].is_word(function));
    calls("create_secret")
        || calls("run") && tokens.iter().any(|token| token.kind != Kind::Word && names_one(token.bytes))
}

/// `error`, or one that says less if it might repeat part of a secret among `tokens`.
pub(super) fn conceal(error: SyntaxError, tokens: &[Token]) -> SyntaxError {
    // Messages put whatever they repeat between double quotes.
    if !error.message.contains('"') {
        error
    } else if after_create(tokens, "secret").is_some() {
        SyntaxError::new(error.offset, "syntax error in CREATE SECRET", secrets::FORM)
    } else if after_create(tokens, "mailer").is_some_and(|rest| passwords(rest).iter().any(|t| t.start == error.offset))
    {
        mailers::inline_password(error.offset)
    } else {
        error
    }
}

fn after_create<'a>(tokens: &'a [Token<'a>], kind: &str) -> Option<&'a [Token<'a>]> {
    after_words(tokens, &["create", kind]).or_else(|| after_words(tokens, &["create", "or", "replace", kind]))
}

fn after_words<'a>(tokens: &'a [Token<'a>], words: &[&str]) -> Option<&'a [Token<'a>]> {
    starts_with_words(tokens, words).then(|| &tokens[words.len()..])
}

fn after_identifier<'a>(tokens: &'a [Token<'a>]) -> Option<&'a [Token<'a>]> {
    identifier::read(tokens)?.ok().map(|(_, length)| &tokens[length..])
}

/// Everything after a secret's name and `AS`, unless it is just a parameter.
fn value<'a>(tokens: &'a [Token<'a>]) -> Vec<&'a Token<'a>> {
    let rest = after_words(tokens, &["if", "not", "exists"]).unwrap_or(tokens);
    let rest = after_identifier(rest).unwrap_or(rest);
    match after_words(rest, &["as"]).unwrap_or(rest) {
        [only] if only.kind == Kind::Parameter => Vec::new(),
        rest => rest.iter().collect(),
    }
}

/// What stands between each `PASSWORD` and the next clause, other than `SECRET name`.
fn passwords<'a>(mut rest: &'a [Token<'a>]) -> Vec<&'a Token<'a>> {
    let starts_clause = |token: &Token| mailers::CLAUSE_WORDS.iter().any(|word| token.is_word(word));
    let mut hidden = Vec::new();
    while let Some(index) = rest.iter().position(|token| token.is_word("password")) {
        rest = &rest[index + 1..];
        if let Some(after_secret) = after_words(rest, &["secret"]) {
            if let Some(after_name) = after_identifier(after_secret) {
                rest = after_name;
                continue;
            }
            rest = after_secret;
        }
        hidden.extend(rest.iter().take_while(|token| !starts_clause(token)));
    }
    hidden
}

/// The token without its quotes.
fn inside(token: &Token) -> Range<usize> {
    let through = |byte, from: usize| memchr(byte, &token.bytes[from..]).map_or(0, |index| from + index + 1);
    let (opening, closing) = match token.kind {
        Kind::String if token.bytes[0] == b'$' => (through(b'$', 1), through(b'$', 1)),
        Kind::String | Kind::UnicodeString | Kind::BitString => (through(b'\'', 0), 1),
        Kind::QuotedIdent | Kind::UnicodeIdent => (through(b'"', 0), 1),
        Kind::Unterminated(Enclosure::DollarString) => (through(b'$', 1), 0),
        Kind::Unterminated(Enclosure::String) => (through(b'\'', 0), 0),
        Kind::Unterminated(Enclosure::Identifier) => (through(b'"', 0), 0),
        Kind::Unterminated(Enclosure::Comment) => ("/*".len(), 0),
        Kind::Word | Kind::Number | Kind::Parameter | Kind::Symbol(_) => (0, 0),
    };
    token.start + opening..token.end() - closing
}
