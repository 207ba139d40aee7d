//! Why a statement was refused, and where.

#[derive(Debug, Clone, PartialEq)]
pub struct SyntaxError {
    /// Short and lower-case, like PostgreSQL's own.
    pub message: String,
    /// A sentence that says what to write.
    pub hint: String,
    /// Bytes from the start of the parsed text.
    pub offset: usize,
    pub kind: ErrorKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    Syntax,
    TooLarge,
}

pub(super) type Parsed<T> = Result<T, SyntaxError>;

impl SyntaxError {
    pub(super) fn new(offset: usize, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into(), offset, kind: ErrorKind::Syntax }
    }

    pub(super) fn too_large(offset: usize, message: String, hint: &str) -> Self {
        Self { kind: ErrorKind::TooLarge, ..Self::new(offset, message, hint) }
    }
}
