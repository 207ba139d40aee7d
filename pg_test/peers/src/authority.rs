//! A certificate authority made on the spot.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::listener::Stream;

#[derive(Clone)]
pub struct Authority {
    pem: String,
    der: CertificateDer<'static>,
    server: Arc<ServerConfig>,
}

impl Authority {
    /// Its servers have a certificate for `localhost` and `127.0.0.1`.
    pub fn generate() -> Authority {
        Authority::for_names(&["localhost", "127.0.0.1"])
    }

    pub fn for_names(names: &[&str]) -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "asql test authority");
        let root = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();

        let key = KeyPair::generate().unwrap();
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let leaf = CertificateParams::new(names).unwrap().signed_by(&key, &root).unwrap();
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far lighter to build than aws-lc")]
        let provider = rustls::crypto::ring::default_provider().into();
        let server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![leaf.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .unwrap();
        Authority { pem: root.pem(), der: root.der().clone(), server: Arc::new(server) }
    }

    pub fn pem(&self) -> &str {
        &self.pem
    }

    pub fn der(&self) -> CertificateDer<'static> {
        self.der.clone()
    }

    pub(crate) fn encrypt(&self, stream: Box<dyn Stream>) -> Box<dyn Stream> {
        Box::new(StreamOwned::new(ServerConnection::new(Arc::clone(&self.server)).unwrap(), stream))
    }
}
