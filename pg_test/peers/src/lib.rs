//! Loopback servers for tests. Each takes a free port of 127.0.0.1, runs a thread per connection, records what it is
//! sent, and stops when dropped. Anything unexpected panics, and so does a wait of over half a minute.
//!
//! - [`HttpServer`] receives webhooks, over HTTP or HTTPS. Its [`Answer`]s can be scripted, and it can go down and
//!   come back on the same port.
//! - [`SmtpServer`] receives mail: in the clear, after STARTTLS or over TLS, with AUTH PLAIN, LOGIN or XOAUTH2.
//! - [`OAuthServer`] stands in for Google's authorization and token endpoints.
//! - [`Authority`] signs their certificates. A process trusts it when `SSL_CERT_FILE` names a file with its PEM.
//!
//! ```no_run
//! use asql_peers::{Answer, HttpServer};
//!
//! let receiver = HttpServer::start();
//! receiver.answer_next([Answer::status(429).header("Retry-After", "1")]);
//! // Have something call `receiver.url("/hook")`, and then:
//! let tries = receiver.wait_for(2);
//! assert_eq!(tries[0].header("webhook-id"), tries[1].header("webhook-id"));
//! ```

mod authority;
mod http;
mod listener;
mod oauth;
mod record;
mod smtp;

pub use authority::Authority;
pub use http::{Answer, HttpServer, Request};
pub use oauth::OAuthServer;
pub use smtp::{Envelope, Login, SmtpOptions, SmtpSecurity, SmtpServer};
