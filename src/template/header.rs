//! HTTP headers and mail subjects, which must stay on one line.

use super::error::{Checked, TemplateError};
use super::fields::Slot;

const FORM: &str = "Write a header as 'Name: value', with fields only in the value.";

/// These address or frame the request.
const RESERVED: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];

pub(super) fn check(text: &str, slots: &[Slot]) -> Checked {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    let (name, rest) = text.split_at(text.find(|c| !in_name(c)).unwrap_or(text.len()));
    if slots.first().is_some_and(|slot| slot.span.start == name.len()) {
        return Err(TemplateError::new(name.len(), "a field cannot be part of a header's name", FORM));
    }
    if name.is_empty() || !rest.starts_with(':') {
        return Err(TemplateError::new(name.len(), "header must start with a name and a colon", FORM));
    }
    let lower = name.to_ascii_lowercase();
    if RESERVED.contains(&lower.as_str()) || lower.starts_with("webhook-") {
        let hint = "Leave it out; NOTIFY manages this header itself.";
        return Err(TemplateError::new(0, format!("header \"{name}\" cannot be set"), hint));
    }
    check_one_line(text, "a header")
}

pub(super) fn check_one_line(text: &str, what: &str) -> Checked {
    let Some(offset) = text.find(breaks_line) else {
        return Ok(());
    };
    let message = format!("{what} cannot hold a line break or a control character");
    Err(TemplateError::new(offset, message, "Write it on one line."))
}

pub(super) fn append(output: &mut String, value: &str) {
    output.extend(value.chars().map(|c| if breaks_line(c) { ' ' } else { c }));
}

fn breaks_line(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}')
}
