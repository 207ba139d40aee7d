//! One try of a mail.

use std::time::Duration;

use lettre::Message;
use lettre::transport::smtp::authentication::Mechanism;
use reqwest::Client;
use tokio::time::timeout;

use super::google::{AccessTokens, SignIn};
use super::message::compose;
use super::smtp::{Connection, Server, check_smtp};
use super::trust::Trust;
use super::turns::Turns;
use super::{Account, Mail};

/// Providers turn away a client that opens many connections.
const PER_SERVER: usize = 3;
/// For the whole exchange: lettre's own timeout covers only connecting.
const TIMEOUT: Duration = Duration::from_secs(30);
const QUIT_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Mailer {
    trust: Trust,
    tokens: AccessTokens,
    turns: Turns,
}

impl Mailer {
    pub fn new(client: Client, trust: Trust) -> Mailer {
        Mailer { trust, tokens: AccessTokens::new(client), turns: Turns::new(PER_SERVER) }
    }

    pub async fn send(&self, mail: Mail) -> Result<(), String> {
        let message = compose(&mail)?;
        match &mail.account {
            Account::Smtp { host, port, security, login } => {
                check_smtp(host, *security, login.is_some())?;
                let server = Server { host, port: *port, security: *security };
                self.exchange(&server, self.open_with_password(&server, login.as_ref()), &message).await
            }
            Account::Google { credentials } => {
                let sign_in = SignIn::parse(credentials)?;
                let server = sign_in.server();
                let user = message.envelope().from().map(ToString::to_string).unwrap_or_default();
                self.exchange(&server, self.open_with_token(&server, &user, &sign_in), &message).await
            }
        }
    }

    async fn exchange(
        &self,
        server: &Server<'_>,
        open: impl Future<Output = Result<Connection<'_>, String>>,
        message: &Message,
    ) -> Result<(), String> {
        let _turn = self.turns.wait(server.host, server.port).await;
        let send = async {
            let mut connection = open.await?;
            connection.send(message).await.map(|()| connection)
        };
        let connection =
            timeout(TIMEOUT, send).await.map_err(|_| format!("timed out after {} seconds", TIMEOUT.as_secs()))??;
        // The mail is accepted, so a failure from here on must not send it again.
        let _ = timeout(QUIT_TIMEOUT, connection.quit()).await;
        Ok(())
    }

    async fn open_with_password<'a>(
        &self,
        server: &'a Server<'a>,
        login: Option<&(String, String)>,
    ) -> Result<Connection<'a>, String> {
        let mut connection = Connection::open(server, &self.trust).await?;
        if let Some((user, password)) = login {
            connection.sign_in(&[Mechanism::Plain, Mechanism::Login], user, password).await?;
        }
        Ok(connection)
    }

    async fn open_with_token<'a>(
        &self,
        server: &'a Server<'a>,
        user: &str,
        sign_in: &SignIn,
    ) -> Result<Connection<'a>, String> {
        let token = self.tokens.get(sign_in).await?;
        let mut connection = Connection::open(server, &self.trust).await?;
        let signed_in = connection.sign_in(&[Mechanism::Xoauth2], user, &token).await;
        if signed_in.is_err() {
            // It may have been revoked before its time. The next try asks for another.
            self.tokens.forget(sign_in);
        }
        signed_in.map(|()| connection)
    }
}
