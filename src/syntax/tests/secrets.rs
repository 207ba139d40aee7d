use super::*;

fn redacted(text: &[u8]) -> String {
    let mut bytes = text.to_vec();
    for span in secret_spans(text, &find(text, STANDARD), STANDARD) {
        bytes[span].fill(b'#');
    }
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_value_is_a_string_or_a_parameter() {
    for written in ["'a''b'", "$x$a$x$", "$1"] {
        let secret = command(&format!("CREATE SECRET s AS {written}"));
        assert!(matches!(secret, Command::CreateSecret { value, .. } if value.text == written));
    }
}

#[test]
fn only_secrets_are_overwritten() {
    for (text, expected) in [
        (
            "SELECT 'a'; CREATE SECRET \"s\" AS 'a''b'; SELECT 'c'",
            "SELECT 'a'; CREATE SECRET \"s\" AS '####'; SELECT 'c'",
        ),
        ("create or replace secret s as E'é\\''", "create or replace secret s as E'####'"),
        ("CREATE SECRET IF NOT EXISTS s AS $x$a$x$", "CREATE SECRET IF NOT EXISTS s AS $x$#$x$"),
        ("CREATE SECRET s AS 'a'\n'b'", "CREATE SECRET s AS '#####'"),
        ("CREATE SECRET s AS 'a; b", "CREATE SECRET s AS '####"),
        ("CREATE SECRET s AS \"ab\" T0/1", "CREATE SECRET s AS \"##\" ####"),
        ("CREATE SECRET 'ab'", "CREATE SECRET '##'"),
        ("CREATE SECRET s AS $1", "CREATE SECRET s AS $1"),
        ("CREATE MAILER m PASSWORD 'ab' HOST 'h'", "CREATE MAILER m PASSWORD '##' HOST 'h'"),
        ("CREATE MAILER m PASSWORD SECRET 'ab'", "CREATE MAILER m PASSWORD SECRET '##'"),
        ("CREATE MAILER m PASSWORD SECRET password HOST 'h'", "CREATE MAILER m PASSWORD SECRET password HOST 'h'"),
        ("CREATE QUEUE secret NOTIFY 'u'", "CREATE QUEUE secret NOTIFY 'u'"),
    ] {
        assert_eq!(redacted(text.as_bytes()), expected);
    }
    assert_eq!(redacted(b"CREATE SECRET s AS '\xe9\xff'"), "CREATE SECRET s AS '##'");
}

#[test]
fn an_inline_password_is_refused_without_being_repeated() {
    for password in ["^'zq'", "^zq", "SECRET ^'zq'", "zq^)"] {
        let marked = format!("CREATE MAILER m USER 'u' PASSWORD {password}");
        assert_refused(&marked, ErrorKind::Syntax, "password must be a secret");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_mistake_reveals_a_value(rest in soup_of("zq|zq|'zq'|AS | |'|\"|E|U&|$$|$1|\\|(|)|.|,|é|\n")) {
        for head in ["CREATE SECRET s", "CREATE MAILER m PASSWORD"] {
            let text = format!("{head} {rest}");
            prop_assert!(!redacted(text.as_bytes()).contains("zq"), "{}", text);
            if let Err(error) = parse(&text, STANDARD) {
                prop_assert!(!error.message.contains('"') && !error.hint.contains("zq"), "{:?}", error);
            }
        }
    }
}
