use super::*;

#[test]
fn a_set_becomes_a_grouped_query() {
    let set = created(
        "CREATE CELLS p ON s.lines KEY No (n COUNT(*), d COUNT WHEN a IN (1, 2), t SUM(q) WHEN b, \
         r BIT ALL a > b, x BIT ANY c, z BIT NONE c)",
    );
    assert_eq!((set.kind, set.edges.len(), set.act_existing), (Kind::Set, 0, false));
    assert_eq!(
        set.query.text,
        "SELECT \"no\", pg_catalog.count(*) AS \"n\", pg_catalog.count(*) FILTER (WHERE a IN (1, 2)) AS \"d\", \
         sum((q)) FILTER (WHERE b) AS \"t\", pg_catalog.bool_and((a > b) IS TRUE) AS \"r\", \
         pg_catalog.bool_or((c) IS TRUE) AS \"x\", pg_catalog.bool_and((c) IS NOT TRUE) AS \"z\" \
         FROM s.lines WHERE \"no\" IS DISTINCT FROM NULL GROUP BY 1"
    );
}

#[test]
fn the_query_points_back_into_the_statement() {
    let text = "CREATE CELLS p ON lines KEY k (total MAX(1 + price) WHEN paid)";
    let query = created(text).query;
    for word in ["price", "paid", "lines", "total"] {
        assert_eq!(Some(query.origin(query.text.find(word).unwrap())), text.find(word), "{word}");
    }
}

#[test]
fn only_copied_text_keeps_its_inner_offsets() {
    let mut sql = Spliced::default();
    assert_eq!(sql.origin(3), 0);
    sql.add("ab", 7).add("", 9).add_copy(&Fragment { text: "cd".into(), offset: 20 });
    assert_eq!([0, 1, 2, 3, 4, 99].map(|offset| sql.origin(offset)), [7, 7, 20, 21, 22, 22]);
}

#[test]
fn show_takes_one_filter() {
    let filter = |rest| match report(&format!("SHOW CELLS p{rest}")) {
        Report::ShowSet { filter, .. } => filter,
        other => panic!("{other:?}"),
    };
    assert_eq!(report("SHOW CELLS"), Report::ShowSets);
    assert_eq!([filter(""), filter(" ACTS")], [Filter::None, Filter::Acts]);
    assert!(matches!(filter(" WHERE a OR b"), Filter::Where(condition) if condition.text == "a OR b"));
    assert!(matches!(filter(" KEY $1"), Filter::Key(key) if key.text == "$1"));
}

#[test]
fn edges_and_act_existing_come_in_any_order() {
    let (rise, fall, act) = ("ON RISE b DO SELECT 1 TO r", "ON FALL B NOTIFY 'u'", "ACT EXISTING");
    for clauses in [[act, rise, fall], [rise, act, fall], [rise, fall, act]] {
        let set = created(&format!("CREATE CELLS p ON t KEY k (b BIT ANY x) {}", clauses.join(" ")));
        let edges = set.edges.iter().map(|edge| (edge.rise, &*edge.bit.text, &*edge.action.source.text));
        assert!(edges.eq([(true, "b", "DO SELECT 1 TO r"), (false, "b", "NOTIFY 'u'")]));
        assert!(set.act_existing);
    }
}

#[test]
fn malformed_sets_point_at_the_fault() {
    for (rest, message) in [
        ("(^)", "near \")\""),
        ("(^k COUNT)", "more than once"),
        ("(a ^AVG(x))", "near \"AVG\""),
        ("(a SUM(x, ^y))", "one expression"),
        ("(a COUNT WHEN^)", "near \")\""),
        ("(a BIT ^x)", "near \"x\""),
        ("(a COUNT) ON RISE ^a NOTIFY 'u'", "no bit \"a\""),
        ("(a BIT ANY x) ON ^RAISE a NOTIFY 'u'", "near \"RAISE\""),
        ("(a BIT ANY x) ON RISE a^", "end of input"),
        ("(a BIT ANY x) ACT EXISTING ^ACT EXISTING", "more than once"),
    ] {
        assert_refused(&format!("CREATE CELLS p ON t KEY k {rest}"), ErrorKind::Syntax, message);
    }
}

#[test]
fn bits_and_edges_are_limited() {
    let bits = String::from_iter((0..64).map(|n| format!("b{n} BIT ANY x, ")));
    assert_refused(&format!("CREATE CELLS p ON t KEY k ({bits}^z BIT ANY x)"), ErrorKind::TooLarge, "64 bits");
    let edge = "ON RISE b NOTIFY 'u'";
    let marked = format!("CREATE CELLS p ON t KEY k (b BIT ANY x) {}^{edge}", edge.repeat(256));
    assert_refused(&marked, ErrorKind::TooLarge, "256 actions");
}
