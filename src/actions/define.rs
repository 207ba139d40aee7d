//! Checking an action at `CREATE`. Errors point into the statement's text.

use super::rights::{check_outbound, profile};
use super::scope::Scope;
use crate::catalog::{Action, Edge};
use crate::pg::Oid;
use crate::pg::error::{Code, Error, OrRaise, amend};
use crate::pg::parse::{Parsed, literal_at};
use crate::pg::role::RunAs;
use crate::pg::script::Script;
use crate::pg::value::Column;
use crate::secrets::{self, Mailer};
use crate::syntax::{self, CreateThing, Fragment, Ident, Object, OnEdge, Spliced, WrittenAction};
use crate::template::{Field, Place, Template};

struct Checker<'a> {
    text: &'a str,
    scope: &'a Scope,
    owner: Oid,
}

pub fn define(text: &str, written: &WrittenAction, scope: &Scope, owner: Oid) -> Action {
    let checker = Checker { text, scope, owner };
    let template = |literal: &Fragment, place| checker.template(literal, place);
    let optional = |literal: &Option<Fragment>, place| literal.as_ref().map(|literal| template(literal, place));
    if !matches!(written.action, syntax::Action::Do { .. }) {
        checker.at(written.source.offset, check_outbound(owner));
    }
    crate::jobs::say_if_held();
    match &written.action {
        syntax::Action::Do { statements, profile } => checker.sql(statements, profile.as_ref()),
        syntax::Action::Notify { url, headers, body, signed_with } => {
            signed_with.iter().for_each(|secret| checker.at(secret.offset, secrets::check_use(&secret.text, owner)));
            let (url, headers) =
                (template(url, Place::Url), headers.iter().map(|header| template(header, Place::Header)).collect());
            Action::Notify {
                url,
                headers,
                body: optional(body, Place::Json),
                signed_with: signed_with.as_ref().map(|secret| secret.text.clone()),
            }
        }
        syntax::Action::Mail { mailer, to, cc, reply_to, subject, body, html } => {
            checker.at(mailer.offset, Mailer::find(&mailer.text, owner));
            Action::Mail {
                mailer: mailer.text.clone(),
                to: template(to, Place::Addresses),
                cc: optional(cc, Place::Addresses),
                reply_to: optional(reply_to, Place::Addresses),
                subject: template(subject, Place::Subject),
                body: template(body, Place::Text),
                html: optional(html, Place::Html),
            }
        }
    }
}

/// `columns` are those of the set or the Thing.
pub fn define_edges(text: &str, statement: &CreateThing, columns: Vec<Column>, owner: Oid) -> Vec<Edge> {
    let (clauses, scope) = (&statement.edges, Scope::Edge(columns.clone(), statement.kind));
    let edge = |(at, clause): (usize, &OnEdge)| {
        let (bit, rise) = (&clause.bit.text, clause.rise);
        let alike = clauses[..at].iter().filter(|other| other.rise == rise && other.bit.text == *bit).count();
        let number = if alike == 0 { String::new() } else { format!(" {}", alike + 1) };
        let (turn, column) = match clause.condition {
            Some(_) => ("", columns.len() + at),
            None => (
                if rise { "rise " } else { "fall " },
                columns.iter().position(|column| column.name == *bit).expect("the parser has found the bit"),
            ),
        };
        Edge {
            act: format!("{turn}{bit}{number}"),
            rise,
            column,
            label: clause.condition.as_ref().map(|_| bit.clone()),
            shadow: clause.shadow,
            action: define(text, &clause.action, &scope, owner),
            text: clause.action.source.text.clone(),
        }
    };
    clauses.iter().enumerate().map(edge).collect()
}

impl Checker<'_> {
    fn at<T>(&self, offset: usize, checked: Result<T, Error>) -> T {
        checked.map_err(|error| error.at(self.text, offset)).or_raise()
    }

    fn template(&self, literal: &Fragment, place: Place) -> String {
        let text = literal_at(self.text, literal);
        // Exact unless the literal has escapes before that place.
        let origin = |offset: usize| {
            literal.offset + literal.text.find(&text[..offset]).filter(|_| offset > 0).map_or(0, |start| start + offset)
        };
        let invalid =
            |message: String, hint: String| Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message).with_hint(hint);
        let template = Template::parse(&text, place)
            .unwrap_or_else(|error| invalid(error.message, error.hint).at(self.text, origin(error.offset)).raise());
        for (field, offset) in template.fields() {
            let checked = match field {
                Field::Secret(name) => secrets::check_use(name, self.owner),
                Field::Value(path) => self.scope.find(path).map(drop).map_err(|(message, hint)| invalid(message, hint)),
            };
            checked.map_err(|error| error.at(self.text, origin(offset))).or_raise();
        }
        text
    }

    fn sql(&self, statements: &[Fragment], name: Option<&Ident>) -> Action {
        let role = self.at(name.map_or(0, |name| name.offset), profile(name.map(|name| &*name.text), self.owner));
        let names = || self.scope.parameters().into_iter().map(|(named, _)| named).collect();
        for statement in statements {
            let check = || {
                let parsed = Parsed::one(&statement.text);
                let is_alone = matches!(self.scope, Scope::Cron) && statements.len() == 1;
                if parsed.needs_a_client() || parsed.needs_own_transactions() && !is_alone {
                    let error = Error::new(
                        Code::ERRCODE_FEATURE_NOT_SUPPORTED,
                        "this statement cannot run in an action's transaction",
                    );
                    error
                        .with_hint(
                            "Only a cron whose DO has this one statement can run it, and none can end its transaction.",
                        )
                        .raise();
                }
                RunAs::new(role, []).run(|| Script::prepare(&statement.text, names()).check_privileges());
            };
            let source = Spliced::from(statement.clone());
            amend(check, |error| {
                error.out_of_spi().traced(&source, self.text).or_hint("The statement must run as the profile.")
            });
        }
        Action::Do {
            statements: statements.iter().map(|statement| statement.text.clone()).collect(),
            profile: name.map(|name| name.text.clone()),
        }
    }
}

/// Whether the action uses this secret or mailer.
pub fn uses(action: &Action, object: Object, name: &str) -> bool {
    let names_it = |text: &String, place| {
        Template::parse(text, place).is_ok_and(|template| {
            template.fields().any(|(field, _)| matches!(field, Field::Secret(own) if own == name))
        })
    };
    match (action, object) {
        (Action::Mail { mailer, .. }, Object::Mailer) => mailer == name,
        (Action::Notify { url, headers, body, signed_with }, Object::Secret) => {
            signed_with.as_deref() == Some(name)
                || names_it(url, Place::Url)
                || headers.iter().any(|header| names_it(header, Place::Header))
                || body.iter().any(|body| names_it(body, Place::Json))
        }
        _ => false,
    }
}
