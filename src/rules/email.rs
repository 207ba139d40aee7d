//! The addresses that people have: `local@domain`, in any script, without quotes, comments or IP literals.

const MAX_LOCAL_BYTES: usize = 64;
const MAX_DOMAIN_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

pub fn is_email(text: &str) -> bool {
    text.split_once('@').is_some_and(|(local, domain)| is_local_part(local) && is_domain(domain))
}

fn is_visible(c: char) -> bool {
    !c.is_control() && !c.is_whitespace()
}

fn is_local_part(local: &str) -> bool {
    let in_atom = |c: char| {
        c.is_ascii_alphanumeric()
            || is_visible(c) && !matches!(c, '(' | ')' | '<' | '>' | '[' | ']' | ':' | ';' | '\\' | ',' | '"')
    };
    local.len() <= MAX_LOCAL_BYTES && local.split('.').all(|atom| !atom.is_empty() && atom.chars().all(in_atom))
}

fn is_domain(domain: &str) -> bool {
    if domain.is_ascii() {
        return is_ascii_domain(domain);
    }
    // The parser would decode percent signs, and drop some spaces.
    domain.len() <= MAX_DOMAIN_BYTES * char::MAX_LEN_UTF8
        && domain.chars().all(|c| c != '%' && is_visible(c))
        && matches!(url::Host::parse(domain), Ok(url::Host::Domain(ascii)) if is_ascii_domain(&ascii))
}

fn is_ascii_domain(domain: &str) -> bool {
    let is_label = |label: &[u8]| {
        (1..=MAX_LABEL_BYTES).contains(&label.len())
            && label.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-')
            && !label.starts_with(b"-")
            && !label.ends_with(b"-")
    };
    domain.len() <= MAX_DOMAIN_BYTES
        && domain.as_bytes().split(|&byte| byte == b'.').all(is_label)
        && domain.rsplit_once('.').is_some_and(|(_, top)| top.bytes().any(|byte| byte.is_ascii_alphabetic()))
}
