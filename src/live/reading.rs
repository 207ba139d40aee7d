//! The rows of a live relation, all or by their keys, as the caller sees them.

use super::policies::Policies;
use super::query::Query;
use crate::feed::{Entry, Live};
use crate::pg::equality::Equality;
use crate::pg::error::check_for_interrupts;
use crate::pg::memory::Memory;
use crate::pg::relation::{Kind, Relation};
use crate::pg::rows::{RowStore, Sorter};
use crate::pg::value::{Column, Type, Value, put_row, take_row};
use crate::pg::{acl, catalog, role};
use crate::syntax::quote_ident;
use std::cell::LazyCell;
use std::collections::BTreeMap;

/// Values by the image of a key, in a file if they are many.
struct ByKey(Sorter);

impl ByKey {
    fn new(ty: Type) -> Self {
        Self(Sorter::new(&[Type::BYTEA, ty], false))
    }

    fn push(&mut self, image: &[u8], value: Value) {
        self.0.push(&[Value::bytea(image), value]);
    }

    /// `each` gets each image with the first of its values, and then with the others until it says that it is done.
    fn for_each(mut self, mut each: impl FnMut(&[u8], Value) -> bool) {
        let (mut memory, mut pair, mut done) = (Memory::scratch(), Vec::new(), None::<Vec<u8>>);
        while self.0.next(&mut pair) {
            check_for_interrupts();
            memory.turn(|| {
                let image = Type::BYTEA.image(&pair[0]);
                if done.as_deref() != Some(image) && each(image, pair[1]) {
                    done = Some(image.to_vec());
                }
            });
        }
    }
}

/// The log's entries.
pub struct Changed(ByKey);

impl Changed {
    pub fn new() -> Self {
        Self(ByKey::new(Type::BYTEA))
    }

    pub fn push(&mut self, entry: Entry) {
        self.0.push(entry.key, Value::bytea(entry.old_row));
    }
}

pub struct Reading<'a> {
    relation: &'a Relation,
    pub key: Vec<Column>,
    key_types: Vec<Type>,
    /// The key's columns of `t`, and then its row as `jsonb`.
    outputs: String,
    /// The relation, as `t`.
    from: String,
}

impl<'a> Reading<'a> {
    pub fn new(relation: &'a Relation, live: &Live) -> Self {
        let columns = relation.columns();
        let column = |number| Some(columns.iter().find(|(own, _)| own == number)?.1.clone());
        let key: Vec<Column> = live.key.iter().filter_map(column).collect();
        let list: String = key.iter().map(|column| format!("t.{}, ", quote_ident(&column.name))).collect();
        let only = if relation.kind() == Kind::Table { "ONLY " } else { "" };
        Self {
            relation,
            key_types: key.iter().map(|column| column.ty).collect(),
            key,
            outputs: list + "to_jsonb(t.*)",
            from: format!("{only}{} t", catalog::qualified(relation.oid())),
        }
    }

    pub fn each_row(&self, mut each: impl FnMut(&[Value], Value)) {
        let sql = format!("SELECT {} FROM {}", self.outputs, self.from);
        Query::new(&sql, role::current(), &[], None).run([], |row| each(row, row[self.key.len()]));
    }

    /// Rows that are gone come first, since two keys that differ here may look alike to a follower, as 1.0 and
    /// 1.00 do.
    pub fn each_changed(&self, changed: Changed, mut each: impl FnMut(&[Value], Value)) {
        let (width, mut present) = (self.key.len(), ByKey::new(Type::JSONB));
        for (nulls, asked) in self.keys_to_ask_for(changed) {
            Query::new(&self.join(&nulls), role::current(), &[], Some(&asked)).run([], |row| {
                let (is_known, asked, found, row) = (row[0], &row[1..=width], &row[width + 1..], row[2 * width + 1]);
                let [asked_image, found_image] = [asked, found].map(|key| self.image(key));
                if is_known.is_true() && (row.is_null() || asked_image != found_image) {
                    each(asked, Value::NULL);
                }
                row.present().into_iter().for_each(|row| present.push(&found_image, row));
            });
        }
        present.for_each(|image, row| {
            each(&take_row(image, &self.key_types).collect::<Vec<_>>(), row);
            true
        });
    }

    fn image(&self, key: &[Value]) -> Vec<u8> {
        let mut image = Vec::new();
        put_row(&mut image, &self.key_types, key.iter().copied());
        image
    }

    /// Each key after whether the caller may know that it existed, grouped by which of its columns are NULL,
    /// as those of a Thing can be.
    fn keys_to_ask_for(&self, Changed(changed): Changed) -> BTreeMap<Vec<bool>, RowStore> {
        let (types, row_types) = ([&[Type::BOOL], &self.key_types[..]].concat(), Vec::from_iter(self.relation.types()));
        let is_limited = acl::row_security_applies(role::current(), self.relation.oid());
        let (home, policies) = (Memory::current(), LazyCell::new(|| Policies::new(self.relation, &row_types)));
        let (mut all, mut last_unknown) = (BTreeMap::new(), None::<Vec<u8>>);
        changed.for_each(|image, old_row| {
            let old_row = Type::BYTEA.image(&old_row);
            let is_known = !is_limited || !old_row.is_empty() && policies.pass(old_row);
            // A key that is not known may come once more, as known.
            if is_known || last_unknown.replace(image.to_vec()).is_none_or(|last| last != image) {
                let row: Vec<Value> = [is_known.into()].into_iter().chain(take_row(image, &self.key_types)).collect();
                let nulls = row[1..].iter().map(|value| value.is_null()).collect();
                all.entry(nulls).or_insert_with(|| home.run(|| RowStore::new(&types))).push(&row);
            }
            is_known
        });
        all
    }

    /// One join, so that the planner chooses between lookups and a scan. Lookups alone would each scan the table
    /// where row security forbids the key's index.
    fn join(&self, nulls: &[bool]) -> String {
        let test = |(at, column): (usize, &Column)| {
            let name = format!("t.{}", quote_ident(&column.name));
            match nulls[at] {
                true => format!("{name} IS NOT DISTINCT FROM NULL"),
                false => Equality::of(column.ty).sql(&name, &format!("c.key{at}")),
            }
        };
        let tests: Vec<_> = self.key.iter().enumerate().map(test).collect();
        let names: String = (0..self.key.len()).map(|at| format!(", key{at}")).collect();
        let (outputs, from, tests) = (&self.outputs, &self.from, tests.join(" AND "));
        format!("SELECT c.*, {outputs} FROM changes0 c (is_known{names}) LEFT JOIN {from} ON {tests}")
    }
}
