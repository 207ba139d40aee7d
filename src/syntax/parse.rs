//! Parses one statement: the checks that all share, then the grammar that its head names.

use super::ast::Statement;
use super::cursor::Cursor;
use super::error::{ErrorKind, Parsed, SyntaxError};
use super::heads::{Body, match_head};
use super::lexer::{Enclosure, Kind, Lexer, Lexing, Token};
use super::redact;

const MAX_STATEMENT_BYTES: usize = 1 << 20;

/// Parses the text of one statement that [`find`](super::find) found.
pub fn parse(text: &str, lexing: Lexing) -> Result<Statement, SyntaxError> {
    check_size(text)?;
    let mut tokens: Vec<Token> = Lexer::new(text.as_bytes(), lexing).collect();
    tokens.pop_if(|last| last.is_symbol(b';'));
    statement(text, &tokens).map_err(|error| redact::conceal(error, &tokens))
}

fn statement(text: &str, tokens: &[Token]) -> Parsed<Statement> {
    check_terminated(tokens)?;
    check_brackets(tokens)?;

    let mut cursor = Cursor::new(text, tokens);
    let head = tokens
        .split_first()
        .and_then(|(first, rest)| match_head(first, &rest.iter().copied()))
        .ok_or_else(|| cursor.unexpected("Write an ASQL statement, such as SHOW THINGS."))?;
    cursor.take(head.words.len());
    match head.body {
        Body::Create(body) => {
            let if_exists = cursor.if_not_exists(head.words.contains(&"replace"))?;
            body(&mut cursor, if_exists).map(Statement::Command)
        }
        Body::Command(body) => body(&mut cursor).map(Statement::Command),
        Body::Report(body) => body(&mut cursor).map(Statement::Report),
    }
}

fn check_size(text: &str) -> Parsed<()> {
    if text.len() <= MAX_STATEMENT_BYTES {
        return Ok(());
    }
    Err(SyntaxError {
        message: format!("statement is too long ({} bytes)", text.len()),
        hint: "Keep an ASQL statement within 1 MiB; a long query can go into a view.".into(),
        offset: 0,
        kind: ErrorKind::TooLarge,
    })
}

fn check_terminated(tokens: &[Token]) -> Parsed<()> {
    let Some(&Token { kind: Kind::Unterminated(enclosure), start, .. }) = tokens.last() else {
        return Ok(());
    };
    let (what, closer) = match enclosure {
        Enclosure::Comment => ("/* comment", "*/"),
        Enclosure::String => ("quoted string", "a single quote"),
        Enclosure::DollarString => ("dollar-quoted string", "the tag that opens it"),
        Enclosure::Identifier => ("quoted identifier", "a double quote"),
    };
    Err(SyntaxError::new(start, format!("unterminated {what}"), format!("Close it with {closer}.")))
}

fn check_brackets(tokens: &[Token]) -> Parsed<()> {
    let unmatched = |token: &Token, partner: u8| {
        SyntaxError::new(
            token.start,
            format!("unmatched \"{}\"", char::from(token.bytes[0])),
            format!("Add its \"{}\", or remove it.", char::from(partner)),
        )
    };
    let mut open = Vec::new();
    for token in tokens {
        let (opener, closer) = match token.kind {
            Kind::Symbol(b'(' | b')') => (b'(', b')'),
            Kind::Symbol(b'[' | b']') => (b'[', b']'),
            _ => continue,
        };
        if token.is_symbol(opener) {
            open.push((token, closer));
        } else if open.pop().is_none_or(|(_, wanted)| wanted != closer) {
            return Err(unmatched(token, opener));
        }
    }
    match open.pop() {
        Some((token, closer)) => Err(unmatched(token, closer)),
        None => Ok(()),
    }
}
