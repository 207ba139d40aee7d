//! Why a template was refused, and where.

#[derive(Debug, Clone, PartialEq)]
pub struct TemplateError {
    pub message: String,
    /// A sentence that says what to write.
    pub hint: String,
    /// Bytes from the start of the template.
    pub offset: usize,
}

pub(super) type Checked<T = ()> = Result<T, TemplateError>;

impl TemplateError {
    pub(super) fn new(offset: usize, message: impl Into<String>, hint: &str) -> Self {
        Self { message: message.into(), hint: hint.into(), offset }
    }
}
