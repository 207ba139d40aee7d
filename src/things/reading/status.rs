//! The columns of `asql.things`.

use super::reader::Reader;
use super::view_of;
use crate::catalog::{Face, Options, Parts, counters, registry, with_counters};
use crate::pg::fdw::{Order, Probe, Table};
use crate::pg::function::{Call, NOTHING};
use crate::pg::lock::{self, Claim, Mode};
use crate::pg::query::Range;
use crate::pg::relation::{Kind, Relation};
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, acl, catalog, inval, role};
use crate::syntax::quote_literal;
use crate::things::compile::{Source, Thing, load};
use crate::things::engine::{remedy, staleness};

/// The view of a Thing that the caller may know about.
pub fn visible_view(relation: Oid) -> Option<Oid> {
    lock::lock(relation, Mode::AccessShare);
    view_of(relation).filter(|_| acl::is_monitor() || acl::owns(relation) || acl::may_select(role::current(), relation))
}

/// `asql.thing_status(thing)`: no row for a caller without rights on it.
pub fn status(call: &Call) -> Value {
    let rows =
        call.rows(&[Type::TEXT, Type::INT8, Type::INT8, Type::INT8, Type::TEXT, Type::TEXT, Type::TEXT, Type::TEXT]);
    let relation = call.arg(0).oid();
    let Some((view, loaded)) = visible_view(relation).and_then(|view| Some((view, load(view)?))) else {
        return NOTHING;
    };
    let (thing, stale) = (loaded.thing.as_ref().ok(), staleness(view));
    let counters =
        Parts::of_view(view).find(Parts::VERSION).map(|sequence| counters(relation, sequence)).unwrap_or_default();
    let waiting_for = thing.filter(|_| stale.is_none()).map_or_else(|| remedy(view).into(), |thing| waiting_for(thing));
    let state = match stale {
        _ if registry().entry(view).is_some_and(|entry| entry.is_paused()) => "paused".into(),
        Some(reason) => format!("stale: {reason}"),
        None => "active".into(),
    };
    rows.push(&[
        state.as_str().into(),
        counters.version.into(),
        counters.recomputes.into(),
        counters.full_recomputes.into(),
        thing.map(|thing| thing.strategy()).into(),
        waiting_for.as_str().into(),
        thing.filter(|_| state != "active" && state != "paused").and_then(|thing| progress(thing)).as_deref().into(),
        definition(relation, view).as_deref().into(),
    ]);
    NOTHING
}

/// `asql.thing_size(thing)`: NULL while the Thing is stale, since counting would run its query.
pub fn count_rows(call: &Call) -> Value {
    let relation = call.arg(0).oid();
    let view = visible_view(relation)
        .filter(|&view| staleness(view).is_none() && !acl::row_security_applies(role::current(), relation));
    let mut count = 0_i64;
    view.map(|view| each_row(view, |_| count += 1)).map(|()| count).into()
}

/// Checks no privilege.
pub fn each_row(view: Oid, mut each: impl FnMut(&[Value])) {
    inval::catch_up();
    let Some(loaded) = load(view) else { return };
    let mut reader = Reader::new(loaded.usable(view), Snapshot::active());
    reader.start(Probe::Range(Vec::new()), Order::Any);
    while let Some(row) = reader.next() {
        each(row);
    }
}

pub fn can_reside(view: Oid) -> bool {
    load(view).is_some_and(|loaded| loaded.thing.as_ref().is_ok_and(|thing| thing.resident().is_some()))
}

fn waiting_for(thing: &Thing) -> String {
    let sources: Vec<_> = thing.sources.iter().map(|source| catalog::shortest_name(source.oid)).collect();
    let writes = (!sources.is_empty()).then(|| format!("a change to {}", sources.join(" or ")));
    let clock = thing
        .tick
        .map(|tick| format!("the clock, {}", tick.describe(thing.options.time_zone(), thing.options.every.as_deref())));
    Some(writes.into_iter().chain(clock).collect::<Vec<_>>().join("; "))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "nothing".into())
}

/// The planner's guess at the rows to read is that for the largest table.
fn progress(thing: &Thing) -> Option<String> {
    let counters = with_counters(thing.view, |counters| *counters);
    if !Claim::exists(thing.view) {
        return counters.has_failed.then(|| "failed, and will be tried again; see the server's log".into());
    }
    let size = |source: &Source| {
        source
            .tree
            .iter()
            .map(|&table| Relation::open(table, Mode::AccessShare))
            .filter(|table| table.kind() == Kind::Table)
            .map(|table| table.estimated_rows())
            .sum::<f64>()
    };
    Some(match (counters.rows_read, counters.rows_written) {
        (0, 0) => "running its query".into(),
        (read, 0) => {
            format!("read {read} of about {} rows", thing.sources.iter().map(size).fold(read as f64, f64::max).round())
        }
        (_, written) => format!("stored {written} rows"),
    })
}

fn tables_of(view: Oid) -> Vec<Oid> {
    let ranges = Relation::open(view, Mode::AccessShare).view_query().ranges();
    ranges
        .into_iter()
        .filter_map(|range| if let Range::Table(table) = range { table.is_read.then_some(table.oid) } else { None })
        .collect()
}

fn definition(relation: Oid, view: Oid) -> Option<String> {
    let (parts, options) = (Parts::of_view(view), Options::of(view)?);
    let entry = registry().entry(view).cloned();
    let (_, key) = Relation::open(view, Mode::AccessShare).columns().into_iter().next()?;
    let mut clauses = vec![format!(
        "CREATE THING {} KEY {}",
        catalog::shortest_name(relation),
        catalog::shortest_identifier(&key.name)
    )];
    // The column is not tracked, and may have been renamed or dropped since.
    let exists = |column: &&String| {
        entry
            .iter()
            .flat_map(|entry| &entry.sources)
            .chain([&view])
            .any(|&table| catalog::column_number(table, column).is_some())
    };
    clauses.extend(
        options
            .partition_by
            .as_ref()
            .filter(exists)
            .map(|column| format!("PARTITION BY {}", catalog::shortest_identifier(column))),
    );
    let reads = parts
        .find(Parts::READS)
        .map(|reads| tables_of(reads).into_iter().map(catalog::shortest_name).collect::<Vec<_>>());
    clauses.extend(reads.map(|reads| format!("READS {}", reads.join(", "))));
    let into = entry.map_or_else(|| parts.find_face(Face::Into), |entry| entry.links.into);
    clauses.extend(into.map(|table| format!("INTO {}", catalog::shortest_name(table))));
    clauses.push(format!("TIME ZONE {}", quote_literal(options.time_zone())));
    clauses.extend(options.every.as_deref().map(|every| format!("EVERY {}", quote_literal(every))));
    clauses.extend((options.keep_days > 0).then(|| format!("KEEP {} DAYS", options.keep_days)));
    let mut lines = vec![clauses.join(" ") + " AS", catalog::view_definition(view).trim().trim_end_matches(';').into()];
    lines.extend(options.paused.then(|| "WITH NO DATA".into()));
    let conditions = parts.find(Parts::WHEN).map(|part| Relation::open(part, Mode::AccessShare).view_query().outputs());
    for (edge, condition) in options.edges.iter().zip(conditions.unwrap_or_default()) {
        let (condition, label) =
            (condition.as_truth_test()?.0.sql_over(view), catalog::shortest_identifier(edge.label.as_ref()?));
        lines.push(format!("WHEN {condition} AS {label} {}{}", edge.text, if edge.shadow { " SHADOW" } else { "" }));
    }
    lines.extend(options.acts_on_resume.then(|| "ACT EXISTING".into()));
    Some(lines.join("\n"))
}
