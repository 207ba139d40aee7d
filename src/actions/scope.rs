//! The names that an action can use, and their values for one job.

use crate::pg::script::Named;
use crate::pg::value::{Column, Type};
use crate::syntax::Kind;
use serde_json::{Value as Json, json};
use std::cell::OnceCell;

#[derive(Clone)]
pub enum Scope {
    /// Of a set or a Thing. The key comes first.
    Edge(Vec<Column>, Kind),
    Queue,
    Cron,
}

/// Where a template's field is found.
pub(super) enum Found<'a> {
    BuiltIn(&'a str),
    Column(&'a str),
    Payload(&'a [String]),
}

impl Scope {
    fn built_in(&self) -> &'static [&'static str] {
        match self {
            Self::Edge(..) => &["key", "bit", "edge", "set", "id"],
            Self::Queue => &["queue", "id", "key"],
            Self::Cron => &["cron", "id"],
        }
    }

    /// The error is a message and a hint.
    pub(super) fn find<'a>(&self, path: &'a [String]) -> Result<Found<'a>, (String, String)> {
        let columns = if let Self::Edge(columns, _) = self { &columns[..] } else { &[] };
        let (is_built_in, is_column) = (
            |name: &str| self.built_in().contains(&name),
            |name: &str| columns.iter().any(|column| column.name == name),
        );
        match path {
            [first, rest @ ..] if first == "payload" && matches!(self, Self::Queue) => Ok(Found::Payload(rest)),
            [first, name] if first == "act" && is_built_in(name) => Ok(Found::BuiltIn(name)),
            [first, name] if first == "values" && is_column(name) => Ok(Found::Column(name)),
            // A key column that is named "key" is the key either way.
            [name] if is_built_in(name) && is_column(name) && !(name == "key" && columns[0].name == "key") => Err((
                format!("{{{{{name}}}}} is ambiguous"),
                format!("Write {{{{values.{name}}}}} for the column, or {{{{act.{name}}}}}."),
            )),
            [name] if is_built_in(name) => Ok(Found::BuiltIn(name)),
            [name] if is_column(name) => Ok(Found::Column(name)),
            _ => {
                let payload = matches!(self, Self::Queue).then_some("payload");
                let known: Vec<&str> = self
                    .built_in()
                    .iter()
                    .copied()
                    .chain(payload)
                    .chain(columns.iter().map(|column| &*column.name))
                    .collect();
                Err((
                    format!("there is no field {{{{{}}}}}", path.join(".")),
                    format!("Write one of: {}.", known.join(", ")),
                ))
            }
        }
    }

    /// The parameters of a `DO`, each with the column that it stands for.
    pub(super) fn parameters(&self) -> Vec<(Named, Option<&str>)> {
        let named = |words: &[&str], ty: Type| Named {
            words: words.iter().map(|&word| word.into()).collect(),
            ty: ty.without_modifier(),
        };
        match self {
            Self::Edge(columns, kind) => {
                let qualifier = &*kind.keyword().to_lowercase();
                let cells =
                    columns.iter().map(|column| (named(&[qualifier, &column.name], column.ty), Some(&*column.name)));
                cells
                    .chain(
                        [&[qualifier, "key"][..], &["key"]]
                            .map(|words| (named(words, columns[0].ty), Some(&*columns[0].name))),
                    )
                    .collect()
            }
            Self::Queue => vec![(named(&["job", "payload"], Type::JSONB), None)],
            Self::Cron => Vec::new(),
        }
    }
}

/// One job, as an action sees it.
pub struct Occasion<'a> {
    pub id: i64,
    /// Of the queue or the cron.
    name: &'a str,
    key: Option<&'a str>,
    /// For an edge: its name, key, bit and edge, and the cells as `values`.
    written: &'a str,
    /// A queue's `DO` takes the payload as it is.
    parsed: OnceCell<Option<Json>>,
}

impl<'a> Occasion<'a> {
    pub fn new(id: i64, name: &'a str, key: Option<&'a str>, payload: &'a str) -> Self {
        Self { id, name, key, written: payload, parsed: OnceCell::new() }
    }

    fn parsed(&self) -> Option<&Json> {
        self.parsed.get_or_init(|| serde_json::from_str(self.written).ok()).as_ref()
    }

    fn payload(&self) -> &Json {
        self.parsed().unwrap_or(&Json::Null)
    }

    /// Whether the job only records what it would do.
    pub fn is_shadow(&self, scope: &Scope) -> bool {
        matches!(scope, Scope::Edge(_, Kind::Thing)) && self.payload()["shadow"] == true
    }

    pub(super) fn is_too_deep(&self) -> bool {
        !self.written.is_empty() && self.parsed().is_none()
    }

    pub(super) fn field(&self, scope: &Scope, path: &[String]) -> Json {
        scope.find(path).map(|found| self.value(scope, &found)).unwrap_or_default()
    }

    fn value(&self, scope: &Scope, found: &Found) -> Json {
        match (found, scope) {
            (Found::BuiltIn("id"), _) => self.id.into(),
            (Found::BuiltIn("key"), _) => self.key.into(),
            (Found::BuiltIn(name), Scope::Edge(..)) => self.payload()[name].clone(),
            (Found::BuiltIn(_), _) => self.name.into(),
            (Found::Column(name), Scope::Edge(columns, _)) if columns[0].name == *name => self.key.into(),
            (Found::Column(name), _) => self.payload()["values"][name].clone(),
            (Found::Payload(path), _) => path
                .iter()
                .fold(self.payload(), |json, step| {
                    step.parse::<usize>().ok().filter(|_| json.is_array()).map_or(&json[step], |at| &json[at])
                })
                .clone(),
        }
    }

    pub(super) fn default_body(&self, scope: &Scope) -> Json {
        let (id, payload) = (self.id, self.payload());
        match scope {
            Scope::Edge(..) => {
                json!({ "set": payload["set"], "key": self.key, "bit": payload["bit"], "edge": payload["edge"], "id": id, "values": payload["values"] })
            }
            Scope::Queue => json!({ "queue": self.name, "id": id, "payload": payload }),
            Scope::Cron => json!({ "cron": self.name, "id": id }),
        }
    }

    /// The text of a `DO`'s parameter.
    pub(super) fn text(&self, scope: &Scope, column: Option<&str>) -> Option<String> {
        match (column, scope) {
            (Some(name), Scope::Edge(columns, _)) if columns[0].name == name => self.key.map(Into::into),
            (Some(name), _) => match &self.payload()["values"][name] {
                Json::Null => None,
                Json::String(text) => Some(text.clone()),
                other => Some(other.to_string()),
            },
            (None, _) => Some(self.written.into()),
        }
    }
}
