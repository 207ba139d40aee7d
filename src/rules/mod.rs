//! The rules that a column can have, and what each accepts.

mod check;
mod email;
mod pattern;
#[cfg(test)]
mod tests;
mod web_address;

pub use check::{Bound, Checks, IS_REQUIRED, Length, Subject, compile};

use serde::{Deserialize, Serialize};

/// Dumps hold its JSON form, so the names cannot change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Rule {
    Required,
    Email,
    Url,
    /// Words, with spaces between them.
    OneOf(String),
    Pattern(String),
    Len(u32),
    MinLen(u32),
    MaxLen(u32),
    /// A number as it was written.
    Min(String),
    Max(String),
    /// The function is kept beside the rules, where PostgreSQL can follow it.
    With,
    Unique,
}

/// As much of a column's type as rules tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Text,
    Enum,
    Integer,
    Fraction,
    Array,
    Other,
}

impl Rule {
    pub fn keyword(&self) -> &'static str {
        match self {
            Self::Required => "REQUIRED",
            Self::Email => "EMAIL",
            Self::Url => "URL",
            Self::OneOf(_) => "ONE_OF",
            Self::Pattern(_) => "PATTERN",
            Self::Len(_) => "LEN",
            Self::MinLen(_) => "MIN_LEN",
            Self::MaxLen(_) => "MAX_LEN",
            Self::Min(_) => "MIN",
            Self::Max(_) => "MAX",
            Self::With => "WITH",
            Self::Unique => "UNIQUE",
        }
    }

    /// The error says what it does apply to.
    pub fn applies_to(&self, sort: Sort) -> Result<(), &'static str> {
        let (sorts, in_words): (&[Sort], _) = match self {
            Self::Required | Self::With | Self::Unique => return Ok(()),
            Self::Email | Self::Url | Self::Pattern(_) => (&[Sort::Text], "text"),
            Self::OneOf(_) => (&[Sort::Text, Sort::Enum, Sort::Integer], "text, enums and integers"),
            Self::Len(_) | Self::MinLen(_) | Self::MaxLen(_) => (&[Sort::Text, Sort::Array], "text and arrays"),
            Self::Min(_) | Self::Max(_) => (&[Sort::Integer, Sort::Fraction], "numbers"),
        };
        if sorts.contains(&sort) { Ok(()) } else { Err(in_words) }
    }
}
