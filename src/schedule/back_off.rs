//! The wait between the tries of a job.

use std::time::Duration;

const FIRST_SECONDS: u64 = 4;
const MOST_SECONDS: u64 = 3600;

/// 4 seconds after the first failure, then 8, 16 and so on, up to an hour.
pub fn back_off(failures: u32) -> Duration {
    let factor = 2_u64.saturating_pow(failures.saturating_sub(1));
    Duration::from_secs(FIRST_SECONDS.saturating_mul(factor).min(MOST_SECONDS))
}
