//! Turns a schedule's wall-clock times into instants.
//!
//! Clock changes are handled as in Vixie cron 4. A schedule with a fixed minute and hour runs once
//! for a time that is repeated, and right after the change for one that is skipped. Any other runs
//! whenever the clock shows a time that matches.

use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::error::ScheduleError;
use super::pattern::Pattern;

/// The rarest date, 29 February on a given weekday, can be 40 years away.
const YEARS_SEARCHED: i16 = 41;

/// In 2040, where each zone has only its standing rules. Parsing then needs no clock.
const PROBE: Timestamp = Timestamp::constant(2_208_988_800, 0);

#[derive(Debug, Clone)]
pub struct Schedule {
    pattern: Pattern,
    zone: TimeZone,
}

impl Schedule {
    /// `text` is five cron fields, and `zone` a name in the IANA database.
    pub fn parse(text: &str, zone: &str) -> Result<Self, ScheduleError> {
        let schedule = Self { pattern: Pattern::parse(text)?, zone: find_zone(zone)? };
        if schedule.next_after(PROBE.as_microsecond()).is_none() {
            let hint = "Name a day that its months have, and a time that the clock does not skip.";
            return Err(ScheduleError::new(0, "schedule would never run", hint));
        }
        Ok(schedule)
    }

    /// The first run strictly later than the given time. Both count microseconds from 1970.
    pub fn next_after(&self, unix_micros: i64) -> Option<i64> {
        // Runs fall on whole seconds, so the fraction makes no difference.
        let after = Timestamp::from_second(unix_micros.div_euclid(1_000_000)).ok()?;
        let last_year = self.zone.to_datetime(after).year() + YEARS_SEARCHED;
        let next = if self.pattern.is_fixed_time() {
            self.next_fixed_time(after, last_year)
        } else {
            self.next_by_the_clock(after, last_year)
        };
        next.map(Timestamp::as_microsecond)
    }

    fn next_fixed_time(&self, now: Timestamp, last_year: i16) -> Option<Timestamp> {
        let mut wall = self.zone.to_datetime(now);
        loop {
            wall = self.pattern.next_after(wall, last_year)?;
            let run = match self.zone.to_ambiguous_timestamp(wall).offset() {
                AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                    offset.to_timestamp(wall).ok()?
                }
                AmbiguousOffset::Gap { after, .. } => self.next_change(after.to_timestamp(wall).ok()?)?,
            };
            if run > now {
                return Some(run);
            }
        }
    }

    /// Searches one stretch between clock changes at a time.
    fn next_by_the_clock(&self, mut after: Timestamp, last_year: i16) -> Option<Timestamp> {
        let mut stretch = after;
        loop {
            let offset = self.zone.to_offset(stretch);
            let run = offset.to_timestamp(self.pattern.next_after(offset.to_datetime(after), last_year)?).ok()?;
            match self.next_change(stretch) {
                Some(change) if change <= run => {
                    // The instant of the change may itself be a run.
                    (stretch, after) = (change, change.checked_sub(SignedDuration::from_secs(1)).ok()?);
                }
                _ => return Some(run),
            }
        }
    }

    fn next_change(&self, after: Timestamp) -> Option<Timestamp> {
        self.zone.following(after).next().map(|change| change.timestamp())
    }
}

fn find_zone(name: &str) -> Result<TimeZone, ScheduleError> {
    // The default must work where no zone database is installed.
    if name.eq_ignore_ascii_case("utc") {
        return Ok(TimeZone::UTC);
    }
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let hint = "Write the name of a zone, such as 'Europe/Paris' or 'UTC'.";
        ScheduleError { in_zone: true, ..ScheduleError::new(0, format!("time zone \"{name}\" not recognized"), hint) }
    })
}
