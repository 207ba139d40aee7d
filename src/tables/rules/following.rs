//! Following DDL. PostgreSQL drops a whole constraint with any column or function in it, so the other rules are
//! put back.

use super::checker::Checker;
use super::definition::Definition;
use crate::pg::constraint::{self, Callee, StoredCheck};
use crate::pg::error::{amend, remark};
use crate::pg::local::Local;
use crate::pg::role::RunAs;
use crate::pg::snapshot::with_any_snapshot;
use crate::pg::{Oid, catalog, spi, xact};
use crate::rules::Rule;

/// What the innermost running DDL statement has dropped.
static DROPPED: Local<Option<Vec<StoredCheck>>> = Local::new();

/// Just before any constraint is dropped, for whatever reason.
pub fn note_dropped(constraint: Oid) {
    if let Some(check) = StoredCheck::of(constraint) {
        DROPPED.with(|dropped| dropped.as_mut().map(|all| all.push(check)));
    }
}

/// Runs a DDL statement.
pub fn keeping_rules(retypes_column: bool, statement: impl FnOnce()) {
    let mut outer = DROPPED.with(|dropped| dropped.replace(Vec::new()));
    let mut finish = || DROPPED.with(|dropped| std::mem::replace(dropped, outer.take())).unwrap_or_default();
    amend(statement, |error| {
        finish();
        error
    });
    let dropped = finish();
    if !dropped.is_empty() {
        xact::next_command();
        let remains = |check: &&StoredCheck| !check.is_inherited && catalog::relation_name(check.table).is_some();
        if crate::pg::extension::is_usable() {
            with_any_snapshot(|| dropped.iter().filter(remains).for_each(|check| follow(check, retypes_column)));
        }
    }
}

fn follow(dropped: &StoredCheck, retypes_column: bool) {
    if !StoredCheck::on(dropped.table).iter().any(|check| check.name == dropped.name) {
        put_back(dropped, retypes_column);
    }
    // Retyping makes the constraint again, but only a row would show that it no longer suits its column.
    if retypes_column {
        StoredCheck::on(dropped.table).iter().for_each(|check| _ = Checker::of(check));
    }
}

fn put_back(dropped: &StoredCheck, rows_changed: bool) {
    let Some(before) = Definition::of(&dropped.call) else { return };
    let mut after = before.clone();
    for ruled in &mut after.columns {
        if ruled.function.take_if(|function| Callee::of(*function).is_none()).is_some() {
            ruled.rules.retain(|rule| *rule != Rule::With);
        }
    }
    after.columns.retain(|ruled| !ruled.rules.is_empty() && !dropped.lacks_column(ruled.column));
    // With nothing missing, it was dropped on purpose.
    if after == before || after.columns.is_empty() {
        return;
    }
    let sql = after.sql(dropped.table, &dropped.name);
    // Whoever dropped a function or a type need not own the table.
    RunAs::superuser()
        .run(|| if rows_changed { spi::execute(&sql) } else { constraint::add_unchecked(&sql, dropped.is_validated) });
    xact::next_command();
    let message = format!("table {} keeps its other rules", catalog::shortest_name(dropped.table));
    remark(message).notice();
}
