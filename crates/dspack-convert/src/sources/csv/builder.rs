//! Collecting one column's cells as its type, with the values that [`Reading::write`] gives.

use std::ops::Range;

use dspack_write::{Column, Texts, Values};

use super::records::Cell;
use super::spelling::{Spelling, float, is_true, unpadded};
use super::values::Reading;
use crate::text::digits::{Number, exact_float};

/// Takes the cells of a column in order, and gives `None` for one that it cannot hold.
pub(super) trait Keep {
    fn null(&mut self);
    /// A cell without quotes or padding, which lies at `span` of `text`.
    fn number(&mut self, number: Number, text: &str, span: Range<usize>) -> Option<()>;
    fn cell(&mut self, cell: Cell, spelling: Spelling) -> Option<()>;
}

#[derive(Clone)]
pub(super) enum Builder {
    Nothing(()),
    Texts(Nullable<Texts>),
    Booleans(Nullable<Vec<bool>>),
    Numbers(Nullable<Numbers>),
}

impl Builder {
    /// `None` for a pinned type that only rows take. `text_len` is what the cells take at most.
    pub fn new(
        reading: Option<&Reading>,
        rows: usize,
        text_len: impl FnOnce() -> usize,
    ) -> Option<Self> {
        Some(match reading {
            None => Self::Nothing(()),
            Some(Reading::Text) => Self::Texts(Nullable::new(Texts {
                ends: Vec::with_capacity(rows),
                text: String::with_capacity(text_len()),
            })),
            Some(Reading::Boolean) => Self::Booleans(Nullable::new(Vec::with_capacity(rows))),
            Some(Reading::Number) => Self::Numbers(Nullable::new(Numbers {
                bits: Vec::with_capacity(rows),
                is_int: Vec::with_capacity(rows),
            })),
            Some(_) => return None,
        })
    }

    /// `None` if no column can hold these values together.
    pub fn finish(self, rows: usize) -> Option<Column> {
        let (nulls, values) = match self {
            Self::Nothing(()) => return None,
            Self::Texts(it) => (it.nulls, Values::Texts(it.values)),
            Self::Booleans(it) => (it.nulls, Values::Bools(it.values)),
            Self::Numbers(it) => (it.nulls, it.values.finish()?),
        };
        let mut validity = vec![true; if nulls.is_empty() { 0 } else { rows }];
        for (earlier_nulls, earlier_values) in nulls.iter().enumerate() {
            validity[earlier_nulls + earlier_values] = false;
        }
        Some(Column { validity, values: if nulls.len() == rows { Values::Null } else { values } })
    }
}

#[derive(Clone)]
pub(super) struct Nullable<T> {
    values: T,
    /// For each null, how many values come before it.
    nulls: Vec<usize>,
}

impl<T> Nullable<T> {
    fn new(values: T) -> Self {
        Self { values, nulls: Vec::new() }
    }
}

impl Keep for () {
    fn null(&mut self) {}

    fn number(&mut self, _: Number, _: &str, _: Range<usize>) -> Option<()> {
        Some(())
    }

    fn cell(&mut self, _: Cell, _: Spelling) -> Option<()> {
        Some(())
    }
}

impl Keep for Nullable<Texts> {
    fn null(&mut self) {
        self.nulls.push(self.values.ends.len());
    }

    fn number(&mut self, _: Number, text: &str, span: Range<usize>) -> Option<()> {
        self.values.push(text.get(span)?);
        Some(())
    }

    #[inline(always)]
    fn cell(&mut self, cell: Cell, _: Spelling) -> Option<()> {
        if cell.is_quoted {
            self.values.push(&cell.text());
        } else {
            self.values.push(cell.written);
        }
        Some(())
    }
}

impl Keep for Nullable<Vec<bool>> {
    fn null(&mut self) {
        self.nulls.push(self.values.len());
    }

    fn number(&mut self, _: Number, _: &str, _: Range<usize>) -> Option<()> {
        None
    }

    fn cell(&mut self, cell: Cell, spelling: Spelling) -> Option<()> {
        match spelling {
            Spelling::Empty => self.null(),
            Spelling::Boolean(_) => self.values.push(is_true(unpadded(cell.written))),
            _ => return None,
        }
        Some(())
    }
}

#[derive(Clone)]
pub(super) struct Numbers {
    /// Those of an `i64` or of an `f64`.
    bits: Vec<u64>,
    is_int: Vec<bool>,
}

impl Numbers {
    #[inline(always)]
    fn push(&mut self, number: Number) {
        self.is_int.push(matches!(number, Number::Int(_)));
        self.bits.push(match number {
            Number::Int(value) => value as u64,
            Number::Float(value) => value.to_bits(),
        });
    }

    fn finish(self) -> Option<Values> {
        let Self { bits, is_int } = self;
        let ints: u32 = is_int.iter().map(|&is_int| u32::from(is_int)).sum();
        if ints as usize == bits.len() {
            let values = bits.into_iter().map(|bits| bits as i64).collect();
            return Some(Values::Ints { values, logical: None });
        }
        if ints == 0 {
            return Some(Values::Floats(bits.into_iter().map(f64::from_bits).collect()));
        }
        let values = bits.into_iter().zip(&is_int).map(|(bits, &is_int)| match is_int {
            true => exact_float(bits as i64),
            false => Some(f64::from_bits(bits)),
        });
        Some(Values::Numbers { values: values.collect::<Option<_>>()?, is_int })
    }
}

impl Keep for Nullable<Numbers> {
    fn null(&mut self) {
        self.nulls.push(self.values.bits.len());
    }

    #[inline(always)]
    fn number(&mut self, number: Number, _: &str, _: Range<usize>) -> Option<()> {
        self.values.push(number);
        Some(())
    }

    fn cell(&mut self, cell: Cell, spelling: Spelling) -> Option<()> {
        let text = unpadded(cell.written);
        match spelling {
            Spelling::Empty => self.null(),
            Spelling::Integer => self.values.push(Number::Int(text.parse().ok()?)),
            Spelling::Float { .. } | Spelling::NotFinite => {
                self.values.push(Number::Float(float(text)?));
            }
            _ => return None,
        }
        Some(())
    }
}
