//! The HTTP client that webhooks and token requests share.

use std::io;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Response, redirect};
use url::Url;

use super::PER_DESTINATION;
use super::resolve::{check_literal, resolve};
use super::trust::Trust;

const MAX_RESPONSE_LEN: usize = 64 * 1024;

pub fn client(trust: &Trust) -> io::Result<Client> {
    Client::builder()
        .tls_backend_preconfigured(trust.for_https().map_err(io::Error::other)?)
        .dns_resolver(GuardedResolver)
        // A redirect or a proxy would choose an address that we have not checked.
        .redirect(redirect::Policy::none())
        .no_proxy()
        .pool_max_idle_per_host(PER_DESTINATION)
        .user_agent(concat!("asql/", env!("CARGO_PKG_VERSION")))
        .build()
        .map_err(io::Error::other)
}

/// Every URL that the client is given must come from here.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|fault| format!("invalid URL: {fault}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("the URL does not start with https:// or http://".into());
    }
    check_literal(&url).map_err(|refusal| refusal.to_string())?;
    Ok(url)
}

/// The body, or the start of a long one.
pub async fn read_bounded(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < MAX_RESPONSE_LEN
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

struct GuardedResolver;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        // The client fills in the port.
        Box::pin(async move { Ok(Box::new(resolve(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}
