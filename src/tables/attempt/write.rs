//! The statement that a `try_*` call stands for.

use super::constraints;
use crate::pg::constraint::{Field, Violation, fields, overhear};
use crate::pg::error::{Code, Error};
use crate::pg::lock::Mode;
use crate::pg::relation::{Kind, Relation};
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, acl, catalog, role, spi, xact};
use crate::tables::naming::is_table;

pub struct Target {
    pub oid: Oid,
    pub fields: Vec<Field>,
    pub is_partitioned: bool,
}

/// The row that is meant.
pub struct Key<'a> {
    pub field: &'a Field,
    /// The primary key's own equality, whatever the `search_path`.
    equals: String,
    /// NULL if the id is no value of the key's type, so that it finds no row.
    pub id: Value,
}

impl Target {
    pub fn open(oid: Oid, function: &str) -> Self {
        xact::refuse_if_read_only(function);
        let Some(table) = Relation::try_open(oid, Mode::RowExclusive).filter(is_table) else {
            let name = catalog::relation_name(oid).unwrap_or_else(|| oid.to_u32().to_string());
            Error::new(Code::ERRCODE_WRONG_OBJECT_TYPE, format!("\"{name}\" is not a table"))
                .with_hint(format!("{function} takes a plain or partitioned table."))
                .raise()
        };
        Self { oid, fields: fields(&table), is_partitioned: table.kind() == Kind::Partitioned }
    }

    pub fn field(&self, number: i16) -> Option<&Field> {
        self.fields.iter().find(|field| field.number == number)
    }

    pub fn key(&self, id: Option<&str>) -> Key<'_> {
        let (column, equals) = constraints::primary_key(self.oid).unwrap_or_else(|| {
            let message = format!("table {} has no primary key of one column", catalog::shortest_name(self.oid));
            Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .with_hint("Add one, or use UPDATE.")
                .raise()
        });
        let field = self.field(column).expect("a key's column exists");
        let id = id.and_then(|id| super::input::converted(|| field.value_of(id)).ok());
        Key { field, equals, id: id.unwrap_or(Value::NULL) }
    }
}

pub enum Manner<'a> {
    Add,
    /// If it replaces, the fields that are not given go back to their defaults.
    Change {
        key: Key<'a>,
        replaces: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Assigned {
    Given(Value),
    Default,
    /// It was given, but cannot be stored.
    Unusable,
}

pub struct Write<'a> {
    pub target: &'a Target,
    pub manner: Manner<'a>,
    pub assignments: Vec<(&'a Field, Assigned)>,
}

/// The parameters of a statement that is being written.
#[derive(Default)]
pub struct Parameters(pub Vec<(Type, Value)>);

impl Parameters {
    pub fn add(&mut self, field: &Field, value: Value) -> String {
        self.0.push((field.ty, value));
        format!("${}", self.0.len())
    }
}

impl Key<'_> {
    pub fn condition(&self, parameters: &mut Parameters) -> String {
        format!("t.{} {} {}", self.field.sql(), self.equals, parameters.add(self.field, self.id))
    }
}

impl Write<'_> {
    /// The columns of `t` that the caller may read, as JSON.
    fn readable_row(&self) -> String {
        let readable = self.target.fields.iter().filter(|field| field.is_readable);
        let columns = Vec::from_iter(readable.map(|field| format!("t.{}", field.sql()))).join(", ");
        format!("(SELECT pg_catalog.to_jsonb(r.*) FROM (SELECT {columns}) r)")
    }

    fn statement(&self, result: &str) -> (String, Parameters) {
        let (table, mut parameters) = (catalog::qualified(self.target.oid), Parameters::default());
        let assignment = |&(field, assigned): &(&Field, Assigned)| match assigned {
            Assigned::Given(value) => (field.sql(), parameters.add(field, value)),
            Assigned::Default | Assigned::Unusable => (field.sql(), "DEFAULT".to_owned()),
        };
        let (columns, values): (Vec<_>, Vec<_>) = self.assignments.iter().map(assignment).unzip();
        let (columns, values) = (columns.join(", "), values.join(", "));
        let sql = match (&self.manner, self.assignments.is_empty()) {
            (Manner::Add, true) => format!("INSERT INTO {table} AS t DEFAULT VALUES RETURNING {result}"),
            (Manner::Add, false) => {
                format!("INSERT INTO {table} AS t ({columns}) VALUES ({values}) RETURNING {result}")
            }
            (Manner::Change { key, .. }, true) => self.search(key, result, &mut parameters),
            (Manner::Change { key, .. }, false) => {
                let condition = key.condition(&mut parameters);
                format!("UPDATE {table} t SET ({columns}) = ROW({values}) WHERE {condition} RETURNING {result}")
            }
        };
        (sql, parameters)
    }

    /// The lock brings the privileges and the policies of an `UPDATE` with it.
    fn search(&self, key: &Key, result: &str, parameters: &mut Parameters) -> String {
        let (table, condition) = (catalog::qualified(self.target.oid), key.condition(parameters));
        format!("SELECT {result} FROM {table} t WHERE {condition} FOR KEY SHARE OF t")
    }

    /// The row as JSON, or `None` if there is none to change.
    pub fn run(&self) -> Option<String> {
        self.run_returning(&self.readable_row())
    }

    fn run_returning(&self, result: &str) -> Option<String> {
        let (sql, parameters) = self.statement(result);
        // A trigger may have put a new row elsewhere.
        spi::texts(&sql, &parameters.0).pop().or_else(|| matches!(self.manner, Manner::Add).then(|| "{}".into()))
    }

    /// Row security may let the caller add a row that it cannot read back.
    pub fn retry_unseen(&self, violation: Violation) -> Result<Option<String>, Violation> {
        let may_be_unseen = matches!(self.manner, Manner::Add)
            && violation.error.is(Code::ERRCODE_INSUFFICIENT_PRIVILEGE)
            && acl::row_security_applies(role::current(), self.target.oid);
        if may_be_unseen { overhear(|| self.run_returning("'{}'")) } else { Err(violation) }
    }

    /// Fails as the statement would, without running it.
    pub fn check_privileges(&self) {
        let (sql, parameters) = self.statement("NULL");
        spi::texts(&format!("EXPLAIN (COSTS OFF) {sql}"), &parameters.0);
    }

    pub fn has_a_row(&self) -> bool {
        let Manner::Change { key, .. } = &self.manner else { return true };
        let mut parameters = Parameters::default();
        !spi::texts(&self.search(key, "1", &mut parameters), &parameters.0).is_empty()
    }
}
