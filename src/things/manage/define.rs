//! Checks a `CREATE THING` statement against the catalogs, before anything is made.

use crate::catalog::{Options, registry};
use crate::pg::catalog::{self, Place};
use crate::pg::error::{Code, Error, OrRaise, amend};
use crate::pg::lock::Mode;
use crate::pg::parse::{Parsed, string_literal};
use crate::pg::query::Query;
use crate::pg::{Oid, acl, builtin, role, settings};
use crate::syntax::{CreateThing, Fragment, Kind, Name, Spliced, keyword_offset, quote_ident};
use crate::things::compile::{Culprit, Feed, Reach, Refusal, Tick, check_clauses, check_partitioning, with_conditions};

pub struct Definition {
    pub query: Query,
    /// Selects from the tables of `READS`.
    pub reads: Option<Query>,
    pub options: Options,
    pub tick: Option<Tick>,
    /// The sources that need triggers.
    pub tables: Vec<Oid>,
}

/// The statement, and its text for errors to point into.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub text: &'a str,
    pub statement: &'a CreateThing,
}

impl Written<'_> {
    /// Gives any error of `work` this position and, if it has none, this hint.
    pub fn at<T>(&self, offset: usize, hint: &str, work: impl FnOnce() -> T) -> T {
        amend(work, |error| error.without_source().at(self.text, offset).or_hint(hint))
    }

    /// For errors that have a position in the query's own text.
    fn in_query<T>(&self, work: impl FnOnce() -> T) -> T {
        let hint = match self.statement.kind {
            Kind::Thing => "The query must run as a SELECT of its own.",
            Kind::Set => "A cell's expression is SQL over one row of the table, and its condition is boolean.",
        };
        amend(work, |error| error.traced(&self.statement.query, self.text).or_hint(hint))
    }

    fn literal(&self, literal: &Fragment, hint: &str, check: impl FnOnce(&str)) -> String {
        self.at(literal.offset, hint, || {
            Some(string_literal(&literal.text)).inspect(|text| check(text)).unwrap_or_default()
        })
    }

    fn locate(&self, parsed: &Parsed, Refusal { error, culprit }: Refusal) -> Error {
        let CreateThing { query, key, partition_by, reads, .. } = self.statement;
        let in_query = |location| query.origin(parsed.offset(location));
        let offset = match culprit {
            Culprit::Query => None,
            Culprit::Node(node) => node.location().map(in_query),
            Culprit::Keywords(words) => words
                .iter()
                .find_map(|word| keyword_offset(&query.text, settings::lexing(), &[word]))
                .map(|offset| query.origin(offset)),
            Culprit::KeyClause => Some(key.offset),
            Culprit::PartitionClause => partition_by.as_ref().map(|column| column.offset),
            Culprit::Relation(oid) => {
                let named = parsed.relations().into_iter().map(|(schema, name, location)| Name {
                    schema,
                    name,
                    offset: in_query(location),
                });
                named
                    .chain(reads.iter().cloned())
                    .find(|name| resolve(name, Mode::None) == Some(oid))
                    .map(|name| name.offset)
            }
        };
        let error = error.at(self.text, offset.unwrap_or(query.origin(0)));
        // The rules that sets share are worded for things.
        if self.statement.kind == Kind::Set && error.message().starts_with("a thing") {
            return error.reworded("a thing's query", "a cell").reworded("a thing", "a set");
        }
        error
    }

    /// `writes` are the relations that the Thing will make or replace.
    pub fn define(&self, writes: &[&Place]) -> Definition {
        let CreateThing { time_zone, every, .. } = self.statement;
        let zone = time_zone.as_ref().map(|zone| {
            self.literal(zone, "Write a name such as 'Europe/Paris' or 'UTC'.", |zone| {
                settings::with(c"TimeZone", zone, || ())
            })
        });
        let every =
            every.as_ref().map(|every| self.literal(every, "Write an interval such as '5 minutes'.", check_period));
        settings::with(c"TimeZone", &zone.unwrap_or_else(|| settings::get(c"TimeZone")), || {
            let options = Options::new(self.statement, every);
            let parsed = self.in_query(|| Parsed::one(&self.statement.query.text));
            self.check(&parsed, writes, options).map_err(|refusal| self.locate(&parsed, refusal)).or_raise()
        })
    }

    fn check(&self, parsed: &Parsed, writes: &[&Place], options: Options) -> Result<Definition, Refusal> {
        if !parsed.is_select() {
            return Err(Refusal::new(
                Culprit::Query,
                "a thing's query must be a SELECT without INTO",
                "Write AS SELECT key, ... GROUP BY key. INTO goes before AS.",
            ));
        }
        self.check_named(parsed, writes);
        let query = self.in_query(|| analyse(parsed));
        let (key, owner, reads) = (&self.statement.key.text, role::current(), self.reads());
        check_clauses(query, Some(key))?;
        let reach = self.in_query(|| {
            options.run_as(owner).run(|| Reach::of(self.statement.kind, query, reads, owner, &mut Vec::new()))
        })?;
        options.partition_by.as_ref().map_or(Ok(()), |column| check_partitioning(query, &reach, key, column))?;
        let registry = registry();
        for source in &reach.sources {
            let (name, culprit) = (catalog::name(source.oid), Culprit::Relation(source.oid));
            let upstream = registry.upstream(&[source.oid]);
            if upstream.iter().any(|entry| writes.iter().any(|place| place.taken_by == Some(entry.links.thing))) {
                return Err(Refusal { error: cycle(&self.statement.name.name, &name), culprit });
            }
            if !acl::may_add_trigger(owner, source.oid) {
                let hint = format!(
                    "A thing watches its sources, so grant TRIGGER on it to \"{}\".",
                    catalog::role_name(owner)
                );
                return Err(Refusal {
                    error: acl::denied(format!("permission denied for table {name}")).with_hint(hint),
                    culprit,
                });
            }
        }
        let tables =
            reach.sources.iter().filter(|source| source.feed == Feed::Triggers).map(|source| source.oid).collect();
        Ok(Definition { query, reads, options, tick: reach.tick, tables })
    }

    /// Selects the conditions of `WHEN` from the view that has been made of the query. They may read the clock too.
    pub fn conditions(&self, definition: &mut Definition, view: Oid) -> Option<Query> {
        let Definition { query, reads, options, .. } = &*definition;
        let from = format!(" FROM {} AS {}", catalog::qualified(view), quote_ident(&self.statement.name.name));
        let parse = |sql: &Spliced| {
            let hint = "The condition is SQL over the thing's columns. Select aggregates in the query, and name their columns.";
            let work = || {
                let parsed = Parsed::one(&sql.text);
                (analyse(&parsed), parsed)
            };
            let locate = |error: Error| error.reworded("WHERE", "WHEN").traced(sql, self.text).or_hint(hint);
            settings::with(c"TimeZone", options.time_zone(), || amend(work, locate))
        };
        let mut sql = Spliced::default();
        for (number, condition) in self.statement.edges.iter().filter_map(|edge| edge.condition.as_ref()).enumerate() {
            // There, PostgreSQL says best what is wrong with one.
            let mut alone = Spliced::default();
            parse(
                alone
                    .add(&format!("SELECT{from} WHERE ("), condition.offset)
                    .add_copy(condition)
                    .add(")", condition.offset),
            );
            sql.add(if number == 0 { "SELECT (" } else { ", (" }, condition.offset).add_copy(condition);
            sql.add(&format!(") IS TRUE AS c{number}"), condition.offset);
        }
        let first = (!sql.text.is_empty()).then(|| sql.origin(0))?;
        let (conditions, parsed) = parse(sql.add(&from, first));
        let owner = role::current();
        let reach = |whole| options.run_as(owner).run(|| Reach::of(Kind::Thing, whole, *reads, owner, &mut Vec::new()));
        // The query alone has passed, so whatever is refused now is in a condition.
        let refuse = |Refusal { error, culprit }| {
            let location = if let Culprit::Node(node) = culprit { node.location() } else { None };
            error.at(self.text, location.map_or(first, |location| sql.origin(parsed.offset(location)))).raise()
        };
        definition.tick = with_conditions(*query, conditions).and_then(reach).unwrap_or_else(refuse).tick;
        Some(conditions)
    }

    /// Catches a Thing that names what it writes, which may not exist yet for the analysis to find.
    fn check_named(&self, parsed: &Parsed, writes: &[&Place]) {
        let in_query = parsed.relations().into_iter().map(|(schema, name, location)| Name {
            schema,
            name,
            offset: self.statement.query.origin(parsed.offset(location)),
        });
        for name in in_query.chain(self.statement.reads.iter().cloned()) {
            let Some(place) = writes.iter().find(|place| place.name == name.name) else { continue };
            let found = self.at(name.offset, "", || resolve(&name, Mode::None));
            let would_be_found = name
                .schema
                .as_ref()
                .map_or_else(|| settings::search_path().contains(&place.schema), |schema| *schema == place.schema);
            if found == place.taken_by && (found.is_some() || would_be_found) {
                cycle(&self.statement.name.name, &name.name).at(self.text, name.offset).raise();
            }
        }
    }

    fn reads(&self) -> Option<Query> {
        let table = |(number, name): (usize, &Name)| {
            let missing =
                || Error::new(Code::ERRCODE_UNDEFINED_TABLE, format!("relation \"{name}\" does not exist")).raise();
            let oid = self.at(name.offset, "READS takes the names of tables.", || {
                resolve(name, Mode::AccessShare).unwrap_or_else(missing)
            });
            format!("{} t{number}", catalog::qualified(oid))
        };
        let tables: Vec<_> = self.statement.reads.iter().enumerate().map(table).collect();
        let first = self.statement.reads.first()?;
        Some(self.at(first.offset, "READS takes the names of tables.", || {
            Parsed::one(&format!("SELECT FROM {}", tables.join(", "))).analyse()
        }))
    }
}

/// CURDATE() lives in the extension's schema.
fn analyse(parsed: &Parsed) -> Query {
    let path = settings::search_path().iter().map(|schema| quote_ident(schema) + ", ").collect::<String>() + "asql";
    settings::with(c"search_path", &path, || parsed.analyse())
}

pub fn resolve(name: &Name, mode: Mode) -> Option<Oid> {
    catalog::resolve(name.schema.as_deref(), &name.name, mode)
}

fn check_period(interval: &str) {
    if builtin::timestamp_plus(0, interval) <= 0 {
        Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, "EVERY must be longer than zero").raise();
    }
}

#[track_caller]
pub fn cycle(thing: &str, source: &str) -> Error {
    let message = format!("thing \"{thing}\" cannot read, directly or through others, a table that it writes");
    Error::new(Code::ERRCODE_INVALID_RECURSION, message)
        .with_detail(format!("That would make a cycle through \"{source}\"."))
        .with_hint("Read the tables behind it instead, or choose another name.")
}
