//! Python literals, as `repr` and `pprint` write them. Nothing is evaluated.
//!
//! Beyond Python's grammar, strings may hold raw line breaks, and JSON reads as JSON. Sets and
//! complex numbers have no type in a pack, and are errors.

use dspack_common::{Error, Result};

use super::python_string::{Literal, invalid, read_string, starts_string};
use super::scan::{Dialect, Scanner, Stop};
use super::sink::{Nest, Sink, check_depth};

/// Reads a text that is exactly one literal.
pub(crate) fn parse_python(text: &[u8], sink: &mut impl Sink) -> Result<()> {
    let mut parser = Parser { text, at: 0, depth: 0 };
    parser.value(sink)?;
    match parser.peek() {
        None => Ok(()),
        Some(_) => Err(parser.expected("`,` or the end of the list")),
    }
}

/// The length of the white space, comments and line continuations with which `text` begins.
pub(crate) fn blank_len(text: &[u8]) -> usize {
    let mut at = 0;
    loop {
        at += match &text[at..] {
            [b' ' | b'\t' | b'\n' | b'\r' | b'\x0c', ..] | [b'\\', b'\n' | b'\r', ..] => 1,
            comment @ [b'#', ..] => memchr::memchr2(b'\n', b'\r', comment).unwrap_or(comment.len()),
            _ => return at,
        };
    }
}

struct Parser<'a> {
    text: &'a [u8],
    at: usize,
    /// Counts the parentheses that only group, which the sink never sees.
    depth: usize,
}

impl Parser<'_> {
    fn peek(&mut self) -> Option<u8> {
        self.at += blank_len(&self.text[self.at..]);
        self.text.get(self.at).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expected(&self, what: &str) -> Error {
        if self.at == self.text.len() {
            return invalid(self.at, "the value is cut short");
        }
        invalid(self.at, &format!("expected {what}"))
    }

    fn value(&mut self, sink: &mut impl Sink) -> Result<()> {
        match self.peek() {
            Some(b'[') => self.container(Nest::List, b']', sink),
            Some(b'{') => self.container(Nest::Object, b'}', sink),
            Some(b'(') if self.is_tuple() => self.container(Nest::Tuple, b')', sink),
            Some(b'(') => {
                check_depth(self.depth)?;
                (self.at, self.depth) = (self.at + 1, self.depth + 1);
                self.value(sink)?;
                self.depth -= 1;
                if self.eat(b')') { Ok(()) } else { Err(self.expected("`)`")) }
            }
            _ if starts_string(&self.text[self.at..]) => self.strings(sink),
            _ => self.word(sink),
        }
    }

    /// Parentheses make a tuple if they are empty or hold a comma.
    fn is_tuple(&self) -> bool {
        let inside = &self.text[self.at + 1..];
        inside.get(blank_len(inside)) == Some(&b')')
            || matches!(Scanner::new(Dialect::Python).scan(inside, true), Stop::At(_, b','))
    }

    fn container(&mut self, nest: Nest, closer: u8, sink: &mut impl Sink) -> Result<()> {
        sink.begin(nest)?;
        self.at += 1;
        while !self.eat(closer) {
            self.value(sink)?;
            if let Nest::Object = nest {
                if !self.eat(b':') {
                    return Err(self.expected("`:` (sets are not supported)"));
                }
                self.value(sink)?;
            }
            if !self.eat(b',') && self.peek() != Some(closer) {
                return Err(self.expected(&format!("`,` or `{}`", char::from(closer))));
            }
        }
        sink.end()
    }

    /// Strings that follow each other are one.
    fn strings(&mut self, sink: &mut impl Sink) -> Result<()> {
        let mut whole = read_string(self.text, &mut self.at)?;
        while self.peek().is_some() && starts_string(&self.text[self.at..]) {
            let start = self.at;
            let next = read_string(self.text, &mut self.at)?;
            whole = whole.join(next).ok_or_else(|| invalid(start, "bytes and text are mixed"))?;
        }
        match whole {
            Literal::Plain(text) => sink.str(text),
            Literal::Escaped(text) => sink.raw_text(&text),
            Literal::Bytes(bytes) => sink.bytes(&bytes)?,
        }
        Ok(())
    }

    /// A number or a constant.
    fn word(&mut self, sink: &mut impl Sink) -> Result<()> {
        let negative = self.eat(b'-');
        let signed = negative || self.eat(b'+');
        self.peek();
        let rest = &self.text[self.at..];
        let in_word = |&(i, &c): &(usize, &u8)| {
            c.is_ascii_alphanumeric()
                || matches!(c, b'.' | b'_')
                || matches!(rest[..=i], [.., b'e' | b'E', b'+' | b'-'])
        };
        let len = rest.iter().enumerate().take_while(in_word).count();
        let sign = if negative { -1.0 } else { 1.0 };
        match &*String::from_utf8_lossy(&rest[..len]) {
            "None" | "null" if !signed => sink.null(),
            "True" | "true" if !signed => sink.bool(true),
            "False" | "false" if !signed => sink.bool(false),
            "nan" | "NaN" => sink.float(f64::NAN),
            "inf" | "Infinity" => sink.float(sign * f64::INFINITY),
            word => match number(word).ok_or_else(|| self.expected("a plain value"))? {
                Number::Float(float) => sink.float(sign * float),
                Number::Digits(digits) => match digits.parse::<i64>() {
                    Ok(int) => sink.int(if negative { -int } else { int }),
                    Err(_) if negative => sink.big_int(&format!("-{digits}"))?,
                    Err(_) => sink.big_int(&digits)?,
                },
            },
        }
        self.at += len;
        Ok(())
    }
}

enum Number {
    Float(f64),
    /// An integer, in decimal.
    Digits(String),
}

fn number(word: &str) -> Option<Number> {
    let radix = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        [b'0'..=b'9' | b'.', ..] => 10,
        _ => return None,
    };
    // An underscore stands between digits, or after the mark of the radix.
    let is_digit =
        |i: usize| word.as_bytes().get(i).is_some_and(|&c| char::from(c).is_digit(radix));
    let is_placed = |(i, _)| is_digit(i + 1) && (is_digit(i - 1) || (radix != 10 && i == 2));
    if !word.match_indices('_').all(is_placed) {
        return None;
    }
    let word = word.replace('_', "");
    if radix != 10 {
        Some(Number::Digits(u128::from_str_radix(&word[2..], radix).ok()?.to_string()))
    } else if word.bytes().all(|c| c.is_ascii_digit()) {
        // Python 2 read `010` as eight, and Python 3 refuses it.
        let is_octal = word.starts_with('0') && word.bytes().any(|c| c != b'0');
        (!is_octal).then_some(Number::Digits(word))
    } else {
        word.parse().ok().map(Number::Float)
    }
}

#[cfg(test)]
mod tests {
    use dspack::OwnedValue::{self, *};

    use super::*;
    use crate::text::syntax::parse_json;
    use crate::text::syntax::sink::Tree;

    fn parse(text: &str) -> Result<OwnedValue> {
        Tree::build(|tree| parse_python(text.as_bytes(), tree))
    }

    #[test]
    fn literals_equal_their_json() {
        for (python, json) in [
            ("{'a': None, \"b\": [True, False,],}", r#"{"a": null, "b": [true, false]}"#),
            ("[1.2000, 1, 1e-05, .5, 5., - 3, +4, 00]", "[1.2, 1, 1e-5, 0.5, 5.0, -3, 4, 0]"),
            ("[0xFF, 0o17, 0b_11, 1_000, 1_0.0_1]", "[255, 15, 3, 1000, 10.01]"),
            ("[-9223372036854775808, -inf]", "[-9223372036854775808, -Infinity]"),
            ("[ # don't\n (1), \\\n (('a'\n u'b')) ]", r#"[1, "ab"]"#),
            (r"'\xad\u200B\U0001f600\'\\\101\0\a\q'", r#""\u00ad\u200b😀'\\A\u0000\u0007\\q""#),
            ("'raw\nbreak, joined\\\n line'", r#""raw\nbreak, joined line""#),
            (r#"['''it's "x"''', r'\n\'', '']"#, r#"["it's \"x\"", "\\n\\'", ""]"#),
            (r#"["a\/b \ud83d\ude00", 'a\/b', '\udc80']"#, r#"["a/b 😀", "a\\/b", "\udc80"]"#),
            (r#"{"a": [null, true, Infinity]}"#, r#"{"a": [null, true, Infinity]}"#),
        ] {
            assert_eq!(parse(python).unwrap(), parse_json(json).unwrap(), "{python}");
        }
    }

    #[test]
    fn tuples_bytes_and_other_keys() {
        let expected = Object(vec![
            (Int(1), Tuple(vec![])),
            (Tuple(vec![Str(")".into())]), Bytes(b"\xff\\u1a".into())),
        ]);
        assert_eq!(parse(r"{1: ( ), (')',): b'\xff\u1' B'a'}").unwrap(), expected);
    }

    #[test]
    fn what_is_not_a_literal_is_refused() {
        for text in [
            "",
            "{1, 2}",
            "1j",
            "010",
            "1__0",
            "1_",
            "1_.0",
            "0x",
            "1+2",
            "[1,,2]",
            "[1 2]",
            "-None",
            "open('x')",
            "f'{x}'",
            "'a",
            "'''a''",
            "'a' b'b'",
            "b'é'",
            r"'\x4'",
            r"'\U00110000'",
            r"'\N{DASH}'",
            "(1",
            "{'a': }",
            ".",
            "1e",
            "infinity",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn depth_is_bounded() {
        for opener in ["[", "(", "{1:"] {
            assert!(parse(&opener.repeat(5000)).unwrap_err().to_string().contains("nested"));
        }
    }

    #[test]
    fn no_input_panics() {
        let mut random = fastrand::Rng::with_seed(3);
        let alphabet = b"[](){},:'\"\\#\n rbuxeN_.-01\xff";
        let mut accepted = 0;
        for _ in 0..200_000 {
            let len = random.usize(..10);
            let text: Vec<u8> = (0..len).map(|_| *random.choice(alphabet).unwrap()).collect();
            accepted += usize::from(Tree::build(|tree| parse_python(&text, tree)).is_ok());
        }
        assert!(accepted > 1000);
    }
}
