//! Variable-length integers (zigzag, then LEB128) and length-prefixed bytes.
//!
//! Readers advance their input, and give `None` when it is cut short or malformed.

const MORE: u8 = 0x80;

#[inline]
pub fn put_int(out: &mut Vec<u8>, v: i128) {
    put_unsigned(out, ((v << 1) ^ (v >> 127)) as u128);
}

#[inline]
pub fn take_int(input: &mut &[u8]) -> Option<i128> {
    let zigzag = take_unsigned(input)?;
    Some((zigzag >> 1) as i128 ^ -((zigzag & 1) as i128))
}

/// Reads an integer that must fit `T`.
#[inline]
pub fn take_int_as<T: TryFrom<i128>>(input: &mut &[u8]) -> Option<T> {
    take_int(input)?.try_into().ok()
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, b: &[u8]) {
    put_unsigned(out, b.len() as u128);
    out.extend_from_slice(b);
}

#[inline]
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_unsigned(input)?).ok()?;
    input.split_off(..length)
}

#[inline]
fn put_unsigned(out: &mut Vec<u8>, mut value: u128) {
    while value >= u128::from(MORE) {
        out.push(value as u8 | MORE);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
fn take_unsigned(input: &mut &[u8]) -> Option<u128> {
    match *input.split_off_first()? {
        only if only < MORE => Some(only.into()),
        first => take_continued(first, input),
    }
}

fn take_continued(first: u8, input: &mut &[u8]) -> Option<u128> {
    let mut value = u128::from(first & !MORE);
    for shift in (7..u128::BITS).step_by(7) {
        let byte = *input.split_off_first()?;
        let bits = u128::from(byte & !MORE);
        value |= bits << shift;
        if byte < MORE {
            // Each number has one spelling: no padding, and no bits beyond the 128th.
            return (bits != 0 && bits.leading_zeros() >= shift).then_some(value);
        }
    }
    None
}
