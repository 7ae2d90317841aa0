//! Reading the usual numbers eight digits at a time. All others are left to [`Spelling::of`].

use std::ops::Range;

use super::spelling::{FLOAT_DIGITS, Spelling};
use crate::options::Decimal;
use crate::text::digits::{
    EXACT_DIGITS, MAX_DIGITS, Number, POWERS_OF_TEN, digit_values, eight_digits, leading_digits,
};

/// A cell and what follows it: enough for a sign, two runs of digits and a mark.
type Window = [u8; 48];

/// A number without its sign.
struct Digits {
    /// The value of all digits, as if there were no mark.
    scaled: u64,
    /// How many stand before the mark, and how many after it.
    count: usize,
    places: usize,
}

/// The spelling and the value of the cell at `span`, if it is a short number without an exponent.
#[inline(always)]
pub(super) fn short_number(text: &[u8], span: Range<usize>) -> Option<(Spelling, Number)> {
    let bytes: &Window = text.get(span.start..)?.first_chunk()?;
    let is_negative = bytes[0] == b'-';
    let first = usize::from(is_negative);
    let Digits { scaled, count, places } = match (span.end - span.start).checked_sub(first)? {
        len @ 1..=8 => in_one_word(u64::from_le_bytes(*bytes[first..].first_chunk()?), len)?,
        len => in_two_runs(bytes, first, len)?,
    };
    let has_zero = bytes[first] == b'0';
    if has_zero & (count > 1) {
        return None;
    }
    if places == 0 {
        let value = if is_negative { -(scaled as i64) } else { scaled as i64 };
        return (!(has_zero & is_negative)).then_some((Spelling::Integer, Number::Int(value)));
    }
    let mark = match bytes[first + count] {
        b'.' => Decimal::Point,
        b',' => Decimal::Comma,
        _ => return None,
    };
    let scale = POWERS_OF_TEN[places];
    let value = match scaled {
        // Both are exact as floats, so the one rounding of the division gives the nearest.
        scaled if scaled < POWERS_OF_TEN[EXACT_DIGITS] => {
            scaled as i64 as f64 / scale as i64 as f64
        }
        scaled if scaled < POWERS_OF_TEN[FLOAT_DIGITS] => nearest_quotient(scaled, scale),
        _ => return None,
    };
    let is_clear = has_zero | (count > 3) | (places != 3);
    let number = Number::Float(if is_negative { -value } else { value });
    Some((Spelling::Float { mark: Some(mark), is_clear }, number))
}

/// Takes the mark out, so that all digits are converted at once.
#[inline(always)]
fn in_one_word(word: u64, len: usize) -> Option<Digits> {
    let (values, others) = digit_values(word);
    let (values, others) = (values << (64 - 8 * len), others << (64 - 8 * len));
    if others == 0 {
        return Some(Digits { scaled: eight_digits(values), count: len, places: 0 });
    }
    let places = 7 - others.trailing_zeros() as usize / 8;
    let count = len - 1 - places;
    if others & (others - 1) != 0 || places == 0 || count == 0 {
        return None;
    }
    let before_mark = (others >> 7) - 1;
    let joined = (values & before_mark) << 8 | (values & (!before_mark << 8));
    Some(Digits { scaled: eight_digits(joined), count, places })
}

#[inline(always)]
fn in_two_runs(bytes: &Window, first: usize, len: usize) -> Option<Digits> {
    let (whole, count) = digits(bytes, first)?;
    if count == len {
        return Some(Digits { scaled: whole, count, places: 0 });
    }
    let (fraction, places) = digits(bytes, first + count + 1)?;
    if count + 1 + places != len || count + places > MAX_DIGITS + 1 {
        return None;
    }
    Some(Digits { scaled: whole * POWERS_OF_TEN[places] + fraction, count, places })
}

/// The value and the length of the run of digits at `at`, unless it is empty or too long.
#[inline(always)]
fn digits(bytes: &Window, at: usize) -> Option<(u64, usize)> {
    let (mut value, mut count) = leading_digits(u64::from_le_bytes(*bytes[at..].first_chunk()?));
    for read in [8, 16] {
        if count < read {
            break;
        }
        let (low, more) = leading_digits(u64::from_le_bytes(*bytes[at + read..].first_chunk()?));
        value = value.wrapping_mul(POWERS_OF_TEN[more]).wrapping_add(low);
        count += more;
    }
    (1..=MAX_DIGITS).contains(&count).then_some((value, count))
}

/// Neither is 0. The quotient is taken to 63 bits or more, and its last one says whether anything
/// remains, so that it rounds as the exact one would.
fn nearest_quotient(dividend: u64, divisor: u64) -> f64 {
    let (above, below) = (dividend.leading_zeros(), divisor.leading_zeros());
    let dividend = u128::from(dividend << above) << 63;
    let divisor = u128::from(divisor << below);
    let quotient = dividend / divisor;
    let bits = quotient as u64 | u64::from(quotient * divisor != dividend);
    let power_of_two = f64::from_bits(u64::from(1023 - 63 + below - above) << 52);
    bits as f64 * power_of_two
}
