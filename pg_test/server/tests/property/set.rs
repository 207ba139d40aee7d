//! Generates the cells of a set.

use fastrand::Rng;

use super::schema::{COLUMNS, value};
use super::{chance, pick};

const SUMMED: &[&str] = &["a", "b", "c", "n", "a * b - 2", "n * c", "coalesce(c, 7)", "length(s)", "b / 4::float8"];
/// No two values of one of these are equal and yet print differently.
const ORDERED: &[&str] =
    &["a", "b", "c", "n", "s", "id", "b - a", "s || 'x'", "date '2024-02-28' + b", "a / 4::float8"];

pub fn cells(rng: &mut Rng) -> Vec<String> {
    (0..rng.usize(1..=6)).map(|number| format!("cell{number} {}", cell(rng))).collect()
}

fn cell(rng: &mut Rng) -> String {
    let measure = match rng.u8(..10) {
        0..2 => "COUNT".to_owned(),
        2..5 => format!("SUM({})", pick(rng, SUMMED)),
        5..7 => format!("{}({})", pick(rng, &["MIN", "MAX"]), pick(rng, ORDERED)),
        _ => return format!("BIT {} {}", pick(rng, &["ALL", "ANY", "NONE"]), condition(rng)),
    };
    if chance(rng, 40) { format!("{measure} WHEN {}", condition(rng)) } else { measure }
}

fn condition(rng: &mut Rng) -> String {
    let &(column, ty) = pick(rng, &COLUMNS);
    match rng.u8(..10) {
        0 => "f".to_owned(),
        1 => "a >= b".to_owned(),
        2 => format!("{column} IS NULL"),
        3 => format!("{column} IN ({}, {})", value(rng, ty), value(rng, ty)),
        4 => format!("{} {} ({})", condition(rng), pick(rng, &["AND", "OR", "AND NOT"]), condition(rng)),
        _ => format!("{column} {} {}", pick(rng, &["=", "<>", "<", ">="]), value(rng, ty)),
    }
}
