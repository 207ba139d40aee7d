//! Sends webhooks and mail, on threads that never call PostgreSQL.
//!
//! The [`Courier`] makes one try of each [`Parcel`] and reports its [`Outcome`]. Order, retries and the size of the
//! backlog are up to the caller.

mod cause;
mod courier;
mod google;
mod google_secret;
mod http;
mod mail;
mod message;
mod parcel;
mod resolve;
mod smtp;
#[cfg(test)]
mod tests;
mod trust;
mod turns;
mod webhook;

pub use courier::Courier;
pub use google_secret::google_secret_name;
pub use message::check_address;
pub use parcel::{Account, Mail, Outcome, Parcel, Security, Webhook};
pub use smtp::check_smtp;
pub use webhook::PER_DESTINATION;
