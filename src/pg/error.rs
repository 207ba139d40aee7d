//! Errors that keep every field on their way through Rust.
//!
//! pgrx turns a PostgreSQL error into a panic that has lost its position, constraint, table and
//! context. So [`catch`] listens on the error context stack, where the whole error can still be
//! copied, and [`guard`] raises that copy again.

use super::local::Flag;
use super::ports::bare;
use super::text::{from_server_bytes, to_server};
use crate::syntax::{ErrorKind, Spliced, SyntaxError};
use pgrx::pg_sys::{self, panic::CaughtError};
use std::any::Any;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;

pub use pgrx::PgSqlErrorCode as Code;

macro_rules! error_fields {
    ($($field:ident),*) => {
        /// The text fields are in the database's encoding.
        #[derive(Clone, Default, Debug)]
        struct Fields {
            code: i32,
            position: i32,
            internal_position: i32,
            line: i32,
            $($field: Option<CString>,)*
        }

        impl Fields {
            unsafe fn read(data: &pg_sys::ErrorData) -> Self {
                // SAFETY: each field of a live `ErrorData` is null or a terminated string.
                let copy = |text: *const c_char| (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_owned());
                Self {
                    code: data.sqlerrcode,
                    position: data.cursorpos,
                    internal_position: data.internalpos,
                    line: data.lineno,
                    $($field: copy(data.$field),)*
                }
            }

            /// Copies into `ErrorContext`, which lasts until the error has been dealt with.
            fn write(&self, level: u32) -> pg_sys::ErrorData {
                let copy = |text: &Option<CString>| match text {
                    // SAFETY: `text` is terminated, and `ErrorContext` always exists.
                    Some(text) => unsafe { pg_sys::MemoryContextStrdup(pg_sys::ErrorContext, text.as_ptr()) },
                    None => null_mut(),
                };
                pg_sys::ErrorData {
                    elevel: level as i32,
                    sqlerrcode: self.code,
                    cursorpos: self.position,
                    internalpos: self.internal_position,
                    lineno: self.line,
                    $($field: copy(&self.$field),)*
                    ..Default::default()
                }
            }
        }
    };
}

error_fields!(
    message,
    detail,
    detail_log,
    hint,
    context,
    schema_name,
    table_name,
    column_name,
    datatype_name,
    constraint_name,
    internalquery,
    filename,
    funcname
);

#[derive(Clone, Debug)]
pub struct Error(Box<Fields>);

fn encode(text: &str) -> Option<CString> {
    // SAFETY: `to_server` returns a terminated string.
    Some(unsafe { CStr::from_ptr(to_server(text)) }.to_owned())
}

fn decode(text: &Option<CString>) -> String {
    from_server_bytes(text.as_deref().unwrap_or_default().to_bytes())
}

impl Error {
    #[track_caller]
    pub fn new(code: Code, message: impl AsRef<str>) -> Self {
        let caller = std::panic::Location::caller();
        Self(Box::new(Fields {
            code: code as i32,
            message: encode(message.as_ref()),
            filename: CString::new(caller.file()).ok(),
            line: caller.line() as i32,
            ..Default::default()
        }))
    }

    pub fn of_syntax(error: SyntaxError, statement: &str) -> Self {
        let code = match error.kind {
            ErrorKind::Syntax => Code::ERRCODE_SYNTAX_ERROR,
            ErrorKind::TooLarge => Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        };
        Self::new(code, error.message).with_hint(error.hint).at(statement, error.offset)
    }

    pub fn with_message(mut self, message: impl AsRef<str>) -> Self {
        self.0.message = encode(message.as_ref());
        self
    }

    pub fn with_detail(mut self, detail: impl AsRef<str>) -> Self {
        self.0.detail = encode(detail.as_ref());
        self
    }

    pub fn with_hint(mut self, hint: impl AsRef<str>) -> Self {
        self.0.hint = encode(hint.as_ref());
        self
    }

    /// Keeps the hint that the error already has.
    pub fn or_hint(self, hint: impl AsRef<str>) -> Self {
        if self.0.hint.is_some() { self } else { self.with_hint(hint) }
    }

    /// Points at the byte `offset` of `text`.
    pub fn at(mut self, text: &str, offset: usize) -> Self {
        self.0.position = text.char_indices().take_while(|(at, _)| *at < offset).count() as i32 + 1;
        self
    }

    /// Turns a position in generated SQL into one in the statement that it was made from.
    pub fn traced(self, sql: &Spliced, statement: &str) -> Self {
        let offset =
            sql.text.char_indices().nth((self.0.position - 1).max(0) as usize).map_or(sql.text.len(), |(at, _)| at);
        self.at(statement, sql.origin(offset))
    }

    /// For an error in a piece of text that has `characters` before it.
    pub fn shifted(mut self, characters: usize) -> Self {
        if self.0.position > 0 {
            self.0.position += characters as i32;
        }
        self
    }

    /// For an error whose position is in `text`, which the client did not send as a statement.
    pub fn inside(mut self, text: &str) -> Self {
        if self.0.position > 0 {
            self.0.internal_position = std::mem::take(&mut self.0.position);
            self.0.internalquery = encode(text);
        }
        self
    }

    /// The reverse of `inside`, which SPI does to every error.
    pub fn out_of_spi(self) -> Self {
        let (position, mut error) = (self.0.position.max(self.0.internal_position), self.without_source());
        error.0.position = position;
        error
    }

    /// Forgets the SQL that asql generated, which would only mislead.
    pub fn without_source(mut self) -> Self {
        let fields = &mut *self.0;
        (fields.position, fields.internal_position) = (0, 0);
        (fields.internalquery, fields.context) = (None, None);
        self
    }

    /// Replaces words in the message and the hint.
    pub fn reworded(self, from: &str, to: &str) -> Self {
        let (message, hint) =
            (self.message().replace(from, to), self.0.hint.is_some().then(|| decode(&self.0.hint).replace(from, to)));
        hint.into_iter().fold(self.with_message(message), Self::with_hint)
    }

    pub fn message(&self) -> String {
        decode(&self.0.message)
    }

    pub fn detail(&self) -> String {
        decode(&self.0.detail)
    }

    pub fn is(&self, code: Code) -> bool {
        self.0.code == code as i32
    }

    /// Whether the values at hand caused it, rather than a cancel, a lock or the system.
    pub fn is_about_data(&self) -> bool {
        let class = [self.0.code, self.0.code >> 6].map(|bits| b'0' + (bits & 0x3f) as u8);
        !matches!(&class, b"08" | b"25" | b"40" | b"53" | b"55" | b"57" | b"58" | b"72" | b"XX")
    }

    pub fn raise(self) -> ! {
        resume_unwind(Box::new(self))
    }

    pub fn notice(self) {
        self.report(pg_sys::NOTICE);
    }

    /// Says that a statement does nothing, where it would otherwise fail with this.
    pub fn skip(self) {
        let message = self.message() + ", skipping";
        self.with_message(message).notice();
    }

    pub fn warn(self) {
        self.report(pg_sys::WARNING);
    }

    pub fn log(self) {
        self.report(pg_sys::LOG);
    }

    fn report(self, level: u32) {
        // SAFETY: the data is complete, and below ERROR the call returns.
        unsafe { pg_sys::ThrowErrorData(&mut self.0.write(level)) }
    }

    fn from_panic(panic: Box<dyn Any + Send>, heard: Option<Box<Fields>>) -> Self {
        let panic = match panic.downcast::<Error>() {
            Ok(error) => return *error,
            Err(other) => other,
        };
        let report = match panic.downcast_ref::<CaughtError>() {
            Some(CaughtError::PostgresError(report) | CaughtError::ErrorReport(report)) => Some(report),
            _ => panic.downcast_ref::<pg_sys::panic::ErrorReportWithLevel>(),
        };
        let Some(report) = report else {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown failure");
            return Self::new(Code::ERRCODE_INTERNAL_ERROR, format!("asql: {text}"));
        };
        // PL/pgSQL's bare RAISE can throw an earlier error without telling the context stack.
        let same = |fields: &Fields| fields.message.as_ref().is_some_and(|m| m.to_string_lossy() == report.message());
        match heard {
            Some(fields) if same(&fields) => Self(fields),
            _ => Self::new(report.sql_error_code(), report.message()),
        }
    }
}

/// `Result::unwrap` for errors that belong to the user.
pub trait OrRaise<T> {
    fn or_raise(self) -> T;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self) -> T {
        self.unwrap_or_else(|error| error.raise())
    }
}

/// A notice that has no code of its own.
#[track_caller]
pub fn remark(message: impl AsRef<str>) -> Error {
    Error::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, message)
}

/// For `DROP`: says that what is missing is skipped, or fails.
pub fn found_or_skipped<T>(found: Result<T, Error>, if_exists: bool) -> Option<T> {
    let skip = |error: Error| {
        let is_missing = error.is(Code::ERRCODE_UNDEFINED_TABLE) || error.is(Code::ERRCODE_UNDEFINED_OBJECT);
        if if_exists && is_missing { remark(error.message()).skip() } else { error.raise() }
    };
    found.map_err(skip).ok()
}

static mut COPY_CONTEXT: pg_sys::MemoryContext = null_mut();

pub fn init() {
    // SAFETY: runs once, before any error can be heard.
    unsafe { COPY_CONTEXT = super::memory::create(pg_sys::TopMemoryContext, c"asql errors") }
}

type Heard = Cell<Option<Box<Fields>>>;

unsafe extern "C-unwind" fn hear(heard: *mut c_void) {
    // SAFETY: `catch` keeps `heard` alive while this callback is on the stack, and PostgreSQL calls it
    // only while an error is being reported.
    unsafe {
        if COPY_CONTEXT.is_null() {
            return;
        }
        let previous = pg_sys::MemoryContextSwitchTo(COPY_CONTEXT);
        let data = &*bare::CopyErrorData();
        if data.elevel == pg_sys::PGERROR as i32 {
            (*heard.cast::<Heard>()).set(Some(Box::new(Fields::read(data))));
        }
        pg_sys::MemoryContextSwitchTo(previous);
        bare::MemoryContextReset(COPY_CONTEXT);
    }
}

/// Nothing has been rolled back: raise the error again, or abort a subtransaction.
#[inline]
pub(super) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    let heard = Heard::new(None);
    // SAFETY: the entry is taken off the stack before this frame ends, whichever way `work` does.
    let outcome = unsafe {
        let mut entry = pg_sys::ErrorContextCallback {
            previous: pg_sys::error_context_stack,
            callback: Some(hear),
            arg: (&raw const heard).cast_mut().cast(),
        };
        pg_sys::error_context_stack = &raw mut entry;
        let outcome = catch_unwind(AssertUnwindSafe(work));
        pg_sys::error_context_stack = entry.previous;
        outcome
    };
    outcome.map_err(|panic| Error::from_panic(panic, heard.take()))
}

/// Lets `change` rewrite an error on its way out of `work`.
#[inline]
pub fn amend<T>(work: impl FnOnce() -> T, change: impl FnOnce(Error) -> Error) -> T {
    catch(work).unwrap_or_else(|error| change(error).raise())
}

/// Any error of `work` points at the byte `offset` of `text`.
pub fn pointing_at<T>(text: &str, offset: usize, work: impl FnOnce() -> T) -> T {
    amend(work, |error| error.at(text, offset))
}

/// Runs `work` in a subtransaction. An error about the data is rolled back and returned.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    subtransaction(work).map_err(|error| if error.is_about_data() { error } else { error.raise() })
}

/// Any error undoes the work, and is returned.
pub fn subtransaction<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    nested(true, work)
}

fn nested<T>(keep: bool, work: impl FnOnce() -> T) -> Result<T, Error> {
    // SAFETY: the subtransaction is ended on both paths, and the caller's state put back.
    unsafe {
        let (memory, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = memory;
        let outcome = catch(work);
        match outcome {
            Ok(_) if keep => pg_sys::ReleaseCurrentSubTransaction(),
            _ => pg_sys::RollbackAndReleaseCurrentSubTransaction(),
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, owner);
        outcome
    }
}

static REHEARSING: Flag = Flag::new();

/// Whether all that is being done will be rolled back.
pub fn is_rehearsing() -> bool {
    REHEARSING.is_raised()
}

/// The transaction around a rehearsal.
pub struct Outside(pg_sys::ResourceOwner);

impl Outside {
    /// What `work` acquires outlasts the rehearsal.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: both owners are live; after an error the rehearsal's end puts its caller's back.
        unsafe {
            let inner = std::ptr::replace(&raw mut pg_sys::CurrentResourceOwner, self.0);
            let result = work();
            pg_sys::CurrentResourceOwner = inner;
            result
        }
    }
}

/// Runs `work` in a subtransaction that is always rolled back, with its rows and its locks.
pub fn rehearse<T>(work: impl FnOnce(&Outside) -> T) -> T {
    // SAFETY: reads a pointer.
    let outside = Outside(unsafe { pg_sys::CurrentResourceOwner });
    nested(false, || REHEARSING.raised(|| work(&outside))).or_raise()
}

/// For after a commit, when an error would bring the server down. It is logged, and false returned.
/// `work` must hold nothing that only an abort would release.
pub fn survive(work: impl FnOnce()) -> bool {
    // SAFETY: an error resets the count, which the commit relies on.
    unsafe {
        let holds = pg_sys::InterruptHoldoffCount;
        let outcome = catch(work);
        pg_sys::InterruptHoldoffCount = holds;
        outcome.map_err(Error::log).is_ok()
    }
}

/// The body of every function that PostgreSQL calls. The calling frame must own nothing.
#[inline]
pub fn guard<T>(work: impl FnOnce() -> T) -> T {
    let mut data = match catch(work) {
        Ok(result) => return result,
        Err(error) => error.0.write(pg_sys::PGERROR),
    };
    // SAFETY: the error has been dropped, so the jump leaves nothing behind.
    unsafe { bare::ThrowErrorData(&mut data) };
    unreachable!("an ERROR does not return")
}

pub fn check_for_interrupts() {
    pgrx::check_for_interrupts!();
}

pub fn check_stack_depth() {
    // SAFETY: takes no arguments.
    unsafe { pg_sys::check_stack_depth() }
}
