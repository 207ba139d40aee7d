//! The worker's side: `change` on the channel of each live relation whose count of commits has moved.

use crate::catalog::{news, with_counters};
use crate::feed::{SQL, lives};
use crate::jobs::board::{self, Work};
use crate::pg::prepared::Parameter;
use crate::pg::{Oid, xact};

/// For a relation that has just become live.
pub(super) fn start(relation: Oid) {
    let count = news::count(relation);
    with_counters(relation, |counters| counters.notified = count);
}

/// For when a commit may have passed without a word to the board.
pub fn look_for_changes() {
    if lives().all().next().is_some() {
        board::post_at_commit(Work::Delivery, 0);
    }
}

/// Each relation, with its count.
#[must_use]
pub struct Notifications(Vec<(Oid, i64)>);

impl Notifications {
    /// They leave when the transaction commits.
    pub fn send() -> Self {
        let mut sent = Vec::new();
        for live in lives().all() {
            let count = news::count(live.relation);
            if with_counters(live.relation, |counters| counters.notified != count) {
                SQL.run("notify", &[live.channel.as_str().typed()]);
                sent.push((live.relation, count));
            }
        }
        Self(sent)
    }

    pub fn committed(self) {
        let now = xact::wall_clock();
        for (relation, count) in self.0 {
            with_counters(relation, |counters| (counters.notified, counters.notified_at) = (count, now));
        }
    }
}
