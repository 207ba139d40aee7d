//! The aggregates that a row can be added to and taken from, with PostgreSQL's own result types.

use crate::aggregate::{Accumulator, Extreme, FloatSum, IntSum, NumericSum, codec};
use crate::pg::builtin::{self, FLOAT4OID, FLOAT8OID, INT2OID, INT4OID, INT8OID, INTERVALOID, MONEYOID, NUMERICOID};
use crate::pg::equality::Equality;
use crate::pg::error::{Code, Error};
use crate::pg::value::{Type, Value};
use std::cmp::Ordering;

#[derive(Clone, Copy)]
enum Function {
    Count,
    Sum,
    Average,
    Least(Equality),
    Greatest(Equality),
    All,
    Any,
}

#[derive(Clone)]
pub enum State {
    Count(i64),
    Integer(IntSum),
    Numeric(Box<NumericSum>),
    Float(Box<FloatSum>),
    Interval(Box<[IntSum; builtin::INTERVAL_PARTS]>),
    Extreme(Box<Extreme>),
}

#[derive(Clone)]
pub struct Measure {
    function: Function,
    input: Type,
    pub result: Type,
    empty: State,
}

impl Measure {
    /// For one of PostgreSQL's own aggregates. `input` has the collation that it compares by.
    pub fn of(name: &str, input: Type, result: Type) -> Option<Self> {
        // The image of an anonymous row means nothing to another backend.
        let order = || Some(Equality::of(input)).filter(|order| order.is_sortable() && input.is_storable());
        let function = match name {
            "count" => Function::Count,
            "sum" => Function::Sum,
            "avg" => Function::Average,
            "min" => Function::Least(order()?),
            "max" => Function::Greatest(order()?),
            "bool_and" | "every" => Function::All,
            "bool_or" => Function::Any,
            _ => return None,
        };
        let empty = match (function, input.oid) {
            (Function::Count, _) => State::Count(0),
            (Function::Least(_) | Function::Greatest(_), _) => State::Extreme(Box::default()),
            (Function::All | Function::Any, _) | (_, INT2OID | INT4OID | INT8OID | MONEYOID) => {
                State::Integer(IntSum::default())
            }
            (_, NUMERICOID) => State::Numeric(Box::default()),
            (_, FLOAT4OID | FLOAT8OID) => State::Float(Box::default()),
            (_, INTERVALOID) => State::Interval(Box::default()),
            _ => return None,
        };
        Some(Self { function, input, result, empty })
    }

    #[inline]
    pub fn empty(&self) -> State {
        self.empty.copy()
    }

    /// How a minimum or maximum compares. Only those can be left unknown when a row is taken away.
    pub fn order(&self) -> Option<&Equality> {
        if let Function::Least(order) | Function::Greatest(order) = &self.function { Some(order) } else { None }
    }

    /// Whether its value follows from differences alone, and can never be out of range.
    pub fn cannot_fail(&self) -> bool {
        matches!(self.empty, State::Count(_) | State::Integer(_) | State::Numeric(_)) && self.input.oid != MONEYOID
    }

    /// For a bit: how many rows are true, and how many false.
    pub fn truths(&self, state: &State) -> Option<[i64; 2]> {
        match (self.function, state) {
            (Function::All | Function::Any, State::Integer(sum)) => {
                Some([sum.total() as i64, sum.count() - sum.total() as i64])
            }
            _ => None,
        }
    }

    fn better(&self) -> impl FnMut(&[u8], &[u8]) -> Ordering + '_ {
        |a, b| match &self.function {
            Function::Least(order) => order.compare_images(a, b),
            Function::Greatest(order) => order.compare_images(b, a),
            _ => unreachable!("only extremes compare"),
        }
    }

    /// The value is not NULL.
    #[inline(always)]
    pub fn add(&self, state: &mut State, value: Value, weight: i64) {
        match state {
            State::Count(count) => *count += weight,
            State::Integer(sum) => sum.add(self.input.integer(value), weight),
            _ => self.add_to_box(state, value, weight),
        }
    }

    fn add_to_box(&self, state: &mut State, value: Value, weight: i64) {
        match state {
            State::Count(_) | State::Integer(_) => unreachable!("these are in no box"),
            State::Numeric(sum) => sum.add(self.input.image(&value), weight),
            State::Float(sum) => sum.add(builtin::to_float(&self.input, value), weight),
            State::Interval(sums) => {
                sums.iter_mut().zip(builtin::interval_parts(value)).for_each(|(sum, part)| sum.add(part, weight))
            }
            State::Extreme(extreme) => extreme.add(self.input.image(&value), weight, &mut self.better()),
        }
    }

    pub fn merge(&self, state: &mut State, other: &State) {
        match (state, other) {
            (State::Count(a), State::Count(b)) => *a += b,
            (State::Integer(a), State::Integer(b)) => a.merge(b),
            (State::Numeric(a), State::Numeric(b)) => a.merge(b),
            (State::Float(a), State::Float(b)) => a.merge(b),
            (State::Interval(a), State::Interval(b)) => a.iter_mut().zip(b.iter()).for_each(|(a, b)| a.merge(b)),
            (State::Extreme(a), State::Extreme(b)) => a.merge(b, &mut self.better()),
            _ => unreachable!("a measure has one kind of state"),
        }
    }

    pub fn decode(&self, input: &mut &[u8]) -> Option<State> {
        Some(match self.empty {
            State::Count(_) => State::Count(codec::take_int_as(input)?),
            State::Integer(_) => State::Integer(IntSum::decode(input)?),
            State::Numeric(_) => State::Numeric(NumericSum::decode(input)?.into()),
            State::Float(_) => State::Float(FloatSum::decode(input)?.into()),
            State::Interval(_) => {
                let sums: Option<Box<[_]>> = (0..builtin::INTERVAL_PARTS).map(|_| IntSum::decode(input)).collect();
                State::Interval(sums?.try_into().ok()?)
            }
            State::Extreme(_) => State::Extreme(Extreme::decode(input)?.into()),
        })
    }

    /// The aggregate's value, for a state that has been resolved.
    pub fn value(&self, state: &State) -> Value {
        let average = matches!(self.function, Function::Average);
        let numeric = |sum, count| if average { builtin::numeric_divided(sum, count) } else { sum };
        let value = match state {
            State::Count(count) => Some(Value::from(*count)),
            State::Extreme(extreme) => Some(extreme.value().map(|image| self.input.value(image)).into()),
            _ if state.count() == 0 => Some(Value::NULL),
            State::Integer(sum) => match self.function {
                Function::All => Some((sum.total() == sum.count().into()).into()),
                Function::Any => Some((sum.total() > 0).into()),
                _ if self.result.oid == NUMERICOID => {
                    Some(numeric(builtin::numeric_from_integer(sum.total()), sum.count()))
                }
                _ => i64::try_from(sum.total()).ok().map(Value::from),
            },
            State::Numeric(sum) => {
                let short = sum.short_total().map(|words| self.result.value(words.as_flattened()));
                Some(numeric(short.unwrap_or_else(|| builtin::numeric(&sum.total())), sum.count()))
            }
            State::Float(sum) if self.result.oid == FLOAT4OID => sum.total_f32().map(builtin::float4),
            // PostgreSQL's average starts from positive zero.
            State::Float(sum) => sum
                .total()
                .map(|total| builtin::float8(if average { (total + 0.0) / sum.count() as f64 } else { total })),
            State::Interval(sums) => builtin::interval(sums.map(|sum| sum.total()))
                .map(|sum| if average { builtin::interval_divided(sum, state.count()) } else { sum }),
        };
        value.unwrap_or_else(|| {
            Error::new(
                Code::ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
                format!("sum is out of range for type {}", self.result.name()),
            )
            .raise()
        })
    }
}

impl State {
    /// A clone, which for the usual kinds makes no call.
    #[inline(always)]
    pub fn copy(&self) -> Self {
        match *self {
            Self::Count(count) => Self::Count(count),
            Self::Integer(sum) => Self::Integer(sum),
            _ => self.clone(),
        }
    }

    /// How many values it holds.
    fn count(&self) -> i64 {
        match self {
            Self::Count(count) => *count,
            Self::Integer(sum) => sum.count(),
            Self::Numeric(sum) => sum.count(),
            Self::Float(sum) => sum.count(),
            Self::Interval(sums) => sums[0].count(),
            Self::Extreme(extreme) => extreme.count(),
        }
    }

    pub fn is_zero(&self) -> bool {
        match self {
            Self::Count(count) => *count == 0,
            Self::Integer(sum) => sum.is_zero(),
            Self::Numeric(sum) => sum.is_zero(),
            Self::Float(sum) => sum.is_zero(),
            Self::Interval(sums) => sums.iter().all(IntSum::is_zero),
            Self::Extreme(extreme) => extreme.is_zero(),
        }
    }

    /// After a difference has been merged into a group's state: false if the group must be read again.
    pub fn resolve(&mut self) -> bool {
        if let Self::Extreme(extreme) = self { extreme.resolve() } else { true }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Count(count) => codec::put_int(out, (*count).into()),
            Self::Integer(sum) => sum.encode(out),
            Self::Numeric(sum) => sum.encode(out),
            Self::Float(sum) => sum.encode(out),
            Self::Interval(sums) => sums.iter().for_each(|sum| sum.encode(out)),
            Self::Extreme(extreme) => extreme.encode(out),
        }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Count(_) | Self::Integer(_) => 0,
            Self::Numeric(sum) => size_of::<NumericSum>() + sum.heap_bytes(),
            Self::Float(sum) => size_of::<FloatSum>() + sum.heap_bytes(),
            Self::Interval(_) => size_of::<[IntSum; builtin::INTERVAL_PARTS]>(),
            Self::Extreme(extreme) => size_of::<Extreme>() + extreme.heap_bytes(),
        }
    }
}
