//! Reads JSON values of one shape straight into columns.
//!
//! The first value at each path gives it its type, and the first object there its fields. The text
//! before each field's value is remembered as it was spelled, so that a later object costs one
//! comparison a field. It stops before whatever does not fit, errors too, and leaves that to
//! [`JsonParser`](super::JsonParser).

use std::cell::Cell;
use std::collections::HashSet;

use dspack_write::{Column, Texts, Values};
use jiter::{Jiter, NumberAny, NumberInt};

use super::lexer::Lexer;
use crate::text::digits::{Number, exact_float};

/// Deeper values are trees rather than tables.
const MAX_DEPTH: usize = 16;
/// More fields than the writer gives columns.
const MAX_FIELDS: usize = 1 << 14;

#[derive(Default)]
pub(crate) struct RegularJson {
    rows: Column,
    spelling: Spelling,
}

/// For each field of the objects at a path, or in its lists: the text before its value, such as
/// `, "id": `, and the same for the objects in that.
#[derive(Default)]
struct Spelling(Vec<(Box<[u8]>, Spelling)>);

impl RegularJson {
    /// Reads a value from each line, from `start` on, as long as they fit. Gives them, and the offset
    /// of the first line that does not.
    pub fn read_lines(&mut self, text: &str, mut start: usize) -> (&Column, usize) {
        let reader = Reader { lexer: Lexer(text), unescaped: &Cell::default() };
        self.rows.clear();
        let mut count = 0;
        while start < text.len() {
            let end = reader.value(start, &mut self.rows, &mut self.spelling, 0);
            let Some(next) = end.and_then(|end| reader.line_end(end)) else {
                self.rows.truncate(count);
                break;
            };
            start = next;
            count += 1;
        }
        (&self.rows, start)
    }
}

/// Methods take the offset where something starts, and give the one after it if it fits.
struct Reader<'a> {
    lexer: Lexer<'a>,
    /// jiter's buffer for a string with escapes.
    unescaped: &'a Cell<Vec<u8>>,
}

impl<'a> Reader<'a> {
    fn rest(&self, at: usize) -> &'a [u8] {
        &self.lexer.0.as_bytes()[at..]
    }

    /// The first byte that is no space, and where it is. A line feed ends the row, and is no space.
    #[inline(always)]
    fn token(&self, mut at: usize) -> (u8, usize) {
        loop {
            match self.lexer.byte(at) {
                b' ' => at += 1,
                byte => return (byte, at),
            }
        }
    }

    #[inline(always)]
    fn line_end(&self, at: usize) -> Option<usize> {
        let at = self.token(at).1;
        match self.rest(at) {
            [b'\n', ..] => Some(at + 1),
            [b'\r', b'\n', ..] => Some(at + 2),
            [] => Some(at),
            _ => None,
        }
    }

    #[inline(always)]
    fn value(
        &self,
        at: usize,
        column: &mut Column,
        spelling: &mut Spelling,
        depth: usize,
    ) -> Option<usize> {
        let (byte, at) = self.token(at);
        let end = match (byte, &mut column.values) {
            (b'"', Values::Texts(texts)) => self.string(at, texts)?,
            (b'0'..=b'9', values) => {
                let (number, end) =
                    self.lexer.number(at, false).or_else(|| self.other_number(at))?;
                push_number(values, number)?;
                end
            }
            (b'{', Values::Structs { count, fields }) => {
                let end = self.object(at, fields, spelling, depth)?;
                *count += 1;
                end
            }
            (b'[', Values::Lists { ends, items }) => {
                let end = self.list(at, items, spelling, depth)?;
                ends.push(items.len() as u32);
                end
            }
            _ => return self.other(at, column, spelling, depth),
        };
        mark_valid(column);
        Some(end)
    }

    /// Rarer kinds of values, and the first of a column.
    #[inline(never)]
    fn other(
        &self,
        at: usize,
        column: &mut Column,
        spelling: &mut Spelling,
        depth: usize,
    ) -> Option<usize> {
        let rest = self.rest(at);
        if rest.starts_with(b"null") {
            column.push_null();
            return Some(at + 4);
        }
        let is_first = matches!(column.values, Values::Null) && depth < MAX_DEPTH;
        let end = match (rest, &mut column.values) {
            ([b't', b'r', b'u', b'e', ..], Values::Bools(values)) => {
                values.push(true);
                at + 4
            }
            ([b'f', b'a', b'l', b's', b'e', ..], Values::Bools(values)) => {
                values.push(false);
                at + 5
            }
            ([first @ (b'-' | b'N' | b'I'), ..], values) => {
                let ordinary = self.lexer.number(at + 1, true).filter(|_| *first == b'-');
                let (number, end) = ordinary.or_else(|| self.other_number(at))?;
                push_number(values, number)?;
                end
            }
            ([b'{', ..], values) if is_first => {
                let mut fields = Vec::new();
                let end = self.first_object(at, &mut fields, spelling, depth)?;
                *values = Values::Structs { count: 1, fields };
                end
            }
            ([first, ..], values) if is_first => {
                *values = match first {
                    b'"' => Values::Texts(Texts::default()),
                    b'[' => Values::Lists { ends: Vec::new(), items: Box::default() },
                    b't' | b'f' => Values::Bools(Vec::new()),
                    _ => return None,
                };
                return self.value(at, column, spelling, depth);
            }
            _ => return None,
        };
        mark_valid(column);
        Some(end)
    }

    #[inline(never)]
    fn other_number(&self, at: usize) -> Option<(Number, usize)> {
        let mut jiter = Jiter::new(self.rest(at)).with_allow_inf_nan();
        let number = match jiter.next_number() {
            Ok(NumberAny::Int(NumberInt::Int(value))) => Number::Int(value),
            Ok(NumberAny::Float(value)) => Number::Float(value),
            _ => return None,
        };
        Some((number, at + jiter.current_index()))
    }

    #[inline(always)]
    fn string(&self, quote: usize, texts: &mut Texts) -> Option<usize> {
        let Some((text, end)) = self.lexer.string(quote) else {
            return self.escaped_string(quote, texts);
        };
        texts.push(text);
        Some(end)
    }

    #[inline(never)]
    fn escaped_string(&self, quote: usize, texts: &mut Texts) -> Option<usize> {
        let mut jiter = Jiter::with_tape(self.rest(quote), self.unescaped.take());
        texts.push(jiter.next_str().ok()?);
        let end = quote + jiter.current_index();
        self.unescaped.set(jiter.into_tape());
        Some(end)
    }

    fn list(
        &self,
        bracket: usize,
        items: &mut Column,
        spelling: &mut Spelling,
        depth: usize,
    ) -> Option<usize> {
        let (first, mut at) = self.token(bracket + 1);
        if first == b']' {
            return Some(at + 1);
        }
        loop {
            at = self.value(at, items, spelling, depth + 1)?;
            if items.validity.is_empty() {
                at = match &mut items.values {
                    Values::Ints { values, .. } => self.more_numbers(at, values, |it| match it {
                        Number::Int(value) => Some(value),
                        Number::Float(_) => None,
                    }),
                    Values::Floats(values) => self.more_numbers(at, values, |it| match it {
                        Number::Float(value) => Some(value),
                        Number::Int(_) => None,
                    }),
                    _ => at,
                };
            }
            match self.token(at) {
                (b',', comma) => at = comma + 1,
                (b']', end) => return Some(end + 1),
                _ => return None,
            }
        }
    }

    /// Takes commas and the ordinary numbers after them, as long as `accept` does.
    #[inline(always)]
    fn more_numbers<T>(
        &self,
        mut at: usize,
        values: &mut Vec<T>,
        accept: impl Fn(Number) -> Option<T>,
    ) -> usize {
        values.extend(std::iter::from_fn(|| {
            (self.lexer.byte(at) == b',').then_some(())?;
            let (byte, start) = self.token(at + 1);
            let is_negative = byte == b'-';
            let (number, end) = self.lexer.number(start + usize::from(is_negative), is_negative)?;
            let value = accept(number)?;
            at = end;
            Some(value)
        }));
        at
    }

    fn object(
        &self,
        brace: usize,
        fields: &mut [(String, Column)],
        spelling: &mut Spelling,
        depth: usize,
    ) -> Option<usize> {
        let mut at = brace + 1;
        for ((_, column), (before, inner)) in fields.iter_mut().zip(&mut spelling.0) {
            starts_with(self.rest(at), before).then_some(())?;
            at = self.value(at + before.len(), column, inner, depth + 1)?;
        }
        let (b'}', end) = self.token(at) else { return None };
        Some(end + 1)
    }

    #[cold]
    fn first_object(
        &self,
        brace: usize,
        fields: &mut Vec<(String, Column)>,
        spelling: &mut Spelling,
        depth: usize,
    ) -> Option<usize> {
        spelling.0.clear();
        let mut names = HashSet::new();
        let mut at = brace + 1;
        loop {
            let (b'"', quote) = (match self.token(at) {
                (b'}', end) => return Some(end + 1),
                (b',', comma) if !fields.is_empty() => self.token(comma + 1),
                first if fields.is_empty() => first,
                _ => return None,
            }) else {
                return None;
            };
            let mut name = Texts::default();
            let (b':', colon) = self.token(self.string(quote, &mut name)?) else { return None };
            // An object whose first name starts with `$` may be a placeholder, which is refused.
            let is_odd = fields.is_empty() && name.text.starts_with('$');
            if is_odd || fields.len() == MAX_FIELDS || !names.insert(name.text.clone()) {
                return None;
            }
            let start = self.token(colon + 1).1;
            let before = self.rest(at)[..start - at].into();
            let mut column = Column::default();
            let mut inner = Spelling::default();
            at = self.value(start, &mut column, &mut inner, depth + 1)?;
            fields.push((name.text, column));
            spelling.0.push((before, inner));
        }
    }
}

/// For the value that has just been added.
#[inline(always)]
fn mark_valid(column: &mut Column) {
    if !column.validity.is_empty() {
        column.validity.push(true);
    }
}

/// Names are short, and a call of `memcmp` takes longer than comparing them.
#[inline(always)]
fn starts_with(text: &[u8], start: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        (one.first_chunk::<N>() == other.first_chunk())
            & (one.last_chunk::<N>() == other.last_chunk())
    }
    text.get(..start.len()).is_some_and(|text| match start.len() {
        4..8 => same_ends::<4>(text, start),
        8..16 => same_ends::<8>(text, start),
        16..=32 => same_ends::<16>(text, start),
        _ => text == start,
    })
}

#[inline(always)]
fn push_number(values: &mut Values, number: Number) -> Option<()> {
    match (values, number) {
        (Values::Ints { values, .. }, Number::Int(value)) => values.push(value),
        (Values::Floats(values), Number::Float(value)) => values.push(value),
        (Values::Numbers { values, is_int }, number) => {
            values.push(match number {
                Number::Int(value) => exact_float(value)?,
                Number::Float(value) => value,
            });
            is_int.push(matches!(number, Number::Int(_)));
        }
        (values, number) => return widen_and_push(values, number),
    }
    Some(())
}

#[cold]
fn widen_and_push(values: &mut Values, number: Number) -> Option<()> {
    *values = match (&mut *values, number) {
        (Values::Null, Number::Int(_)) => Values::Ints { values: Vec::new(), logical: None },
        (Values::Null, Number::Float(_)) => Values::Floats(Vec::new()),
        (Values::Ints { values, .. }, _) => Values::Numbers {
            values: values.iter().copied().map(exact_float).collect::<Option<_>>()?,
            is_int: vec![true; values.len()],
        },
        (Values::Floats(values), _) => {
            Values::Numbers { is_int: vec![false; values.len()], values: std::mem::take(values) }
        }
        _ => return None,
    };
    push_number(values, number)
}
