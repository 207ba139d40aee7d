//! Fills a template in.

use std::borrow::Cow;

use serde_json::Value;

use super::fields::Slot;
use super::{Field, Place, Template, addresses, header, json, url};

/// A small template can name a large value many times.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

impl Template {
    /// The error never holds a value. Addresses that come out empty are left out, so the list may be empty.
    pub fn render(&self, lookup: &mut dyn FnMut(&Field) -> Value) -> Result<String, String> {
        let mut output = String::with_capacity(self.text.len());
        let mut value_starts = Vec::new();
        let mut copied = 0;
        for slot in &self.slots {
            output.push_str(&self.text[copied..slot.span.start]);
            copied = slot.span.end;
            if self.place == Place::Url && !slot.is_secret() {
                value_starts.push(output.len());
            }
            self.append(&mut output, slot, &lookup(&slot.field))
                .map_err(|fault| format!("{} {fault}", &self.text[slot.span.clone()]))?;
            if output.len() > MAX_OUTPUT_BYTES {
                return Err("the filled-in template is larger than 64 MiB".into());
            }
        }
        output.push_str(&self.text[copied..]);
        match self.place {
            Place::Url => url::check_output(&output, &value_starts).map(|()| output),
            Place::Addresses => addresses::tidy(&output),
            _ => Ok(output),
        }
    }

    fn append(&self, output: &mut String, slot: &Slot, value: &Value) -> Result<(), &'static str> {
        match self.place {
            Place::Json if !slot.in_string => output.push_str(&value.to_string()),
            Place::Json => json::append_to_string(output, &plain(value)),
            // A secret that was altered to fit would only fail less clearly.
            Place::Url | Place::Header if slot.is_secret() => match plain(value) {
                secret if secret.contains(char::is_control) => return Err("holds a line break or a control character"),
                secret => output.push_str(&secret),
            },
            Place::Url => url::append(output, &plain(value)),
            Place::Header | Place::Subject => header::append(output, &plain(value)),
            Place::Addresses => addresses::append(output, &plain(value))?,
            Place::Html => output.push_str(&html_escape::encode_quoted_attribute(&plain(value))),
            Place::Text => output.push_str(&plain(value)),
        }
        Ok(())
    }
}

fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}
