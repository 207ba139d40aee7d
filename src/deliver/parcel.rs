//! What is sent, and what comes of it. Parcels hold secrets, so they have no `Debug`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub enum Parcel {
    Webhook(Webhook),
    Mail(Mail),
}

pub struct Webhook {
    /// The same on every try, so that the receiver can drop repeats.
    pub id: i64,
    pub url: String,
    /// Each is `Name: value`.
    pub headers: Vec<String>,
    pub body: String,
    pub signing_secret: Option<String>,
}

pub struct Mail {
    /// The same on every try; the Message-ID is made from it.
    pub id: i64,
    pub account: Account,
    /// With Google, also the account that signs in.
    pub from: String,
    pub from_name: Option<String>,
    /// Separated by commas, as are `cc` and `reply_to`.
    pub to: String,
    pub cc: Option<String>,
    pub reply_to: Option<String>,
    pub subject: String,
    pub text: String,
    pub html: Option<String>,
}

#[derive(Clone)]
pub enum Account {
    Smtp {
        host: String,
        port: u16,
        security: Security,
        /// The user and the password.
        login: Option<(String, String)>,
    },
    Google {
        /// The JSON that `asql google auth` stores.
        credentials: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Security {
    StartTls,
    Tls,
    None,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A webhook's status, such as `200`, or `sent`.
    Delivered(String),
    Failed {
        /// Safe to log: it holds no URL, host, header, response body or credential.
        reason: String,
        retry_after: Option<Duration>,
    },
}

impl Outcome {
    pub(super) fn failed(reason: impl Into<String>) -> Outcome {
        Outcome::Failed { reason: reason.into(), retry_after: None }
    }
}
