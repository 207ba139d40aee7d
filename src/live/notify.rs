//! The worker's side: `change` on the channel of each live relation whose count of commits has moved.

use crate::catalog::{news, with_counters};
use crate::feed::{self, SQL, lives};
use crate::jobs::board::{self, Work};
use crate::pg::error::{Code, Error};
use crate::pg::prepared::Parameter;
use crate::pg::value::Type;
use crate::pg::{Oid, xact};

const LONGEST_CHANNEL: usize = 63;

/// One that `NOTIFY` refused would stop the worker.
pub(super) fn check_channel(channel: &str) -> Result<(), Error> {
    if (1..=LONGEST_CHANNEL).contains(&Type::TEXT.image(&channel.into()).len()) {
        return Ok(());
    }
    let message = format!("a channel's name has 1 to {LONGEST_CHANNEL} bytes");
    Err(Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message).with_hint("Write CHANNEL and a name that fits."))
}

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
        let (mut sent, now) = (Vec::new(), xact::wall_clock());
        for live in lives().all() {
            let count = news::count(live.relation);
            if with_counters(live.relation, |counters| counters.notified == count) {
                continue;
            }
            match feed::next_notification(live.relation) {
                time if time > now => board::post_at_commit(Work::Delivery, time),
                _ => {
                    SQL.run("notify", &[live.channel.as_str().typed()]);
                    sent.push((live.relation, count));
                }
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
