//! An error from the server, and assertions about its fields.

use std::fmt;

use postgres::error::{DbError, ErrorPosition};

/// The error codes that tests expect. Two characters stand for a whole class.
pub mod sqlstate {
    pub const NOT_SUPPORTED: &str = "0A000";
    pub const DATA_EXCEPTION: &str = "22";
    pub const OUT_OF_RANGE: &str = "22003";
    pub const DIVISION_BY_ZERO: &str = "22012";
    pub const INVALID_PARAMETER: &str = "22023";
    pub const UNIQUE_VIOLATION: &str = "23505";
    pub const IN_FAILED_TRANSACTION: &str = "25P02";
    pub const READ_ONLY_TRANSACTION: &str = "25006";
    pub const DEPENDENT_OBJECTS: &str = "2BP01";
    pub const SERIALIZATION_FAILURE: &str = "40001";
    pub const DEADLOCK: &str = "40P01";
    pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
    pub const SYNTAX_ERROR: &str = "42601";
    pub const UNDEFINED_COLUMN: &str = "42703";
    pub const DATATYPE_MISMATCH: &str = "42804";
    pub const GROUPING_ERROR: &str = "42803";
    pub const WRONG_OBJECT_TYPE: &str = "42809";
    pub const UNDEFINED_FUNCTION: &str = "42883";
    pub const UNDEFINED_TABLE: &str = "42P01";
    pub const DUPLICATE_TABLE: &str = "42P07";
    pub const WRONG_STATE: &str = "55000";
    pub const QUERY_CANCELED: &str = "57014";
}

pub struct Failure {
    sql: String,
    error: postgres::Error,
}

impl Failure {
    pub fn new(sql: &str, error: postgres::Error) -> Failure {
        let sql = sql.to_owned();
        Failure { sql, error }
    }

    /// Every field of the error.
    #[track_caller]
    pub fn fields(&self) -> &DbError {
        match self.error.as_db_error() {
            Some(fields) => fields,
            None => panic!("not an error from the server: {self}"),
        }
    }

    pub fn is(&self, sqlstate: &str) -> bool {
        let code = self.error.code();
        code.is_some_and(|code| code.code().starts_with(sqlstate))
    }

    /// The server went away, with or without a word.
    pub fn is_disconnection(&self) -> bool {
        self.error.code().is_none() || self.is("57P")
    }

    #[track_caller]
    pub fn with_code(&self, sqlstate: &str) -> &Failure {
        assert!(self.is(sqlstate), "expected SQLSTATE {sqlstate}: {self}");
        self
    }

    /// A broken rule or an unsupported feature, as opposed to an internal error.
    #[track_caller]
    pub fn as_refusal(&self) -> &Failure {
        assert!(self.is("42") || self.is("0A"), "not a refusal: {self}");
        self
    }

    /// The message, the detail or the hint contains `text`.
    #[track_caller]
    pub fn naming(&self, text: &str) -> &Failure {
        let fields = self.fields();
        let parts = [Some(fields.message()), fields.detail(), fields.hint()];
        let found = parts.iter().flatten().any(|part| part.contains(text));
        assert!(found, "the error does not name {text}: {self}");
        self
    }

    #[track_caller]
    pub fn with_hint(&self) -> &Failure {
        assert!(self.fields().hint().is_some(), "no hint: {self}");
        self
    }

    /// The position lies within the last occurrence of `fragment` in the statement.
    #[track_caller]
    pub fn at(&self, fragment: &str) -> &Failure {
        let offset = self.sql.rfind(fragment).expect("no such fragment");
        let first = self.sql[..offset].chars().count() + 1;
        let span = first..first + fragment.chars().count();
        let inside = matches!(
            self.fields().position(),
            Some(&ErrorPosition::Original(position)) if span.contains(&(position as usize))
        );
        assert!(inside, "expected a position in {fragment} ({span:?}): {self}");
        self
    }

    /// The position is somewhere in the statement, or just past its end.
    #[track_caller]
    pub fn with_position(&self) -> &Failure {
        let inside = matches!(
            self.fields().position(),
            Some(&ErrorPosition::Original(position))
                if position as usize <= self.sql.chars().count() + 1
        );
        assert!(inside, "no position in the statement: {self}");
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.sql)?;
        let Some(fields) = self.error.as_db_error() else {
            return write!(f, "{:?}", self.error);
        };
        write!(f, "[{}] {fields}", fields.code().code())?;
        if let Some(position) = fields.position() {
            write!(f, "\nPOSITION: {position:?}")?;
        }
        if let Some(context) = fields.where_() {
            write!(f, "\nCONTEXT: {context}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
