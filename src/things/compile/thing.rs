//! A compiled Thing.

use super::cache::{load, title};
use super::change_join::{ChangeJoin, JoinedTable};
use super::clock::Tick;
use super::conditions::with_conditions;
use super::delta::{Delta, Parted};
use super::history::History;
use super::keyed::{Blame, Keyed};
use super::reach::{Feed, Reach, Reached};
use super::regroup::Regroup;
use super::rules::check_clauses;
use super::shape::{Shape, Store};
use super::trace::Trace;
use crate::capture::{Causes, Group};
use crate::catalog::{Options, Parts, registry};
use crate::pg::builtin::Timestamp;
use crate::pg::error::{Code, Error};
use crate::pg::expr::Expr;
use crate::pg::lock::Mode;
use crate::pg::memory::Memory;
use crate::pg::query::{Clause, Query};
use crate::pg::relation::{Kind, Relation};
use crate::pg::role::{self, RunAs};
use crate::pg::snapshot::with_any_snapshot;
use crate::pg::value::{Column, Type, Value};
use crate::pg::{Oid, acl, catalog};
use crate::things::engine::{CAPTURE_ROWS, CAPTURE_TRUNCATE, TriggerSpec};
use crate::{resident, syntax};
use std::rc::Rc;

pub(super) const INCOMPLETE: Code = Code::ERRCODE_UNDEFINED_OBJECT;
/// Compiling a Thing, and running its query in place of its rows, recurse along its chain.
const LONGEST_CHAIN: usize = 32;

pub struct Source {
    pub oid: Oid,
    pub name: String,
    pub feed: Feed,
    /// Itself and its partitions.
    pub tree: Vec<Oid>,
    /// The numbers and types of the columns in use.
    pub columns: Vec<i16>,
    pub types: Vec<Type>,
    /// A change to any other column matters too.
    pub any_column: bool,
    /// Nothing leads from its rows to a key.
    pub whole: bool,
}

impl Source {
    fn new(reached: Reached) -> Self {
        let Reached { oid, feed, tree, columns, any_column, hidden } = reached;
        let mut source = Self {
            oid,
            name: catalog::name(oid),
            feed,
            tree,
            columns: Vec::new(),
            types: Vec::new(),
            any_column,
            whole: hidden,
        };
        source.use_columns(|number| columns.contains(&number));
        source
    }

    fn use_columns(&mut self, used: impl Fn(i16) -> bool) {
        let columns = Relation::open(self.oid, Mode::None).columns().into_iter().filter(|(number, _)| used(*number));
        (self.columns, self.types) = columns.map(|(number, column)| (number, column.ty)).unzip();
    }

    pub fn index_of(sources: &[Self], table: Oid) -> usize {
        sources.iter().position(|source| source.oid == table).expect("every table in use is a source")
    }

    pub fn place_of(&self, column: i16) -> usize {
        self.columns.iter().position(|&number| number == column).expect("a column in use is captured")
    }
}

pub enum Engine {
    Delta(Box<Delta>),
    Regroup(Regroup),
}

pub struct Thing {
    pub view: Oid,
    pub parts: Parts,
    pub options: Options,
    pub owner: Rc<RunAs>,
    pub columns: Vec<Column>,
    pub shape: Shape,
    /// Why it cannot be kept current for now, though its query can run.
    pub obstacle: Option<String>,
    /// A trigger on its sources is gone or does not always fire, as DDL without the library can leave it.
    pub misses_writes: bool,
    /// `None` for a set, and when there is an obstacle.
    pub store: Option<Store>,
    /// `None` without `KEEP`, and when there is an obstacle.
    pub history: Option<History>,
    /// Gives the values of the shape.
    pub query: Keyed,
    pub sources: Vec<Source>,
    pub engine: Engine,
    pub tick: Option<Tick>,
    /// The length of the longest chain of Things that ends with it.
    pub depth: usize,
    /// It runs only built-in immutable code, which no setting changes.
    pub plain: bool,
    can_reside: bool,
    pub uses_code: bool,
    pub fingerprint: i64,
    /// The sources that have triggers, with all their partitions.
    pub tables: Vec<Oid>,
    /// The columns through which its sources are looked up.
    pub lookups: Vec<(Oid, i16)>,
    _memory: Memory,
}

/// What the strategies need while they compile.
pub struct Builder {
    pub sources: Vec<Source>,
    pub blame: Blame,
    owner: Rc<RunAs>,
}

impl Builder {
    pub fn keyed(&self, query: Query, key_output: usize) -> Keyed {
        Keyed::new(query, key_output, self.owner.clone(), self.blame.clone())
    }

    pub fn change_join(&self, sources: &[usize], conditions: Vec<Expr>, outputs: Vec<Expr>) -> ChangeJoin {
        let table = |source: &Source| JoinedTable {
            oid: source.oid,
            columns: source.columns.clone(),
            types: source.types.clone(),
        };
        let tables = sources.iter().map(|&at| table(&self.sources[at])).collect();
        ChangeJoin::new(tables, conditions, outputs, self.owner.clone(), self.blame.clone())
    }
}

impl Thing {
    /// Relations are added to `watched` as they are met, also when this fails.
    pub(super) fn compile(view: &Relation, watched: &mut Vec<Oid>) -> Result<Self, Error> {
        let parts = Parts::of_view(view.oid());
        watched.extend(parts.all().chain(parts.find(Parts::VERSION)));
        let incomplete = || Error::new(INCOMPLETE, "its definition is incomplete").with_hint("Create the thing again.");
        let options = Options::of(view.oid())
            .filter(|options| options.has_reads == parts.find(Parts::READS).is_some())
            .ok_or_else(incomplete)?;
        if options.conditions()
            != parts.find(Parts::WHEN).map_or(0, |part| Relation::open(part, Mode::AccessShare).types().count())
        {
            return Err(incomplete());
        }
        let mut owner = options.run_as(view.owner());
        let invalid = owner.drop_invalid_settings().map(|name| format!("its setting of {name} is no longer valid"));
        let (owner, memory) = (Rc::new(owner), Memory::lasting(c"asql thing"));
        let compile = |memory: Memory| {
            let (reach, columns) = memory
                .run(|| {
                    let part =
                        |suffix| parts.find(suffix).map(|part| Relation::open(part, Mode::AccessShare).view_query());
                    let query = view.view_query();
                    check_clauses(query, None)?;
                    let whole = part(Parts::WHEN).map_or(Ok(query), |conditions| with_conditions(query, conditions))?;
                    Reach::of(options.kind(), whole, part(Parts::READS), view.owner(), watched)
                        .map(|reach| (reach, query.columns()))
                })
                .map_err(|refusal| refusal.error)?;
            let (obstacle, depth) = follow_chain(&reach, watched)?;
            let obstacle = obstacle.or(invalid.filter(|_| !reach.plain));
            let Reach { query, tick, plain, uses_code, fingerprint, .. } = reach;
            let sources: Vec<Source> = reach.sources.into_iter().map(Source::new).collect();
            let tables: Vec<Oid> = sources
                .iter()
                .filter(|source| source.feed == Feed::Triggers)
                .flat_map(|source| source.tree.iter().copied())
                .collect();
            let misses_writes = !tables.iter().all(|&table| is_captured(table, &parts));
            let blame = blame(view.oid(), columns[0].ty, sources.iter().map(|source| source.oid).collect());
            let mut builder = Builder { sources, blame, owner: owner.clone() };
            let (shape, engine, lookups) = memory.run(|| strategy(&mut builder, query, columns.len()));
            let can_reside = options.kind() == syntax::Kind::Set
                && matches!(&engine, Engine::Delta(delta) if delta.join.is_none() && resident::can_reside(&delta.folder));
            let is_stored = options.kind() == syntax::Kind::Thing;
            let store = (is_stored && obstacle.is_none()).then(|| shape.find_store(&parts)).flatten();
            let keeps = store.is_some() && options.keep_days > 0;
            let history = keeps.then(|| History::find(&parts)).flatten().filter(|history| history.fits(&shape));
            let store = store.filter(|_| history.is_some() == keeps);
            let obstacle =
                obstacle.or_else(|| (is_stored && store.is_none()).then(|| "its stored rows are missing".into()));
            let fingerprint = fingerprint ^ options.fingerprint();
            let (query, sources, owner) = (memory.run(|| builder.keyed(query, 0)), builder.sources, owner.clone());
            Ok(Self {
                view: view.oid(),
                parts,
                options,
                owner,
                columns,
                shape,
                obstacle,
                misses_writes,
                can_reside,
                store,
                history,
                query,
                sources,
                engine,
                tick,
                depth,
                plain,
                uses_code,
                fingerprint,
                tables,
                lookups,
                _memory: memory,
            })
        };
        owner.run(|| compile(memory))
    }

    /// The views of the Things that it reads directly, other than through an `INTO` table.
    pub fn upstream(&self) -> impl Iterator<Item = Oid> {
        self.sources.iter().filter_map(|source| if let Feed::Thing(view) = source.feed { Some(view) } else { None })
    }

    /// Runs the Thing's expressions as they must be: as its owner, under its settings.
    #[inline]
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.plain { self.owner.run_with_any_settings(work) } else { self.owner.run(work) }
    }

    /// Whether anything follows from how its rows were before a change.
    #[inline]
    pub fn remembers(&self) -> bool {
        self.options.keep_days > 0 || !self.options.edges.is_empty()
    }

    /// Such as `lines update, orders insert`.
    pub fn describe(&self, causes: Causes) -> String {
        let mut text = String::new();
        for (source, operation) in causes.each() {
            let name = self.sources.get(source).map_or("", |source| &source.name);
            text.extend([if text.is_empty() { "" } else { ", " }, name, " ", operation]);
        }
        text
    }

    /// When a result that `took` so long to compute at `clock` is no longer good enough.
    pub fn expiry(&self, clock: Timestamp, took: Timestamp) -> Option<Timestamp> {
        let tick = self.tick?;
        with_any_snapshot(|| self.owner.run(|| tick.expiry(clock, self.options.every.as_deref(), took)))
    }

    /// The Thing, if the writer's own trigger can fold a changed row.
    #[inline]
    pub fn folds_at_once(&self) -> Option<&Delta> {
        match &self.engine {
            Engine::Delta(delta) if self.plain && delta.join.is_none() => Some(delta),
            _ => None,
        }
    }

    /// Whether a key's pending changes can be found without going through all of them.
    pub fn finds_changes_by_image(&self) -> bool {
        self.folds_at_once().is_some_and(|delta| delta.folder.has_one_image_per_group()) && self.shape.groups.len() == 1
    }

    /// By which the group is locked, and known as hot.
    pub fn hash_of(&self, delta: &Delta, group: &Group) -> i64 {
        self.shape.visible_hash(&delta.key_row(&group.keys))
    }

    pub fn source_relations(&self) -> Vec<Oid> {
        self.sources.iter().map(|source| source.oid).collect()
    }

    pub fn key_image(&self, key: Value) -> Vec<u8> {
        let mut image = Vec::new();
        self.shape.key().ty.put(&mut image, key);
        image
    }

    /// The strategy, if this is a set whose groups can reside in memory.
    #[inline]
    pub fn resident(&self) -> Option<&Delta> {
        match &self.engine {
            Engine::Delta(delta) if self.can_reside => Some(delta),
            _ => None,
        }
    }

    pub fn strategy_of(&self, source: &Source) -> &'static str {
        match self.engine {
            _ if source.whole => "whole",
            Engine::Delta(_) => "delta",
            Engine::Regroup(_) => "regroup",
        }
    }

    /// The costliest of its sources' strategies.
    pub fn strategy(&self) -> &'static str {
        self.sources.iter().max_by_key(|source| source.whole).map_or("whole", |source| self.strategy_of(source))
    }
}

fn is_captured(table: Oid, parts: &Parts) -> bool {
    let table = Relation::open(table, Mode::None);
    let triggers = table.triggers();
    let fires = |spec: TriggerSpec| triggers.iter().any(|trigger| trigger.always_fires && spec.matches(trigger, parts));
    fires(CAPTURE_ROWS) && (table.kind() != Kind::Table || fires(CAPTURE_TRUNCATE))
}

/// Why the stored rows cannot be kept for now, though the query can run; and the Thing's depth.
fn follow_chain(reach: &Reach, watched: &mut Vec<Oid>) -> Result<(Option<String>, usize), Error> {
    let mut depth = 1;
    let mut obstacle = reach.detaching.then(|| "a partition is being detached".to_string());
    for source in &reach.sources {
        if let Feed::Thing(view) = source.feed
            && let Some(loaded) = load(view)
        {
            watched.extend(&loaded.watched);
            let upstream = loaded.thing.as_ref().map_err(Error::clone)?;
            obstacle = obstacle.or(upstream.obstacle.clone());
            depth = depth.max(upstream.depth + 1);
        }
    }
    if depth > LONGEST_CHAIN {
        let message = format!("a chain can have at most {LONGEST_CHAIN} things");
        let error = Error::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message);
        return Err(error.with_hint("Read a thing that comes earlier in the chain, or its tables."));
    }
    Ok((obstacle, depth))
}

/// Also makes the query select the values that are stored out of sight.
fn strategy(builder: &mut Builder, query: Query, visible: usize) -> (Shape, Engine, Vec<(Oid, i16)>) {
    let trace = Trace::of(query);
    let parted = Parted::of(query, &trace);
    let (mut stored, groups) = (query.outputs(), query.groups());
    let shown = stored.len();
    let place = |stored: &[Expr], expr: Expr| stored.iter().position(|other| other.equals(expr));
    // DISTINCT merges groups that differ only in what is not selected.
    let wanted =
        parted.as_ref().map_or_else(|| groups.iter().map(|group| group.expr).collect(), |parted| parted.keys.clone());
    for expr in wanted.into_iter().filter(|_| !query.has(Clause::Distinct)) {
        stored.extend(place(&stored, expr).is_none().then_some(expr));
    }
    let places: Vec<usize> = groups.iter().filter_map(|group| place(&stored, group.expr)).collect();
    let repeats = places.len() < groups.len() || query.has(Clause::SetReturning);
    let shape = Shape::new(stored.iter().map(|expr| expr.ty()).collect(), [visible, shown], places, repeats);
    let key = trace.resolve(stored[0]);
    let engine = match parted {
        Some(parted) => {
            let used: Vec<_> =
                parted.columns().map(|(occurrence, column)| (trace.occurrences[occurrence].table, column)).collect();
            for source in &mut builder.sources {
                let oid = source.oid;
                source.use_columns(|column| used.contains(&(oid, column)));
            }
            Engine::Delta(Box::new(parted.compile(builder, &trace, &stored)))
        }
        None => Engine::Regroup(Regroup::compile(builder, &trace, stored[0])),
    };
    query.add_outputs(&stored[shown..]);
    let reads_groups = !matches!(&engine, Engine::Delta(delta) if !delta.folder.has_extremes());
    let looked_up = key.filter(|_| reads_groups).into_iter().chain(trace.edges.iter().flat_map(|edge| edge.sides()));
    let lookups = looked_up
        .filter_map(Expr::as_column)
        .map(|column| (trace.occurrences[column.relation].table, column.column))
        .collect();
    (shape, engine, lookups)
}

/// The key is named only to a caller who could have read it.
fn blame(view: Oid, key_type: Type, sources: Vec<Oid>) -> Blame {
    Rc::new(move |error, key| {
        if !error.is_about_data() {
            return error;
        }
        let may_read = |relation| {
            acl::may_select(role::caller(), relation) && !acl::row_security_applies(role::caller(), relation)
        };
        let readable = || {
            registry().entry(view).is_some_and(|entry| may_read(entry.links.thing))
                || sources.iter().copied().all(may_read)
        };
        let key = key.filter(|_| readable()).map_or_else(String::new, |key| format!(", key {}", key_type.display(key)));
        let message = format!("{} (in {}{key})", error.message(), title(view));
        error.with_message(message)
    })
}
