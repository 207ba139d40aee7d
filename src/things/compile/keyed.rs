//! Plans that a Thing runs: a query for all or some keys, and a query over changed rows.

use crate::pg::equality::{Equality, KeySet};
use crate::pg::expr::{Expr, Operator};
use crate::pg::plan::{CachedPlan, Plan};
use crate::pg::query::Query;
use crate::pg::role::RunAs;
use crate::pg::rows::RowStore;
use crate::pg::select::{Item, select};
use crate::pg::value::{Type, Value};
use crate::pg::{HashMap, Oid};
use smallvec::SmallVec;
use std::cell::RefCell;
use std::rc::Rc;

/// Names the Thing, and the key if it is known, in an error of its query.
pub type Blame = Rc<dyn Fn(crate::pg::error::Error, Option<Value>) -> crate::pg::error::Error>;

/// A query with the key among its outputs. `$1` is the clock.
pub struct Keyed {
    query: Query,
    key_output: usize,
    key: Equality,
    owner: Rc<RunAs>,
    blame: Blame,
    all: CachedPlan,
    one: CachedPlan,
    null: CachedPlan,
}

impl Keyed {
    pub fn new(query: Query, key_output: usize, owner: Rc<RunAs>, blame: Blame) -> Self {
        let key = Equality::of(query.outputs()[key_output].ty());
        Self {
            query,
            key_output,
            key,
            owner,
            blame,
            all: Default::default(),
            one: Default::default(),
            null: Default::default(),
        }
    }

    fn plan_all(&self) -> Rc<Plan> {
        self.all.get(&self.owner, || self.query.copy())
    }

    /// The planner pushes the condition down as far as it is safe to.
    fn plan_one(&self, null: bool) -> Rc<Plan> {
        let plan = if null { &self.null } else { &self.one };
        plan.get(&self.owner, || {
            let outputs: Vec<Expr> =
                (1..).zip(self.query.outputs()).map(|(number, output)| Expr::column(0, number, output.ty())).collect();
            let (left, ty) = (outputs[self.key_output], self.key.ty);
            let equal = || {
                Expr::compare(Operator {
                    oid: self.key.operator(),
                    collation: ty.collation,
                    left,
                    right: Expr::parameter(2, ty),
                })
            };
            select(&outputs, [Item::Subquery(self.query)], &[if null { left.is_null_test() } else { equal() }])
        })
    }

    /// The planner's price for one key, as a share of that for all.
    pub fn share_of_one(&self) -> f64 {
        self.plan_one(false).cost() / self.plan_all().cost().max(1.0)
    }

    pub fn cost_of_one(&self) -> f64 {
        self.plan_one(false).cost()
    }

    fn run(&self, plan: &Plan, clock: Value, key: Option<Value>, each: &mut dyn FnMut(&[Value])) {
        let params = [(Type::TIMESTAMPTZ, clock), (self.key.ty, key.unwrap_or(Value::NULL))];
        plan.run(&params, &[], &|error| (self.blame)(error, key), each);
    }

    pub fn all(&self, clock: Value, each: &mut dyn FnMut(&[Value])) {
        self.run(&self.plan_all(), clock, None, each);
    }

    /// Never costs much more than `all`, even without an index.
    pub fn some(&self, clock: Value, keys: &KeySet, each: &mut dyn FnMut(&[Value])) {
        let count = keys.keys().len();
        if count > 1 && count as f64 * self.share_of_one() > 1.0 {
            return self.all(clock, &mut |row| keys.position(row[self.key_output]).into_iter().for_each(|_| each(row)));
        }
        for &key in keys.keys() {
            self.run(&self.plan_one(key.is_null()), clock, Some(key), each);
        }
    }
}

/// An inner join in which any of the tables can be replaced by changed rows.
pub struct ChangeJoin {
    /// Each with the numbers of the columns that its changed rows hold, and their types.
    pub tables: Vec<(Oid, Vec<i16>, Vec<Type>)>,
    /// A column's relation is an index of `tables`.
    pub conditions: Vec<Expr>,
    pub outputs: Vec<Expr>,
    pub owner: Rc<RunAs>,
    pub blame: Blame,
    /// By each table's size class: a handful of rows wants another plan than a million.
    pub plans: RefCell<HashMap<SmallVec<[u8; 8]>, Rc<CachedPlan>>>,
}

impl ChangeJoin {
    /// `changed` rows have a weight after their columns. `each` gets the outputs, then those weights.
    pub fn run(&self, clock: Value, changed: &[(usize, &RowStore)], each: &mut dyn FnMut(&[Value])) {
        let mut sizes: SmallVec<[u8; 8]> = smallvec::smallvec![0; self.tables.len()];
        for &(table, rows) in changed {
            sizes[table] = rows.count().max(1).ilog2() as u8 / 2 + 1;
        }
        let cached = self.plans.borrow_mut().entry(sizes.clone()).or_default().clone();
        let plan = cached.get(&self.owner, || self.query(&sizes));
        plan.run(&[(Type::TIMESTAMPTZ, clock)], changed, &|error| (self.blame)(error, None), each);
    }

    fn query(&self, sizes: &[u8]) -> Query {
        let renumber = |expr: &Expr| {
            expr.map_columns(|column, ty| {
                let place = || {
                    self.tables[column.relation]
                        .1
                        .iter()
                        .position(|&number| number == column.column)
                        .expect("a column in use is captured")
                };
                Expr::column(
                    column.relation,
                    if sizes[column.relation] > 0 { place() as i16 + 1 } else { column.column },
                    ty,
                )
            })
        };
        let types: Vec<Vec<Type>> =
            self.tables.iter().map(|(_, _, types)| [&types[..], &[Type::INT8]].concat()).collect();
        let weights =
            (0..sizes.len()).filter(|&at| sizes[at] > 0).map(|at| Expr::column(at, types[at].len() as i16, Type::INT8));
        let item = |(input, &size): (usize, &u8)| match size {
            0 => Item::Table(self.tables[input].0),
            _ => Item::Rows { input, types: &types[input], estimate: 4f64.powi(size.into()) / 2.0 },
        };
        let outputs: Vec<Expr> = self.outputs.iter().map(renumber).chain(weights).collect();
        select(&outputs, sizes.iter().enumerate().map(item), &self.conditions.iter().map(renumber).collect::<Vec<_>>())
    }
}
