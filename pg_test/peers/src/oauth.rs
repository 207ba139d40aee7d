//! Google's two OAuth endpoints, with a user who always consents.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use crate::{Answer, HttpServer, Request};

const CLIENT_ID: &str = "test-client";
const CLIENT_SECRET: &str = "test-client-secret";
const CODE: &str = "4/test-code";

type Form = HashMap<String, String>;

struct State {
    /// The request that the outstanding code was given for.
    authorization: Option<Form>,
    revoked: bool,
    lifetime: u32,
    issued: usize,
}

/// Its access tokens are `access-1`, `access-2` and so on.
pub struct OAuthServer {
    http: HttpServer,
    state: Arc<Mutex<State>>,
}

impl OAuthServer {
    pub const REFRESH_TOKEN: &str = "1//test-refresh-token";

    pub fn start() -> OAuthServer {
        let state = Arc::new(Mutex::new(State { authorization: None, revoked: false, lifetime: 3599, issued: 0 }));
        let (http, served) = (HttpServer::start(), Arc::clone(&state));
        http.answer_with(move |request| served.lock().unwrap().answer(request));
        OAuthServer { http, state }
    }

    /// The text of the file for `asql google auth --client`. The sign-in will send mail to this loopback port.
    pub fn client_file(&self, smtp_port: u16) -> String {
        json!({ "installed": self.client(smtp_port, "auth_uri", &self.http.url("/authorize")) }).to_string()
    }

    /// What `asql google auth` would store, for a test that skips it.
    pub fn credentials(&self, smtp_port: u16) -> String {
        self.client(smtp_port, "refresh_token", Self::REFRESH_TOKEN).to_string()
    }

    fn client(&self, smtp_port: u16, name: &str, value: &str) -> Value {
        json!({
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "token_uri": self.http.url("/token"),
            "smtp_host": "127.0.0.1",
            "smtp_port": smtp_port,
            name: value,
        })
    }

    /// Plays the user at the page that `asql google auth` prints. Returns the URL that the browser is sent on to.
    pub fn consent(&self, url: &str) -> String {
        let query = url.strip_prefix(&self.http.url("/authorize?")).expect("the URL is this server's");
        self.state.lock().unwrap().authorize(parse(query)).expect("the request is valid")
    }

    /// The refresh token gets `invalid_grant` until the next sign-in.
    pub fn revoke(&self) {
        self.state.lock().unwrap().revoked = true;
    }

    pub fn set_token_lifetime(&self, seconds: u32) {
        self.state.lock().unwrap().lifetime = seconds;
    }

    pub fn tokens_issued(&self) -> usize {
        self.state.lock().unwrap().issued
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Answer {
        match (request.method.as_str(), request.path.split_once('?').unwrap_or((&request.path, ""))) {
            ("GET", ("/authorize", query)) => match self.authorize(parse(query)) {
                Some(location) => Answer::status(302).header("Location", &location),
                None => Answer::status(400),
            },
            ("POST", ("/token", _)) => {
                let (status, body) = match self.token(&parse(&request.body)) {
                    Ok(tokens) => (200, tokens),
                    Err(error) => (400, json!({ "error": error })),
                };
                Answer::status(status).header("Content-Type", "application/json").body(body.to_string())
            }
            _ => Answer::status(404),
        }
    }

    fn authorize(&mut self, form: Form) -> Option<String> {
        let required = [
            ("client_id", CLIENT_ID),
            ("response_type", "code"),
            ("scope", "https://mail.google.com/"),
            ("code_challenge_method", "S256"),
        ];
        let reply = [("state", form.get("state")?.as_str()), ("code", CODE)];
        let location =
            Url::parse_with_params(form.get("redirect_uri")?, reply).ok().filter(|_| has(&form, &required))?;
        self.authorization = Some(form);
        Some(location.into())
    }

    fn token(&mut self, form: &Form) -> Result<Value, &'static str> {
        if !has(form, &[("client_id", CLIENT_ID), ("client_secret", CLIENT_SECRET)]) {
            return Err("invalid_client");
        }
        let mut tokens = json!({ "token_type": "Bearer", "expires_in": self.lifetime });
        if has(form, &[("grant_type", "authorization_code"), ("code", CODE)]) {
            let verifier = form.get("code_verifier").ok_or("invalid_grant")?;
            let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
            let redirect = form.get("redirect_uri").ok_or("invalid_request")?;
            let proof = [("code_challenge", challenge.as_str()), ("redirect_uri", redirect)];
            self.authorization.take().filter(|asked| has(asked, &proof)).ok_or("invalid_grant")?;
            self.revoked = false;
            tokens["refresh_token"] = OAuthServer::REFRESH_TOKEN.into();
        } else if self.revoked
            || !has(form, &[("grant_type", "refresh_token"), ("refresh_token", OAuthServer::REFRESH_TOKEN)])
        {
            return Err("invalid_grant");
        }
        self.issued += 1;
        tokens["access_token"] = format!("access-{}", self.issued).into();
        Ok(tokens)
    }
}

fn parse(text: &str) -> Form {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

fn has(form: &Form, fields: &[(&str, &str)]) -> bool {
    fields.iter().all(|(name, value)| form.get(*name).is_some_and(|found| found == value))
}
