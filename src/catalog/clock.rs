//! The time, which a test can set.

use crate::pg::builtin::{self, Timestamp};
use crate::pg::xact;
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};
use std::ffi::CString;

static TEST_CLOCK: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(None);

pub(super) fn init() {
    let (about, flags) = (c"The time that things see in this session, for tests.", GucFlags::NO_SHOW_ALL);
    GucRegistry::define_string_guc(c"asql.test_clock", about, c"", &TEST_CLOCK, GucContext::Suset, flags);
}

fn test_clock() -> Option<Timestamp> {
    TEST_CLOCK.get().filter(|time| !time.is_empty()).map(|time| builtin::timestamp(&time.to_string_lossy()))
}

pub fn now() -> Timestamp {
    test_clock().unwrap_or_else(xact::start_time)
}

/// When a change is made.
pub fn stamp_time() -> Timestamp {
    test_clock().unwrap_or_else(xact::wall_clock)
}
