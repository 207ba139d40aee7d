//! Triggers: what a relation has, and what a trigger function is told.

use super::lock::Mode;
use super::relation::Relation;
use super::slot;
use super::text::{from_server, to_server};
use super::value::Value;
use pgrx::pg_sys::{self, Oid};

/// When a trigger fires.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    AfterEachRow,
    BeforeEachRow,
    AfterTruncate,
}

impl Timing {
    /// `{}` stands for the table.
    pub fn sql(self) -> &'static str {
        match self {
            Self::AfterEachRow => "AFTER INSERT OR UPDATE OR DELETE ON {} FOR EACH ROW",
            Self::BeforeEachRow => "BEFORE INSERT OR UPDATE OR DELETE ON {} FOR EACH ROW",
            Self::AfterTruncate => "AFTER TRUNCATE ON {}",
        }
    }

    fn of(trigger: &pg_sys::Trigger) -> Option<Self> {
        const EACH_ROW: u32 = pg_sys::TRIGGER_TYPE_ROW
            | pg_sys::TRIGGER_TYPE_INSERT
            | pg_sys::TRIGGER_TYPE_UPDATE
            | pg_sys::TRIGGER_TYPE_DELETE;
        const BEFORE_EACH_ROW: u32 = EACH_ROW | pg_sys::TRIGGER_TYPE_BEFORE;
        let unconditional = trigger.tgqual.is_null() && trigger.tgnattr == 0 && !trigger.tgdeferrable;
        match trigger.tgtype as u32 {
            EACH_ROW if unconditional => Some(Self::AfterEachRow),
            BEFORE_EACH_ROW if unconditional => Some(Self::BeforeEachRow),
            pg_sys::TRIGGER_TYPE_TRUNCATE if unconditional => Some(Self::AfterTruncate),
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
        let (always, mode) = (pg_sys::TRIGGER_FIRES_ALWAYS as _, Mode::ShareRowExclusive);
        super::lock::lock(self.oid(), mode);
        // SAFETY: the relation is open and locked, and the name terminated.
        unsafe { pg_sys::EnableDisableTrigger(self.0, to_server(trigger), always, false, mode as i32) };
        super::xact::next_command();
    }
}

/// A changed row.
pub trait Row {
    /// Reads the columns with these numbers into the start of `out`.
    fn read(&self, columns: &[i16], out: &mut [Value]);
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

pub struct Firing<'a>(pub(super) &'a pg_sys::TriggerData);

impl Firing<'_> {
    #[inline]
    pub fn trigger_oid(&self) -> Oid {
        // SAFETY: a firing has its trigger.
        unsafe { (*self.0.tg_trigger).tgoid }
    }

    pub fn trigger(&self) -> Trigger {
        // SAFETY: a firing has its trigger.
        Trigger::of(unsafe { &*self.0.tg_trigger })
    }

    pub fn relation(&self) -> Oid {
        // SAFETY: a firing has its relation open.
        unsafe { (*self.0.tg_relation).rd_id }
    }

    /// The row before and after. Neither, for a statement trigger.
    #[inline]
    pub fn rows(&self) -> (Option<SlotRow>, Option<SlotRow>) {
        let (first, second) = (Some(SlotRow(self.0.tg_trigslot)), Some(SlotRow(self.0.tg_newslot)));
        match self.0.tg_event & pg_sys::TRIGGER_EVENT_OPMASK {
            _ if self.0.tg_event & pg_sys::TRIGGER_EVENT_ROW == 0 => (None, None),
            pg_sys::TRIGGER_EVENT_INSERT => (None, first),
            pg_sys::TRIGGER_EVENT_DELETE => (first, None),
            _ => (first, second),
        }
    }
}
