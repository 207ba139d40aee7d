use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::{Signed, float::FloatCore};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::codec::{put_bytes, put_int, take_bytes, take_int};
use super::*;

fn encoded(state: &impl Accumulator) -> Vec<u8> {
    let mut bytes = Vec::new();
    state.encode(&mut bytes);
    bytes
}

/// The state of `kept`, reached by way of `passing`, a stored copy and a pending difference. It must
/// be the state that `kept` alone gives.
fn after_churn<A: Accumulator, V>(kept: &[V], passing: &[V], add: impl Fn(&mut A, &V, i64)) -> A {
    let (mut direct, mut stored, mut difference) = (A::default(), A::default(), A::default());
    let (early, late) = kept.split_at(kept.len() / 2);
    kept.iter().rev().for_each(|v| add(&mut direct, v, 1));
    passing.iter().for_each(|v| add(&mut stored, v, i64::MAX));
    early.iter().for_each(|v| add(&mut stored, v, 1));
    late.iter().for_each(|v| add(&mut difference, v, 1));
    for value in passing {
        add(&mut difference, value, -i64::MAX);
    }

    let bytes = encoded(&stored);
    assert!((0..bytes.len()).all(|cut| A::decode(&mut &bytes[..cut]).is_none()));
    let mut input = bytes.as_slice();
    let mut state = A::decode(&mut input).unwrap();
    assert!(input.is_empty());
    state.merge(&difference);
    assert_eq!(encoded(&state), encoded(&direct));
    assert_eq!(state.is_zero(), kept.is_empty());
    state
}

/// A decimal in PostgreSQL's stored form: short when it fits, unless `long`.
fn stored_numeric(text: &str, long: bool) -> Vec<u8> {
    let words = match text {
        "NaN" => vec![0xC000],
        "Infinity" => vec![0xD000],
        "-Infinity" => vec![0xF000],
        _ => finite_numeric_words(text, long),
    };
    words.into_iter().flat_map(u16::to_ne_bytes).collect()
}

fn finite_numeric_words(text: &str, long: bool) -> Vec<u16> {
    let negative = u16::from(text.starts_with('-'));
    let (whole, fraction) = split_at_point(text.trim_start_matches('-'));
    let pad = |part: &str| "0".repeat(part.len().next_multiple_of(4) - part.len());
    let padded = [&pad(whole), whole, fraction, &pad(fraction)].concat();
    let digit = |at| padded[at..at + 4].parse().unwrap();
    let mut digits: Vec<u16> = (0..padded.len()).step_by(4).map(digit).collect();
    while digits.pop_if(|last| *last == 0).is_some() {}
    let leading = digits.iter().take_while(|&&digit| digit == 0).count();
    let power = if digits.is_empty() { 0 } else { whole.len().div_ceil(4) as i32 - 1 - leading as i32 };
    let scale = fraction.len() as u16;
    let header = if long || scale > 63 || !(-64..64).contains(&power) {
        vec![negative << 14 | scale, power as u16]
    } else {
        vec![0x8000 | negative << 13 | scale << 7 | power as u16 & 0x7F]
    };
    [&header, &digits[leading..]].concat()
}

fn split_at_point(text: &str) -> (&str, &str) {
    text.split_once('.').unwrap_or((text, ""))
}

fn numeric_sum(kept: &[&str], passing: &[&str]) -> NumericSum {
    after_churn(kept, passing, |sum: &mut NumericSum, text, weight| {
        sum.add(&stored_numeric(text, weight < 0), weight);
    })
}

fn float_sum(kept: &[f64], passing: &[f64]) -> FloatSum {
    after_churn(kept, passing, |sum: &mut FloatSum, &v, w| sum.add(v, w))
}

/// The exact sum in decimal, for the standard library's correctly rounding parser.
fn exact_decimal(values: &[f64]) -> String {
    let in_least_units = |value: &f64| {
        let (mantissa, exponent, sign) = value.integer_decode();
        (BigInt::from(mantissa) * sign) << (exponent + 1075)
    };
    let units: BigInt = values.iter().map(in_least_units).sum();
    format!("{}e-1075", units * BigInt::from(5).pow(1075))
}

/// Ties between different bytes, as with `1.0` and `1.00`.
fn by_first_byte(a: &[u8], b: &[u8]) -> Ordering {
    assert_ne!(a, b);
    b.first().cmp(&a.first())
}

fn extreme_of(values: &[Vec<u8>]) -> Extreme {
    let mut extreme = Extreme::default();
    for value in values {
        extreme.add(value, 1, &mut by_first_byte);
    }
    extreme
}

#[test]
fn codec_refuses_bad_input() {
    let too_wide = [[0xFF; 18].as_slice(), &[0x04]].concat();
    for mut bad in [&[][..], &[0x80], &[0x80, 0], &[0xFF; 30], &too_wide] {
        assert_eq!(take_int(&mut bad), None);
    }
    assert_eq!(take_bytes(&mut &[3, 1, 2][..]), None);
}

#[test]
fn usual_states_are_small() {
    assert_eq!((size_of::<IntSum>(), align_of::<IntSum>()), (24, 8));
    let money = numeric_sum(&["19.99", "1200.5", "3"], &[]);
    assert_eq!(money.heap_bytes(), 0);
    assert!(encoded(&money).len() <= 12);
    assert_eq!(float_sum(&[0.1, 1e9, -3.7], &[]).heap_bytes(), 0);
}

#[test]
fn a_wide_sum_narrows_again() {
    let mut sum = float_sum(&[1e300, 1e-300], &[]);
    assert!(sum.heap_bytes() > 0);
    sum.add(1e-300, -1);
    assert_eq!((sum.heap_bytes(), sum.total()), (0, Some(1e300)));
}

#[test]
fn numeric_sums_print_as_postgresql_does() {
    for (values, total) in [
        (&["1.5", "2.250"][..], "3.750"),
        (&["1.50", "-1.5"], "0.00"),
        (&["-0.00001", "0"], "-0.00001"),
        (&["9999", "1", "99990000"], "100000000"),
        (&["1", "NaN", "Infinity"], "NaN"),
        (&["Infinity", "-Infinity"], "NaN"),
        (&["1", "Infinity"], "Infinity"),
        (&["1", "-Infinity"], "-Infinity"),
    ] {
        let sum = numeric_sum(values, &["0.1234567", "NaN", "-Infinity"]);
        assert_eq!(sum.total(), total);
    }
}

#[test]
fn numerics_are_read_as_postgresql_stores_them() {
    let mut sum = NumericSum::default();
    let payload = [0xA100_u16, 12, 3400].map(u16::to_ne_bytes);
    sum.add(payload.as_flattened(), 2);
    assert_eq!((sum.total().as_str(), sum.count()), ("-24.68", 2));
}

#[test]
fn only_usual_totals_are_stored_without_text() {
    let [large, fine] = [format!("1{}", "0".repeat(255)), format!("0.{}1", "0".repeat(62))];
    for text in ["0", "0.00", "-12.34", "10000", "0.00001", "100000001.0", "-9223372036854775808", &large, &fine] {
        assert_eq!(numeric_sum(&[text], &[]).short_total().unwrap().as_flattened(), stored_numeric(text, false));
    }
    for text in ["NaN", "-Infinity", "9223372036854775808", &(large + "0"), &(fine + "0")] {
        assert_eq!(numeric_sum(&[text], &[]).short_total(), None, "{text}");
    }
}

#[test]
fn the_widest_numerics_are_exact() {
    let huge = format!("1{}", "0".repeat(131_071));
    let tiny = format!("0.{}1", "0".repeat(16_382));
    let mut sum = NumericSum::default();
    sum.add(&stored_numeric(&huge, false), 1);
    sum.add(&stored_numeric(&tiny, false), 1);
    assert!(sum.total() == format!("{huge}{}", &tiny[1..]));
    sum.add(&stored_numeric(&tiny, false), -1);
    assert!(sum.total() == huge && sum.heap_bytes() == 0);
}

#[test]
fn float_sums_round_once() {
    let half_ulp = f64::EPSILON / 2.0;
    for (values, total) in [
        (&[0.1; 10][..], Some(1.0)),
        (&[1.0, half_ulp], Some(1.0)),
        (&[1.0, half_ulp, 1e-300], Some(1.0 + f64::EPSILON)),
        (&[5e-324, 5e-324], Some(1e-323)),
        (&[f64::MAX, f64::MAX, f64::MIN], Some(f64::MAX)),
        (&[f64::MAX, 2_f64.powi(969)], Some(f64::MAX)),
        (&[f64::MAX, 2_f64.powi(970)], None),
        (&[f64::MAX, f64::MAX, f64::INFINITY], Some(f64::INFINITY)),
        (&[f64::INFINITY, f64::NEG_INFINITY], Some(f64::NAN)),
        (&[-0.0, -0.0], Some(-0.0)),
        (&[-0.0, 0.0], Some(0.0)),
        (&[-1.0, 1.0, -0.0], Some(0.0)),
        (&[], Some(0.0)),
    ] {
        let sum = float_sum(values, &[1e20, f64::NAN, f64::INFINITY, 0.0]);
        let bits = sum.total().map(f64::to_bits);
        assert_eq!(bits, total.map(f64::to_bits), "{values:?}");
    }
    let past_the_tie = float_sum(&[1.0, 2_f64.powi(-24), 1e-30], &[]);
    assert_eq!(past_the_tie.total_f32(), Some(1.0 + f32::EPSILON));
}

fn decimal() -> impl Strategy<Value = String> {
    prop_oneof![
        "-?[0-9]{1,6}(\\.[0-9]{1,4})?",
        "-?[019]{1,45}(\\.[09]{1,70})?",
        "-?[1-9]0{0,300}",
        "-?0\\.0{0,60}[1-9]",
    ]
}

fn floats() -> impl Strategy<Value = Vec<f64>> {
    let any_finite = any::<u64>().prop_map(f64::from_bits);
    let near_ties = (-3..4, -160..130).prop_map(|(m, e)| f64::from(m) * 2_f64.powi(e));
    prop_oneof![
        vec(any_finite.prop_filter("finite", |v| v.is_finite()), 0..6),
        vec((0..1_u64 << 54).prop_map(f64::from_bits), 0..6),
        vec(-1e6..1e6, 0..6),
        vec(near_ties, 0..6),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn codec_round_trips(int: i128, shift in 0..128, bytes: Vec<u8>) {
        let ints = [int >> shift, i128::MIN, i128::MAX];
        let mut out = Vec::new();
        put_bytes(&mut out, &bytes);
        ints.iter().for_each(|&int| put_int(&mut out, int));
        let input = &mut out.as_slice();
        prop_assert_eq!(take_bytes(input), Some(bytes.as_slice()));
        prop_assert_eq!(ints.map(|_| take_int(input)), ints.map(Some));
        prop_assert!(input.is_empty());
    }

    #[test]
    fn damaged_states_do_not_panic(bytes in vec(prop_oneof![0..6_u8, any::<u8>()], 0..24)) {
        IntSum::decode(&mut bytes.as_slice());
        NumericSum::decode(&mut bytes.as_slice()).map(|sum| sum.total());
        FloatSum::decode(&mut bytes.as_slice()).map(|sum| sum.total());
        Extreme::decode(&mut bytes.as_slice()).map(|mut extreme| extreme.resolve());
    }

    #[test]
    fn int_sums_are_exact(kept: Vec<i64>, passing: Vec<i64>) {
        let sum = after_churn(&kept, &passing, |sum: &mut IntSum, &v, w| sum.add(v, w));
        prop_assert_eq!(sum.total(), kept.iter().map(|&v| i128::from(v)).sum::<i128>());
        prop_assert_eq!(sum.count(), kept.len() as i64);
    }

    #[test]
    fn numeric_sums_are_exact(kept in vec(decimal(), 0..6), passing in vec(decimal(), 0..4)) {
        let [kept, passing] = [&kept, &passing].map(|v| Vec::from_iter(v.iter().map(|s| &**s)));
        let scale = kept.iter().map(|text| split_at_point(text).1.len()).max().unwrap_or(0);
        let in_last_places = |text: &&str| {
            let (whole, fraction) = split_at_point(text);
            format!("{whole}{fraction:0<scale$}").parse::<BigInt>().unwrap()
        };
        let exact: BigInt = kept.iter().map(in_last_places).sum();
        let digits = format!("{:01$}", exact.abs(), scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if exact.is_negative() { "-" } else { "" };
        let expected = format!("{sign}{whole}.{fraction}");

        let sum = numeric_sum(&kept, &passing);
        prop_assert_eq!(sum.total(), expected.trim_end_matches('.'));
        if let Some(short) = sum.short_total() {
            prop_assert_eq!(short.as_flattened(), stored_numeric(&sum.total(), false));
        }
        prop_assert_eq!(sum.count(), kept.len() as i64);
    }

    #[test]
    fn float_sums_are_correctly_rounded(kept in floats(), passing in floats()) {
        let (sum, exact) = (float_sum(&kept, &passing), exact_decimal(&kept));
        prop_assert_eq!(sum.total(), exact.parse().ok().filter(|v: &f64| v.is_finite()));
        prop_assert_eq!(sum.total_f32(), exact.parse().ok().filter(|v: &f32| v.is_finite()));
        prop_assert_eq!(sum.count(), kept.len() as i64);
    }

    #[test]
    fn an_extreme_is_known_until_its_last_copy_goes(
        commits in vec(vec((vec(0..3_u8, 0..3), any::<Option<usize>>()), 0..5), 0..12),
    ) {
        let rank = |value: &Vec<u8>| (std::cmp::Reverse(value.first().copied()), value.clone());
        let mut rows: Vec<Vec<u8>> = Vec::new();
        let mut stored = Extreme::default();
        for changes in commits {
            let mut seen = rows.clone();
            let mut difference = Extreme::default();
            for (value, removal) in changes {
                if let Some(index) = removal.and_then(|index| index.checked_rem(rows.len())) {
                    difference.add(&rows.remove(index), -1, &mut by_first_byte);
                } else {
                    difference.add(&value, 1, &mut by_first_byte);
                    seen.push(value.clone());
                    rows.push(value);
                }
            }
            let mut bytes = Vec::new();
            difference.encode(&mut bytes);
            stored.merge(&Extreme::decode(&mut bytes.as_slice()).unwrap(), &mut by_first_byte);

            let best = rows.iter().min_by_key(|value| rank(value));
            let known = best.is_none() || best == seen.iter().min_by_key(|value| rank(value));
            prop_assert_eq!(stored.resolve(), known);
            if known {
                prop_assert_eq!(&stored, &extreme_of(&rows));
            } else {
                stored = extreme_of(&rows);
            }
            prop_assert_eq!(stored.value(), best.map(Vec::as_slice));
        }
    }
}
