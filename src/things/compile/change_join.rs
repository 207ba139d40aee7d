//! An inner join in which any of the tables can be replaced by its changed rows.

use super::keyed::Blame;
use super::probe::Probe;
use crate::pg::expr::Expr;
use crate::pg::plan::CachedPlan;
use crate::pg::query::Query;
use crate::pg::role::RunAs;
use crate::pg::rows::RowStore;
use crate::pg::select::{Item, select};
use crate::pg::value::{Type, Value};
use crate::pg::{HashMap, Oid};
use smallvec::SmallVec;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// Up to this many rows, starting the executor would cost more than a poor join order.
const FEW_ROWS: usize = 24;

/// A source's changed rows, each with its weight as a last column.
pub struct ChangedRows {
    types: SmallVec<[Type; 8]>,
    count: usize,
    few: SmallVec<[Value; 16]>,
    store: OnceCell<RowStore>,
}

impl ChangedRows {
    /// `fill` must add `count` rows.
    pub fn new(types: &[Type], count: usize, fill: impl FnOnce(&mut dyn FnMut(&[Value], i64))) -> Self {
        let types: SmallVec<_> = types.iter().copied().chain([Type::INT8]).collect();
        let (mut few, mut store) = (SmallVec::<[Value; 16]>::new(), (count > FEW_ROWS).then(|| RowStore::new(&types)));
        let home = crate::pg::memory::Memory::current();
        fill(&mut |row, weight| match &mut store {
            Some(store) => store.push(&row.iter().copied().chain([weight.into()]).collect::<SmallVec<[_; 8]>>()),
            None => {
                home.run(|| few.extend(types.iter().zip(row).map(|(ty, &value)| ty.copy(value)).chain([weight.into()])))
            }
        });
        Self { types, count, few, store: store.map_or_else(OnceCell::new, OnceCell::from) }
    }

    pub(super) fn few(&self) -> impl Iterator<Item = &[Value]> {
        self.few.chunks(self.types.len())
    }

    fn store(&self) -> &RowStore {
        self.store.get_or_init(|| {
            let mut store = RowStore::new(&self.types);
            self.few().for_each(|row| store.push(row));
            store
        })
    }
}

pub struct JoinedTable {
    pub oid: Oid,
    /// The numbers and types of the columns that its changed rows hold, which are all that are used.
    pub columns: Vec<i16>,
    pub types: Vec<Type>,
}

impl JoinedTable {
    pub(super) fn place_of(&self, column: i16) -> usize {
        self.columns.iter().position(|&number| number == column).expect("a column in use is captured")
    }
}

pub struct ChangeJoin {
    pub(super) tables: Vec<JoinedTable>,
    /// A column's relation is an index of `tables`.
    pub(super) conditions: Vec<Expr>,
    pub(super) outputs: Vec<Expr>,
    owner: Rc<RunAs>,
    blame: Blame,
    /// By the set of changed tables.
    probes: RefCell<HashMap<u64, Rc<Probe>>>,
    /// By each table's size class: a hundred rows want another plan than a million.
    plans: RefCell<HashMap<SmallVec<[u8; 8]>, Rc<CachedPlan>>>,
}

impl ChangeJoin {
    pub fn new(
        tables: Vec<JoinedTable>,
        conditions: Vec<Expr>,
        outputs: Vec<Expr>,
        owner: Rc<RunAs>,
        blame: Blame,
    ) -> Self {
        Self { tables, conditions, outputs, owner, blame, probes: Default::default(), plans: Default::default() }
    }

    /// `each` gets the outputs, and the product of the changed rows' weights.
    pub fn run(&self, clock: Value, changed: &[(usize, &ChangedRows)], each: &mut dyn FnMut(&[Value], i64)) {
        let blame = |error| (self.blame)(error, None);
        if changed.iter().all(|(_, rows)| rows.count <= FEW_ROWS)
            && self.probe(changed).run(changed, clock, &blame, each)
        {
            return;
        }
        let mut sizes: SmallVec<[u8; 8]> = smallvec::smallvec![0; self.tables.len()];
        for &(table, rows) in changed {
            sizes[table] = rows.count.max(1).ilog2() as u8 / 2 + 1;
        }
        let cached = self.plans.borrow_mut().entry(sizes.clone()).or_default().clone();
        let inputs: Vec<_> = changed.iter().map(|&(table, rows)| (table, rows.store())).collect();
        let plan = cached.get(&self.owner, || self.query(&sizes));
        plan.start(&[(Type::TIMESTAMPTZ, clock)], &inputs).each(&blame, |row| {
            let (outputs, weights) = row.split_at(self.outputs.len());
            each(outputs, weights.iter().map(|weight| weight.int()).product());
        });
    }

    fn probe(&self, changed: &[(usize, &ChangedRows)]) -> Rc<Probe> {
        let set = changed.iter().fold(0, |set, (table, _)| set | 1 << table);
        let cached = self.probes.borrow().get(&set).cloned();
        cached.filter(|probe| probe.lock()).unwrap_or_else(|| {
            let probe = Rc::new(self.owner.run(|| Probe::new(self, set)));
            self.probes.borrow_mut().insert(set, probe.clone());
            probe
        })
    }

    fn query(&self, sizes: &[u8]) -> Query {
        let renumber = |expr: &Expr| {
            expr.map_columns(|column, ty| {
                let place = || self.tables[column.relation].place_of(column.column) as i16 + 1;
                Expr::column(column.relation, if sizes[column.relation] > 0 { place() } else { column.column }, ty)
            })
        };
        let types: Vec<Vec<Type>> =
            self.tables.iter().map(|table| [&table.types[..], &[Type::INT8]].concat()).collect();
        let weights =
            (0..sizes.len()).filter(|&at| sizes[at] > 0).map(|at| Expr::column(at, types[at].len() as i16, Type::INT8));
        let item = |(input, &size): (usize, &u8)| match size {
            0 => Item::Table(self.tables[input].oid),
            _ => Item::Rows { input, types: &types[input], estimate: 4f64.powi(size.into()) / 2.0 },
        };
        let outputs: Vec<Expr> = self.outputs.iter().map(renumber).chain(weights).collect();
        select(&outputs, sizes.iter().enumerate().map(item), &self.conditions.iter().map(renumber).collect::<Vec<_>>())
    }
}
