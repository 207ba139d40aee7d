//! The settings that were in force when something was defined.

use crate::pg::settings;
use crate::syntax::quote_ident;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::CStr;

/// The settings that can change what an expression gives.
const PINNED: [&CStr; 17] = [
    c"TimeZone",
    c"DateStyle",
    c"IntervalStyle",
    c"search_path",
    c"extra_float_digits",
    c"bytea_output",
    c"lc_monetary",
    c"lc_numeric",
    c"lc_time",
    c"default_text_search_config",
    c"timezone_abbreviations",
    c"xmlbinary",
    c"xmloption",
    c"array_nulls",
    c"standard_conforming_strings",
    c"transform_null_equals",
    c"quote_all_identifiers",
];

#[derive(Serialize, Deserialize, Clone, PartialEq, Eq, Hash)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn current() -> Self {
        let mut all: BTreeMap<_, _> =
            PINNED.iter().map(|name| (name.to_string_lossy().into_owned(), settings::get(name))).collect();
        // Named last, a writer's temporary tables cannot stand in for the owner's.
        let schemas = settings::search_path().into_iter().map(|schema| quote_ident(&schema)).chain(["pg_temp".into()]);
        all.insert("search_path".into(), schemas.collect::<Vec<_>>().join(", "));
        Self(all)
    }

    pub fn time_zone(&self) -> &str {
        self.0.get("TimeZone").map_or("UTC", String::as_str)
    }

    /// Owners can write their labels, so any other name is left out.
    pub fn each(&self) -> impl Iterator<Item = (&'static CStr, &str)> {
        PINNED.into_iter().filter_map(|name| Some((name, self.0.get(name.to_str().ok()?)?.as_str())))
    }
}
