use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Place::{Addresses, Header, Html, Json, Subject, Text, Url};
use super::*;

const AWKWARD: &str = "\"a'\r\n../@,<b>{{secret:x}}";

fn fill(text: &str, place: Place, value: Value, secret: &str) -> Result<String, String> {
    Template::parse(text, place).expect(text).render(&mut |field| match field {
        Field::Secret(_) => secret.into(),
        Field::Value(_) => value.clone(),
    })
}

fn render(text: &str, place: Place, value: impl Into<Value>) -> Result<String, String> {
    fill(text, place, value.into(), "T0/B0")
}

#[test]
fn fields_are_listed_with_their_offsets() {
    let template = Template::parse(r#"[{{ payload.Ab.0 }},{{secret:Key}},{{"a ""b"}},{{secret:"K"}}]"#, Json).unwrap();
    let path = |parts: &[&str]| Field::Value(parts.iter().map(|&part| part.into()).collect());
    assert!(template.fields().eq([
        (&path(&["payload", "Ab", "0"]), 1),
        (&Field::Secret("key".into()), 20),
        (&path(&["a \"b"]), 35),
        (&Field::Secret("K".into()), 47),
    ]));
}

#[test]
fn an_awkward_value_stays_text() {
    for (text, place, expected) in [
        ("http://h/{{v}}", Url, "http://h/%22a%27%0D%0A..%2F%40%2C%3Cb%3E%7B%7Bsecret%3Ax%7D%7D"),
        ("X-A: {{v}}", Header, "X-A: \"a'  ../@,<b>{{secret:x}}"),
        ("{{v}}", Subject, "\"a'  ../@,<b>{{secret:x}}"),
        ("{{v}}", Text, AWKWARD),
        ("<a b='{{v}}'>", Html, "<a b='&quot;a&#x27;\r\n../@,&lt;b&gt;{{secret:x}}'>"),
        (r#""\"{{v}}""#, Json, r#""\"\"a'\r\n../@,<b>{{secret:x}}""#),
    ] {
        assert_eq!(render(text, place, AWKWARD).unwrap(), expected);
    }
}

#[test]
fn json_keeps_its_own_braces_and_a_value_its_type() {
    let text = r#"{"a":{"b":{{v}}},"c\\":"{{v}}"}"#;
    assert_eq!(render(text, Json, Value::Null).unwrap(), r#"{"a":{"b":null},"c\\":""}"#);
    assert_eq!(render(text, Json, json!(["x"])).unwrap(), r#"{"a":{"b":["x"]},"c\\":"[\"x\"]"}"#);
    let digits = "12345678901234567890123.10";
    assert_eq!(render("{{v}}", Json, digits.parse::<Value>().unwrap()).unwrap(), digits);
}

#[test]
fn a_secret_goes_into_a_url_as_it_is() {
    assert_eq!(render("https://h/{{secret:s}}/{{v}}", Url, 1).unwrap(), "https://h/T0/B0/1");
    assert_eq!(fill("https://{{secret:s}}?k={{v}}", Url, "..".into(), "h:8/a").unwrap(), "https://h:8/a?k=..");
    for secret in ["", "/", "zq:port", "zq\n"] {
        let error = fill("https://{{secret:s}}/{{v}}", Url, "zq".into(), secret).unwrap_err();
        assert!(!error.contains("zq"), "{error}");
    }
}

#[test]
fn values_cannot_climb_a_path() {
    for (path, value) in
        [("{{v}}", ".."), ("{{v}}/b", "."), ("{{v}}{{v}}?q", "."), (".{{v}}", "."), ("%2E{{v}}", "."), ("..{{v}}", "")]
    {
        assert!(render(&format!("http://h/a/{path}"), Url, value).is_err(), "{path}");
    }
    assert_eq!(render("http://h/../{{v}}.json", Url, "..").unwrap(), "http://h/../...json");
}

#[test]
fn a_value_is_one_address_or_part_of_one() {
    assert_eq!(render("\"Lée, A\" <{{v}}>,\n b@c", Addresses, "é@x.org").unwrap(), "\"Lée, A\" <é@x.org>, b@c");
    assert_eq!(render("ops+{{v}}@x.org", Addresses, 7).unwrap(), "ops+7@x.org");
    assert_eq!(render("{{v}}, Ann <{{v}}>, b@c", Addresses, Value::Null).unwrap(), "b@c");
    for value in [AWKWARD, "zq@a,b@c", "zq <a@b>", "zq", "zq@a@b", "zq@a\n"] {
        assert!(!render("{{v}}", Addresses, value).unwrap_err().contains("zq"));
    }
    assert!(render("{{v}}@x.org", Addresses, "a@b").is_err());
}

#[test]
fn bad_templates_point_at_the_fault() {
    for (marked, place, message) in [
        ("é ^{{key}", Text, "not closed"),
        ("{{^}}", Text, "needs a name"),
        ("{{a.^}}", Text, "needs a name"),
        ("{{^\"a}}", Text, "unterminated"),
        ("a ^{{secret:s}}", Html, "by mail"),
        ("^{{secret:s}}", Url, "must start"),
        ("^ftp://h", Url, "must start"),
        ("http://^/{{v}}", Url, "invalid URL"),
        ("http://h:^99999/", Url, "port"),
        ("http://h^{{v}}/", Url, "host or port"),
        ("http://u:^{{v}}@h/", Url, "host or port"),
        ("http://{{secret:s}}^{{v}}", Url, "host or port"),
        ("http://h/a^ b", Url, "space"),
        ("http://h/^%2{{v}}", Url, "escape"),
        ("Name^ value", Header, "colon"),
        ("X-^{{v}}: 1", Header, "name"),
        ("^HOST: h", Header, "cannot be set"),
        ("^Webhook-Id: 1", Header, "cannot be set"),
        ("A: b^\r\nC: d", Header, "line break"),
        ("a^\nb", Subject, "line break"),
        ("{^{{v}}: 1}", Json, "JSON"),
        ("{\n\"é\": 1^{{v}}}", Json, "JSON"),
        ("\"\\^{{v}}\"", Json, "JSON"),
        ("{\"a\": {{v}}^", Json, "JSON"),
        ("^", Addresses, "invalid"),
        ("a@b, ^nobody", Addresses, "invalid"),
        ("^a@b; c@d", Addresses, "invalid"),
        ("^{{v}} {{v}}", Addresses, "invalid"),
        ("To ^{{v}} <a@b>", Addresses, "name"),
        ("1 < {{v}} <a href=^{{v}}>", Html, "quotes"),
    ] {
        let error = Template::parse(&marked.replace('^', ""), place).expect_err(marked);
        assert_eq!(Some(error.offset), marked.find('^'), "{marked}: {error:?}");
        assert!(error.message.contains(message) && error.hint.ends_with('.'), "{marked}: {error:?}");
    }
}

#[test]
fn a_line_break_after_a_recipients_name_stays_out_of_the_list() {
    assert_eq!(render("\"Ann, B\"\r\n<{{v}}@example.com>", Addresses, "a").unwrap(), "\"Ann, B\"  <a@example.com>");
}

#[test]
fn sizes_are_limited() {
    assert!(Template::parse(&"a".repeat((1 << 20) + 1), Text).is_err());
    assert!(render(&"{{v}}".repeat(65), Text, "a".repeat(1 << 20)).is_err());
}

/// Text that is dense in what the places give a meaning to.
fn soup(most: usize) -> impl Strategy<Value = String> {
    let pieces = "{{v}}|{{v}}|{{secret:s}}|{{|}}|{|}|[|]|\"|\\|.|.|/|%2e|%|?|#|@|,|<|>|:|\r\n| |a|a@b|é";
    let piece = prop::sample::select(Vec::from_iter(pieces.split('|')));
    prop::collection::vec(piece, 0..most).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_template_renders_or_gets_an_error_within_it(rest in soup(6), value in soup(4)) {
        let starts = [(Url, "http://"), (Header, "A:"), (Json, ""), (Json, "\""), (Addresses, ""), (Html, "")];
        for (place, start) in starts {
            let text = format!("{start}{rest}");
            match Template::parse(&text, place).map(|template| template.render(&mut |_| value.clone().into())) {
                Err(error) => prop_assert!(text.is_char_boundary(error.offset)),
                Ok(body) if place == Json => prop_assert!(body.unwrap().parse::<Value>().is_ok()),
                Ok(Ok(header)) if place == Header => prop_assert!(!header.contains(['\r', '\n'])),
                Ok(_) => {}
            }
        }
    }

    #[test]
    fn a_value_arrives_unchanged_and_alone(value in soup(5)) {
        let body = render(r#"[{{v}}, "{{v}}"]"#, Json, &*value).unwrap();
        prop_assert_eq!(body.parse::<Value>().unwrap(), json!([value, value]));

        if let Ok(rendered) = render("http://h/a/{{v}}/b?q={{v}}", Url, &*value) {
            let url = ::url::Url::parse(&rendered).unwrap();
            prop_assert_eq!((url.host_str(), url.path_segments().unwrap().count()), (Some("h"), 3));
            prop_assert!(url.query_pairs().eq([("q".into(), (&*value).into())]));
        }
        if let Ok(list) = render("{{v}}", Addresses, &*value) {
            prop_assert!(list.matches('@').count() <= 1 && !list.contains([',', ' ', '<', '\n']));
        }
    }
}
