//! The parser redirect.
//!
//! PostgreSQL has no parser hook, so `raw_parser` itself is patched to jump here. Text without an
//! ASQL statement goes to the original untouched. Each ASQL statement is blanked out of the text and
//! comes back as an ordinary node that carries it: a SELECT if it returns rows, else a utility
//! statement. No SQL text can produce either node. Nothing here may read a catalog, since the
//! transaction may be aborted.

use super::error::{Code, Error, guard};
use super::expr::Expr;
use super::ports::{bare, call, make_node};
use super::text::terminated;
use super::value::Type;
use super::{list, settings};
use crate::syntax::{self, Command, Found, Statement};
use pgrx::pg_sys::{self, List, NodeTag, RawParseMode};
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

type Parser = unsafe extern "C-unwind" fn(*const c_char, RawParseMode::Type) -> *mut List;

static ORIGINAL: OnceLock<(Parser, fn() -> bool)> = OnceLock::new();

/// `enabled` is asked at each parse that meets an ASQL statement.
pub fn install(enabled: fn() -> bool) {
    // SAFETY: both functions have the type `Parser`, and the postmaster has one thread.
    let patch = || unsafe {
        let detour = detour::RawDetour::new(bare::raw_parser as *const (), parse as *const ())?;
        ORIGINAL.get_or_init(|| (std::mem::transmute::<*const (), Parser>(detour.trampoline()), enabled));
        detour.enable()?;
        std::mem::forget(detour);
        Ok::<(), detour::Error>(())
    };
    if let Err(reason) = patch() {
        let message =
            format!("asql could not redirect the parser, so its statements work only through asql.run(): {reason}");
        Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message).log();
    }
}

unsafe extern "C-unwind" fn parse(text: *const c_char, mode: RawParseMode::Type) -> *mut List {
    let &(original, enabled) = ORIGINAL.get().expect("set before the redirect is enabled");
    // SAFETY: the parser gets a terminated string. This frame owns nothing while the original runs.
    unsafe {
        let mixed = guard(|| {
            let bytes = CStr::from_ptr(text).to_bytes();
            let found = if mode == RawParseMode::RAW_PARSE_DEFAULT {
                syntax::find(bytes, settings::lexing())
            } else {
                Vec::new()
            };
            (!found.is_empty() && enabled()).then(|| parse_mixed(original, text, &found))
        });
        mixed.unwrap_or_else(|| original(text, mode))
    }
}

/// Overwrites secrets in the client's message, which the server goes on to log and to show. Gives a
/// copy of the text as it was.
fn hide_secrets(sent: *const c_char, found: &[Found]) -> Vec<u8> {
    // SAFETY: the text is terminated. A client's message is in the backend's own buffer, and is parsed once.
    unsafe {
        let text = CStr::from_ptr(sent).to_bytes().to_vec();
        let spans = syntax::secret_spans(&text, found, settings::lexing());
        if sent == pg_sys::debug_query_string && !spans.is_empty() {
            spans.into_iter().for_each(|span| sent.cast_mut().add(span.start).write_bytes(b'*', span.len()));
            pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, sent);
        }
        text
    }
}

/// A utility statement takes no parameters, except for a CALL.
fn as_call(original: Parser, statement: Option<Statement>) -> Option<*mut pg_sys::Node> {
    let Statement::Command(Command::CreateSecret { name, if_exists, value }) = statement? else { return None };
    let number: u32 = value.text.strip_prefix('$')?.parse().ok()?;
    let sql =
        format!("CALL asql.create_secret({}, ${number}, '{}')", syntax::quote_literal(&name.text), if_exists.word());
    let sql = terminated(sql.as_bytes());
    // SAFETY: the parser returns a list of one statement.
    Some(unsafe { (*list::nth::<pg_sys::RawStmt>(call(|| original(sql, RawParseMode::RAW_PARSE_DEFAULT)), 0)).stmt })
}

fn parse_mixed(original: Parser, sent: *const c_char, found: &[Found]) -> *mut List {
    let text = &hide_secrets(sent, found);
    let parsed: Vec<_> = found.iter().map(|ours| check(text, ours)).collect();
    let plain = terminated(&syntax::blank(text, found));
    // SAFETY: the parser returns a list of statements.
    unsafe {
        let mut statements: Vec<*mut pg_sys::RawStmt> =
            list::pointers(call(|| original(plain, RawParseMode::RAW_PARSE_DEFAULT))).collect();
        // A statement is located from the previous one's semicolon, so it would take in ours.
        for &statement in &statements {
            let (start, length) = ((*statement).stmt_location as usize, (*statement).stmt_len as usize);
            let end = if length == 0 { text.len() } else { start + length };
            let before = &found[..found.partition_point(|ours| ours.span.start < end)];
            if let Some(ours) =
                before.last().filter(|ours| ours.span.start >= start && text[ours.span.end..end].contains(&b';'))
            {
                let after =
                    ours.span.end + text[ours.span.end..].iter().position(|&byte| byte == b';').unwrap_or(0) + 1;
                (*statement).stmt_location = after as i32;
                (*statement).stmt_len = if length == 0 { 0 } else { (end - after) as i32 };
            }
        }
        statements
            .extend(found.iter().zip(parsed).map(|(ours, parsed)| carrier(text, ours, as_call(original, parsed))));
        statements.sort_by_key(|&statement| (*statement).stmt_location);
        list::of(statements)
    }
}

/// Fails the whole message before any of it runs, as PostgreSQL's own syntax errors do. Text that would
/// need converting is left to fail when its turn comes, since a conversion reads the catalogs.
fn check(text: &[u8], found: &Found) -> Option<Statement> {
    // SAFETY: reads a setting.
    let is_utf8 = unsafe { pg_sys::GetDatabaseEncoding() } == pg_sys::pg_enc::PG_UTF8 as i32;
    let statement = str::from_utf8(&text[found.span.clone()]).ok().filter(|text| is_utf8 || text.is_ascii())?;
    Some(syntax::parse(statement, settings::lexing()).unwrap_or_else(|error| {
        // SAFETY: the span lies within the text.
        let before = unsafe { pg_sys::pg_mbstrlen_with_len(text.as_ptr().cast(), found.span.start as i32) };
        Error::of_syntax(error, statement).shifted(before as usize).raise()
    }))
}

fn carrier(text: &[u8], found: &Found, stand_in: Option<*mut pg_sys::Node>) -> *mut pg_sys::RawStmt {
    let statement = terminated(&text[found.span.clone()]);
    // SAFETY: fills in new nodes.
    unsafe {
        let node: *mut pg_sys::Node = if let Some(node) = stand_in {
            node
        } else if found.returns_rows {
            let constant = make_node::<pg_sys::A_Const>(NodeTag::T_A_Const);
            ((*constant).val.sval, (*constant).location) =
                (pg_sys::String { type_: NodeTag::T_String, sval: statement }, -1);
            let target = make_node::<pg_sys::ResTarget>(NodeTag::T_ResTarget);
            ((*target).name, (*target).val, (*target).location) = (terminated(b""), constant.cast(), -1);
            let select = make_node::<pg_sys::SelectStmt>(NodeTag::T_SelectStmt);
            (*select).targetList = list::of([target]);
            select.cast()
        } else {
            let utility = make_node::<pg_sys::SecLabelStmt>(NodeTag::T_SecLabelStmt);
            ((*utility).objtype, (*utility).label) = (pg_sys::ObjectType::OBJECT_FOREIGN_TABLE, statement);
            utility.cast()
        };
        let raw = make_node::<pg_sys::RawStmt>(NodeTag::T_RawStmt);
        ((*raw).stmt, (*raw).stmt_location, (*raw).stmt_len) = (node, found.span.start as i32, found.span.len() as i32);
        raw
    }
}

/// The statement that an analysed SELECT carries: it has one column, whose name is empty.
pub(super) unsafe fn carried_by_query(query: &pg_sys::Query) -> Option<String> {
    // SAFETY: the caller passes an analysed query, whose list holds targets.
    unsafe {
        let target =
            &*list::pointers::<pg_sys::TargetEntry>(query.targetList).next().filter(|_| query.rtable.is_null())?;
        let constant = Expr::of(target.expr)
            .cast::<pg_sys::Const>(NodeTag::T_Const)
            .filter(|_| !target.resname.is_null() && *target.resname == 0)?;
        (constant.consttype == Type::TEXT.oid).then(|| super::value::Value::of(constant.constvalue).text())
    }
}

/// The statement that a utility node carries: it is a SECURITY LABEL on no object.
pub(super) unsafe fn carried_by_utility(node: Expr) -> Option<*const c_char> {
    // SAFETY: the type goes with the tag.
    let utility = unsafe { node.cast::<pg_sys::SecLabelStmt>(NodeTag::T_SecLabelStmt) }?;
    utility.object.is_null().then_some(utility.label.cast_const())
}
