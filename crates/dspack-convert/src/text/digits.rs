//! Converts decimal digits eight at a time, for JSON and for CSV.

use dspack::format::MAX_EXACT_INT;

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;
/// Any run of this many digits fits an `i64`, and one more a `u64`.
pub(crate) const MAX_DIGITS: usize = 18;
/// Any number of this many digits is an exact `f64`.
pub(crate) const EXACT_DIGITS: usize = 15;
pub(crate) const POWERS_OF_TEN: [u64; MAX_DIGITS + 1] = {
    let mut powers = [1; MAX_DIGITS + 1];
    let mut power = 1;
    while power <= MAX_DIGITS {
        powers[power] = 10 * powers[power - 1];
        power += 1;
    }
    powers
};

#[derive(Clone, Copy)]
pub(crate) enum Number {
    Int(i64),
    Float(f64),
}

/// The float that equals an integer, for a column that has both.
#[inline(always)]
pub(crate) fn exact_float(value: i64) -> Option<f64> {
    (value.unsigned_abs() <= MAX_EXACT_INT as u64).then_some(value as f64)
}

/// The value and the number of the digits that a word starts with. It has no branch to mispredict.
#[inline(always)]
pub(crate) fn leading_digits(word: u64) -> (u64, usize) {
    let (values, others) = digit_values(word);
    let count = others.trailing_zeros() / 8;
    (eight_digits(values.checked_shl(64 - 8 * count).unwrap_or(0)), count as usize)
}

/// Each digit's value in its byte, and the high bit of each byte that is no digit. After a byte that
/// is not ASCII, a digit may have that bit too.
#[inline(always)]
pub(crate) fn digit_values(word: u64) -> (u64, u64) {
    let values = word ^ (ONES * u64::from(b'0'));
    (values, (values.wrapping_add(ONES * (0x80 - 10)) | values) & HIGH_BITS)
}

/// The number whose first digit is the lowest byte.
#[inline(always)]
pub(crate) fn eight_digits(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}
