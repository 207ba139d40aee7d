//! A Thing's version and statistics, kept where no commit has to write a shared row.
//!
//! The version counts in shared memory. Its sequence only holds a bound that stays ahead of it, from
//! which counting goes on after a restart: `nextval` would change the writer's `lastval()`.

use crate::pg::role::RunAs;
use crate::pg::shared::{Counters, with_counters};
use crate::pg::{Oid, catalog};

const AHEAD: i64 = 1024;

pub fn counters(thing: Oid, sequence: Oid) -> Counters {
    let mut counters = with_counters(thing, |counters| *counters);
    if counters.version == 0 {
        counters.version = RunAs::superuser().run_with_any_settings(|| catalog::sequence_value(sequence));
    }
    counters
}

pub fn reset_counters(thing: Oid) {
    with_counters(thing, |counters| *counters = Counters::default());
}

pub fn next_version(thing: Oid, sequence: Oid) -> i64 {
    let advance = |counters: &mut Counters, least: i64| {
        counters.version = counters.version.max(least) + 1;
        counters.version
    };
    let counted = with_counters(thing, |counters| (counters.version > 0).then(|| advance(counters, 0)));
    let version = counted.unwrap_or_else(|| {
        let bound = counters(thing, sequence).version;
        with_counters(thing, |counters| advance(counters, bound))
    });
    if counted.is_none() || version % (AHEAD / 2) == 0 {
        RunAs::superuser().run_with_any_settings(|| catalog::set_sequence(sequence, version + AHEAD));
    }
    version
}

pub fn add_recomputes(thing: Oid, groups: i64, whole: bool) {
    with_counters(thing, |counters| {
        counters.recomputes += groups;
        counters.full_recomputes += i64::from(whole);
    });
}
