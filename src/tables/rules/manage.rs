//! `CREATE RULES` and `DROP RULES`.

use super::checker::{check_type, runner};
use super::definition::{CONSTRAINT_NAME, Definition, Ruled};
use super::unique;
use crate::catalog::Settings;
use crate::pg::constraint::{CheckCall, Reader, StoredCheck, fields};
use crate::pg::error::{Code, Error, OrRaise, amend, found_or_skipped};
use crate::pg::lock::Mode;
use crate::pg::parse::literal_at;
use crate::pg::relation::Relation;
use crate::pg::value::Type;
use crate::pg::{Oid, catalog, spi};
use crate::rules::{self, Rule};
use crate::syntax::tables::{CreateRules, RuledColumn, WrittenRule};
use crate::syntax::{IfExists, Name, quote_ident};
use crate::tables::naming;

fn owned_table(text: &str, name: &Name) -> Result<Oid, Error> {
    naming::owned("table", text, name, |mode| naming::table(text, name, mode))
}

pub fn create(text: &str, statement: &CreateRules) {
    let name = &statement.table;
    let table = owned_table(text, name).or_raise();
    let old = StoredCheck::on(table);
    let exists = || Error::new(Code::ERRCODE_DUPLICATE_OBJECT, format!("table {name} already has rules"));
    match statement.if_exists {
        _ if old.is_empty() => {}
        IfExists::Skip => return exists().skip(),
        _ if old.iter().any(|check| check.is_inherited) => refuse_inherited(text, name),
        IfExists::Fail => {
            exists().with_hint("CREATE OR REPLACE RULES replaces them all.").at(text, name.offset).raise()
        }
        IfExists::Replace => {}
    }
    let definition = define(text, table, statement);
    let fields = || statement.fields.iter().zip(&definition.columns);
    let unique_fields = || fields().filter(|(_, ruled)| ruled.rules.contains(&Rule::Unique));
    let still_unique = Vec::from_iter(unique_fields().map(|(_, ruled)| ruled.column));
    let hint = "Keep UNIQUE on that column, or drop the foreign key first.";
    amend(|| remove(table, &old, &still_unique, false), |error| with_way_out(error, hint).at(text, name.offset));
    let locate = |error: Error| match serde_json::from_str::<serde_json::Value>(&error.detail()) {
        Ok(problems) if error.is(Code::ERRCODE_CHECK_VIOLATION) => {
            let column = statement.fields.iter().map(|field| &field.column).find(|at| problems.get(&at.text).is_some());
            let error =
                error.with_hint("A row that is already in the table breaks this rule. Mend or delete it first.");
            error.at(text, column.map_or(name.offset, |column| column.offset))
        }
        _ if error.is(Code::ERRCODE_DUPLICATE_OBJECT) => {
            error.with_hint("Drop the other rules that a partition or a child has.").at(text, name.offset)
        }
        _ => error.at(text, name.offset),
    };
    amend(|| spi::execute(&definition.sql(table, CONSTRAINT_NAME)), locate);
    for (field, ruled) in unique_fields() {
        let hint = "UNIQUE makes a unique constraint on this column alone, which the table and its rows must allow.";
        amend(|| unique::ensure(table, ruled.column), |error| error.or_hint(hint).at(text, field.column.offset));
    }
}

fn refuse_inherited(text: &str, name: &Name) -> ! {
    Error::new(Code::ERRCODE_INVALID_TABLE_DEFINITION, format!("table {name} inherits its rules"))
        .with_hint("Replace or drop them on its parent.")
        .at(text, name.offset)
        .raise()
}

/// PostgreSQL's own hint is about a statement that the user did not write.
fn with_way_out(error: Error, hint: &str) -> Error {
    if error.is(Code::ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST) { error.with_hint(hint) } else { error }
}

fn define(text: &str, table: Oid, statement: &CreateRules) -> Definition {
    let columns: Vec<_> = statement.fields.iter().map(|field| define_column(text, table, field)).collect();
    if let Err(refusal) = rules::compile(&Vec::from_iter(columns.iter().map(|ruled| ruled.rules.clone()))) {
        let (written, offset) = &statement.fields[refusal.field].rules[refusal.rule];
        let (code, offset) = match written {
            WrittenRule::Pattern(pattern) => (Code::ERRCODE_INVALID_REGULAR_EXPRESSION, pattern.offset),
            _ => (Code::ERRCODE_INVALID_PARAMETER_VALUE, *offset),
        };
        Error::new(code, refusal.message).with_hint(refusal.hint).at(text, offset).raise();
    }
    let most = CheckCall::MAX_COLUMNS_AND_FUNCTIONS;
    if columns.len() + columns.iter().filter(|ruled| ruled.function.is_some()).count() > most {
        Error::new(
            Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
            format!("rules can name at most {most} columns and functions"),
        )
        .with_hint("Use plain constraints for the others.")
        .at(text, statement.table.offset)
        .raise();
    }
    let settings = Settings::current();
    let search_path = settings.each().find(|(name, _)| *name == c"search_path").map(|(_, path)| path.to_owned());
    Definition { columns, search_path }
}

fn define_column(text: &str, table: Oid, field: &RuledColumn) -> Ruled {
    let (number, column) = naming::column(text, table, &field.column);
    if fields(&Relation::open(table, Mode::None)).iter().any(|own| own.number == number && own.is_virtual) {
        Error::new(
            Code::ERRCODE_FEATURE_NOT_SUPPORTED,
            format!("virtual column \"{}\" cannot have rules", column.name),
        )
        .with_hint("Put them on the columns that it is computed from, or make it STORED.")
        .at(text, field.column.offset)
        .raise();
    }
    let (reader, mut function) = (Reader::new(column.ty, []), None);
    let decode = |(written, offset): &(WrittenRule, usize)| {
        let rule = match written {
            WrittenRule::Complete(rule) => rule.clone(),
            WrittenRule::OneOf(words) => Rule::OneOf(literal_at(text, words)),
            WrittenRule::Pattern(pattern) => Rule::Pattern(literal_at(text, pattern)),
            WrittenRule::With(name) => {
                let owner = catalog::relation_owner(table).expect("it is locked");
                let callee = naming::function(text, name, column.ty, Type::TEXT, owner);
                runner(table, &callee).map_err(|error| error.at(text, name.offset)).or_raise();
                function = Some(callee.oid);
                Rule::With
            }
        };
        check_type(&rule, column.ty, &reader, || column.name.clone())
            .map_err(|error| error.at(text, *offset))
            .or_raise();
        rule
    };
    Ruled { column: number, rules: field.rules.iter().map(decode).collect(), function }
}

fn remove(table: Oid, checks: &[StoredCheck], still_unique: &[i16], cascade: bool) {
    let behaviour = if cascade { "CASCADE" } else { "RESTRICT" };
    for name in checks.iter().map(|check| check.name.clone()).chain(unique::made_except(table, still_unique)) {
        let (table, name) = (catalog::qualified(table), quote_ident(&name));
        spi::execute(&format!("ALTER TABLE {table} DROP CONSTRAINT {name} {behaviour}"));
    }
}

pub fn drop(text: &str, name: &Name, if_exists: bool, cascade: bool) {
    let has_none = || {
        Error::new(Code::ERRCODE_UNDEFINED_OBJECT, format!("table {name} has no rules"))
            .with_hint("SHOW RULES lists the tables that have some.")
            .at(text, name.offset)
    };
    let with_rules = |table| Some(StoredCheck::on(table)).filter(|checks| !checks.is_empty()).ok_or_else(has_none);
    let Some(checks) = found_or_skipped(owned_table(text, name).and_then(with_rules), if_exists) else {
        return;
    };
    if checks.iter().any(|check| check.is_inherited) {
        refuse_inherited(text, name);
    }
    let hint = "Drop the foreign key first, or write DROP RULES with CASCADE.";
    amend(|| remove(checks[0].table, &checks, &[], cascade), |error| with_way_out(error, hint).at(text, name.offset));
}
