//! The exchange with an SMTP server.

use std::error::Error as _;

use lettre::Message;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::AsyncSmtpConnection;
use lettre::transport::smtp::extension::ClientId;

use super::Security;
use super::cause::cause;
use super::resolve::resolve;
use super::trust::Trust;

/// The only host to which a password or a token may go unencrypted.
pub const LOOPBACK: &str = "127.0.0.1";

pub fn check_smtp(host: &str, security: Security, has_login: bool) -> Result<(), String> {
    if has_login && security == Security::None && host != LOOPBACK {
        return Err(format!("a password is never sent without encryption to a host other than {LOOPBACK}"));
    }
    Ok(())
}

pub struct Server<'a> {
    pub host: &'a str,
    pub port: u16,
    pub security: Security,
}

pub struct Connection<'a> {
    server: &'a Server<'a>,
    smtp: AsyncSmtpConnection,
}

impl<'a> Connection<'a> {
    pub async fn open(server: &'a Server<'a>, trust: &Trust) -> Result<Connection<'a>, String> {
        let addresses = resolve(server.host, server.port).await.map_err(|refusal| refusal.to_string())?;
        let connect = async {
            let hello = ClientId::default();
            let tls = || trust.for_smtp(server.host);
            let from_the_start = (server.security == Security::Tls).then(tls).transpose()?;
            let mut smtp = AsyncSmtpConnection::connect_tokio1(&*addresses, None, &hello, from_the_start, None).await?;
            if server.security == Security::StartTls {
                // Fails if the server does not offer it.
                smtp.starttls(tls()?, &hello).await?;
            }
            Ok(Connection { server, smtp })
        };
        connect.await.map_err(|error| reason("the connection", &error))
    }

    pub async fn sign_in(&mut self, mechanisms: &[Mechanism], user: &str, secret: &str) -> Result<(), String> {
        check_smtp(self.server.host, self.server.security, true)?;
        if self.smtp.server_info().get_auth_mechanism(mechanisms).is_none() {
            return Err("the server offers no suitable way to sign in".into());
        }
        let credentials = Credentials::new(user.into(), secret.into());
        match self.smtp.auth(mechanisms, &credentials).await {
            Ok(_) => Ok(()),
            // XOAUTH2 refuses a token with a challenge, which lettre takes for a fault of its own.
            Err(error) if error.is_client() => Err("the server refused the sign-in".into()),
            Err(error) => Err(reason("the sign-in", &error)),
        }
    }

    pub async fn send(&mut self, message: &Message) -> Result<(), String> {
        let sent = self.smtp.send(message.envelope(), &message.formatted()).await;
        sent.map(drop).map_err(|error| reason("the mail", &error))
    }

    pub async fn quit(mut self) {
        let _ = self.smtp.quit().await;
    }
}

/// Leaves out the server's own words, which may repeat what it was sent.
fn reason(subject: &str, error: &Error) -> String {
    match (error.status(), error.source()) {
        (Some(code), _) => format!("the server refused {subject} (SMTP {code})"),
        // These are fixed phrases, about what the server does not support.
        (None, Some(fault)) if error.is_client() => fault.to_string(),
        (None, _) => cause(error),
    }
}
