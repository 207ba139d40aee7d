//! SQL put together from pieces of a statement, which remembers where each piece came from.

use super::ast::{Fragment, Ident};
use super::quote::quote_ident;

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Spliced {
    pub text: String,
    /// Where each piece starts here, where it starts in the statement, and how much of it is a copy.
    pieces: Vec<(usize, usize, usize)>,
}

impl Spliced {
    /// Text that the statement does not have. It stands for what is at `offset` there.
    pub fn add(&mut self, text: &str, offset: usize) -> &mut Self {
        self.pieces.push((self.text.len(), offset, 0));
        self.text.push_str(text);
        self
    }

    pub fn add_ident(&mut self, ident: &Ident) -> &mut Self {
        self.add(&quote_ident(&ident.text), ident.offset)
    }

    pub fn add_copy(&mut self, fragment: &Fragment) -> &mut Self {
        self.pieces.push((self.text.len(), fragment.offset, fragment.text.len()));
        self.text.push_str(&fragment.text);
        self
    }

    /// The offset in the statement for one in this text.
    pub fn origin(&self, offset: usize) -> usize {
        let piece = self.pieces.iter().rfind(|&&(start, ..)| start <= offset);
        piece.map_or(0, |&(start, origin, copied)| origin + (offset - start).min(copied))
    }
}

impl From<Fragment> for Spliced {
    fn from(fragment: Fragment) -> Self {
        let mut spliced = Self::default();
        spliced.add_copy(&fragment);
        spliced
    }
}
