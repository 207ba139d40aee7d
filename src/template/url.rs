//! URLs, in which a value can neither choose the host nor climb the path.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{ParseError, Url};

use super::error::{Checked, TemplateError};
use super::fields::{Slot, masked};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const FORM: &str = "Write a URL such as https://example.com/orders/{{key}}.";

pub(super) fn check(text: &str, slots: &[Slot]) -> Checked {
    let sample = masked(text, slots, 'x');
    let has_scheme = |scheme: &&str| sample.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    let Some(start) = ["https://", "http://"].into_iter().find(has_scheme).map(str::len) else {
        return Err(TemplateError::new(0, "URL must start with https:// or http://", FORM));
    };
    check_characters(&sample)?;

    let end = sample[start..].find(['/', '?', '#']).map_or(sample.len(), |length| start + length);
    let in_authority = &slots[..slots.partition_point(|slot| slot.span.start < end)];
    if let Some(value) = in_authority.iter().find(|slot| !slot.is_secret()) {
        let hint = "Write the host and port in full, and put values after a \"/\" or \"?\".";
        return Err(TemplateError::new(value.span.start, "a value cannot be part of a URL's host or port", hint));
    }
    // A secret can be any part of the authority, which then has to wait for rendering.
    if in_authority.is_empty()
        && let Err(error) = Url::parse(&sample[..end])
    {
        let port = sample[..end].rfind(':').filter(|_| error == ParseError::InvalidPort);
        return Err(TemplateError::new(port.map_or(start, |colon| colon + 1), format!("invalid URL: {error}"), FORM));
    }
    Ok(())
}

fn check_characters(sample: &str) -> Checked {
    // URL parsers drop some of these and read a backslash as a slash.
    if let Some(offset) = sample.find(|c: char| c.is_control() || c == ' ' || c == '\\') {
        let message = "URL holds a space, a backslash or a control character";
        return Err(TemplateError::new(offset, message, "Remove it, or percent-encode it: a space is %20."));
    }
    // A value could finish the escape.
    let is_escape = |offset: usize| sample[offset + 1..].bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    match sample.match_indices('%').find(|&(offset, _)| !is_escape(offset)) {
        Some((offset, _)) => {
            Err(TemplateError::new(offset, "incomplete escape in URL", "Write a percent sign as %25."))
        }
        None => Ok(()),
    }
}

pub(super) fn append(output: &mut String, value: &str) {
    output.extend(utf8_percent_encode(value, ESCAPED));
}

/// `value_starts` are the offsets in `output` at which values were appended, in order.
pub(super) fn check_output(output: &str, value_starts: &[usize]) -> Result<(), String> {
    let parse = |text| Url::parse(text).map_err(|error| format!("invalid URL: {error}"));
    let url = parse(output)?;
    let Some(&first) = value_starts.first() else {
        return Ok(());
    };
    // Were a secret host empty, the parser would look for one in the path.
    if parse(&output[..first])?.origin() != url.origin() {
        return Err("a value would change the URL's host".into());
    }
    let mut start = 0;
    for segment in output[..output.find(['?', '#']).unwrap_or(output.len())].split(['/', '\\']) {
        let end = start + segment.len();
        let next_value = value_starts.get(value_starts.partition_point(|&value| value < start));
        if next_value.is_some_and(|&value| value <= end) && is_dots(segment) {
            return Err("a value would move the URL to another path".into());
        }
        start = end + 1;
    }
    Ok(())
}

/// No escape keeps these as text: `%2E%2E` climbs just as `..` does.
fn is_dots(segment: &str) -> bool {
    [".", "..", "%2e", ".%2e", "%2e.", "%2e%2e"].iter().any(|dots| segment.eq_ignore_ascii_case(dots))
}
