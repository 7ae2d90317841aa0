//! Finds JSON's ordinary tokens many bytes at a time: strings with no escapes, and short numbers.

use crate::text::digits::{EXACT_DIGITS, Number, POWERS_OF_TEN, leading_digits};

/// `string` and `number` give the value and the offset after it, or `None` if it is not ordinary.
#[derive(Clone, Copy)]
pub(super) struct Lexer<'a>(pub &'a str);

impl<'a> Lexer<'a> {
    /// Beyond the text, bytes are 0.
    #[inline(always)]
    pub fn byte(self, at: usize) -> u8 {
        self.0.as_bytes().get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn word(self, at: usize) -> u64 {
        let bytes = self.0.as_bytes();
        match (bytes.get(at..at + 8), bytes.last_chunk()) {
            (Some(&[a, b, c, d, e, f, g, h]), _) => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            (_, Some(&last)) if at < bytes.len() => {
                u64::from_le_bytes(last) >> (8 * (at + 8 - bytes.len()))
            }
            _ => (at..bytes.len()).rfold(0, |word, at| word << 8 | u64::from(bytes[at])),
        }
    }

    /// The first byte that is not white space, and where it is.
    #[inline(always)]
    pub fn token(self, mut at: usize) -> (u8, usize) {
        loop {
            match self.byte(at) {
                byte @ b'!'.. => return (byte, at),
                b' ' | b'\t' | b'\n' | b'\r' => at += 1,
                byte => return (byte, at),
            }
        }
    }

    /// The first quote, backslash or control character from `at` on, or else the text's end.
    #[inline(always)]
    fn string_stop(self, mut at: usize) -> usize {
        let bytes = self.0.as_bytes();
        while let Some(&block) = bytes[at..].first_chunk() {
            match string_stops(block) {
                0 => at += 16,
                stops => return at + stops.trailing_zeros() as usize / 8,
            }
        }
        let left = bytes.len() - at;
        let stops = match bytes.last_chunk() {
            Some(&last) => string_stops(last).checked_shr(8 * (16 - left as u32)).unwrap_or(0),
            None => string_stops(std::array::from_fn(|index| self.byte(at + index))),
        };
        at + left.min(stops.trailing_zeros() as usize / 8)
    }

    #[inline(always)]
    pub fn string(self, quote: usize) -> Option<(&'a str, usize)> {
        let end = self.string_stop(quote + 1);
        (self.byte(end) == b'"').then(|| (&self.0[quote + 1..end], end + 1))
    }

    /// The value and the number of the digits at `at`, of which it takes up to 16.
    #[inline(always)]
    fn digits(self, at: usize) -> (u64, usize) {
        match leading_digits(self.word(at)) {
            (high, 8) => {
                let (low, count) = leading_digits(self.word(at + 8));
                (high * POWERS_OF_TEN[count] + low, 8 + count)
            }
            short => short,
        }
    }

    /// `start` is where the digits are, after any sign.
    #[inline(always)]
    pub fn number(self, start: usize, is_negative: bool) -> Option<(Number, usize)> {
        let (whole, count) = self.digits(start);
        if count == 0 || count > EXACT_DIGITS || (count > 1) & (self.byte(start) == b'0') {
            return None;
        }
        let is_exponent = |byte: u8| byte | 0x20 == b'e';
        let point = start + count;
        if self.byte(point) != b'.' {
            if is_exponent(self.byte(point)) {
                return None;
            }
            let value = if is_negative { -(whole as i64) } else { whole as i64 };
            return Some((Number::Int(value), point));
        }
        let (fraction, places) = self.digits(point + 1);
        let end = point + 1 + places;
        if places == 0 || count + places > EXACT_DIGITS || is_exponent(self.byte(end)) {
            return None;
        }
        // Both are exact, so the division's one rounding gives the nearest float.
        let scale = POWERS_OF_TEN[places];
        let value = (whole * scale + fraction) as i64 as f64 / scale as i64 as f64;
        Some((Number::Float(if is_negative { -value } else { value }), end))
    }
}

/// Sets all bits of each quote, backslash and control character, and clears the others. The compiler
/// makes three vector comparisons of it.
#[inline(always)]
fn string_stops(mut block: [u8; 16]) -> u128 {
    for byte in &mut block {
        *byte = u8::from((*byte == b'"') | (*byte == b'\\') | (*byte < b' ')).wrapping_neg();
    }
    u128::from_le_bytes(block)
}
