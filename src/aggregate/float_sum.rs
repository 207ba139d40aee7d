//! The sum and count of floats, kept exactly and rounded once, when it is read.

use num_bigint::Sign;
use num_traits::{ToPrimitive, float::FloatCore};

use super::exact::Exact;
use super::tallied_sum::TalliedSum;
use super::tally::{Class, NonFinite};

const ORDINARY: Class = 0;
const NEGATIVE_ZERO: Class = 1;

pub type FloatSum = TalliedSum<2>;

impl FloatSum {
    pub fn add(&mut self, value: f64, weight: i64) {
        self.tally.add(class_of(value), weight);
        if value.is_finite() && value != 0.0 {
            let (mantissa, exponent, sign) = value.integer_decode();
            // Dropping zero bits leaves more room for values of different sizes.
            let zeros = mantissa.trailing_zeros();
            let mantissa = (mantissa >> zeros) as i64 * i64::from(sign);
            let term = i128::from(mantissa) * i128::from(weight);
            self.finite.add(term, i32::from(exponent) + zeros as i32);
        }
    }

    /// The `f64` nearest to the exact sum; `None` when a sum of finite values overflows.
    pub fn total(&self) -> Option<f64> {
        self.rounded(&DOUBLE).map(f64::from_bits)
    }

    /// The same as an `f32`. Narrowing `total` instead would round twice.
    pub fn total_f32(&self) -> Option<f32> {
        let bits = self.rounded(&SINGLE)?;
        Some(f32::from_bits(bits as u32))
    }

    fn rounded(&self, format: &Format) -> Option<u64> {
        match self.tally.non_finite_sum() {
            Some(NonFinite::NaN) => Some(format.nan),
            Some(NonFinite::Infinity) => Some(format.infinity),
            Some(NonFinite::NegativeInfinity) => Some(format.sign | format.infinity),
            None if self.tally.present().eq([NEGATIVE_ZERO]) => Some(format.sign),
            None => {
                let (negative, magnitude, exponent) = leading_bits(&self.finite);
                let bits = format.round(magnitude, exponent)?;
                let sign = if negative && bits != 0 { format.sign } else { 0 };
                Some(sign | bits)
            }
        }
    }
}

fn class_of(value: f64) -> Class {
    match value {
        f64::INFINITY => NonFinite::Infinity.class(),
        f64::NEG_INFINITY => NonFinite::NegativeInfinity.class(),
        _ if value.is_nan() => NonFinite::NaN.class(),
        0.0 if value.is_sign_negative() => NEGATIVE_ZERO,
        _ => ORDINARY,
    }
}

/// The sign, magnitude and exponent of a number that rounds as `number` does.
fn leading_bits(number: &Exact<2>) -> (bool, u128, i64) {
    match number {
        Exact::Narrow { mantissa, exponent } => (*mantissa < 0, mantissa.unsigned_abs(), (*exponent).into()),
        Exact::Wide { mantissa, exponent } => {
            let dropped = mantissa.bits().saturating_sub(u128::BITS.into());
            let kept = (mantissa.magnitude() >> dropped).to_u128();
            // A wide mantissa is odd, so what was dropped is not zero; the low bit stands for it.
            let magnitude = kept.expect("at most 128 bits are left") | 1;
            let exponent = i64::from(*exponent) + dropped as i64;
            (mantissa.sign() == Sign::Minus, magnitude, exponent)
        }
    }
}

/// An IEEE 754 binary format.
struct Format {
    /// Bits of mantissa, with the implicit one.
    precision: i64,
    /// The smallest subnormal is two to this power.
    least_exponent: i64,
    sign: u64,
    infinity: u64,
    nan: u64,
}

const DOUBLE: Format = Format {
    precision: 53,
    least_exponent: -1074,
    sign: 1 << 63,
    infinity: f64::INFINITY.to_bits(),
    nan: f64::NAN.to_bits(),
};

const SINGLE: Format = Format {
    precision: 24,
    least_exponent: -149,
    sign: 1 << 31,
    infinity: f32::INFINITY.to_bits() as u64,
    nan: f32::NAN.to_bits() as u64,
};

impl Format {
    /// The bits of the float nearest to `magnitude * 2^exponent`, ties to even; `None` on overflow.
    fn round(&self, magnitude: u128, exponent: i64) -> Option<u64> {
        let Some(top_bit) = magnitude.checked_ilog2() else {
            return Some(0);
        };
        let normal_unit = exponent + i64::from(top_bit) + 1 - self.precision;
        let unit = normal_unit.max(self.least_exponent);
        let mantissa = match u32::try_from(unit - exponent) {
            Ok(dropped @ 1..) => {
                let kept = magnitude.unbounded_shr(dropped);
                let reaches_half = magnitude.unbounded_shr(dropped - 1) & 1 == 1;
                let passes_half = magnitude.trailing_zeros() < dropped - 1;
                kept + u128::from(reaches_half && (passes_half || kept & 1 == 1))
            }
            _ => magnitude << (exponent - unit),
        };
        // Adding lets the implicit bit, and a carry from rounding, count into the exponent field.
        let bits = (((unit - self.least_exponent) as u128) << (self.precision - 1)) + mantissa;
        (bits < self.infinity.into()).then_some(bits as u64)
    }
}
