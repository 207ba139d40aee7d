mod actions;
mod cells;
mod managing;
mod objects;
mod secrets;
mod tables;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::find::find_by_splitting;
use super::*;

const STANDARD: Lexing = Lexing { standard_strings: true };
const LEGACY: Lexing = Lexing { standard_strings: false };

fn found_with(text: &str, lexing: Lexing) -> Vec<&str> {
    let found = find(text.as_bytes(), lexing);
    found.into_iter().map(|found| &text[found.span]).collect()
}

fn found(text: &str) -> Vec<&str> {
    found_with(text, STANDARD)
}

fn created(text: &str) -> CreateThing {
    match parse(text, STANDARD) {
        Ok(Statement::Command(Command::Create(thing))) => *thing,
        other => panic!("{text}: {other:?}"),
    }
}

fn command(text: &str) -> Command {
    assert_eq!(found(text), [text]);
    match parse(text, STANDARD) {
        Ok(Statement::Command(command)) => command,
        other => panic!("{text}: {other:?}"),
    }
}

fn report(text: &str) -> Report {
    assert_eq!(found(text), [text]);
    match parse(text, STANDARD) {
        Ok(Statement::Report(report)) => report,
        other => panic!("{text}: {other:?}"),
    }
}

fn shown(text: &str) -> (Name, Option<Vec<Fragment>>) {
    match parse(text, STANDARD) {
        Ok(Statement::Report(Report::ShowThing { name, keys, as_of: None })) => (name, keys),
        other => panic!("{text}: {other:?}"),
    }
}

/// `marked` has a `^` where the error must point.
fn assert_refused(marked: &str, kind: ErrorKind, message: &str) {
    let text = marked.replace('^', "");
    assert_eq!(found(&text), [&text]);
    let error = parse(&text, STANDARD).expect_err(marked);
    assert_eq!(Some(error.offset), marked.find('^'), "{marked}: {error:?}");
    assert_eq!(error.kind, kind, "{marked}");
    assert!(error.message.contains(message), "{marked}: {error:?}");
    assert!(error.hint.ends_with('.'), "{marked}: {error:?}");
}

#[test]
fn plain_sql_is_left_alone() {
    for text in [
        "",
        ";;",
        "SHOW thing.x",
        "SHOW things /* */ . y",
        "SHOW queue",
        "SHOW cron; SHOW cron.timezone",
        "SHOW secret",
        "DO $$ BEGIN END $$; NOTIFY mail",
        "SET thing.x = 1",
        "SHOW \"things\"",
        "SHOW things$",
        "SHOW thingsé",
        "\u{feff}SHOW THINGS",
        "EXPLAIN SELECT 1",
        "CREATE TABLE thing (a int)",
        "SELECT 'a; DROP THING x'",
        "SELECT 'a''; DROP THING x'",
        "SELECT E'\\'; DROP THING x'",
        "SELECT E'a' -- more\r\n '\\'; DROP THING x'",
        "SELECT \"a\"\"; DROP THING x\"",
        "SELECT U&\"; DROP THING x\"",
        "SELECT $a$ $$ $ab$; DROP THING x $a$",
        "SELECT $1$$; DROP THING x$$",
        "SELECT 1 /* /* */ ; DROP THING x */",
        "SELECT 1 +-- ; DROP THING x",
        "SELECT 1 */*/ ; DROP THING x */ 2",
        "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SHOW things)",
        "CREATE FUNCTION f() BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; SHOW things; END",
    ] {
        assert_eq!(found(text), [""; 0], "{text}");
    }
}

#[test]
fn statements_are_found_after_any_sql() {
    for before in [
        "",
        "/* ; */ -- ;\r",
        "SELECT 1; /* ; */",
        "SELECT 1; -- ;\n",
        "SELECT '\\';",
        "SELECT E'a' '\\';",
        "SELECT E'a' /**/\n'\\';",
        "SELECT date'\\';",
        "SELECT a$$, $1;",
        "SELECT $é$;$é$;",
        "(SELECT 1);",
        "BEGIN; SELECT begin atomic FROM t;",
        "CREATE FUNCTION f(begin atomic) RETURN 1;",
        "CREATE PROCEDURE p() BEGIN ATOMIC END;",
        "CREATE OR REPLACE FUNCTION f() BEGIN ATOMIC SELECT 1 AS case; END;",
    ] {
        for after in ["", ";", " -- end", " ; SELECT 1"] {
            let text = format!("{before}sHoW/**/Things{after}");
            assert_eq!(found(&text), ["sHoW/**/Things"], "{text}");
        }
    }
}

#[test]
fn backslashes_follow_the_setting() {
    let text = "SELECT '\\'; SHOW THINGS; --'";
    assert_eq!(found_with(text, STANDARD), ["SHOW THINGS"]);
    assert!(found_with(text, LEGACY).is_empty());
    assert_eq!(found_with("SELECT B'\\'; SHOW THINGS", LEGACY).len(), 1);
}

#[test]
fn reports_return_rows() {
    let text = b"DROP THING a; VERIFY THING a; REFRESH THING a; EXPLAIN THING a";
    let rows = find(text, STANDARD).into_iter().map(|f| f.returns_rows);
    assert!(rows.eq([false, true, false, true]));
}

#[test]
fn repetitive_text_takes_linear_time() {
    for piece in [";/*", ";--", ";$a", "$a$ $b", "(", "'\n", "show;", "create or "] {
        let text = format!("SELECT 1;{};SHOW THINGS", piece.repeat(50_000));
        assert!(found(&text).len() <= 1);
    }
}

#[test]
fn blanking_keeps_a_last_wide_character_whole() {
    let text = "SELECT 1;DROP THING é;SELECT 2".as_bytes();
    let blanked = blank(text, &find(text, STANDARD));
    assert_eq!(blanked, "SELECT 1;/*       é*/;SELECT 2".as_bytes());
}

#[test]
fn clauses_come_in_any_order() {
    let text = "create thing if not exists Shop.\"T\" every '1 h' reads a, s.b into s.table \
                time zone U&'UT!0043' UESCAPE '!' partition by P key K as select 1 -- end";
    let thing = created(text);
    assert_eq!(thing.if_exists, IfExists::Skip);
    assert_eq!(thing.name.to_string(), "shop.\"T\"");
    assert_eq!(thing.key.text, "k");
    assert_eq!(Some(thing.key.offset), text.find('K'));
    assert_eq!(thing.partition_by.unwrap().text, "p");
    assert!(thing.reads.iter().map(Name::to_string).eq(["a", "s.b"]));
    assert_eq!(thing.into.unwrap().to_string(), "s.\"table\"");
    assert_eq!(thing.time_zone.unwrap().text, "U&'UT!0043' UESCAPE '!'");
    assert_eq!(thing.every.unwrap().text, "'1 h'");
    assert_eq!(thing.query.text, "select 1");
    assert_eq!(Some(thing.query.origin(0)), text.find("select"));
}

#[test]
fn keywords_can_be_names() {
    for word in ["key", "if", "keys", "reads", "thing", "history", "cascade"] {
        let thing = created(&format!("CREATE OR REPLACE THING {word} READS {word} KEY {word} AS SELECT 1"));
        assert_eq!(thing.if_exists, IfExists::Replace);
        assert_eq!([&thing.name.name, &thing.key.text], [word; 2]);
        assert_eq!(shown(&format!("SHOW THING {word} KEYS (1)")).0.name, word);
        assert!(parse(&format!("DROP THING {word}"), STANDARD).is_ok());
    }
}

#[test]
fn identifiers_are_decoded() {
    for (written, name) in [
        ("ÉA$1", "Éa$1"),
        ("\"a\"\"B\"", "a\"B"),
        (r#"U&"\0061\\\+01F600\D83D\DE00""#, "a\\😀😀"),
        ("u&\"!0061\\\" UESCAPE '!'", "a\\"),
        (&"é".repeat(40), &"é".repeat(31)),
    ] {
        assert_eq!(shown(&format!("SHOW THING {written}")).0.name, name);
    }
}

#[test]
fn drop_takes_a_list_and_options() {
    for (text, expected) in
        [("DROP THING IF EXISTS a, b CASCADE", (2, true, true)), ("DROP THING a RESTRICT", (1, false, false))]
    {
        let Ok(Statement::Command(Command::Drop { names, if_exists, cascade, .. })) = parse(text, STANDARD) else {
            panic!("{text}");
        };
        assert_eq!((names.len(), if_exists, cascade), expected);
    }
}

#[test]
fn keys_split_at_outer_commas() {
    let (_, keys) = shown("SHOW THING t KEYS ('a,b', f(1, 2) , ARRAY[1, 2], $1::int)");
    let texts = keys.unwrap().into_iter().map(|key| key.text);
    assert!(texts.eq(["'a,b'", "f(1, 2)", "ARRAY[1, 2]", "$1::int"]));
}

#[test]
fn a_query_may_use_the_words_of_trailing_clauses() {
    for query in [
        "SELECT CASE WHEN a THEN CASE b WHEN 1 THEN t.end END WHEN c THEN 2 END FROM t",
        "SELECT a AS when, t.when, b when, c when FROM t",
        "WITH rollup AS (SELECT 1) SELECT 1 FROM act existing GROUP BY 1",
    ] {
        let thing = created(&format!("CREATE THING t KEY k AS {query}"));
        assert_eq!(thing.query.text, query);
    }
}

#[test]
fn malformed_statements_point_at_the_fault() {
    for (marked, message) in [
        ("CREATE THING^", "end of input"),
        ("CREATE THING t ^AS SELECT 1", "needs a KEY"),
        ("CREATE THING t KEY ^AS SELECT 1", "near \"AS\""),
        ("CREATE THING t KEY a^, b AS SELECT 1", "one column"),
        ("CREATE THING t KEY ^(a, b) AS SELECT 1", "one column"),
        ("CREATE THING t KEY l^.a AS SELECT 1", "without its table"),
        ("CREATE THING t KEY a ^KEY b AS SELECT 1", "more than once"),
        ("CREATE THING t KEY a ^SELECT 1", "near \"SELECT\""),
        ("CREATE THING t KEY a EVERY ^5 AS SELECT 1", "near \"5\""),
        ("CREATE THING t KEY a AS^", "needs a query"),
        ("CREATE THING t KEY a AS SELECT ^(1; SELECT 2", "unmatched"),
        ("CREATE THING t KEY a AS SELECT 1^) x", "unmatched"),
        ("CREATE THING t KEY a AS (SELECT 1^; SELECT 2)", "near \";\""),
        ("CREATE THING t KEY a AS SELECT ^'a; b", "unterminated"),
        ("CREATE THING t KEY a AS SELECT 1 ^WITH ROLLUP", "allowed"),
        ("CREATE OR REPLACE THING ^IF NOT EXISTS t", "together"),
        ("DROP THING a ^b", "near \"b\""),
        ("DROP THING a RESTRICT ^CASCADE", "near \"CASCADE\""),
        ("DROP THING ^a.b.c", "dotted"),
        ("DROP THING ^\"\"", "zero-length"),
        ("DROP THING ^U&\"\\D83D\"", "Unicode"),
        ("VERIFY THING^", "end of input"),
        ("SHOW THINGS ^/* open", "unterminated"),
        ("SHOW THING t KEYS (^)", "near \")\""),
        ("SHOW THING t KEYS (1,^,2)", "near \",\""),
        ("VERIFY THING a^, b", "near \",\""),
    ] {
        assert_refused(marked, ErrorKind::Syntax, message);
    }
}

#[test]
fn a_huge_statement_is_refused() {
    let marked = format!("^SHOW THING t KEYS ('{}')", "k".repeat(1 << 20));
    assert_refused(&marked, ErrorKind::TooLarge, "too long");
}

#[test]
fn words_skip_strings_and_comments() {
    let words = words("Now /* a */ () \"B\" 'c' $$d$$ 1e5 \"\" {e} -- f\n 'open");
    let words = words.iter().map(|(word, call)| (word.as_str(), *call));
    assert!(words.eq([("now", true), ("B", false), ("e", false)]));
}

#[test]
fn keyword_offset_sees_only_outer_keywords() {
    let text = "SELECT t.limit, 1 AS limit, (SELECT 1 limit 1), 'limit', 2 AS as LIMIT 1";
    let offset = |keywords| keyword_offset(text, STANDARD, keywords);
    assert_eq!(offset(&["having", "limit"]), text.find("LIMIT"));
    assert_eq!(offset(&["having"]), None);
}

/// Text that is dense in the things the lexer and the grammar decide on.
fn soup() -> impl Strategy<Value = String> {
    let pieces = "SHOW THINGS|;SHOW THING t KEYS |;DROP THING |;CREATE THING t KEY k |AS |READS |\
        EVERY |CREATE FUNCTION |BEGIN ATOMIC |END| UESCAPE |WHEN |;|;| |\n|'|E'|U&|\"|\\|$$|$a|--|\
        /*|*/|(|)|[|]|,|.|1|é|a";
    soup_of(pieces)
}

/// Some of `pieces`, which have `|` between them.
fn soup_of(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = prop::sample::select(Vec::from_iter(pieces.split('|')));
    prop::collection::vec(piece, 0..14).prop_map(|pieces| pieces.concat())
}

fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_shortcut_misses_nothing(text in soup(), standard_strings: bool) {
        let (text, lexing) = (text.as_bytes(), Lexing { standard_strings });
        prop_assert_eq!(find(text, lexing), find_by_splitting(text, lexing));
    }

    #[test]
    fn blanking_hides_statements_and_keeps_positions(text in soup()) {
        let blanked = blank(text.as_bytes(), &find(text.as_bytes(), STANDARD));
        let blanked = String::from_utf8(blanked).unwrap();
        prop_assert_eq!(blanked.len(), text.len());
        prop_assert_eq!(blanked.chars().count(), text.chars().count());
        prop_assert!(found(&blanked).is_empty());
    }

    #[test]
    fn any_text_parses_or_gets_an_error_within_it(text in soup()) {
        words(&text);
        for statement in found(&text).into_iter().chain([text.as_str()]) {
            if let Err(error) = parse(statement, STANDARD) {
                prop_assert!(statement.is_char_boundary(error.offset));
            }
        }
    }

    #[test]
    fn any_bytes_can_be_searched(tail: Vec<u8>) {
        let text = [b"DROP THING ", tail.as_slice()].concat();
        prop_assert_eq!(blank(&text, &find(&text, LEGACY)).len(), text.len());
    }

    #[test]
    fn quoting_survives_parsing(name in soup(), standard_strings: bool) {
        let name = format!("n{}", &name[..name.floor_char_boundary(62)]);
        let literal = quote_literal(&name);
        let text = format!("SHOW THING {} KEYS ({literal})", quote_ident(&name));
        let Ok(Statement::Report(Report::ShowThing { name: parsed, keys: Some(keys), .. })) =
            parse(&text, Lexing { standard_strings })
        else {
            panic!("{text}");
        };
        prop_assert_eq!(&keys[0].text, &literal);
        prop_assert_eq!(&shown(&format!("SHOW THING {parsed}")).0.name, &name);
    }
}
