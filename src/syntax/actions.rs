//! The grammar of `DO`, `NOTIFY` and `MAIL`, which Things, sets, queues and crons share.

use super::ast::{Action, Fragment, Ident, OnEdge, WrittenAction};
use super::cursor::{Cursor, starts_with_words, vacant};
use super::error::{Parsed, SyntaxError};
use super::identifier;
use super::lexer::{Kind, Token};
use super::outline::outline;

const MOST_EDGES: usize = 256;
const FORM: &str = "Write an action: DO statement TO profile, NOTIFY 'url', or MAIL and a mailer.";
const DO_FORM: &str = "Write DO statement TO profile, or TO CURRENT_USER. Several statements need parentheses, \
                       as in DO (s1; s2) TO profile, because psql cuts at a semicolon.";
const NOTIFY_FORM: &str = "Write NOTIFY 'url' [HEADER 'Name: value']... [BODY 'template'] [SIGNED WITH secret].";
const MAIL_FORM: &str = "Write MAIL mailer TO '...' [CC '...'] [REPLY_TO '...'] SUBJECT '...' BODY '...' [HTML '...'].";

/// The first words of each clause that may follow an action in its statement.
type Followers<'a> = &'a [&'a [&'a str]];

pub(super) fn is_next(cursor: &Cursor) -> bool {
    ["do", "notify", "mail"].into_iter().any(|word| starts_with_words(cursor.rest(), &[word]))
}

/// For where an expression could go on instead.
pub(super) fn surely_begins(tokens: &[Token]) -> bool {
    let is_string = |token: &Token| matches!(token.kind, Kind::String | Kind::UnicodeString);
    let is_mail_clause =
        |token: &Token| ["to", "cc", "reply_to", "subject", "body", "html"].iter().any(|word| token.is_word(word));
    match tokens {
        [first, ..] if first.is_word("do") => true,
        [first, url, ..] if first.is_word("notify") => is_string(url),
        [first, _, clause, text, ..] if first.is_word("mail") => is_mail_clause(clause) && is_string(text),
        _ => false,
    }
}

/// `offset` is that of the last edge.
pub(super) fn check_count(edges: &[OnEdge], noun: &str, offset: usize) -> Parsed<()> {
    if edges.len() <= MOST_EDGES {
        return Ok(());
    }
    let message = format!("a {noun} can have at most {MOST_EDGES} actions");
    Err(SyntaxError::too_large(offset, message, &format!("Put the other actions in a second {noun}.")))
}

pub(super) fn read(cursor: &mut Cursor, followers: Followers) -> Parsed<WrittenAction> {
    let start = cursor.rest();
    let action = if cursor.eat(&["do"]) {
        sql(cursor, followers)?
    } else if cursor.eat(&["notify"]) {
        notify(cursor, followers)?
    } else if cursor.eat(&["mail"]) {
        mail(cursor, followers)?
    } else {
        return Err(cursor.unexpected(FORM));
    };
    Ok(WrittenAction { action, source: cursor.source_since(start) })
}

fn ends_action(tokens: &[Token], followers: Followers) -> bool {
    tokens.is_empty() || followers.iter().any(|words| starts_with_words(tokens, words))
}

fn expect_end(cursor: &Cursor, followers: Followers, hint: &str) -> Parsed<()> {
    if ends_action(cursor.rest(), followers) { Ok(()) } else { Err(cursor.unexpected(hint)) }
}

fn sql(cursor: &mut Cursor, followers: Followers) -> Parsed<Action> {
    let Some(length) = closing_to(cursor.rest(), followers) else {
        cursor.take(cursor.rest().len());
        return Err(SyntaxError::new(cursor.offset(), "DO needs TO and a profile", DO_FORM));
    };
    let statements = if is_enclosed(&cursor.rest()[..length]) {
        statement_list(cursor, DO_FORM)?
    } else {
        vec![cursor.fragment(length, DO_FORM)?]
    };
    cursor.expect("to", DO_FORM)?;
    let profile = if cursor.eat(&["current_user"]) { None } else { Some(cursor.ident(DO_FORM)?) };
    expect_end(cursor, followers, DO_FORM)?;
    Ok(Action::Do { statements, profile })
}

/// The first `TO` whose role ends the action. Failing that the last, where the mistake most likely is.
fn closing_to(tokens: &[Token], followers: Followers) -> Option<usize> {
    let (mut last, mut after_similar) = (None, false);
    for (index, item) in outline(tokens.iter().copied()).enumerate() {
        let is_keyword = |word| item.is_outer_word() && item.token.is_word(word);
        if is_keyword("to") && !after_similar {
            let after = &tokens[index + 1..];
            if matches!(identifier::read(after), Some(Ok((_, role))) if ends_action(&after[role..], followers)) {
                return Some(index);
            }
            last = Some(index);
        }
        after_similar = is_keyword("similar");
    }
    last
}

/// Tells `(s1; s2)` from `(SELECT 1) UNION (SELECT 2)`.
fn is_enclosed(tokens: &[Token]) -> bool {
    tokens.first().is_some_and(|first| first.is_symbol(b'('))
        && outline(tokens.iter().copied()).skip(1).all(|item| item.depth > 0)
}

/// From an opening parenthesis to its partner.
pub(super) fn statement_list(cursor: &mut Cursor, hint: &str) -> Parsed<Vec<Fragment>> {
    cursor.take(1);
    let mut statements = Vec::new();
    loop {
        while cursor.eat_symbol(b';') {}
        if !statements.is_empty() && cursor.eat_symbol(b')') {
            return Ok(statements);
        }
        cursor.check_room(&statements)?;
        let length = outline(cursor.rest().iter().copied())
            .position(|item| item.depth == 0 && matches!(item.token.bytes, b";" | b")"));
        statements.push(cursor.fragment(length.unwrap_or(0), hint)?);
    }
}

fn notify(cursor: &mut Cursor, followers: Followers) -> Parsed<Action> {
    let url = cursor.string(NOTIFY_FORM)?;
    let (mut headers, mut body, mut signed_with) = (Vec::new(), None, None::<Ident>);
    loop {
        let offset = cursor.offset();
        if cursor.eat(&["header"]) {
            cursor.check_room(&headers)?;
            headers.push(cursor.string(NOTIFY_FORM)?);
        } else if cursor.eat(&["signed"]) {
            let hint = "Write SIGNED WITH and the name of a secret.";
            cursor.expect("with", hint)?;
            // A string here would be the signing key itself, which the error must not repeat.
            if identifier::read(cursor.rest()).is_none() {
                return Err(SyntaxError::new(cursor.offset(), "SIGNED WITH needs the name of a secret", hint));
            }
            *vacant(&mut signed_with, "SIGNED WITH", offset)? = Some(cursor.ident(hint)?);
        } else if !cursor.string_clause(&mut [("BODY", &mut body)], NOTIFY_FORM)? {
            expect_end(cursor, followers, NOTIFY_FORM)?;
            return Ok(Action::Notify { url, headers, body, signed_with });
        }
    }
}

fn mail(cursor: &mut Cursor, followers: Followers) -> Parsed<Action> {
    let mailer = cursor.ident(MAIL_FORM)?;
    let (mut to, mut cc, mut reply_to, mut subject, mut body, mut html) = Default::default();
    let mut clauses = [
        ("TO", &mut to),
        ("CC", &mut cc),
        ("REPLY_TO", &mut reply_to),
        ("SUBJECT", &mut subject),
        ("BODY", &mut body),
        ("HTML", &mut html),
    ];
    while cursor.string_clause(&mut clauses, MAIL_FORM)? {}
    expect_end(cursor, followers, MAIL_FORM)?;
    let missing = |clause| SyntaxError::new(cursor.offset(), format!("MAIL needs {clause}"), MAIL_FORM);
    Ok(Action::Mail {
        mailer,
        to: to.ok_or_else(|| missing("TO"))?,
        cc,
        reply_to,
        subject: subject.ok_or_else(|| missing("SUBJECT"))?,
        body: body.ok_or_else(|| missing("BODY"))?,
        html,
    })
}
