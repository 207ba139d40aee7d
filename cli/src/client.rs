//! The OAuth client file that Google Cloud's console hands out.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::Result;

/// With a refresh token added, this is what gets stored.
#[derive(Deserialize, Serialize)]
pub struct Client {
    pub client_id: String,
    pub client_secret: String,
    #[serde(skip_serializing)]
    pub auth_uri: String,
    pub token_uri: String,
    /// Not Google's: with these two, tests stand in for Gmail.
    #[serde(skip_serializing_if = "Option::is_none")]
    smtp_host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    smtp_port: Option<u16>,
}

#[derive(Deserialize)]
struct File {
    installed: Option<Client>,
}

impl Client {
    pub fn read(path: &Path) -> Result<Client> {
        let client = fs::read_to_string(path).map_err(Into::into).and_then(|text| Client::parse(&text));
        client.map_err(|error| format!("cannot use the client file {}: {error}", path.display()).into())
    }

    pub fn parse(text: &str) -> Result<Client> {
        // Only this type may redirect to a loopback port that was not registered.
        let client = serde_json::from_str::<File>(text)?.installed.ok_or("the client's type is not \"Desktop app\"")?;
        for endpoint in [&client.auth_uri, &client.token_uri] {
            let url = Url::parse(endpoint)?;
            if url.scheme() != "https" && url.host_str() != Some("127.0.0.1") {
                return Err(format!("{endpoint} does not start with https://").into());
            }
        }
        Ok(client)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_is_a_desktop_app_with_encrypted_endpoints() {
        let accepts = |kind: &str, uri: &str| {
            let client = serde_json::json!({"client_id": "i", "client_secret": "s", "auth_uri": uri, "token_uri": uri});
            Client::parse(&serde_json::json!({ kind: client }).to_string()).is_ok()
        };
        assert!(accepts("installed", "https://example.com/"));
        assert!(!accepts("installed", "http://example.com/"));
        assert!(!accepts("web", "https://example.com/"));
    }
}
