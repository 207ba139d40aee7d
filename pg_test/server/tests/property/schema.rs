//! Generates tables, their first rows, views, Things and sets.

use fastrand::Rng;

use super::query::{Expr, Generator, Grouping, Relation, Type};
use super::{chance, pick, set};
use crate::harness::{Thing, acts};

/// Every table has these columns, after `id` and `lane`.
pub const COLUMNS: [(&str, Type); 6] =
    [("a", Type::Int), ("b", Type::Int), ("c", Type::Int), ("n", Type::Numeric), ("s", Type::Text), ("f", Type::Bool)];

/// Each row belongs to a lane, and each lane to one writer, so that writers never meet on a row.
pub const LANES: usize = 4;

const USER_AGGREGATE: &str = "\
CREATE FUNCTION add_square(total numeric, x numeric) RETURNS numeric
  IMMUTABLE STRICT LANGUAGE sql RETURN total + x * x;
CREATE AGGREGATE sum_of_squares(numeric) (SFUNC = add_square, STYPE = numeric, INITCOND = '0')";

/// A Thing, an `INTO` table or a set, to be compared with its query.
pub struct Oracle {
    pub thing: Thing,
    pub key: &'static str,
    pub key_type: Type,
    pub is_table: bool,
    pub is_delta: bool,
    /// Checking it reads an `INTO` table, which takes locks in a transaction that has written.
    pub reaches_into: bool,
    /// Its query, with a last column `subgroup` that tells apart the rows of one key.
    pub with_subgroup: String,
    /// The label and the condition of each `WHEN`.
    pub rules: Vec<(String, String)>,
    pub keeps_history: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Things {
    #[default]
    Plain,
    /// Most have `WHEN` clauses, or `KEEP`, or both.
    Managed,
}

#[derive(Default)]
pub struct Schema {
    pub statements: Vec<String>,
    pub tables: Vec<String>,
    pub oracles: Vec<Oracle>,
    relations: Vec<Relation>,
    things: Things,
}

impl Schema {
    pub fn generate(rng: &mut Rng, things: Things) -> Schema {
        let mut schema = Schema { things, ..Schema::default() };
        schema.statements.extend([USER_AGGREGATE, acts::TABLE].map(str::to_owned));
        for number in 0..rng.usize(2..=4) {
            schema.add_table(rng, format!("t{number}"));
        }
        if chance(rng, 30) {
            schema.add_plain_view(rng);
        }
        if chance(rng, 20) {
            let query = Generator::new(rng, &schema.relations, false).thing().relation;
            let create = format!("CREATE VIEW grouped AS {}", query.sql);
            schema.statements.push(create);
            schema.offer("grouped", query);
        }
        for number in 0..rng.usize(3..=5) {
            schema.add_thing(rng, &format!("thing{number}"));
        }
        for number in 0..*pick(rng, &[0, 0, 1, 2, 3]) {
            schema.add_set(rng, &format!("set{number}"));
        }
        schema
    }

    pub fn has_sets(&self) -> bool {
        self.oracles.iter().any(|oracle| oracle.thing.is_set)
    }

    /// The Things and sets, without the `INTO` tables. Each comes after those that it reads.
    pub fn objects(&self) -> impl Iterator<Item = &Oracle> {
        self.oracles.iter().filter(|oracle| !oracle.is_table)
    }

    fn add_table(&mut self, rng: &mut Rng, name: String) {
        let is_partitioned = chance(rng, 15);
        let has_key = !is_partitioned && chance(rng, 70);
        let key = if has_key { " PRIMARY KEY" } else { "" };
        let wide = pick(rng, &["int", "bigint", "smallint"]);
        let mut create =
            format!("CREATE TABLE {name} (id int{key}, lane int, a int, b int, c {wide}, n numeric, s text, f bool)");
        if is_partitioned {
            create += &format!(
                " PARTITION BY LIST (a);
CREATE TABLE {name}_low PARTITION OF {name} FOR VALUES IN (0, 1);
CREATE TABLE {name}_rest PARTITION OF {name} DEFAULT"
            );
        }
        self.statements.push(create);
        for column in ["a", "b"] {
            if chance(rng, 40) {
                let index = format!("CREATE INDEX ON {name} ({column})");
                self.statements.push(index);
            }
        }
        if chance(rng, 90) {
            let rows: Vec<String> = (0..rng.usize(4..=10)).map(|id| row(rng, id, id % LANES)).collect();
            let insert = format!("INSERT INTO {name} VALUES {}", rows.join(", "));
            self.statements.push(insert);
        }
        if chance(rng, 50) {
            self.statements.push(format!("ANALYZE {name}"));
        }
        let columns = COLUMNS.iter().chain(&[("id", Type::Int)]);
        self.relations.push(Relation {
            sql: name.clone(),
            columns: columns.map(|&(name, ty)| Expr::new(name, ty)).collect(),
            has_key,
            is_plain: true,
            reaches_into: false,
        });
        self.tables.push(name);
    }

    fn add_plain_view(&mut self, rng: &mut Rng) {
        let table = pick(rng, &self.relations).clone();
        self.statements.push(format!(
            "CREATE VIEW filtered AS SELECT id, b AS a, a AS b, c + 1 AS c, n, s, f FROM {} WHERE c IS DISTINCT FROM 2",
            table.sql
        ));
        self.offer("filtered", table);
    }

    fn add_thing(&mut self, rng: &mut Rng, name: &str) {
        let is_delta = chance(rng, 35);
        let Grouping { relation: query, with_subgroup } = Generator::new(rng, &self.relations, is_delta).thing();
        let table = chance(rng, 15).then(|| format!("{name}_table"));
        let into = table.as_ref().map(|table| format!(" INTO {table}"));
        let is_managed = self.things == Things::Managed;
        let keeps_history = is_managed && chance(rng, 70);
        let rules = if is_managed { rules(rng, &query.columns) } else { Vec::new() };
        let keep = if keeps_history { " KEEP 1 DAYS" } else { "" };
        let mut create = format!("CREATE THING {name} KEY k{}{keep} AS {}", into.unwrap_or_default(), query.sql);
        let columns: Vec<&str> = query.columns.iter().map(|column| column.sql.as_str()).collect();
        let values: Vec<String> = columns.iter().map(|column| format!("'{column}', THING.{column}")).collect();
        for (label, condition) in &rules {
            let note = acts::note(&format!("'{name} {label}', jsonb_build_object({})", values.join(", ")));
            create += &format!("\n  WHEN {condition} AS {label} {note}");
        }
        self.statements.push(create);
        let with_subgroup = format!("SELECT * FROM ({with_subgroup}) _named({}, subgroup)", columns.join(", "));
        let readable = [(name, false)].into_iter();
        for (name, is_table) in readable.chain(table.as_deref().map(|table| (table, true))) {
            let reaches_into = query.reaches_into || is_table;
            self.oracles.push(Oracle {
                thing: Thing::new(name, &query.sql),
                key: "k",
                key_type: query.columns[0].ty,
                is_table,
                is_delta,
                reaches_into,
                with_subgroup: with_subgroup.clone(),
                rules: rules.clone(),
                keeps_history,
            });
            if chance(rng, 40) {
                let query = query.clone();
                self.offer(name, Relation { reaches_into, ..query });
            }
        }
    }

    fn add_set(&mut self, rng: &mut Rng, name: &str) {
        let table = pick(rng, &self.tables);
        let &(key, key_type) = pick(rng, &COLUMNS);
        let cells = set::cells(rng);
        self.statements.push(format!("CREATE CELLS {name} ON {table} KEY {key} ({})", cells.join(", ")));
        let thing = Thing::set(name, table, key, &cells);
        self.oracles.push(Oracle {
            with_subgroup: format!("SELECT *, 0 AS subgroup FROM ({}) _set", thing.query),
            thing,
            key,
            key_type,
            is_table: false,
            is_delta: false,
            reaches_into: false,
            rules: Vec::new(),
            keeps_history: false,
        });
    }

    /// Lets later queries read `relation` under `name`.
    fn offer(&mut self, name: &str, relation: Relation) {
        if relation.columns[0].ty == Type::Int {
            self.relations.push(Relation { sql: name.to_owned(), has_key: false, ..relation });
        }
    }
}

/// Labels, and conditions over a Thing's columns that turn often.
fn rules(rng: &mut Rng, columns: &[Expr]) -> Vec<(String, String)> {
    let rule = |number| {
        let Expr { sql, ty } = pick(rng, columns);
        let tests: &[&str] = match ty {
            Type::Int => &["% 2 = 0", "% 2 <> 0", "> 1", "<= 2", "IS NULL"],
            Type::Numeric => &["> 0.5", "IS NOT NULL"],
            Type::Text => &[">= 'q'", "IS DISTINCT FROM 'p'"],
            Type::Bool => &["= true", "IS NOT TRUE"],
            Type::Opaque => &["IS NOT NULL", "::text ~ '2'"],
        };
        (format!("rule{number}"), format!("{sql} {}", pick(rng, tests)))
    };
    let mut rules: Vec<_> = (0..3).map(rule).collect();
    rules.truncate(rng.usize(..=3));
    rules
}

/// Domains are tiny, so that rows keep meeting in joins and groups keep emptying.
pub fn value(rng: &mut Rng, ty: Type) -> &'static str {
    let domain: &[&str] = match ty {
        _ if chance(rng, 15) => &["NULL"],
        Type::Int => &["0", "1", "2", "3"],
        Type::Numeric => &["0.5", "1", "2.25", "-1.125"],
        Type::Text => &["'p'", "'q'", "'r'", "''"],
        Type::Bool => &["true", "false"],
        Type::Opaque => unreachable!("no table or key has such a column"),
    };
    domain[rng.usize(..domain.len())]
}

pub fn row(rng: &mut Rng, id: usize, lane: usize) -> String {
    let values = COLUMNS.map(|(_, ty)| value(rng, ty));
    format!("({id}, {lane}, {})", values.join(", "))
}
