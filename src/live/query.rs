//! Queries that run with the caller's rights, and that no search path can redirect.

use crate::pg::Oid;
use crate::pg::parse::Parsed;
use crate::pg::plan::Plan;
use crate::pg::role::{self, RunAs};
use crate::pg::rows::RowStore;
use crate::pg::value::{Type, Value};
use std::rc::Rc;

/// The planner never sees the parameters' values or the input's rows, which may be hidden from the caller.
pub struct Query<'a> {
    plan: Rc<Plan>,
    parameters: &'a [Type],
    input: Option<&'a RowStore>,
}

impl<'a> Query<'a> {
    /// Names are looked up as `author`. The input is the table `changes0`.
    pub fn new(sql: &str, author: Oid, parameters: &'a [Type], input: Option<&'a RowStore>) -> Self {
        let author = RunAs::new(author, [(c"search_path", "pg_catalog, pg_temp")]);
        let build = || author.run(|| Parsed::one(sql).analyse_with(parameters, input)).expand();
        Self { plan: Plan::new(&RunAs::new(role::current(), []), build), parameters, input }
    }

    pub fn run(&self, values: impl IntoIterator<Item = Value>, each: impl FnMut(&[Value])) {
        let parameters: Vec<_> = self.parameters.iter().copied().zip(values).collect();
        self.plan.clone().start(&parameters, self.input.map(|rows| (0, rows)).as_slice()).each(&|error| error, each);
    }
}
