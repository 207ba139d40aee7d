//! PostgreSQL's on-disk numeric, which stays the same across releases.
//!
//! It is a run of native-endian 16-bit words: a header, in the long format the first digit's power
//! of the base, and then the digits, most significant first.

use num_bigint::BigInt;
use smallvec::SmallVec;

use super::tally::NonFinite;

pub(super) const BASE: u32 = 10_000;
pub(super) const DECIMALS_PER_DIGIT: i64 = 4;

// The header's top two bits.
const LONG_NEGATIVE: u16 = 0b01;
const SHORT: u16 = 0b10;
const NON_FINITE: u16 = 0b11;

const INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;
const LONG_SCALE_MASK: u16 = 0x3FFF;

// Below its top two bits, a short header has a sign, six bits of scale and a signed 7-bit power.
const SHORT_NEGATIVE: u16 = 0x2000;
const SHORT_SCALE_MASK: u16 = 0x3F;
const SHORT_POWER_BITS: u32 = 7;

pub(super) enum Stored<'a> {
    Finite(Finite<'a>),
    NonFinite(NonFinite),
}

pub(super) struct Finite<'a> {
    /// How many decimals are shown after the point.
    pub scale: i16,
    negative: bool,
    first_power: i16,
    digits: &'a [[u8; 2]],
}

impl<'a> Stored<'a> {
    #[inline]
    pub fn read(payload: &'a [u8]) -> Option<Self> {
        let (header, rest) = payload.as_chunks().0.split_first()?;
        let header = u16::from_ne_bytes(*header);
        Some(match header >> 14 {
            NON_FINITE => Self::NonFinite(match header {
                INFINITY => NonFinite::Infinity,
                NEGATIVE_INFINITY => NonFinite::NegativeInfinity,
                _ => NonFinite::NaN,
            }),
            SHORT => {
                let above_power = u16::BITS - SHORT_POWER_BITS;
                Self::Finite(Finite {
                    scale: (header >> SHORT_POWER_BITS & SHORT_SCALE_MASK) as i16,
                    negative: header & SHORT_NEGATIVE != 0,
                    first_power: (header << above_power) as i16 >> above_power,
                    digits: rest,
                })
            }
            long => {
                let (first_power, digits) = rest.split_first()?;
                Self::Finite(Finite {
                    scale: (header & LONG_SCALE_MASK) as i16,
                    negative: long == LONG_NEGATIVE,
                    first_power: i16::from_ne_bytes(*first_power),
                    digits,
                })
            }
        })
    }
}

impl Finite<'_> {
    /// The last digit's power of the base.
    pub fn exponent(&self) -> i32 {
        i32::from(self.first_power) + 1 - self.digits.len() as i32
    }

    /// The signed digits as one integer, times `factor`, if that fits.
    #[inline]
    pub fn narrow_times(&self, factor: i64) -> Option<i128> {
        let factor = self.signed(factor);
        if self.digits.len() <= DIGITS_PER_WORD {
            return Some(i128::from(word(self.digits)) * factor);
        }
        let mut chunks = self.digits.chunks(DIGITS_PER_WORD);
        let magnitude = chunks.try_fold(0_i128, |high, chunk| {
            high.checked_mul(word_base(chunk).into())?.checked_add(word(chunk).into())
        })?;
        magnitude.checked_mul(factor)
    }

    /// The signed digits as one integer, times `factor`.
    pub fn times(&self, factor: i64) -> BigInt {
        let chunks = self.digits.chunks(DIGITS_PER_WORD);
        let magnitude = chunks.fold(BigInt::ZERO, |high, chunk| high * word_base(chunk) + word(chunk));
        magnitude * self.signed(factor)
    }

    fn signed(&self, factor: i64) -> i128 {
        i128::from(factor) * if self.negative { -1 } else { 1 }
    }
}

/// A header, and the digits of any `u64`.
pub type Short = SmallVec<[[u8; 2]; 6]>;

/// The bytes that PostgreSQL would store for `mantissa * BASE^exponent`, if they have the short header.
#[inline]
pub(super) fn short(mantissa: i64, exponent: i32, scale: i16) -> Option<Short> {
    let (mut words, mut rest, mut first_power) = (Short::new(), mantissa.unsigned_abs(), 0);
    for power in exponent.. {
        if rest == 0 {
            break;
        }
        let digit = (rest % u64::from(BASE)) as u16;
        if digit != 0 || !words.is_empty() {
            words.push(digit.to_ne_bytes());
        }
        (rest, first_power) = (rest / u64::from(BASE), power);
    }
    let (powers, scale) = (1 << SHORT_POWER_BITS, scale as u16);
    if scale > SHORT_SCALE_MASK || !(-powers / 2..powers / 2).contains(&first_power) {
        return None;
    }
    let sign = if mantissa < 0 { SHORT_NEGATIVE } else { 0 };
    words.push((SHORT << 14 | sign | scale << SHORT_POWER_BITS | first_power.rem_euclid(powers) as u16).to_ne_bytes());
    words.reverse();
    Some(words)
}

/// How many digits always fit a `u64`.
const DIGITS_PER_WORD: usize = 4;

fn word(digits: &[[u8; 2]]) -> u64 {
    digits.iter().fold(0, |high, &digit| high * u64::from(BASE) + u64::from(u16::from_ne_bytes(digit)))
}

fn word_base(digits: &[[u8; 2]]) -> u64 {
    u64::from(BASE).pow(digits.len() as u32)
}
