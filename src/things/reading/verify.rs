//! `VERIFY THING`: what a read gives against what the query gives.

use super::open_for_caller;
use super::pairing::Pairing;
use super::reader::Reader;
use super::show::{select_and_define, visible_columns};
use crate::catalog::registry;
use crate::pg::builtin::{self, FLOAT4OID, FLOAT8OID};
use crate::pg::catalog::regclass;
use crate::pg::cursor::Cursor;
use crate::pg::equality::Equality;
use crate::pg::fdw::{Order, Probe, Table};
use crate::pg::function::{Call, NOTHING, RowSet};
use crate::pg::lock::Mode;
use crate::pg::relation::Relation;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Column, Type, Value};
use crate::pg::{Oid, xact};
use crate::things::compile::Thing;
use crate::things::engine::fits_into;

pub fn verify_sql(relation: Oid) -> String {
    let columns = [vec![Column::new("_side", Type::TEXT)], visible_columns(relation)].concat();
    let (list, definitions) = select_and_define(&columns);
    format!("SELECT {list} FROM asql.thing_differences({}) AS {definitions}", regclass(relation))
}

/// `asql.thing_differences(thing)`.
pub fn verify(call: &Call) -> Value {
    let (thing, snapshot) = (open_for_caller(call.arg(0).oid()), Snapshot::active());
    let out = call.rows(&[&[Type::TEXT], &thing.shape.types[..thing.shape.visible]].concat());
    let mut reader = Reader::new(thing.clone(), snapshot);
    // A build in this transaction leaves later rows in the table than an old snapshot's query sees.
    let into = registry()
        .entry(thing.view)
        .and_then(|entry| entry.links.into)
        .filter(|_| reader.has_only_stored_rows() && !xact::has_written());
    let comparison = Comparison { thing: &thing, clock: reader.clock, out };
    reader.start(Probe::Range(Vec::new()), Order::Any);
    let differences = comparison.run("stored", |add| {
        while let Some(row) = reader.next() {
            add(row);
        }
    });
    if let Some(table) =
        into.filter(|&table| differences == 0 && fits_into(&Relation::open(table, Mode::AccessShare), &thing))
    {
        let mut cursor = Cursor::open(table, Oid::INVALID, Mode::AccessShare, snapshot);
        cursor.scan_all();
        comparison.run("into", |add| {
            while cursor.advance() {
                add(cursor.row());
            }
        });
    }
    NOTHING
}

struct Comparison<'a> {
    thing: &'a Thing,
    clock: Value,
    out: RowSet,
}

impl Comparison<'_> {
    /// Reports, and counts, the rows of either side that the other lacks.
    fn run(&self, side: &str, rows: impl FnOnce(&mut dyn FnMut(&[Value]))) -> usize {
        let (mut pairing, mut differences) = (Pairing::new(&self.thing.shape, self.thing.shape.visible), 0);
        rows(&mut |row| pairing.add(row, false));
        self.thing.run(|| self.thing.query.all(self.clock, &mut |row| pairing.add(row, true)));
        pairing.finish(agree, |unpaired| {
            for (side, rows) in [side, "query"].into_iter().zip(unpaired) {
                differences += rows.len();
                rows.iter().for_each(|values| self.out.push(&[&[side.into()], &values[..]].concat()));
            }
        });
        differences
    }
}

/// The query rounds a float sum at every row, and a Thing only once.
fn agree(equality: &Equality, a: Value, b: Value) -> bool {
    let tolerance = match equality.base() {
        FLOAT4OID => 1e-4,
        FLOAT8OID => 1e-10,
        _ => return equality.ty.same_image(a, b) || equality.equal(a, b),
    };
    let [x, y] = [a, b].map(|value| builtin::to_float(&equality.ty, value));
    equality.equal(a, b)
        || !a.is_null() && !b.is_null() && (x - y).is_finite() && (x - y).abs() <= tolerance * x.abs().max(y.abs())
}
