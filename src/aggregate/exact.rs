//! A number `mantissa * BASE^exponent` that never rounds.

use num_bigint::BigInt;
use num_traits::{ToPrimitive, Zero};

use super::Accumulator;
use super::codec::{put_bytes, put_int, take_bytes, take_int, take_int_as};

/// Beyond any exponent of a float or a numeric. Decoding checks it, so that a damaged state cannot
/// ask for a huge power.
const MAX_EXPONENT: u32 = 1 << 16;

/// `BASE` is even.
#[derive(Debug, Clone)]
pub(super) enum Exact<const BASE: u32> {
    /// May end in zero digits: stripping them after every addition would cost a division.
    Narrow { mantissa: i128, exponent: i32 },
    /// Does not end in a zero digit, and does not fit an `i128`.
    Wide { mantissa: BigInt, exponent: i32 },
}

impl<const BASE: u32> Default for Exact<BASE> {
    fn default() -> Self {
        Self::narrow(0, 0)
    }
}

impl<const BASE: u32> Exact<BASE> {
    fn narrow(mantissa: i128, exponent: i32) -> Self {
        Self::Narrow { mantissa, exponent }
    }

    /// The number in its narrowest form.
    fn from_big(mut mantissa: BigInt, mut exponent: i32) -> Self {
        let Some(zero_bits) = mantissa.trailing_zeros() else {
            return Self::default();
        };
        let most_zero_digits = zero_bits as u32 / BASE.trailing_zeros();
        if BASE == 2 {
            mantissa >>= most_zero_digits;
            exponent += most_zero_digits as i32;
        } else if most_zero_digits > 0 {
            // Halving steps, since a numeric can end in tens of thousands of zeros.
            for digits in (0..=most_zero_digits.ilog2()).rev().map(|bit| 1 << bit) {
                let power = BigInt::from(BASE).pow(digits);
                if (&mantissa % &power).is_zero() {
                    mantissa /= power;
                    exponent += digits as i32;
                }
            }
        }
        match mantissa.to_i128() {
            Some(mantissa) => Self::narrow(mantissa, exponent),
            None => Self::Wide { mantissa, exponent },
        }
    }

    fn into_big(self) -> (BigInt, i32) {
        match self {
            Self::Narrow { mantissa, exponent } => (mantissa.into(), exponent),
            Self::Wide { mantissa, exponent } => (mantissa, exponent),
        }
    }

    #[inline]
    pub fn add(&mut self, term: i128, term_exponent: i32) {
        if term == 0 {
            return;
        }
        if let Self::Narrow { mantissa, exponent } = self
            && let Some(sum) = Self::narrow_sum((*mantissa, *exponent), (term, term_exponent))
        {
            (*mantissa, *exponent) = sum;
        } else {
            self.add_big(term.into(), term_exponent);
        }
    }

    #[cold]
    pub fn add_big(&mut self, term: BigInt, term_exponent: i32) {
        let (mantissa, exponent) = std::mem::take(self).into_big();
        *self = if mantissa.is_zero() {
            Self::from_big(term, term_exponent)
        } else if exponent <= term_exponent {
            let term = Self::shift_big(term, term_exponent.abs_diff(exponent));
            Self::from_big(mantissa + term, exponent)
        } else {
            let mantissa = Self::shift_big(mantissa, term_exponent.abs_diff(exponent));
            Self::from_big(mantissa + term, term_exponent)
        };
    }

    #[inline]
    fn narrow_sum(a: (i128, i32), b: (i128, i32)) -> Option<(i128, i32)> {
        if a.0 == 0 {
            return Some(b);
        }
        let ((fine, exponent), (coarse, higher)) = if a.1 <= b.1 { (a, b) } else { (b, a) };
        let aligned = Self::shift(coarse, higher.abs_diff(exponent))?;
        Some((fine.checked_add(aligned)?, exponent))
    }

    #[inline]
    fn shift(mantissa: i128, digits: u32) -> Option<i128> {
        if digits == 0 {
            Some(mantissa)
        } else if BASE == 2 {
            (digits < mantissa.unsigned_abs().leading_zeros()).then(|| mantissa << digits)
        } else {
            mantissa.checked_mul(i128::from(BASE).checked_pow(digits)?)
        }
    }

    fn shift_big(mantissa: BigInt, digits: u32) -> BigInt {
        if BASE == 2 { mantissa << digits } else { mantissa * BigInt::from(BASE).pow(digits) }
    }

    fn strip_zero_digits(mut mantissa: i128, mut exponent: i32) -> (i128, i32) {
        if mantissa == 0 {
            return (0, 0);
        }
        if BASE == 2 {
            let zeros = mantissa.trailing_zeros();
            return (mantissa >> zeros, exponent + zeros as i32);
        }
        // The test of the low bits spares most numbers the division.
        while mantissa.trailing_zeros() >= BASE.trailing_zeros() && mantissa % i128::from(BASE) == 0 {
            mantissa /= i128::from(BASE);
            exponent += 1;
        }
        (mantissa, exponent)
    }
}

impl<const BASE: u32> Accumulator for Exact<BASE> {
    fn merge(&mut self, other: &Self) {
        match other {
            Self::Narrow { mantissa, exponent } => self.add(*mantissa, *exponent),
            Self::Wide { mantissa, exponent } => self.add_big(mantissa.clone(), *exponent),
        }
    }

    fn is_zero(&self) -> bool {
        matches!(self, Self::Narrow { mantissa: 0, .. })
    }

    /// The exponent, with a low bit that is set for the wide form, and then the mantissa.
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Narrow { mantissa, exponent } => {
                let (mantissa, exponent) = Self::strip_zero_digits(*mantissa, *exponent);
                put_int(out, i128::from(exponent) << 1);
                put_int(out, mantissa);
            }
            Self::Wide { mantissa, exponent } => {
                put_int(out, i128::from(*exponent) << 1 | 1);
                put_bytes(out, &mantissa.to_signed_bytes_le());
            }
        }
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        let header: i32 = take_int_as(input)?;
        let exponent = header >> 1;
        if exponent.unsigned_abs() > MAX_EXPONENT {
            None
        } else if header & 1 == 0 {
            Some(Self::narrow(take_int(input)?, exponent))
        } else {
            let mantissa = BigInt::from_signed_bytes_le(take_bytes(input)?);
            Some(Self::from_big(mantissa, exponent))
        }
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Self::Narrow { .. } => 0,
            Self::Wide { mantissa, .. } => mantissa.iter_u64_digits().len() * size_of::<u64>(),
        }
    }
}
