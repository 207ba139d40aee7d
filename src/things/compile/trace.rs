//! Follows a query through its joins and subqueries to each use of a table, and finds the equalities
//! through which a row of one use can matter to another.
//!
//! Expressions here are *resolved*: a column's relation is the index of an occurrence.

use crate::pg::Oid;
use crate::pg::error::check_stack_depth;
use crate::pg::expr::{Expr, Kind, Operator};
use crate::pg::query::{Clause, Query, Range, Tree};
use crate::pg::relation;
use std::ops::Range as Span;

/// Past these a query is computed whole. They keep masks in a word, and nested WITH items from
/// multiplying.
const MOST_OCCURRENCES: usize = 64;
const MOST_LEVELS: usize = 1000;

/// Clauses under which an output row depends on rows other than its own group's.
const ACROSS_GROUPS: [Clause; 5] =
    [Clause::Limit, Clause::Window, Clause::DistinctOn, Clause::GroupingSets, Clause::SetOperation];

/// One use of a table.
pub struct Occurrence {
    pub table: Oid,
    /// An outer join may put NULLs in its place.
    pub optional: bool,
    /// A row that fails one of these changes nothing.
    pub filters: Vec<Expr>,
}

/// A row of `from` matters only together with rows of `to` that pass the test.
#[derive(Clone)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub test: Operator,
    from_is_left: bool,
    /// Into the optional side of an outer join, that holds only if the key comes from there.
    pub needs_key_in: Option<Span<usize>>,
}

impl Edge {
    /// The test's side of `from`, then that of `to`.
    pub fn sides(&self) -> [Expr; 2] {
        self.oriented([self.test.left, self.test.right])
    }

    /// Turns left and right into `from` and `to`.
    pub fn oriented<T>(&self, [left, right]: [T; 2]) -> [T; 2] {
        if self.from_is_left { [left, right] } else { [right, left] }
    }
}

enum Binding {
    Table(usize),
    /// Resolved, where they can be.
    Outputs(Vec<Option<Expr>>),
    /// Not resolved yet.
    Join(Vec<Option<Expr>>),
    Opaque,
}

struct Scope {
    query: Query,
    bindings: Vec<Binding>,
    /// The `IN` subqueries that a row must satisfy to be kept.
    required: Vec<Expr>,
}

pub struct Trace {
    pub occurrences: Vec<Occurrence>,
    pub edges: Vec<Edge>,
    /// What the rows being grouped satisfy, if they are just an inner join of the occurrences.
    pub flat: Option<Vec<Expr>>,
    /// Every use was found, and each output row depends only on its own group.
    pub complete: bool,
    scopes: Vec<Scope>,
    levels: usize,
}

/// The occurrence that all columns of a resolved expression come from.
pub fn sole_occurrence(expr: Expr) -> Option<usize> {
    let columns = expr.columns();
    let first = columns.first()?.0.relation;
    columns.iter().all(|(column, _)| column.relation == first).then_some(first)
}

impl Trace {
    pub fn of(query: Query) -> Self {
        let complete = !query.has_any(&ACROSS_GROUPS);
        let flat = (complete && !query.has_any(&[Clause::Distinct, Clause::SetReturning])).then(Vec::new);
        let mut trace =
            Self { occurrences: Vec::new(), edges: Vec::new(), flat, complete, scopes: Vec::new(), levels: 0 };
        trace.enter(query, false);
        trace
    }

    /// For an expression of the innermost scope, which in the end is the query's own.
    pub fn resolve(&self, expr: Expr) -> Option<Expr> {
        self.resolve_in(self.scopes.len() - 1, expr)
    }

    fn resolve_in(&self, scope: usize, expr: Expr) -> Option<Expr> {
        let mut failed = expr.returns_set();
        let resolved = expr.map(|node| {
            let found = match node.kind() {
                Kind::Column(column) if column.column > 0 => {
                    let (scope, at) = (scope - column.levels_up, column.column as usize - 1);
                    match &self.scopes[scope].bindings[column.relation] {
                        &Binding::Table(occurrence) => Some(Expr::column(occurrence, column.column, node.ty())),
                        Binding::Outputs(outputs) => outputs.get(at).copied().flatten(),
                        Binding::Join(columns) => columns[at].and_then(|inner| self.resolve_in(scope, inner)),
                        Binding::Opaque => None,
                    }
                }
                Kind::Column(_) | Kind::Aggregate(_) | Kind::Subquery { .. } | Kind::AcrossRows => None,
                _ => return None,
            };
            failed |= found.is_none();
            found.or(Some(node))
        });
        (!failed).then_some(resolved)
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a query is being traced")
    }

    /// Leaves the query's scope on the stack.
    fn enter(&mut self, query: Query, optional: bool) {
        check_stack_depth();
        let ranges = query.ranges();
        let binding = |range: &Range| {
            if let Range::Join(columns) = range { Binding::Join(columns.clone()) } else { Binding::Opaque }
        };
        self.scopes.push(Scope { query, bindings: ranges.iter().map(binding).collect(), required: Vec::new() });
        self.levels += 1;
        if query.has(Clause::Recursion) || self.levels > MOST_LEVELS {
            (self.complete, self.flat) = (false, None);
            return;
        }
        if query.has(Clause::SetOperation) {
            (0..ranges.len())
                .filter(|&at| matches!(ranges[at], Range::Subquery(_)))
                .for_each(|at| self.bind(&ranges, at, optional));
        }
        self.join(&query.tree(), &ranges, optional);
        for subquery in query.subqueries() {
            self.flat = None;
            let Kind::Subquery { query, membership } = subquery.kind() else { continue };
            let first = self.occurrences.len();
            let outputs = self.subquery(query, false);
            let required = self.scope().required.iter().any(|other| other.is(subquery));
            if let Some(test) = membership.filter(|_| required)
                && let (Some(left), Some(&Some(right))) = (self.resolve(test.left), outputs.first())
            {
                let inside = first..self.occurrences.len();
                self.link(Expr::compare(Operator { left, right, ..test }), |from, _| {
                    inside.contains(&from).then_some(None)
                });
            }
        }
    }

    /// What each output stands for, where a row of the subquery can be told by it.
    fn subquery(&mut self, query: Query, optional: bool) -> Vec<Option<Expr>> {
        let first = self.occurrences.len();
        self.enter(query, optional);
        if query.has_any(&ACROSS_GROUPS) || query.has_any(&[Clause::Grouping, Clause::Distinct, Clause::SetReturning]) {
            self.flat = None;
        }
        // An outer join's NULL takes the place of the whole output, not of the columns in it.
        let traceable = |output: &Expr| {
            (!optional || output.as_column().is_some())
                && output.columns().iter().all(|(column, _)| column.relation >= first)
        };
        let resolve = |output| self.resolve(output).filter(traceable);
        let outputs =
            if query.has_any(&ACROSS_GROUPS) { Vec::new() } else { query.outputs().into_iter().map(resolve).collect() };
        self.scopes.pop();
        outputs
    }

    fn bind(&mut self, ranges: &[Range], at: usize, optional: bool) {
        let binding = match &ranges[at] {
            Range::Table(table)
                if self.occurrences.len() < MOST_OCCURRENCES
                    && (table.with_partitions || table.kind != relation::Kind::Partitioned) =>
            {
                self.occurrences.push(Occurrence { table: table.oid, optional, filters: Vec::new() });
                Binding::Table(self.occurrences.len() - 1)
            }
            Range::Subquery(query) => Binding::Outputs(self.subquery(*query, optional)),
            Range::With { name, levels_up } => {
                let inner = self.scopes.split_off(self.scopes.len() - levels_up);
                let query = self.scope().query.with_item(name).expect("a WITH item in use exists");
                let outputs = self.subquery(query, optional);
                self.scopes.extend(inner);
                Binding::Outputs(outputs)
            }
            other => {
                self.complete &= !matches!(other, Range::Table(_));
                self.flat = None;
                Binding::Opaque
            }
        };
        self.scope().bindings[at] = binding;
    }

    /// Gives the occurrences inside the tree.
    fn join(&mut self, tree: &Tree, ranges: &[Range], optional: bool) -> Span<usize> {
        check_stack_depth();
        let first = self.occurrences.len();
        match tree {
            Tree::Range(at) => self.bind(ranges, *at, optional),
            Tree::Inner(items, condition) => {
                for item in items {
                    self.join(item, ranges, optional);
                }
                condition
                    .iter()
                    .flat_map(|condition| condition.conjuncts())
                    .for_each(|term| self.filter(term, first..self.occurrences.len()));
            }
            Tree::Outer { sides, optional: nullable, on } => {
                self.flat = None;
                let spans = [0, 1].map(|side| self.join(&sides[side], ranges, optional || nullable[side]));
                let side_of = |occurrence| spans.iter().position(|span| span.contains(&occurrence));
                let allowed = |from, to| match (side_of(from)?, side_of(to)) {
                    (own, Some(other)) if own == other => None,
                    (own, _) if nullable[own] && !nullable[1 - own] => Some(None),
                    (_, other) => Some(Some(spans[other?].clone())),
                };
                for term in on.iter().flat_map(|on| on.conjuncts()) {
                    if let Some(term) = self.resolve(term) {
                        self.link(term, allowed);
                    }
                }
            }
        }
        first..self.occurrences.len()
    }

    /// Takes in a term of WHERE, or of an inner join, over the occurrences `inside`.
    fn filter(&mut self, term: Expr, inside: Span<usize>) {
        let Some(resolved) = self.resolve(term) else {
            self.flat = None;
            return self.scope().required.push(term);
        };
        self.flat.iter_mut().for_each(|conditions| conditions.push(resolved));
        if let Some(only) =
            sole_occurrence(resolved).filter(|only| inside.contains(only) && !self.occurrences[*only].optional)
        {
            self.occurrences[only].filters.push(resolved);
        }
        self.link(resolved, |from, _| inside.contains(&from).then_some(None));
    }

    /// If the term equates two occurrences, adds the directions that `allowed` gives a `needs_key_in` for.
    fn link(&mut self, term: Expr, allowed: impl Fn(usize, usize) -> Option<Option<Span<usize>>>) {
        let Some(test) = term.as_operator().filter(Operator::is_equality) else { return };
        let end = |side: Expr| {
            sole_occurrence(side).filter(|&occurrence| !self.occurrences[occurrence].optional || side.is_strict())
        };
        let (Some(left), Some(right)) = (end(test.left), end(test.right)) else { return };
        for (from, to, from_is_left) in [(left, right, true), (right, left, false)] {
            if let Some(needs_key_in) = allowed(from, to).filter(|_| from != to) {
                self.edges.push(Edge { from, to, test, from_is_left, needs_key_in });
            }
        }
    }

    /// For each occurrence that the usable edges lead to `root` from, the first edge of a shortest way.
    pub fn ways_to(&self, root: usize, usable: impl Fn(&Edge, &[Option<&Edge>]) -> bool) -> Vec<Option<&Edge>> {
        let mut ways = vec![None; self.occurrences.len()];
        let mut reached = std::collections::VecDeque::from([root]);
        while let Some(to) = reached.pop_front() {
            for edge in self.edges.iter().filter(|edge| edge.to == to && edge.from != root) {
                if ways[edge.from].is_none() && usable(edge, &ways) {
                    ways[edge.from] = Some(edge);
                    reached.push_back(edge.from);
                }
            }
        }
        ways
    }
}
