//! Generates grouped queries over given relations.
//!
//! Every query has exactly one right answer, even as text: ordered aggregates sort by their own
//! argument, and numerics that may be equal at different scales are only ever summed.

use fastrand::Rng;

use super::{chance, pick};

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Int,
    Numeric,
    Text,
    Bool,
    /// Fit to be compared with the oracle, but not to be used again.
    Opaque,
}

/// A column, or an expression over columns.
#[derive(Clone)]
pub struct Expr {
    pub sql: String,
    pub ty: Type,
}

impl Expr {
    pub fn new(sql: impl Into<String>, ty: Type) -> Expr {
        let sql = sql.into();
        Expr { sql, ty }
    }
}

/// What a query can read. Its first column is an integer, and the likeliest to be joined on.
#[derive(Clone)]
pub struct Relation {
    pub sql: String,
    pub columns: Vec<Expr>,
    /// Has the primary key `id`.
    pub has_key: bool,
    /// A table, or a view that only filters one.
    pub is_plain: bool,
    /// An `INTO` table, or something that reads one.
    pub reaches_into: bool,
}

/// The query of a Thing.
pub struct Grouping {
    pub relation: Relation,
    /// The query with one more column, which tells apart the rows of one key.
    pub with_subgroup: String,
}

/// A `FROM` item, and the columns it brings into scope.
struct Source {
    sql: String,
    scope: Vec<Expr>,
    /// The aliases whose primary key is in scope.
    keyed: Vec<String>,
}

pub struct Generator<'a> {
    rng: &'a mut Rng,
    relations: Vec<&'a Relation>,
    /// Keeps to what the delta strategy covers.
    delta_only: bool,
    aliases: usize,
    /// Limits the size of a query, and so the time it takes.
    subqueries_left: usize,
    /// A second join without an equality could multiply the bulk rows into millions.
    loose_join_used: bool,
    ctes: Vec<String>,
    reaches_into: bool,
}

impl<'a> Generator<'a> {
    pub fn new(rng: &'a mut Rng, relations: &'a [Relation], delta_only: bool) -> Generator<'a> {
        let usable = |relation: &&Relation| relation.is_plain || !delta_only;
        Generator {
            subqueries_left: if delta_only { 0 } else { rng.usize(..4) },
            rng,
            relations: relations.iter().filter(usable).collect(),
            delta_only,
            aliases: 0,
            loose_join_used: delta_only,
            ctes: Vec::new(),
            reaches_into: false,
        }
    }

    /// A query for a Thing whose key is `k`.
    pub fn thing(mut self) -> Grouping {
        let width = *pick(self.rng, &[1, 1, 2, 2, 2, 2, 3, 3, 4]);
        let source = self.join_tree(width);
        let mut grouping = self.grouped(&source, true);
        if !self.ctes.is_empty() {
            for sql in [&mut grouping.relation.sql, &mut grouping.with_subgroup] {
                *sql = format!("WITH {} {sql}", self.ctes.join(", "));
            }
        }
        grouping
    }

    fn chance(&mut self, percent: u8) -> bool {
        chance(self.rng, percent)
    }

    fn word(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn may_nest(&mut self, percent: u8) -> bool {
        let nest = self.subqueries_left > 0 && self.chance(percent);
        self.subqueries_left -= usize::from(nest);
        nest
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("x{}", self.aliases)
    }

    fn derived(&self, sql: String, columns: Vec<Expr>) -> Relation {
        Relation { sql, columns, has_key: false, is_plain: false, reaches_into: self.reaches_into }
    }

    // FROM

    fn aliased(&mut self, relation: &Relation) -> Source {
        let alias = self.alias();
        self.reaches_into |= relation.reaches_into;
        let qualify = |column: &Expr| Expr::new(format!("{alias}.{}", column.sql), column.ty);
        Source {
            sql: format!("{} {alias}", relation.sql),
            scope: relation.columns.iter().map(qualify).collect(),
            keyed: relation.has_key.then_some(alias).into_iter().collect(),
        }
    }

    fn named_relation(&mut self) -> Source {
        let relation = *pick(self.rng, &self.relations);
        self.aliased(relation)
    }

    fn leaf(&mut self) -> Source {
        if !self.may_nest(25) {
            return self.named_relation();
        }
        let width = *pick(self.rng, &[1, 1, 1, 2]);
        let source = self.join_tree(width);
        let mut relation = match self.rng.u8(..10) {
            0..5 => self.grouped(&source, false).relation,
            5..9 => self.projection(&source),
            _ => self.set_operation(&source),
        };
        relation.sql = if self.chance(20) {
            let name = format!("cte{}", self.ctes.len());
            let mode = self.word(&["", "MATERIALIZED "]);
            self.ctes.push(format!("{name} AS {mode}({})", relation.sql));
            name
        } else {
            format!("({})", relation.sql)
        };
        self.aliased(&relation)
    }

    /// Joins `width` items, nested to the left or to the right.
    fn join_tree(&mut self, width: usize) -> Source {
        if width == 1 {
            return self.leaf();
        }
        let left_width = self.rng.usize(1..width);
        let left = self.join_tree(left_width);
        if width - left_width == 1 && self.may_nest(15) {
            return self.lateral_join(left);
        }
        let right = self.join_tree(width - left_width);
        let kind = if self.delta_only {
            "JOIN"
        } else {
            let kinds = ["JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"];
            self.word(&kinds)
        };
        let mut on = if kind != "FULL JOIN" && !self.loose_join_used && self.chance(8) {
            self.loose_join_used = true;
            self.loose_link(&left.scope, &right.scope)
        } else {
            self.link(&left.scope, &right.scope)
        };
        let both = [&left.scope[..], &right.scope[..]].concat();
        if self.chance(30) {
            on = format!("{on} AND {}", self.condition(&both));
        }
        Source {
            sql: format!("({} {kind} {} ON {on})", left.sql, right.sql),
            scope: both,
            keyed: [left.keyed, right.keyed].concat(),
        }
    }

    fn lateral_join(&mut self, left: Source) -> Source {
        let inner = self.named_relation();
        let filter = self.link(&left.scope, &inner.scope);
        let value = self.int(&inner.scope);
        let body = match self.rng.u8(..3) {
            0 => format!("SELECT {value} AS k FROM {} WHERE {filter}", inner.sql),
            1 => format!("SELECT max({value}) AS k FROM {} WHERE {filter}", inner.sql),
            _ => format!("SELECT {value} AS k FROM {} WHERE {filter} ORDER BY 1 LIMIT 2", inner.sql),
        };
        let relation = self.derived(format!("LATERAL ({body})"), vec![Expr::new("k", Type::Int)]);
        let right = self.aliased(&relation);
        let kind = self.word(&["JOIN", "LEFT JOIN"]);
        Source {
            sql: format!("({} {kind} {} ON true)", left.sql, right.sql),
            scope: [left.scope, right.scope].concat(),
            keyed: left.keyed,
        }
    }

    /// Equalities between two scopes.
    fn link(&mut self, left: &[Expr], right: &[Expr]) -> String {
        let (l, r) = (self.int(left), self.int(right));
        match self.rng.u8(..20) {
            0 if !self.delta_only => format!("{l} + 1 = {r}"),
            1 if !self.delta_only => format!("coalesce({l}, 0) = coalesce({r}, 0)"),
            2 | 3 => format!("{l} = {r} AND {} = {}", self.int(left), self.int(right)),
            4 => match (self.column(left, Type::Text), self.column(right, Type::Text)) {
                (Some(l), Some(r)) => format!("{l} = {r}"),
                _ => format!("{l} = {r}"),
            },
            5..12 => format!("{r} = {l}"),
            _ => format!("{l} = {r}"),
        }
    }

    /// A condition between two scopes from which no equality follows.
    fn loose_link(&mut self, left: &[Expr], right: &[Expr]) -> String {
        let (l, r) = (self.int(left), self.int(right));
        match self.rng.u8(..3) {
            0 => format!("{l} < {r}"),
            1 => format!("{l} IS NOT DISTINCT FROM {r}"),
            _ => format!("({l} = {r} OR {} = {})", self.int(left), self.int(right)),
        }
    }

    // SELECT

    fn grouped(&mut self, source: &Source, is_thing: bool) -> Grouping {
        let scope = &source.scope;
        let mut outputs = Vec::new();
        let mut groups = vec!["1".to_owned()];
        if !source.keyed.is_empty() && !self.delta_only && self.chance(10) {
            let alias = pick(self.rng, &source.keyed);
            outputs.push(Expr::new(format!("{alias}.id"), Type::Int));
            outputs.push(Expr::new(format!("{alias}.b"), Type::Int));
        } else {
            outputs.push(self.key(scope, is_thing));
        }
        if self.chance(20) {
            let extra = Expr::new(self.int(scope), Type::Int);
            groups.push(extra.sql.clone());
            outputs.extend(self.chance(60).then_some(extra));
        }
        for _ in 0..self.rng.usize(1..4) {
            outputs.push(self.aggregate(scope));
        }
        let having = if !is_thing && self.chance(15) { " HAVING count(*) > 1" } else { "" };
        let rest = format!("{}{} GROUP BY {}{having}", source.sql, self.where_clause(scope), groups.join(", "));
        let subgroup = Expr::new(groups.get(1).map_or("0", String::as_str), Type::Int);
        let with_subgroup = self.select("", [&outputs[..], &[subgroup]].concat(), &rest).sql;
        Grouping { relation: self.select("", outputs, &rest), with_subgroup }
    }

    fn projection(&mut self, source: &Source) -> Relation {
        let scope = &source.scope;
        let mut outputs = vec![Expr::new(self.int(scope), Type::Int), Expr::new(self.int_expression(scope), Type::Int)];
        if self.chance(20) {
            let (partition, order) = (self.int(scope), self.int(scope));
            let window = format!("rank() OVER (PARTITION BY {partition} ORDER BY {order})");
            outputs.push(Expr::new(window, Type::Int));
        }
        let distinct = self.word(&["", "", "DISTINCT "]);
        let rest = format!("{}{}", source.sql, self.where_clause(scope));
        self.select(distinct, outputs, &rest)
    }

    fn set_operation(&mut self, left: &Source) -> Relation {
        let right = self.named_relation();
        let [mut first, second] = [left, &right].map(|side| {
            let outputs = [(); 2].map(|()| Expr::new(self.int(&side.scope), Type::Int));
            self.select("", outputs.to_vec(), &side.sql)
        });
        let operator = self.word(&["UNION ALL", "UNION", "EXCEPT", "INTERSECT ALL"]);
        first.sql = format!("{} {operator} {}", first.sql, second.sql);
        first
    }

    /// Names the outputs `k`, `v1`, `v2`...
    fn select(&self, modifier: &str, outputs: Vec<Expr>, from: &str) -> Relation {
        let (mut list, mut columns) = (Vec::new(), Vec::new());
        for (place, output) in outputs.into_iter().enumerate() {
            let name = match place {
                0 => "k".to_owned(),
                _ => format!("v{place}"),
            };
            list.push(format!("{} AS {name}", output.sql));
            columns.push(Expr::new(name, output.ty));
        }
        let sql = format!("SELECT {modifier}{} FROM {from}", list.join(", "));
        self.derived(sql, columns)
    }

    fn key(&mut self, scope: &[Expr], any_type: bool) -> Expr {
        let ty = *pick(self.rng, &[Type::Text, Type::Text, Type::Bool, Type::Numeric]);
        match (self.rng.u8(..20), self.column(scope, ty)) {
            (0..3, Some(column)) if any_type => Expr::new(column, ty),
            (3, _) => Expr::new("0 + 0", Type::Int),
            (4 | 5, _) => {
                let (first, second) = (self.int(scope), self.int(scope));
                Expr::new(format!("coalesce({first}, {second})"), Type::Int)
            }
            (6, _) => Expr::new(format!("{} % 2", self.int(scope)), Type::Int),
            (7, _) => Expr::new(self.int_expression(scope), Type::Int),
            _ => Expr::new(self.int(scope), Type::Int),
        }
    }

    fn aggregate(&mut self, scope: &[Expr]) -> Expr {
        let filter = if self.chance(20) { format!(" FILTER (WHERE {})", self.condition(scope)) } else { String::new() };
        let int = self.int_expression(scope);
        let numeric = self.column(scope, Type::Numeric).unwrap_or(int.clone());
        let extreme = self.word(&["min", "max"]);
        let (call, ty) = match self.rng.u8(..if self.delta_only { 12 } else { 17 }) {
            0 | 1 => ("count(*)".to_owned(), Type::Int),
            2 => (format!("count({int})"), Type::Int),
            3 | 4 => (format!("sum({int})"), Type::Int),
            5 => (format!("sum(({numeric}) * ({int}))"), Type::Opaque),
            6 => (format!("avg({numeric})"), Type::Opaque),
            7 | 8 => (format!("{extreme}({int})"), Type::Int),
            9 => {
                let ty = *pick(self.rng, &[Type::Text, Type::Numeric]);
                match self.column(scope, ty) {
                    Some(column) => (format!("{extreme}({column})"), ty),
                    None => (format!("avg({int})"), Type::Opaque),
                }
            }
            10 => {
                let function = self.word(&["bool_and", "bool_or"]);
                (format!("{function}({})", self.condition(scope)), Type::Bool)
            }
            11 => {
                let sql = format!("coalesce(sum({int}){filter}, 0) - count(*)");
                return Expr::new(sql, Type::Int);
            }
            12 => (format!("count(DISTINCT {int})"), Type::Int),
            13 => (format!("sum(DISTINCT {int})"), Type::Int),
            14 => {
                let column = self.int(scope);
                let call = format!("array_agg({column} ORDER BY {column})");
                (call, Type::Opaque)
            }
            15 => {
                let call = format!("percentile_disc(0.5) WITHIN GROUP (ORDER BY {int})");
                (call, Type::Int)
            }
            _ => (format!("sum_of_squares(({int})::numeric)"), Type::Opaque),
        };
        Expr::new(call + &filter, ty)
    }

    // Expressions

    fn column(&mut self, scope: &[Expr], ty: Type) -> Option<String> {
        let fitting: Vec<&Expr> = scope.iter().filter(|column| column.ty == ty).collect();
        (!fitting.is_empty()).then(|| pick(self.rng, &fitting).sql.clone())
    }

    /// Favours first columns, so that keys and joins often meet on the same one.
    fn int(&mut self, scope: &[Expr]) -> String {
        let is_first = |column: &&Expr| column.sql.ends_with(".a") || column.sql.ends_with(".k");
        let firsts: Vec<Expr> = scope.iter().filter(is_first).cloned().collect();
        let among = if self.chance(50) { &firsts } else { scope };
        self.column(among, Type::Int).expect("every relation starts with an integer")
    }

    fn int_expression(&mut self, scope: &[Expr]) -> String {
        if self.may_nest(12) {
            return self.scalar_subquery(scope);
        }
        let column = self.int(scope);
        match self.rng.u8(..12) {
            0 => format!("{column} + {}", self.int(scope)),
            1 => format!("coalesce({column}, {})", self.rng.u8(..3)),
            2 => format!("nullif({column}, {})", self.rng.u8(..3)),
            3 => format!("CASE WHEN {} THEN {column} ELSE 1 END", self.condition(scope)),
            _ => column,
        }
    }

    fn condition(&mut self, scope: &[Expr]) -> String {
        let (column, constant) = (self.int(scope), self.rng.u8(..4));
        let operator = self.word(&["=", "<>", "<", ">=", "<>", "<="]);
        match self.rng.u8(..12) {
            0 => format!("{column} IS NULL"),
            1 => format!("{column} IS NOT NULL"),
            2 => format!("{column} IS DISTINCT FROM {constant}"),
            3 | 4 => format!("{column} {operator} {}", self.int(scope)),
            5 => format!("({} OR {})", self.condition(scope), self.condition(scope)),
            6 => self.column(scope, Type::Bool).unwrap_or("true".to_owned()),
            7 => match self.column(scope, Type::Text) {
                Some(text) => format!("{text} {operator} 'q'"),
                None => format!("{column} IN (0, {constant})"),
            },
            _ => format!("{column} {operator} {constant}"),
        }
    }

    fn where_clause(&mut self, scope: &[Expr]) -> String {
        let mut conditions = Vec::new();
        if self.chance(30) {
            conditions.push(self.condition(scope));
        }
        if self.may_nest(50) {
            conditions.push(self.subquery_condition(scope));
        }
        if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) }
    }

    /// A subquery's column, and its text from `FROM` on.
    fn subquery_body(&mut self, outer: &[Expr], correlated_percent: u8) -> (String, String) {
        let width = *pick(self.rng, &[1, 1, 1, 1, 2]);
        let inner = self.join_tree(width);
        let mut filter = if !self.chance(correlated_percent) {
            self.condition(&inner.scope)
        } else if self.chance(10) {
            self.loose_link(outer, &inner.scope)
        } else {
            self.link(outer, &inner.scope)
        };
        let both = [outer, &inner.scope].concat();
        if self.may_nest(25) {
            filter = format!("{filter} AND {}", self.subquery_condition(&both));
        } else if self.chance(25) {
            filter = format!("{filter} AND {}", self.condition(&both));
        }
        let column = self.int(&inner.scope);
        (column, format!("FROM {} WHERE {filter}", inner.sql))
    }

    fn scalar_subquery(&mut self, outer: &[Expr]) -> String {
        let (column, body) = self.subquery_body(outer, 80);
        let function = self.word(&["count", "sum", "min", "max"]);
        format!("(SELECT {function}({column}) {body})")
    }

    fn subquery_condition(&mut self, outer: &[Expr]) -> String {
        let tested = self.int(outer);
        let condition = match self.rng.u8(..10) {
            0..4 => {
                let (_, body) = self.subquery_body(outer, 90);
                format!("{} (SELECT {body})", self.word(&["EXISTS", "NOT EXISTS"]))
            }
            4..8 => {
                let (column, body) = self.subquery_body(outer, 30);
                let operator = self.word(&["IN", "IN", "IN", "NOT IN", ">= ALL", "< ANY"]);
                format!("{tested} {operator} (SELECT {column} {body})")
            }
            _ => format!("{tested} <= {}", self.scalar_subquery(outer)),
        };
        match self.rng.u8(..10) {
            0 => format!("({condition} OR {})", self.condition(outer)),
            1 => format!("({condition}) IS NOT TRUE"),
            _ => condition,
        }
    }
}
