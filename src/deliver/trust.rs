//! The certificate authorities that HTTPS and SMTP servers are checked against.

use lettre::transport::smtp::client::{Certificate, CertificateStore, TlsParameters};
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};

pub struct Trust(Vec<CertificateDer<'static>>);

impl Trust {
    /// The system's, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. With none, only TLS fails.
    pub fn system() -> Trust {
        Trust::new(rustls_native_certs::load_native_certs().certs)
    }

    pub fn new(mut roots: Vec<CertificateDer<'static>>) -> Trust {
        // One malformed root would make lettre refuse them all.
        roots.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
        Trust(roots)
    }

    pub fn for_https(&self) -> Result<ClientConfig, rustls::Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.0.iter().cloned());
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far lighter to build than aws-lc")]
        let provider = rustls::crypto::ring::default_provider().into();
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(builder.with_root_certificates(roots).with_no_client_auth())
    }

    pub fn for_smtp(&self, host: &str) -> Result<TlsParameters, lettre::transport::smtp::Error> {
        // lettre's own store would read the system's files again for each mail.
        let mut builder = TlsParameters::builder(host.into()).certificate_store(CertificateStore::None);
        for root in &self.0 {
            builder = builder.add_root_certificate(Certificate::from_der(root.to_vec())?);
        }
        builder.build_rustls()
    }
}
