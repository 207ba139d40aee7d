use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const MINUTE: i64 = 60_000_000;

/// Their clocks change by an hour, at midnight, by half an hour, and by two hours.
const ZONES: [&str; 4] = ["Europe/Paris", "America/Santiago", "Australia/Lord_Howe", "Antarctica/Troll"];

fn micros(time: &str) -> i64 {
    time.parse::<Timestamp>().unwrap().as_microsecond()
}

/// Each of `times` after the first is the run that follows the one before it.
fn assert_runs(text: &str, zone: &str, times: &str) {
    let schedule = Schedule::parse(text, zone).unwrap();
    for pair in Vec::from_iter(times.split_whitespace()).windows(2) {
        assert_eq!(schedule.next_after(micros(pair[0])), Some(micros(pair[1])), "{text}: {pair:?}");
    }
}

#[test]
fn fields_take_lists_ranges_steps_and_names() {
    for (text, times) in [
        ("* * * * *", "1969-12-31T23:58:59.999999Z 1969-12-31T23:59Z 1970-01-01T00:00Z"),
        (" 5,10-30/15\t3 * * * ", "2025-01-01T03:05Z 2025-01-01T03:10Z 2025-01-01T03:25Z 2025-01-02T03:05Z"),
        ("0 0 * Feb SAT-sun", "2025-01-01T00:00Z 2025-02-01T00:00Z 2025-02-02T00:00Z 2025-02-08T00:00Z"),
        ("0 0 * * 0", "2025-01-01T00:00Z 2025-01-05T00:00Z"),
        ("0 0 * * 7", "2025-01-01T00:00Z 2025-01-05T00:00Z"),
        ("0 0 31 * *", "2025-01-31T00:00Z 2025-03-31T00:00Z 2025-05-31T00:00Z"),
        ("0 0 29 2 *", "2096-02-29T00:00Z 2104-02-29T00:00Z"),
        ("0 0 29 2 */7", "2088-02-29T00:00Z 2128-02-29T00:00Z"),
    ] {
        assert_runs(text, "UTC", times);
    }
}

#[test]
fn either_day_field_will_do_unless_one_is_starred() {
    assert_runs("0 0 */2 * 1", "UTC", "2025-01-01T00:00Z 2025-01-13T00:00Z 2025-01-27T00:00Z 2025-02-03T00:00Z");
    assert_runs("0 0 1-31/2 * 1", "UTC", "2025-01-03T00:00Z 2025-01-05T00:00Z 2025-01-06T00:00Z");
    assert_runs("0 0 30 2 1", "UTC", "2025-01-01T00:00Z 2025-02-03T00:00Z");
}

#[test]
fn fixed_times_run_once_across_a_clock_change() {
    let zone = "America/New_York";
    assert_runs("15,45 2 * * *", zone, "2025-03-08T02:45-05 2025-03-09T03:00-04 2025-03-10T02:15-04");
    assert_runs("30 1 * * *", zone, "2025-11-01T01:30-04 2025-11-02T01:30-04 2025-11-03T01:30-05");
    assert_runs("30 1 * * *", zone, "2025-11-02T01:10-05 2025-11-03T01:30-05");
}

#[test]
fn starred_times_follow_the_clock() {
    let zone = "America/New_York";
    assert_runs("*/30 2 * * *", zone, "2025-03-08T02:30-05 2025-03-10T02:00-04");
    assert_runs(
        "*/30 1 * * *",
        zone,
        "2025-11-02T01:30-04 2025-11-02T01:00-05 2025-11-02T01:30-05 2025-11-03T01:00-05",
    );
}

#[test]
fn time_has_an_end() {
    let schedule = Schedule::parse("0 0 1 1 *", "utc").unwrap();
    assert_eq!(schedule.next_after(micros("9999-06-01T00:00Z")), None);
    assert_eq!(schedule.next_after(i64::MAX), None);
}

#[test]
fn bad_schedules_point_at_the_fault() {
    for (marked, message) in [
        ("@daily^", "five fields"),
        ("* * * * * ^*", "five fields"),
        ("^60 * * * *", "minute"),
        ("0 1,^,2 * * *", "hour"),
        ("0 0 ^0 * *", "day of the month"),
        ("0 0 * jan-^é *", "month"),
        ("0 0 * * ^8", "day of the week"),
        ("*/^0 * * * *", "step"),
        ("*/^90 * * * *", "step"),
        ("^5/10 * * * *", "needs a range"),
        ("0 ^22-2 * * *", "backwards"),
        ("^0 0 30 2 *", "never"),
        ("^* 2 8-14 3 */7", "never"),
    ] {
        let error = Schedule::parse(&marked.replace('^', ""), "America/New_York").expect_err(marked);
        assert_eq!((Some(error.offset), error.in_zone), (marked.find('^'), false), "{marked}: {error:?}");
        assert!(error.message.contains(message) && error.hint.ends_with('.'), "{marked}: {error:?}");
    }
    for zone in ["", "Mars/Olympus", "Etc/Unknown"] {
        assert!(Schedule::parse("* * * * *", zone).unwrap_err().in_zone);
    }
}

#[test]
fn the_wait_doubles_up_to_an_hour() {
    let seconds = [0, 1, 2, 3, 10, 11, u32::MAX].map(|failures| back_off(failures).as_secs());
    assert_eq!(seconds, [4, 4, 8, 16, 2048, 3600, 3600]);
}

/// The runs of a daemon that wakes each minute, and remembers the latest time its clock has shown.
fn ticked(zone: &TimeZone, ticks: &[i64], fixed: bool, matches: impl Fn(DateTime) -> bool) -> Vec<i64> {
    let clock = |tick| zone.to_datetime(Timestamp::from_microsecond(tick).unwrap());
    let mut latest = clock(ticks[0]);
    let runs = ticks[1..].iter().copied().filter(|&tick| {
        let mut missed = false;
        while latest < clock(tick) {
            latest += jiff::SignedDuration::from_mins(1);
            missed |= matches(latest);
        }
        if fixed { missed } else { matches(clock(tick)) }
    });
    runs.collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn runs_match_a_daemon_that_ticks(
        name in prop::sample::select(&ZONES),
        change in 0..4_usize,
        minute_step in 7..60_i8,
        hour_step in 1..5_i8,
        stars: (bool, bool),
    ) {
        let (minutes, hours) = (if stars.0 { "*" } else { "0-59" }, if stars.1 { "*" } else { "0-23" });
        let schedule = Schedule::parse(&format!("{minutes}/{minute_step} {hours}/{hour_step} * * *"), name).unwrap();
        let zone = TimeZone::get(name).unwrap();
        let change = zone.following("2024-01-01T00:00Z".parse().unwrap()).nth(change).unwrap().timestamp();
        let ticks = Vec::from_iter((-300..300).map(|minute| change.as_microsecond() + minute * MINUTE));

        let matches = |time: DateTime| time.minute() % minute_step == 0 && time.hour() % hour_step == 0;
        let runs = std::iter::successors(schedule.next_after(ticks[0]), |&run| schedule.next_after(run));
        let runs = Vec::from_iter(runs.take_while(|run| Some(run) <= ticks.last()));
        prop_assert_eq!(runs, ticked(&zone, &ticks, stars == (false, false), matches));
    }

    #[test]
    fn any_text_parses_or_gets_an_error_within_it(text in "([0-9*,/é-]{1,4} ){5}") {
        if let Err(error) = Schedule::parse(&text, "UTC") {
            prop_assert!(text.is_char_boundary(error.offset));
        }
    }
}
