//! The top level of a `jsonb` object, without reading what lies below it.

use crate::pg::text::from_server_bytes;
use crate::pg::value::{Type, Value};
use pgrx::pg_sys::{self, JsonbIteratorToken as Token, JsonbValue, jbvType};
use std::ptr::null_mut;

/// It points into the object's memory.
#[derive(Clone, Copy)]
pub struct Entry {
    key: JsonbValue,
    value: JsonbValue,
}

impl Entry {
    fn key_bytes(&self) -> &[u8] {
        // SAFETY: a key is a string of this length.
        unsafe { std::slice::from_raw_parts(self.key.val.string.val.cast(), self.key.val.string.len as usize) }
    }

    pub fn key(&self) -> String {
        from_server_bytes(self.key_bytes())
    }

    /// An object or an array.
    pub fn is_nested(&self) -> bool {
        self.value.type_ == jbvType::jbvBinary
    }

    /// The value as JSON.
    pub fn json(mut self) -> String {
        // SAFETY: the value came from an iterator.
        Type::JSONB.display(Value::of(unsafe { pg_sys::JsonbValueToJsonb(&mut self.value) }))
    }
}

pub struct Document {
    pub entries: Vec<Entry>,
}

impl Document {
    /// Of a non-null `jsonb`. `None` unless it is an object.
    pub fn of(jsonb: Value) -> Option<Self> {
        let (mut entries, mut entry) = (Vec::new(), Entry { key: JsonbValue::default(), value: JsonbValue::default() });
        // SAFETY: the value is a `jsonb`, and in an object each key is followed by its value.
        unsafe {
            let whole = pg_sys::pg_detoast_datum(jsonb.datum().cast_mut_ptr()).cast::<pg_sys::Jsonb>();
            let mut iterator = pg_sys::JsonbIteratorInit(&raw mut (*whole).root);
            let mut next = |into: &mut JsonbValue| pg_sys::JsonbIteratorNext(&mut iterator, into, true);
            (next(&mut entry.key) == Token::WJB_BEGIN_OBJECT).then_some(())?;
            while next(&mut entry.key) == Token::WJB_KEY {
                next(&mut entry.value);
                entries.push(entry);
            }
        }
        Some(Self { entries })
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.entries.iter().position(|entry| entry.key_bytes() == key)
    }

    /// The keys are non-null `text`. A value under the new key stays. True if the old key was there.
    pub fn rename(&mut self, old: Value, new: Value) -> bool {
        let Some(at) = self.position(Type::TEXT.image(&old)) else { return false };
        let (mut entry, new) = (self.entries.swap_remove(at), Type::TEXT.image(&new));
        (entry.key.val.string.val, entry.key.val.string.len) = (new.as_ptr().cast_mut().cast(), new.len() as i32);
        self.add_if_absent(entry);
        true
    }

    /// True if it was absent.
    pub fn add_if_absent(&mut self, entry: Entry) -> bool {
        let is_absent = self.position(entry.key_bytes()).is_none();
        self.entries.extend(is_absent.then_some(entry));
        is_absent
    }

    pub fn into_jsonb(self) -> Value {
        let mut state = null_mut();
        // SAFETY: the tokens make one object, and its keys and values are live.
        unsafe {
            pg_sys::pushJsonbValue(&mut state, Token::WJB_BEGIN_OBJECT, null_mut());
            for mut entry in self.entries {
                pg_sys::pushJsonbValue(&mut state, Token::WJB_KEY, &mut entry.key);
                pg_sys::pushJsonbValue(&mut state, Token::WJB_VALUE, &mut entry.value);
            }
            Value::of(pg_sys::JsonbValueToJsonb(pg_sys::pushJsonbValue(&mut state, Token::WJB_END_OBJECT, null_mut())))
        }
    }
}
