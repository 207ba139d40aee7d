//! The query's clock. Each use of it becomes `$1`, which stands at the last whole computation.

use crate::pg::builtin::{self, DATEOID, Timestamp};
use crate::pg::expr::{Expr, Keyword, Kind};
use crate::pg::query::Query;
use crate::pg::routine::{Routine, is_builtin};
use crate::pg::value::Type;
use pgrx::pg_sys;

const DEFAULT_PERIOD: &str = "1 minute";
/// Without `EVERY`, computing takes at most one part in so many of the time.
const DEFAULT_THRIFT: i64 = 10;
/// The units of `date_trunc` and `extract` that stay the same all day.
const DAY_OR_COARSER: [&str; 14] = [
    "day", "days", "week", "month", "months", "quarter", "year", "years", "decade", "century", "dow", "isodow", "doy",
    "isoyear",
];

/// When the query's result can change with the clock alone.
#[derive(Clone, Copy, Default)]
pub struct Tick {
    /// Some use of the clock keeps only its day.
    pub daily: bool,
    /// Some use keeps more.
    pub always: bool,
}

impl Tick {
    const DAILY: Self = Self { daily: true, always: false };
    const ALWAYS: Self = Self { daily: false, always: true };

    /// When a result computed at `clock` is no longer good enough. Needs the Thing's time zone.
    pub fn expiry(self, clock: Timestamp, every: Option<&str>, took: Timestamp) -> Option<Timestamp> {
        // A day may start at one in the morning, so its start plus one day need not be the next one's.
        let midnight = || builtin::start_of_day(builtin::timestamp_plus(builtin::start_of_day(clock), "36 hours"));
        let least = if every.is_some() { clock } else { clock + took * DEFAULT_THRIFT };
        let period = || builtin::timestamp_plus(clock, every.unwrap_or(DEFAULT_PERIOD)).max(least);
        self.daily.then(midnight).into_iter().chain(self.always.then(period)).min()
    }

    pub fn describe(self, zone: &str, every: Option<&str>) -> String {
        let daily = self.daily.then(|| format!("each new day in {zone}"));
        let always = self.always.then(|| format!("every {}", every.unwrap_or(DEFAULT_PERIOD)));
        always.into_iter().chain(daily).collect::<Vec<_>>().join(" and ")
    }
}

fn parameter() -> Expr {
    Expr::parameter(1, Type::TIMESTAMPTZ)
}

fn today() -> Expr {
    parameter().cast_to(Type::DATE)
}

/// The same value from `$1`, if this node reads the clock itself.
fn from_parameter(node: Expr, rest: &mut impl FnMut(Expr) -> Expr) -> Option<(Expr, Tick)> {
    Some(match node.kind() {
        Kind::Keyword(Keyword::Date) => (today(), Tick::DAILY),
        Kind::Keyword(Keyword::Time) => (parameter().cast_to(node.ty()), Tick::ALWAYS),
        Kind::Call { function, args } => match function.to_u32() {
            pg_sys::F_NOW | pg_sys::F_TRANSACTION_TIMESTAMP | pg_sys::F_STATEMENT_TIMESTAMP => {
                (parameter(), Tick::ALWAYS)
            }
            pg_sys::F_AGE_TIMESTAMP => (age(pg_sys::F_AGE_TIMESTAMP_TIMESTAMP, node, rest(args[0])), Tick::DAILY),
            pg_sys::F_AGE_TIMESTAMPTZ => (age(pg_sys::F_AGE_TIMESTAMPTZ_TIMESTAMPTZ, node, rest(args[0])), Tick::DAILY),
            _ if !is_builtin(function) && args.is_empty() && Routine::of(function).is_own("curdate") => {
                (today(), Tick::DAILY)
            }
            _ => return None,
        },
        _ => return None,
    })
}

fn age(function: u32, call: Expr, time: Expr) -> Expr {
    Expr::call(function, call.ty(), &[today().cast_to(time.ty().without_modifier()), time])
}

/// The clock inside this node, if the node keeps only its day.
fn reduced_to_day(node: Expr) -> Option<Expr> {
    let Kind::Call { function, args } = node.kind() else { return None };
    let is_coarse = |unit: Expr| matches!(unit.kind(), Kind::Constant(unit) if !unit.is_null() && DAY_OR_COARSER.contains(&&*unit.text().to_lowercase()));
    let name = || if is_builtin(function) { Routine::of(function).name } else { String::new() };
    match args[..] {
        [time] if node.ty().oid == DATEOID && name() == "date" => Some(time),
        [unit, time] if ["date_trunc", "extract", "date_part"].contains(&&*name()) && is_coarse(unit) => Some(time),
        _ => None,
    }
}

fn replace(root: Expr, tick: &mut Option<Tick>) -> Expr {
    let mut by_day = Vec::new();
    root.map(|node| {
        by_day.extend(reduced_to_day(node));
        let (replacement, own) = from_parameter(node, &mut |argument| replace(argument, tick))?;
        let own = if by_day.iter().any(|time| time.is(node)) { Tick::DAILY } else { own };
        let all = tick.get_or_insert_default();
        (all.daily, all.always) = (all.daily || own.daily, all.always || own.always);
        Some(replacement)
    })
}

pub fn is_clock(node: Expr) -> bool {
    from_parameter(node, &mut |argument| argument).is_some()
}

/// A copy of the query that reads `$1` for the clock.
pub fn freeze(query: Query) -> (Query, Option<Tick>) {
    let mut tick = None;
    let Kind::Query(frozen) = replace(query.node(), &mut tick).kind() else { unreachable!("a query maps to a query") };
    (frozen, tick)
}
