//! Writes names and strings as SQL.

use super::identifier::is_reserved;

/// `name` in double quotes, whether or not it needs them.
pub fn quote_ident(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A literal that means `text` under either setting of `standard_conforming_strings`.
pub fn quote_literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    let escaped = text.replace('\\', "\\\\").replace('\'', "''");
    format!("{prefix}'{escaped}'")
}

pub(super) fn quote_ident_if_needed(name: &str) -> String {
    let starts = |c: char| c.is_ascii_lowercase() || c == '_';
    let is_plain = name.starts_with(starts) && name.chars().all(|c| starts(c) || c.is_ascii_digit());
    if is_plain && !is_reserved(name) { name.to_owned() } else { quote_ident(name) }
}
