//! What a definition holds besides its query. It is the label of the Thing's view, so it is dumped.

use super::{Edge, Settings};
use crate::pg::role::RunAs;
use crate::pg::value::stable_hash;
use crate::pg::{Oid, catalog};
use crate::syntax::{CreateThing, Kind};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Clone)]
pub struct Options {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub every: Option<String>,
    pub has_reads: bool,
    pub is_set: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edges: Vec<Edge>,
    pub settings: Settings,
    /// Days of history, or 0.
    #[serde(default)]
    pub keep_days: u32,
    #[serde(default)]
    pub paused: bool,
    /// The build that ends the pause sets off actions.
    #[serde(default)]
    pub acts_on_resume: bool,
}

impl Options {
    /// With the settings now in force.
    pub fn new(statement: &CreateThing, every: Option<String>) -> Self {
        let partition_by = statement.partition_by.as_ref().map(|column| column.text.clone());
        Self {
            partition_by,
            every,
            has_reads: !statement.reads.is_empty(),
            is_set: statement.kind == Kind::Set,
            edges: Vec::new(),
            settings: Settings::current(),
            keep_days: statement.keep_days.unwrap_or(0),
            paused: statement.no_data,
            acts_on_resume: statement.no_data && statement.act_existing,
        }
    }

    pub fn of(view: Oid) -> Option<Self> {
        serde_json::from_str(&catalog::label(view)?).ok()
    }

    pub fn kind(&self) -> Kind {
        if self.is_set { Kind::Set } else { Kind::Thing }
    }

    fn to_json(&self) -> String {
        serde_json::to_string(self).expect("text maps are JSON")
    }

    pub fn save(&self, view: Oid) {
        catalog::set_label(view, &self.to_json());
    }

    /// Leaves out what `SET THING`, `PAUSE` and `RESUME` change.
    pub fn fingerprint(&self) -> i64 {
        let mut fixed = Self { keep_days: 0, paused: false, acts_on_resume: false, ..self.clone() };
        fixed.edges.iter_mut().for_each(|edge| edge.shadow = false);
        stable_hash(fixed.to_json().as_bytes())
    }

    /// How many `WHEN` clauses it has.
    pub fn conditions(&self) -> usize {
        if self.is_set { 0 } else { self.edges.len() }
    }

    pub fn time_zone(&self) -> &str {
        self.settings.time_zone()
    }

    pub fn run_as(&self, owner: Oid) -> RunAs {
        // With row security off, a table that has it gives an error instead of saying so.
        RunAs::new(owner, self.settings.each().chain([(c"row_security", "on")]))
    }
}
