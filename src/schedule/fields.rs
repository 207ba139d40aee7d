//! Reads a schedule's five fields.

use super::error::ScheduleError;

/// The values that one field allows.
#[derive(Debug, Clone, Copy)]
pub(super) struct Field {
    bits: u64,
    /// Vixie cron looks only at the first character, so `*/2` is starred and `0-59` is not.
    pub starred: bool,
}

impl Field {
    pub fn has(self, value: i8) -> bool {
        self.bits & (1 << value) != 0
    }
}

struct Unit {
    name: &'static str,
    least: u8,
    most: u8,
    /// For the values from `least` on.
    names: &'static [&'static str],
}

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const UNITS: [Unit; 5] = [
    Unit { name: "minute", least: 0, most: 59, names: &[] },
    Unit { name: "hour", least: 0, most: 23, names: &[] },
    Unit { name: "day of the month", least: 1, most: 31, names: &[] },
    Unit { name: "month", least: 1, most: 12, names: MONTHS },
    Unit { name: "day of the week", least: 0, most: 7, names: WEEKDAYS },
];

pub(super) fn parse(text: &str) -> Result<[Field; 5], ScheduleError> {
    let words = Vec::from_iter(split(text, 0, |c| c.is_ascii_whitespace()).filter(|(_, word)| !word.is_empty()));
    if words.len() != UNITS.len() {
        return Err(ScheduleError::new(
            words.get(UNITS.len()).map_or(text.len(), |&(offset, _)| offset),
            format!("a schedule has five fields, not {}", words.len()),
            "Write the minute, hour, day of the month, month and day of the week, such as '0 3 * * *'.",
        ));
    }
    let mut fields = [Field { bits: 0, starred: false }; 5];
    for ((field, unit), (offset, word)) in fields.iter_mut().zip(&UNITS).zip(words) {
        field.starred = word.starts_with('*');
        for (offset, item) in split(word, offset, |c| c == ',') {
            field.bits |= unit.item(item, offset)?;
        }
    }
    Ok(fields)
}

/// The parts of `text`, which starts at `offset`, each with its own offset. Separators are ASCII.
fn split(text: &str, mut offset: usize, separates: fn(char) -> bool) -> impl Iterator<Item = (usize, &str)> {
    text.split(separates).map(move |part| {
        let start = offset;
        offset += part.len() + 1;
        (start, part)
    })
}

impl Unit {
    /// The bits of one item of a list.
    fn item(&self, text: &str, offset: usize) -> Result<u64, ScheduleError> {
        let (range, step) = text.split_once('/').map_or((text, None), |(range, step)| (range, Some(step)));
        let (first, last) = match range.split_once('-') {
            Some((first, last)) => self.range(first, last, offset)?,
            None if range == "*" => (self.least, self.most),
            None => {
                let value = self.value(range, offset)?;
                if let Some(step) = step {
                    let hint = format!("Write */{step}, or {value}-{}/{step}.", self.most);
                    return Err(ScheduleError::new(offset, "a step needs a range", hint));
                }
                (value, value)
            }
        };
        let step = step.map_or(Ok(1), |step| self.step(step, offset + range.len() + 1))?;
        Ok((first..=last).step_by(step.into()).fold(0, |bits, value| bits | 1 << value))
    }

    fn range(&self, first: &str, last: &str, offset: usize) -> Result<(u8, u8), ScheduleError> {
        match (self.value(first, offset)?, self.value(last, offset + first.len() + 1)?) {
            (first, last) if first <= last => Ok((first, last)),
            // Sunday also ends the week, as in `fri-sun`.
            (first, 0) if self.names == WEEKDAYS => Ok((first, self.most)),
            (first, last) => {
                let hint = format!("To wrap around, write two ranges: {first}-{},{}-{last}.", self.most, self.least);
                Err(ScheduleError::new(offset, "range runs backwards", hint))
            }
        }
    }

    fn value(&self, text: &str, offset: usize) -> Result<u8, ScheduleError> {
        let named = (self.least..).zip(self.names).find(|(_, name)| name.eq_ignore_ascii_case(text));
        let value = named.map(|(value, _)| value).or_else(|| number(text));
        value.filter(|value| (self.least..=self.most).contains(value)).ok_or_else(|| {
            let or_name = self.names.get(1).map(|name| format!(", or a name such as {name}")).unwrap_or_default();
            let hint = format!("Write a number from {} to {}{or_name}.", self.least, self.most);
            ScheduleError::new(offset, format!("invalid {} \"{text}\"", self.name), hint)
        })
    }

    /// Vixie cron takes `*/90` minutes, and runs it hourly. Nobody means that.
    fn step(&self, text: &str, offset: usize) -> Result<u8, ScheduleError> {
        let most = self.most - self.least + 1;
        number(text).filter(|step| (1..=most).contains(step)).ok_or_else(|| {
            let hint = format!("Write a step from 1 to {most}; it counts within one field.");
            ScheduleError::new(offset, format!("invalid step \"{text}\""), hint)
        })
    }
}

fn number(text: &str) -> Option<u8> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
