//! What an action would have done, for `SHADOW`. No secret is opened.

use super::scope::{Occasion, Scope};
use crate::catalog::Action;
use crate::template::{Field, Place, Template};
use serde_json::{Map, Value as Json, json};

pub fn would_do(action: &Action, scope: &Scope, job: &Occasion) -> Json {
    describe(action, scope, job).unwrap_or_else(|error| json!({ "error": error }))
}

fn describe(action: &Action, scope: &Scope, job: &Occasion) -> Result<Json, String> {
    let mut value = |field: &Field| match field {
        Field::Secret(_) => "***".into(),
        Field::Value(path) => job.field(scope, path),
    };
    let mut render =
        |text: &str, place| Template::parse(text, place).map_err(|error| error.message)?.render(&mut value);
    Ok(match action {
        Action::Do { statements, profile } => {
            let parameters = scope.parameters().into_iter();
            let parameters: Map<_, _> =
                parameters.map(|(named, column)| (named.words.join("."), job.text(scope, column).into())).collect();
            json!({ "statements": statements, "profile": profile, "parameters": parameters })
        }
        Action::Notify { url, headers, body, .. } => {
            let headers = headers.iter().map(|header| render(header, Place::Header)).collect::<Result<Vec<_>, _>>()?;
            let body = match body {
                Some(body) => render(body, Place::Json)?,
                None => job.default_body(scope).to_string(),
            };
            json!({ "url": render(url, Place::Url)?, "headers": headers, "body": body })
        }
        Action::Mail { mailer, to, cc, reply_to, subject, body, html } => {
            let parts = [
                ("to", Some(to), Place::Addresses),
                ("cc", cc.as_ref(), Place::Addresses),
                ("reply_to", reply_to.as_ref(), Place::Addresses),
                ("subject", Some(subject), Place::Subject),
                ("body", Some(body), Place::Text),
                ("html", html.as_ref(), Place::Html),
            ];
            let mut mail = json!({ "mailer": mailer });
            for (name, text, place) in parts.into_iter().filter_map(|(name, text, place)| Some((name, text?, place))) {
                mail[name] = render(text, place)?.into();
            }
            mail
        }
    })
}
