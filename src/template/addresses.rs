//! Lists of mailboxes, each `address` or `Name <address>`. Only the template can part them.

use super::error::{Checked, TemplateError};
use super::fields::{Slot, masked};

const FORM: &str = "Write addresses with commas between them, such as 'a@example.com, Ann <b@example.com>'.";

/// PostgreSQL's text cannot hold it.
const FIELD: char = '\0';

pub(super) fn check(text: &str, slots: &[Slot]) -> Checked {
    for (offset, mailbox) in mailboxes(&masked(text, slots, FIELD)) {
        let (name, address) = split(mailbox);
        if let Some(index) = name.find(FIELD) {
            let hint = "Write the name in full or leave it out; a field can be an address or part of one.";
            return Err(TemplateError::new(offset + index, "a field cannot be part of a recipient's name", hint));
        }
        if !is_name(name.trim_end()) || !can_be_address(address) {
            return Err(TemplateError::new(offset, "invalid mail address", FORM));
        }
    }
    Ok(())
}

pub(super) fn append(output: &mut String, value: &str) -> Result<(), &'static str> {
    if !value.chars().all(|c| in_atom(c) || c == '.' || c == '@') {
        return Err("is not one mail address, or part of one");
    }
    output.push_str(value);
    Ok(())
}

/// The filled-in list, checked, and without the mailboxes whose address came out empty.
pub(super) fn tidy(output: &str) -> Result<String, String> {
    let mut kept = Vec::new();
    for (index, (_, mailbox)) in mailboxes(output).enumerate() {
        match split(mailbox).1 {
            "" => {}
            // The space after a name may be a line break.
            address if is_address(address) => kept.push(mailbox.replace(char::is_control, " ")),
            _ => return Err(format!("recipient {} is not a valid mail address", index + 1)),
        }
    }
    Ok(kept.join(", "))
}

/// Each mailbox without the space around it, and its offset.
fn mailboxes(list: &str) -> impl Iterator<Item = (usize, &str)> {
    let (mut quoted, mut next) = (false, 0);
    let parts = list.split(move |c| {
        quoted ^= c == '"';
        c == ',' && !quoted
    });
    parts.map(move |part| {
        let offset = next + part.len() - part.trim_start().len();
        next += part.len() + 1;
        (offset, part.trim())
    })
}

/// The name, which may be empty, and the address.
fn split(mailbox: &str) -> (&str, &str) {
    mailbox.strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).unwrap_or(("", mailbox))
}

fn is_name(name: &str) -> bool {
    match name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => !quoted.contains(|c: char| c.is_control() || c == '"' || c == '\\'),
        None => name.chars().all(|c| in_atom(c) || c == ' ' || c == '.'),
    }
}

/// Whether some values for the fields give an address.
fn can_be_address(pattern: &str) -> bool {
    // One letter for each field, however long its name.
    let mut sample = Vec::from_iter(pattern.chars());
    sample.dedup_by(|a, b| *a == FIELD && *b == FIELD);
    let sample = String::from_iter(sample).replace(FIELD, "x");
    if pattern.contains('@') || !pattern.contains(FIELD) {
        return is_address(&sample);
    }
    // One of the fields has to bring the `@`.
    is_dotted(&sample, in_atom)
}

fn is_address(address: &str) -> bool {
    let in_host = |c: char| in_atom(c) && (!c.is_ascii_punctuation() || c == '-' || c == '_');
    address.split_once('@').is_some_and(|(local, domain)| {
        local.len() <= 64 && domain.len() <= 255 && is_dotted(local, in_atom) && is_dotted(domain, in_host)
    })
}

fn is_dotted(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    text.split('.').all(|part| !part.is_empty() && part.chars().all(&allowed))
}

/// RFC 5322's `atext`, with what RFC 6532 adds for other scripts.
fn in_atom(c: char) -> bool {
    !c.is_control() && !c.is_whitespace() && !"()<>[]:;@\\,.\"".contains(c)
}
