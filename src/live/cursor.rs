//! A follower's cursor: a database, an epoch and a snapshot. Ids would not do, since they do not commit in order.

use crate::feed::Live;
use crate::pg::error::{Code, Error};
use crate::pg::keys::{self, Seen};
use crate::pg::{catalog, xact};

pub const HINT: &str = "Start again from NULL, with an empty copy.";

fn origin(live: &Live) -> String {
    format!("{:x}.{:x}.{:x}", xact::database().to_u32(), keys::timeline(), live.epoch)
}

/// Of the active snapshot. Every row carries it, so all ids but the first are given by their distance from that.
pub fn current(live: &Live) -> String {
    let Seen { oldest_unseen, next, running } = Seen::by_active_snapshot();
    let later: String = running.iter().chain([&next]).map(|id| format!(".{:x}", id - oldest_unseen)).collect();
    format!("{}-{oldest_unseen:x}{later}", origin(live))
}

fn parse(cursor: &str) -> Option<(&str, Seen)> {
    let (origin, snapshot) = cursor.split_once('-')?;
    let mut numbers = snapshot.split('.').map(|number| i64::from_str_radix(number, 16).ok().filter(|&n| n >= 0));
    let oldest_unseen = numbers.next()??;
    let later = numbers.map(|distance| oldest_unseen.checked_add(distance?));
    let mut running = later.collect::<Option<Vec<_>>>().filter(|ids| ids.is_sorted())?;
    Some((origin, Seen { oldest_unseen, next: running.pop()?, running }))
}

/// `pruned` is the highest transaction whose keys are gone.
pub fn read(cursor: &str, live: &Live, pruned: i64) -> Seen {
    match parse(cursor) {
        None => {
            let message = "this is not a cursor of asql.changes; start from NULL";
            Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message).with_hint(HINT).raise()
        }
        Some((given, _)) if given != origin(live) => refuse_foreign(live),
        Some((_, seen)) if seen.oldest_unseen <= pruned => {
            refuse(live, "is older than the day of changes that is kept")
        }
        Some((_, seen)) => seen,
    }
}

pub fn refuse_foreign(live: &Live) -> ! {
    refuse(live, "is of another relation, database or timeline, or from before a change to its definition")
}

fn refuse(live: &Live, reason: &str) -> ! {
    let message = format!("the cursor for \"{}\" {reason}; start from NULL", catalog::name(live.relation));
    Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message).with_hint(HINT).raise()
}
