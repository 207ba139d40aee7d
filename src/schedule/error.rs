//! Why a schedule was refused, and where.

#[derive(Debug, Clone, PartialEq)]
pub struct ScheduleError {
    pub message: String,
    /// A sentence that says what to write.
    pub hint: String,
    /// Bytes from the start of the schedule, or of the zone's name.
    pub offset: usize,
    /// Whether the fault is in the time zone.
    pub in_zone: bool,
}

impl ScheduleError {
    pub(super) fn new(offset: usize, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into(), offset, in_zone: false }
    }
}
