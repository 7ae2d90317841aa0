//! Reads the ordinary parts of JSON many bytes at a time: brackets, strings with no escapes, and
//! short numbers. That takes less than half of jiter's time. Every other value is left to jiter, and
//! so is every error.

use dspack_common::Error;

use super::sink::{Nest, Sink};
use super::{JsonParser, placeholder};

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;
const POWERS_OF_TEN: [u64; 9] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
/// Any number of this many digits is an exact f64.
const EXACT_DIGITS: usize = 15;

/// Why a text was not read to its end. The sink has then taken a part of it.
pub(super) enum Stop {
    NotJson,
    Failed(Error),
}

impl From<Error> for Stop {
    #[cold]
    fn from(error: Error) -> Self {
        if error.offset().is_some() { Self::NotJson } else { Self::Failed(error) }
    }
}

/// Methods take the offset where something starts, and give the one after it.
pub(super) struct Scanner<'a, S> {
    pub text: &'a str,
    pub sink: &'a mut S,
    pub general: &'a mut JsonParser,
}

impl<S: Sink> Scanner<'_, S> {
    pub fn whole(&mut self) -> Result<(), Stop> {
        let end = self.value(0)?;
        if self.token(end).1 == self.text.len() { Ok(()) } else { Err(Stop::NotJson) }
    }

    /// Beyond the text, bytes are 0.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn word(&self, at: usize) -> u64 {
        let bytes = self.text.as_bytes();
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
    fn token(&self, mut at: usize) -> (u8, usize) {
        loop {
            match self.byte(at) {
                byte @ b'!'.. => return (byte, at),
                b' ' | b'\t' | b'\n' | b'\r' => at += 1,
                byte => return (byte, at),
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, at: usize) -> Result<usize, Stop> {
        let (byte, at) = self.token(at);
        let end = match byte {
            b'0'..=b'9' => self.number(at, false),
            b'"' => self.string(at),
            b'-' => self.number(at + 1, true),
            b'[' => return self.array(at),
            b'{' => return self.object(at),
            _ => None,
        };
        end.map_or_else(|| self.other(at), Ok)
    }

    #[inline(never)]
    fn other(&mut self, at: usize) -> Result<usize, Stop> {
        let rest = &self.text.as_bytes()[at..];
        match rest {
            [b'n', b'u', b'l', b'l', ..] => self.sink.null(),
            [b't', b'r', b'u', b'e', ..] => self.sink.bool(true),
            [b'f', b'a', b'l', b's', b'e', ..] => self.sink.bool(false),
            _ => return Ok(at + self.general.parse_first(rest, self.sink)?),
        }
        Ok(at + if rest[0] == b'f' { 5 } else { 4 })
    }

    fn array(&mut self, mut at: usize) -> Result<usize, Stop> {
        self.sink.begin(Nest::List)?;
        if let (b']', end) = self.token(at + 1) {
            return self.end(end);
        }
        loop {
            at = self.value(at + 1)?;
            match self.token(at) {
                (b',', comma) => at = comma,
                (b']', end) => return self.end(end),
                _ => return Err(Stop::NotJson),
            }
        }
    }

    fn object(&mut self, start: usize) -> Result<usize, Stop> {
        self.sink.begin(Nest::Object)?;
        let (first_byte, first_name) = self.token(start + 1);
        if first_byte == b'}' {
            return self.end(first_name);
        }
        let end = self.entries(start)?;
        if self.byte(first_name + 1) == b'$' {
            let bytes = self.text.as_bytes();
            placeholder::refuse(&bytes[start..end], &bytes[first_name..])?;
        }
        Ok(end)
    }

    #[inline(always)]
    fn entries(&mut self, mut at: usize) -> Result<usize, Stop> {
        loop {
            let (b'"', name) = self.token(at + 1) else { return Err(Stop::NotJson) };
            at = self.string(name).map_or_else(|| self.other(name), Ok)?;
            let (b':', colon) = self.token(at) else { return Err(Stop::NotJson) };
            at = self.value(colon + 1)?;
            match self.token(at) {
                (b',', comma) => at = comma,
                (b'}', end) => return self.end(end),
                _ => return Err(Stop::NotJson),
            }
        }
    }

    #[inline(always)]
    fn end(&mut self, bracket: usize) -> Result<usize, Stop> {
        self.sink.end()?;
        Ok(bracket + 1)
    }

    /// The first quote, backslash or control character from `at` on, or else the text's end.
    #[inline(always)]
    fn string_stop(&self, mut at: usize) -> usize {
        let bytes = self.text.as_bytes();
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
    fn string(&mut self, quote: usize) -> Option<usize> {
        let end = self.string_stop(quote + 1);
        if self.byte(end) != b'"' {
            return None;
        }
        self.sink.str(&self.text[quote + 1..end]);
        Some(end + 1)
    }

    /// The value and the number of the digits at `at`, of which it takes up to 16.
    #[inline(always)]
    fn digits(&self, at: usize) -> (u64, usize) {
        match leading_digits(self.word(at)) {
            (high, 8) => {
                let (low, count) = leading_digits(self.word(at + 8));
                (high * POWERS_OF_TEN[count] + low, 8 + count)
            }
            short => short,
        }
    }

    #[inline(always)]
    fn number(&mut self, start: usize, is_negative: bool) -> Option<usize> {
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
            self.sink.int(if is_negative { -(whole as i64) } else { whole as i64 });
            return Some(point);
        }
        let (fraction, places) = self.digits(point + 1);
        let end = point + 1 + places;
        if places == 0 || count + places > EXACT_DIGITS || is_exponent(self.byte(end)) {
            return None;
        }
        // Both are exact, so the strategy's one rounding gives the nearest float.
        let scale = POWERS_OF_TEN[places.min(8)] * POWERS_OF_TEN[places.saturating_sub(8)];
        let value = (whole * scale + fraction) as i64 as f64 / scale as i64 as f64;
        self.sink.float(if is_negative { -value } else { value });
        Some(end)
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

/// The value and the number of the digits that a word starts with. It has no branch to mispredict.
#[inline(always)]
fn leading_digits(word: u64) -> (u64, usize) {
    let values = word ^ (ONES * u64::from(b'0'));
    let others = (values.wrapping_add(ONES * (0x80 - 10)) | values) & HIGH_BITS;
    let count = others.trailing_zeros() / 8;
    let digits = values.checked_shl(64 - 8 * count).unwrap_or(0);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32, count as usize)
}

#[cfg(test)]
mod tests {
    use super::super::sink::Tree;
    use super::*;

    fn assert_agrees_with_jiter(text: &str) {
        let show = |parse: fn(&mut JsonParser, &[u8], &mut Tree) -> crate::Result<()>| {
            let value =
                Tree::build(|tree| parse(&mut JsonParser::default(), text.as_bytes(), tree));
            format!("{:?}", value.map_err(|error| (error.offset(), error.to_string())))
        };
        assert_eq!(show(JsonParser::parse), show(JsonParser::parse_generally), "{text}");
    }

    #[test]
    fn numbers_are_those_that_jiter_reads() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..30_000 {
            let sign = rng.choice(["", "-"]).unwrap();
            let mut digits =
                |most| (0..rng.usize(..most)).map(|_| rng.digit(10)).collect::<String>();
            let (whole, fraction) = (digits(19), digits(18));
            let end = rng.choice(["", "", "", " ", "e3", "E-2", ".", "é", ":", "/"]).unwrap();
            assert_agrees_with_jiter(&format!("{sign}{whole}{end}"));
            assert_agrees_with_jiter(&format!("[{sign}{whole}.{fraction}{end}]"));
        }
    }

    #[test]
    fn changed_texts_give_the_values_and_the_errors_that_jiter_gives() {
        let text = r#"{"a": [1, -2.5, true, false, null, NaN, [], {}], "b\n": "é plain text of more than 32 bytes\u00e9",
            "": {"c" :"x", "d": -Infinity, "\ud800": 123456789012345678901234}}"#;
        let letters: Vec<char> = "[]{}\",:\\ \t\0\u{1f}\u{7f}é€-.0e1n".chars().collect();
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let mut text: Vec<char> = text.chars().collect();
            for _ in 0..rng.usize(..3) {
                let (at, letter) = (rng.usize(..text.len()), *rng.choice(&letters).unwrap());
                match rng.u8(..7) {
                    0 => text.truncate(at + 3),
                    1 | 2 if text.len() > 1 => drop(text.remove(at)),
                    3 | 4 => text.insert(at, letter),
                    _ => text[at] = letter,
                }
            }
            assert_agrees_with_jiter(&text.into_iter().collect::<String>());
        }
    }
}
