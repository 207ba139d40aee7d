//! A follower's cursor: a database, an epoch and a snapshot. Ids would not do, since they do not commit in order.

use crate::feed::Live;
use crate::pg::error::{Code, Error};
use crate::pg::{catalog, keys, xact};

fn prefix(live: &Live) -> String {
    format!("{:x}-{:x}-", xact::database().to_u32(), live.epoch)
}

/// Of the active snapshot.
pub fn current(live: &Live) -> String {
    prefix(live) + &keys::snapshot_text()
}

/// The transactions that a follower has seen.
pub struct Seen {
    /// All below this.
    pub oldest_unseen: i64,
    /// Those below this, but for `running`.
    next: i64,
    running: Vec<i64>,
}

impl Seen {
    fn parse(snapshot: &str) -> Option<Self> {
        let numbers = snapshot.split([':', ',']).filter(|number| !number.is_empty());
        let numbers: Vec<i64> = numbers.map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [oldest_unseen, next, ref running @ ..] = numbers[..] else { return None };
        running.is_sorted().then(|| Self { oldest_unseen, next, running: running.to_vec() })
    }

    /// `pruned` is the highest transaction whose keys are gone.
    pub fn of(cursor: &str, live: &Live, pruned: i64) -> Self {
        let refuse =
            |code, message: String| Error::new(code, message).with_hint("Start again from NULL, with an empty copy.");
        let Some((own, seen)) =
            cursor.rfind('-').and_then(|at| Some((&cursor[..=at], Self::parse(&cursor[at + 1..])?)))
        else {
            refuse(
                Code::ERRCODE_INVALID_PARAMETER_VALUE,
                "this is not a cursor of asql.changes; start from NULL".into(),
            )
            .raise()
        };
        let reason = if own != prefix(live) {
            "is of another relation or database, or from before a change to its definition"
        } else if seen.oldest_unseen <= pruned {
            "is older than the day of changes that is kept"
        } else {
            return seen;
        };
        let message = format!("the cursor for \"{}\" {reason}; start from NULL", catalog::name(live.relation));
        refuse(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).raise()
    }

    pub fn contains(&self, transaction: i64) -> bool {
        transaction < self.oldest_unseen || transaction < self.next && self.running.binary_search(&transaction).is_err()
    }
}
