//! The arithmetic of built-in types that aggregates and the clock need.

use super::value::{Column, Type, Value};
use pgrx::pg_sys::{self, Oid};

pub use pg_sys::{DATEOID, FLOAT4OID, FLOAT8OID, INT2OID, INT4OID, INT8OID, INTERVALOID, MONEYOID, NUMERICOID};

fn call2(function: u32, a: Value, b: Value) -> Value {
    // SAFETY: each caller names a built-in function of its two arguments' types.
    Value::of(unsafe { pg_sys::OidFunctionCall2Coll(Oid::from_u32(function), Oid::INVALID, a.datum(), b.datum()) })
}

pub fn numeric(text: &str) -> Value {
    Type::input(NUMERICOID, text)
}

pub fn numeric_from_integer(value: i128) -> Value {
    match i64::try_from(value) {
        // SAFETY: takes a plain integer.
        Ok(small) => Value::of(unsafe { pg_sys::int64_to_numeric(small) }),
        Err(_) => numeric(&value.to_string()),
    }
}

pub fn numeric_divided(sum: Value, count: i64) -> Value {
    call2(pg_sys::F_NUMERIC_DIV, sum, numeric_from_integer(count.into()))
}

pub fn float8(value: f64) -> Value {
    Value::of(value.to_bits())
}

pub fn float4(value: f32) -> Value {
    Value::of(value.to_bits())
}

/// Of a non-null `real` or `double precision`.
#[inline]
pub fn to_float(ty: &Type, value: Value) -> f64 {
    if ty.length == 4 { f32::from_bits(value.bits as u32).into() } else { f64::from_bits(value.bits as u64) }
}

/// Microseconds, days and months, and whether it is `infinity` or `-infinity`. Each part can be summed on its own.
pub const INTERVAL_PARTS: usize = 5;

/// Since PostgreSQL 17 these stand for `infinity` and `-infinity`.
const INFINITE_INTERVALS: [(i64, i32, i32); 2] = [(i64::MAX, i32::MAX, i32::MAX), (i64::MIN, i32::MIN, i32::MIN)];

pub fn interval_parts(value: Value) -> [i64; INTERVAL_PARTS] {
    // SAFETY: the value is an interval.
    let pg_sys::Interval { time, day, month } =
        unsafe { value.datum().cast_mut_ptr::<pg_sys::Interval>().read_unaligned() };
    match INFINITE_INTERVALS.map(|infinite| super::versions::MAJOR >= 17 && infinite == (time, day, month)) {
        [false, false] => [time, day.into(), month.into(), 0, 0],
        [positive, negative] => [0, 0, 0, positive.into(), negative.into()],
    }
}

/// `None` when a part is out of range, or both infinities meet.
pub fn interval([time, day, month, positive, negative]: [i128; INTERVAL_PARTS]) -> Option<Value> {
    let (time, day, month) = match (positive > 0, negative > 0) {
        (false, false) => (time.try_into().ok()?, day.try_into().ok()?, month.try_into().ok()?),
        (true, true) => return None,
        (_, is_negative) => INFINITE_INTERVALS[usize::from(is_negative)],
    };
    let interval = pg_sys::Interval { time, day, month };
    // SAFETY: the allocation has the size of an interval.
    unsafe {
        let pointer = pg_sys::palloc(size_of::<pg_sys::Interval>()).cast::<pg_sys::Interval>();
        pointer.write(interval);
        Some(Value::of(pointer))
    }
}

pub fn interval_divided(sum: Value, count: i64) -> Value {
    call2(pg_sys::F_INTERVAL_DIV, sum, float8(count as f64))
}

/// Microseconds since 2000, as `timestamptz` counts them.
pub type Timestamp = i64;
pub const DAY: Timestamp = 86_400_000_000;

pub fn timestamp(text: &str) -> Timestamp {
    Type::input(pg_sys::TIMESTAMPTZOID, text).int()
}

/// In the current time zone.
pub fn timestamp_plus(time: Timestamp, interval: &str) -> Timestamp {
    timestamp_after(time, Type::input(INTERVALOID, interval))
}

/// In the current time zone.
pub fn start_of_day(time: Timestamp) -> Timestamp {
    call2(pg_sys::F_DATE_TRUNC_TEXT_TIMESTAMPTZ, "day".into(), time.into()).int()
}

pub fn jsonb(text: &str) -> Value {
    Type::input(pg_sys::JSONBOID, text)
}

/// A row as a JSON object.
pub(super) fn row_as_jsonb(record: Value) -> Value {
    // SAFETY: `row_to_json` gets a composite value.
    let json = Value::of(unsafe {
        pg_sys::OidFunctionCall1Coll(Oid::from_u32(pg_sys::F_ROW_TO_JSON_RECORD), Oid::INVALID, record.datum())
    });
    jsonb(&json.text())
}

/// Rows of these columns as composite values.
pub struct RowType(pg_sys::TupleDesc, usize);

impl RowType {
    pub fn new(columns: &[Column]) -> Self {
        let desc = super::slot::descriptor(columns.iter().map(|column| (&*column.name, column.ty)));
        // SAFETY: the descriptor is new.
        Self(unsafe { pg_sys::BlessTupleDesc(desc) }, columns.len())
    }

    /// The row may go on with other values.
    pub fn record(&self, row: &[Value]) -> Value {
        let (mut datums, mut nulls): (Vec<_>, Vec<_>) =
            row[..self.1].iter().map(|value| (value.datum(), value.null)).unzip();
        // SAFETY: both arrays have an item for each attribute.
        Value::of(unsafe {
            let tuple = pg_sys::heap_form_tuple(self.0, datums.as_mut_ptr(), nulls.as_mut_ptr());
            pg_sys::heap_copy_tuple_as_datum(tuple, self.0)
        })
    }

    pub fn jsonb(&self, row: Option<&[Value]>) -> Value {
        row.map(|row| row_as_jsonb(self.record(row))).into()
    }
}

/// Numbers and booleans as themselves, times in ISO 8601, and anything else as its text.
pub fn json(ty: Type, value: Value) -> serde_json::Value {
    match ty.oid {
        _ if value.is_null() => serde_json::Value::Null,
        pg_sys::BOOLOID => value.is_true().into(),
        INT2OID | INT4OID | INT8OID | NUMERICOID | FLOAT4OID | FLOAT8OID => {
            let text = ty.display(value);
            text.parse::<serde_json::Number>().map_or_else(|_| text.into(), Into::into)
        }
        // SAFETY: the value is of this type, and the text is terminated.
        pg_sys::DATEOID | pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID => unsafe {
            super::text::from_server(super::ports::JsonEncodeDateTime(
                std::ptr::null_mut(),
                value.datum(),
                ty.oid,
                std::ptr::null(),
            ))
            .into()
        },
        _ => ty.display(value).into(),
    }
}

pub fn timestamp_after(time: Timestamp, interval: Value) -> Timestamp {
    call2(pg_sys::F_TIMESTAMPTZ_PL_INTERVAL, time.into(), interval).int()
}
