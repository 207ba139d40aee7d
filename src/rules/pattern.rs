//! Regular expressions that match a whole value, in bounded time and memory.

use regex::{Regex, RegexBuilder};

/// The longest value that a pattern is tried on, and the longest pattern.
pub const MAX_CHARS: usize = 1000;
const MAX_NESTING: u32 = 64;
const BYTES_FOR_ONE: usize = 10 << 20;
const BYTES_FOR_A_TABLE: usize = 40 << 20;

/// `count` is how many patterns share the table's memory. The error says what is wrong.
pub fn compile(pattern: &str, count: usize) -> Result<Regex, String> {
    if pattern.chars().count() > MAX_CHARS {
        return Err(format!("it is longer than {MAX_CHARS} characters"));
    }
    let bytes = BYTES_FOR_ONE.min(BYTES_FOR_A_TABLE / count);
    let build = |pattern: &str| {
        RegexBuilder::new(pattern).size_limit(bytes).nest_limit(MAX_NESTING).build().map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => "it is too large once compiled".to_owned(),
            // The lines before the last one draw the pattern.
            other => other.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned(),
        })
    };
    // On its own first, since `a)|(b` would escape the group below.
    build(pattern)?;
    // The line break ends a `(?x)` comment, if the pattern ends in one, and is otherwise ignored.
    build(&format!("\\A(?:{pattern}(?x)\n)\\z"))
}
