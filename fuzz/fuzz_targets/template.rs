//! Parses a template for every place, and fills it in. The input is `template ~ value ~ secret`.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../src/template/mod.rs"]
mod template;

use serde::de::IgnoredAny;
use serde_json::Value;
use template::{Field, Place, Template};
use url::Url;

const PLACES: [Place; 7] =
    [Place::Url, Place::Header, Place::Json, Place::Addresses, Place::Subject, Place::Text, Place::Html];

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut parts = input.splitn(3, '~');
    let [text, value, secret] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let value = value.parse().unwrap_or_else(|_| Value::from(value));
    for place in PLACES {
        let template = match Template::parse(text, place) {
            Ok(template) => template,
            Err(error) => {
                assert!(text.is_char_boundary(error.offset), "{place:?}: {error:?}");
                continue;
            }
        };
        assert!(template.fields().all(|(_, offset)| text[offset..].starts_with("{{")));
        let fill = |value: &Value| {
            template.render(&mut |field| match field {
                Field::Secret(_) => secret.into(),
                Field::Value(_) => value.clone(),
            })
        };
        if let Ok(output) = fill(&value) {
            check(place, &output, fill(&"x".into()).ok().as_deref());
        }
    }
});

/// No value may give the output another structure than a harmless one does.
fn check(place: Place, output: &str, harmless: Option<&str>) {
    let marks = |text: &str, marks: &str| String::from_iter(text.chars().filter(|&c| marks.contains(c)));
    match (place, harmless) {
        (Place::Json, _) => _ = serde_json::from_str::<IgnoredAny>(output).expect(output),
        (Place::Header | Place::Subject, _) => assert_eq!(marks(output, "\r\n\0"), ""),
        (Place::Addresses, _) => {
            assert_eq!(marks(output, "\r\n\0"), "");
            assert!(harmless.is_none_or(|harmless| marks(output, ",").len() <= marks(harmless, ",").len()));
        }
        (Place::Html, Some(harmless)) => assert_eq!(marks(output, "<>\"'"), marks(harmless, "<>\"'")),
        (Place::Url, Some(harmless)) => {
            let [url, harmless] = [output, harmless].map(|text| Url::parse(text).expect(text));
            assert_eq!(url.authority(), harmless.authority());
            assert_eq!(marks(url.path(), "/"), marks(harmless.path(), "/"), "{url} and {harmless}");
        }
        _ => {}
    }
}
