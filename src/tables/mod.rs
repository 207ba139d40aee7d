//! What a plain table can opt into: rules, writes that answer instead of raising, and migrations.

mod attempt;
mod migration;
mod naming;
mod rules;

pub use rules::{keeping_rules, note_dropped};

use crate::pg::constraint::Site;
use crate::pg::prepared::Statements;
use crate::syntax::tables::TableCommand;
use crate::{export_sql_function, sql_functions};

pub const SHOW: Statements = Statements(include_str!("show.sql"));

sql_functions! {
    asql_rules_status => rules::status,
    asql_try_add => attempt::add,
    asql_try_set => attempt::set,
    asql_try_update => attempt::update,
    asql_migrate => migration::migrate,
    asql_migration_status => migration::status,
}
export_sql_function!(asql_check_rules, Site::answer, rules::check_row);

pub fn command(text: &str, command: &TableCommand) {
    match command {
        TableCommand::CreateRules(statement) => rules::create(text, statement),
        TableCommand::DropRules { table, if_exists, cascade } => rules::drop(text, table, *if_exists, *cascade),
        TableCommand::CreateMigration(statement) => migration::create(text, statement),
        TableCommand::DropMigration { names, if_exists, cascade } => migration::drop(text, names, *if_exists, *cascade),
    }
}
