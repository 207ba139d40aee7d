//! `CREATE LIVE`, its notifications, and `asql.changes`.

mod capture;
mod changes;
mod cursor;
mod follow;
mod manage;
mod notify;
mod policies;
mod query;
mod reading;

pub use capture::on_trigger;
pub use changes::changes;
pub use follow::following;
pub use manage::{create, drop};
pub use notify::{Notifications, look_for_changes};

use crate::pg::Oid;
use crate::pg::routine;
use crate::pg::trigger::{Timing, Trigger};

/// One of the triggers that a live relation has.
#[derive(Clone, Copy)]
struct Spec(&'static str, Timing);

/// It is the definition, so it is also on a Thing or a set, where it never fires.
const ROWS: Spec = Spec(crate::feed::TRIGGER, Timing::AfterEachRow);
/// Statement triggers do not reach partitions, so each table that holds rows has its own.
const TRUNCATE: Spec = Spec("asql_live_truncate", Timing::BeforeTruncate);

impl Spec {
    fn matches(self, trigger: &Trigger) -> bool {
        trigger.name == self.0 && trigger.timing == Some(self.1) && Some(trigger.function) == routine::own("live")
    }

    fn find(self, table: Oid) -> Option<Trigger> {
        let table = crate::pg::relation::Relation::try_open(table, crate::pg::lock::Mode::AccessShare)?;
        table.triggers().into_iter().find(|trigger| self.matches(trigger))
    }
}
