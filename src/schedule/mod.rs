//! When things run: cron schedules, and the wait before another try.

mod back_off;
mod error;
mod fields;
mod pattern;
#[cfg(test)]
mod tests;
mod zoned;

pub use back_off::back_off;
pub use zoned::Schedule;
