//! Parsed statements. Every offset counts bytes from the start of the parsed text.

use std::fmt;

use super::quote::quote_ident_if_needed;

#[derive(Debug, Clone, PartialEq)]
pub enum Statement {
    Command(Command),
    Report(Report),
}

/// A statement that returns no rows.
#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    CreateThing(Box<CreateThing>),
    DropThing { names: Vec<Name>, if_exists: bool, cascade: bool },
    RefreshThing(Name),
}

/// A statement that returns rows.
#[derive(Debug, Clone, PartialEq)]
pub enum Report {
    ShowThings,
    ShowThing { name: Name, keys: Option<Vec<Fragment>> },
    VerifyThing(Name),
    ExplainThing(Name),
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
    pub query: Fragment,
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
