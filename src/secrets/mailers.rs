//! Mailers: where mail is sent from, and how to sign in there.

use super::{SQL, check_owner, check_use, claim_name, reveal};
use crate::deliver::{Account, Security, check_address, check_smtp, google_secret_name};
use crate::pg::error::{Code, Error, OrRaise, pointing_at};
use crate::pg::parse::literal_at;
use crate::pg::prepared::Parameter;
use crate::pg::{Oid, role};
use crate::syntax::{CreateMailer, Fragment, Object, Transport};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Smtp {
    host: String,
    port: u16,
    security: Security,
    /// The user, and the name of the password's secret.
    login: Option<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct Mailer {
    pub from: String,
    pub from_name: Option<String>,
    /// `None` for Google, which signs in as `from`.
    smtp: Option<Smtp>,
}

impl Mailer {
    pub fn all() -> Vec<(String, Self)> {
        SQL.run("mailers", &[])
            .iter()
            .filter_map(|row| Some((row[0].text(), serde_json::from_str(&row[1].text()).ok()?)))
            .collect()
    }

    /// For `user`, who must have the rights of its owner.
    pub fn find(name: &str, user: Oid) -> Result<Self, Error> {
        check_owner(Object::Mailer, name, user)?;
        let settings =
            SQL.one("mailer", &[name.typed()]).and_then(|settings| serde_json::from_str(&settings.text()).ok());
        settings.ok_or_else(|| Error::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("mailer \"{name}\" does not exist")))
    }

    pub fn secret(&self) -> Option<String> {
        self.smtp
            .as_ref()
            .map_or_else(|| Some(google_secret_name(&self.from)), |smtp| Some(smtp.login.as_ref()?.1.clone()))
    }

    pub fn account(&self, user: Oid) -> Result<Account, Error> {
        let secret = self.secret().map(|name| reveal(&name, user).map(|value| value.to_string())).transpose();
        let Some(Smtp { host, port, security, login }) = &self.smtp else {
            let sign_in = |error: Error| {
                if error.is(Code::ERRCODE_UNDEFINED_OBJECT) {
                    error.with_message(format!("not signed in; run: asql google auth {}", self.from))
                } else {
                    error
                }
            };
            return Ok(Account::Google { credentials: secret.map_err(sign_in)?.unwrap_or_default() });
        };
        Ok(Account::Smtp {
            host: host.clone(),
            port: *port,
            security: *security,
            login: login.as_ref().map(|(user, _)| user.clone()).zip(secret?),
        })
    }
}

pub fn create_mailer(text: &str, statement: &CreateMailer) {
    let refuse = |at: &Fragment, message: &str, hint: &str| -> ! {
        Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message).with_hint(hint).at(text, at.offset).raise()
    };
    let line = |literal: &Fragment| {
        let value = Some(literal_at(text, literal)).filter(|value| !value.contains(char::is_control));
        value.unwrap_or_else(|| {
            refuse(literal, "a mailer's settings cannot hold control characters", "Keep it to one line.")
        })
    };
    let address = |literal: &Fragment| {
        Some(line(literal))
            .inspect(|address| {
                _ = check_address(address)
                    .map_err(|why| refuse(literal, &why, "Write one address, such as 'alerts@example.com'."))
            })
            .unwrap_or_default()
    };
    let (from, smtp) = match &statement.transport {
        Transport::OAuth { provider, account } if line(provider).eq_ignore_ascii_case("google") => {
            (address(account), None)
        }
        Transport::OAuth { provider, .. } => {
            refuse(provider, "this OAuth provider is not known", "Write OAUTH 'google'.")
        }
        Transport::Smtp { host: host_literal, port, security, login, from } => {
            let host = line(host_literal);
            if url::Host::parse(&host).is_err() && host.parse::<std::net::IpAddr>().is_err() {
                refuse(
                    host_literal,
                    "this is not a host name",
                    "Write the name or address alone, and any port after PORT.",
                );
            }
            let chosen = security.as_ref().map(|literal| match &*line(literal).to_lowercase() {
                "starttls" => Security::StartTls,
                "tls" => Security::Tls,
                "none" => Security::None,
                _ => refuse(literal, "this kind of security is not known", "Write 'starttls', 'tls' or 'none'."),
            });
            let chosen = chosen.unwrap_or(if *port == Some(465) { Security::Tls } else { Security::StartTls });
            let usual_port = match chosen {
                Security::Tls => 465,
                Security::StartTls => 587,
                Security::None => 25,
            };
            _ = check_smtp(&host, chosen, login.is_some()).map_err(|why| {
                refuse(security.as_ref().unwrap_or(host_literal), &why, "Write SECURITY 'starttls' or 'tls'.")
            });
            let login = login.as_ref().map(|(user, secret)| {
                check_use(&secret.text, role::current()).map_err(|error| error.at(text, secret.offset)).or_raise();
                (line(user), secret.text.clone())
            });
            (address(from), Some(Smtp { host, port: port.unwrap_or(usual_port), security: chosen, login }))
        }
    };
    let settings = serde_json::to_string(&Mailer { from, from_name: statement.from_name.as_ref().map(line), smtp })
        .expect("a mailer is JSON");
    let name = &statement.name;
    if let Some(deed) = pointing_at(text, name.offset, || claim_name(Object::Mailer, &name.text, statement.if_exists)) {
        SQL.run("save_mailer", &[name.text.as_str(), &deed, &settings, text].map(Parameter::typed));
    }
}
