//! HTML bodies. Escaping protects text and quoted attributes, but not the rest of a tag.

use super::error::{Checked, TemplateError};
use super::fields::{Slot, masked};

/// PostgreSQL's text cannot hold it.
const FIELD: char = '\0';

#[derive(Clone, Copy)]
enum State {
    Text,
    /// Just after `<` or `</`.
    Opening,
    Tag,
    /// After an attribute's `=`.
    Equals,
    Quoted(char),
}

pub(super) fn check(text: &str, slots: &[Slot]) -> Checked {
    let mut state = State::Text;
    for (offset, c) in masked(text, slots, FIELD).char_indices() {
        state = match (state, c) {
            (State::Opening | State::Tag | State::Equals, FIELD) => {
                let hint = "Put it in a quoted attribute, as in <a href=\"{{url}}\">, or write \"<\" as &lt;.";
                return Err(TemplateError::new(offset, "a field in an HTML tag needs quotes around it", hint));
            }
            (State::Text | State::Opening, '<') | (State::Opening, '/') => State::Opening,
            (State::Opening, _) if c.is_ascii_alphabetic() => State::Tag,
            (State::Text | State::Opening, _) | (State::Tag | State::Equals, '>') => State::Text,
            (State::Tag, '=') => State::Equals,
            (State::Equals, '"' | '\'') => State::Quoted(c),
            (State::Equals, _) if c.is_ascii_whitespace() => state,
            (State::Quoted(quote), _) if c != quote => state,
            _ => State::Tag,
        };
    }
    Ok(())
}
