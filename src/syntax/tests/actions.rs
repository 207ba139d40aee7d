use super::*;

fn action(written: &str) -> Action {
    let text = format!("CREATE QUEUE q {written} TRIES 2");
    let Command::CreateQueue(queue) = command(&text) else { panic!("{text}") };
    let WrittenAction { action, source } = queue.action.unwrap();
    assert_eq!((&*source.text, Some(source.offset), queue.tries), (written, text.find(written), Some(2)));
    action
}

fn sql(written: &str) -> (Vec<String>, Option<String>) {
    let Action::Do { statements, profile } = action(written) else { panic!("{written}") };
    (statements.into_iter().map(|statement| statement.text).collect(), profile.map(|role| role.text))
}

#[test]
fn a_bare_statement_keeps_its_own_to() {
    for statement in [
        "UPDATE t SET a = 21 WHERE orderno = KEY",
        "SELECT a SIMILAR TO b tries",
        "SELECT 1 AS similar",
        "GRANT SELECT ON t TO x",
        "ALTER TABLE t RENAME TO u",
        "SELECT t.to, interval '1' DAY TO SECOND",
        "(SELECT 1) UNION (SELECT 2)",
        "NOTIFY channel, 'TO r'",
    ] {
        assert_eq!(sql(&format!("DO {statement} TO Orders")), (vec![statement.into()], Some("orders".into())));
    }
}

#[test]
fn parentheses_hold_several_statements() {
    let (statements, profile) = sql("DO (SELECT ';', f(1);; (SELECT 2) /* end */;) TO CURRENT_USER");
    assert_eq!(statements, ["SELECT ';', f(1)", "(SELECT 2)"]);
    assert_eq!(profile, None);
    assert_eq!(sql("DO (VACUUM) TO \"current_user\"").1.unwrap(), "current_user");
}

#[test]
fn a_statement_cut_at_its_semicolon_is_explained() {
    for cut in ["DELETE FROM t", "SET x TO 1", "SELECT a SIMILAR TO b"] {
        let error = parse(&format!("CREATE QUEUE q DO {cut};"), STANDARD).unwrap_err();
        assert!(error.hint.contains("parentheses") && error.hint.contains("psql"), "{error:?}");
    }
}

#[test]
fn clauses_of_notify_and_mail_come_in_any_order() {
    let Action::Notify { url, headers, body, signed_with } =
        action("NOTIFY 'u' HEADER 'a' SIGNED WITH k BODY $$b$$ HEADER E'c'")
    else {
        panic!()
    };
    assert_eq!([url.text, body.unwrap().text, signed_with.unwrap().text], ["'u'", "$$b$$", "k"]);
    assert!(headers.iter().map(|header| &header.text).eq(["'a'", "E'c'"]));

    let Action::Mail { mailer, to, cc, reply_to, subject, body, html } =
        action("MAIL m HTML 'h' BODY 'b' reply_to 'r' TO 't' SUBJECT 's' CC 'c'")
    else {
        panic!()
    };
    let parts = [to, cc.unwrap(), reply_to.unwrap(), subject, body, html.unwrap()];
    assert_eq!(mailer.text, "m");
    assert_eq!(parts.map(|part| part.text).concat(), "'t''c''r''s''b''h'");
}

#[test]
fn malformed_actions_point_at_the_fault() {
    for (action, message) in [
        ("DO SELECT 1^", "needs TO"),
        ("DO ^TO r", "near \"TO\""),
        ("DO (;^) TO r", "near \")\""),
        ("DO SELECT (1^; 2) TO r", "near \";\""),
        ("DO SELECT 1 TO ^'r'", "near \"'r'\""),
        ("DO SELECT 1 TO ^SESSION_USER", "near \"SESSION_USER\""),
        ("DO SELECT 1 TO r ^TRYS 3", "near \"TRYS\""),
        ("NOTIFY ^channel", "near \"channel\""),
        ("NOTIFY 'u' BODY 'a' ^BODY 'b'", "more than once"),
        ("NOTIFY 'u' SIGNED WITH ^'key'", "name of a secret"),
        ("NOTIFY 'u' ^NOTIFY 'v'", "near \"NOTIFY\""),
        ("MAIL ^TO 'a'", "near \"TO\""),
        ("MAIL m TO 'a' BODY 'b' ^TRIES 1", "needs SUBJECT"),
        ("MAIL m TO 'a' ^BCC 'b'", "near \"BCC\""),
    ] {
        assert_refused(&format!("CREATE QUEUE q {action}"), ErrorKind::Syntax, message);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_action_parses_or_gets_an_error_within_it(
        rest in soup_of("DO |TO r |TO |(a; b) |(|)|[|]|;|é |\
            NOTIFY 'u' |MAIL m |BODY |'s' |ON RISE b |TRIES |1 |TIME ZONE "),
    ) {
        for head in ["CREATE QUEUE q", "CREATE CRON c 's' DO", "CREATE CELLS p ON t KEY k (b BIT ANY x) ON FALL b"] {
            let text = format!("{head} {rest}");
            if let Err(error) = parse(&text, STANDARD) {
                prop_assert!(text.is_char_boundary(error.offset));
            }
        }
    }
}
