//! The grammar of the statements about queues and jobs. Each public function starts after its head.

use super::actions;
use super::ast::{Command, CreateQueue, IfExists, Report};
use super::cursor::{Cursor, vacant};
use super::error::Parsed;
use super::things::only_name;

/// The largest `integer`.
const MOST: u32 = i32::MAX as u32;

pub(super) fn create(cursor: &mut Cursor, if_exists: IfExists) -> Parsed<Command> {
    let hint = "Write CREATE QUEUE name [TRIES n] [CONCURRENCY n], and at most one DO, NOTIFY or MAIL.";
    let name = cursor.name(hint)?;
    let (mut tries, mut concurrency, mut action) = (None, None, None);
    loop {
        let offset = cursor.offset();
        if cursor.eat(&["tries"]) {
            *vacant(&mut tries, "TRIES", offset)? = Some(cursor.number("TRIES", 1..=MOST)?);
        } else if cursor.eat(&["concurrency"]) {
            *vacant(&mut concurrency, "CONCURRENCY", offset)? = Some(cursor.number("CONCURRENCY", 1..=MOST)?);
        } else if action.is_none() && actions::is_next(cursor) {
            action = Some(actions::read(cursor, &[&["tries"], &["concurrency"]])?);
        } else {
            cursor.expect_end(hint)?;
            return Ok(Command::CreateQueue(Box::new(CreateQueue { name, if_exists, tries, concurrency, action })));
        }
    }
}

pub(super) fn show(cursor: &mut Cursor) -> Parsed<Report> {
    let hint = "Write SHOW QUEUE name [DEAD], or SHOW QUEUES to list them all.";
    let name = cursor.name(hint)?;
    let dead = cursor.eat(&["dead"]);
    cursor.expect_end(hint)?;
    Ok(Report::ShowQueue { name, dead })
}

pub(super) fn retry(cursor: &mut Cursor) -> Parsed<Command> {
    only_name(cursor, "Write RETRY QUEUE and one name.").map(Command::RetryQueue)
}

pub(super) fn retry_job(cursor: &mut Cursor) -> Parsed<Command> {
    job_id(cursor).map(Command::RetryJob)
}

pub(super) fn cancel_job(cursor: &mut Cursor) -> Parsed<Command> {
    job_id(cursor).map(Command::CancelJob)
}

fn job_id(cursor: &mut Cursor) -> Parsed<i64> {
    let id = cursor.number("the job's id", 0..=i64::MAX)?;
    cursor.expect_end("Write the id of one job.")?;
    Ok(id)
}
