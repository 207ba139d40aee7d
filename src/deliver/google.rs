//! Trades a stored Google sign-in for short-lived access tokens.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reqwest::Client;
use serde::Deserialize;

use super::cause::cause;
use super::smtp::{LOOPBACK, Server};
use super::{Security, http};

/// A token must outlast the exchange that it is taken for.
const EXPIRY_MARGIN: Duration = Duration::from_secs(60);
const SIGN_IN_AGAIN: &str = "sign in again with \"asql google auth\"";

/// What `asql google auth` stores.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct SignIn {
    client_id: String,
    client_secret: String,
    refresh_token: String,
    token_uri: String,
    smtp_host: Option<String>,
    smtp_port: Option<u16>,
}

impl SignIn {
    pub fn parse(json: &str) -> Result<SignIn, String> {
        // serde's message may quote a value.
        serde_json::from_str(json).map_err(|_| format!("the stored Google sign-in is malformed: {SIGN_IN_AGAIN}"))
    }

    pub fn server(&self) -> Server<'_> {
        let host = self.smtp_host.as_deref().unwrap_or("smtp.gmail.com");
        let port = self.smtp_port.unwrap_or(465);
        let security = match (host, port) {
            (LOOPBACK, _) => Security::None,
            (_, 465) => Security::Tls,
            _ => Security::StartTls,
        };
        Server { host, port, security }
    }
}

struct Token {
    value: String,
    usable_until: Instant,
}

/// Locked during a refresh, so that a burst of mail makes one request.
type Slot = Arc<tokio::sync::Mutex<Option<Token>>>;

pub struct AccessTokens {
    client: Client,
    slots: Mutex<HashMap<SignIn, Slot>>,
}

#[derive(Default, Deserialize)]
struct Answer {
    access_token: Option<String>,
    expires_in: Option<u32>,
    error: Option<String>,
}

impl AccessTokens {
    pub fn new(client: Client) -> AccessTokens {
        AccessTokens { client, slots: Mutex::default() }
    }

    pub async fn get(&self, sign_in: &SignIn) -> Result<String, String> {
        let slot = Arc::clone(self.slots().entry(sign_in.clone()).or_default());
        let mut slot = slot.lock().await;
        let token = match slot.take() {
            Some(token) if Instant::now() < token.usable_until => token,
            _ => self.refresh(sign_in).await.map_err(|why| format!("could not get a Google access token: {why}"))?,
        };
        Ok(slot.insert(token).value.clone())
    }

    pub fn forget(&self, sign_in: &SignIn) {
        self.slots().remove(sign_in);
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<SignIn, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn refresh(&self, sign_in: &SignIn) -> Result<Token, String> {
        let url = http::parse_url(&sign_in.token_uri)?;
        if url.scheme() != "https" && url.host_str() != Some(LOOPBACK) {
            return Err(format!("a token is never sent without encryption to a host other than {LOOPBACK}"));
        }
        let form = [
            ("grant_type", "refresh_token"),
            ("client_id", &sign_in.client_id),
            ("client_secret", &sign_in.client_secret),
            ("refresh_token", &sign_in.refresh_token),
        ];
        let response = self.client.post(url).form(&form).send().await.map_err(|error| cause(&error))?;
        let status = response.status();
        let body = http::read_bounded(response).await.map_err(|error| cause(&error))?;
        let answer: Answer = serde_json::from_slice(&body).unwrap_or_default();
        match (answer.access_token, answer.error.as_deref()) {
            (Some(value), _) if status.is_success() => {
                let lifetime = Duration::from_secs(answer.expires_in.unwrap_or(0).into());
                Ok(Token { value, usable_until: Instant::now() + lifetime.saturating_sub(EXPIRY_MARGIN) })
            }
            (_, Some("invalid_grant")) => Err(format!("the sign-in has expired or was revoked; {SIGN_IN_AGAIN}")),
            (_, Some("invalid_client")) => Err(format!("the OAuth client is no longer valid; {SIGN_IN_AGAIN}")),
            _ => Err(format!("HTTP {}", status.as_str())),
        }
    }
}
