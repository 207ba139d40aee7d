//! Takes any query string the way the server does: find, blank, redact, parse.

#![no_main]

// The extension is a library for PostgreSQL to load, so its plain modules are compiled in here.
#[allow(dead_code, unused_imports)]
#[path = "../../src/rules/mod.rs"]
mod rules;
#[allow(dead_code, unused_imports)]
#[path = "../../src/syntax/mod.rs"]
mod syntax;

use std::ops::Range;

use syntax::{Command, Found, Lexing, Statement};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for standard_strings in [true, false] {
        let lexing = Lexing { standard_strings };
        let found = syntax::find(bytes, lexing);
        assert_in_order(found.iter().map(|found| &found.span), bytes.len());
        check_blanking(bytes, &found, lexing);
        let hidden = syntax::secret_spans(bytes, &found, lexing);
        assert_in_order(&hidden, bytes.len());
        syntax::takes_secret_parameter(bytes, lexing);
        syntax::wraps_secret(bytes, lexing);

        let Ok(text) = str::from_utf8(bytes) else { continue };
        syntax::words(text);
        syntax::keyword_offset(text, lexing, &["having"]);
        assert!(hidden.iter().all(|span| text.get(span.clone()).is_some()), "redaction splits a character");
        found.iter().for_each(|found| check_parsing(text, found, &hidden, lexing));
    }
});

fn assert_in_order<'a>(spans: impl IntoIterator<Item = &'a Range<usize>>, length: usize) {
    assert!(spans.into_iter().flat_map(|span| [span.start, span.end]).chain([length]).is_sorted());
}

/// PostgreSQL gets no ASQL statement, and reports true positions in the rest.
fn check_blanking(bytes: &[u8], found: &[Found], lexing: Lexing) {
    let blanked = syntax::blank(bytes, found);
    let characters = |bytes| str::from_utf8(bytes).ok().map(|text| text.chars().count());
    assert_eq!(blanked.len(), bytes.len());
    assert_eq!(characters(&blanked), characters(bytes));
    assert_eq!(syntax::find(&blanked, lexing), []);
}

fn check_parsing(text: &str, found: &Found, hidden: &[Range<usize>], lexing: Lexing) {
    let statement = &text[found.span.clone()];
    let parsed = match syntax::parse(statement, lexing) {
        Ok(parsed) => parsed,
        Err(error) => {
            assert!(statement.is_char_boundary(error.offset) && error.hint.ends_with('.'), "{error:?}");
            return;
        }
    };
    assert_eq!(matches!(parsed, Statement::Report(_)), found.returns_rows);
    match parsed {
        Statement::Command(Command::CreateSecret { value, .. }) => {
            // In a literal that is quoted this way, every letter is part of the secret.
            let letters = value.text.match_indices(char::is_alphabetic).filter(|_| value.text.starts_with('\''));
            for (offset, _) in letters {
                let place = found.span.start + value.offset + offset;
                assert!(hidden.iter().any(|span| span.contains(&place)), "part of a secret would be logged");
            }
        }
        Statement::Command(Command::Create(thing)) => {
            for (offset, _) in thing.query.text.char_indices() {
                assert!(statement.is_char_boundary(thing.query.origin(offset)), "an error would have no position");
            }
        }
        _ => {}
    }
}
