//! The little that can be told about SQL without parsing it: nesting, and which words are labels.

use super::lexer::{Kind, Token};

pub(super) struct Item<'a> {
    pub token: Token<'a>,
    /// How many brackets are open before the token.
    pub depth: usize,
    /// After a dot or `AS`, even a reserved word is only a name.
    is_label: bool,
}

impl Item<'_> {
    /// Whether this can be a keyword of the outermost statement.
    pub fn is_outer_word(&self) -> bool {
        self.token.kind == Kind::Word && self.depth == 0 && !self.is_label
    }
}

pub(super) fn outline<'a>(tokens: impl Iterator<Item = Token<'a>>) -> impl Iterator<Item = Item<'a>> {
    let mut depth = 0_usize;
    let mut is_label = false;
    tokens.map(move |token| {
        let item = Item { token, depth, is_label };
        match token.kind {
            Kind::Symbol(b'(' | b'[') => depth += 1,
            Kind::Symbol(b')' | b']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_label = token.is_symbol(b'.') || (token.is_word("as") && !is_label);
        item
    })
}
