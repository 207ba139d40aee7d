//! PostgreSQL's parser, for the parts of a statement that ASQL leaves to it.

use super::error::{Code, Error, guard};
use super::expr::Expr;
use super::list;
use super::query::Query;
use super::text::{from_server, from_server_bytes, to_server};
use pgrx::pg_sys::{self, Node, NodeTag};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

/// One statement, parsed but not analysed.
pub struct Parsed {
    pub(super) statement: *mut pg_sys::RawStmt,
    pub(super) text: *const c_char,
}

impl Parsed {
    fn all(text: &str) -> Vec<Self> {
        let text = to_server(text);
        // SAFETY: returns a list of statements.
        let statements = unsafe { list::pointers(pg_sys::raw_parser(text, pg_sys::RawParseMode::RAW_PARSE_DEFAULT)) };
        statements.map(|statement| Self { statement, text }).collect()
    }

    /// `text` has no semicolon between statements.
    pub fn one(text: &str) -> Self {
        Self::all(text)
            .pop()
            .unwrap_or_else(|| Error::new(Code::ERRCODE_SYNTAX_ERROR, "a statement is missing").raise())
    }

    fn select(&self) -> Option<&pg_sys::SelectStmt> {
        // SAFETY: the type goes with the tag.
        unsafe { Expr((*self.statement).stmt).cast::<pg_sys::SelectStmt>(NodeTag::T_SelectStmt) }.map(|select| &*select)
    }

    /// A SELECT without INTO.
    pub fn is_select(&self) -> bool {
        self.select().is_some_and(|select| select.intoClause.is_null())
    }

    /// Turns a location in a parse tree into a byte offset of the Rust text.
    pub fn offset(&self, location: usize) -> usize {
        // SAFETY: the text is terminated.
        let text = unsafe { CStr::from_ptr(self.text) }.to_bytes();
        from_server_bytes(&text[..location.min(text.len())]).len()
    }

    /// Each relation that it names, with its location. Names of WITH items are left out.
    pub fn relations(&self) -> Vec<(Option<String>, String, usize)> {
        type Found = (Vec<(Option<String>, String, usize)>, Vec<String>);
        unsafe extern "C-unwind" fn walker(node: *mut Node, found: *mut c_void) -> bool {
            // SAFETY: the context is the vector below, and the type goes with the tag.
            guard(|| unsafe {
                let Some(expr) = Expr::optional(node) else { return false };
                if let Some(name) = expr.cast::<pg_sys::RangeVar>(NodeTag::T_RangeVar) {
                    let schema = super::text::from_server_or_null(name.schemaname);
                    (*found.cast::<Found>()).0.push((schema, from_server(name.relname), name.location.max(0) as usize));
                }
                if let Some(item) = expr.cast::<pg_sys::CommonTableExpr>(NodeTag::T_CommonTableExpr) {
                    (*found.cast::<Found>()).1.push(from_server(item.ctename));
                }
                pg_sys::raw_expression_tree_walker(node, Some(walker), found)
            })
        }
        let mut found = Found::default();
        // SAFETY: the walker gets its own context.
        unsafe { pg_sys::raw_expression_tree_walker((*self.statement).stmt, Some(walker), (&raw mut found).cast()) };
        let (mut names, items) = found;
        names.retain(|(schema, name, _)| schema.is_some() || !items.contains(name));
        names
    }

    pub fn analyse(&self) -> Query {
        // SAFETY: analysis may scribble on the tree, so it gets a copy.
        super::versions::spell_out_groups(Query(unsafe {
            pg_sys::parse_analyze_fixedparams(super::ports::copy_node(self.statement), self.text, null(), 0, null_mut())
        }))
    }
}

/// The text that a string literal stands for.
pub fn string_literal(literal: &str) -> String {
    let parsed = Parsed::one(&format!("SELECT {literal}"));
    // SAFETY: a select list holds targets, and each type goes with its tag.
    let text = parsed.select().and_then(|select| unsafe {
        let value = Expr((*list::nth::<pg_sys::ResTarget>(select.targetList, 0)).val);
        let constant = value.cast::<pg_sys::A_Const>(NodeTag::T_A_Const)?;
        (constant.val.node.type_ == NodeTag::T_String).then(|| from_server(constant.val.sval.sval))
    });
    text.unwrap_or_else(|| Error::new(Code::ERRCODE_SYNTAX_ERROR, "a string is expected here").raise())
}

/// As `string_literal`, for one that lies in `text`, where any error points.
pub fn literal_at(text: &str, literal: &crate::syntax::Fragment) -> String {
    super::error::amend(|| string_literal(&literal.text), |error| error.without_source().at(text, literal.offset))
}

/// The byte ranges of the statements in plain SQL.
pub fn split(text: &str) -> Vec<std::ops::Range<usize>> {
    let (mut bytes_before, mut offset) = (0, 0);
    let mut advance = |parsed: &Parsed, location: usize| {
        // SAFETY: locations lie within the text, and come in order.
        offset += from_server_bytes(unsafe {
            std::slice::from_raw_parts(parsed.text.add(bytes_before).cast(), location - bytes_before)
        })
        .len();
        bytes_before = location;
        offset
    };
    let range = |parsed: Parsed| {
        // SAFETY: the statement is live.
        let (start, length) =
            unsafe { ((*parsed.statement).stmt_location as usize, (*parsed.statement).stmt_len as usize) };
        advance(&parsed, start)..if length == 0 { text.len() } else { advance(&parsed, start + length) }
    };
    Parsed::all(text).into_iter().map(range).collect()
}
