//! Absolute `http` and `https` addresses.

const MAX_BYTES: usize = 65_536;

/// The parser mends what browsers mend, such as spaces and missing slashes. A stored address must not need that.
pub fn is_web_address(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once(':').filter(|_| text.len() <= MAX_BYTES) else { return false };
    (scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http"))
        && rest.strip_prefix("//").is_some_and(|host| !host.starts_with('/'))
        && !rest.contains(|c: char| c.is_control() || c.is_whitespace() || c == '\\')
        && url::Url::parse(text).is_ok()
}
