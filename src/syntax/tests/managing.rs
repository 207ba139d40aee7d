use super::*;

fn conditions(text: &str) -> Vec<(String, String, bool)> {
    let describe = |edge: OnEdge| (edge.condition.expect("it has one").text, edge.bit.text, edge.shadow);
    created(text).edges.into_iter().map(describe).collect()
}

#[test]
fn trailing_clauses_end_the_query_and_come_in_any_order() {
    let query = "SELECT a, CASE WHEN b THEN 1 END case FROM act existing GROUP BY 1";
    let thing = created(&format!(
        "CREATE THING t KEEP 1 day KEY a AS {query} act existing WHEN n > 1 DO (a; b) TO r SHADOW WITH NO DATA"
    ));
    assert_eq!((&*thing.query.text, thing.keep_days), (query, Some(1)));
    assert!(thing.no_data && thing.act_existing && thing.edges.len() == 1);
}

#[test]
fn a_condition_may_name_columns_like_actions() {
    let text = "CREATE THING t KEY a AS SELECT 1 \
                WHEN mail IS NOT NULL AND notify MAIL m TO '{{mail}}' SUBJECT 's' BODY 'b' \
                WHEN CASE WHEN notify THEN CAST(n AS int) END > 0 AS \"Big\" NOTIFY 'http://h' shadow";
    let expected = [
        ("mail IS NOT NULL AND notify".into(), "when".into(), false),
        ("CASE WHEN notify THEN CAST(n AS int) END > 0".into(), "Big".into(), true),
    ];
    assert_eq!(conditions(text), expected);
}

#[test]
fn what_if_counts_its_parameters() {
    let Report::WhatIf { statements, parameters } =
        report("what if (DELETE FROM a WHERE x = $2;; UPDATE b SET y = '$9';)")
    else {
        panic!()
    };
    let texts: Vec<_> = statements.iter().map(|statement| &*statement.text).collect();
    assert_eq!((texts, parameters), (vec!["DELETE FROM a WHERE x = $2", "UPDATE b SET y = '$9'"], 2));
}

#[test]
fn times_and_cursors_are_expressions() {
    let Report::WaitThing { since, timeout, .. } = report("WAIT THING t TIMEOUT 1 + $2 SINCE $1") else { panic!() };
    assert_eq!([since, timeout].map(|given| given.unwrap().text), ["$1", "1 + $2"]);
    let Report::ShowThing { keys, as_of, .. } = report("SHOW THING t AS OF now() - '1 h'::interval KEYS (1)") else {
        panic!()
    };
    assert_eq!((keys.unwrap().len(), &*as_of.unwrap().text), (1, "now() - '1 h'::interval"));
}

#[test]
fn a_setting_named_thing_is_still_set() {
    for text in ["SET thing.x = 1", "SET thing TO 1", "SET thing=1", "SET thing FROM CURRENT"] {
        assert!(found(text).is_empty(), "{text}");
    }
    assert!(matches!(command("set thing s.t keep 0 days"), Command::SteerThing(_, Steering::Keep(0))));
}

#[test]
fn mistakes_are_pointed_at() {
    for (marked, message) in [
        ("WHAT IF ^DELETE FROM t", "parentheses"),
        ("WHAT IF (^)", "near \")\""),
        ("WHAT IF (DELETE FROM t) ^x", "near \"x\""),
        ("SET THING t KEEP ^99999 DAYS", "out of range"),
        ("SET THING t KEEP 1 ^WEEK", "near \"WEEK\""),
        ("WAIT THING t SINCE 'a' ^SINCE 'b'", "more than once"),
        ("SHOW THING t HISTORY^", "end of input"),
        ("CREATE THING t KEY a AS SELECT 1 WHEN ^DO x TO r", "near \"DO\""),
        ("CREATE THING t KEY a AS SELECT 1 WHEN n > 1^", "end of input"),
        ("CREATE THING t KEY a AS SELECT 1 WHEN n > 1 NOTIFY ^url", "near \"url\""),
        ("CREATE THING t KEY a ACT EXISTING AS SELECT 1 ^ACT EXISTING", "more than once"),
    ] {
        assert_refused(marked, ErrorKind::Syntax, message);
    }
}
