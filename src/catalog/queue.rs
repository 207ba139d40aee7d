//! A queue's definition, which is the label of its foreign table.

use super::action::Action;
use super::settings::Settings;
use crate::pg::{Oid, catalog};
use serde::{Deserialize, Serialize};

const PREFIX: &str = "queue ";

#[derive(Serialize, Deserialize, Clone)]
pub struct Queue {
    pub tries: u32,
    pub concurrency: u32,
    pub paused: bool,
    /// With its text as it was written. `None` when the application claims the jobs.
    pub action: Option<(Action, String)>,
    pub settings: Settings,
}

impl Queue {
    pub fn of(relation: Oid) -> Option<Self> {
        serde_json::from_str(catalog::label(relation)?.strip_prefix(PREFIX)?).ok()
    }

    pub fn all() -> Vec<Oid> {
        catalog::labelled(|label| label.starts_with(PREFIX))
    }

    pub fn save(&self, relation: Oid) {
        catalog::set_label(relation, &format!("{PREFIX}{}", serde_json::to_string(self).expect("a queue is JSON")));
    }
}
