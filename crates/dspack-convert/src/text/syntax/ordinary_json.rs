//! Reads the ordinary parts of JSON many bytes at a time: brackets, strings with no escapes, and
//! short numbers. That takes less than half of jiter's time. Every other value is left to jiter, and
//! so is every error.

use dspack_common::Error;

use super::lexer::Lexer;
use super::sink::{Nest, Sink};
use super::{JsonParser, placeholder};
use crate::text::digits::Number;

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
    pub lexer: Lexer<'a>,
    pub sink: &'a mut S,
    pub general: &'a mut JsonParser,
}

impl<S: Sink> Scanner<'_, S> {
    pub fn whole(&mut self) -> Result<(), Stop> {
        let end = self.value(0)?;
        if self.lexer.token(end).1 == self.lexer.0.len() { Ok(()) } else { Err(Stop::NotJson) }
    }

    #[inline(always)]
    fn value(&mut self, at: usize) -> Result<usize, Stop> {
        let (byte, at) = self.lexer.token(at);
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
        let rest = &self.lexer.0.as_bytes()[at..];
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
        if let (b']', end) = self.lexer.token(at + 1) {
            return self.end(end);
        }
        loop {
            at = self.value(at + 1)?;
            match self.lexer.token(at) {
                (b',', comma) => at = comma,
                (b']', end) => return self.end(end),
                _ => return Err(Stop::NotJson),
            }
        }
    }

    fn object(&mut self, start: usize) -> Result<usize, Stop> {
        self.sink.begin(Nest::Object)?;
        let (first_byte, first_name) = self.lexer.token(start + 1);
        if first_byte == b'}' {
            return self.end(first_name);
        }
        let end = self.entries(start)?;
        if self.lexer.byte(first_name + 1) == b'$' {
            let bytes = self.lexer.0.as_bytes();
            placeholder::refuse(&bytes[start..end], &bytes[first_name..])?;
        }
        Ok(end)
    }

    #[inline(always)]
    fn entries(&mut self, mut at: usize) -> Result<usize, Stop> {
        loop {
            let (b'"', name) = self.lexer.token(at + 1) else { return Err(Stop::NotJson) };
            at = self.string(name).map_or_else(|| self.other(name), Ok)?;
            let (b':', colon) = self.lexer.token(at) else { return Err(Stop::NotJson) };
            at = self.value(colon + 1)?;
            match self.lexer.token(at) {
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

    #[inline(always)]
    fn string(&mut self, quote: usize) -> Option<usize> {
        let (text, end) = self.lexer.string(quote)?;
        self.sink.str(text);
        Some(end)
    }

    #[inline(always)]
    fn number(&mut self, start: usize, is_negative: bool) -> Option<usize> {
        let (number, end) = self.lexer.number(start, is_negative)?;
        match number {
            Number::Int(value) => self.sink.int(value),
            Number::Float(value) => self.sink.float(value),
        }
        Some(end)
    }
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
