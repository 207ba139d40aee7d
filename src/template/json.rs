//! JSON bodies. A field is either part of a string or a whole value, so any values give valid JSON.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::error::{Checked, TemplateError};
use super::fields::{Slot, masked};

/// Also marks the slots that stand inside strings.
pub(super) fn check(text: &str, slots: &mut [Slot]) -> Checked {
    // No escape goes on with an `x`, so a field in the middle of one is refused.
    let mut sample = masked(text, slots, 'x').into_bytes();
    let (mut in_string, mut escaped, mut scanned) = (false, false, 0);
    for slot in slots {
        for &byte in &sample[scanned..slot.span.start] {
            in_string ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
        }
        (slot.in_string, scanned) = (in_string, slot.span.end);
        if !in_string {
            let field = &mut sample[slot.span.clone()];
            field.fill(b' ');
            field[.."null".len()].copy_from_slice(b"null");
        }
    }
    serde_json::from_slice::<IgnoredAny>(&sample).map(drop).map_err(|error| {
        let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let offset = if error.is_eof() { text.len() } else { (line_start + error.column()).saturating_sub(1) };
        let described = error.to_string();
        TemplateError::new(
            text.floor_char_boundary(offset),
            format!("body is not valid JSON: {}", described.split(" at line ").next().unwrap_or_default()),
            r#"Write JSON with each field in a string or as a whole value: {"text": "No. {{key}}", "id": {{id}}}."#,
        )
    })
}

pub(super) fn append_to_string(output: &mut String, value: &str) {
    let quoted = Value::from(value).to_string();
    output.push_str(&quoted[1..quoted.len() - 1]);
}
