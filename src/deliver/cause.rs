//! Words a network error in fixed phrases. The libraries' own messages name URLs and hosts, which may be secret.

use std::error::Error;
use std::io::{self, ErrorKind};

use rustls::CertificateError;

use super::resolve::Unreachable;

pub fn cause(error: &(dyn Error + 'static)) -> String {
    known_cause(error).unwrap_or_else(|| "the connection closed without a valid answer".into())
}

fn known_cause(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(unreachable) = error.downcast_ref::<Unreachable>() {
        Some(unreachable.to_string())
    } else if let Some(tls) = error.downcast_ref() {
        Some(tls_cause(tls).into())
    } else if let Some(io) = error.downcast_ref::<io::Error>() {
        // An I/O error's `source` skips the error that it wraps.
        io.get_ref().and_then(|inner| known_cause(inner)).or_else(|| io_cause(io))
    } else {
        known_cause(error.source()?)
    }
}

fn io_cause(error: &io::Error) -> Option<String> {
    match error.raw_os_error() {
        Some(code) => Some(io::Error::from_raw_os_error(code).to_string().to_lowercase()),
        None => (error.kind() == ErrorKind::TimedOut).then(|| "timed out".into()),
    }
}

fn tls_cause(error: &rustls::Error) -> &'static str {
    use CertificateError::{Expired, ExpiredContext, NotValidForName, NotValidForNameContext, UnknownIssuer};
    let rustls::Error::InvalidCertificate(fault) = error else { return "the TLS handshake failed" };
    match fault {
        UnknownIssuer => "the server's certificate is not from a trusted authority",
        Expired | ExpiredContext { .. } => "the server's certificate has expired",
        NotValidForName | NotValidForNameContext { .. } => "the server's certificate is for another name",
        _ => "the server's certificate is not valid",
    }
}
