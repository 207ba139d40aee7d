//! The grammar of the statements about Cells. Each public function starts after its head.
//!
//! A set is a GROUP BY of one table, so `CREATE CELLS` is parsed into that query.

use super::actions;
use super::ast::{Command, CreateThing, Filter, Fragment, Ident, IfExists, Kind, Name, OnEdge, Report};
use super::cursor::{Cursor, vacant};
use super::error::{Parsed, SyntaxError};
use super::outline::outline;
use super::spliced::Spliced;
use super::things::{column, drop_of, only_name};

const MOST_BITS: usize = 64;
const EDGE_FORM: &str = "After the cells, write ON RISE bit action, ON FALL bit action or ACT EXISTING.";
const FORM: &str = "Write CREATE CELLS name ON table KEY column (cell, ...).";
const CELL_FORM: &str = "Write a name, then COUNT, SUM(...), MIN(...) or MAX(...) with an optional WHEN, \
                         or BIT ALL, BIT ANY or BIT NONE and a condition.";

pub(super) fn create(cursor: &mut Cursor, if_exists: IfExists) -> Parsed<Command> {
    let name = cursor.name(FORM)?;
    cursor.expect("on", FORM)?;
    let table = cursor.name(FORM)?;
    cursor.expect("key", FORM)?;
    let key = column(cursor, "KEY", "Write KEY and one column. For a key of several, use a thing.")?;
    let mut query = Spliced::default();
    query.add("SELECT ", table.offset).add_ident(&key);
    let bits = cells(cursor, &key, &mut query)?;
    let (edges, act_existing) = edges(cursor, &bits)?;
    query.add(&format!(" FROM {table} WHERE "), table.offset).add_ident(&key);
    // Unlike IS NOT NULL, this keeps a composite key with a NULL field.
    query.add(" IS DISTINCT FROM NULL GROUP BY 1", key.offset);
    let (partition_by, reads, into, time_zone, every, keep_days, no_data) = Default::default();
    Ok(Command::Create(Box::new(CreateThing {
        kind: Kind::Set,
        name,
        if_exists,
        key,
        partition_by,
        reads,
        into,
        time_zone,
        every,
        query,
        keep_days,
        no_data,
        edges,
        act_existing,
    })))
}

/// All that follows the cells: the actions, and whether `ACT EXISTING` is among them.
fn edges(cursor: &mut Cursor, bits: &[String]) -> Parsed<(Vec<OnEdge>, bool)> {
    let (mut edges, mut act_existing) = (Vec::new(), None);
    while !cursor.rest().is_empty() {
        let offset = cursor.offset();
        if cursor.eat(&["act"]) {
            cursor.expect("existing", EDGE_FORM)?;
            *vacant(&mut act_existing, "ACT EXISTING", offset)? = Some(());
            continue;
        }
        edges.push(edge(cursor, bits)?);
        actions::check_count(&edges, "set", offset)?;
    }
    Ok((edges, act_existing.is_some()))
}

fn edge(cursor: &mut Cursor, bits: &[String]) -> Parsed<OnEdge> {
    cursor.expect("on", EDGE_FORM)?;
    let rise = cursor.eat(&["rise"]);
    if !rise {
        cursor.expect("fall", EDGE_FORM)?;
    }
    let bit = cursor.ident(EDGE_FORM)?;
    if !bits.contains(&bit.text) {
        let hint = match bits {
            [] => "Add a BIT cell, such as ready BIT ALL done; only a bit rises and falls.".into(),
            _ => format!("Name one of its BIT cells: {}.", bits.join(", ")),
        };
        return Err(SyntaxError::new(bit.offset, format!("the set has no bit \"{}\"", bit.text), hint));
    }
    let action = actions::read(cursor, &[&["on", "rise"], &["on", "fall"], &["act", "existing"]])?;
    Ok(OnEdge { rise, bit, condition: None, action, shadow: false })
}

/// Adds the cells to `query`, and returns the names of the bits.
fn cells(cursor: &mut Cursor, key: &Ident, query: &mut Spliced) -> Parsed<Vec<String>> {
    if !cursor.eat_symbol(b'(') {
        return Err(cursor.unexpected(FORM));
    }
    let (mut names, mut bits) = (std::collections::HashSet::from([key.text.clone()]), Vec::new());
    loop {
        let name = cursor.ident(CELL_FORM)?;
        if !names.insert(name.text.clone()) {
            let message = format!("the name \"{}\" is used more than once", name.text);
            return Err(SyntaxError::new(name.offset, message, "Give the key and each cell a name of its own."));
        }
        query.add(", ", name.offset);
        if cursor.eat(&["bit"]) {
            bits.push(name.text.clone());
            if bits.len() > MOST_BITS {
                let message = format!("a set can have at most {MOST_BITS} bits");
                return Err(SyntaxError::too_large(name.offset, message, "Put the other bits in a second set."));
            }
            bit(cursor, query)?;
        } else {
            measure(cursor, query)?;
        }
        query.add(" AS ", name.offset).add_ident(&name);
        if cursor.eat_symbol(b')') {
            return Ok(bits);
        }
        if !cursor.eat_symbol(b',') {
            return Err(cursor.unexpected(CELL_FORM));
        }
    }
}

/// Up to the end of the cell.
fn condition(cursor: &mut Cursor) -> Parsed<Fragment> {
    let length = outline(cursor.rest().iter().copied())
        .position(|item| item.depth == 0 && matches!(item.token.bytes, b"," | b")"));
    cursor.fragment(length.unwrap_or(0), "Write a condition on the table's columns.")
}

/// A NULL condition does not match.
fn bit(cursor: &mut Cursor, query: &mut Spliced) -> Parsed<()> {
    let forms = [("all", "bool_and", "TRUE"), ("any", "bool_or", "TRUE"), ("none", "bool_and", "NOT TRUE")];
    let Some((_, function, test)) = forms.into_iter().find(|(word, ..)| cursor.eat(&[word])) else {
        return Err(cursor.unexpected("Write BIT ALL, BIT ANY or BIT NONE, and a condition."));
    };
    let condition = condition(cursor)?;
    query
        .add(&format!("pg_catalog.{function}(("), condition.offset)
        .add_copy(&condition)
        .add(&format!(") IS {test})"), condition.offset);
    Ok(())
}

fn measure(cursor: &mut Cursor, query: &mut Spliced) -> Parsed<()> {
    let offset = cursor.offset();
    match ["count", "sum", "min", "max"].into_iter().find(|word| cursor.eat(&[word])) {
        None => return Err(cursor.unexpected(CELL_FORM)),
        Some("count") => {
            // People write COUNT(*) out of habit.
            if matches!(cursor.rest(), [open, star, close, ..] if [open, star, close].map(|token| token.bytes) == [b"(", b"*", b")"])
            {
                cursor.take(3);
            }
            query.add("pg_catalog.count(*)", offset);
        }
        Some(function) => match &cursor.expression_list(CELL_FORM)?[..] {
            [argument] => _ = query.add(&format!("{function}(("), offset).add_copy(argument).add("))", argument.offset),
            arguments => {
                return Err(SyntaxError::new(
                    arguments[1].offset,
                    format!("{} takes one expression", function.to_uppercase()),
                    CELL_FORM,
                ));
            }
        },
    }
    if cursor.eat(&["when"]) {
        let condition = condition(cursor)?;
        query.add(" FILTER (WHERE ", condition.offset).add_copy(&condition).add(")", condition.offset);
    }
    Ok(())
}

pub(super) fn drop(cursor: &mut Cursor) -> Parsed<Command> {
    drop_of(cursor, Kind::Set, "Write DROP CELLS [IF EXISTS] name [, ...] [CASCADE | RESTRICT].")
}

pub(super) fn verify(cursor: &mut Cursor) -> Parsed<Report> {
    only_name(cursor, "Write VERIFY CELLS and one name.").map(|name| Report::Verify(Kind::Set, name))
}

pub(super) fn show(cursor: &mut Cursor) -> Parsed<Report> {
    let hint = "Write SHOW CELLS, or SHOW CELLS name [WHERE condition | KEY 'key' | ACTS].";
    if cursor.rest().is_empty() {
        return Ok(Report::ShowSets);
    }
    let name: Name = cursor.name(hint)?;
    let filter = if cursor.eat(&["where"]) {
        Filter::Where(cursor.fragment(cursor.rest().len(), hint)?)
    } else if cursor.eat(&["key"]) {
        Filter::Key(cursor.fragment(cursor.rest().len(), hint)?)
    } else if cursor.eat(&["acts"]) {
        Filter::Acts
    } else {
        Filter::None
    };
    cursor.expect_end(hint)?;
    Ok(Report::ShowSet { name, filter })
}
