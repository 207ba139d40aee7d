//! Everything that a query reaches: which tables to watch, and whether that is enough.

use super::clock::{self, Tick};
use super::rules::{Culprit, Refusal};
use crate::catalog::{Face, Parts};
use crate::pg::catalog::{self, TypeShape};
use crate::pg::error::check_stack_depth;
use crate::pg::expr::{Expr, Keyword, Kind};
use crate::pg::lock::Mode;
use crate::pg::query::{Clause, Query, Range, TableRef};
use crate::pg::relation::{self, Persistence, Relation};
use crate::pg::routine::{Routine, Volatility, is_builtin};
use crate::pg::value::stable_hash;
use crate::pg::{HashSet, Oid, acl, settings};
use crate::syntax;

/// Built-in stable functions that read the session or the catalogs.
const SESSION_PREFIXES: [&str; 12] = [
    "pg_",
    "has_",
    "inet_client",
    "inet_server",
    "txid_",
    "current_",
    "to_reg",
    "table_to_",
    "query_to_",
    "schema_to_",
    "database_to_",
    "cursor_to_",
];
const SESSION_FUNCTIONS: [&str; 9] = [
    "session_user",
    "system_user",
    "getpgusername",
    "row_security_active",
    "version",
    "obj_description",
    "col_description",
    "shobj_description",
    "mxid_age",
];
const HARMLESS_FUNCTIONS: [&str; 1] = ["pg_typeof"];
/// Words by which a function's body reads the clock or the session, and whether they are calls.
/// `current_user` is not among them: it is always the owner.
const HIDDEN_INPUTS: [(&str, bool); 15] = [
    ("now", true),
    ("curdate", true),
    ("clock_timestamp", true),
    ("statement_timestamp", true),
    ("transaction_timestamp", true),
    ("current_setting", true),
    ("pg_backend_pid", true),
    ("inet_client_addr", true),
    ("current_date", false),
    ("current_time", false),
    ("current_timestamp", false),
    ("localtime", false),
    ("localtimestamp", false),
    ("session_user", false),
    ("system_user", false),
];

/// How a source's changes arrive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Feed {
    Triggers,
    /// From the settling of the Thing with this view.
    Thing(Oid),
    Into(Oid),
}

pub struct Reached {
    pub oid: Oid,
    pub feed: Feed,
    /// Itself and its partitions.
    pub tree: Vec<Oid>,
    pub columns: Vec<i16>,
    /// The query takes its rows whole.
    pub any_column: bool,
    /// It may be read out of sight, inside a function.
    pub hidden: bool,
}

pub struct Reach {
    /// With views expanded and the clock frozen.
    pub query: Query,
    pub tick: Option<Tick>,
    pub sources: Vec<Reached>,
    /// It runs only built-in immutable code.
    pub plain: bool,
    /// It depends on a user's function or type.
    pub uses_code: bool,
    /// Changes whenever the result might, for the same rows.
    pub fingerprint: i64,
    pub detaching: bool,
}

struct Survey<'a> {
    reach: Reach,
    owner: Oid,
    has_reads: bool,
    watched: &'a mut Vec<Oid>,
    functions: HashSet<Oid>,
    types: Vec<Oid>,
    calls_user_stable: bool,
    evidence: Vec<u8>,
}

impl Reach {
    /// `reads` selects from the tables of `READS`. Relations are added to `watched` as they are met, so
    /// that a refusal can be looked at again when they change. Must run as `owner`.
    pub fn of(
        kind: syntax::Kind,
        query: Query,
        reads: Option<Query>,
        owner: Oid,
        watched: &mut Vec<Oid>,
    ) -> Result<Self, Refusal> {
        if query.levels().into_iter().any(|level| level.has(Clause::Writing)) {
            return Err(Refusal::unsupported(
                Culprit::Query,
                "a thing's query cannot write",
                "Use only SELECT inside WITH.",
            ));
        }
        if kind == syntax::Kind::Set {
            super::rules::check_cells(query)?;
        }
        let (query, tick) = clock::freeze(query.expand().computing_virtual_columns());
        let reach = Reach {
            query,
            tick,
            sources: Vec::new(),
            plain: tick.is_none(),
            uses_code: false,
            fingerprint: 0,
            detaching: false,
        };
        let (functions, types, evidence) = Default::default();
        let mut survey = Survey {
            reach,
            owner,
            has_reads: reads.is_some(),
            watched,
            functions,
            types,
            calls_user_stable: false,
            evidence,
        };
        survey.tables(query, false)?;
        let mut outcome = Ok(());
        query.node().walk(|node| {
            outcome = std::mem::replace(&mut outcome, Ok(())).and_then(|()| survey.node(node));
            outcome.is_ok()
        });
        outcome?;
        reads.map_or(Ok(()), |reads| survey.tables(reads.expand(), true))?;
        Ok(survey.finish())
    }
}

impl Survey<'_> {
    fn finish(mut self) -> Reach {
        let stored = self.reach.query.groups().into_iter().map(|group| group.expr.ty().oid);
        for ty in self.types.into_iter().chain(stored) {
            let shape = TypeShape::of(ty);
            self.watched.extend(shape.relations);
            self.evidence.extend(shape.fields.join("\0").bytes());
            // Only code that turns a value into text shows an enum's labels.
            if !self.reach.plain && !shape.labels.is_empty() {
                self.reach.uses_code = true;
                self.evidence.extend(shape.labels.join("\0").bytes());
            }
        }
        self.reach.query.waive_privileges();
        self.evidence.extend(self.reach.query.serialized());
        self.reach.fingerprint = stable_hash(&self.evidence);
        self.reach
    }

    fn tables(&mut self, query: Query, from_reads: bool) -> Result<(), Refusal> {
        for level in query.levels() {
            if level.has(Clause::Locking) {
                return Err(Refusal::unsupported(
                    Culprit::Keywords(&["for"]),
                    "a thing's query cannot lock rows",
                    "Leave out FOR UPDATE or FOR SHARE.",
                ));
            }
            for range in level.ranges() {
                match range {
                    Range::Table(table) if table.is_read => self.table(&table, from_reads)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn table(&mut self, table: &TableRef, from_reads: bool) -> Result<(), Refusal> {
        self.watched.push(table.oid);
        let (relation, culprit) = (Relation::open(table.oid, Mode::AccessShare), Culprit::Relation(table.oid));
        let name = relation.name();
        let mut columns = table.columns.clone();
        let any_column = columns.contains(&0);
        if any_column {
            columns = relation.columns().into_iter().map(|(number, _)| number).collect();
        }
        let is_view = table.kind == relation::Kind::View;
        if is_view && relation.persistence() == Persistence::Temporary {
            return Err(Refusal::unsupported(
                culprit,
                format!("a thing cannot read temporary view \"{name}\""),
                "Make it an ordinary view.",
            ));
        }
        // The Thing outlives any view's say, so its owner must be able to read each table directly.
        for role in table.reader.into_iter().chain((!is_view || table.reader.is_none()).then_some(self.owner)) {
            let role_name = || catalog::role_name(role);
            let error = if !acl::may_select_columns(role, table.oid, &columns) {
                acl::denied(format!("permission denied for table {name}"))
                    .with_hint(format!("Grant SELECT on it to \"{}\".", role_name()))
            } else if !is_view && acl::row_security_applies(role, table.oid) {
                let hint = "Let a role that sees every row own the thing, and put a policy on its INTO table.";
                acl::denied(format!("row security of table \"{name}\" applies to \"{}\"", role_name())).with_hint(hint)
            } else {
                continue;
            };
            return Err(Refusal { error, culprit });
        }
        if is_view {
            return Ok(());
        }
        if table.sampled {
            return Err(Refusal::unsupported(
                culprit,
                "a thing's query cannot use TABLESAMPLE",
                "Filter with WHERE instead.",
            ));
        }
        let at = match self.reach.sources.iter().position(|source| source.oid == table.oid) {
            Some(at) => at,
            None => self.add_source(&relation, from_reads)?,
        };
        let source = &mut self.reach.sources[at];
        source.hidden |= from_reads && self.calls_user_stable;
        source.any_column |= any_column || source.hidden;
        source.columns.extend(columns);
        source.columns.sort_unstable();
        source.columns.dedup();
        if source.any_column {
            let described = relation.columns().into_iter().map(|(_, column)| {
                format!(
                    "{}\0{:?}\0",
                    column.name,
                    (column.ty.oid.to_u32(), column.ty.typmod, column.ty.collation.to_u32())
                )
            });
            self.evidence.extend(described.chain(source.hidden.then_some(name)).flat_map(String::into_bytes));
        }
        Ok(())
    }

    fn add_source(&mut self, relation: &Relation, hidden: bool) -> Result<usize, Refusal> {
        let oid = relation.oid();
        let feed = match Parts::behind(oid) {
            Some((Face::Cells, _)) => {
                let message =
                    format!("a thing cannot see the changes to \"{}\", which is a set of cells", relation.name());
                return Err(Refusal::unsupported(Culprit::Relation(oid), message, "Read the table behind it."));
            }
            Some((Face::Thing, view)) if relation.kind() == relation::Kind::Foreign => Feed::Thing(view),
            Some((_, view)) => Feed::Into(view),
            None => Feed::Triggers,
        };
        let tree = relation.tree();
        self.watched.extend(&tree);
        for &member in tree.iter().filter(|_| feed == Feed::Triggers) {
            let member = Relation::open(member, Mode::None);
            self.reach.detaching |= member.oid() != oid && member.is_being_detached();
            if let Some((what, hint)) = unwatchable(&member) {
                let message = format!("a thing cannot see the changes to \"{}\", which is {what}", member.name());
                return Err(Refusal::unsupported(Culprit::Relation(oid), message, hint));
            }
        }
        self.reach.sources.push(Reached { oid, feed, tree, columns: Vec::new(), any_column: false, hidden });
        Ok(self.reach.sources.len() - 1)
    }

    fn node(&mut self, node: Expr) -> Result<(), Refusal> {
        let culprit = Culprit::Node(node);
        let kind = node.kind();
        match kind {
            Kind::Keyword(Keyword::Session) => return Err(depends_on_session(culprit, "this value")),
            Kind::Column(column) if column.column < 0 => {
                return Err(Refusal::unsupported(
                    culprit,
                    "a thing's query cannot use system columns",
                    "Use the table's own columns.",
                ));
            }
            Kind::Formatting | Kind::DomainCheck => self.reach.plain = false,
            _ => {}
        }
        if matches!(kind, Kind::Column(_) | Kind::Constant(_) | Kind::Formatting | Kind::Call { .. }) {
            let ty = node.ty().oid;
            self.types.extend((!is_builtin(ty) && !self.types.contains(&ty)).then_some(ty));
        }
        node.functions().into_iter().try_for_each(|function| self.function(function, culprit, true))
    }

    /// A function that is only named in another's body may be a namesake, so it is not `certain`.
    fn function(&mut self, oid: Oid, culprit: Culprit, certain: bool) -> Result<(), Refusal> {
        if !self.functions.insert(oid) {
            return Ok(());
        }
        check_stack_depth();
        let routine = Routine::of(oid);
        if certain {
            self.check(&routine, culprit)?;
        }
        self.reach.plain &= is_builtin(oid) && routine.volatility == Volatility::Immutable;
        if is_builtin(oid) {
            return Ok(());
        }
        self.reach.uses_code = true;
        self.evidence.extend(&routine.behaviour);
        let words = syntax::words(routine.source.as_deref().unwrap_or_default());
        let hidden = words.iter().find(|(word, called)| {
            HIDDEN_INPUTS.iter().any(|&(input, is_call)| input == word && (*called || !is_call))
        });
        if let Some((word, _)) = hidden.filter(|_| certain || routine.volatility != Volatility::Volatile) {
            let message = format!("a thing cannot use {}(), which reads {word} out of sight", routine.name);
            return Err(Refusal::unsupported(culprit, message, "Pass the value to the function as an argument."));
        }
        routine.parts().into_iter().try_for_each(|part| self.function(part, culprit, certain))?;
        // A schema counts if it is on the path, or if the body or the function's own settings name it.
        let (path, own) = (settings::search_path(), String::from_utf8_lossy(&routine.behaviour));
        let may_be_meant = |schema| {
            Some(catalog::schema_name(schema)).is_some_and(|name| {
                path.contains(&name)
                    || words.iter().any(|(word, _)| *word == name)
                    || own.contains("search_path") && own.contains(&name)
            })
        };
        let named = words.iter().filter(|(_, called)| *called).flat_map(|(name, _)| Routine::named(name, may_be_meant));
        named.into_iter().try_for_each(|function| self.function(function, culprit, false))
    }

    fn check(&mut self, routine: &Routine, culprit: Culprit) -> Result<(), Refusal> {
        let name = &routine.name;
        if !acl::may_execute(self.owner, routine.oid) {
            let hint = format!("Grant EXECUTE on it to \"{}\".", catalog::role_name(self.owner));
            return Err(Refusal {
                error: acl::denied(format!("permission denied for function {name}")).with_hint(hint),
                culprit,
            });
        }
        if catalog::is_temporary_schema(routine.schema) {
            return Err(Refusal::unsupported(
                culprit,
                format!("a thing cannot use temporary function {name}()"),
                "Make it an ordinary function.",
            ));
        }
        let reads_session = || {
            (SESSION_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || SESSION_FUNCTIONS.contains(&&**name))
                && !HARMLESS_FUNCTIONS.contains(&&**name)
        };
        match (routine.volatility, is_builtin(routine.oid)) {
            (Volatility::Volatile, builtin) => {
                let hint = if builtin {
                    "Store its value in a column of the table."
                } else {
                    "If it is not, declare it IMMUTABLE, or STABLE and name its tables in READS."
                };
                Err(Refusal::unsupported(culprit, format!("a thing cannot use {name}(), which is volatile"), hint))
            }
            (Volatility::Stable, true) if reads_session() => Err(depends_on_session(culprit, &format!("{name}()"))),
            (Volatility::Stable, false) if !self.has_reads => {
                let hint = "Name the tables that it reads in READS, or declare it IMMUTABLE if it reads none.";
                Err(Refusal::new(
                    culprit,
                    format!("function {name}() is not immutable, so the thing needs READS"),
                    hint,
                ))
            }
            (volatility, builtin) => {
                self.calls_user_stable |= !builtin && volatility == Volatility::Stable;
                Ok(())
            }
        }
    }
}

fn depends_on_session(culprit: Culprit, what: &str) -> Refusal {
    let hint = "Group by the column that holds it, and filter when you read the thing.";
    Refusal::unsupported(culprit, format!("a thing cannot use {what}, which depends on who is connected"), hint)
}

fn unwatchable(table: &Relation) -> Option<(&'static str, &'static str)> {
    const COPY: &str = "Copy its rows into an ordinary table.";
    Some(match (table.kind(), table.persistence()) {
        (relation::Kind::Foreign, _) => ("a foreign table", COPY),
        (relation::Kind::MaterializedView, _) => {
            ("a materialized view", "Read the tables behind it, or make it a thing.")
        }
        (relation::Kind::Other, _) => ("not a table", COPY),
        _ if is_builtin(table.oid()) => ("a system catalog", COPY),
        _ if ["asql", crate::catalog::STORE_SCHEMA].contains(&&*catalog::relation_schema(table.oid())) => {
            ("internal to asql", "Read the thing itself.")
        }
        (_, Persistence::Temporary) => ("temporary", COPY),
        (_, Persistence::Unlogged) => ("unlogged, so a crash would empty it", "Use ALTER TABLE ... SET LOGGED."),
        _ if table.uses_inheritance() => ("part of an inheritance tree", "Use declarative partitioning."),
        _ => return None,
    })
}
