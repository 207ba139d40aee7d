//! Looks for words in SQL that is not parsed here.

use super::identifier;
use super::lexer::{Lexer, Lexing, Token};
use super::outline::outline;

/// Each identifier in a function body of any SQL-like language, with whether `(` follows it.
/// Comments, strings and whatever makes no sense are passed over.
pub fn words(text: &str) -> Vec<(String, bool)> {
    let lexing = Lexing { standard_strings: true };
    let tokens: Vec<Token> = Lexer::new(text.as_bytes(), lexing).collect();
    let mut words = Vec::new();
    let mut rest = tokens.as_slice();
    while !rest.is_empty() {
        if let Some(Ok((word, length))) = identifier::read(rest) {
            rest = &rest[length..];
            words.push((word, rest.first().is_some_and(|next| next.is_symbol(b'('))));
        } else {
            rest = &rest[1..];
        }
    }
    words
}

/// Where the first of `keywords` stands outside parentheses, other than as a name after `.` or `AS`.
pub fn keyword_offset(text: &str, lexing: Lexing, keywords: &[&str]) -> Option<usize> {
    outline(Lexer::new(text.as_bytes(), lexing))
        .filter(|item| item.is_outer_word())
        .find(|item| keywords.iter().any(|keyword| item.token.is_word(keyword)))
        .map(|item| item.token.start)
}
