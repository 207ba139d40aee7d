//! `asql.run(statements)`, which needs no parser redirect.

use super::statements;
use crate::pg::error::{Error, amend};
use crate::pg::function::{Call, NOTHING};
use crate::pg::value::{Type, Value};
use crate::pg::{parse, session, settings, spi};
use crate::syntax;

enum Kind {
    Plain,
    Report,
    Command,
}

pub fn run(call: &Call) -> Value {
    let (text, rows) = (call.arg(0).text(), call.rows(&[Type::JSONB]));
    let found = syntax::find(text.as_bytes(), settings::lexing());
    let plain = String::from_utf8(syntax::blank(text.as_bytes(), &found)).expect("blanking keeps characters whole");
    let mut shown = text.clone().into_bytes();
    syntax::secret_spans(text.as_bytes(), &found, settings::lexing())
        .into_iter()
        .for_each(|span| shown[span].fill(b'*'));
    let shown = String::from_utf8_lossy(&shown);
    if shown != text {
        session::report_activity(Some(&shown));
    }
    let ours =
        found.into_iter().map(|found| (found.span, if found.returns_rows { Kind::Report } else { Kind::Command }));
    let mut pieces: Vec<_> = amend(|| parse::split(&plain), |error| error.inside(&shown))
        .into_iter()
        .map(|span| (span, Kind::Plain))
        .chain(ours)
        .collect();
    // A plain statement's span can begin before one of ours, which is a comment there.
    pieces.sort_by_key(|(span, _)| span.end);
    for (span, kind) in pieces {
        let locate = |error: Error| error.shifted(text[..span.start].chars().count()).inside(&shown);
        let emit = |row| rows.push(&[row]);
        match kind {
            Kind::Plain => spi::jsonb_rows(&plain[span], emit),
            Kind::Command => _ = amend(|| statements::command(&text[span.clone()]), locate),
            Kind::Report => {
                let report = amend(|| statements::report(&text[span.clone()]), locate);
                amend(|| spi::jsonb_rows(&report.sql, emit), |error| locate((report.locate)(error.without_source())));
            }
        }
    }
    NOTHING
}
