//! A position among one statement's tokens, and the pieces of grammar that statements share.
//!
//! A method that takes a `hint` puts it in the error when the text is not what it wants.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::ast::{Fragment, Ident, IfExists, Name};
use super::error::{Parsed, SyntaxError};
use super::identifier;
use super::lexer::{Kind, Token};
use super::outline::outline;

/// How many characters of an unexpected token an error repeats.
const MAX_QUOTED_CHARS: usize = 40;
/// PostgreSQL compares the items of many lists pair by pair, and cannot be cancelled meanwhile.
const MOST_ITEMS: usize = 1000;

pub(super) struct Cursor<'a> {
    text: &'a str,
    /// Their brackets balance.
    rest: &'a [Token<'a>],
    end: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, tokens: &'a [Token<'a>]) -> Self {
        Self { text, rest: tokens, end: tokens.last().map_or(0, Token::end) }
    }

    pub fn rest(&self) -> &'a [Token<'a>] {
        self.rest
    }

    /// Where the next token starts, or the statement ends.
    pub fn offset(&self) -> usize {
        self.rest.first().map_or(self.end, |token| token.start)
    }

    pub fn take(&mut self, count: usize) -> &'a [Token<'a>] {
        let (taken, rest) = self.rest.split_at(count);
        self.rest = rest;
        taken
    }

    pub fn at_symbol(&self, symbol: u8) -> bool {
        self.rest.first().is_some_and(|next| next.is_symbol(symbol))
    }

    pub fn eat_symbol(&mut self, symbol: u8) -> bool {
        let present = self.at_symbol(symbol);
        self.take(usize::from(present));
        present
    }

    /// Takes all of `words`, or none of them.
    pub fn eat(&mut self, words: &[&str]) -> bool {
        let present = starts_with_words(self.rest, words);
        if present {
            self.take(words.len());
        }
        present
    }

    pub fn expect(&mut self, word: &str, hint: &str) -> Parsed<()> {
        if self.eat(&[word]) { Ok(()) } else { Err(self.unexpected(hint)) }
    }

    pub fn expect_end(&self, hint: &str) -> Parsed<()> {
        match self.rest {
            [] => Ok(()),
            _ => Err(self.unexpected(hint)),
        }
    }

    pub fn unexpected(&self, hint: &str) -> SyntaxError {
        let message = match self.rest.first() {
            Some(token) => {
                let shown = self.source(token).chars().take(MAX_QUOTED_CHARS);
                format!("syntax error at or near \"{}\"", String::from_iter(shown))
            }
            None => "syntax error at end of input".into(),
        };
        SyntaxError::new(self.offset(), message, hint)
    }

    /// What a `CREATE` does about an existing object, given whether it said `OR REPLACE`.
    pub fn if_not_exists(&mut self, or_replace: bool) -> Parsed<IfExists> {
        let offset = self.offset();
        // NOT is reserved, which tells this clause from an object named `if`.
        match (self.eat(&["if", "not"]), or_replace) {
            (false, false) => Ok(IfExists::Fail),
            (false, true) => Ok(IfExists::Replace),
            (true, false) => {
                self.expect("exists", "Write IF NOT EXISTS.")?;
                Ok(IfExists::Skip)
            }
            (true, true) => Err(SyntaxError::new(
                offset,
                "OR REPLACE and IF NOT EXISTS cannot be used together",
                "Write OR REPLACE to change what exists, or IF NOT EXISTS to leave it alone.",
            )),
        }
    }

    pub fn ident(&mut self, hint: &str) -> Parsed<Ident> {
        match self.rest.first() {
            Some(token) if identifier::is_reserved(self.source(token)) => {
                Err(self.unexpected(&format!("{hint} A name that is a reserved word needs double quotes.")))
            }
            _ => self.label(hint),
        }
    }

    /// An identifier in a place where reserved words are allowed.
    fn label(&mut self, hint: &str) -> Parsed<Ident> {
        let offset = self.offset();
        let (text, length) = identifier::read(self.rest).ok_or_else(|| self.unexpected(hint))??;
        self.take(length);
        Ok(Ident { text, offset })
    }

    pub fn name(&mut self, hint: &str) -> Parsed<Name> {
        let Ident { text, offset } = self.ident(hint)?;
        let (schema, name) = if self.eat_symbol(b'.') { (Some(text), self.label(hint)?.text) } else { (None, text) };
        if self.at_symbol(b'.') {
            return Err(SyntaxError::new(offset, "name has too many dotted parts", "Write name or schema.name."));
        }
        Ok(Name { schema, name, offset })
    }

    pub fn names(&mut self, hint: &str) -> Parsed<Vec<Name>> {
        self.list(|cursor| cursor.name(hint))
    }

    /// The end of a `DROP`: whether it cascades.
    pub fn drop_behaviour(&mut self, hint: &str) -> Parsed<bool> {
        let cascade = !self.eat(&["restrict"]) && self.eat(&["cascade"]);
        self.expect_end(hint).map(|()| cascade)
    }

    /// One or more items, parted by commas.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_symbol(b',') {
            self.check_room(&items)?;
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Before one more is read.
    pub fn check_room<T>(&self, items: &[T]) -> Parsed<()> {
        if items.len() < MOST_ITEMS {
            return Ok(());
        }
        let message = format!("a list can have at most {MOST_ITEMS} items");
        Err(SyntaxError::too_large(self.offset(), message, "Leave some out, or use several statements."))
    }

    pub fn string(&mut self, hint: &str) -> Parsed<Fragment> {
        let length = match self.rest {
            [string, uescape, escape, ..]
                if string.kind == Kind::UnicodeString && uescape.is_word("uescape") && escape.kind == Kind::String =>
            {
                3
            }
            [string, ..] if matches!(string.kind, Kind::String | Kind::UnicodeString) => 1,
            _ => 0,
        };
        self.fragment(length, hint)
    }

    /// Fills the slot of whichever clause comes next, if any, with the string that follows its word.
    pub fn string_clause(&mut self, clauses: &mut [(&str, &mut Option<Fragment>)], hint: &str) -> Parsed<bool> {
        let offset = self.offset();
        let Some((word, slot)) = clauses.iter_mut().find(|(word, _)| self.eat(&[word])) else {
            return Ok(false);
        };
        *vacant(slot, word, offset)? = Some(self.string(hint)?);
        Ok(true)
    }

    /// A whole number within `range`. The error calls it `what`.
    pub fn number<T>(&mut self, what: &str, range: RangeInclusive<T>) -> Parsed<T>
    where
        T: FromStr + PartialOrd + Display,
    {
        let hint = format!("Write {what} as a whole number from {} to {}.", range.start(), range.end());
        let Some(token) = self.rest.first().filter(|token| token.bytes.iter().all(u8::is_ascii_digit)) else {
            return Err(self.unexpected(&hint));
        };
        self.take(1);
        let number = self.source(token).parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| SyntaxError::new(token.start, format!("{what} is out of range"), hint))
    }

    /// One or more expressions, between parentheses and parted by commas.
    pub fn expression_list(&mut self, hint: &str) -> Parsed<Vec<Fragment>> {
        if !self.eat_symbol(b'(') {
            return Err(self.unexpected(hint));
        }
        let mut expressions = Vec::new();
        loop {
            let length = outline(self.rest.iter().copied())
                .position(|item| item.depth == 0 && matches!(item.token.bytes, b"," | b")"));
            expressions.push(self.fragment(length.unwrap_or(0), hint)?);
            if self.take(1)[0].is_symbol(b')') {
                return Ok(expressions);
            }
        }
    }

    /// An expression that runs to the end, or to one of these words.
    pub fn expression_before(&mut self, words: &[&str], hint: &str) -> Parsed<Fragment> {
        let length = outline(self.rest.iter().copied())
            .skip(1)
            .position(|item| item.is_outer_word() && words.iter().any(|word| item.token.is_word(word)));
        self.fragment(length.map_or(self.rest.len(), |length| length + 1), hint)
    }

    /// The source of the next `length` tokens, of which there must be at least one.
    pub fn fragment(&mut self, length: usize, hint: &str) -> Parsed<Fragment> {
        if let Some(semicolon) = self.rest[..length].iter().position(|t| t.is_symbol(b';')) {
            self.take(semicolon);
            return Err(self.unexpected(hint));
        }
        let offset = self.offset();
        let last = self.take(length).last();
        let end = last.ok_or_else(|| self.unexpected(hint))?.end();
        let text = self.text[offset..end].to_owned();
        Ok(Fragment { text, offset })
    }

    /// The source of the tokens taken since [`rest`](Self::rest) was `earlier`: at least one.
    pub fn source_since(&self, earlier: &[Token]) -> Fragment {
        let (offset, end) = (earlier[0].start, earlier[earlier.len() - self.rest.len() - 1].end());
        Fragment { text: self.text[offset..end].to_owned(), offset }
    }

    fn source(&self, token: &Token) -> &'a str {
        &self.text[token.start..token.end()]
    }
}

/// The place for a clause that may be given once.
pub(super) fn vacant<'a, T>(slot: &'a mut Option<T>, clause: &str, at: usize) -> Parsed<&'a mut Option<T>> {
    match slot {
        None => Ok(slot),
        Some(_) => Err(SyntaxError::new(
            at,
            format!("{clause} is given more than once"),
            format!("Write one {clause} clause."),
        )),
    }
}

pub(super) fn starts_with_words(tokens: &[Token], words: &[&str]) -> bool {
    tokens.len() >= words.len() && tokens.iter().zip(words).all(|(t, word)| t.is_word(word))
}
