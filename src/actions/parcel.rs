//! Turning jobs into webhooks and mail.

use super::rights::check_outbound;
use super::scope::{Occasion, Scope};
use crate::catalog::Action;
use crate::deliver::{Account, Mail, Parcel, Webhook};
use crate::pg::error::{Code, Error};
use crate::pg::{HashMap, Oid};
use crate::secrets::{self, Mailer};
use crate::template::{Field, Place, Template};
use zeroize::Zeroizing;

#[expect(clippy::large_enum_variant, reason = "there is one for a whole batch")]
enum Form {
    Webhook {
        url: Template,
        headers: Vec<Template>,
        body: Option<Template>,
        signed_with: Option<String>,
    },
    Mail {
        mailer: Mailer,
        account: Account,
        to: Template,
        subject: Template,
        body: Template,
        optional: [Option<Template>; 3],
    },
}

/// An action whose rights have been checked and whose secrets have been opened, for a batch of jobs.
pub struct Dispatch {
    form: Form,
    scope: Scope,
    secrets: HashMap<String, Zeroizing<String>>,
}

fn invalid(message: String) -> Error {
    Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message)
}

impl Dispatch {
    pub fn new(action: &Action, scope: Scope, owner: Oid) -> Result<Self, Error> {
        check_outbound(owner)?;
        let parse = |text: &String, place| Template::parse(text, place).map_err(|error| invalid(error.message));
        let optional = |text: &Option<String>, place| text.as_ref().map(|text| parse(text, place)).transpose();
        let mut secrets = HashMap::default();
        let form = match action {
            Action::Do { .. } => return Err(invalid("a DO is not delivered".into())),
            Action::Notify { url, headers, body, signed_with } => {
                let headers =
                    headers.iter().map(|header| parse(header, Place::Header)).collect::<Result<Vec<_>, _>>()?;
                let (url, body) = (parse(url, Place::Url)?, optional(body, Place::Json)?);
                let fields = headers.iter().chain([&url]).chain(&body).flat_map(Template::fields);
                for name in fields
                    .filter_map(|(field, _)| if let Field::Secret(name) = field { Some(name) } else { None })
                    .chain(signed_with)
                {
                    secrets.insert(name.clone(), secrets::reveal(name, owner)?);
                }
                Form::Webhook { url, headers, body, signed_with: signed_with.clone() }
            }
            Action::Mail { mailer, to, cc, reply_to, subject, body, html } => {
                let mailer = Mailer::find(mailer, owner)?;
                let optional = [
                    optional(cc, Place::Addresses)?,
                    optional(reply_to, Place::Addresses)?,
                    optional(html, Place::Html)?,
                ];
                Form::Mail {
                    account: mailer.account(owner)?,
                    mailer,
                    to: parse(to, Place::Addresses)?,
                    subject: parse(subject, Place::Subject)?,
                    body: parse(body, Place::Text)?,
                    optional,
                }
            }
        };
        Ok(Self { form, scope, secrets })
    }

    /// The error holds no value.
    pub fn parcel(&self, job: &Occasion) -> Result<Parcel, String> {
        if job.is_too_deep() {
            return Err("the payload is nested more than 127 deep".into());
        }
        let mut value = |field: &Field| match field {
            Field::Secret(name) => self.secrets.get(name).map(|secret| secret.as_str()).into(),
            Field::Value(path) => job.field(&self.scope, path),
        };
        let mut render = |template: &Template| template.render(&mut value);
        Ok(match &self.form {
            Form::Webhook { url, headers, body, signed_with } => Parcel::Webhook(Webhook {
                id: job.id,
                url: render(url)?,
                headers: headers.iter().map(&mut render).collect::<Result<_, _>>()?,
                body: body.as_ref().map_or_else(|| Ok(job.default_body(&self.scope).to_string()), render)?,
                signing_secret: signed_with.as_ref().map(|name| self.secrets[name].to_string()),
            }),
            Form::Mail { mailer, account, to, subject, body, optional } => {
                let [cc, reply_to, html] = optional.each_ref().map(|template| {
                    template.as_ref().map(&mut render).transpose().map(|text| text.filter(|text| !text.is_empty()))
                });
                let (from, from_name, account) = (mailer.from.clone(), mailer.from_name.clone(), account.clone());
                Parcel::Mail(Mail {
                    id: job.id,
                    account,
                    from,
                    from_name,
                    to: render(to)?,
                    cc: cc?,
                    reply_to: reply_to?,
                    subject: render(subject)?,
                    text: render(body)?,
                    html: html?,
                })
            }
        })
    }
}
