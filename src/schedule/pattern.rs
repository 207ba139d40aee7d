//! The wall-clock times that a schedule names, in no particular zone.

use jiff::civil::{Date, DateTime, Time};

use super::error::ScheduleError;
use super::fields::{self, Field};

#[derive(Debug, Clone)]
pub(super) struct Pattern {
    minute: Field,
    hour: Field,
    day: Field,
    month: Field,
    weekday: Field,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, ScheduleError> {
        let [minute, hour, day, month, weekday] = fields::parse(text)?;
        Ok(Self { minute, hour, day, month, weekday })
    }

    /// Whether it names times of day, rather than a rhythm.
    pub fn is_fixed_time(&self) -> bool {
        !self.minute.starred && !self.hour.starred
    }

    /// The first match later than `after`, up to the end of `last_year`.
    pub fn next_after(&self, after: DateTime, last_year: i16) -> Option<DateTime> {
        let dates = std::iter::successors(Some(after.date()), |date| date.tomorrow().ok());
        dates
            .take_while(|date| date.year() <= last_year)
            .filter(|&date| self.has_date(date))
            .find_map(|date| self.times().map(|time| date.to_datetime(time)).find(|&moment| moment > after))
    }

    fn times(&self) -> impl Iterator<Item = Time> {
        let minutes = |hour| (0..60).filter(|&m| self.minute.has(m)).map(move |m| Time::constant(hour, m, 0, 0));
        (0..24).filter(|&hour| self.hour.has(hour)).flat_map(minutes)
    }

    fn has_date(&self, date: Date) -> bool {
        let weekday = date.weekday();
        let by_day = self.day.has(date.day());
        // Sunday is both 0 and 7.
        let by_weekday =
            self.weekday.has(weekday.to_sunday_zero_offset()) || self.weekday.has(weekday.to_monday_one_offset());
        // Vixie cron's rule: either day field will do, unless one starts with a star.
        let by_both =
            if self.day.starred || self.weekday.starred { by_day && by_weekday } else { by_day || by_weekday };
        by_both && self.month.has(date.month())
    }
}
