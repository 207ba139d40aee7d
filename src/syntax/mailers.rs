//! The grammar of `CREATE MAILER`, after its head.

use super::ast::{Command, CreateMailer, Fragment, Ident, IfExists, Object, Transport};
use super::cursor::{Cursor, vacant};
use super::error::{Parsed, SyntaxError};
use super::identifier;
use super::objects::plain_name;

/// The word that each clause starts with.
pub(super) const CLAUSE_WORDS: [&str; 9] =
    ["oauth", "account", "host", "port", "security", "user", "password", "from", "from_name"];

const FORM: &str = "Write CREATE MAILER name HOST 'host' FROM 'address' [PORT n] [SECURITY 'mode'] \
                    [USER 'name' PASSWORD SECRET secret], or CREATE MAILER name OAUTH 'google' ACCOUNT 'address'. \
                    Both take FROM_NAME 'name'.";

pub(super) fn create(cursor: &mut Cursor, if_exists: IfExists) -> Parsed<Command> {
    let name = plain_name(cursor, Object::Mailer, FORM)?;
    let mut clauses = Clauses::default();
    while !cursor.rest().is_empty() {
        clauses.read_one(cursor)?;
    }
    let from_name = clauses.from_name.take();
    let transport = clauses.into_transport(cursor.offset())?;
    Ok(Command::CreateMailer(Box::new(CreateMailer { name, if_exists, from_name, transport })))
}

pub(super) fn inline_password(offset: usize) -> SyntaxError {
    SyntaxError::new(
        offset,
        "a mailer's password must be a secret",
        "Store it with CREATE SECRET name AS '...', then write PASSWORD SECRET name.",
    )
}

#[derive(Default)]
struct Clauses {
    from_name: Option<Fragment>,
    provider: Option<Fragment>,
    account: Option<Fragment>,
    host: Option<Fragment>,
    port: Option<u16>,
    security: Option<Fragment>,
    user: Option<Fragment>,
    password: Option<Ident>,
    from: Option<Fragment>,
    /// Where the first clause that only SMTP takes starts.
    first_smtp: Option<usize>,
}

impl Clauses {
    fn read_one(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let offset = cursor.offset();
        let mut others =
            [("FROM_NAME", &mut self.from_name), ("OAUTH", &mut self.provider), ("ACCOUNT", &mut self.account)];
        if cursor.string_clause(&mut others, FORM)? {
            return Ok(());
        }
        self.first_smtp.get_or_insert(offset);
        let mut strings = [
            ("HOST", &mut self.host),
            ("SECURITY", &mut self.security),
            ("USER", &mut self.user),
            ("FROM", &mut self.from),
        ];
        if cursor.eat(&["port"]) {
            *vacant(&mut self.port, "PORT", offset)? = Some(cursor.number("PORT", 1..=u16::MAX)?);
        } else if cursor.eat(&["password"]) {
            if !cursor.eat(&["secret"]) || identifier::read(cursor.rest()).is_none() {
                return Err(inline_password(cursor.offset()));
            }
            *vacant(&mut self.password, "PASSWORD", offset)? = Some(plain_name(cursor, Object::Secret, FORM)?);
        } else if !cursor.string_clause(&mut strings, FORM)? {
            return Err(cursor.unexpected(FORM));
        }
        Ok(())
    }

    fn into_transport(self, end: usize) -> Parsed<Transport> {
        let missing = |clause| SyntaxError::new(end, format!("the mailer needs {clause}"), FORM);
        if let Some(provider) = self.provider {
            if let Some(offset) = self.first_smtp {
                return Err(SyntaxError::new(offset, "an OAUTH mailer takes only ACCOUNT and FROM_NAME", FORM));
            }
            return Ok(Transport::OAuth { provider, account: self.account.ok_or_else(|| missing("ACCOUNT"))? });
        }
        if let Some(account) = self.account {
            return Err(SyntaxError::new(account.offset, "ACCOUNT needs OAUTH", FORM));
        }
        let host = self.host.ok_or_else(|| missing("HOST or OAUTH"))?;
        let from = self.from.ok_or_else(|| missing("FROM"))?;
        let login = match (self.user, self.password) {
            (Some(user), None) => return Err(SyntaxError::new(user.offset, "USER needs PASSWORD SECRET", FORM)),
            (None, Some(secret)) => return Err(SyntaxError::new(secret.offset, "PASSWORD SECRET needs USER", FORM)),
            (user, password) => user.zip(password),
        };
        Ok(Transport::Smtp { host, port: self.port, security: self.security, login, from })
    }
}
