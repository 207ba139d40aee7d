//! Finds where a Thing's query ends, by the clauses that may follow it.

use super::ast::Fragment;
use super::cursor::{Cursor, starts_with_words};
use super::error::{Parsed, SyntaxError};
use super::lexer::Token;
use super::outline::outline;

/// Reads from after `AS` to the end of the statement.
pub(super) fn read(cursor: &mut Cursor) -> Parsed<Fragment> {
    let tokens = cursor.rest();
    if tokens.is_empty() {
        return Err(SyntaxError::new(
            cursor.offset(),
            "a thing needs a query",
            "Write a SELECT with GROUP BY after AS.",
        ));
    }
    refuse_trailing_clauses(tokens)?;
    cursor.fragment(tokens.len(), "Write one query after AS.")
}

fn refuse_trailing_clauses(tokens: &[Token]) -> Parsed<()> {
    let mut open_cases = 0_usize;
    for (index, item) in outline(tokens.iter().copied()).enumerate() {
        let (rest, offset) = (&tokens[index..], item.token.start);
        let at = |words: &[&str]| starts_with_words(rest, words);
        if !item.is_outer_word() {
            continue;
        } else if at(&["case"]) && !is_bare_label(rest) {
            open_cases += 1;
        } else if at(&["end"]) {
            open_cases = open_cases.saturating_sub(1);
        } else if at(&["when"]) && open_cases == 0 && !is_bare_label(rest) {
            let hint = "Leave out the WHEN clause; a thing runs no actions.";
            return Err(SyntaxError::unsupported(offset, "WHEN on a thing", hint));
        } else if at(&["with", "no", "data"]) {
            let hint = "Leave out WITH NO DATA; a thing is filled when it is created.";
            return Err(SyntaxError::unsupported(offset, "WITH NO DATA", hint));
        } else if at(&["act", "existing"]) && rest.len() == 2 {
            return Err(act_existing_unsupported(offset));
        } else if at(&["with", "rollup"]) && index > 0 {
            // At the very start, `rollup` would name a common table expression.
            return Err(SyntaxError::new(
                offset,
                "WITH ROLLUP is not allowed in a thing",
                "Leave it out, and add up the thing's rows when you read them.",
            ));
        }
    }
    Ok(())
}

/// Whether the first token names an output column without `AS`, as in `SELECT day when FROM t`.
fn is_bare_label(tokens: &[Token]) -> bool {
    let next = tokens.get(1);
    next.is_some_and(|next| next.is_symbol(b',') || next.is_word("from"))
}

pub(super) fn act_existing_unsupported(offset: usize) -> SyntaxError {
    let hint = "Leave out ACT EXISTING; a thing runs no actions.";
    SyntaxError::unsupported(offset, "ACT EXISTING", hint)
}
