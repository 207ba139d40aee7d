//! Whom the program trusts.

use std::path::Path;

use rustls::{ClientConfig, RootCertStore};

use crate::Result;

/// Trusts the authorities in the file, or else the system's.
pub fn config(file: Option<&Path>) -> Result<ClientConfig> {
    let found = match file {
        Some(_) => rustls_native_certs::load_certs_from_paths(file, None),
        None => rustls_native_certs::load_native_certs(),
    };
    if let (Some(_), Some(error)) = (file, found.errors.first()) {
        return Err(error.to_string().into());
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far lighter to build than aws-lc")]
    let provider = rustls::crypto::ring::default_provider().into();
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
