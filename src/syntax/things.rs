//! The grammar of the statements about Things. Each public function starts after its head.

use super::ast::{Command, CreateThing, Fragment, Ident, IfExists, Kind, Name, Report};
use super::cursor::{Cursor, vacant};
use super::error::{Parsed, SyntaxError};
use super::managing;
use super::thing_query::{self, Trailing};

pub(super) fn create(cursor: &mut Cursor, if_exists: IfExists) -> Parsed<Command> {
    let name = cursor.name("Write CREATE THING name KEY column AS SELECT ... GROUP BY column.")?;
    let mut clauses = Clauses::default();
    let mut as_offset = cursor.offset();
    while !cursor.eat(&["as"]) {
        clauses.read_one(cursor)?;
        as_offset = cursor.offset();
    }
    let key = clauses.key.ok_or_else(|| {
        SyntaxError::new(as_offset, "a thing needs a KEY", "Write KEY and the query's first column before AS.")
    })?;
    let query = thing_query::read(cursor)?.into();
    clauses.trailing.read_all(cursor)?;
    Ok(Command::Create(Box::new(CreateThing {
        kind: Kind::Thing,
        name,
        if_exists,
        key,
        partition_by: clauses.partition_by,
        reads: clauses.reads.unwrap_or_default(),
        into: clauses.into,
        time_zone: clauses.time_zone,
        every: clauses.every,
        query,
        keep_days: clauses.keep_days,
        no_data: clauses.trailing.no_data.is_some(),
        edges: clauses.trailing.edges,
        act_existing: clauses.trailing.act_existing.is_some(),
    })))
}

/// What may stand between a Thing's name and `AS`, in any order.
#[derive(Default)]
struct Clauses {
    key: Option<Ident>,
    partition_by: Option<Ident>,
    reads: Option<Vec<Name>>,
    into: Option<Name>,
    time_zone: Option<Fragment>,
    every: Option<Fragment>,
    keep_days: Option<u32>,
    trailing: Trailing,
}

impl Clauses {
    fn read_one(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let offset = cursor.offset();
        if cursor.eat(&["key"]) {
            let hint = "Write KEY and the query's first column; further columns can follow it in \
                        GROUP BY.";
            *vacant(&mut self.key, "KEY", offset)? = Some(column(cursor, "KEY", hint)?);
        } else if cursor.eat(&["partition"]) {
            let hint = "Write PARTITION BY and one column.";
            cursor.expect("by", hint)?;
            let slot = vacant(&mut self.partition_by, "PARTITION BY", offset)?;
            *slot = Some(column(cursor, "PARTITION BY", hint)?);
        } else if cursor.eat(&["reads"]) {
            let slot = vacant(&mut self.reads, "READS", offset)?;
            *slot = Some(cursor.names("Write READS and table names, with commas between them.")?);
        } else if cursor.eat(&["into"]) {
            let slot = vacant(&mut self.into, "INTO", offset)?;
            *slot = Some(cursor.name("Write INTO and the name of the table to make.")?);
        } else if cursor.eat(&["time"]) {
            let hint = "Write the zone as a string, such as TIME ZONE 'Europe/Paris'.";
            cursor.expect("zone", hint)?;
            *vacant(&mut self.time_zone, "TIME ZONE", offset)? = Some(cursor.string(hint)?);
        } else if cursor.eat(&["every"]) {
            let hint = "Write the interval as a string, such as EVERY '5 minutes'.";
            *vacant(&mut self.every, "EVERY", offset)? = Some(cursor.string(hint)?);
        } else if cursor.eat(&["keep"]) {
            *vacant(&mut self.keep_days, "KEEP", offset)? = Some(managing::days(cursor)?);
        } else if !self.trailing.read_act_existing(cursor)? {
            let hint = "Write KEY, PARTITION BY, READS, INTO, TIME ZONE, EVERY or KEEP, then AS and the query.";
            return Err(cursor.unexpected(hint));
        }
        Ok(())
    }
}

pub(super) fn column(cursor: &mut Cursor, clause: &str, hint: &str) -> Parsed<Ident> {
    let refusal = |cursor: &Cursor, rule: &str| {
        let message = format!("{clause} takes {rule}");
        Err(SyntaxError::new(cursor.offset(), message, hint))
    };
    if cursor.at_symbol(b'(') {
        return refusal(cursor, "one column, without parentheses");
    }
    let column = cursor.ident(hint)?;
    if cursor.at_symbol(b',') {
        return refusal(cursor, "one column");
    }
    if cursor.at_symbol(b'.') {
        return refusal(cursor, "a column name without its table");
    }
    Ok(column)
}

pub(super) fn drop(cursor: &mut Cursor) -> Parsed<Command> {
    drop_of(cursor, Kind::Thing, "Write DROP THING [IF EXISTS] name [, ...] [CASCADE | RESTRICT].")
}

pub(super) fn drop_of(cursor: &mut Cursor, kind: Kind, hint: &str) -> Parsed<Command> {
    let if_exists = cursor.eat(&["if", "exists"]);
    let names = cursor.names(hint)?;
    let cascade = cursor.drop_behaviour(hint)?;
    Ok(Command::Drop { kind, names, if_exists, cascade })
}

pub(super) fn refresh(cursor: &mut Cursor) -> Parsed<Command> {
    only_name(cursor, "Write REFRESH THING and one name.").map(Command::RefreshThing)
}

pub(super) fn verify(cursor: &mut Cursor) -> Parsed<Report> {
    only_name(cursor, "Write VERIFY THING and one name.").map(|name| Report::Verify(Kind::Thing, name))
}

pub(super) fn explain(cursor: &mut Cursor) -> Parsed<Report> {
    only_name(cursor, "Write EXPLAIN THING and one name.").map(Report::ExplainThing)
}

pub(super) fn only_name(cursor: &mut Cursor, hint: &str) -> Parsed<Name> {
    let name = cursor.name(hint)?;
    cursor.expect_end(hint)?;
    Ok(name)
}

pub(super) fn show_all(cursor: &mut Cursor) -> Parsed<Report> {
    cursor.expect_end("Write SHOW THINGS alone, or SHOW THING and a name.")?;
    Ok(Report::ShowThings)
}

pub(super) fn show(cursor: &mut Cursor) -> Parsed<Report> {
    let hint = "Write SHOW THING name [KEYS ('key', ...)] [AS OF 'time'], SHOW THING name HISTORY 'key' or \
                SHOW THING name ACTS. SHOW THINGS lists them all.";
    let name = cursor.name(hint)?;
    if cursor.eat(&["history"]) {
        return Ok(Report::ShowHistory { name, key: cursor.expression_before(&[], hint)? });
    }
    if cursor.eat(&["acts"]) {
        cursor.expect_end(hint)?;
        return Ok(Report::ShowThingActs(name));
    }
    let (mut keys, mut as_of) = (None, None);
    loop {
        let offset = cursor.offset();
        if cursor.eat(&["keys"]) {
            *vacant(&mut keys, "KEYS", offset)? = Some(cursor.expression_list(hint)?);
        } else if cursor.eat(&["as", "of"]) {
            *vacant(&mut as_of, "AS OF", offset)? = Some(cursor.expression_before(&["keys"], hint)?);
        } else {
            cursor.expect_end(hint)?;
            return Ok(Report::ShowThing { name, keys, as_of });
        }
    }
}
