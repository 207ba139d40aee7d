//! One try of a webhook.

use std::time::{Duration, SystemTime};

use reqwest::Client;
use reqwest::header::{
    CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER, TRANSFER_ENCODING,
};
use tokio::time::{Instant, timeout_at};

use super::cause::cause;
use super::turns::Turns;
use super::{Outcome, Webhook, http};
use crate::crypto::webhook_signature;

/// Webhooks in flight to one host and port. Further ones wait their turn, and their timeout starts only then.
pub const PER_DESTINATION: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(5);
/// The body is read only so that the connection can be used again, which is not worth a long wait.
const BODY_TIMEOUT: Duration = Duration::from_millis(500);
/// So that callers can add it to a time without overflow.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Notifier {
    client: Client,
    turns: Turns,
}

impl Notifier {
    pub fn new(client: Client) -> Notifier {
        Notifier { client, turns: Turns::new(PER_DESTINATION) }
    }

    /// An error is the reason why there was no answer.
    pub async fn send(&self, webhook: Webhook) -> Result<Outcome, String> {
        let url = http::parse_url(&webhook.url)?;
        let _turn = self.turns.wait(url.host_str().unwrap_or(""), url.port_or_known_default().unwrap_or(0)).await;

        // Signed only now, since receivers refuse an old timestamp.
        let request = self.client.post(url).headers(headers(&webhook)?).body(webhook.body);
        let deadline = Instant::now() + TIMEOUT;
        let response = timeout_at(deadline, request.send())
            .await
            .map_err(|_| format!("timed out after {} seconds", TIMEOUT.as_secs()))?
            .map_err(|error| cause(&error))?;

        let status = response.status();
        let outcome = if status.is_success() {
            Outcome::Delivered(status.as_str().into())
        } else {
            let header = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
            let retry_after = header.and_then(|value| retry_after(value, SystemTime::now()));
            let reason = format!("HTTP {} {}", status.as_str(), status.canonical_reason().unwrap_or(""));
            Outcome::Failed { reason: reason.trim_end().into(), retry_after }
        };
        let _ = timeout_at(deadline.min(Instant::now() + BODY_TIMEOUT), http::read_bounded(response)).await;
        Ok(outcome)
    }
}

fn headers(webhook: &Webhook) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (index, line) in webhook.headers.iter().enumerate() {
        let (name, value) = parse_header(line).ok_or_else(|| format!("header {} is not valid", index + 1))?;
        headers.append(name, value);
    }
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
    headers.insert("webhook-id", webhook.id.into());
    if let Some(secret) = &webhook.signing_secret {
        let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        let signature = webhook_signature(secret, &webhook.id.to_string(), timestamp, webhook.body.as_bytes());
        headers.insert("webhook-timestamp", timestamp.into());
        headers.insert("webhook-signature", signature.try_into().expect("base64 is valid in a header"));
    }
    Ok(headers)
}

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    // A wrong length would spill into the next request on a connection that others share.
    let name = name.parse().ok().filter(|name| name != CONTENT_LENGTH && name != TRANSFER_ENCODING)?;
    Some((name, HeaderValue::from_bytes(value.trim_matches([' ', '\t']).as_bytes()).ok()?))
}

fn retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let wait = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(now).unwrap_or_default(),
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let seconds = |value| retry_after(value, SystemTime::UNIX_EPOCH + Duration::from_secs(60)).map(|d| d.as_secs());
        assert_eq!(seconds("120"), Some(120));
        assert_eq!(seconds("Thu, 01 Jan 1970 00:01:30 GMT"), Some(30));
        assert_eq!(seconds("Thu, 01 Jan 1970 00:00:30 GMT"), Some(0));
        assert_eq!(seconds("18446744073709551615"), Some(86400));
        assert_eq!(seconds("-1"), None);
    }
}
