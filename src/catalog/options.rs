//! What a definition holds besides its query. It is the label of the Thing's view, so it is dumped.

use crate::pg::role::RunAs;
use crate::pg::{Oid, catalog, settings};
use crate::syntax::{CreateThing, Kind, quote_ident};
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

#[derive(Serialize, Deserialize, Clone)]
pub struct Options {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub every: Option<String>,
    pub has_reads: bool,
    is_set: bool,
    settings: BTreeMap<String, String>,
}

impl Options {
    /// With the settings now in force.
    pub fn new(statement: &CreateThing, every: Option<String>) -> Self {
        let mut settings: BTreeMap<_, _> =
            PINNED.iter().map(|name| (name.to_string_lossy().into_owned(), settings::get(name))).collect();
        // Named last, a writer's temporary tables cannot stand in for the owner's.
        let schemas = settings::search_path().into_iter().map(|schema| quote_ident(&schema)).chain(["pg_temp".into()]);
        settings.insert("search_path".into(), schemas.collect::<Vec<_>>().join(", "));
        let partition_by = statement.partition_by.as_ref().map(|column| column.text.clone());
        Self {
            partition_by,
            every,
            has_reads: !statement.reads.is_empty(),
            is_set: statement.kind == Kind::Set,
            settings,
        }
    }

    pub fn of(view: Oid) -> Option<Self> {
        serde_json::from_str(&catalog::label(view)?).ok()
    }

    pub fn kind(&self) -> Kind {
        if self.is_set { Kind::Set } else { Kind::Thing }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("text maps are JSON")
    }

    pub fn time_zone(&self) -> &str {
        self.settings.get("TimeZone").map_or("UTC", String::as_str)
    }

    pub fn run_as(&self, owner: Oid) -> RunAs {
        let pinned =
            PINNED.into_iter().filter_map(|name| Some((name, self.settings.get(name.to_str().ok()?)?.as_str())));
        // With row security off, a table that has it gives an error instead of saying so.
        RunAs::new(owner, pinned.chain([(c"row_security", "on")]))
    }
}
