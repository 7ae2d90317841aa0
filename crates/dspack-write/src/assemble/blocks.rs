//! Adds a block's columns to the pack's, in bulk where their types agree.

use std::ops::Range;

use dspack::DType;

use super::parts::Parts;
use super::plan::{Layout, Shapes, Struct};
use super::shred::{PLANNED, Shredder, push_code, push_number, push_slice};
use crate::columns::{Block, Kind, NumberRun, TextRun, with_ints};
use crate::{Result, tape};

/// Empties the shredder into the file, if it has grown too large.
pub(crate) type Relieve<'r, 'a> = &'r mut dyn FnMut(&mut Shredder<'a>) -> Result<()>;

/// How many strings of a dictionary are written out between two looks at the memory.
const STRINGS_AT_ONCE: usize = 16;

impl<'a> Shredder<'a> {
    /// Adds the next `slots` of a block to column `number`.
    pub(crate) fn block(
        &mut self,
        number: usize,
        block: &mut Block<'_>,
        mut slots: usize,
        relieve: Relieve<'_, 'a>,
    ) -> Result<()> {
        if !block.validity.is_empty() && self.leaves_with_nulls(number, block, slots, relieve)? {
            return Ok(());
        }
        while slots > 0 {
            let (len, are_valid) = block.next_run(slots);
            slots -= len;
            if !are_valid {
                self.nulls(number, len, relieve)?;
            } else if self.run(number, block, block.next..block.next + len, relieve)? {
                block.next += len;
                if self.columns[number].has_validity {
                    self.parts[number].validity.push_same(true, len);
                }
            } else {
                self.one_by_one(number, block, len, relieve)?;
            }
        }
        Ok(())
    }

    /// Adds all values at once and then moves them apart, since scattered nulls make short runs.
    /// Gives false if it has no such way for them.
    fn leaves_with_nulls(
        &mut self,
        number: usize,
        block: &mut Block<'_>,
        slots: usize,
        relieve: Relieve<'_, 'a>,
    ) -> Result<bool> {
        let layout = &self.columns[number].layout;
        // Adding these never empties the shredder.
        let ((Kind::Numbers(_), Layout::Int { .. } | Layout::Float(_))
        | (Kind::Texts(_), Layout::Dictionary { .. })
        | (Kind::Texts(TextRun { codes: [], .. }), Layout::String)) = (&block.kind, layout)
        else {
            return Ok(false);
        };
        let (validity, later) = block.validity.split_at(slots);
        let count = validity.iter().map(|&it| usize::from(it)).sum();
        if !self.run(number, block, block.next..block.next + count, relieve)? {
            return Ok(false);
        }
        block.next += count;
        block.validity = later;
        let parts = &mut self.parts[number];
        parts.validity.push_each(validity);
        match *layout {
            Layout::Int { stored, .. } | Layout::Float(stored) => {
                insert_zeros(&mut parts.values, stored.width(), count, validity);
            }
            Layout::Dictionary { code_width, .. } => {
                insert_zeros(&mut parts.extra, code_width, count, validity);
            }
            _ => parts.insert_empty_slots(count, validity),
        }
        self.growth += (slots - count) * size_of::<u64>();
        Ok(true)
    }

    fn nulls(&mut self, number: usize, count: usize, relieve: Relieve<'_, 'a>) -> Result<()> {
        (0..count).try_for_each(|_| {
            self.null(number);
            relieve(self)
        })
    }

    /// For values to which other rows have given another type.
    fn one_by_one(
        &mut self,
        number: usize,
        block: &mut Block<'_>,
        count: usize,
        relieve: Relieve<'_, 'a>,
    ) -> Result<()> {
        let mut encoded = Vec::new();
        (0..count).try_for_each(|_| {
            encoded.clear();
            block.write_value(&mut encoded);
            self.value(number, tape::item(&encoded));
            self.growth += encoded.len();
            relieve(self)
        })
    }

    /// Adds values without their validity. Gives false if it has no bulk way for them.
    fn run(
        &mut self,
        number: usize,
        block: &mut Block<'_>,
        values: Range<usize>,
        relieve: Relieve<'_, 'a>,
    ) -> Result<bool> {
        let layout = &self.columns[number].layout;
        let parts = &mut self.parts[number];
        // A block's integers are narrow, and its codes short.
        self.growth += values.len() * size_of::<u32>();
        match (&mut block.kind, layout) {
            (Kind::Bools(flags), Layout::Bool) => parts.flags.push_each(&flags[values]),
            (Kind::Numbers(numbers), _) => return Ok(push_numbers(parts, layout, numbers, values)),
            (Kind::Texts(TextRun { ends, text, codes: [] }), Layout::String) => {
                let span = ends.span(values.clone());
                parts.end_slots(&ends.0[values], span.start);
                parts.values.extend_from_slice(&text[span]);
            }
            (Kind::Texts(texts), Layout::String) => {
                for at in values {
                    push_slice(&mut self.parts[number], texts.get(at));
                    self.growth += texts.get(at).len();
                    if at.is_multiple_of(STRINGS_AT_ONCE) {
                        relieve(self)?;
                    }
                }
            }
            (Kind::Texts(texts), Layout::Dictionary { entries, code_width }) => {
                entries.prefetch(texts.ends.0.len().min(values.len()));
                if texts.ends.0.len() < values.len() {
                    let find = |at| entries.find(texts.entry(at));
                    let codes: Vec<_> = (0..texts.ends.0.len()).map(find).collect();
                    for code in values.map(|at| codes[texts.code(at)].expect(PLANNED)) {
                        push_number(&mut parts.extra, code as i128, *code_width);
                    }
                } else {
                    values.for_each(|at| push_code(parts, entries, texts.get(at), *code_width));
                }
            }
            (Kind::Lists(ends, block), &Layout::List { items }) => {
                let span = ends.span(values.clone());
                parts.end_slots(&ends.0[values], span.start);
                self.block(items, block, span.len(), relieve)?;
            }
            (Kind::Structs(fields), Layout::Struct(plan)) if plan.rest.is_none() => {
                return self.structs(number, plan, fields, values.len(), relieve);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn structs(
        &mut self,
        number: usize,
        plan: &Struct,
        fields: &mut [(&[u8], Block<'_>)],
        count: usize,
        relieve: Relieve<'_, 'a>,
    ) -> Result<bool> {
        let (shapes, code_width) = match &plan.shapes {
            Shapes::Listed => return Ok(false),
            Shapes::Coded { shapes, code_width } => (shapes, *code_width),
            Shapes::One => {
                for (&column, (_, block)) in plan.fields.iter().zip(fields) {
                    self.block(column, block, count, relieve)?;
                }
                return Ok(true);
            }
        };
        let mut shape = Vec::new();
        let mut is_absent = vec![true; plan.fields.len()];
        for (guess, (name, block)) in fields.iter_mut().enumerate() {
            let id = plan.names.find_near(name, guess).expect(PLANNED);
            shape.extend((id as u16).to_le_bytes());
            is_absent[id] = false;
            self.block(plan.fields[id], block, count, relieve)?;
        }
        for (&column, _) in plan.fields.iter().zip(is_absent).filter(|&(_, is_absent)| is_absent) {
            self.nulls(column, count, relieve)?;
        }
        let code = shapes.find(&shape).expect(PLANNED) as i128;
        (0..count).for_each(|_| push_number(&mut self.parts[number].extra, code, code_width));
        Ok(true)
    }
}

/// Gives false if it has no bulk way for them.
fn push_numbers(
    parts: &mut Parts,
    layout: &Layout,
    numbers: &NumberRun<'_>,
    values: Range<usize>,
) -> bool {
    let bytes = numbers.bytes_of(values.clone());
    let to = &mut parts.values;
    match *layout {
        Layout::Int { stored, .. } | Layout::Float(stored) if stored == numbers.stored => {
            to.extend_from_slice(bytes);
        }
        Layout::Int { stored, .. } => with_ints!(
            numbers.stored,
            bytes,
            |ints| match stored.width() {
                1 => to.extend(ints.map(|it| i128::from(it) as u8)),
                2 => to.extend(ints.flat_map(|it| (i128::from(it) as u16).to_le_bytes())),
                4 => to.extend(ints.flat_map(|it| (i128::from(it) as u32).to_le_bytes())),
                8 => to.extend(ints.flat_map(|it| (i128::from(it) as u64).to_le_bytes())),
                _ => return false,
            },
            else return false
        ),
        Layout::Number if numbers.stored == DType::F64 => {
            to.extend_from_slice(bytes);
            match numbers.is_int {
                [] => parts.flags.push_same(false, values.len()),
                is_int => parts.flags.push_each(&is_int[values]),
            }
        }
        Layout::Number => {
            with_ints!(
                numbers.stored,
                bytes,
                |ints| to.extend(ints.flat_map(|it| (i128::from(it) as i64 as f64).to_le_bytes())),
                else return false
            );
            parts.flags.push_same(true, values.len());
        }
        _ => return false,
    }
    true
}

/// Moves the last `count` values apart, so that each null among them has zeros.
fn insert_zeros(bytes: &mut Vec<u8>, width: usize, count: usize, validity: &[u8]) {
    fn spread<const WIDTH: usize>(bytes: &mut [u8], mut count: usize, validity: &[u8]) {
        let values = bytes.as_chunks_mut::<WIDTH>().0;
        for (slot, &is_valid) in validity.iter().enumerate().rev() {
            count -= usize::from(is_valid);
            values[slot] = values[count].map(|byte| byte & is_valid.wrapping_neg());
        }
    }
    let start = bytes.len() - count * width;
    bytes.resize(start + validity.len() * width, 0);
    let spread = match width {
        1 => spread::<1>,
        2 => spread::<2>,
        4 => spread::<4>,
        8 => spread::<8>,
        _ => spread::<16>,
    };
    spread(&mut bytes[start..], count, validity);
}
