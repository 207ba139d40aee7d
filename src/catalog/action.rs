//! An action as it is stored, in a label or in `asql.cron`. Owners can write their labels, so nothing
//! here is trusted: rights are checked at each run.

use crate::pg::value::Value;
use serde::{Deserialize, Serialize};

/// Apart from SQL and names, each text is a template.
#[derive(Serialize, Deserialize, Clone)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Without a profile it runs as the object's owner.
    Do {
        statements: Vec<String>,
        profile: Option<String>,
    },
    Notify {
        url: String,
        headers: Vec<String>,
        body: Option<String>,
        signed_with: Option<String>,
    },
    Mail {
        mailer: String,
        to: String,
        cc: Option<String>,
        reply_to: Option<String>,
        subject: String,
        body: String,
        html: Option<String>,
    },
}

impl Action {
    pub fn is_sql(&self) -> bool {
        matches!(self, Self::Do { .. })
    }

    /// One key's actions to one destination run in order.
    pub fn destination(&self) -> &str {
        match self {
            Self::Do { .. } => "",
            Self::Notify { url, .. } => url.match_indices(['/', '?', '#']).nth(2).map_or(url, |(path, _)| &url[..path]),
            Self::Mail { mailer, .. } => mailer,
        }
    }
}

/// `ON RISE` or `ON FALL` of a set, or `WHEN` of a Thing.
#[derive(Serialize, Deserialize, Clone)]
pub struct Edge {
    /// Such as `rise ready`, or `rise ready 2` for a second one. Jobs find their action by it, also after
    /// the set has been replaced.
    pub act: String,
    pub rise: bool,
    /// The place of its bit among the values. A Thing's conditions follow its columns.
    pub column: usize,
    /// Of a condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Its jobs only record what they would do.
    #[serde(default)]
    pub shadow: bool,
    pub action: Action,
    /// The action as it was written.
    pub text: String,
}

impl Edge {
    /// A key without a row has every bit off.
    pub fn is_on(&self, row: Option<&[Value]>) -> bool {
        row.and_then(|row| row.get(self.column)).is_some_and(|bit| bit.is_true())
    }

    pub fn fires(&self, before: Option<&[Value]>, after: Option<&[Value]>) -> bool {
        self.is_on(after) == self.rise && self.is_on(before) != self.rise
    }
}
