//! Turning the edges of a set or a Thing into jobs.

use crate::catalog::Edge;
use crate::jobs::board::Work;
use crate::jobs::{FailedKeys, NewJob, Pusher};
use crate::pg::equality::combine_hashes;
use crate::pg::memory::Memory;
use crate::pg::value::{Column, Value, stable_hash};
use crate::pg::{Oid, builtin, catalog};
use crate::things::compile::{Engine, Thing};
use crate::things::visible_columns;
use serde_json::{Map, json};

pub struct EdgeJobs<'a> {
    thing: &'a Thing,
    set: Oid,
    failed: Option<FailedKeys>,
    /// Most commits push nothing.
    pusher: Option<Pusher>,
    columns: Vec<Column>,
    /// Outlasts the memory that each key is looked at in.
    home: Memory,
}

impl<'a> EdgeJobs<'a> {
    pub fn new(thing: &'a Thing, set: Oid) -> Self {
        Self { thing, set, failed: FailedKeys::of(set), pusher: None, columns: Vec::new(), home: Memory::current() }
    }

    /// The key has changed, so its failed jobs are tried again.
    pub fn touch(&mut self, key: Value) {
        let Some(failed) = &mut self.failed else { return };
        let (set, hash) = (self.set, self.thing.shape.key().hash(key));
        if self.home.run(|| failed.contains(hash)) {
            self.pusher().nudge(set, hash);
        }
    }

    fn pusher(&mut self) -> &mut Pusher {
        self.pusher.get_or_insert_with(|| self.home.run(Pusher::open))
    }

    /// A bit turns if it differs from each of the rows `before`.
    pub fn turn(&mut self, key: Value, before: &[Option<&[Value]>], after: Option<&[Value]>) {
        for edge in self.thing.options.edges.iter().filter(|edge| before.iter().all(|&row| edge.fires(row, after))) {
            self.push(edge, key, after);
        }
    }

    pub fn push(&mut self, edge: &Edge, key: Value, row: Option<&[Value]>) {
        if self.columns.is_empty() {
            self.columns = visible_columns(self.set);
        }
        let (equality, bit) =
            (self.thing.shape.key(), edge.label.as_ref().unwrap_or_else(|| &self.columns[edge.column].name));
        let empty = match &self.thing.engine {
            Engine::Delta(delta) if row.is_none() => Some(delta.values(&delta.folder.empty_group(key), 0, Value::NULL)),
            _ => None,
        };
        let cell = |(at, column): (usize, &Column)| {
            (column.name.clone(), builtin::json(column.ty, row.or(empty.as_deref()).map_or(Value::NULL, |row| row[at])))
        };
        // The set's own settings say how values are written, and how a `DO` reads them back.
        let (key_text, mut values): (_, Map<_, _>) = self.thing.owner.run(|| {
            (
                key.present().map(|key| equality.ty.display(key)),
                self.columns.iter().enumerate().skip(1).map(cell).collect(),
            )
        });
        values.extend(edge.label.is_none().then(|| (bit.clone(), edge.rise.into())));
        let mut payload = json!({ "set": catalog::name(self.set), "key": key_text, "bit": bit, "edge": if edge.rise { "rise" } else { "fall" }, "values": values });
        if edge.shadow {
            payload["shadow"] = true.into();
        }
        let hash = equality.hash(key);
        let job = NewJob {
            source: self.set,
            act: &edge.act,
            work: Some(Work::of(&edge.action)),
            run_at: None,
            lane: Some(combine_hashes([stable_hash(edge.action.destination().as_bytes()), hash])),
            key: Some((key_text.as_deref(), hash)),
            payload: builtin::jsonb(&payload.to_string()),
        };
        self.pusher().push(job);
    }
}
