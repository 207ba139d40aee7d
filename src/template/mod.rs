//! Text with `{{fields}}` in it, filled in so that a value stays text wherever it is put.
//!
//! A template is split once, and values are only ever appended to the output, so nothing in a value
//! is expanded. Each place has its own checks at parsing and its own escaping.

mod addresses;
mod error;
mod fields;
mod header;
mod html;
mod json;
mod render;
#[cfg(test)]
mod tests;
mod url;

pub use error::TemplateError;
pub use fields::Field;
use fields::Slot;

const MAX_TEMPLATE_BYTES: usize = 1 << 20;

/// Where a template's output goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Url,
    /// A whole `Name: value`.
    Header,
    Json,
    /// Mailboxes with commas between them.
    Addresses,
    Subject,
    Text,
    Html,
}

#[derive(Debug, Clone)]
pub struct Template {
    text: String,
    place: Place,
    slots: Vec<Slot>,
}

impl Template {
    /// Checks all that does not depend on the values.
    pub fn parse(text: &str, place: Place) -> Result<Self, TemplateError> {
        if text.len() > MAX_TEMPLATE_BYTES {
            let message = format!("template is too long ({} bytes)", text.len());
            return Err(TemplateError::new(0, message, "Keep a template within 1 MiB."));
        }
        let mut slots = fields::find(text)?;
        if !matches!(place, Place::Url | Place::Header | Place::Json)
            && let Some(secret) = slots.iter().find(|slot| slot.is_secret())
        {
            let hint = "Use a secret only in the URL, a header or the body of a NOTIFY.";
            return Err(TemplateError::new(secret.span.start, "a secret cannot be sent by mail", hint));
        }
        match place {
            Place::Url => url::check(text, &slots)?,
            Place::Header => header::check(text, &slots)?,
            Place::Json => json::check(text, &mut slots)?,
            Place::Addresses => addresses::check(text, &slots)?,
            Place::Subject => header::check_one_line(text, "a subject")?,
            Place::Html => html::check(text, &slots)?,
            Place::Text => {}
        }
        Ok(Self { text: text.to_owned(), place, slots })
    }

    /// Each field, with its offset in the template.
    pub fn fields(&self) -> impl Iterator<Item = (&Field, usize)> {
        self.slots.iter().map(|slot| (&slot.field, slot.span.start))
    }
}
