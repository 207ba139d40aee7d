//! Checking rows. Anyone can call `asql.check_rules`, so nothing about its arguments is taken on trust.

use super::definition::Stored;
use crate::pg::constraint::{
    Callee, CheckCall, Reader, Site, StoredCheck, function_name, is_copy_of_a_restore, raise_check_violation, type_name,
};
use crate::pg::error::{Code, Error, OrRaise};
use crate::pg::eval::Evaluator;
use crate::pg::function::Call;
use crate::pg::local::Local;
use crate::pg::lock::Mode;
use crate::pg::relation::Relation;
use crate::pg::role::RunAs;
use crate::pg::value::{Type, Value};
use crate::pg::{HashMap, Oid, acl, catalog};
use crate::rules::{self, Checks, IS_REQUIRED, Rule};
use std::rc::Rc;

const MAX_CACHED: usize = 256;

struct Compiled {
    stored: Stored,
    checks: Vec<Checks>,
}

/// By the rules' text, so no entry is ever out of date.
static COMPILED: Local<HashMap<String, Rc<Compiled>>> = Local::new();

fn misused() -> Error {
    Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, "asql.check_rules was not called by a table's rules")
        .with_hint("Use CREATE RULES.")
}

fn compiled(json: &str) -> Option<Rc<Compiled>> {
    COMPILED.with(|cache| {
        if let Some(found) = cache.get(json) {
            return Some(found.clone());
        }
        let stored = Stored::parse(json)?;
        let compiled = Rc::new(Compiled { checks: rules::compile(&stored.rules).ok()?, stored });
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(json.to_owned(), compiled.clone());
        Some(compiled)
    })
}

/// The error for a rule that cannot apply to its column. Only then is the column's name needed.
pub fn check_type(rule: &Rule, ty: Type, reader: &Reader, column: impl FnOnce() -> String) -> Result<(), Error> {
    rule.applies_to(reader.sort).map_err(|sorts| {
        let message =
            format!("rule {} does not apply to column \"{}\" of type {}", rule.keyword(), column(), type_name(ty));
        Error::new(Code::ERRCODE_DATATYPE_MISMATCH, message).with_hint(format!("{} is for {sorts}.", rule.keyword()))
    })
}

/// Whom a function runs as: of the table's owner and its own, the one whose rights the other has too. `LIKE` copies
/// rules to a table whose owner never chose the function, and a function's owner can replace it at any time.
pub fn runner(table: Oid, callee: &Callee) -> Result<Oid, Error> {
    let owner = catalog::relation_owner(table).expect("the table exists");
    let lesser = |(this, other)| acl::has_rights_of(other, Some(this)).then_some(this);
    [(owner, callee.owner), (callee.owner, owner)].into_iter().find_map(lesser).ok_or_else(|| {
        let (function, table) = (function_name(callee.oid), catalog::shortest_name(table));
        acl::denied(format!("function {function} and table {table} have unrelated owners"))
            .with_hint("Give them the same owner, or call the function from one that the table's owner owns.")
    })
}

/// The function of a `WITH`.
struct Judge {
    owner: RunAs,
    call: Evaluator,
}

impl Judge {
    fn new(check: &StoredCheck, function: Oid, ty: Type, search_path: &str) -> Option<Self> {
        let callee = Callee::of(function).filter(|callee| callee.returns(Type::TEXT)).ok_or_else(misused).or_raise();
        // It may read tables that the dump has not brought yet, and it passed these rows when they were written.
        if !callee.is_immutable && is_copy_of_a_restore(check.table) {
            return None;
        }
        let call = callee.call_on(ty).unwrap_or_else(|| {
            let message = format!("function {} cannot take a value of type {}", function_name(function), type_name(ty));
            Error::new(Code::ERRCODE_DATATYPE_MISMATCH, message).with_hint("Replace or drop the rules first.").raise()
        });
        let owner = RunAs::new(runner(check.origin(), &callee).or_raise(), [(c"search_path", search_path)]);
        Some(Self { call: owner.run(|| Evaluator::new(&[ty], &[call])), owner })
    }

    fn problem(&self, value: Value) -> Option<String> {
        self.owner.run(|| self.call.on(&[value], Value::NULL).get(0)).present().map(Value::text)
    }
}

/// Rules bound to their columns' types. It lives in the memory context that is current when it is made.
pub struct Checker {
    table: Oid,
    pub call: CheckCall,
    compiled: Rc<Compiled>,
    columns: Vec<(Reader, Option<Judge>)>,
}

impl Checker {
    fn new(table: Oid, call: CheckCall, types: &[Type]) -> Self {
        let compiled = compiled(&call.rules).ok_or_else(misused).or_raise();
        let functions = compiled.stored.functions_in(&call).ok_or_else(misused).or_raise();
        // An owner's rights are lent only to the functions that the table's own constraint names.
        let needs_proof = table == Oid::INVALID || !call.functions.is_empty();
        let check = needs_proof.then(|| StoredCheck::running(table, &call).ok_or_else(misused).or_raise());
        let table = check.as_ref().map_or(table, |check| check.table);
        let search_path = compiled.stored.search_path.as_deref().unwrap_or_default();
        let bind = |(at, &ty): (usize, &Type)| {
            let (reader, name) =
                (Reader::new(ty, compiled.checks[at].bounds()), || catalog::column_name(table, call.columns[at]));
            compiled.stored.rules[at].iter().for_each(|rule| check_type(rule, ty, &reader, name).or_raise());
            (reader, functions[at].and_then(|function| Judge::new(check.as_ref()?, function, ty, search_path)))
        };
        Self { columns: types.iter().enumerate().map(bind).collect(), table, call, compiled }
    }

    /// Fails if the rules no longer suit the columns.
    pub fn of(check: &StoredCheck) -> Self {
        let columns = Relation::open(check.table, Mode::AccessShare).columns();
        let type_of = |number: &i16| columns.iter().find(|(found, _)| found == number).map(|(_, column)| column.ty);
        let types: Option<Vec<_>> = check.call.columns.iter().map(type_of).collect();
        Self::new(check.table, check.call.clone(), &types.expect("a constraint's columns exist"))
    }

    pub fn skip_functions(&mut self) {
        self.columns.iter_mut().for_each(|(_, judge)| *judge = None);
    }

    /// For the column at this place in the call.
    #[inline]
    pub fn problem(&self, at: usize, value: Value) -> Option<String> {
        let (checks, (reader, judge)) = (&self.compiled.checks[at], &self.columns[at]);
        if value.is_null() {
            return checks.required.then(|| IS_REQUIRED.into());
        }
        checks.problem(&reader.read(value)).or_else(|| judge.as_ref()?.problem(value))
    }

    #[cold]
    fn refuse(&self, problems: Vec<(usize, String)>) -> ! {
        let named = |(at, problem): (usize, _)| (catalog::column_name(self.table, self.call.columns[at]), problem);
        let problems: Vec<(String, String)> = problems.into_iter().map(named).collect();
        let message =
            Vec::from_iter(problems.iter().map(|(column, problem)| format!("{column}: {problem}"))).join("; ");
        let detail = serde_json::Value::from_iter(problems.iter().cloned()).to_string();
        let check = StoredCheck::running(self.table, &self.call);
        raise_check_violation(self.table, &problems[0].0, check.as_ref().map(|check| &*check.name), &message, &detail)
    }
}

/// `asql.check_rules`.
pub fn check_row(call: &Call, site: &Site<Checker>) -> Value {
    let checker = site.prepared(|shape| {
        let (shape, types) = shape.ok_or_else(misused).or_raise();
        Checker::new(call.arg(0).oid(), shape, &types)
    });
    let mut problems = Vec::new();
    for (at, value) in call.args().skip(2).take(checker.columns.len()).enumerate() {
        problems.extend(checker.problem(at, value).map(|problem| (at, problem)));
    }
    if problems.is_empty() { true.into() } else { checker.refuse(problems) }
}
