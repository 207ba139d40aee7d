//! A column's rules, compiled, and the problem that they find with a value.

use super::email::is_email;
use super::web_address::is_web_address;
use super::{Rule, pattern};
use regex::Regex;
use std::borrow::Cow;
use std::cmp::Ordering;

pub const IS_REQUIRED: &str = "is required";

/// A value that is not NULL. It is asked only what the rules that apply to its sort need.
pub trait Subject {
    fn text(&self) -> Cow<'_, str>;
    fn length(&self) -> Length;
    /// `None` for NaN, which is within no bound.
    fn compare(&self, bound: &Bound) -> Option<Ordering>;
}

#[derive(Clone, Copy)]
pub enum Length {
    Characters(usize),
    Items(usize),
}

/// The number of a `MIN` or `MAX`, in each form that a column may compare with.
pub struct Bound {
    pub written: String,
    pub whole: Option<i64>,
    pub double: f64,
    pub single: f32,
}

/// The way in which a value must not differ from a limit. `None` is any way.
type Beyond = Option<Ordering>;

enum Check {
    Email,
    Url,
    OneOf(Vec<String>),
    Pattern(Regex, String),
    Length(usize, Beyond),
    Number(Bound, Ordering),
}

pub struct Checks {
    pub required: bool,
    checks: Vec<Check>,
}

/// Why a rule makes no sense, and which one it is.
#[derive(Debug)]
pub struct Refusal {
    pub field: usize,
    pub rule: usize,
    pub message: String,
    pub hint: &'static str,
}

/// Takes the rules of each of a table's fields.
pub fn compile(fields: &[Vec<Rule>]) -> Result<Vec<Checks>, Refusal> {
    let patterns = fields.iter().flatten().filter(|rule| matches!(rule, Rule::Pattern(_))).count();
    let of_field = |(field, rules): (usize, &Vec<Rule>)| {
        let mut checks = Vec::new();
        for (at, rule) in rules.iter().enumerate() {
            let refusal = |(message, hint)| Refusal { field, rule: at, message, hint };
            rules[..at].iter().try_for_each(|earlier| agree(earlier, rule)).map_err(refusal)?;
            checks.extend(Check::of(rule, patterns).map_err(refusal)?);
        }
        Ok(Checks { required: rules.contains(&Rule::Required), checks })
    };
    fields.iter().enumerate().map(of_field).collect()
}

/// A message and a hint.
type Fault = (String, &'static str);

fn agree(earlier: &Rule, rule: &Rule) -> Result<(), Fault> {
    let crosses = |low: &Rule, high: &Rule| match (low, high) {
        (Rule::MinLen(low) | Rule::Len(low), Rule::MaxLen(high) | Rule::Len(high)) => low > high,
        (Rule::Min(low), Rule::Max(high)) => {
            matches!((low.parse::<f64>(), high.parse::<f64>()), (Ok(low), Ok(high)) if low > high)
        }
        _ => false,
    };
    let (first, second) = (earlier.keyword(), rule.keyword());
    if first == second {
        Err((format!("{first} is given more than once"), "Write each rule once for a column."))
    } else if crosses(earlier, rule) || crosses(rule, earlier) {
        Err((format!("no value can meet both {first} and {second}"), "Keep the lower limit below the upper one."))
    } else {
        Ok(())
    }
}

impl Bound {
    fn of(written: &str) -> Result<Self, Fault> {
        match (written.parse::<f64>(), written.parse()) {
            (Ok(double), Ok(single)) if double.is_finite() => {
                Ok(Self { written: written.to_owned(), whole: written.parse().ok(), double, single })
            }
            _ => Err(("the limit is out of range".into(), "Write a number between -1e308 and 1e308.")),
        }
    }
}

impl Check {
    fn of(rule: &Rule, patterns: usize) -> Result<Option<Self>, Fault> {
        Ok(Some(match rule {
            Rule::Required | Rule::With | Rule::Unique => return Ok(None),
            Rule::OneOf(text) | Rule::Pattern(text) if text.contains('\0') => {
                return Err(("a rule cannot hold a zero byte".into(), "Remove it."));
            }
            Rule::Email => Self::Email,
            Rule::Url => Self::Url,
            Rule::OneOf(words) if words.trim().is_empty() => {
                return Err(("ONE_OF has no words".into(), "Write the choices with spaces between them."));
            }
            Rule::OneOf(words) => Self::OneOf(words.split_whitespace().map(str::to_owned).collect()),
            Rule::Pattern(text) => {
                let hint = "Write a regular expression without look-around or back-references. Large counts of \\w are \
                            cheaper as [A-Za-z0-9_], or as MAX_LEN.";
                let regex =
                    pattern::compile(text, patterns).map_err(|why| (format!("invalid pattern: {why}"), hint))?;
                Self::Pattern(regex, text.clone())
            }
            Rule::Len(count) => Self::Length(*count as usize, None),
            Rule::MinLen(count) => Self::Length(*count as usize, Some(Ordering::Less)),
            Rule::MaxLen(count) => Self::Length(*count as usize, Some(Ordering::Greater)),
            Rule::Min(number) => Self::Number(Bound::of(number)?, Ordering::Less),
            Rule::Max(number) => Self::Number(Bound::of(number)?, Ordering::Greater),
        }))
    }

    /// It never repeats the value, which the writer may have no right to read.
    fn problem(&self, value: &impl Subject) -> Option<String> {
        match self {
            Self::Email => (!is_email(&value.text())).then(|| "must be an email address".into()),
            Self::Url => (!is_web_address(&value.text())).then(|| "must be a URL".into()),
            Self::OneOf(words) => {
                let text = value.text();
                words.iter().all(|word| *word != text).then(|| format!("must be one of {}", words.join(", ")))
            }
            Self::Pattern(regex, written) => {
                let text = value.text();
                let too_long = || length_problem(value.length(), pattern::MAX_CHARS, Some(Ordering::Greater));
                (text.len() > pattern::MAX_CHARS)
                    .then(too_long)
                    .flatten()
                    .or_else(|| (!regex.is_match(&text)).then(|| format!("must match {written}")))
            }
            Self::Length(limit, beyond) => length_problem(value.length(), *limit, *beyond),
            Self::Number(bound, beyond) => value
                .compare(bound)
                .is_none_or(|order| order == *beyond)
                .then(|| format!("must be {} {}", in_words(Some(*beyond)), bound.written)),
        }
    }
}

fn in_words(beyond: Beyond) -> &'static str {
    match beyond {
        Some(Ordering::Less) => "at least",
        Some(_) => "at most",
        None => "exactly",
    }
}

fn length_problem(length: Length, limit: usize, beyond: Beyond) -> Option<String> {
    let (count, unit) = match length {
        Length::Characters(count) => (count, "character"),
        Length::Items(count) => (count, "item"),
    };
    let fails = beyond.map_or(count != limit, |beyond| count.cmp(&limit) == beyond);
    fails.then(|| format!("must have {} {limit} {unit}{}", in_words(beyond), if limit == 1 { "" } else { "s" }))
}

impl Checks {
    /// That of the first rule that fails.
    pub fn problem(&self, value: &impl Subject) -> Option<String> {
        self.checks.iter().find_map(|check| check.problem(value))
    }

    pub fn bounds(&self) -> impl Iterator<Item = &Bound> {
        self.checks.iter().filter_map(|check| match check {
            Check::Number(bound, _) => Some(bound),
            _ => None,
        })
    }
}
