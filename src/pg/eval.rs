//! Expressions compiled once, and evaluated on rows of values.

use super::error::{Code, Error};
use super::expr::Expr;
use super::memory::Memory;
use super::ports::call;
use super::role::{self, RunAs};
use super::slot;
use super::value::{Type, Value};
use pgrx::pg_sys;
use std::cell::{Cell, RefCell};
use std::ptr::null_mut;

enum Step {
    Input(usize),
    IsPresent(usize),
    /// The planned expression, and its program.
    Program(*mut pg_sys::Expr, Cell<*mut pg_sys::ExprState>),
}

/// A column of an expression stands for the input with its number; `$1` is a `timestamptz`.
/// It lives in the memory context that is current when it is made.
pub struct Evaluator {
    steps: Vec<Step>,
    context: *mut pg_sys::ExprContext,
    /// Holds the programs, if there are any.
    memory: Option<RefCell<Memory>>,
    owner: RunAs,
    /// An error leaves a function's own state half way, so the programs are made again.
    is_spoilt: Cell<bool>,
    busy: Cell<bool>,
}

pub(super) fn parameters(values: &[(Type, Value)]) -> pg_sys::ParamListInfo {
    // SAFETY: the list has room for each value.
    unsafe {
        let list = pg_sys::makeParamList(values.len() as i32);
        for (param, (ty, value)) in (*list).params.as_mut_slice(values.len()).iter_mut().zip(values) {
            *param = pg_sys::ParamExternData { value: value.datum(), isnull: value.null, pflags: 0, ptype: ty.oid };
        }
        list
    }
}

impl Evaluator {
    /// May run immutable functions, so call it as their owner.
    pub fn new(inputs: &[Type], exprs: &[Expr]) -> Self {
        // SAFETY: the expressions have no subqueries or aggregates, which would need a plan.
        unsafe {
            let step = |expr: &Expr| match (expr.as_column(), expr.as_presence_test().and_then(Expr::as_column)) {
                (Some(column), _) => Step::Input(column.column as usize - 1),
                (_, Some(column)) => Step::IsPresent(column.column as usize - 1),
                _ => Step::Program(pg_sys::expression_planner(expr.copy().0.cast()), Cell::new(null_mut())),
            };
            let steps: Vec<_> = exprs.iter().map(step).collect();
            let context = pg_sys::CreateStandaloneExprContext();
            (*context).ecxt_scantuple =
                pg_sys::MakeSingleTupleTableSlot(slot::anonymous_descriptor(inputs), &raw const pg_sys::TTSOpsVirtual);
            (*context).ecxt_param_list_info = parameters(&[(Type::TIMESTAMPTZ, Value::NULL)]);
            let memory = steps
                .iter()
                .any(|step| matches!(step, Step::Program(..)))
                .then(|| Memory::lasting(c"asql programs").into());
            let owner = RunAs::new(role::current(), []);
            let evaluator = Self { steps, context, memory, owner, is_spoilt: Cell::new(false), busy: Cell::new(false) };
            evaluator.memory.iter().for_each(|memory| evaluator.compile(memory));
            evaluator
        }
    }

    #[cold]
    fn compile(&self, memory: &RefCell<Memory>) {
        let compile = || {
            for step in &self.steps {
                if let Step::Program(expr, program) = step {
                    // SAFETY: the expression has been planned, and needs no plan node.
                    program.set(unsafe { pg_sys::ExecInitExpr(*expr, null_mut()) });
                }
            }
        };
        self.owner.run_with_any_settings(|| memory.borrow_mut().turn(compile));
        self.is_spoilt.set(false);
    }

    #[inline]
    pub fn on<'a>(&'a self, input: &'a [Value], parameter: Value) -> Evaluation<'a> {
        if self.busy.replace(true) {
            Error::new(
                Code::ERRCODE_INVALID_OBJECT_DEFINITION,
                "a function in an expression depends on that expression",
            )
            .raise();
        }
        let evaluation = Evaluation { evaluator: self, input };
        if let Some(memory) = &self.memory {
            if self.is_spoilt.get() {
                self.compile(memory);
            }
            // SAFETY: the context, its slot and its one parameter were made in `new`.
            unsafe {
                slot::fill((*self.context).ecxt_scantuple, input);
                let param = &mut (*(*self.context).ecxt_param_list_info).params.as_mut_slice(1)[0];
                (param.value, param.isnull) = (parameter.datum(), parameter.null);
            }
        }
        evaluation
    }
}

pub struct Evaluation<'a> {
    evaluator: &'a Evaluator,
    input: &'a [Value],
}

impl Evaluation<'_> {
    /// Evaluates one expression, in the current memory context.
    #[inline(always)]
    pub fn get(&self, expr: usize) -> Value {
        match &self.evaluator.steps[expr] {
            Step::Input(at) => self.input[*at],
            Step::IsPresent(at) => (!self.input[*at].null).into(),
            Step::Program(_, program) => self.run(program.get()),
        }
    }

    #[inline(never)]
    fn run(&self, program: *mut pg_sys::ExprState) -> Value {
        let mut null = false;
        // SAFETY: the program was compiled for the context, whose slot holds the input.
        unsafe {
            let run = (*program).evalfunc.expect("a compiled expression can run");
            Value::new(call(|| run(program, self.evaluator.context, &mut null)), null)
        }
    }
}

impl Drop for Evaluation<'_> {
    #[inline]
    fn drop(&mut self) {
        self.evaluator.busy.set(false);
        self.evaluator.is_spoilt.set(self.evaluator.memory.is_some() && std::thread::panicking());
    }
}
