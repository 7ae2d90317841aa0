//! Builds the Arrow array for some slots of a column.

mod audio;
mod numbers;
mod offsets;
#[allow(unsafe_code)]
mod shared;
mod strings;
mod tensors;

use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::{ArrowError, DataType as Arrow};
use dspack::{BufferRole, Encoding, Error, ErrorKind, Field, Pack, Result};

pub(crate) use self::audio::{append_file, file_size, has_ranges};
use self::offsets::Offsets;
pub(crate) use self::strings::{append_payload, json};
use crate::plan::{Column, Form};
use crate::slots::{Slots, damaged, span};

/// Some slots of a column, and the Arrow type that they become.
#[derive(Clone, Copy)]
struct Part<'a> {
    pack: &'a Pack,
    field: Field<'a>,
    slots: &'a Slots,
    arrow: &'a Arrow,
    nulls: Option<&'a NullBuffer>,
}

pub(crate) fn build(
    pack: &Pack,
    column: &Column,
    field: Field<'_>,
    slots: &Slots,
) -> Result<ArrayData> {
    let part = Part { pack, field, slots, arrow: column.arrow.data_type(), nulls: None };
    let nulls = part.read_nulls()?;
    let part = Part { nulls: nulls.as_ref(), ..part };
    match &column.form {
        Form::Null => Ok(ArrayData::new_null(&Arrow::Null, slots.len())),
        Form::Bool => {
            finish(field, part.array().add_buffer(part.bits(BufferRole::Values)?.sliced()))
        }
        &Form::Numbers(dtype) => {
            let numbers = part.numbers(1, dtype)?;
            part.check_range(&numbers, dtype)?;
            finish(field, part.array().add_buffer(numbers))
        }
        Form::String => strings::strings(part),
        Form::Bytes if has_ranges(field) => audio::files(part),
        Form::Bytes if field.encoding() == Encoding::Plain => strings::short_bytes(part),
        Form::Bytes => strings::payloads(part),
        Form::Json => json(field, slots.values(field)),
        Form::Text => crate::text::array(slots.values(field)),
        &Form::DenseTensors(count) => tensors::dense(part, count),
        Form::Vectors => tensors::flattened(part),
        Form::ShapedTensors => tensors::shaped(part),
        Form::List(column) => {
            let items = field.items().ok_or_else(|| part.damaged())?;
            let (array, inner) = part.lists(items.len())?;
            finish(field, array.add_child_data(build(pack, column, items, &inner)?))
        }
        Form::Map(columns) => {
            let (keys, values) = field.entries().ok_or_else(|| part.damaged())?;
            let (array, inner) = part.lists(keys.len())?;
            let pair = build_all(pack, &**columns, [keys, values], &inner)?;
            let entries = ArrayData::builder(inner_type(part.arrow).clone()).len(inner.len());
            finish(field, array.add_child_data(finish(field, entries.child_data(pair))?))
        }
        Form::Struct(columns) => {
            let members = build_all(pack, columns, field.fields().chain(field.rest()), slots)?;
            finish(field, part.array().child_data(members))
        }
    }
}

fn build_all<'a>(
    pack: &Pack,
    columns: &[Column],
    fields: impl IntoIterator<Item = Field<'a>>,
    slots: &Slots,
) -> Result<Vec<ArrayData>> {
    columns.iter().zip(fields).map(|(column, field)| build(pack, column, field, slots)).collect()
}

impl Part<'_> {
    /// An array with its type, its length and its nulls.
    fn array(self) -> ArrayDataBuilder {
        ArrayData::builder(self.arrow.clone()).len(self.slots.len()).nulls(self.nulls())
    }

    fn nulls(self) -> Option<NullBuffer> {
        self.nulls.cloned()
    }

    fn read_nulls(self) -> Result<Option<NullBuffer>> {
        Ok(match (self.field.buffer(BufferRole::Validity), self.slots) {
            (Some(_), _) => Some(self.bits(BufferRole::Validity)?.into()),
            (None, Slots::Run(_)) => None,
            (None, slots) => Some(slots.iter().map(|slot| slot.is_some()).collect()),
        })
    }

    /// The slots' bits of a bitmap.
    fn bits(self, role: BufferRole) -> Result<BooleanBuffer> {
        if let Slots::Run(run) = self.slots {
            let bytes = self.shared(role, run.start / 8..run.end.div_ceil(8))?;
            return Ok(BooleanBuffer::new(bytes, run.start % 8, run.len()));
        }
        let bitmap = self.field.buffer(role).ok_or_else(|| self.damaged())?;
        self.slots.iter().map(|slot| slot.map_or(Ok(false), |slot| bitmap.bit(slot))).collect()
    }

    /// An array of lists that lacks its child, and the slots that it takes of the child's `limit`.
    fn lists(self, limit: usize) -> Result<(ArrayDataBuilder, Slots)> {
        let (mut offsets, mut picked) = (Offsets::new(self.slots.len()), Vec::new());
        for slot in self.slots.iter() {
            let items = slot.map_or(Ok(0..0), |slot| span(self.field, slot..slot + 1, limit))?;
            offsets.push(items.len());
            if let Slots::Picked(_) = self.slots {
                picked.extend(items);
            }
        }
        let inner = match self.slots {
            Slots::Run(run) => Slots::Run(span(self.field, run.clone(), limit)?),
            Slots::Picked(_) => Slots::Picked(picked),
        };
        Ok((self.array().add_buffer(offsets.into_buffer(self.field, self.arrow)?), inner))
    }

    fn damaged(self) -> Error {
        damaged(self.field, self.slots)
    }
}

/// The type of a list's items or a map's entries. Any other type is its own.
fn inner_type(arrow: &Arrow) -> &Arrow {
    match arrow {
        Arrow::List(inner)
        | Arrow::LargeList(inner)
        | Arrow::FixedSizeList(inner, _)
        | Arrow::Map(inner, _) => inner.data_type(),
        other => other,
    }
}

/// Validates an array. A buffer that is not aligned, as of a pack in memory, is copied.
fn finish(field: Field<'_>, array: ArrayDataBuilder) -> Result<ArrayData> {
    array.align_buffers(true).build().map_err(|error| refused(field, error))
}

#[cold]
pub(crate) fn refused(field: Field<'_>, error: ArrowError) -> Error {
    let (column, why) = (dspack::quote(field.path()), dspack::quote(error));
    ErrorKind::Damaged(format!("column {column} is not valid Arrow: {why}")).into()
}
