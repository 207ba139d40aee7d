//! Offers the planner a scan of all rows, of a key range, and lookups by key, also inside joins.

use super::{INTEGERS, Order, Table, Use};
use crate::pg::cursor::Comparison;
use crate::pg::equality::Equality;
use crate::pg::error::{OrRaise, guard};
use crate::pg::expr::Expr;
use crate::pg::lock::Mode;
use crate::pg::relation::Relation;
use crate::pg::{extension, list, versions};
use pgrx::pg_sys::{self, List, NodeTag, Oid, PlannerInfo, RelOptInfo, RestrictInfo};
use std::ffi::c_void;
use std::ptr::null_mut;

/// Lives in the planner's memory.
struct Key {
    column: Expr,
    equality: Equality,
    rows_per_key: f64,
    is_ordered: bool,
}

#[derive(Clone, Copy)]
struct Pushed {
    how: Use,
    operator: Oid,
    value: Expr,
}

struct Planning<'a> {
    root: *mut PlannerInfo,
    rel: &'a mut RelOptInfo,
    key: &'a Key,
}

impl Planning<'_> {
    unsafe fn new(root: *mut PlannerInfo, rel: *mut RelOptInfo) -> Self {
        // SAFETY: the caller passes a relation that `size` has seen.
        unsafe { Self { root, key: &*(*rel).fdw_private.cast(), rel: &mut *rel } }
    }

    fn is_key(&self, expr: Expr) -> bool {
        expr.as_column().is_some_and(|column| Some(column) == self.key.column.as_column())
    }

    /// Whether `key operator value` finds exactly the keys equal to the value.
    fn finds_keys(&self, operator: Oid, value_type: Oid) -> bool {
        let equality = &self.key.equality;
        let integers = INTEGERS.contains(&equality.base()) && INTEGERS.contains(&value_type);
        // An index on arrays or rows would hash the value by the key's type.
        let same_type = || {
            equality.is_bytewise()
                || Equality::of(crate::pg::value::Type::new(value_type, -1, Oid::INVALID)).operator() == operator
        };
        let is_equal =
            || Comparison::of(operator, equality.entry().btree_opf).is_some_and(|comparison| comparison.is_equal());
        operator == equality.operator() && value_type != pg_sys::RECORDOID && same_type() || integers && is_equal()
    }

    fn push(&self, clause: *mut RestrictInfo) -> Option<Pushed> {
        // SAFETY: the clause is live, and each type goes with its tag.
        unsafe {
            let expr = Expr::of((*clause).clause);
            if let Some(test) = expr.cast::<pg_sys::NullTest>(NodeTag::T_NullTest) {
                let finds_null = test.nulltesttype == pg_sys::NullTestType::IS_NULL
                    && !test.argisrow
                    && self.is_key(Expr::of(test.arg));
                return finds_null.then(|| Pushed {
                    how: Use::NullKey,
                    operator: Oid::INVALID,
                    value: Expr::null(self.key.equality.ty),
                });
            }
            let any = expr.cast::<pg_sys::ScalarArrayOpExpr>(NodeTag::T_ScalarArrayOpExpr).filter(|any| any.useOr);
            let (operator, collation, value) = match (&any, expr.as_operator()) {
                (Some(any), _) if self.is_key(Expr(list::nth(any.args, 0))) => {
                    (any.opno, any.inputcollid, Expr(list::nth(any.args, 1)))
                }
                (_, Some(op)) if self.is_key(op.left) => (op.oid, op.collation, op.right),
                (_, Some(op)) if self.is_key(op.right) => (pg_sys::get_commutator(op.oid), op.collation, op.left),
                _ => return None,
            };
            let own = pg_sys::bms_is_member(self.rel.relid as i32, pg_sys::pull_varnos(self.root, value.0));
            if own
                || operator == Oid::INVALID
                || collation != self.key.equality.ty.collation
                || pg_sys::contain_volatile_functions(value.0)
                || pg_sys::contain_subplans(value.0)
            {
                return None;
            }
            let how = match any {
                Some(_) => {
                    self.finds_keys(operator, pg_sys::get_base_element_type(value.ty().oid)).then_some(Use::KeyList)?
                }
                None if self.finds_keys(operator, value.ty().oid) => Use::Key,
                None => Comparison::of(operator, self.key.equality.entry().btree_opf)
                    .filter(|_| self.key.is_ordered)
                    .and(Some(Use::Bound))?,
            };
            Some(Pushed { how, operator, value })
        }
    }

    /// The best lookup among the clauses, or else all their bounds.
    fn choose(&self, clauses: &[*mut RestrictInfo]) -> Vec<(*mut RestrictInfo, Pushed)> {
        let pushed: Vec<_> = clauses.iter().filter_map(|&clause| Some((clause, self.push(clause)?))).collect();
        let lookup = [Use::Key, Use::NullKey, Use::KeyList]
            .into_iter()
            .find_map(|how| pushed.iter().find(|(_, pushed)| pushed.how == how));
        lookup.map_or_else(|| pushed.clone(), |&lookup| vec![lookup])
    }

    fn selectivity(&self, clauses: impl Iterator<Item = *mut RestrictInfo>) -> f64 {
        // SAFETY: the clauses restrict this relation.
        unsafe {
            pg_sys::clauselist_selectivity(
                self.root,
                list::of(clauses),
                self.rel.relid as i32,
                pg_sys::JoinType::JOIN_INNER,
                null_mut(),
            )
        }
    }

    /// The number of lookups, the rows fetched, and the rows that pass all the clauses.
    fn estimate(&self, clauses: &[*mut RestrictInfo]) -> (f64, f64, f64) {
        let chosen = self.choose(clauses);
        let lookups = match chosen[..] {
            [(_, Pushed { how: Use::KeyList, value, .. })] => {
                // SAFETY: the value is an array.
                unsafe { versions::estimate_array_length(self.root, value) }
            }
            [(_, Pushed { how: Use::Key | Use::NullKey, .. })] => 1.0,
            _ => 0.0,
        };
        let fetched = if lookups > 0.0 {
            lookups * self.key.rows_per_key
        } else {
            self.rel.tuples * self.selectivity(chosen.iter().map(|&(clause, _)| clause))
        };
        let others = clauses.iter().copied().filter(|&clause| chosen.iter().all(|&(used, _)| used != clause));
        (lookups, fetched, (fetched * self.selectivity(others)).round().max(1.0))
    }

    fn restrictions(&self) -> Vec<*mut RestrictInfo> {
        // SAFETY: the list holds clauses.
        unsafe { list::pointers(self.rel.baserestrictinfo) }.collect()
    }

    fn add_path(&mut self, outer: pg_sys::Relids, order: Order, pathkeys: *mut List) {
        // SAFETY: the planner's own functions get its own structures.
        unsafe {
            let mut clauses = self.restrictions();
            if let Some(info) = pg_sys::get_baserel_parampathinfo(self.root, self.rel, outer).as_ref() {
                clauses.extend(list::pointers::<RestrictInfo>(info.ppi_clauses));
            }
            let (lookups, fetched, rows) = self.estimate(&clauses);
            if order != Order::Any && lookups > 0.0 {
                return;
            }
            let indexed = order != Order::Any || fetched < self.rel.tuples;
            let descent = 100.0 * pg_sys::cpu_operator_cost;
            let per_row =
                pg_sys::cpu_tuple_cost * if indexed { 4.0 } else { 2.0 } + self.rel.baserestrictcost.per_tuple;
            let total = descent * lookups.max(1.0) + fetched * per_row;
            let private = pg_sys::lappend_oid(null_mut(), Oid::from_u32(order as u32));
            let path = versions::foreign_path(self.root, self.rel, rows, [descent, total], pathkeys, outer, private);
            pg_sys::add_path(self.rel, path.cast());
        }
    }

    /// The join clauses that could feed a lookup.
    fn join_clauses(&mut self) -> Vec<*mut RestrictInfo> {
        unsafe extern "C-unwind" fn is_key(
            root: *mut PlannerInfo,
            rel: *mut RelOptInfo,
            _: *mut pg_sys::EquivalenceClass,
            member: *mut pg_sys::EquivalenceMember,
            _: *mut c_void,
        ) -> bool {
            // SAFETY: the planner hands back the relation that it was given, and a live member.
            guard(|| unsafe { Planning::new(root, rel).is_key(Expr::of((*member).em_expr)) })
        }
        // SAFETY: the planner's own functions get its own structures.
        unsafe {
            let mut clauses: Vec<_> = list::pointers(self.rel.joininfo)
                .filter(|&clause| pg_sys::join_clause_is_movable_to(clause, self.rel))
                .collect();
            if self.rel.has_eclass_joins {
                clauses.extend(list::pointers::<RestrictInfo>(pg_sys::generate_implied_equalities_for_column(
                    self.root,
                    self.rel,
                    Some(is_key),
                    null_mut(),
                    self.rel.lateral_referencers,
                )));
            }
            clauses
        }
    }
}

pub unsafe extern "C-unwind" fn size<T: Table>(root: *mut PlannerInfo, rel: *mut RelOptInfo, table: Oid) {
    // SAFETY: the planner passes a live relation, whose private field is ours.
    guard(|| unsafe {
        // The handler, which has checked this, may have been called under another version.
        extension::check_version().or_raise();
        let estimate = T::estimate(table);
        let (number, ty) =
            Relation::open(table, Mode::None).first_column().unwrap_or((1, crate::pg::value::Type::BOOL));
        let key = pg_sys::palloc(size_of::<Key>()).cast::<Key>();
        key.write(Key {
            column: Expr::column((*rel).relid as usize - 1, number, ty),
            equality: Equality::of(ty),
            rows_per_key: estimate.rows_per_key,
            is_ordered: estimate.is_ordered && Equality::of(ty).fits_btree(),
        });
        ((*rel).fdw_private, (*rel).tuples) = (key.cast(), estimate.rows);
        let planning = Planning::new(root, rel);
        planning.rel.rows = planning.estimate(&planning.restrictions()).2;
    });
}

pub unsafe extern "C-unwind" fn paths(root: *mut PlannerInfo, rel: *mut RelOptInfo, _: Oid) {
    // SAFETY: `size` has seen the relation; the planner's own functions get its own structures.
    guard(|| unsafe {
        let mut planning = Planning::new(root, rel);
        let (lateral, key) = (planning.rel.lateral_relids, planning.key);
        planning.add_path(lateral, Order::Any, null_mut());
        if key.is_ordered && pg_sys::has_useful_pathkeys(root, rel) {
            for (order, operator) in
                [(Order::Ascending, key.equality.entry().lt_opr), (Order::Descending, key.equality.entry().gt_opr)]
            {
                let pathkeys = versions::pathkeys(root, key.column, operator, (*rel).relids);
                if !pathkeys.is_null() {
                    planning.add_path(lateral, order, pathkeys);
                }
            }
        }
        for clause in planning.join_clauses() {
            let outer =
                pg_sys::bms_del_member(pg_sys::bms_union((*clause).clause_relids, lateral), (*rel).relid as i32);
            if planning.push(clause).is_some() && pg_sys::bms_num_members(outer) > 0 {
                planning.add_path(outer, Order::Any, null_mut());
            }
        }
    });
}

pub unsafe extern "C-unwind" fn plan(
    root: *mut PlannerInfo,
    rel: *mut RelOptInfo,
    _: Oid,
    path: *mut pg_sys::ForeignPath,
    targets: *mut List,
    clauses: *mut List,
    outer_plan: *mut pg_sys::Plan,
) -> *mut pg_sys::ForeignScan {
    // SAFETY: `size` has seen the relation, and `add_path` made the path.
    guard(|| unsafe {
        let chosen = Planning::new(root, rel).choose(&list::pointers(clauses).collect::<Vec<_>>());
        let uses = chosen.iter().flat_map(|(_, pushed)| [Oid::from_u32(pushed.how as u32), pushed.operator]);
        let private = uses.fold(pg_sys::list_copy((*path).fdw_private), |list, item| pg_sys::lappend_oid(list, item));
        let values = list::of(chosen.iter().map(|(_, pushed)| pushed.value.copy().0));
        pg_sys::make_foreignscan(
            targets,
            pg_sys::extract_actual_clauses(clauses, false),
            (*rel).relid,
            values,
            private,
            null_mut(),
            null_mut(),
            outer_plan,
        )
    })
}
