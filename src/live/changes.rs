//! `asql.changes(relation, since)`. The log says which keys; their rows are read as the caller.

use super::cursor::{self, Seen};
use crate::feed::{self, Live, SQL, lives};
use crate::pg::builtin::RowType;
use crate::pg::cursor::Cursor;
use crate::pg::equality::Equality;
use crate::pg::error::{Code, Error};
use crate::pg::function::{Call, NOTHING};
use crate::pg::lock::Mode;
use crate::pg::memory::Memory;
use crate::pg::parse::Parsed;
use crate::pg::plan::Plan;
use crate::pg::prepared::Parameter;
use crate::pg::relation::{Kind, Relation};
use crate::pg::role::{self, RunAs};
use crate::pg::rows::{RowStore, Sorter};
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Column, Type, Value, take_row};
use crate::pg::{Oid, acl, catalog};
use crate::syntax::quote_ident;
use crate::things;
use std::cell::{LazyCell, OnceCell};

/// As the active snapshot sees it, with how far its log has been pruned.
fn state(relation: &Relation) -> (Live, i64) {
    let refuse =
        |message, hint| Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(hint).raise();
    let (name, lives) = (relation.name(), lives());
    let Some((table, latest)) =
        lives.table.zip(lives.of(relation.oid()).filter(|live| live.relation == relation.oid()))
    else {
        refuse(format!("\"{name}\" is not live"), "Run CREATE LIVE on it.")
    };
    if latest.key.is_empty() {
        refuse(format!("\"{name}\" has no primary key"), "Followers tell rows apart by it.");
    }
    let mut cursor = Cursor::open(table, Oid::INVALID, Mode::AccessShare, Snapshot::active());
    cursor.scan_all();
    while cursor.advance() {
        if cursor.row()[0].oid() == relation.oid() && cursor.row()[1].int() == latest.epoch {
            return Live::read(cursor.row());
        }
    }
    let message = format!("\"{name}\" was altered, or made live, after this snapshot was taken");
    Error::new(Code::ERRCODE_T_R_SERIALIZATION_FAILURE, message).with_hint("Try again.").raise()
}

/// The plan never sees the values, which may be of rows that are hidden from the caller.
fn plan(sql: &str, parameters: &[Column]) -> Plan {
    let types: Vec<Type> = parameters.iter().map(|column| column.ty).collect();
    let caller = RunAs::new(role::current(), []);
    Plan::new(&caller, || {
        crate::pg::settings::with(c"search_path", "pg_catalog, pg_temp", || Parsed::one(sql).analyse_with(&types))
            .expand()
    })
}

fn run(plan: &Plan, columns: &[Column], values: &[Value], mut each: impl FnMut(&[Value])) {
    let parameters: Vec<_> = columns.iter().map(|column| column.ty).zip(values.iter().copied()).collect();
    plan.run(&parameters, &[], &|error| error, &mut |row| {
        each(row);
        true
    });
}

struct Reading {
    relation: Oid,
    key: Vec<Column>,
    columns: Vec<Column>,
    /// Selects the key's columns, and then the row as `jsonb`.
    select: String,
}

impl Reading {
    fn new(relation: &Relation, live: &Live) -> Self {
        let (numbers, columns): (Vec<i16>, Vec<Column>) = relation.columns().into_iter().unzip();
        let key: Vec<Column> =
            live.key.iter().filter_map(|number| Some(columns[numbers.binary_search(number).ok()?].clone())).collect();
        let list: String = key.iter().map(|column| format!("t.{}, ", quote_ident(&column.name))).collect();
        let only = if relation.kind() == Kind::Table { "ONLY " } else { "" };
        let select = format!("SELECT {list}to_jsonb(t.*) FROM {only}{} t", catalog::qualified(relation.oid()));
        Self { relation: relation.oid(), key, columns, select }
    }

    /// Only the key of a Thing can be NULL.
    fn by_key(&self, is_null: impl Fn(usize) -> bool) -> Plan {
        let test = |(at, column): (usize, &Column)| {
            let name = format!("t.{}", quote_ident(&column.name));
            if is_null(at) {
                format!("{name} IS NOT DISTINCT FROM NULL")
            } else {
                Equality::of(column.ty).sql(&name, &format!("${}", at + 1))
            }
        };
        let tests: Vec<_> = self.key.iter().enumerate().map(test).collect();
        plan(&format!("{} WHERE {}", self.select, tests.join(" AND ")), &self.key)
    }

    /// Gives a row if the policies let the caller read the row in the parameters.
    fn policies(&self) -> Plan {
        let condition =
            SQL.one("policies", &[self.relation.typed(), role::current().typed()]).map(Value::text).unwrap_or_default();
        let column = |(number, column): (usize, &Column)| {
            format!("${number}{} AS {}", column.ty.collate_clause(), quote_ident(&column.name))
        };
        let list: Vec<_> = (1..).zip(&self.columns).map(column).collect();
        let name = quote_ident(&catalog::name(self.relation));
        plan(&format!("SELECT FROM (SELECT {}) {name} WHERE {condition}", list.join(", ")), &self.columns)
    }

    /// `changed` has each key's image, with that of an old row. Rows that are gone come first, since to a
    /// follower two keys may look alike that differ here, as 1.0 and 1.00 do.
    fn each_changed(&self, mut changed: Sorter, mut each: impl FnMut(&[Value], Value)) {
        let types = |columns: &[Column]| columns.iter().map(|column| column.ty).collect::<Vec<_>>();
        let (key_types, row_types) = (types(&self.key), types(&self.columns));
        let (usual, policies) = (OnceCell::new(), LazyCell::new(|| self.policies()));
        let is_limited = acl::row_security_applies(role::current(), self.relation);
        let (mut present, mut memory) = (RowStore::new(&[&key_types[..], &[Type::JSONB]].concat()), Memory::scratch());
        let mut entry = Vec::new();
        let mut more = changed.next(&mut entry);
        while more {
            memory.turn(|| {
                let image = Type::BYTEA.image(&entry[0]).to_vec();
                let key: Vec<Value> = take_row(&image, &key_types).collect();
                let special = key.iter().any(|value| value.is_null()).then(|| self.by_key(|at| key[at].is_null()));
                let mut is_gone = true;
                run(
                    special.as_ref().unwrap_or_else(|| usual.get_or_init(|| self.by_key(|_| false))),
                    &self.key,
                    &key,
                    |row| {
                        if key_types.iter().zip(&key).zip(row).all(|((ty, &asked), &found)| ty.same_image(asked, found))
                        {
                            is_gone = false;
                            present.push(row);
                        }
                    },
                );
                let mut was_readable = !is_limited;
                while more && Type::BYTEA.image(&entry[0]) == image {
                    let old_row = Type::BYTEA.image(&entry[1]);
                    if is_gone && !was_readable && !old_row.is_empty() {
                        run(&policies, &self.columns, &take_row(old_row, &row_types).collect::<Vec<_>>(), |_| {
                            was_readable = true
                        });
                    }
                    more = changed.next(&mut entry);
                }
                if is_gone && was_readable {
                    each(&key, Value::NULL);
                }
            });
        }
        present.for_each(|row| memory.turn(|| each(row, row[key_types.len()])));
    }
}

pub fn changes(call: &Call) -> Value {
    let out = call.rows(&[Type::TEXT, Type::JSONB, Type::JSONB]);
    let relation = Relation::open(call.required(0, "the relation").oid(), Mode::AccessShare);
    if !acl::may_select_columns(role::current(), relation.oid(), &relation.column_numbers()) {
        acl::denied(format!("permission denied for \"{}\"", relation.name()))
            .with_hint("It takes SELECT on all its columns.")
            .raise();
    }
    let (live, pruned) = state(&relation);
    let (reading, next) = (Reading::new(&relation, &live), Value::from(cursor::current(&live).as_str()));
    let key_type = RowType::new(&reading.key);
    let emit = |key: &[Value], row: Value| out.push(&[next, key_type.jsonb(Some(key)), row]);
    things::as_stored(relation.oid(), || match call.arg(1).present() {
        None => run(&plan(&reading.select, &[]), &[], &[], |row| emit(row, row[reading.key.len()])),
        Some(since) => {
            let (seen, mut changed) = (Seen::of(&since.text(), &live, pruned), Sorter::new(&[Type::BYTEA; 2], false));
            feed::each_entry(
                &live,
                seen.oldest_unseen,
                |transaction| !seen.contains(transaction),
                |entry| changed.push(&[entry.key, entry.old_row].map(Value::bytea)),
            );
            reading.each_changed(changed, emit);
        }
    });
    NOTHING
}
