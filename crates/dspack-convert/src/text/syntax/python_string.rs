//! One string or bytes literal of Python.

use dspack_common::{Error, Result, wtf8};

use crate::text::not_utf8;

pub(super) fn invalid(offset: usize, cause: &str) -> Error {
    Error::syntax(offset, format!("invalid Python literal: {cause}"))
}

pub(super) enum Literal<'a> {
    /// Text that is in the source as it is.
    Plain(&'a str),
    /// WTF-8.
    Escaped(Vec<u8>),
    Bytes(Vec<u8>),
}

impl Literal<'_> {
    /// `None` if only one of them is bytes.
    pub fn join(self, next: Self) -> Option<Self> {
        let ((is_bytes, mut whole), (next_is_bytes, next)) = (self.into_parts(), next.into_parts());
        whole.extend(next);
        let literal = if is_bytes { Self::Bytes(whole) } else { Self::Escaped(whole) };
        (is_bytes == next_is_bytes).then_some(literal)
    }

    fn into_parts(self) -> (bool, Vec<u8>) {
        match self {
            Self::Plain(text) => (false, text.into()),
            Self::Escaped(text) => (false, text),
            Self::Bytes(bytes) => (true, bytes),
        }
    }
}

/// The letters before the opening quote, if `text` begins with a string.
fn prefix(text: &[u8]) -> Option<&[u8]> {
    let prefix = &text[..text.iter().take(3).position(|c| matches!(c, b'\'' | b'"'))?];
    let known = ["", "r", "u", "b", "rb", "br"];
    known.iter().any(|known| prefix.eq_ignore_ascii_case(known.as_bytes())).then_some(prefix)
}

pub(super) fn starts_string(text: &[u8]) -> bool {
    prefix(text).is_some()
}

/// Reads the string at `at`, and moves `at` past it.
pub(super) fn read_string<'a>(text: &'a [u8], at: &mut usize) -> Result<Literal<'a>> {
    let prefix = prefix(&text[*at..]).ok_or_else(|| invalid(*at, "expected a string"))?;
    let has = |letter| prefix.iter().any(|c| c.to_ascii_lowercase() == letter);
    let (is_raw, is_bytes) = (has(b'r'), has(b'b'));
    let open = *at + prefix.len();
    let quote = text[open];
    let quotes = &text[open..open + if text[open..].starts_with(&[quote; 3]) { 3 } else { 1 }];

    let start = open + quotes.len();
    let (mut end, mut has_backslash) = (start, false);
    loop {
        end += text
            .get(end..)
            .and_then(|rest| memchr::memchr2(quote, b'\\', rest))
            .ok_or_else(|| invalid(text.len(), "a string is not closed"))?;
        if text[end..].starts_with(quotes) {
            break;
        }
        has_backslash |= text[end] == b'\\';
        end += if text[end] == b'\\' { 2 } else { 1 };
    }
    *at = end + quotes.len();

    let body = simdutf8::compat::from_utf8(&text[start..end])
        .map_err(|error| not_utf8(start + error.valid_up_to()))?;
    if is_bytes && !body.is_ascii() {
        return Err(invalid(start, "a bytes literal is not ASCII"));
    }
    if is_raw || !has_backslash {
        return Ok(if is_bytes { Literal::Bytes(body.into()) } else { Literal::Plain(body) });
    }
    let could_be_json = quotes == b"\"" && prefix.is_empty();
    let value =
        unescape(body.as_bytes(), is_bytes, could_be_json).map_err(|error| error.shifted(start))?;
    Ok(if is_bytes { Literal::Bytes(value) } else { Literal::Escaped(value) })
}

fn unescape(body: &[u8], is_bytes: bool, could_be_json: bool) -> Result<Vec<u8>> {
    let (mut value, mut at) = (Vec::with_capacity(body.len()), 0);
    while let Some(run) = memchr::memchr(b'\\', &body[at..]) {
        value.extend_from_slice(&body[at..at + run]);
        at += run + 1;
        let hex = |digits, len| match wtf8::hex(digits, len) {
            Some(point @ ..=0x10ffff) => Ok((Some(point), 1 + len)),
            _ => Err(invalid(at - 1, "invalid escape")),
        };
        let (point, len) = match &body[at..] {
            [b'\r', b'\n', ..] => (None, 2),
            [b'\n' | b'\r', ..] => (None, 1),
            [b'x', digits @ ..] => hex(digits, 2)?,
            [b'u', digits @ ..] if !is_bytes => hex(digits, 4)?,
            [b'U', digits @ ..] if !is_bytes => hex(digits, 8)?,
            [b'N', ..] if !is_bytes => return Err(invalid(at - 1, "`\\N{...}` is not supported")),
            // Python would keep the backslash, but never writes this, and JSON writers do.
            [b'/', ..] if could_be_json => (Some(b'/'.into()), 1),
            digits @ [b'0'..=b'7', ..] => {
                let digits = digits.iter().take(3).take_while(|c| matches!(c, b'0'..=b'7'));
                let point = digits.clone().fold(0, |point, c| point << 3 | u32::from(c - b'0'));
                (Some(point), digits.count())
            }
            rest => match br#"\'"abfnrtv"#.iter().position(|known| rest.first() == Some(known)) {
                Some(index) => (Some(b"\\'\"\x07\x08\x0c\n\r\t\x0b"[index].into()), 1),
                None => (Some(b'\\'.into()), 0),
            },
        };
        match point {
            Some(point) if is_bytes => value.push(point as u8),
            Some(point) => wtf8::push(&mut value, point),
            None => {}
        }
        at += len;
    }
    value.extend_from_slice(&body[at..]);
    Ok(value)
}
