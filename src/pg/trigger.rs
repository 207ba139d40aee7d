//! Triggers: what a relation has, and what a trigger function is told.

use super::error::guard;
use super::lock::Mode;
use super::relation::Relation;
use super::text::{from_server, to_server};
use super::value::Value;
use super::{list, slot, versions};
use pgrx::pg_sys::{self, Oid};
use std::mem::MaybeUninit;

/// When a trigger fires.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    AfterEachRow,
    BeforeEachRow,
    AfterTruncate,
    BeforeTruncate,
}

impl Timing {
    /// `{}` stands for the table.
    pub fn sql(self) -> &'static str {
        match self {
            Self::AfterEachRow => "AFTER INSERT OR UPDATE OR DELETE ON {} FOR EACH ROW",
            Self::BeforeEachRow => "BEFORE INSERT OR UPDATE OR DELETE ON {} FOR EACH ROW",
            Self::AfterTruncate => "AFTER TRUNCATE ON {}",
            Self::BeforeTruncate => "BEFORE TRUNCATE ON {}",
        }
    }

    fn of(trigger: &pg_sys::Trigger) -> Option<Self> {
        const EACH_ROW: u32 = pg_sys::TRIGGER_TYPE_ROW
            | pg_sys::TRIGGER_TYPE_INSERT
            | pg_sys::TRIGGER_TYPE_UPDATE
            | pg_sys::TRIGGER_TYPE_DELETE;
        const BEFORE_EACH_ROW: u32 = EACH_ROW | pg_sys::TRIGGER_TYPE_BEFORE;
        const BEFORE_TRUNCATE: u32 = pg_sys::TRIGGER_TYPE_TRUNCATE | pg_sys::TRIGGER_TYPE_BEFORE;
        let unconditional = trigger.tgqual.is_null() && trigger.tgnattr == 0 && !trigger.tgdeferrable;
        match trigger.tgtype as u32 {
            EACH_ROW if unconditional => Some(Self::AfterEachRow),
            BEFORE_EACH_ROW if unconditional => Some(Self::BeforeEachRow),
            pg_sys::TRIGGER_TYPE_TRUNCATE if unconditional => Some(Self::AfterTruncate),
            BEFORE_TRUNCATE if unconditional => Some(Self::BeforeTruncate),
            _ => None,
        }
    }
}

pub struct Trigger {
    pub oid: Oid,
    pub name: String,
    pub function: Oid,
    /// `None` for any other timing, or with a condition.
    pub timing: Option<Timing>,
    pub argument: Option<String>,
    /// Whatever `session_replication_role` says.
    pub always_fires: bool,
    /// Copied from a partitioned table.
    pub inherited: bool,
}

impl Trigger {
    fn of(trigger: &pg_sys::Trigger) -> Self {
        // SAFETY: the name and the `tgnargs` arguments are terminated.
        unsafe {
            Self {
                oid: trigger.tgoid,
                name: from_server(trigger.tgname),
                function: trigger.tgfoid,
                timing: Timing::of(trigger),
                argument: (trigger.tgnargs == 1).then(|| from_server(*trigger.tgargs)),
                always_fires: trigger.tgenabled as u8 == pg_sys::TRIGGER_FIRES_ALWAYS,
                inherited: trigger.tgisclone,
            }
        }
    }
}

impl Relation {
    pub fn triggers(&self) -> Vec<Trigger> {
        // SAFETY: the descriptor, if any, holds `numtriggers` triggers; they are copied before any
        // call that could take in an invalidation.
        let triggers = unsafe {
            pg_sys::CopyTriggerDesc(self.data().trigdesc)
                .as_ref()
                .map(|all| std::slice::from_raw_parts(all.triggers, all.numtriggers as usize))
        };
        triggers.unwrap_or_default().iter().map(Trigger::of).collect()
    }

    /// Unlike `ALTER TABLE`, this works while deferred triggers are waiting.
    pub fn always_fire(&self, trigger: &str) {
        let mode = Mode::ShareRowExclusive;
        super::lock::lock(self.oid(), mode);
        // SAFETY: the relation is open and locked, and the name terminated.
        unsafe { versions::set_trigger_firing(self.0, to_server(trigger), pg_sys::TRIGGER_FIRES_ALWAYS, mode) };
        super::xact::next_command();
    }
}

/// A changed row.
pub trait Row {
    /// Reads the columns with these numbers into the start of `out`.
    fn read(&self, columns: &[i16], out: &mut [Value]);
}

/// The numbers of the columns that have not been dropped, and their values.
pub struct Numbered<'a>(pub &'a [i16], pub &'a [Value]);

impl Row for Numbered<'_> {
    fn read(&self, columns: &[i16], out: &mut [Value]) {
        let value = |column| self.1[self.0.binary_search(column).expect("a column in use exists")];
        out.iter_mut().zip(columns).for_each(|(out, column)| *out = value(column));
    }
}

pub struct SlotRow(pub(super) *mut pg_sys::TupleTableSlot);

impl Row for SlotRow {
    #[inline]
    fn read(&self, columns: &[i16], out: &mut [Value]) {
        // SAFETY: the slot is filled, and deforming checks that the columns exist.
        unsafe {
            slot::deform(self.0, columns.iter().copied().max().unwrap_or(0));
            out.iter_mut().zip(columns).for_each(|(out, &column)| *out = slot::value(self.0, column as usize - 1));
        }
    }
}

pub struct Firing<'a> {
    trigger: &'a pg_sys::Trigger,
    relation: pg_sys::Relation,
    /// The row before and after. Neither, for a statement trigger.
    pub rows: [Option<SlotRow>; 2],
}

impl<'a> Firing<'a> {
    #[inline]
    pub(super) fn of(data: &'a pg_sys::TriggerData) -> Self {
        let (first, second) = (Some(SlotRow(data.tg_trigslot)), Some(SlotRow(data.tg_newslot)));
        let rows = match data.tg_event & pg_sys::TRIGGER_EVENT_OPMASK {
            _ if data.tg_event & pg_sys::TRIGGER_EVENT_ROW == 0 => [None, None],
            pg_sys::TRIGGER_EVENT_INSERT => [None, first],
            pg_sys::TRIGGER_EVENT_DELETE => [first, None],
            _ => [first, second],
        };
        // SAFETY: a firing has its trigger.
        Self { trigger: unsafe { &*data.tg_trigger }, relation: data.tg_relation, rows }
    }

    #[inline]
    pub fn trigger_oid(&self) -> Oid {
        self.trigger.tgoid
    }

    pub fn trigger(&self) -> Trigger {
        Trigger::of(self.trigger)
    }

    pub fn relation(&self) -> Oid {
        // SAFETY: a firing has its relation open.
        unsafe { (*self.relation).rd_id }
    }
}

/// Makes a starting statement call `handler` as each row is written, in place of queueing an AFTER
/// trigger of this function and fetching the row again for it. It does so by standing in for the
/// trigger's WHEN condition, in the statement's own copy of the trigger, and answering false. Tables
/// that the statement opens later, `COPY` and replication still fire the trigger itself.
pub(super) unsafe fn call_at_once(executor: &pg_sys::EState, function: Oid, handler: fn(&Firing)) {
    struct StandIn {
        trigger: pg_sys::Trigger,
        relation: pg_sys::Relation,
        handler: fn(&Firing),
    }
    unsafe extern "C-unwind" fn condition(
        state: *mut pg_sys::ExprState,
        context: *mut pg_sys::ExprContext,
        null: *mut bool,
    ) -> pg_sys::Datum {
        // SAFETY: the state is the one made below, and a condition gets the old and the new row so.
        guard(|| unsafe {
            let own = &mut *(*state).evalfunc_private.cast::<StandIn>();
            let rows = [(*context).ecxt_innertuple, (*context).ecxt_outertuple]
                .map(|slot| (!slot.is_null()).then_some(SlotRow(slot)));
            (own.handler)(&Firing { trigger: &own.trigger, relation: own.relation, rows });
            *null = false;
            false.into()
        })
    }
    // SAFETY: the caller passes a started executor. Its triggers are copies, each with a place for its condition.
    unsafe {
        for target in
            list::pointers::<pg_sys::ResultRelInfo>(executor.es_opened_result_relations).map(|target| &*target)
        {
            let is_table = (*(*target.ri_RelationDesc).rd_rel).relkind as u8 == pg_sys::RELKIND_RELATION;
            let Some(all) = target.ri_TrigDesc.as_ref().filter(|_| is_table) else { continue };
            for (at, trigger) in
                std::slice::from_raw_parts_mut(all.triggers, all.numtriggers as usize).iter_mut().enumerate()
            {
                if trigger.tgfoid == function && Timing::of(trigger) == Some(Timing::AfterEachRow) {
                    let own = pg_sys::MemoryContextAllocZero(
                        executor.es_query_cxt,
                        size_of::<(pg_sys::ExprState, MaybeUninit<StandIn>)>(),
                    );
                    let (state, stand_in) = &mut *own.cast::<(pg_sys::ExprState, MaybeUninit<StandIn>)>();
                    (state.type_, state.flags) = (pg_sys::NodeTag::T_ExprState, pg_sys::EEO_FLAG_IS_QUAL as u8);
                    state.evalfunc = Some(condition);
                    state.evalfunc_private = std::ptr::from_mut(stand_in.write(StandIn {
                        trigger: *trigger,
                        relation: target.ri_RelationDesc,
                        handler,
                    }))
                    .cast();
                    (trigger.tgqual, *target.ri_TrigWhenExprs.add(at)) = (c"<>".as_ptr().cast_mut(), state);
                }
            }
        }
    }
}
