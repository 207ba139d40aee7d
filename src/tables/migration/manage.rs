//! `CREATE MIGRATION` and `DROP MIGRATION`.

use super::LABEL;
use super::show::Migration;
use crate::pg::catalog::{self, Place};
use crate::pg::constraint::{Reader, type_name};
use crate::pg::error::{Code, Error, OrRaise, amend, found_or_skipped, pointing_at};
use crate::pg::lock::Mode;
use crate::pg::parse::literal_at;
use crate::pg::relation::Relation;
use crate::pg::value::{Column, Type};
use crate::pg::{Oid, acl, builtin, role, spi};
use crate::syntax::tables::{CreateMigration, Key};
use crate::syntax::{IfExists, Name, quote_ident, quote_literal};
use crate::tables::naming;
use crate::things::find_as;

fn owned(text: &str, name: &Name) -> Result<Oid, Error> {
    let is_migration = |view| catalog::label(view).as_deref() == Some(LABEL);
    naming::owned(LABEL, text, name, |mode| find_as(LABEL, text, name, mode, is_migration))
        .map_err(|error| error.with_hint("SHOW MIGRATIONS lists those that you can see."))
}

pub fn create(text: &str, statement: &CreateMigration) {
    let name = &statement.name;
    let place = pointing_at(text, name.offset, || Place::of(name.schema.as_deref(), &name.name));
    let old = match (place.taken_by, statement.if_exists) {
        (None, _) => None,
        (Some(_), IfExists::Skip) => return place.already_exists().skip(),
        (Some(_), IfExists::Replace) => {
            Some(owned(text, &Name { schema: Some(place.schema.clone()), ..name.clone() }).or_raise())
        }
        (Some(_), IfExists::Fail) => {
            let hint = "Choose another name. If it is a migration, CREATE OR REPLACE MIGRATION replaces it.";
            place.already_exists().at(text, name.offset).with_hint(hint).raise()
        }
    };
    let table = naming::table(text, &statement.table, Mode::AccessShare).or_raise();
    let (numbers, columns): (Vec<_>, Vec<_>) = Relation::open(table, Mode::None).columns().into_iter().unzip();
    if !acl::may_select_columns(role::current(), table, &numbers) {
        acl::denied(format!("permission denied for table {}", statement.table))
            .with_hint("A migration takes SELECT on its table.")
            .at(text, statement.table.offset)
            .raise();
    }
    let (_, document) = naming::column(text, table, &statement.column);
    let upgraded = upgrade_sql(text, statement, &document);
    let output = |column: &Column| match quote_ident(&column.name) {
        name if *column == document => format!("{upgraded} AS {name}"),
        name => name,
    };
    let (view, outputs) = (place.sql(), Vec::from_iter(columns.iter().map(output)).join(", "));
    let make = || {
        old.filter(|&old| Migration::of(old).is_some_and(|old| old.table == table))
            .into_iter()
            .for_each(|old| rename_columns(old, &columns));
        let (replace, table) = (if old.is_some() { "OR REPLACE" } else { "" }, catalog::qualified(table));
        spi::execute(&format!("CREATE {replace} VIEW {view} WITH (security_invoker) AS SELECT {outputs} FROM {table}"));
    };
    pointing_at(text, name.offset, make);
    catalog::set_label(catalog::find_relation(&place.schema, &place.name).expect("it was just made"), LABEL);
}

/// A view keeps the names that its table's columns once had, and replacing it cannot change them.
fn rename_columns(view: Oid, columns: &[Column]) {
    let old = Relation::open(view, Mode::None).columns();
    for ((_, old), new) in old.iter().zip(columns).filter(|((_, old), new)| old.name != new.name) {
        let [old, new] = [old, new].map(|column| quote_ident(&column.name));
        spi::execute(&format!("ALTER VIEW {} RENAME COLUMN {old} TO {new}", catalog::qualified(view)));
    }
}

fn upgrade_sql(text: &str, statement: &CreateMigration, document: &Column) -> String {
    if !Reader::new(document.ty, []).is_jsonb() {
        let message = format!("column \"{}\" is of type {}, not jsonb", document.name, type_name(document.ty));
        Error::new(Code::ERRCODE_DATATYPE_MISMATCH, message)
            .with_hint("Name the jsonb column that holds the documents.")
            .at(text, statement.column.offset)
            .raise();
    }
    let stored = quote_ident(&document.name);
    let input = statement.function.as_ref().map_or(stored.clone(), |name| {
        naming::function(text, name, document.ty, Type::JSONB, role::current());
        format!("CASE WHEN {stored} IS NOT NULL THEN {name}({stored}) END")
    });
    let [renames, defaults] = [renames(text, statement), defaults(text, statement)].map(|value| quote_literal(&value));
    format!("asql.migrate({input}, {renames}, {defaults})")
}

fn decode(text: &str, key: &Key) -> String {
    match key {
        Key::Word(word) => word.text.clone(),
        Key::String(literal) => literal_at(text, literal),
    }
}

fn refuse_key(text: &str, key: &Key, problem: &str, hint: &str) -> ! {
    Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, format!("key \"{}\" {problem}", decode(text, key)))
        .with_hint(hint)
        .at(text, key.offset())
        .raise()
}

/// As the text of an array.
fn renames(text: &str, statement: &CreateMigration) -> String {
    let mut keys = Vec::new();
    for (new, old) in &statement.renames {
        let pair = [new, old].map(|key| decode(text, key));
        if pair[0] == pair[1] {
            refuse_key(text, old, "is renamed to itself", "A key with capitals needs double quotes.");
        }
        keys.extend(pair.map(|key| format!("\"{}\"", key.replace('\\', "\\\\").replace('"', "\\\""))));
    }
    format!("{{{}}}", keys.join(","))
}

/// As the text of an object.
fn defaults(text: &str, statement: &CreateMigration) -> String {
    let mut members = std::collections::BTreeMap::new();
    for (key, literal) in &statement.defaults {
        let json = literal_at(text, literal);
        let hint = "A default is JSON, so a string has double quotes inside the single ones: '\"free\"'.";
        amend(|| builtin::jsonb(&json), |error| error.without_source().with_hint(hint).at(text, literal.offset));
        let name = serde_json::Value::from(decode(text, key)).to_string();
        if members.insert(name.clone(), format!("{name}: {json}")).is_some() {
            refuse_key(text, key, "has more than one default", "Write one DEFAULT for each key.");
        }
    }
    format!("{{{}}}", Vec::from_iter(members.into_values()).join(", "))
}

pub fn drop(text: &str, names: &[Name], if_exists: bool, cascade: bool) {
    let views = Vec::from_iter(names.iter().filter_map(|name| found_or_skipped(owned(text, name), if_exists)));
    pointing_at(text, names[0].offset, || catalog::drop_relations(&views, cascade));
}
