//! OAuth for a native app (RFC 8252), with PKCE (RFC 7636).

use std::io::BufRead;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use crate::client::Client;
use crate::redirect::Redirect;
use crate::{Result, tls};

/// Gmail's SMTP server accepts no narrower one.
const SCOPE: &str = "https://mail.google.com/";

#[derive(Default, Deserialize)]
struct Answer {
    refresh_token: Option<String>,
    scope: Option<String>,
    error: Option<String>,
}

/// Returns the JSON to store. `show` is given the address for the user to open.
pub fn run(
    client: &Client,
    account: &str,
    pasted: impl BufRead + Send + 'static,
    show: impl FnOnce(&str),
) -> Result<String> {
    let (state, verifier) = (random_text()?, random_text()?);
    let redirect = Redirect::listen(&state, pasted)?;
    let request = [
        ("client_id", client.client_id.as_str()),
        ("redirect_uri", &redirect.uri),
        ("response_type", "code"),
        ("scope", SCOPE),
        ("state", &state),
        ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier))),
        ("code_challenge_method", "S256"),
        ("login_hint", account),
        // These two ask for a refresh token even if the account has consented before.
        ("access_type", "offline"),
        ("prompt", "consent"),
    ];
    show(Url::parse_with_params(&client.auth_uri, request)?.as_str());

    let mut credentials = serde_json::to_value(client)?;
    credentials["refresh_token"] = redeem(client, &redirect.wait_for_code()?, &verifier, &redirect.uri)?.into();
    Ok(credentials.to_string())
}

fn redeem(client: &Client, code: &str, verifier: &str, redirect_uri: &str) -> Result<String> {
    let mut http = reqwest::blocking::Client::builder()
        .tls_backend_preconfigured(tls::config(None)?)
        .redirect(reqwest::redirect::Policy::none());
    if Url::parse(&client.token_uri)?.scheme() != "https" {
        // What is not encrypted must stay on this machine.
        http = http.no_proxy();
    }
    let form = [
        ("grant_type", "authorization_code"),
        ("client_id", &client.client_id),
        ("client_secret", &client.client_secret),
        ("code", code),
        ("code_verifier", verifier),
        ("redirect_uri", redirect_uri),
    ];
    let response = http.build()?.post(&client.token_uri).form(&form).send()?;
    let status = response.status();
    let answer: Answer = response.json().unwrap_or_default();
    if !status.is_success() {
        return Err(format!("Google refused the sign-in: {}", answer.error.unwrap_or(status.to_string())).into());
    }
    if answer.scope.is_some_and(|granted| !granted.split(' ').any(|scope| scope == SCOPE)) {
        return Err("access to Gmail was not granted; sign in again and allow it".into());
    }
    Ok(answer.refresh_token.ok_or("Google's answer has no refresh token")?)
}

fn random_text() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufReader, Write};

    use asql_peers::OAuthServer;

    use super::*;

    /// `user` gets the address that the browser is sent on to, and the program's input.
    fn sign_in(user: impl FnOnce(String, &mut dyn Write)) -> Result<()> {
        let google = OAuthServer::start();
        let client = Client::parse(&google.client_file(2525))?;
        let (input, mut keyboard) = io::pipe()?;
        let user = move |address| user(address, &mut keyboard);
        let stored = run(&client, "a@example.com", BufReader::new(input), |url| user(google.consent(url)))?;
        assert_eq!(stored.parse::<serde_json::Value>()?, google.credentials(2525).parse::<serde_json::Value>()?);
        Ok(())
    }

    fn visit(address: &str) -> u16 {
        let browser = reqwest::blocking::Client::builder().tls_backend_preconfigured(tls::config(None).unwrap());
        browser.no_proxy().build().unwrap().get(address).send().unwrap().status().as_u16()
    }

    #[test]
    fn a_browser_completes_it_and_another_state_does_not() {
        sign_in(|address, _| {
            assert_eq!(visit(&address.replace("state=", "state=x").replace("code=", "code=x")), 404);
            assert_eq!(visit(&address), 200);
        })
        .unwrap();
    }

    #[test]
    fn a_pasted_address_completes_it() {
        sign_in(|address, keyboard| writeln!(keyboard, "\nsomething else\n {address} ").unwrap()).unwrap();
    }

    #[test]
    fn a_refusal_is_reported() {
        for (field, expected) in [("error=access_denied&x=", "access_denied"), ("code=x", "invalid_grant")] {
            let result =
                sign_in(|address, keyboard| writeln!(keyboard, "{}", address.replace("code=", field)).unwrap());
            assert_eq!(result.unwrap_err().to_string(), format!("Google refused the sign-in: {expected}"));
        }
    }
}
