//! How far a computation beside writers has come, and asking it to stop.

use crate::catalog::{Counters, with_counters};
use crate::pg::Oid;
use crate::pg::error::{Code, Error};
use crate::pg::local::Local;

/// How many rows are read or written between two reports.
const STEP: i64 = 4096;

/// The view that this backend is computing beside writers.
static OWN: Local<Option<Oid>> = Local::new();

pub(super) struct Progress(Oid);

impl Progress {
    pub fn begin(view: Oid) -> Self {
        with_counters(view, |counters| {
            (counters.rows_read, counters.rows_written, counters.has_failed, counters.is_unwanted) =
                (0, 0, false, false)
        });
        OWN.with(|own| *own = Some(view));
        Self(view)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        OWN.with(Option::take);
        with_counters(self.0, |counters| counters.has_failed = std::thread::panicking());
    }
}

#[inline]
pub(super) fn report(view: Oid, rows: i64, field: fn(&mut Counters) -> &mut i64) {
    if rows % STEP != 0 || OWN.with(|own| *own != Some(view)) {
        return;
    }
    let is_unwanted = with_counters(view, |counters| {
        *field(counters) = rows;
        counters.is_unwanted
    });
    if is_unwanted {
        Error::new(
            Code::ERRCODE_QUERY_CANCELED,
            "the build was stopped, because its thing is being paused, replaced or dropped",
        )
        .raise();
    }
}

/// It holds locks on the sources, which whoever calls this is about to wait for.
pub fn stop_computing(view: Oid) {
    with_counters(view, |counters| counters.is_unwanted = true);
}
