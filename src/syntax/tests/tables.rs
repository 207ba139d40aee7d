use super::*;
use crate::rules::Rule;
use crate::syntax::tables::{CreateMigration, Key, TableCommand, WrittenRule};

fn table_command(text: &str) -> TableCommand {
    match command(text) {
        Command::Table(command) => command,
        other => panic!("{other:?}"),
    }
}

fn migration(rest: &str) -> CreateMigration {
    match table_command(&format!("CREATE MIGRATION m ON s.t (doc) {rest}")) {
        TableCommand::CreateMigration(migration) => *migration,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_column_may_be_named_like_a_rule() {
    let text = "create or replace rules on s.t (email EMAIL unique, min MIN -1.5 MAX +2e3, url WITH s.f LEN 4)";
    let TableCommand::CreateRules(rules) = table_command(text) else { panic!() };
    assert_eq!((rules.if_exists, rules.table.to_string()), (IfExists::Replace, "s.t".into()));
    assert_eq!(Vec::from_iter(rules.fields.iter().map(|field| &field.column.text)), ["email", "min", "url"]);
    let of = |at: usize| Vec::from_iter(rules.fields[at].rules.iter().map(|(rule, _)| rule.clone()));
    assert_eq!(of(0), [Rule::Email, Rule::Unique].map(WrittenRule::Complete));
    assert_eq!(of(1), [Rule::Min("-1.5".into()), Rule::Max("2e3".into())].map(WrittenRule::Complete));
    assert!(matches!(&of(2)[..], [WrittenRule::With(f), WrittenRule::Complete(Rule::Len(4))] if f.name == "f"));
}

#[test]
fn a_migration_takes_changes_and_a_function_in_either_order() {
    let changes = r#"(user WAS "userName" WAS 'user name' DEFAULT 'null', plan DEFAULT '1')"#;
    for rest in [format!("{changes} WITH f"), format!("WITH f {changes}")] {
        let migration = migration(&rest);
        assert!(matches!(
            &migration.renames[..],
            [(Key::Word(new), Key::Word(old)), (_, Key::String(older))]
                if new.text == "user" && old.text == "userName" && older.text == "'user name'"
        ));
        assert_eq!((migration.defaults.len(), migration.function.unwrap().name), (2, "f".into()));
    }
    assert!(migration("WITH f").renames.is_empty());
    assert!(migration("(a WAS b)").function.is_none());
}

#[test]
fn rules_and_migrations_are_shown_and_dropped() {
    assert_eq!([report("SHOW RULES"), report("show migrations")], [Report::ShowRules, Report::ShowMigrations]);
    assert!(matches!(
        table_command("DROP RULES IF EXISTS ON t CASCADE"),
        TableCommand::DropRules { if_exists: true, cascade: true, .. }
    ));
    assert!(matches!(
        table_command("DROP MIGRATION a, s.b RESTRICT"),
        TableCommand::DropMigration { names, if_exists: false, cascade: false } if names.len() == 2
    ));
    assert!(found("CREATE RULE rules AS ON INSERT TO t DO NOTHING; DROP RULE rules ON t; SHOW rules.x").is_empty());
}

#[test]
fn malformed_statements_point_at_the_fault() {
    for (marked, message) in [
        ("CREATE RULES ^t (a URL)", "near \"t\""),
        ("CREATE RULES ON t^", "end of input"),
        ("CREATE RULES ON t (^)", "near \")\""),
        ("CREATE RULES ON t (a^)", "near \")\""),
        ("CREATE RULES ON t (a URL ^PHONE)", "near \"PHONE\""),
        ("CREATE RULES ON t (a URL, ^A EMAIL)", "more than once"),
        ("CREATE RULES ON t (a LEN ^-1)", "near \"-\""),
        ("CREATE RULES ON t (a MIN ^'1')", "near \"'1'\""),
        ("CREATE RULES ON t (a ONE_OF ^x)", "near \"x\""),
        ("CREATE RULES ON t (a URL) ^x", "near \"x\""),
        ("DROP RULES ^t", "near \"t\""),
        ("CREATE MIGRATION m ON t (doc)^", "end of input"),
        ("CREATE MIGRATION m ON t (a ^WAS b)", "near \"WAS\""),
        ("CREATE MIGRATION m ON t (doc) (a^)", "near \")\""),
        ("CREATE MIGRATION m ON t (doc) (a DEFAULT ^1)", "near \"1\""),
        ("CREATE MIGRATION m ON t (doc) (a WAS b) ^(c WAS d)", "near \"(\""),
        ("CREATE MIGRATION m ON t (doc) WITH f ^WITH g", "more than once"),
    ] {
        assert_refused(marked, ErrorKind::Syntax, message);
    }
}
