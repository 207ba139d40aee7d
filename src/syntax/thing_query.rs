//! A Thing's query, and the clauses that may follow it.

use super::actions;
use super::ast::{Fragment, Ident, OnEdge};
use super::cursor::{Cursor, starts_with_words, vacant};
use super::error::{Parsed, SyntaxError};
use super::lexer::Token;
use super::outline::outline;

const NO_DATA: &[&str] = &["with", "no", "data"];
const ACT_EXISTING: &[&str] = &["act", "existing"];
const WHEN_FORM: &str = "Write WHEN condition [AS label], then DO, NOTIFY or MAIL, and optionally SHADOW.";

/// Reads from after `AS` to the first trailing clause.
pub(super) fn read(cursor: &mut Cursor) -> Parsed<Fragment> {
    match query_length(cursor.rest())? {
        0 => Err(SyntaxError::new(cursor.offset(), "a thing needs a query", "Write a SELECT with GROUP BY after AS.")),
        length => cursor.fragment(length, "Write one query after AS."),
    }
}

fn query_length(tokens: &[Token]) -> Parsed<usize> {
    let mut open_cases = 0_usize;
    for (index, item) in outline(tokens.iter().copied()).enumerate() {
        let rest = &tokens[index..];
        let at = |words: &[&str]| starts_with_words(rest, words);
        // Anywhere else, these two words are a table and its alias.
        let acts_on_existing =
            || at(ACT_EXISTING) && rest.get(2).is_none_or(|next| next.is_word("when") || next.is_word("with"));
        if !item.is_outer_word() {
            continue;
        } else if at(&["case"]) && !is_bare_label(rest) {
            open_cases += 1;
        } else if at(&["end"]) {
            open_cases = open_cases.saturating_sub(1);
        } else if at(&["when"]) && open_cases == 0 && !is_bare_label(rest) || at(NO_DATA) || acts_on_existing() {
            return Ok(index);
        } else if at(&["with", "rollup"]) && index > 0 {
            // At the very start, `rollup` would name a common table expression.
            return Err(SyntaxError::new(
                item.token.start,
                "WITH ROLLUP is not allowed in a thing",
                "Leave it out, and add up the thing's rows when you read them.",
            ));
        }
    }
    Ok(tokens.len())
}

/// Whether the first token names an output column without `AS`, as in `SELECT day when FROM t`.
fn is_bare_label(tokens: &[Token]) -> bool {
    let next = tokens.get(1);
    next.is_some_and(|next| next.is_symbol(b',') || next.is_word("from"))
}

/// What may follow the query, in any order.
#[derive(Default)]
pub(super) struct Trailing {
    pub edges: Vec<OnEdge>,
    pub act_existing: Option<()>,
    pub no_data: Option<()>,
}

impl Trailing {
    /// False if `ACT EXISTING` does not come next.
    pub fn read_act_existing(&mut self, cursor: &mut Cursor) -> Parsed<bool> {
        let (offset, present) = (cursor.offset(), cursor.eat(ACT_EXISTING));
        if present {
            *vacant(&mut self.act_existing, "ACT EXISTING", offset)? = Some(());
        }
        Ok(present)
    }

    pub fn read_all(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        while !cursor.rest().is_empty() {
            let offset = cursor.offset();
            if cursor.eat(NO_DATA) {
                *vacant(&mut self.no_data, "WITH NO DATA", offset)? = Some(());
            } else if cursor.eat(&["when"]) {
                self.edges.push(when(cursor, offset)?);
                actions::check_count(&self.edges, "thing", offset)?;
            } else if !self.read_act_existing(cursor)? {
                return Err(cursor.unexpected("After the query, write WITH NO DATA, WHEN or ACT EXISTING."));
            }
        }
        Ok(())
    }
}

fn when(cursor: &mut Cursor, offset: usize) -> Parsed<OnEdge> {
    let condition = cursor.fragment(condition_length(cursor.rest()), WHEN_FORM)?;
    let bit = if cursor.eat(&["as"]) { cursor.ident(WHEN_FORM)? } else { Ident { text: "when".into(), offset } };
    let action = actions::read(cursor, &[&["when"], &["shadow"], ACT_EXISTING, NO_DATA])?;
    Ok(OnEdge { rise: true, bit, condition: Some(condition), action, shadow: cursor.eat(&["shadow"]) })
}

/// `mail` and `notify` can be columns too, so the words after them decide. Failing that, the last of them
/// is where a malformed action most likely begins.
fn condition_length(tokens: &[Token]) -> usize {
    let mut last = tokens.len();
    for (index, item) in outline(tokens.iter().copied()).enumerate().filter(|(_, item)| item.is_outer_word()) {
        if item.token.is_word("as") || actions::surely_begins(&tokens[index..]) {
            return index;
        }
        if index > 0 && (item.token.is_word("mail") || item.token.is_word("notify")) {
            last = index;
        }
    }
    last
}
