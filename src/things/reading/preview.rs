//! `WHAT IF`. The statements run in a rehearsal, where each Thing's touched keys are read like any of a
//! transaction's own writes. After the rollback, the same snapshot gives those keys as they were.

use super::pairing::Pairing;
use super::reader::Reader;
use super::show::visible_columns;
use crate::catalog::{now, registry};
use crate::pg::builtin::RowType;
use crate::pg::error::{Code, Error, amend, rehearse};
use crate::pg::fdw::{Order, Probe, Table};
use crate::pg::function::{Call, NOTHING, RowSet};
use crate::pg::lock::{self, Mode};
use crate::pg::memory::Memory;
use crate::pg::parse::{self, Parsed};
use crate::pg::rows::RowStore;
use crate::pg::snapshot::{Pinned, Snapshot};
use crate::pg::value::{Type, Value};
use crate::pg::{HashSet, Oid, catalog, inval, spi, xact};
use crate::syntax::{Fragment, quote_literal};
use crate::things::compile::{Thing, change_name, compiled};
use crate::things::engine::{
    Touched, before_reading, due, may_act, own_changes, sees_early_settles, staleness, survey,
};
use std::rc::Rc;

fn check(statement: &str) {
    if parse::split(statement).len() > 1 || !Parsed::one(statement).changes_rows() {
        let error =
            Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "WHAT IF takes only INSERT, UPDATE, DELETE and MERGE");
        error.with_hint("Write statements that change rows.").raise();
    }
}

pub fn what_if_sql(text: &str, statements: &[Fragment], parameters: u16) -> String {
    statements
        .iter()
        .for_each(|statement| amend(|| check(&statement.text), |error| error.traced(&statement.clone().into(), text)));
    let literals: Vec<_> = statements.iter().map(|statement| quote_literal(&statement.text)).collect();
    let parameters: String = (1..=parameters).map(|number| format!(", ${number}")).collect();
    format!("SELECT * FROM asql.what_if(ARRAY[{}]{parameters}) ORDER BY 1, 2", literals.join(", "))
}

struct Preview {
    relation: Oid,
    thing: Rc<Thing>,
    touched: Touched,
    after: RowStore,
    /// Then the rows before come from the query too, which rounds float sums in its own way.
    ran_query: bool,
}

/// `asql.what_if(statements, parameters...)`.
pub fn what_if(call: &Call) -> Value {
    let out = call.rows(&[Type::TEXT, Type::TEXT, Type::TEXT, Type::JSONB, Type::JSONB, Type::TEXT]);
    let statements: Vec<String> =
        call.required(0, "the statements").elements().into_iter().filter_map(Value::present).map(Value::text).collect();
    statements.iter().for_each(|statement| check(statement));
    let parameters: Vec<_> =
        call.arg_equalities().iter().map(|equality| equality.ty).zip(call.args()).skip(1).collect();
    xact::next_command();
    let earlier = Pinned::statement();
    let (previews, snapshot) = rehearse(|outside| {
        statements.iter().for_each(|sql| spi::perform(sql, &parameters));
        spi::execute("SET CONSTRAINTS ALL IMMEDIATE");
        xact::end_command();
        let mut snapshot = outside.run(Pinned::statement);
        let mut previews = find_touched(snapshot.get(), sees_early_settles(earlier.get()));
        // A Thing that reads an INTO table would otherwise be given a later snapshot half way.
        let relations: Vec<Oid> = previews.iter().flat_map(|preview| preview.thing.source_relations()).collect();
        if before_reading(&mut relations.into_iter(), snapshot.get()) {
            outside.run(|| snapshot = Pinned::statement());
        }
        let mut memory = Memory::scratch();
        for Preview { thing, touched, after, ran_query, .. } in &mut previews {
            // Copies, since the rollback frees the toasted values.
            let copy = |row: &[Value]| {
                thing.shape.types.iter().zip(row).map(|(ty, &value)| ty.copy(value)).collect::<Vec<_>>()
            };
            let reader = Reader::new(thing.clone(), snapshot.get()).within_snapshot();
            *ran_query = read(reader, touched, |row| memory.turn(|| after.push(&copy(row))));
        }
        (previews, snapshot)
    });
    rehearse(|_| previews.iter().for_each(|preview| preview.report(snapshot.get(), &out)));
    NOTHING
}

/// Those that the caller may read. If the statements settled something early, its changes are no longer known.
fn find_touched(snapshot: Snapshot, knows_changes: bool) -> Vec<Preview> {
    // The registry must be no older than the snapshot.
    inval::catch_up();
    let registry = registry();
    let (mut changed, mut previews) = (HashSet::default(), Vec::new());
    for entry in registry.ranked() {
        let (view, relation, changes) = (entry.links.view, entry.links.thing, due(entry.links.view));
        let is_written = entry.tables.iter().any(|&table| lock::is_held(table, Mode::RowExclusive));
        let reads_changed = entry
            .sources
            .iter()
            .filter_map(|&source| registry.behind(source))
            .any(|upstream| changed.contains(&upstream.links.view));
        let is_unknown = is_written && (!knows_changes || entry.is_paused());
        if changes.is_empty() && !is_unknown && !reads_changed {
            continue;
        }
        changed.insert(view);
        lock::lock(relation, Mode::AccessShare);
        let Some(thing) = compiled(view).filter(|_| super::may_read(relation)) else {
            continue;
        };
        let mut touched = Touched::new(&thing);
        // An INTO table tells its readers only when it is written.
        let follows_chain =
            || knows_changes && registry.upstream(&entry.sources).iter().all(|entry| entry.links.into.is_none());
        let changes = if reads_changed {
            follows_chain().then(|| own_changes(entry, &thing, snapshot)).flatten()
        } else {
            Some(changes)
        };
        match changes.filter(|_| !is_unknown) {
            Some(changes) => {
                let clock = if staleness(view).is_some() { now() } else { entry.clock };
                thing.run(|| snapshot.run(|| touched.add_work(&thing, survey(&thing, &changes, clock.into(), None))));
            }
            None => touched.add_all(),
        }
        let after = RowStore::spill_file(&thing.shape.types);
        previews.push(Preview { relation, thing, touched, after, ran_query: false });
    }
    previews
}

/// Says whether that ran the query.
fn read(mut reader: Reader, touched: &Touched, mut each: impl FnMut(&[Value])) -> bool {
    reader.start(touched.keys().map_or(Probe::Range(Vec::new()), |keys| Probe::Keys(keys.keys().to_vec())), Order::Any);
    while let Some(row) = reader.next() {
        each(row);
    }
    reader.runs_query()
}

impl Preview {
    fn report(&self, snapshot: Snapshot, out: &RowSet) {
        let (thing, shape) = (&self.thing, &self.thing.shape);
        lock::lock(self.relation, Mode::AccessShare);
        let columns = visible_columns(self.relation);
        if !columns.iter().map(|column| column.ty).eq(shape.types[..shape.visible].iter().copied()) {
            Error::new(Code::ERRCODE_T_R_SERIALIZATION_FAILURE, "a thing was replaced during WHAT IF").raise();
        }
        let mut pairing = Pairing::new(shape, shape.types.len());
        let reader = Reader::new(thing.clone(), snapshot).within_snapshot();
        read(if self.ran_query { reader.by_query() } else { reader }, &self.touched, |row| pairing.add(row, false));
        self.after.for_each(|row| pairing.add(row, true));
        let (name, row_type) = (catalog::shortest_name(self.relation), RowType::new(&columns));
        let is_kept = registry().upstream(&[self.relation]).iter().all(|entry| entry.is_set || entry.stale.is_none());
        let edges = if is_kept && may_act(self.relation, true) { &thing.options.edges[..] } else { &[] };
        let show = |before: Option<&[Value]>, after: Option<&[Value]>| {
            if before.zip(after).is_some_and(|(before, after)| shape.same_values(before, after, shape.shown)) {
                return;
            }
            let fired = edges.iter().filter(|edge| edge.fires(before, after));
            let acts: Vec<_> =
                fired.map(|edge| edge.act.clone() + if edge.shadow { " (shadow)" } else { "" }).collect();
            let key = after.or(before).and_then(|row| row[0].present()).map(|key| shape.key().ty.display(key));
            out.push(&[
                name.as_str().into(),
                key.as_deref().into(),
                change_name(before, after).into(),
                row_type.jsonb(before),
                row_type.jsonb(after),
                Some(acts.join(", ")).filter(|acts| !acts.is_empty()).as_deref().into(),
            ]);
        };
        pairing.finish(
            |equality, a, b| equality.ty.same_image(a, b),
            |[before, mut after]| {
                for old in &before {
                    let is_its = |new: &Vec<Value>| shape.same_group(old, new);
                    show(Some(old), after.iter().position(is_its).map(|at| after.swap_remove(at)).as_deref());
                }
                after.iter().for_each(|new| show(None, Some(new)));
            },
        );
    }
}
