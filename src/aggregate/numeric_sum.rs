//! The sum and count of PostgreSQL numerics.

use num_bigint::Sign;

use super::exact::Exact;
use super::stored_numeric::{BASE, DECIMALS_PER_DIGIT, Short, Stored, short};
use super::tallied_sum::TalliedSum;
use super::tally::{Class, NonFinite};

/// A finite value's class is its display scale.
pub type NumericSum = TalliedSum<BASE>;

impl NumericSum {
    /// `stored` is what follows a numeric's varlena header, at any alignment.
    ///
    /// # Panics
    /// If `stored` is too short to hold a numeric's own header.
    pub fn add(&mut self, stored: &[u8], weight: i64) {
        match Stored::read(stored).expect("a stored numeric has a header") {
            Stored::NonFinite(value) => self.tally.add(value.class(), weight),
            Stored::Finite(value) => {
                self.tally.add(value.scale, weight);
                match value.narrow_times(weight) {
                    Some(term) => self.finite.add(term, value.exponent()),
                    None => self.finite.add_big(value.times(weight), value.exponent()),
                }
            }
        }
    }

    /// What `sum()` prints for the values now present; `0` when there are none.
    pub fn total(&self) -> String {
        match self.tally.non_finite_sum() {
            Some(NonFinite::NaN) => "NaN".into(),
            Some(NonFinite::Infinity) => "Infinity".into(),
            Some(NonFinite::NegativeInfinity) => "-Infinity".into(),
            None => decimal_text(&self.finite, self.scale()),
        }
    }

    /// The total as it is stored, if it is of a usual size. Going through text costs several times as much.
    #[inline]
    pub fn short_total(&self) -> Option<Short> {
        match (self.tally.non_finite_sum(), &self.finite) {
            (None, &Exact::Narrow { mantissa, exponent }) => short(mantissa.try_into().ok()?, exponent, self.scale()),
            _ => None,
        }
    }

    fn scale(&self) -> Class {
        self.tally.present().last().unwrap_or(0)
    }
}

fn decimal_text(number: &Exact<BASE>, scale: Class) -> String {
    let (negative, mut digits, exponent) = match number {
        Exact::Narrow { mantissa: 0, .. } => (false, String::new(), 0),
        Exact::Narrow { mantissa, exponent } => {
            let digits = mantissa.unsigned_abs().to_string();
            (*mantissa < 0, digits, *exponent)
        }
        Exact::Wide { mantissa, exponent } => {
            let digits = mantissa.magnitude().to_string();
            (mantissa.sign() == Sign::Minus, digits, *exponent)
        }
    };
    // Make `digits` count units of the last place shown. No value has digits beyond its own scale,
    // so only zeros are cut.
    if !digits.is_empty() {
        let zeros = i64::from(exponent) * DECIMALS_PER_DIGIT + i64::from(scale);
        let length = usize::try_from(digits.len() as i64 + zeros).unwrap_or(0);
        digits.truncate(length);
        digits.extend(std::iter::repeat_n('0', length - digits.len()));
    }
    let scale = scale as usize;
    if digits.len() <= scale {
        digits.insert_str(0, &"0".repeat(scale + 1 - digits.len()));
    }
    if scale > 0 {
        digits.insert(digits.len() - scale, '.');
    }
    if negative {
        digits.insert(0, '-');
    }
    digits
}
