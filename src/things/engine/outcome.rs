//! What follows from a commit's change to a Thing's row: actions, and history.

use super::edge_jobs::EdgeJobs;
use crate::catalog::Links;
use crate::pg::memory::Memory;
use crate::pg::value::Value;
use crate::pg::writer::TableWriter;
use crate::things::compile::{Record, Thing};

/// A row's version, the time of its last change, and the cause.
pub type Stamp = [Value; 3];

pub struct Outcome<'a> {
    thing: &'a Thing,
    jobs: Option<EdgeJobs<'a>>,
    history: Option<TableWriter>,
    home: Memory,
}

impl<'a> Outcome<'a> {
    pub fn new(thing: &'a Thing, links: Links, acts: bool) -> Self {
        let jobs = (acts && !thing.options.edges.is_empty()).then(|| EdgeJobs::new(thing, links.thing));
        Self { thing, jobs, history: None, home: Memory::current() }
    }

    /// For a row whose columns changed. `before` goes on with its own stamp.
    pub fn note_change(&mut self, before: Option<&[Value]>, after: Option<&[Value]>, [_, at, cause]: Stamp) {
        let Some(row) = after.or(before) else { return };
        self.jobs.iter_mut().for_each(|jobs| jobs.touch(row[0]));
        if let Some(history) = self.thing.history {
            let writer = self.history.get_or_insert_with(|| self.home.run(|| TableWriter::open(history.table)));
            writer.insert(&Record::make(&self.thing.shape, before, after, at, cause));
        }
    }

    /// Of `before`, only the conditions are looked at.
    pub fn find_edges(&mut self, before: Option<&[Value]>, after: Option<&[Value]>) {
        if let Some((jobs, row)) = self.jobs.as_mut().zip(after) {
            jobs.turn(row[0], &[before], after);
        }
    }
}
