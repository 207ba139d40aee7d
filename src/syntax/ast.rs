//! Parsed statements. Every offset counts bytes from the start of the parsed text.

use std::fmt;

use super::quote::quote_ident_if_needed;
use super::spliced::Spliced;

#[derive(Debug, Clone, PartialEq)]
pub enum Statement {
    Command(Command),
    Report(Report),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Thing,
    /// Of cells.
    Set,
}

impl Kind {
    /// For messages.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Thing => "thing",
            Self::Set => "set",
        }
    }

    /// As statements spell it.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Thing => "THING",
            Self::Set => "CELLS",
        }
    }
}

/// A statement that returns no rows.
#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Create(Box<CreateThing>),
    Drop { kind: Kind, names: Vec<Name>, if_exists: bool, cascade: bool },
    RefreshThing(Name),
}

/// A statement that returns rows.
#[derive(Debug, Clone, PartialEq)]
pub enum Report {
    ShowThings,
    ShowThing { name: Name, keys: Option<Vec<Fragment>> },
    ExplainThing(Name),
    ShowSets,
    ShowSet { name: Name, filter: Filter },
    Verify(Kind, Name),
}

/// What follows `SHOW CELLS name`.
#[derive(Debug, Clone, PartialEq)]
pub enum Filter {
    None,
    Where(Fragment),
    Key(Fragment),
    Acts,
}

/// What a `CREATE` does when its name is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Skip,
    Replace,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CreateThing {
    pub kind: Kind,
    pub name: Name,
    pub if_exists: IfExists,
    pub key: Ident,
    pub partition_by: Option<Ident>,
    pub reads: Vec<Name>,
    pub into: Option<Name>,
    /// One string literal, not decoded.
    pub time_zone: Option<Fragment>,
    /// One string literal, not decoded.
    pub every: Option<Fragment>,
    pub query: Spliced,
}

/// An identifier as the catalog spells it: case-folded or unquoted, and cut to 63 bytes.
#[derive(Debug, Clone, PartialEq)]
pub struct Ident {
    pub text: String,
    pub offset: usize,
}

/// The name of a relation. It displays as a user would type it.
#[derive(Debug, Clone, PartialEq)]
pub struct Name {
    pub schema: Option<String>,
    pub name: String,
    pub offset: usize,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{}.", quote_ident_if_needed(schema))?;
        }
        f.write_str(&quote_ident_if_needed(&self.name))
    }
}

/// Source text left for PostgreSQL's parser. Its brackets balance, and it neither holds a semicolon
/// token nor ends in a comment, so it can be embedded in a larger statement.
#[derive(Debug, Clone, PartialEq)]
pub struct Fragment {
    pub text: String,
    pub offset: usize,
}
