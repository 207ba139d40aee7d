//! ASQL's statements as text: finding them among plain SQL, and parsing them.
//!
//! Only ASQL's own clauses are parsed here. Queries, expressions and string literals are handed on
//! as [`Fragment`]s, for PostgreSQL's parser to read.

mod ast;
mod cells;
mod cursor;
mod error;
mod find;
mod heads;
mod identifier;
mod lexer;
mod outline;
mod parse;
mod quote;
mod search;
mod spliced;
#[cfg(test)]
mod tests;
mod thing_query;
mod things;

pub use ast::{Command, CreateThing, Filter, Fragment, Ident, IfExists, Kind, Name, Report, Statement};
pub use error::{ErrorKind, SyntaxError};
pub use find::{Found, blank, find};
pub use lexer::Lexing;
pub use parse::parse;
pub use quote::{quote_ident, quote_literal};
pub use search::{keyword_offset, words};
pub use spliced::Spliced;
