//! Each cell has the type and value of PostgreSQL's own aggregate, under any key.

use crate::harness::{Db, NO_ROWS, Thing, sqlstate};

#[test]
fn every_kind_of_cell() {
    let db = Db::shop();
    let set = db.every_cell();
    let expected = ["1|2|1|5|3.00|2|0.125|f|t|f", "2|1|0|5|7.50|5|NULL|f|t|t", "3|3|1|12|84|1|0.125|f|t|f"];
    assert_eq!(db.read_from_memory("SHOW CELLS every_cell"), expected);
    assert_eq!(db.columns("TABLE every_cell"), db.columns(&set.query));
    db.assert_alive(&set);
}

#[test]
fn a_null_condition_does_not_match() {
    let db = Db::with("CREATE TABLE t (k int, f bool)");
    let set = db.set("s", "t", "k", &["n COUNT WHEN f", "every BIT ALL f", "one BIT ANY f", "no BIT NONE f"]);
    db.run("INSERT INTO t VALUES (1, NULL), (2, NULL), (2, true), (3, NULL), (3, false), (4, true)");
    assert_eq!(db.read_from_memory("SHOW CELLS s"), ["1|0|f|f|t", "2|1|f|t|f", "3|0|f|f|t", "4|1|t|t|f"]);
    db.assert_follows(&set, &["DELETE FROM t WHERE f IS NULL", "UPDATE t SET f = NULL"]);
}

#[test]
fn a_null_key_is_no_key_and_a_key_goes_with_its_last_row() {
    let db = Db::shop();
    db.run("INSERT INTO lines (orderno) VALUES (NULL)");
    let set = db.every_cell();
    for (write, keys) in [
        ("INSERT INTO lines (orderno) VALUES (NULL)", "3"),
        ("UPDATE lines SET orderno = NULL WHERE orderno = 2", "2"),
        ("UPDATE lines SET orderno = 9 WHERE orderno IS NULL", "3"),
        ("UPDATE lines SET orderno = 1 WHERE orderno = 3", "2"),
        ("DELETE FROM lines", "0"),
    ] {
        db.assert_follows(&set, &[write]);
        assert_eq!(db.status(&set, "keys"), keys);
        assert_eq!(db.rows("SELECT FROM every_cell WHERE orderno IS NULL"), NO_ROWS);
    }
}

#[test]
fn sixty_four_bits() {
    let db =
        Db::with("CREATE TABLE t (k int, v int8); INSERT INTO t VALUES (1, -1), (2, 0), (3, 5), (3, 1::int8 << 63)");
    let bit = |n: usize| format!("b{n} BIT {} (v >> {n}) & 1 = 1", ["ANY", "ALL", "NONE"][n % 3]);
    let set = db.set("s", "t", "k", &(0..64).map(bit).collect::<Vec<_>>());
    assert_eq!(db.status(&set, "bits_on -> 'b0', bits_on -> 'b62', bits_on -> 'b63'"), "2|2|2");
    db.assert_follows(&set, &["UPDATE t SET v = ~v", "UPDATE t SET k = 1", "DELETE FROM t WHERE v < 0"]);
}

/// Makes `t`, whose `v` takes each of three values, and the writes that move them about.
fn table_of(db: &Db, ty: &str, [a, b, c]: [&str; 3]) -> [String; 4] {
    println!("{ty}");
    db.run(&format!(
        "DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t (k int, v {ty});
         INSERT INTO t VALUES (1, '{a}'), (1, '{b}'), (2, '{b}'), (3, NULL)"
    ));
    [
        format!("INSERT INTO t VALUES (1, '{c}'), (2, '{a}'), (4, '{c}')"),
        format!("UPDATE t SET v = '{b}' WHERE v = '{a}'"),
        format!("DELETE FROM t WHERE v = '{c}'"),
        "UPDATE t SET v = NULL WHERE k = 2".to_owned(),
    ]
}

const NUMBERS: &[(&str, [&str; 3])] = &[
    ("int2", ["-32768", "0", "32767"]),
    ("int4", ["-2147483648", "1", "2147483647"]),
    ("int8", ["-9223372036854775808", "9223372036854775806", "9223372036854775807"]),
    ("numeric", ["-0.001", "12345678901234567890123456789012345678901234567890.5", "NaN"]),
    ("numeric(8, 2)", ["-1", "0", "2.5"]),
    ("float4", ["-1.5", "0.25", "Infinity"]),
    ("float8", ["-Infinity", "0.5", "NaN"]),
];

const ORDERED: &[(&str, [&str; 3])] = &[
    ("text", ["", "a", "żółw"]),
    ("varchar(5)", ["a", "ab", "b"]),
    ("char(3)", ["a", "ab", "abc"]),
    ("date", ["-infinity", "1999-12-31", "2024-02-29"]),
    ("time", ["00:00", "12:00:00.5", "24:00"]),
    ("timestamp", ["1970-01-01", "2024-01-01 10:00:00.000001", "infinity"]),
    ("timestamptz", ["1970-01-01 00:00+05", "2024-01-01 10:00+00", "infinity"]),
    ("inet", ["10.0.0.0/8", "10.0.0.1", "::1"]),
];

const OTHER_KEYS: &[(&str, [&str; 3])] = &[
    ("bool", ["f", "t", "t"]),
    ("bytea", ["", "\\x00", "\\x0000ff"]),
    ("interval", ["-1 day", "1 hour", "1 year"]),
    ("jsonb", ["null", "[1]", r#"{"a": 1}"#]),
    ("mood", ["sad", "fine", "glad"]),
    ("positive", ["1", "2", "3"]),
    (
        "uuid",
        [
            "00000000-0000-0000-0000-000000000000",
            "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
            "ffffffff-ffff-ffff-ffff-ffffffffffff",
        ],
    ),
];

const TYPES: &str = "CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad'); CREATE TYPE pair AS (a int, b text);
    CREATE DOMAIN positive AS int CHECK (VALUE > 0)";

#[track_caller]
fn follows(db: &Db, set: &Thing, writes: &[String; 4]) {
    assert_eq!(db.columns("TABLE s"), db.columns(&set.query));
    db.assert_current(set);
    db.assert_follows(set, &writes.each_ref().map(String::as_str));
}

#[test]
fn keys_that_are_held_in_memory() {
    let db = Db::with(TYPES);
    for &(ty, values) in NUMBERS.iter().chain(ORDERED).chain(OTHER_KEYS) {
        let writes = table_of(&db, ty, values);
        let set = db.set("s", "t", "v", &["n COUNT", "total SUM(k)"]);
        assert_eq!(db.read_from_memory(&format!("SELECT n FROM s WHERE v = '{}'", values[0])), ["1"]);
        assert_eq!(db.rows(&format!("SHOW CELLS s KEY '{}'", values[1])).len(), 1);
        follows(&db, &set, &writes);
    }
}

#[test]
fn values_that_are_held_in_memory() {
    let db = Db::empty();
    let extremes = ["low MIN(v)", "high MAX(v)"];
    let with_sum = ["low MIN(v)", "high MAX(v)", "total SUM(v)"];
    for (types, cells) in [(NUMBERS, &with_sum[..]), (ORDERED, &extremes)] {
        for &(ty, values) in types {
            let writes = table_of(&db, ty, values);
            follows(&db, &db.set("s", "t", "k", cells), &writes);
        }
    }
}

/// Whether from memory or not.
#[track_caller]
fn stays_exact(db: &Db, set: &Thing, writes: &[String]) {
    assert_eq!(db.columns("TABLE s"), db.columns(&set.query));
    for write in writes {
        db.run(write);
        db.assert_exact(set);
    }
}

#[test]
fn sums_of_intervals_and_money() {
    let db = Db::empty();
    for (ty, values) in [("interval", ["-1 day", "1 hour", "1 year"]), ("money", ["-1", "0.25", "1000"])] {
        let writes = table_of(&db, ty, values);
        stays_exact(&db, &db.set("s", "t", "k", &["total SUM(v)", "high MAX(v)"]), &writes);
    }
}

#[test]
fn other_types_are_answered_by_the_query() {
    let db = Db::with(TYPES);
    let arrays = ["{}", "{1,NULL}", "{2}"];
    for (ty, values, key, cell) in [
        ("int[]", arrays, "v", "n COUNT"),
        ("int4range", ["empty", "[1,2)", "[1,)"], "v", "n COUNT"),
        ("int[]", arrays, "k", "high MAX(v)"),
        ("mood", ["sad", "fine", "glad"], "k", "low MIN(v)"),
    ] {
        let writes = table_of(&db, ty, values);
        let set = db.set("s", "t", key, &[cell]);
        stays_exact(&db, &set, &writes);
        db.assert_stale(&set);
        assert_eq!(db.status(&set, "keys, bits_on"), "NULL|NULL");
    }
}

#[test]
fn a_row_with_null_fields_is_a_key() {
    let db = Db::with(TYPES);
    table_of(&db, "pair", ["(,)", "(1,)", "(1,a)"]);
    db.set("s", "t", "v", &["n COUNT"]);
    assert_eq!(db.rows("SHOW CELLS s"), ["(1,)|2", "(,)|1"]);
}

#[test]
fn a_float_sum_gains_and_loses_huge_and_special_values() {
    let db = Db::with("CREATE TABLE t (k int, v float8); INSERT INTO t VALUES (1, 1), (1, 0.5)");
    let set = db.set("s", "t", "k", &["total SUM(v)"]);
    for value in ["1e20", "NaN", "Infinity", "-Infinity"] {
        let writes = [format!("INSERT INTO t VALUES (1, '{value}')"), format!("DELETE FROM t WHERE v = '{value}'")];
        db.assert_follows(&set, &[&writes[0], &writes[1]]);
        assert_eq!(db.read_from_memory("TABLE s"), ["1|1.5"]);
    }
}

#[test]
fn a_numeric_sum_loses_its_only_row_with_decimals() {
    let db = Db::with("CREATE TABLE t (k int, v numeric); INSERT INTO t VALUES (1, 2), (1, 0.125)");
    let set = db.set("s", "t", "k", &["total SUM(v)"]);
    db.assert_follows(&set, &["DELETE FROM t WHERE v < 1"]);
    assert_eq!(db.read_from_memory("TABLE s"), ["1|2"]);
}

#[test]
fn counters_grow_through_every_width_and_shrink_again() {
    let db = Db::with("CREATE TABLE t (k int, v int8); INSERT INTO t SELECT g, g FROM generate_series(1, 50) g");
    let set = db.set("s", "t", "k", &["n COUNT", "total SUM(v)", "small BIT ALL v < 100"]);
    let writes = [
        "INSERT INTO t SELECT 7, 1 FROM generate_series(1, 300)",
        "INSERT INTO t SELECT 7, 9223372036854775807 FROM generate_series(1, 66000)",
        "UPDATE t SET v = -4294967296 * k WHERE k <> 7",
        "DELETE FROM t WHERE v > 100",
    ];
    db.assert_follows(&set, &writes);
}

#[test]
fn keys_that_are_equal_but_differ_in_bytes_are_one_key() {
    let db = Db::with(
        "CREATE EXTENSION citext;
         CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
    );
    for (ty, first, second) in [
        ("numeric", "1.0", "1.00"),
        ("float8", "0", "-0"),
        ("interval", "1 day", "24 hours"),
        ("bpchar", "a", "a  "),
        ("citext", "Ann", "ANN"),
        ("text COLLATE nocase", "Ann", "ANN"),
    ] {
        println!("{ty}");
        db.run(&format!("CREATE TABLE t (k {ty}, v int); INSERT INTO t VALUES ('{first}', 1)"));
        let set = db.set("s", "t", "k", &["n COUNT"]).compared_by_value();
        db.assert_follows(&set, &[&format!("INSERT INTO t VALUES ('{second}', 2)")]);
        assert_eq!(db.read_from_memory(&format!("SELECT n FROM s WHERE k = '{second}'")), ["2"]);
        db.assert_follows(&set, &["DELETE FROM t WHERE v = 1", "DELETE FROM t"]);
        db.run("DROP TABLE t CASCADE");
    }
}

#[test]
fn keys_and_values_of_10_kb() {
    // One compresses, and the other is stored out of line.
    for long in ["repeat('x', 10000)", "(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 320) g)"] {
        let db = Db::with(&format!("CREATE TABLE t (k text, v text); INSERT INTO t VALUES ('a', 'a'), ({long}, 'b')"));
        let set = db.set("s", "t", "k", &["n COUNT", "high MAX(v)"]);
        let writes = [
            format!("INSERT INTO t VALUES ({long}, 'c'), ({long} || 'y', 'd'), ('e', {long})"),
            format!("UPDATE t SET v = 'z' || {long} WHERE v = 'b'"),
            "DELETE FROM t WHERE v = 'd'".to_owned(),
        ];
        stays_exact(&db, &set, &writes);
        assert_eq!(db.rows(&format!("SELECT n FROM s WHERE k = {long}")), ["2"]);
        assert_eq!(db.read_from_memory("SHOW CELLS s KEY 'a'"), ["a|1|a"]);
        stays_exact(&db, &set, &["DELETE FROM t WHERE k <> 'a'".to_owned()]);
    }
}

#[test]
fn a_lost_extreme_costs_one_query_for_its_key() {
    let db = Db::shop();
    db.set("s", "lines", "orderno", &["low MIN(qty)"]);
    db.run("DELETE FROM lines WHERE id = 6; INSERT INTO lines (orderno, qty) VALUES (2, 4)");
    assert_eq!(db.read_from_memory("SHOW CELLS s"), ["1|2", "2|4", "3|1"]);
    db.run("DELETE FROM lines WHERE id = 5");
    assert_eq!(db.read_from_memory("SHOW CELLS s KEY '1'"), ["1|2"]);
    assert_eq!(db.rows("SHOW CELLS s KEY '3'"), ["3|7"]);
    assert_eq!(db.connect().read_from_memory("SHOW CELLS s KEY '3'"), ["3|7"]);
}

#[test]
fn an_error_in_an_expression_fails_the_write_and_names_the_set() {
    let db = Db::shop();
    let set = db.set("shares", "lines", "orderno", &["share SUM(100 / qty)"]);
    let failure = db.fails("INSERT INTO lines (orderno, qty) VALUES (1, 1), (77, 0)");
    let text = failure.with_code(sqlstate::DIVISION_BY_ZERO).to_string();
    let (_statement, error) = text.split_once('\n').unwrap();
    assert!(error.contains("shares") && error.contains("77"), "{text}");
    db.assert_alive(&set);
}

#[test]
fn the_creators_settings_hold_for_every_writer() {
    let db = Db::with("CREATE TABLE t (k int, at timestamptz); SET timezone = 'Asia/Tokyo'");
    let set = db.set("s", "t", "k", &["day MAX(at::date)"]);
    db.connect().run("INSERT INTO t VALUES (1, '2024-03-01 23:30+00')");
    db.assert_current(&set);
    assert_eq!(db.connect().rows("TABLE s"), ["1|2024-03-02"]);
}
