//! A query that can run for all keys, or for some.

use crate::pg::equality::{Equality, KeySet};
use crate::pg::error::Error;
use crate::pg::expr::{Expr, Operator};
use crate::pg::plan::{CachedPlan, Plan, Rows};
use crate::pg::query::Query;
use crate::pg::role::RunAs;
use crate::pg::select::{Item, select};
use crate::pg::value::{Type, Value};
use std::rc::Rc;

/// Names the Thing, and the key if it is known, in an error of its query.
pub type Blame = Rc<dyn Fn(Error, Option<Value>) -> Error>;

/// A query with the key among its outputs. `$1` is the clock.
pub struct Keyed {
    query: Query,
    key_output: usize,
    key: Equality,
    owner: Rc<RunAs>,
    /// A group that has just been written is in memory, so its index beats reading even a small table.
    seeker: RunAs,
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
            seeker: owner.and_setting(c"random_page_cost", c"1.1"),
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
        plan.get(&self.seeker, || {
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

    fn start(&self, plan: Rc<Plan>, clock: Value, key: Value) -> Rows {
        plan.start(&[(Type::TIMESTAMPTZ, clock), (self.key.ty, key)], &[])
    }

    pub fn all(&self, clock: Value, each: &mut dyn FnMut(&[Value])) {
        self.start(self.plan_all(), clock, Value::NULL).each(&|error| (self.blame)(error, None), each);
    }

    pub fn all_while(&self, clock: Value, each: &mut dyn FnMut(&[Value]) -> bool) {
        self.start(self.plan_all(), clock, Value::NULL).each_while(&|error| (self.blame)(error, None), each);
    }

    /// Locks what it reads.
    pub fn lock(&self) {
        self.plan_all();
    }

    /// Never costs much more than `all`, even without an index.
    pub fn some(&self, clock: Value, keys: &KeySet, each: &mut dyn FnMut(&[Value])) {
        let count = keys.keys().len();
        if count > 1 && count as f64 * self.share_of_one() > 1.0 {
            return self.all(clock, &mut |row| keys.position(row[self.key_output]).into_iter().for_each(|_| each(row)));
        }
        for &key in keys.keys() {
            let plan = self.plan_one(key.is_null());
            self.start(plan, clock, key).each(&|error| (self.blame)(error, Some(key)), &mut *each);
        }
    }
}
