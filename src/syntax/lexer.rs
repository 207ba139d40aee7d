//! Splits bytes into tokens by PostgreSQL's rules, without allocating.
//!
//! It must agree with PostgreSQL on where each string, comment, word and number ends. Operators
//! come out a byte at a time: nothing here needs them whole, and a comment may start inside one.

use memchr::{memchr, memchr2};

/// The settings that change how text is split into tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lexing {
    /// `standard_conforming_strings`: when off, a backslash escapes in plain strings too.
    pub standard_strings: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword or an unquoted identifier.
    Word,
    QuotedIdent,
    /// `U&"..."`
    UnicodeIdent,
    String,
    /// `U&'...'`
    UnicodeString,
    /// `B'...'` or `X'...'`
    BitString,
    Number,
    Parameter,
    Symbol(u8),
    /// Runs to the end of the text; holds what was left open.
    Unterminated(Enclosure),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Enclosure {
    Comment,
    String,
    DollarString,
    Identifier,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub start: usize,
    pub bytes: &'a [u8],
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.bytes.len()
    }

    pub fn is_word(&self, word: &str) -> bool {
        self.kind == Kind::Word && self.bytes.eq_ignore_ascii_case(word.as_bytes())
    }

    pub fn is_symbol(&self, symbol: u8) -> bool {
        self.kind == Kind::Symbol(symbol)
    }
}

/// How a quote can be written inside a string.
#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    None,
    Doubling,
    DoublingAndBackslash,
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a [u8],
    position: usize,
    lexing: Lexing,
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            self.skip_while(is_space);
            let start = self.position;
            let scanned = match self.rest() {
                [] => return None,
                [b'-', b'-', ..] => {
                    self.skip_line();
                    continue;
                }
                [b'/', b'*', ..] => match self.block_comment() {
                    Some(()) => continue,
                    None => Err(Enclosure::Comment),
                },
                _ => self.token(),
            };
            let kind = scanned.unwrap_or_else(|enclosure| {
                self.position = self.text.len();
                Kind::Unterminated(enclosure)
            });
            let bytes = &self.text[start..self.position];
            return Some(Token { kind, start, bytes });
        }
    }
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], lexing: Lexing) -> Self {
        Self { text, position: 0, lexing }
    }

    fn rest(&self) -> &'a [u8] {
        self.text.get(self.position..).unwrap_or_default()
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.position += self.rest().iter().take_while(|&&b| wanted(b)).count();
    }

    fn skip_line(&mut self) {
        let rest = self.rest();
        self.position += memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
    }

    /// Scans one token. There is at least one byte left.
    fn token(&mut self) -> Result<Kind, Enclosure> {
        use Escapes::{Doubling, DoublingAndBackslash};
        match self.rest() {
            [b'\'', ..] if self.lexing.standard_strings => self.string(1, Doubling, Kind::String),
            [b'\'', ..] => self.string(1, DoublingAndBackslash, Kind::String),
            [b'e' | b'E', b'\'', ..] => self.string(2, DoublingAndBackslash, Kind::String),
            [b'b' | b'B' | b'x' | b'X', b'\'', ..] => self.string(2, Escapes::None, Kind::BitString),
            [b'u' | b'U', b'&', b'\'', ..] => self.string(3, Doubling, Kind::UnicodeString),
            [b'u' | b'U', b'&', b'"', ..] => self.quoted_ident(3, Kind::UnicodeIdent),
            [b'"', ..] => self.quoted_ident(1, Kind::QuotedIdent),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => Ok(self.number()),
            [b'$', b'0'..=b'9', ..] => {
                self.position += 1;
                self.skip_while(|b| b.is_ascii_digit());
                Ok(Kind::Parameter)
            }
            rest if starts_word(rest[0]) => {
                self.skip_while(continues_word);
                Ok(Kind::Word)
            }
            rest => match dollar_delimiter(rest) {
                Some(delimiter) => self.dollar_string(delimiter),
                None => {
                    self.position += 1;
                    Ok(Kind::Symbol(rest[0]))
                }
            },
        }
    }

    fn block_comment(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            self.position += memchr2(b'/', b'*', self.rest())?;
            match self.rest() {
                [b'/', b'*', ..] => depth += 1,
                [b'*', b'/', ..] => depth -= 1,
                _ => {
                    self.position += 1;
                    continue;
                }
            }
            self.position += 2;
            if depth == 0 {
                return Some(());
            }
        }
    }

    fn string(&mut self, opening: usize, escapes: Escapes, kind: Kind) -> Result<Kind, Enclosure> {
        self.position += opening;
        loop {
            let stop = match escapes {
                Escapes::DoublingAndBackslash => memchr2(b'\'', b'\\', self.rest()),
                _ => memchr(b'\'', self.rest()),
            };
            self.position += stop.ok_or(Enclosure::String)?;
            match self.rest() {
                [b'\\', ..] => self.position += 2,
                [b'\'', b'\'', ..] if escapes != Escapes::None => self.position += 2,
                _ => {
                    self.position += 1;
                    match self.continuation() {
                        Some(position) => self.position = position,
                        None => return Ok(kind),
                    }
                }
            }
        }
    }

    /// Where a string goes on, if only space with a line break parts it from another quote. The
    /// later parts keep the first part's escapes.
    fn continuation(&self) -> Option<usize> {
        let mut ahead = self.clone();
        let mut broke_line = false;
        loop {
            match ahead.rest() {
                [b'\'', ..] if broke_line => return Some(ahead.position + 1),
                [b'-', b'-', ..] => ahead.skip_line(),
                &[byte, ..] if is_space(byte) => {
                    broke_line |= matches!(byte, b'\n' | b'\r');
                    ahead.position += 1;
                }
                _ => return None,
            }
        }
    }

    fn quoted_ident(&mut self, opening: usize, kind: Kind) -> Result<Kind, Enclosure> {
        self.position += opening;
        loop {
            self.position += memchr(b'"', self.rest()).ok_or(Enclosure::Identifier)? + 1;
            if !self.rest().starts_with(b"\"") {
                return Ok(kind);
            }
            self.position += 1;
        }
    }

    fn dollar_string(&mut self, delimiter: &[u8]) -> Result<Kind, Enclosure> {
        self.position += delimiter.len();
        // Linear: a tag holds no `$`, so no comparison reaches past the next one.
        loop {
            self.position += memchr(b'$', self.rest()).ok_or(Enclosure::DollarString)?;
            let rest = self.rest();
            if rest.iter().take(delimiter.len()).eq(delimiter) {
                self.position += delimiter.len();
                return Ok(Kind::String);
            }
            self.position += 1;
        }
    }

    fn number(&mut self) -> Kind {
        self.skip_while(|b| b.is_ascii_digit());
        if self.rest().starts_with(b".") && !self.rest().starts_with(b"..") {
            self.position += 1;
            self.skip_while(|b| b.is_ascii_digit());
        }
        let exponent_mark = match self.rest() {
            [b'e' | b'E', b'0'..=b'9', ..] => 1,
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => 2,
            _ => 0,
        };
        self.position += exponent_mark;
        self.skip_while(|b| b.is_ascii_digit());
        // Letters that touch a number belong to it: `0x1F` in later releases, an error in others.
        if self.rest().first().is_some_and(|&b| starts_word(b)) {
            self.skip_while(continues_word);
        }
        Kind::Number
    }
}

/// The `$tag$` at the start of `text`, if there is one.
fn dollar_delimiter(text: &[u8]) -> Option<&[u8]> {
    let tag = text.strip_prefix(b"$")?;
    let in_tag = |&&b: &&u8| starts_word(b) || b.is_ascii_digit();
    let length = tag.iter().take_while(in_tag).count();
    (tag.get(length) == Some(&b'$')).then(|| &text[..length + 2])
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn starts_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

fn continues_word(byte: u8) -> bool {
    starts_word(byte) || byte.is_ascii_digit() || byte == b'$'
}
