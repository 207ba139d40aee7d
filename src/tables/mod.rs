//! What a plain table can opt into: rules, writes that answer instead of raising, and migrations.

mod attempt;
mod migration;
mod naming;
mod rules;

pub use rules::{keeping_rules, note_dropped};

use crate::pg::prepared::Statements;
use crate::syntax::tables::TableCommand;
use crate::{sql_function_with_site, sql_functions};

pub const SHOW: Statements = Statements(include_str!("show.sql"));

sql_functions! {
    asql_rules_status => rules::status,
    asql_try_add => attempt::add,
    asql_migrate => migration::migrate,
    asql_migration_status => migration::status,
}
sql_function_with_site!(asql_check_rules => rules::check_row);
sql_function_with_site!(asql_try_set => attempt::set);
sql_function_with_site!(asql_try_update => attempt::update);

pub fn command(text: &str, command: &TableCommand) {
    match command {
        TableCommand::CreateRules(statement) => rules::create(text, statement),
        TableCommand::DropRules { table, if_exists, cascade } => rules::drop(text, table, *if_exists, *cascade),
        TableCommand::CreateMigration(statement) => migration::create(text, statement),
        TableCommand::DropMigration { names, if_exists, cascade } => migration::drop(text, names, *if_exists, *cascade),
    }
}
