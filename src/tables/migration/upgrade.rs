//! `asql.migrate`: `WAS`, then `DEFAULT`.

use crate::pg::constraint::Document;
use crate::pg::error::{Code, Error, check_for_interrupts};
use crate::pg::function::Call;
use crate::pg::value::Value;

pub struct Changes {
    /// The new key and the old one, as `text`.
    pub renames: Vec<[Value; 2]>,
    pub defaults: Document,
}

impl Changes {
    /// From the function's last two arguments, which anyone can write.
    pub fn of(renames: Value, defaults: Value) -> Option<Self> {
        let keys = renames.present()?.elements();
        let (pairs, []) = keys.as_chunks() else { return None };
        let defaults = Document::of(defaults.present()?)?;
        keys.iter().all(|key| !key.is_null()).then(|| Self { renames: pairs.to_vec(), defaults })
    }
}

pub fn migrate(call: &Call) -> Value {
    let changes = Changes::of(call.arg(1), call.arg(2)).unwrap_or_else(|| {
        Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, "asql.migrate takes pairs of keys, and an object of defaults")
            .with_hint("Use CREATE MIGRATION.")
            .raise()
    });
    let Some(mut document) = Document::of(call.arg(0)) else { return call.arg(0) };
    let mut changed = false;
    for [new, old] in changes.renames {
        check_for_interrupts();
        changed |= document.rename(old, new);
    }
    for default in changes.defaults.entries {
        check_for_interrupts();
        changed |= document.add_if_absent(default);
    }
    if changed { document.into_jsonb() } else { call.arg(0) }
}
