//! Turns identifier tokens into the names they stand for.

use super::error::{Parsed, SyntaxError};
use super::lexer::{Kind, Token};

/// PostgreSQL cuts longer names to this length.
const MAX_NAME_BYTES: usize = 63;

const RESERVED_WORDS: &str = "all analyse analyze and any array as asc asymmetric both case cast \
    check collate column constraint create current_catalog current_date current_role current_time \
    current_timestamp current_user default deferrable desc distinct do else end except false \
    fetch for foreign from grant group having in initially intersect into lateral leading limit \
    localtime localtimestamp not null offset on only or order placing primary references \
    returning select session_user some symmetric table then to trailing true union unique user \
    using variadic when where window with";

pub(super) fn is_reserved(word: &str) -> bool {
    RESERVED_WORDS.split(' ').any(|reserved| reserved.eq_ignore_ascii_case(word))
}

/// The identifier that `tokens` start with, if any, and how many of them it takes.
pub(super) fn read(tokens: &[Token]) -> Option<Parsed<(String, usize)>> {
    let token = tokens.first()?;
    let source = String::from_utf8_lossy(token.bytes);
    let decoded = match token.kind {
        Kind::Word => Ok((source.to_ascii_lowercase(), 1)),
        Kind::QuotedIdent => unquote(&source, token.start).map(|name| (name, 1)),
        Kind::UnicodeIdent => read_unicode(&source["U&".len()..], token.start, &tokens[1..]),
        _ => return None,
    };
    Some(decoded.map(|(mut name, length)| {
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        (name, length)
    }))
}

fn unquote(quoted: &str, offset: usize) -> Parsed<String> {
    match &quoted[1..quoted.len() - 1] {
        "" => {
            Err(SyntaxError::new(offset, "zero-length delimited identifier", "Write a name between the double quotes."))
        }
        inside => Ok(inside.replace("\"\"", "\"")),
    }
}

fn read_unicode(quoted: &str, offset: usize, following: &[Token]) -> Parsed<(String, usize)> {
    let (escape, length) = match following {
        [uescape, rest @ ..] if uescape.is_word("uescape") => {
            let escape = rest.first().and_then(escape_character).ok_or_else(|| {
                SyntaxError::new(
                    rest.first().unwrap_or(uescape).start,
                    "invalid Unicode escape character",
                    "Write one character, such as UESCAPE '!'.",
                )
            })?;
            (escape, 3)
        }
        _ => ('\\', 1),
    };
    let name = unescape(&unquote(quoted, offset)?, escape).ok_or_else(|| {
        SyntaxError::new(
            offset,
            "invalid Unicode escape",
            format!("Write a character's code as {escape}XXXX or {escape}+XXXXXX."),
        )
    })?;
    Ok((name, length))
}

fn escape_character(literal: &Token) -> Option<char> {
    let (&[b'\'', escape, b'\''] | &[b'e' | b'E', b'\'', escape, b'\''] | &[b'$', b'$', escape, b'$', b'$']) =
        literal.bytes
    else {
        return None;
    };
    let usable = !escape.is_ascii_hexdigit() && !b"+'\" \t\n\r\x0c".contains(&escape);
    usable.then_some(char::from(escape))
}

fn unescape(mut rest: &str, escape: char) -> Option<String> {
    // Gathered as UTF-16, because two escapes may be the halves of a surrogate pair.
    let mut units = Vec::new();
    while let Some((plain, escaped)) = rest.split_once(escape) {
        units.extend(plain.encode_utf16());
        let (code, after) = match (escaped.strip_prefix(escape), escaped.strip_prefix('+')) {
            (Some(after), _) => (u32::from(escape), after),
            (_, Some(long)) => split_code(long, 6)?,
            _ => split_code(escaped, 4)?,
        };
        match u16::try_from(code) {
            Ok(0) => return None,
            Ok(unit) => units.push(unit),
            Err(_) => units.extend_from_slice(char::from_u32(code)?.encode_utf16(&mut [0; 2])),
        }
        rest = after;
    }
    units.extend(rest.encode_utf16());
    String::from_utf16(&units).ok()
}

fn split_code(text: &str, hex_digits: usize) -> Option<(u32, &str)> {
    let (digits, after) = text.split_at_checked(hex_digits)?;
    let code = digits.chars().try_fold(0, |code, digit| Some(code * 16 + digit.to_digit(16)?))?;
    Some((code, after))
}
