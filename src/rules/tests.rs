use super::check::Refusal;
use super::email::is_email;
use super::web_address::is_web_address;
use super::*;
use std::borrow::Cow;
use std::cmp::Ordering;

impl Subject for &str {
    fn text(&self) -> Cow<'_, str> {
        Cow::Borrowed(self)
    }

    fn length(&self) -> Length {
        Length::Characters(self.chars().count())
    }

    fn compare(&self, bound: &Bound) -> Option<Ordering> {
        self.parse::<f64>().unwrap().partial_cmp(&bound.double)
    }
}

fn problem(rules: &[Rule], value: &str) -> Option<String> {
    compile(&[rules.to_vec()]).unwrap()[0].problem(&value)
}

fn refusal(rules: &[Rule]) -> Refusal {
    compile(&[vec![Rule::Email], rules.to_vec()]).err().expect("the rules were accepted")
}

fn pattern(text: &str) -> [Rule; 1] {
    [Rule::Pattern(text.into())]
}

#[test]
fn real_addresses_pass() {
    let long = format!("{}@{}.{}.photography", "a".repeat(64), "b".repeat(63), "c".repeat(63));
    for address in [
        "a@b.co",
        "first.last+tag@mail.example.com",
        "o'brien@example.ie",
        "!#$%&*/=?^_`{|}~-@example.com",
        "UPPER@EXAMPLE.COM",
        "1@163.com",
        "josé@bücher.de",
        "用户@例子.广告",
        "संपर्क@डाटामेल.भारत",
        "a@xn--80ak6aa92e.xn--p1ai",
        &long,
    ] {
        assert!(is_email(address), "{address}");
    }
}

#[test]
fn other_text_is_no_address() {
    let too_long = [
        format!("{}@example.com", "a".repeat(65)),
        format!("a@{}.com", "b".repeat(64)),
        format!("a@{}com", "bbbbbbbbb.".repeat(26)),
        format!("a@{}.com", "ü".repeat(60)),
    ];
    let malformed = [
        "",
        "a",
        "@b.co",
        "a@",
        "a@b",
        "a@@b.co",
        "a@b@c.co",
        ".a@b.co",
        "a.@b.co",
        "a..b@c.co",
        "a@.b.co",
        "a@b..co",
        "a@b.co.",
        "a@-b.co",
        "a@b-.co",
        "a@b_c.co",
        "a b@c.co",
        " a@b.co",
        "a@b.co\n",
        "a\r\n@b.co",
        "A <a@b.co>",
        "a,b@c.co",
        "a@1.2.3.4",
        "a@[1.2.3.4]",
        "a@ü%41.de",
        "a@ü.de/x",
        "a@ü\u{a0}.de",
        "a@ü",
    ];
    for text in malformed.into_iter().chain(too_long.iter().map(String::as_str)) {
        assert!(!is_email(text), "{text:?}");
    }
}

#[test]
fn a_url_is_absolute_and_needs_no_mending() {
    for url in ["http://a", "HTTPS://example.com:8443/a?b=c#d", "https://bücher.de/ü", "http://[::1]/", "http://u@a.b"]
    {
        assert!(is_web_address(url), "{url}");
    }
    let long = format!("http://a/{}", "b".repeat(70_000));
    for text in [
        "",
        "example.com",
        "/a",
        "//a.b",
        "ftp://a.b",
        "javascript:alert(1)",
        "http:a.b",
        "http:/a.b",
        "http://",
        "http:///a",
        "http://?a",
        " http://a.b",
        "http://a.b/c d",
        "http://a.\nb",
        "http://a\\b",
        "http://a:99999",
        &long,
    ] {
        assert!(!is_web_address(text), "{text:?}");
    }
}

#[test]
fn a_pattern_matches_the_whole_value() {
    for (text, good, bad) in [
        (r"[a-z]{3}-\d+", "abc-12", "xabc-12"),
        (r"[a-z]{3}-\d+", "abc-1", "abc-1\n"),
        ("a|ab", "ab", "abb"),
        ("(?m)^a$", "a", "a\nb"),
        ("(?x) a b # two letters", "ab", "abc"),
        ("a b", "a b", "ab"),
        (".{2}", "éé", "é"),
        (r"\w{1,64}", "naïve", "a-b"),
        ("", "", "a"),
    ] {
        assert_eq!(problem(&pattern(text), good), None, "{text}");
        assert_eq!(problem(&pattern(text), bad), Some(format!("must match {text}")));
    }
}

#[test]
fn a_pattern_takes_a_thousand_characters_without_backtracking() {
    assert_eq!(problem(&pattern("é*"), &"é".repeat(1000)), None);
    assert_eq!(problem(&pattern("é*"), &"é".repeat(1001)).unwrap(), "must have at most 1000 characters");
    assert_eq!(problem(&pattern("(a*)*b"), &"a".repeat(1000)).unwrap(), "must match (a*)*b");
}

#[test]
fn bad_and_huge_patterns_are_refused() {
    for (text, why) in [
        ("a)|(b", "unopened group"),
        ("a\\", "incomplete escape"),
        ("(?=a)", "look-around"),
        ("((a{100}){100}){100}", "too large"),
        (&("(".repeat(200) + &")".repeat(200)), "nested"),
        (&"a".repeat(1001), "longer than"),
    ] {
        let message = refusal(&pattern(text)).message;
        assert!(message.starts_with("invalid pattern: ") && message.contains(why), "{text}: {message}");
    }
    assert!(compile(&vec![pattern(r"\w{1,64}").to_vec(); 90]).is_err());
}

#[test]
fn limits_include_their_ends_and_the_first_problem_is_told() {
    let lengths = [Rule::MinLen(1), Rule::MaxLen(3), Rule::OneOf(" a\téée  abcd".into())];
    let numbers = [Rule::Min("-1.5".into()), Rule::Max("1e2".into())];
    for (rules, value, expected) in [
        (&lengths[..], "a", None),
        (&lengths, "éée", None),
        (&lengths, "", Some("must have at least 1 character")),
        (&lengths, "abcd", Some("must have at most 3 characters")),
        (&lengths, "A", Some("must be one of a, éée, abcd")),
        (&[Rule::Len(2)], "a", Some("must have exactly 2 characters")),
        (&[Rule::Len(2)], "abc", Some("must have exactly 2 characters")),
        (&numbers, "-1.5", None),
        (&numbers, "100", None),
        (&numbers, "-2", Some("must be at least -1.5")),
        (&numbers, "101", Some("must be at most 1e2")),
        (&numbers[..1], "NaN", Some("must be at least -1.5")),
    ] {
        assert_eq!(problem(rules, value).as_deref(), expected, "{rules:?} {value}");
    }
}

#[test]
fn rules_that_make_no_sense_are_refused() {
    for (rules, message) in [
        ([Rule::MinLen(3), Rule::MaxLen(2)], "both MIN_LEN and MAX_LEN"),
        ([Rule::Len(3), Rule::MinLen(4)], "both LEN and MIN_LEN"),
        ([Rule::Max("1".into()), Rule::Min("1.5".into())], "both MAX and MIN"),
        ([Rule::Url, Rule::Url], "more than once"),
        ([Rule::Url, Rule::OneOf(" ".into())], "no words"),
        ([Rule::Url, Rule::OneOf("a\0".into())], "zero byte"),
        ([Rule::Required, Rule::Max("1e999".into())], "out of range"),
    ] {
        let refusal = refusal(&rules);
        assert!((refusal.field, refusal.rule) == (1, 1) && refusal.message.contains(message), "{refusal:?}");
    }
}
