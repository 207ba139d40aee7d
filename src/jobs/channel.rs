//! A channel is the jobs of one action. Its definition is looked up when they run, so that replacing
//! an object mends its waiting jobs too.

use super::SQL;
use super::board::Work;
use crate::actions::Scope;
use crate::catalog::{Action, Options, Queue, Settings, registry};
use crate::pg::lock::Mode;
use crate::pg::prepared::Parameter;
use crate::pg::relation::Relation;
use crate::pg::{Oid, catalog};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Of a set or a Thing.
    Edge,
    Queue {
        tries: u32,
        paused: bool,
    },
    Cron,
}

pub struct Channel {
    pub source: Oid,
    pub act: String,
    /// Of the set, the queue or the cron.
    pub name: String,
    pub origin: Origin,
    pub owner: Oid,
    pub concurrency: usize,
    /// `None` when the application claims the jobs.
    pub action: Option<Action>,
    pub scope: Scope,
    pub settings: Settings,
}

pub fn cron_table() -> Oid {
    catalog::own_relation("cron")
}

/// How `asql.cron` holds an action.
pub fn cron_action(json: &str) -> Option<(Action, Settings)> {
    serde_json::from_str(json).ok()
}

impl Channel {
    /// `None` once the action, or its owner, is gone.
    pub fn find(source: Oid, act: &str) -> Option<Self> {
        let (act, name) = (act.to_owned(), catalog::relation_name(source)?);
        if source == cron_table() {
            let row = SQL.run("cron", &[act.as_str().typed()]).pop()?;
            let (owner, (action, settings)) = (row[0].present()?.oid(), cron_action(&row[1].text())?);
            return Some(Self {
                source,
                name: act.clone(),
                act,
                origin: Origin::Cron,
                owner,
                concurrency: 1,
                action: Some(action),
                scope: Scope::Cron,
                settings,
            });
        }
        let owner = catalog::relation_owner(source)?;
        if let Some(Queue { tries, concurrency, paused, action, settings }) = Queue::of(source) {
            let (origin, action) = (Origin::Queue { tries, paused }, action.map(|(action, _)| action));
            return Some(Self {
                source,
                act,
                name,
                origin,
                owner,
                concurrency: concurrency as usize,
                action,
                scope: Scope::Queue,
                settings,
            });
        }
        let view = registry()
            .behind(source)
            .map(|entry| entry.links.view)
            .or_else(|| Some(crate::catalog::Parts::behind(source)?.1))?;
        let options = Options::of(view)?;
        let (kind, Options { edges, settings, .. }) = (options.kind(), options);
        let action = edges.into_iter().find(|edge| edge.act == act)?.action;
        let scope = Scope::Edge(
            Relation::try_open(source, Mode::AccessShare)?.columns().into_iter().map(|(_, column)| column).collect(),
            kind,
        );
        Some(Self {
            source,
            act,
            name,
            origin: Origin::Edge,
            owner,
            concurrency: usize::MAX,
            action: Some(action),
            scope,
            settings,
        })
    }

    /// The kind of worker that runs its jobs now, if any.
    pub fn work(&self) -> Option<Work> {
        self.action.as_ref().filter(|_| !matches!(self.origin, Origin::Queue { paused: true, .. })).map(Work::of)
    }
}
