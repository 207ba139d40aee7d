//! `VERIFY THING`: sorts what a read gives and what the query gives together, and pairs them off.

use super::open_for_caller;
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
use crate::pg::memory::Memory;
use crate::pg::relation::Relation;
use crate::pg::rows::Sorter;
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
        let shape = &self.thing.shape;
        let types = &shape.types[..shape.visible];
        let (mut sorter, mut memory) =
            (Sorter::new(&[&[Type::INT8, Type::BOOL], types].concat(), false), Memory::scratch());
        let mut add = |row: &[Value], of_query: bool| {
            memory.turn(|| {
                sorter.push(&[&[shape.visible_hash(row).into(), of_query.into()], &row[..types.len()]].concat())
            })
        };
        rows(&mut |row| add(row, false));
        self.thing.run(|| self.thing.query.all(self.clock, &mut |row| add(row, true)));
        let (equalities, mut row, mut differences) =
            (types.iter().map(|&ty| Equality::of(ty)).collect::<Vec<_>>(), Vec::new(), 0);
        let mut more = sorter.next(&mut row);
        while more {
            memory.turn(|| {
                let (hash, mut unpaired) = (row[0].int(), Vec::<(bool, Vec<Value>)>::new());
                while more && row[0].int() == hash {
                    let (of_query, values) = (row[1].is_true(), &row[2..]);
                    let alike = |other: &[Value]| {
                        equalities
                            .iter()
                            .zip(values.iter().zip(other))
                            .all(|(equality, (&a, &b))| agree(equality, a, b))
                    };
                    match unpaired.iter().position(|(other_side, other)| *other_side != of_query && alike(other)) {
                        Some(at) => _ = unpaired.swap_remove(at),
                        None => unpaired
                            .push((of_query, types.iter().zip(values).map(|(ty, &value)| ty.copy(value)).collect())),
                    }
                    more = sorter.next(&mut row);
                }
                differences += unpaired.len();
                unpaired.iter().for_each(|(of_query, values)| {
                    self.out.push(&[&[if *of_query { "query" } else { side }.into()], &values[..]].concat())
                });
            });
        }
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
