//! `asql.catalog`: which Things have been built in this database, from what, and when.
//!
//! It holds OIDs, so it is not dumped: a restored Thing has no row, and is stale, until it is built.
//! A row is written only under its Thing's exclusive lock.

use crate::jobs::board::{self, Work};
use crate::pg::builtin::Timestamp;
use crate::pg::cursor::RowId;
use crate::pg::inval::{self, Recording, Watch};
use crate::pg::local::Local;
use crate::pg::snapshot::{Pinned, Writer};
use crate::pg::value::{Type, Value};
use crate::pg::writer::TableWriter;
use crate::pg::{HashMap, Oid, catalog, extension, routine, xact};
use crate::resident;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Links {
    /// Identifies the Thing, and serves as its lock.
    pub view: Oid,
    pub thing: Oid,
    /// Equal to `thing` when `INTO` names the Thing itself.
    pub into: Option<Oid>,
}

impl Links {
    /// For a Thing that has an entry. `pg_upgrade` keeps that, with every OID in it, but not what ties the parts together.
    pub fn came_through_pg_upgrade(&self) -> bool {
        !catalog::Object::Relation(self.view).is_part_of(self.thing)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    pub links: Links,
    pub is_set: bool,
    /// Of the definition that the stored rows come from.
    pub fingerprint: i64,
    pub sources: Vec<Oid>,
    /// The sources that have triggers, with all their partitions.
    pub tables: Vec<Oid>,
    /// The relations whose DDL can matter.
    pub watched: Vec<Oid>,
    pub uses_code: bool,
    /// Why writers have stopped keeping the stored rows.
    pub stale: Option<String>,
    /// The query's `now()`, and when that stops being good enough.
    pub clock: Timestamp,
    pub expires: Option<Timestamp>,
    /// The hashes of the groups whose commits go to stripes.
    pub hot: Vec<i64>,
}

impl Entry {
    /// The reasons for being stale that only `RESUME THING` and its build put an end to.
    pub const PAUSED: &str = "it is paused";
    pub const BUILDING: &str = "it is being built";

    pub fn is_paused(&self) -> bool {
        self.stale.as_deref() == Some(Self::PAUSED)
    }

    pub fn is_held(&self) -> bool {
        self.is_paused() || self.is_building()
    }

    pub fn is_building(&self) -> bool {
        self.stale.as_deref() == Some(Self::BUILDING)
    }

    fn read(row: &[Value]) -> Option<Self> {
        let [view, thing, into, is_set, fingerprint, sources, tables, watched, uses_code, stale, clock, expires, hot] =
            *row
        else {
            return None;
        };
        let oids = |array: Value| array.elements().into_iter().map(Value::oid).collect();
        Some(Self {
            links: Links { view: view.oid(), thing: thing.oid(), into: into.present().map(Value::oid) },
            is_set: is_set.is_true(),
            fingerprint: fingerprint.int(),
            sources: oids(sources),
            tables: oids(tables),
            watched: oids(watched),
            uses_code: uses_code.is_true(),
            stale: stale.present().map(Value::text),
            clock: clock.int(),
            expires: expires.present().map(Value::int),
            hot: Type::BYTEA.image(&hot).as_chunks().0.iter().copied().map(i64::from_le_bytes).collect(),
        })
    }

    pub fn save(&self) {
        let Links { view, thing, into } = self.links;
        let row: [Value; 13] = [
            view.into(),
            thing.into(),
            into.into(),
            self.is_set.into(),
            self.fingerprint.into(),
            self.sources[..].into(),
            self.tables[..].into(),
            self.watched[..].into(),
            self.uses_code.into(),
            self.stale.as_deref().into(),
            self.clock.into(),
            self.expires.into(),
            Value::bytea(&self.hot.iter().flat_map(|hash| hash.to_le_bytes()).collect::<Vec<_>>()),
        ];
        write(view, Some(&row));
        let upkeep = if self.stale.is_some() { Some(0) } else { self.expires };
        upkeep
            .into_iter()
            .for_each(|time| board::post_at_commit(if self.is_building() { Work::Build } else { Work::Upkeep }, time));
    }

    pub fn remove(&self) {
        write(self.links.view, None);
        super::news::tell_at_commit(self.links.thing);
        if self.is_set {
            resident::forget_at_commit(self.links.view);
        }
    }
}

fn write(view: Oid, row: Option<&[Value]>) {
    let registry = registry();
    let table = registry.table.expect("the extension is installed");
    Pinned::latest().get().run(|| {
        let mut writer = TableWriter::open(table);
        match (registry.known.get(&view).map(|known| known.id), row) {
            (old, Some(row)) => _ = writer.put(old, row),
            (Some(old), None) => writer.delete(old),
            (None, None) => {}
        }
    });
    inval::invalidate(table);
    xact::next_command();
}

struct Known {
    entry: Rc<Entry>,
    id: RowId,
    writer: Writer,
    /// How many Things lie between it and plain tables, at most.
    depth: usize,
    /// The views of the Things that read it, each with the relation that they read.
    readers: Vec<(Oid, Oid)>,
}

#[derive(Clone, Copy)]
pub struct JobTables {
    pub jobs: Oid,
    pub ids: Oid,
    /// The index of the jobs that have failed.
    pub failed: Oid,
}

impl JobTables {
    fn find() -> Option<Self> {
        let [jobs, ids, failed] = ["job", "job_id", "job_failed"].map(|name| catalog::find_relation("asql", name));
        Some(Self { jobs: jobs?, ids: ids?, failed: failed? })
    }
}

/// The table as this backend last read it.
pub struct Registry {
    /// `None` in a database without the extension, or with another version of it.
    pub table: Option<Oid>,
    pub job_tables: Option<JobTables>,
    pub has_into_tables: bool,
    /// `None` while there is no Thing.
    pub capture_function: Option<Oid>,
    known: HashMap<Oid, Known>,
    faces: HashMap<Oid, Oid>,
    watch: Watch,
}

static REGISTRY: Local<Option<Rc<Registry>>> = Local::new();

#[inline]
pub fn registry() -> Rc<Registry> {
    REGISTRY.with(|cached| cached.clone()).filter(|registry| registry.watch.is_intact()).unwrap_or_else(|| {
        let registry = Rc::new(Registry::load());
        REGISTRY.with(|cached| cached.replace(registry.clone()));
        registry
    })
}

impl Registry {
    #[cold]
    fn load() -> Self {
        // Creating the extension creates functions, which ends any watch.
        let recording = Recording::start();
        let table = if extension::is_usable() { catalog::find_relation("asql", "catalog") } else { None };
        let mut known = HashMap::default();
        for table in table.iter().copied() {
            catalog::scan(table, None, |row| {
                let entry = Rc::new(Entry::read(row.values).expect("asql.catalog has its columns"));
                known.insert(
                    entry.links.view,
                    Known { entry, id: row.id, writer: row.writer, depth: 0, readers: Vec::new() },
                );
            });
        }
        let links: Vec<Links> = known.values().map(|known| known.entry.links).collect();
        let faces = links
            .iter()
            .flat_map(|links| links.into.into_iter().chain([links.thing]).map(|face| (face, links.view)))
            .collect();
        let has_into_tables = links.iter().any(|links| links.into.is_some());
        let capture_function = (!links.is_empty()).then(|| routine::own("capture")).flatten();
        let job_tables = table.and_then(|_| JobTables::find());
        let mut registry = Self {
            table,
            job_tables,
            capture_function,
            has_into_tables,
            known,
            faces,
            watch: recording.watch(table.into_iter().chain(job_tables.map(|tables| tables.jobs))),
        };
        registry.link();
        registry
    }

    fn link(&mut self) {
        let reads = |known: &Known| {
            known.entry.sources.iter().map(|&source| (known.entry.links.view, source)).collect::<Vec<_>>()
        };
        let edges: Vec<(Oid, Oid, Oid)> = self
            .known
            .values()
            .flat_map(reads)
            .filter_map(|(reader, face)| Some((reader, face, *self.faces.get(&face)?)))
            .collect();
        for &(reader, face, view) in &edges {
            self.known.entry(view).and_modify(|known| known.readers.push((reader, face)));
        }
        // A cycle, which DDL refuses, ends with the rounds.
        for _ in 0..edges.len() {
            let mut deepened = false;
            for &(reader, _, view) in &edges {
                let least = self.known[&view].depth + 1;
                self.known.entry(reader).and_modify(|known| {
                    deepened |= known.depth < least;
                    known.depth = known.depth.max(least);
                });
            }
            if !deepened {
                break;
            }
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Rc<Entry>> {
        self.known.values().map(|known| &known.entry)
    }

    pub fn ranked(&self) -> Vec<&Rc<Entry>> {
        self.by_rank(self.entries())
    }

    pub fn by_rank<'a>(&self, entries: impl Iterator<Item = &'a Rc<Entry>>) -> Vec<&'a Rc<Entry>> {
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| self.rank(entry.links.view));
        entries
    }

    /// The Things that read this one, directly or through others, by rank.
    pub fn downstream(&self, view: Oid) -> Vec<&Rc<Entry>> {
        let (mut found, mut waiting) = (HashMap::default(), vec![view]);
        while let Some(view) = waiting.pop() {
            let readers = self.readers(view).iter().filter_map(|&(reader, _)| self.entry(reader));
            waiting.extend(
                readers.filter(|entry| found.insert(entry.links.view, *entry).is_none()).map(|entry| entry.links.view),
            );
        }
        self.by_rank(found.into_values())
    }

    /// A Thing behind these relations that is paused or being built. Whatever reads it cannot be kept either.
    pub fn held_source(&self, sources: &[Oid]) -> Option<&Rc<Entry>> {
        sources.iter().filter_map(|&source| self.behind(source)).find(|entry| entry.is_held())
    }

    #[inline]
    pub fn entry(&self, view: Oid) -> Option<&Rc<Entry>> {
        self.known.get(&view).map(|known| &known.entry)
    }

    /// By the Thing's own relation, or its `INTO` table.
    #[inline]
    pub fn behind(&self, relation: Oid) -> Option<&Rc<Entry>> {
        self.entry(*self.faces.get(&relation)?)
    }

    /// A snapshot that does not see this writer must not trust the stored rows.
    pub fn writer(&self, view: Oid) -> Option<Writer> {
        self.known.get(&view).map(|known| known.writer)
    }

    /// Asks the table itself whether the entry is still the latest.
    pub fn is_current(&self, view: Oid) -> bool {
        let mut current = false;
        for table in self.table.iter().copied() {
            catalog::scan(table, None, |row| {
                current |= row.values[0].oid() == view && Some(row.writer) == self.writer(view)
            });
        }
        current
    }

    /// Things are locked in this order, in which each comes after those that it reads.
    pub fn rank(&self, view: Oid) -> (usize, u32) {
        (self.known.get(&view).map_or(0, |known| known.depth), view.to_u32())
    }

    /// The views of the Things that read this one, each with the relation that it reads.
    pub fn readers(&self, view: Oid) -> &[(Oid, Oid)] {
        self.known.get(&view).map_or(&[], |known| &known.readers)
    }

    /// The Things behind these relations, and all that those read, by rank.
    pub fn upstream(&self, relations: &[Oid]) -> Vec<&Rc<Entry>> {
        let (mut found, mut waiting) = (HashMap::default(), relations.to_vec());
        while let Some(relation) = waiting.pop() {
            if let Some(entry) = self.behind(relation).filter(|entry| found.insert(entry.links.view, *entry).is_none())
            {
                waiting.extend(&entry.sources);
            }
        }
        self.by_rank(found.into_values())
    }
}
