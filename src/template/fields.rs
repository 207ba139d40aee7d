//! Finds the `{{fields}}` of a template.

use std::ops::Range;

use super::error::{Checked, TemplateError};

const MOST_FIELDS: usize = 1000;
const FORM: &str =
    "Write a field as {{name}}, {{name.part}} or {{secret:name}}, with double quotes around an unusual name.";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Field {
    /// Folded to lower case unless quoted, like the name in `CREATE SECRET`.
    Secret(String),
    /// A dotted path, never empty. It keeps its letter case, which matters in JSON.
    Value(Vec<String>),
}

#[derive(Debug, Clone)]
pub(super) struct Slot {
    pub field: Field,
    /// With the braces.
    pub span: Range<usize>,
    /// Whether it stands inside a string of a JSON template.
    pub in_string: bool,
}

impl Slot {
    pub fn is_secret(&self) -> bool {
        matches!(self.field, Field::Secret(_))
    }
}

/// Closing braces outside a field are plain text, as nested JSON and CSS need.
pub(super) fn find(text: &str) -> Checked<Vec<Slot>> {
    let mut slots = Vec::new();
    let mut scanner = Scanner { text, position: 0 };
    while let Some(distance) = scanner.rest().find("{{") {
        scanner.position += distance;
        // Of a longer run of braces, the last two open the field.
        while scanner.eat("{") {}
        let start = scanner.position - "{{".len();
        if slots.len() == MOST_FIELDS {
            let message = format!("a template can have at most {MOST_FIELDS} fields");
            return Err(TemplateError::new(start, message, "Put the values together in one field."));
        }
        let field = scanner.field()?;
        if !scanner.eat("}}") {
            return Err(TemplateError::new(start, "field is not closed by \"}}\"", FORM));
        }
        slots.push(Slot { field, span: start..scanner.position, in_string: false });
    }
    Ok(slots)
}

/// `text` with every byte of each field turned into the ASCII `filler`, so that offsets stay true.
pub(super) fn masked(text: &str, slots: &[Slot], filler: char) -> String {
    let mut masked = String::with_capacity(text.len());
    for Slot { span, .. } in slots {
        masked.push_str(&text[masked.len()..span.start]);
        masked.extend(std::iter::repeat_n(filler, span.len()));
    }
    masked.push_str(&text[masked.len()..]);
    masked
}

struct Scanner<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    fn eat(&mut self, expected: &str) -> bool {
        let present = self.rest().starts_with(expected);
        self.position += if present { expected.len() } else { 0 };
        present
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    fn skip_spaces(&mut self) {
        self.take_while(|c| c == ' ');
    }

    fn field(&mut self) -> Checked<Field> {
        self.skip_spaces();
        let field = if self.eat("secret:") {
            self.skip_spaces();
            let is_quoted = self.rest().starts_with('"');
            let name = self.name()?;
            Field::Secret(if is_quoted { name } else { name.to_ascii_lowercase() })
        } else {
            let mut path = vec![self.name()?];
            while self.eat(".") {
                path.push(self.name()?);
            }
            Field::Value(path)
        };
        self.skip_spaces();
        Ok(field)
    }

    fn name(&mut self) -> Checked<String> {
        let start = self.position;
        let mut name = String::new();
        while self.eat("\"") {
            name.push_str(self.take_while(|c| c != '"'));
            if !self.eat("\"") {
                return Err(TemplateError::new(start, "unterminated quoted name", FORM));
            }
            if self.rest().starts_with('"') {
                name.push('"');
            }
        }
        if self.position == start {
            name.push_str(self.take_while(|c| c.is_ascii_alphanumeric() || !c.is_ascii() || "_-$".contains(c)));
        }
        if name.is_empty() { Err(TemplateError::new(start, "field needs a name", FORM)) } else { Ok(name) }
    }
}
