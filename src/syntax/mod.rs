//! ASQL's statements as text: finding them among plain SQL, and parsing them.
//!
//! Only ASQL's own clauses are parsed here. Queries, expressions and string literals are handed on
//! as [`Fragment`]s, for PostgreSQL's parser to read.

mod actions;
mod ast;
mod cells;
mod crons;
mod cursor;
mod error;
mod find;
mod heads;
mod identifier;
mod lexer;
mod live;
mod mailers;
mod managing;
mod objects;
mod outline;
mod parse;
mod queues;
mod quote;
mod redact;
mod search;
mod secrets;
mod spliced;
pub mod tables;
#[cfg(test)]
mod tests;
mod thing_query;
mod things;

pub use ast::{
    Action, Command, CreateCron, CreateMailer, CreateQueue, CreateThing, Filter, Fragment, Ident, IfExists, Kind, Name,
    Object, OnEdge, Report, Statement, Steering, Transport, WrittenAction,
};
pub use error::{ErrorKind, SyntaxError};
pub use find::{Found, blank, find};
pub use lexer::Lexing;
pub use parse::parse;
pub use quote::{quote_ident, quote_literal};
pub use redact::{secret_spans, takes_secret_parameter, wraps_secret};
pub use search::{keyword_offset, words};
pub use spliced::Spliced;
