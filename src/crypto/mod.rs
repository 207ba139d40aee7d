//! Encrypting secrets and signing webhooks.

mod key;
mod signature;

pub use key::Key;
pub use signature::webhook_signature;
